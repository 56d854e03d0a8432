"""Running the checks of an audit that need no state, on as many cores as it is given."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

_BATCHES_PER_HELPER = 8  # Enough to last while it starts, and while we run one ourselves.


class Check(NamedTuple):
    """A check of one transaction. `find_problem` can be pickled, and says what is wrong, if any."""

    code: str
    transaction: int
    offset: int
    find_problem: Callable[[], str | None]


Problem = tuple[str, int, int, str]  # The code, the transaction, its offset, and what is wrong.


class CheckRunner:
    """Runs batches of checks in `workers` processes: this one, and helpers that start on demand."""

    def __init__(self, workers: int, report: Callable[[str, int, int, str], None]) -> None:
        self._helpers, self._report = workers - 1, report
        self._pool: ProcessPoolExecutor | None = None
        self._shared: deque[tuple[Future[list[Problem]], list[Check]]] = deque()

    def run(self, batch: list[Check], *, is_last: bool) -> None:
        """Give a batch to the helpers. Run it now if they have enough to do, or it is the last."""
        while self._shared and self._shared[0][0].done():
            self._report_all(self._shared.popleft()[0].result())
        if is_last or len(self._shared) >= _BATCHES_PER_HELPER * self._helpers:
            self._report_all(_problems(batch))
        else:
            self._pool = self._pool or _start_pool(self._helpers)
            self._shared.append((self._pool.submit(_problems, batch), batch))

    def finish(self) -> None:
        """Take back and run the batches that no helper has begun, and wait for the others."""
        while self._shared:
            future, batch = self._shared.pop()
            self._report_all(_problems(batch) if future.cancel() else future.result())

    def close(self) -> None:
        """Stop the helpers."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _report_all(self, problems: list[Problem]) -> None:
        for problem in problems:
            self._report(*problem)


def _problems(checks: list[Check]) -> list[Problem]:
    return [
        (check.code, check.transaction, check.offset, problem)
        for check in checks
        if (problem := check.find_problem())
    ]


def _start_pool(helpers: int) -> "ProcessPoolExecutor":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")  # Forking is unsafe in a program with threads.
    return ProcessPoolExecutor(helpers, context, _prepare_helper)


def _prepare_helper() -> None:
    """Leave Ctrl-C to the parent, and exit when the parent does, even if it is killed."""
    import atexit
    import multiprocessing
    import os
    import signal
    import threading

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    atexit.register(os._exit, 0)  # The parent would wait while the interpreter is taken apart.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
