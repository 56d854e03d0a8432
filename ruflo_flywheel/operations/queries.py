"""Looking at a store. These take no lock, write nothing, and work on read-only media."""

from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice, takewhile

from ..core.history import JournalHistory, UnreadableReceipt, synopsis_of
from ..core.records import Commit
from ..core.steps import RecordCommit
from ..errors import BadInput
from ..receipts.gates import sequential
from ..results import EvidenceBudget, History, ReceiptSummary, Status
from ..ruflo.fence import is_fenced
from ..storage.survey import Survey, check_newest_head
from .explain import terms_now
from .project import Project

_RECEIPTS_IN_STATUS = 100


def status(project: Project, survey: Survey) -> Status:
    """Describe what is committed, served and pending."""
    state = survey.state
    fenced = is_fenced(project.host.disk, project.layout.root)
    unacknowledged = survey.journal_size - state.length
    settled = survey.pointer_status in ("current", "unused") and not unacknowledged
    next_test = state.evidence.tests + 1
    return Status(
        state=state.active,
        served=survey.pointer.served if survey.pointer else None,
        params=deepcopy(state.params),
        pointer=survey.pointer_status,
        fenced=fenced,
        unacknowledged_bytes=unacknowledged,
        pending_receipts=state.pending_count,
        promotable_receipts=tuple(_promotable(survey.history, project.host.clock())),
        evidence=EvidenceBudget(
            state.evidence.number,
            state.evidence.tests,
            round(sequential.threshold(next_test), 1),
            sequential.wins_needed(0, next_test),
        ),
        transaction_count=state.transaction_count,
        commit_count=state.commit_count,
        next_command=None if settled and fenced else "ruflo-flywheel recover",
    )


def ledger(history: JournalHistory, limit: int | None) -> History:
    """List the ledger's commits, or the newest `limit` of them, oldest first."""
    steps = filter(None, (epoch.transaction.step(RecordCommit) for epoch in history.epochs()))
    commits = [step.commit for step in islice(steps, _checked_limit(limit))]
    return History(history.state.active.ledger_head, commits[::-1])


def receipts(history: JournalHistory, limit: int | None) -> list[ReceiptSummary]:
    """List every receipt, or the `limit` registered last, in the order that they were issued."""
    newest = islice(reversed(range(history.state.receipt_count)), _checked_limit(limit))
    listed = []
    for ordinal in sorted(newest):
        with suppress(UnreadableReceipt):  # Junk is no receipt, and an audit reports it.
            listed.append(_summary(history, ordinal))
    return sorted(listed, key=lambda receipt: receipt.issued_at)


def newest_head(history: JournalHistory) -> Commit:
    """Return the newest signed head, once its signature is checked."""
    check_newest_head(history)
    return history.transaction_at(history.state.head_offset).commit


def _checked_limit(limit: int | None) -> int | None:
    if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**53):
        raise BadInput("invalid_argument", "The limit must be a whole number, 0 or more.")
    return limit


def _promotable(history: JournalHistory, now_ms: int) -> Iterator[str]:
    """Among the last few registered. One from before this epoch is stale, and is not read."""
    state = history.state
    epoch = state.epochs.get(state.active.serving_epoch)
    newest = islice(reversed(range(state.receipt_count)), _RECEIPTS_IN_STATUS)
    since = epoch.offset if epoch else 0
    for ordinal in sorted(takewhile(lambda n: (state.copies.get((n, 0)) or 0) > since, newest)):
        receipt_id = history.copy_at(ordinal).receipt_id
        if all(term.holds for term in terms_now(history, receipt_id, now_ms)):
            yield receipt_id


def _summary(history: JournalHistory, ordinal: int) -> ReceiptSummary:
    copy = history.copy_at(ordinal)
    receipt, entry = synopsis_of(copy), history.state.entry(copy.receipt_id)
    return ReceiptSummary(
        receipt_id=copy.receipt_id,
        candidate_id=receipt.candidate_id,
        baseline_ref=receipt.baseline_ref,
        decision=receipt.decision,
        signed=bool(entry and entry.signed),
        issued_at=receipt.issued_at,
        state=history.state.receipt_state(copy.receipt_id),
        anchor_ref=receipt.anchor_ref,
    )
