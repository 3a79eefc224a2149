"""Handles to what the servers hold."""

from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from shoal import _arguments, _native
from shoal._arguments import Floats, Integers, Mode
from shoal.errors import DTypeError, ShapeError
from shoal.subscription import Subscription


class Config(dict[str, Any]):
    """What a parameter was created with, with defaults filled in. Its keys are also attributes."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None


class PushResult(NamedTuple):
    # The version that the push made of each parameter. Empty in a group with a staleness of 0,
    # where a push returns before its step closes.
    versions: list[int]
    dropped: bool  # Its step had closed without it.


@dataclass(frozen=True)
class Gradient:
    """One parameter's part of a push. With a `mode`, `values` has a row for each bag of keys."""

    values: ArrayLike
    keys: ArrayLike | None = None
    _: KW_ONLY
    mode: Mode | None = None
    offsets: ArrayLike | None = None
    weights: ArrayLike | None = None
    lr: float | None = None  # In place of the optimizer's, for this update.


class Parameter:
    """A tensor on the servers. Any thread may use the handle, which keeps its connection open."""

    def __init__(self, client: _native.Client, native: _native.Parameter) -> None:
        self._client = client
        self._native = native
        config = native.config()
        self._name: str = config["name"]
        self._shape: tuple[int, ...] = tuple(config["dims"])

    @property
    def name(self) -> str:
        return self._name

    @property
    def id(self) -> int:
        """Counts from 0 in order of creation, and is the same for every client."""
        return self._native.id()

    @property
    def config(self) -> Config:
        return Config(self._native.config(), dims=self._shape, shape=self._shape)

    @property
    def dtype(self) -> np.dtype[np.float32]:
        return np.dtype(np.float32)

    @property
    def shape(self) -> tuple[int, ...]:
        """A dynamic table's first dimension is -1."""
        return self._shape

    dims = shape

    @property
    def lod(self) -> list[list[int]]:
        return list(self.config.lod)

    @property
    def buffer_names(self) -> list[str]:
        return self._native.buffer_names()

    @property
    def version(self) -> int:
        """The latest on the servers. It starts at 0, and each update adds 1."""
        return self._native.version()

    def pull(self) -> Floats:
        """The latest value, read-only. No tensor bytes move if this client has that version."""
        return self.pull_with_version()[0]

    def pull_with_version(self) -> tuple[Floats, int]:
        return self._client.pull([self._native])[0]

    def push(self, gradient: ArrayLike) -> PushResult:
        """Has the optimizer apply a gradient."""
        return push(self._client, [(self, Gradient(gradient))])

    def get_buffer(self, buffer: str) -> Floats:
        """A copy of what this client has staged for the buffer, or else of the servers' own."""
        return self._native.get_buffer(_arguments.text(buffer, "a buffer's name"), None)

    def set_buffer(self, buffer: str, values: ArrayLike) -> None:
        """Stages a copy. No pull and no other client sees it before `set_value_updated`."""
        array = _arguments.floats(values, f"buffer {buffer!r} of {self.name!r}")
        self._native.set_buffer(_arguments.text(buffer, "a buffer's name"), array, None)

    def set_value_updated(self) -> int:
        """Publishes everything staged as one new version. After a failure it all stays staged."""
        return self._native.set_value_updated()

    def discard_staged(self) -> None:
        self._native.discard_staged()

    def wait_for_update(self, seen_version: int, timeout: float | None = None) -> int:
        """Returns the latest version once it is above the one seen, or raises TimeoutError.

        `timeout` is in seconds, and by default the client's.
        """
        return self._native.wait_for_update(seen_version, timeout)

    def subscribe(self, callback: Callable[[int], object]) -> Subscription:
        """Calls `callback(version)` on a thread of its own after each later update.

        Versions that appear during a callback are reported as one, the latest.
        """
        if not callable(callback):
            raise DTypeError(f"a callback must be callable, got {callback!r}")
        return Subscription(self._client, self._native, callback)

    def _rows(self, values: Floats, keys: Integers) -> Floats:
        """Makes one dimension of those that the keys have."""
        if values.shape[: keys.ndim] != keys.shape:
            raise ShapeError(
                f"keys of shape {keys.shape} need a row of {self.name!r} each, "
                f"got shape {values.shape}"
            )
        return values.reshape(keys.size, *values.shape[keys.ndim :])

    def _update(self, gradient: Gradient) -> "_native._Update":
        values = _arguments.floats(gradient.values, f"the gradient of {self.name!r}")
        if (gradient.keys is not None) != isinstance(self, Table):
            need = "a table, so it needs" if gradient.keys is None else "dense, so it has no"
            raise ShapeError(f"{self.name!r} is {need} keys")
        if gradient.mode is None and not (gradient.offsets is None and gradient.weights is None):
            raise ShapeError(f"offsets and weights for {self.name!r} need a mode")
        if gradient.keys is None:
            return self._native, values, None, None, gradient.lr
        keys = _arguments.integers(gradient.keys, "keys")
        if gradient.mode is None:
            return self._native, self._rows(values, keys), keys, None, gradient.lr
        bags = _arguments.bags(keys, gradient.offsets, gradient.mode, gradient.weights)
        return self._native, values, keys, bags, gradient.lr

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Parameter) and (self._client, self.id) == (other._client, other.id)

    def __hash__(self) -> int:
        return hash((self._client, self.id))

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __repr__(self) -> str:
        return f"<shoal.{type(self).__name__} {self.name!r} id={self.id} shape={self.shape}>"


