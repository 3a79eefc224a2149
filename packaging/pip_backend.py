"""What pip builds Shoal with: scikit-build-core, in the environment that this Python belongs to.

The build is the same whether or not that environment is activated.
"""

import os
import sys
from pathlib import Path

from scikit_build_core.build import (
    build_sdist,
    build_wheel,
    get_requires_for_build_sdist,
    get_requires_for_build_wheel,
    prepare_metadata_for_build_wheel,
)

__all__ = [
    "build_sdist",
    "build_wheel",
    "get_requires_for_build_sdist",
    "get_requires_for_build_wheel",
    "prepare_metadata_for_build_wheel",
]

_TOOLS = Path(sys.base_prefix, "bin")
if not any(_TOOLS.glob("*-conda-linux-gnu-g++")):
    sys.exit(
        f"error: Shoal builds in the environment of its environment.yml, and {sys.executable} is "
        "not that one's Python. Use its pip, or install a wheel: see docs/install.md"
    )
os.environ["SHOAL_DEPS"] = sys.base_prefix
os.environ["PATH"] = os.pathsep.join([str(_TOOLS), *os.get_exec_path()])
# Activation sets these to conda's own flags.
for _name in ("CFLAGS", "CPPFLAGS", "CXXFLAGS", "LDFLAGS"):
    os.environ.pop(_name, None)
