"""Looking at a store. These take no lock, write nothing, and work on read-only media."""

import math
from collections.abc import Iterator
from contextlib import suppress
from copy import deepcopy
from itertools import islice, takewhile

import msgspec

from ..core.history import Copy, JournalHistory, UnreadableReceipt, criteria_payload_of, synopsis_of
from ..core.ledger import LedgerCommit
from ..core.records import Commit
from ..core.rules import terms_of
from ..core.rules.case import CriteriaCase
from ..core.rules.v2.approvals import APPROVALS
from ..core.rules.v2.criteria_terms import evidence_suffices
from ..core.state import State
from ..core.steps import RecordCommit
from ..core.terms import Term
from ..errors import BadInput
from ..receipts.gates import sequential
from ..receipts.gates.criteria.verdict import goal_level
from ..receipts.model import Synopsis
from ..results import EvidenceBudget, History, ReceiptSummary, RemoteStatus, Status
from ..ruflo.fence import is_fenced
from ..storage.survey import Survey, check_newest_head
from .drift import current_finding
from .explain import approvals_of, case_now
from .project import Project
from .promote import promotion_is_disabled

_RECEIPTS_IN_STATUS = 100


class _Decision(msgspec.Struct):
    decision: str


class _Decided(msgspec.Struct):
    payload: _Decision


def status(project: Project, survey: Survey) -> Status:
    """Describe what is committed, served and pending."""
    state = survey.state
    # ruflo knows only the unnamed policy, so it cannot keep a second history of any other.
    fenced = project.layout.name is not None or is_fenced(project.host.disk, project.layout.root)
    unacknowledged = survey.journal_size - state.length
    settled = survey.pointer_status in ("current", "unused") and not unacknowledged
    ready = dict(_promotable_once_approved(survey.history, project.host.clock()))
    approvals = (approvals_of(survey.history, receipt_id) for receipt_id in ready)
    return Status(
        state=state.active,
        served=survey.pointer.served if survey.pointer else None,
        params=deepcopy(state.params),
        pointer=survey.pointer_status,
        fenced=fenced,
        unacknowledged_bytes=unacknowledged,
        pending_receipts=state.pending_count,
        promotable_receipts=tuple(receipt_id for receipt_id, now in ready.items() if now),
        evidence=_evidence_budget(state),
        transaction_count=state.transaction_count,
        commit_count=state.commit_count,
        next_command=None if settled and fenced else project.layout.command("recover"),
        criteria=state.criteria,
        remote=_remote_status(project, state),
        approvals=tuple(filter(None, approvals)) if state.criteria else (),
        drift=current_finding(project, state),
    )


def _remote_status(project: Project, state: State) -> RemoteStatus | None:
    if state.remote is None:
        return None
    failure = project.store.failure
    problem = failure.reason if failure else None
    return RemoteStatus(
        state.remote.url, state.remote.generation, project.store.fetched_at(), problem
    )


def _evidence_budget(state: State) -> EvidenceBudget:
    """Say what the next test must reach. Under criteria, the threshold is one over the p-value."""
    period, spent = state.evidence.number, state.evidence.tests
    if state.criteria is None:
        threshold, wins = sequential.threshold(spent + 1), sequential.wins_needed(0, spent + 1)
        return EvidenceBudget(period, spent, round(threshold, 1), wins)
    level = goal_level(state.criteria, spent + 1)
    return EvidenceBudget(period, spent, round(1 / level, 1), math.ceil(-math.log2(level)), level)


def ledger(history: JournalHistory, limit: int | None) -> History:
    """List the ledger's commits, or the newest `limit` of them, oldest first."""
    newest = list(islice(_commits_with_kinds(history), _checked_limit(limit)))[::-1]
    commits, kinds = [commit for commit, _ in newest], [kind for _, kind in newest]
    return History(history.state.active.ledger_head, commits, kinds)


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


def _commits_with_kinds(history: JournalHistory) -> Iterator[tuple[LedgerCommit, str]]:
    for transaction, _ in history.epochs():
        if step := transaction.step(RecordCommit):
            yield step.commit, transaction.intent.request.kind


def _checked_limit(limit: int | None) -> int | None:
    if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**53):
        raise BadInput("invalid_argument", "The limit must be a whole number, 0 or more.")
    return limit


def _promotable_once_approved(history: JournalHistory, now_ms: int) -> Iterator[tuple[str, bool]]:
    """Yield each receipt that lacks at most approvals, and whether it can be promoted now.

    Only the last few are looked at. One from before this epoch is stale, and is not read.
    """
    if promotion_is_disabled():
        return
    state = history.state
    epoch = state.epochs.get(state.active.serving_epoch)
    newest = islice(reversed(range(state.receipt_count)), _RECEIPTS_IN_STATUS)
    since = epoch.offset if epoch else 0
    for ordinal in sorted(takewhile(lambda n: (state.copies.get((n, 0)) or 0) > since, newest)):
        copy = history.copy_at(ordinal)
        receipt_id, entry = copy.receipt_id, state.entry(copy.receipt_id)
        if entry is None or entry.status != "evaluated":
            continue
        if entry.copies == 1 and not _claims_to_be_accepted(copy):
            continue
        case = case_now(history, receipt_id, now_ms)
        if isinstance(case, Term) or (
            isinstance(case, CriteriaCase) and not evidence_suffices(case)
        ):
            continue  # Listing its terms would work out a whole report, to say why.
        failing = {term.term for term in terms_of(case) if not term.holds}
        if failing <= {APPROVALS}:
            yield receipt_id, not failing


def _claims_to_be_accepted(copy: Copy) -> bool:
    """Read a receipt's decision alone, which is far quicker than reading its scores."""
    try:
        return msgspec.json.decode(copy.receipt, type=_Decided).payload.decision == "accepted"
    except (msgspec.DecodeError, ValueError, RecursionError):
        return False


def _summary(history: JournalHistory, ordinal: int) -> ReceiptSummary:
    copy = history.copy_at(ordinal)
    receipt = criteria_payload_of(copy) or synopsis_of(copy)
    entry = history.state.entry(copy.receipt_id)
    return ReceiptSummary(
        receipt_id=copy.receipt_id,
        candidate_id=receipt.candidate_id,
        baseline_ref=receipt.baseline_ref,
        decision=receipt.decision,
        signed=bool(entry and entry.signed),
        issued_at=receipt.issued_at,
        state=history.state.receipt_state(copy.receipt_id),
        anchor_ref=receipt.anchor_ref if isinstance(receipt, Synopsis) else None,
    )
