"""The client of Shoal's parameter servers. `shoal.torch` has the parts for PyTorch."""

import importlib
from types import ModuleType

from shoal import _native
from shoal.client import Client, Traffic, connect
from shoal.cluster import Cluster
from shoal.errors import (
    ConflictError,
    ConnectionError,
    DTypeError,
    Error,
    InvalidArgumentError,
    IoError,
    NonFiniteError,
    NotFoundError,
    ShapeError,
    TableFullError,
    TimeoutError,
)
from shoal.parameter import Config, Gradient, Parameter, PushResult, Table
from shoal.subscription import Subscription

__version__: str = _native.version
__all__ = [
    "Client",
    "Cluster",
    "Config",
    "ConflictError",
    "ConnectionError",
    "DTypeError",
    "Error",
    "Gradient",
    "InvalidArgumentError",
    "IoError",
    "NonFiniteError",
    "NotFoundError",
    "Parameter",
    "PushResult",
    "ShapeError",
    "Subscription",
    "Table",
    "TableFullError",
    "TimeoutError",
    "Traffic",
    "connect",
]


def __getattr__(name: str) -> ModuleType:
    if name == "torch":
        return importlib.import_module("shoal.torch")
    raise AttributeError(f"module 'shoal' has no attribute {name!r}")
