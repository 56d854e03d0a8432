"""Waiting for the writers' lock, and holding it.

`lock.py` keeps two writers apart, and `lock_queue.py` only decides whose turn it is to try.
So nothing that happens to the queue can let a second writer in.
"""

import time
from pathlib import Path

from ..errors import StoreBusy
from ..inputs.cancellation import stop_if_cancelled
from .lock import Claim
from .lock_queue import Ticket, anyone_waits

_SHORTEST_PAUSE_S = 0.001
_LONGEST_PAUSE_S = 0.02
_PAUSE_PER_WAITER_S = 0.002  # About one commit.
_LONGEST_QUEUE_PAUSE_S = 0.2


class WritersLock:
    """Holds a store's lock for a `with` block. Threads contend just as processes do.

    This is a class because a generator that Ctrl-C interrupts on its way into the block stays
    suspended, with the lock, for as long as the traceback lives.
    """

    def __init__(self, claim: Claim, folder: Path, timeout_s: float) -> None:
        self._claim, self._folder, self._timeout_s = claim, folder, timeout_s

    def __enter__(self) -> None:
        try:
            if anyone_waits(self._folder) or not self._claim.try_to_take():
                self._wait()
            stop_if_cancelled()
        except BaseException:
            self._claim.release()
            raise

    def __exit__(self, *_: object) -> None:
        try:
            self._claim.release()
        except BaseException:  # Ctrl-C, part of the way through.
            self._claim.release()
            raise

    def _wait(self) -> None:
        """Queue for the lock. The time limit starts again whenever the lock changes hands."""
        ticket = Ticket(self._folder)
        holder, moved_at = self._claim.holders_note(), time.monotonic()
        try:
            while True:
                stop_if_cancelled()
                ahead = ticket.waiters_ahead()
                if (note := self._claim.holders_note()) and note != holder:
                    holder, moved_at = note, time.monotonic()
                still_s = time.monotonic() - moved_at
                # The last try is made out of turn: whoever is ahead may have just died.
                out_of_time = still_s >= self._timeout_s
                if (ahead == 0 or out_of_time) and self._claim.try_to_take():
                    return
                if out_of_time:
                    raise self._busy()
                time.sleep(min(_pause_s(ahead, still_s), self._timeout_s - still_s))
        finally:
            ticket.discard()

    def _busy(self) -> StoreBusy:
        holder = self._claim.describe_holder() or "another writer"
        return StoreBusy(
            "busy",
            f"{self._folder} stayed locked by {holder} past the limit of {self._timeout_s:g} s. "
            "Repeat the command, or wait longer with --lock-timeout.",
        )


def _pause_s(ahead: int, still_s: float) -> float:
    """Look often when the turn is near and the queue is moving, and seldom otherwise."""
    for_the_holder = min(max(still_s / 10, _SHORTEST_PAUSE_S), _LONGEST_PAUSE_S)
    return for_the_holder + min(ahead * _PAUSE_PER_WAITER_S, _LONGEST_QUEUE_PAUSE_S)
