"""The wheel's `shoal` command. It is outside the package, whose import would slow every start."""

import os
import signal
import sys
from pathlib import Path
from typing import NoReturn


def main() -> NoReturn:
    # Python ignores it, and the command would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    program = str(Path(__file__).parents[1] / "shoal" / "bin" / "shoal")
    os.execv(program, [program, *sys.argv[1:]])
