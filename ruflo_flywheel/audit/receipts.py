"""Verifying a journal's receipts again. This is most of an audit, so it can use every core."""

from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from ..common.canonical import canonical
from ..errors import BadInput, InvalidReceipt
from ..receipts.gates.criteria.receipt import is_under_criteria
from ..receipts.parse import parse_receipt
from ..receipts.verify import (
    check_historic,
    check_identity,
    check_statistics,
    verify_under_criteria,
)

if TYPE_CHECKING:
    from concurrent.futures import Future, ProcessPoolExecutor

_BATCH_RECEIPTS = 64
_BATCH_BYTES = 2**21

# No limit on input judges history. This only keeps a forged receipt from stalling the audit,
# and is far above what any release has accepted.
_FEASIBLE_DRAWS = 10**10


class Claim(NamedTuple):
    """A stored receipt, and what its transaction says of it."""

    transaction: int
    offset: int
    data: bytes
    receipt_id: str
    signer: str | None
    historic: bool
    statistics: bool


Problem = tuple[int, int, str]  # The transaction, its offset, and what is wrong.


class ReceiptChecker:
    """Verifies receipts, and starts other processes only once there is a full batch."""

    def __init__(self, workers: int, report: Callable[[int, int, str], None]) -> None:
        self._workers, self._report = workers, report
        self._batch: list[Claim] = []
        self._pool: ProcessPoolExecutor | None = None
        self._running: deque[Future[list[Problem]]] = deque()

    def check(self, claim: Claim) -> None:
        """Verify a receipt now, or queue it for a worker."""
        self._batch.append(claim)
        if self._workers == 1:
            self.finish()
        elif (
            len(self._batch) == _BATCH_RECEIPTS
            or sum(len(held.data) for held in self._batch) >= _BATCH_BYTES
        ):
            self._pool = self._pool or _start_pool(self._workers)
            self._running.append(self._pool.submit(_problems, self._batch))
            self._batch = []
            self._collect(keep=2 * self._workers)

    def finish(self) -> None:
        """Verify what is left, and report every problem in order."""
        last, self._batch = _problems(self._batch), []
        self._collect(keep=0)
        for problem in last:
            self._report(*problem)

    def close(self) -> None:
        """Stop the workers."""
        if self._pool:
            self._pool.shutdown(cancel_futures=True)

    def _collect(self, keep: int) -> None:
        while len(self._running) > keep:
            for problem in self._running.popleft().result():
                self._report(*problem)


def _start_pool(workers: int) -> "ProcessPoolExecutor":
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    context = multiprocessing.get_context("spawn")  # Forking is unsafe in a program with threads.
    return ProcessPoolExecutor(workers, context, _prepare_worker)


def _prepare_worker() -> None:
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


def _problems(claims: list[Claim]) -> list[Problem]:
    found = ((claim, _problem(claim)) for claim in claims)
    return [(claim.transaction, claim.offset, problem) for claim, problem in found if problem]


def _problem(claim: Claim) -> str | None:
    try:
        if claim.historic:
            receipt = msgspec.json.decode(claim.data)
            # An import names no signer for a receipt that ruflo held and that did not verify.
            signer = check_historic(claim.data, signed=True) if claim.signer else None
            receipt_id, payload, data = receipt["payload"]["receiptId"], None, canonical(receipt)
        elif is_under_criteria(claim.data):
            receipt, signer, data = verify_under_criteria(
                claim.data, "the receipt", limited=False, statistics=claim.statistics
            )
            receipt_id, payload = receipt.payload.receipt_id, None
        else:
            receipt, data = parse_receipt(claim.data, "the receipt", limited=False)
            payload = receipt.payload
            signer = check_identity(data, payload, receipt.signature)
            receipt_id = payload.receipt_id
        if (receipt_id, signer, data) != (claim.receipt_id, claim.signer, claim.data):
            return "the receipt is not the one, or not by the signer, that the transaction names"
        if payload and claim.statistics:
            if len(payload.held_out_deltas) * payload.statistics.iterations > _FEASIBLE_DRAWS:
                return "the receipt's bootstrap is too large to recompute"
            check_statistics(payload)
    except InvalidReceipt as error:
        return f"the receipt's {error.field} {error.problem}"
    except (BadInput, msgspec.DecodeError, ValueError, LookupError, TypeError, RecursionError) as e:
        return f"the receipt cannot be read ({e})"
    return None
