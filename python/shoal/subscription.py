import atexit
import logging
import os
from collections.abc import Callable
from typing import Self

from shoal import _native
from shoal.errors import Error


class Subscription:
    """Calls back until it is cancelled or its client is closed, whether or not you keep it."""

    def __init__(
        self,
        client: _native.Client,
        parameter: _native.Parameter,
        callback: Callable[[int], object],
    ) -> None:
        def notify(version: int) -> None:
            try:
                callback(version)
            except Exception:
                # A callback that is under way when its client closes has done nothing wrong.
                if not client.is_closed():
                    logging.getLogger("shoal").exception("a subscription's callback failed")

        self._native = parameter.subscribe(notify)
        _live.add(self)

    @property
    def active(self) -> bool:
        return self._native.active()

    @property
    def error(self) -> Error | None:
        """What ended it early, such as the loss of the cluster."""
        try:
            self._native.raise_error()
        except Error as error:
            return error
        return None

    def cancel(self) -> None:
        """No callback runs once it has returned, unless the callback itself called it."""
        self._native.cancel()
        _live.discard(self)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.cancel()


_live: set[Subscription] = set()
os.register_at_fork(after_in_child=_live.clear)


# A callback must not start while the interpreter is being taken apart.
@atexit.register
def _cancel_all() -> None:
    for subscription in list(_live):
        subscription.cancel()
