"""Cancelling a call from another thread, which no signal or exception can reach.

Whatever waits long, for the lock or for a scorer, calls `stop_if_cancelled` as it waits. A writer
calls it once more when it has the lock, and after that it finishes.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

_cancelled: ContextVar[threading.Event | None] = ContextVar("cancelled", default=None)


class Cancelled(BaseException):
    """The caller gave up. Like KeyboardInterrupt, it passes through handlers of errors."""


@contextmanager
def cancelled_by(event: threading.Event) -> Iterator[None]:
    """Make what this thread does in the block stop once `event` is set."""
    token = _cancelled.set(event)
    try:
        yield
    finally:
        _cancelled.reset(token)


def stop_if_cancelled() -> None:
    """Raise Cancelled if the caller has given up."""
    event = _cancelled.get()
    if event is not None and event.is_set():
        raise Cancelled
