"""Making many calls: so many at once, each within its time, and again after a failure.

One thread, the caller's, does all the bookkeeping. A call holds one of the places from its first
attempt to its answer, also while it waits for a retry, so a rate limit slows the whole run.
"""

import math
import queue
import random
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import Future
from dataclasses import dataclass
from typing import NamedTuple

from ...inputs.cancellation import stop_if_cancelled
from .answers import Answer, CallFailed, Unusable
from .attempts import ExecutorAttempt, Request, ThreadAttempt, too_slow
from .options import ScorerOptions, calls_at_once

_LOOK_EVERY_S = 0.05  # For timeouts, retries that are due, and a cancellation.
_LONGEST_BACKOFF_S = 60.0
_GRACE_S = 10.0  # After a failure, how long the calls under way get to finish and be kept.


class Job(NamedTuple):
    """One call to make. `arm` is "baseline" or "candidate"."""

    task_id: str
    arm: str


class Failure(NamedTuple):
    """The call that ended a run, and the error of its last attempt."""

    job: Job
    error: BaseException
    attempts: int


@dataclass(eq=False)
class _Place:
    """A job that has begun. With no attempt under way, it waits until `retry_at`."""

    job: Job
    attempts: int = 0
    attempt: ThreadAttempt | ExecutorAttempt | None = None
    future: Future[Answer] | None = None
    started_at: float = 0.0
    retry_at: float = 0.0


class Schedule:
    """Runs jobs, and passes each answer to `answered` before it starts another call."""

    def __init__(
        self,
        options: ScorerOptions,
        request_for: Callable[[Job], Request],
        answered: Callable[[Job, Answer], None],
    ) -> None:
        self._options, self._request_for, self._answered = options, request_for, answered
        self._places: dict[Job, _Place] = {}
        self._finished = queue.SimpleQueue[tuple[Job, Future[Answer]]]()
        self._failure: Failure | None = None
        self._end_at = math.inf
        self._executor_moved_at = 0.0
        self.retried = 0

    def run(self, jobs: Iterable[Job]) -> Failure | None:
        """Run every job, or give the first failure. However this ends, every call is stopped."""
        waiting, at_once, look_at = deque(jobs), calls_at_once(self._options), 0.0
        try:
            while self._places or (waiting and not self._failure):
                stop_if_cancelled()
                while waiting and not self._failure and len(self._places) < at_once:
                    job = waiting.popleft()
                    self._places[job] = _Place(job)
                    self._start(self._places[job])
                self._take_outcomes()
                if time.monotonic() >= look_at:
                    self._act_on_the_time()
                    look_at = time.monotonic() + _LOOK_EVERY_S
        finally:
            for place in self._places.values():
                if place.attempt:
                    place.attempt.stop()
        return self._failure

    def _start(self, place: _Place) -> None:
        request, executor = self._request_for(place.job), self._options.executor
        place.attempts += 1
        place.started_at = time.monotonic()
        # Noted before it starts, so that a signal in between cannot leave a program running.
        if executor is None:
            place.attempt = ThreadAttempt(request)
        else:
            place.attempt = ExecutorAttempt(request, executor)
        place.future = place.attempt.start()
        place.future.add_done_callback(lambda future: self._finished.put((place.job, future)))

    def _take_outcomes(self) -> None:
        """Wait briefly for an attempt to end, then deal with all that have."""
        try:
            self._settle(*self._finished.get(timeout=_LOOK_EVERY_S))
        except queue.Empty:
            return
        while not self._finished.empty():
            self._settle(*self._finished.get())

    def _settle(self, job: Job, future: Future[Answer]) -> None:
        place = self._places.get(job)
        if place is None or place.future is not future:
            return  # This attempt was given up.
        if self._options.executor is not None:
            self._executor_moved_at = time.monotonic()
        if future.cancelled():
            self._failed(place, CallFailed("the executor cancelled the call"))
        elif (error := future.exception()) is not None:
            self._failed(place, error)
        else:
            del self._places[job]
            self._answered(job, future.result())

    def _act_on_the_time(self) -> None:
        """Start the retries that are due, and give up the attempts that are overdue."""
        now, timeout_s = time.monotonic(), self._options.timeout_s
        for place in list(self._places.values()):
            if place.job not in self._places or (place.future and place.future.done()):
                continue
            # Time in an executor's queue does not count for as long as the queue moves.
            deadline = max(place.started_at, self._executor_moved_at) + timeout_s
            if place.attempt is None:
                if now >= place.retry_at:
                    self.retried += 1
                    self._start(place)
            elif now >= min(deadline, self._end_at):
                place.attempt.stop()
                self._failed(place, too_slow(timeout_s))

    def _failed(self, place: _Place, error: BaseException) -> None:
        place.attempt = place.future = None
        if self._failure:
            del self._places[place.job]
        elif place.attempts <= self._options.retries and not isinstance(error, Unusable):
            place.retry_at = time.monotonic() + backoff_s(self._options, place.attempts)
        else:
            self._failure = Failure(place.job, error, place.attempts)
            self._end_at = time.monotonic() + _GRACE_S
            self._places = {
                job: other
                for job, other in self._places.items()
                if other.attempt and not other.attempt.withdraw()
            }


def backoff_s(options: ScorerOptions, failures: int) -> float:
    """Give the wait before a retry. It doubles, and varies so that calls do not return together."""
    longest_s = max(options.retry_wait_s, _LONGEST_BACKOFF_S)
    wait_s = min(options.retry_wait_s * 2.0 ** (failures - 1), longest_s)
    return wait_s * random.SystemRandom().uniform(1, 1.5)
