"""Where a call runs: in a thread of ours, or on the caller's executor."""

import threading
import uuid
from collections.abc import Sequence
from concurrent.futures import Executor, Future
from dataclasses import dataclass, field

from ...common.values import Json, JsonObject
from .answers import Answer, CallFailed, Unusable, read_answer
from .commands import CommandCall
from .functions import FunctionCall
from .options import Scorer


@dataclass(frozen=True, eq=False)
class Request:
    """All that one attempt at a call needs. It can be pickled if the scorer can."""

    scorer: Scorer
    policy: JsonObject
    task: Json
    metrics: Sequence[str]
    timeout_s: float
    # Dask takes equal submissions for one, and would answer a retry with the first failure.
    unique: uuid.UUID = field(default_factory=uuid.uuid4)

    def prepare(self) -> FunctionCall | CommandCall:
        """Make the call, without starting it."""
        if callable(self.scorer):
            return FunctionCall(self.scorer, self.policy, self.task)
        return CommandCall(self.scorer, self.policy, self.task)


def too_slow(timeout_s: float) -> CallFailed:
    """Make the failure of a call that timed out."""
    return CallFailed(f"no answer within {timeout_s:g} s")


class ThreadAttempt:
    """An attempt in a thread of its own, which does not keep the process alive if it hangs."""

    def __init__(self, request: Request) -> None:
        self._call, self._metrics = request.prepare(), request.metrics

    def start(self) -> Future[Answer]:
        """Start the call, and give its future."""
        future = Future[Answer]()
        threading.Thread(target=self._run, args=(future,), daemon=True).start()
        return future

    def withdraw(self) -> bool:
        """Say whether the call could be taken back before it began. A thread begins at once."""
        return False

    def stop(self) -> None:
        """End the call, as far as its kind allows."""
        self._call.stop()

    def _run(self, future: Future[Answer]) -> None:
        try:
            future.set_result(read_answer(self._call.run(), self._metrics))
        except BaseException as error:
            future.set_exception(error)


class ExecutorAttempt:
    """An attempt on an executor, whose worker may be another process or machine."""

    def __init__(self, request: Request, executor: Executor) -> None:
        self._request, self._executor = request, executor
        self._future: Future[Answer] | None = None

    def start(self) -> Future[Answer]:
        """Submit the call, and give its future."""
        try:
            self._future = self._executor.submit(score_in_worker, self._request)
        except Exception as error:
            failure = Unusable(f"the executor did not take the call ({error!r})")
            failure.__cause__ = error
            self._future = Future()
            self._future.set_exception(failure)
        return self._future

    def withdraw(self) -> bool:
        """Take the call back if the executor allows it, and say whether it did."""
        return self._future is None or self._future.cancel()

    def stop(self) -> None:
        """Give the call up. If it has begun, only its worker's own timer can end it."""
        self.withdraw()


def score_in_worker(request: Request) -> Answer:
    """Make a call in an executor's worker, and stop it there if it takes too long."""
    call, timed_out = request.prepare(), threading.Event()

    def give_up() -> None:
        timed_out.set()
        call.stop()

    timer = threading.Timer(request.timeout_s, give_up)
    timer.daemon = True
    timer.start()
    try:
        return read_answer(call.run(), request.metrics)
    except (Exception, SystemExit) as error:
        if timed_out.is_set():
            raise too_slow(request.timeout_s) from None
        if isinstance(error, CallFailed):
            raise
        # As text: many an API client's exceptions cannot be unpickled, which breaks a process pool.
        raise CallFailed(repr(error)) from error
    finally:
        timer.cancel()
        call.stop()
