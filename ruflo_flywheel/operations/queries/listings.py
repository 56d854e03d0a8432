"""A store's criteria, its receipts and its newest signed head."""

from contextlib import suppress
from copy import deepcopy
from itertools import islice

from msgspec.structs import astuple

from ...common.canonical import MAX_INTEGER
from ...core.history import JournalHistory, UnreadableReceipt
from ...core.records import Commit
from ...core.state import State
from ...errors import BadInput
from ...evidence.kinds import evidence_in
from ...receipts.criteria.model import Criteria
from ...results import CriteriaWithEnvelope, ReceiptSummary
from ...storage.survey import check_newest_head


def criteria(state: State) -> Criteria | None:
    """Return the store's criteria, with their envelope if they have one."""
    if state.envelope is None:
        return state.criteria
    assert state.criteria
    return CriteriaWithEnvelope(*astuple(state.criteria), envelope=deepcopy(state.envelope))


def receipts(history: JournalHistory, limit: int | None) -> list[ReceiptSummary]:
    """List every receipt, or the `limit` registered last, in the order that they were issued."""
    newest = islice(reversed(range(history.state.receipt_count)), checked_limit(limit))
    listed = []
    for ordinal in sorted(newest):
        with suppress(UnreadableReceipt):  # Junk is no receipt, and an audit reports it.
            listed.append(_summary(history, ordinal))
    return sorted(listed, key=lambda receipt: receipt.issued_at)


def newest_head(history: JournalHistory) -> Commit:
    """Return the newest signed head, once its signature is checked."""
    check_newest_head(history)
    return history.transaction_at(history.state.head_offset).commit


def checked_limit(limit: int | None) -> int | None:
    """Return how many of the newest are wanted, or raise BadInput."""
    if limit is not None and not 0 <= limit <= MAX_INTEGER:
        raise BadInput("invalid_argument", "The limit must be a whole number, 0 or more.")
    return limit


def _summary(history: JournalHistory, ordinal: int) -> ReceiptSummary:
    copy = history.copy_at(ordinal)
    entry = history.state.entry(copy.receipt_id)
    if entry is None or entry.ordinal != ordinal:  # Replay refuses this only under rules 2.
        raise UnreadableReceipt("a registration adds another receipt than it holds")
    evidence = evidence_in(copy)
    receipt = evidence.payload
    return ReceiptSummary(
        receipt_id=copy.receipt_id,
        candidate_id=receipt.candidate_id,
        baseline_ref=receipt.baseline_ref,
        decision=receipt.decision,
        signed=entry.signed,
        issued_at=receipt.issued_at,
        state=history.state.receipt_state(copy.receipt_id),
        anchor_ref=evidence.anchor_ref,
        label=evidence.label,
        meta=evidence.meta,
        waiver=evidence.waiver,
    )