class Table(Parameter):
    """A parameter that is read and updated by rows. Keys have any shape, and may repeat."""

    @property
    def dim(self) -> int:
        """The elements in a row."""
        return int(np.prod(self.shape[1:]))

    @property
    def servers(self) -> int:
        """How many share its rows."""
        return self._client.servers()

    def __len__(self) -> int:
        return self._native.size()

    def __bool__(self) -> bool:
        return True

    def keys(self) -> Integers:
        """In rising order."""
        return self._native.keys()

    def pull(self, keys: ArrayLike | None = None, *, read_only: bool = False) -> Floats:
        """A row for each key, by default for those of `keys()`. It inserts nothing.

        A key with no row reads as the row it will start from, or with `read_only` as zeros.
        """
        return self.pull_with_version(keys, read_only=read_only)[0]

    def pull_with_version(
        self, keys: ArrayLike | None = None, *, read_only: bool = False
    ) -> tuple[Floats, int]:
        array = self._keys(keys)
        rows, version = self._native.pull_rows(array, None, read_only)
        return rows.reshape(array.shape + rows.shape[1:]), version

    def push(self, keys: ArrayLike, gradients: ArrayLike) -> PushResult:  # type: ignore[override]
        """Updates these rows only. The gradients of a repeated key are added up."""
        return push(self._client, [(self, Gradient(gradients, keys))])

    def pull_pooled(
        self,
        keys: ArrayLike,
        offsets: ArrayLike | None = None,
        *,
        mode: Mode = "sum",
        weights: ArrayLike | None = None,
        read_only: bool = False,
    ) -> Floats:
        """A row for each bag: a line of 2-D keys, or the 1-D keys from one offset to the next."""
        array = _arguments.integers(keys, "keys")
        bags = _arguments.bags(array, offsets, mode, weights)
        return self._native.pull_rows(array, bags, read_only)[0]

    def push_pooled(
        self,
        keys: ArrayLike,
        gradients: ArrayLike,
        offsets: ArrayLike | None = None,
        *,
        mode: Mode = "sum",
        weights: ArrayLike | None = None,
    ) -> PushResult:
        """Pushes the gradients of what `pull_pooled` returned."""
        gradient = Gradient(gradients, keys, mode=mode, offsets=offsets, weights=weights)
        return push(self._client, [(self, gradient)])

    def get_buffer(self, buffer: str, keys: ArrayLike | None = None) -> Floats:
        array = self._keys(keys)
        rows = self._native.get_buffer(_arguments.text(buffer, "a buffer's name"), array)
        return rows.reshape(array.shape + rows.shape[1:])

    def set_buffer(self, buffer: str, values: ArrayLike, keys: ArrayLike | None = None) -> None:
        """Publishing inserts the keys that the table lacks."""
        array = self._keys(keys)
        rows = self._rows(_arguments.floats(values, f"buffer {buffer!r} of {self.name!r}"), array)
        self._native.set_buffer(_arguments.text(buffer, "a buffer's name"), rows, array)

    def _keys(self, keys: ArrayLike | None) -> Integers:
        return self.keys() if keys is None else _arguments.integers(keys, "keys")


def push(
    client: _native.Client,
    gradients: Sequence[tuple[Parameter, Gradient]],
    clip_norm: float | None = None,
    rows: int = 1,
) -> PushResult:
    updates = [parameter._update(gradient) for parameter, gradient in gradients]
    return PushResult(*client.push(updates, clip_norm, rows))
