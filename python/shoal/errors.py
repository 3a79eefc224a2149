"""What Shoal raises. Each error is also the builtin that Python would raise in its place."""

import builtins


class Error(Exception):
    """Base of every failure. The client stays usable, and a refused call has changed nothing."""


class NotFoundError(Error, KeyError):
    """No parameter or buffer has that name."""

    # KeyError would print the message in quotes.
    __str__ = Exception.__str__


class InvalidArgumentError(Error, ValueError):
    """A wrong option, address or checkpoint."""


class ShapeError(InvalidArgumentError):
    """An array of the wrong shape, or keys that the parameter cannot have."""


class DTypeError(InvalidArgumentError, TypeError):
    """Values that are not float32, keys that are not integers, or an option of the wrong type."""


class ConflictError(InvalidArgumentError):
    """The name belongs to a parameter with another config."""


class NonFiniteError(InvalidArgumentError):
    """A NaN or an infinity was kept out of the weights."""


class TableFullError(Error):
    """A table is at its limit and does not evict."""


class TimeoutError(Error, builtins.TimeoutError):
    """A wait passed its deadline. A change that was asked for may still take effect."""


class ConnectionError(Error, builtins.ConnectionError):
    """The client is closed or belongs to another process, or a peer failed."""


class IoError(Error, OSError):
    """The operating system refused an operation, such as a write to a full disk."""
