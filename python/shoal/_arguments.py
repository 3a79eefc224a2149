"""Checks what users pass, and gives it the form that the extension takes."""

from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from shoal.errors import DTypeError, InvalidArgumentError, ShapeError

type Floats = NDArray[np.float32]
type Integers = NDArray[np.int64]
# A name, or a name with options as in a job file: {"name": "adam", "lr": 0.01}.
type Choice = str | Mapping[str, Any]
type Mode = Literal["sum", "mean"]


def _as_array(values: ArrayLike, what: str) -> NDArray[Any]:
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ShapeError(f"{what} is not an array: {error}") from None


def floats(values: ArrayLike, what: str) -> Floats:
    """The same memory, if it is contiguous. Only numbers with no dtype are converted."""
    array = _as_array(values, what)
    is_plain = not hasattr(values, "dtype") and array.dtype.kind in "iuf"
    if array.dtype != np.float32 and not is_plain:
        raise DTypeError(f"{what} must have dtype float32, got {array.dtype}")
    array = np.asarray(array, np.float32, order="C")
    return array if array.flags.aligned else array.copy()


def integers(values: ArrayLike, what: str) -> Integers:
    """An unsigned 64-bit number becomes the signed one with the same bits."""
    array = _as_array(values, what)
    if array.dtype == np.float64 and not hasattr(values, "dtype"):
        # NumPy makes floats of a list that has integers on both sides of 2**63.
        plain = np.asarray(values, object)
        if all(isinstance(number, int) for number in plain.flat):
            array = np.asarray(plain % 2**64, np.uint64)
    if array.dtype.kind not in "iu" and array.size > 0:
        raise DTypeError(f"{what} must be 64-bit integers, got dtype {array.dtype}")
    return np.asarray(array, np.int64, order="C")


def bags(
    keys: Integers, offsets: ArrayLike | None, mode: Mode, weights: ArrayLike | None
) -> tuple[Integers, bool, Floats | None]:
    if mode not in ("sum", "mean"):
        raise InvalidArgumentError(f"mode must be 'sum' or 'mean', got {mode!r}")
    if keys.ndim != (2 if offsets is None else 1):
        raise ShapeError(f"bags are 2-D keys, or 1-D keys with offsets; got shape {keys.shape}")
    if offsets is None:
        offsets = np.arange(len(keys)) * keys.shape[1]
    starts = integers(offsets, "offsets")
    if starts.ndim != 1:
        raise ShapeError(f"offsets must be 1-D, got shape {starts.shape}")
    factors = None if weights is None else floats(weights, "weights")
    if factors is not None and factors.shape != keys.shape:
        raise ShapeError(f"weights must have the keys' shape {keys.shape}, got {factors.shape}")
    return starts, mode == "mean", factors


def _option(value: Any, what: str) -> bool | float | list[float]:
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, Real):
        return float(value)
    if isinstance(value, list | tuple) and all(isinstance(item, Real) for item in value):
        return [float(item) for item in value]
    raise DTypeError(f"{what} must be a number, a bool or a list of numbers, got {value!r}")


def _choice(choice: Choice, what: str) -> dict[str, Any]:
    if isinstance(choice, str):
        return {"name": choice}
    if not isinstance(choice, Mapping) or not isinstance(choice.get("name"), str):
        raise DTypeError(f"{what} must be a name, or a dict with a 'name'; got {choice!r}")
    return {
        str(key): value if key == "name" else _option(value, f"{what} option {key!r}")
        for key, value in choice.items()
    }


def options(**named: Any) -> dict[str, Any]:
    """Leaves out those that are None."""
    choices = ("optimizer", "schedule", "init", "compression")
    return {
        key: _choice(value, key) if key in choices else value
        for key, value in named.items()
        if value is not None
    }


def text(name: str, what: str) -> str:
    if not isinstance(name, str):
        raise DTypeError(f"{what} must be a str, got {name!r}")
    return name
