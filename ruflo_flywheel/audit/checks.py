"""Running the checks of an audit that need no state, on as many cores as it is given."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

_BATCH_CHECKS = 64
_BATCH_BYTES = 2**21
_BATCHES_PER_HELPER = 3  # One in hand, and enough waiting to last while we run one ourselves.


class Check(NamedTuple):
    """A check of one transaction. `find_problem` can be pickled, and says what is wrong, if any."""

    code: str
    transaction: int
    offset: int
    find_problem: Callable[[], str | None]


Problem = tuple[str, int, int, str]  # The code, the transaction, its offset, and what is wrong.


class CheckRunner:
    """Runs checks in `workers` processes: this one, and helpers once there is a full batch."""

    def __init__(self, workers: int, report: Callable[[str, int, int, str], None]) -> None:
        self._helpers, self._report = workers - 1, report
        self._batch: list[Check] = []
        self._batch_bytes = 0
        self._pool: ProcessPoolExecutor | None = None
        self._running: deque[Future[list[Problem]]] = deque()

    def add(self, check: Check, size_bytes: int = 0) -> None:
        """Queue a check that holds so many bytes. With no helpers, run it now."""
        self._batch.append(check)
        self._batch_bytes += size_bytes
        if not self._helpers:
            self._run_here()
        elif len(self._batch) == _BATCH_CHECKS or self._batch_bytes >= _BATCH_BYTES:
            self._share_batch()

    def finish(self) -> None:
        """Run what is left, and wait for the helpers."""
        self._run_here()
        while self._running:
            self._report_all(self._running.popleft().result())

    def close(self) -> None:
        """Stop the helpers."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _share_batch(self) -> None:
        """Give the batch to the helpers or, if they have enough to do, run it here."""
        while self._running and self._running[0].done():
            self._report_all(self._running.popleft().result())
        if len(self._running) >= _BATCHES_PER_HELPER * self._helpers:
            self._run_here()
        else:
            self._pool = self._pool or _start_pool(self._helpers)
            self._running.append(self._pool.submit(_problems, self._take_batch()))

    def _run_here(self) -> None:
        self._report_all(_problems(self._take_batch()))

    def _take_batch(self) -> list[Check]:
        batch, self._batch, self._batch_bytes = self._batch, [], 0
        return batch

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
    import multiprocessing
    import os
    import signal
    import threading

    def exit_with_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=exit_with_parent, daemon=True).start()
