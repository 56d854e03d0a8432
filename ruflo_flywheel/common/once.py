"""Working a pure function's answer out once, for a job that asks for it several times.

An evaluation makes its receipt, verifies it and reports on it, each from the same scores.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any, ParamSpec, TypeVar, cast

P = ParamSpec("P")
T = TypeVar("T")

# Each function's last arguments, with its answer.
_last: ContextVar[dict[object, tuple[object, Any]] | None] = ContextVar("last", default=None)


@contextmanager
def one_job() -> Iterator[None]:
    """Keep answers until the block ends. Nothing in it may change an argument or an answer."""
    token = _last.set({})
    try:
        yield
    finally:
        _last.reset(token)


def once_per_job(function: Callable[P, T]) -> Callable[P, T]:
    """Within `one_job`, give a function's last answer again for equal arguments."""

    @wraps(function)
    def answer(*args: P.args, **kwargs: P.kwargs) -> T:
        if (last := _last.get()) is None:
            return function(*args, **kwargs)
        if function not in last or last[function][0] != (args, kwargs):
            last[function] = (args, kwargs), function(*args, **kwargs)
        return cast(T, last[function][1])

    return answer
