"""Who may approve a receipt, when an approval is recorded, and the term that counts them."""

from collections.abc import Iterator

from msgspec.structs import replace

from ....common.text import counted
from ... import requests as r
from ... import steps as s
from ...approvals import approval_by, is_genuine
from ...history import JournalHistory
from ...state import State
from ...terms import Term, failed, judged, not_registered
from ..case import CriteriaCase, Ruling
from ..v1.transitions import edited, set_trust

APPROVALS = "approvals"


def approve(history: JournalHistory, request: r.Approve) -> Ruling:
    """Record a trusted approver's approval of a pending receipt, once."""
    state, receipt_id, approver = history.state, request.receipt_id, request.approver
    if not is_genuine(state, request):
        reason = "The approver did not sign this approval, or signed it for another store."
        return failed("signature", "invalid_signature", reason, "the approver's", "another")
    if state.criteria is None:
        return needs_criteria()
    entry = state.entry(receipt_id)
    if entry is None:
        return not_registered(receipt_id)
    if history.copy_signed_by(receipt_id, approver):
        reason = "This key signed the receipt, so someone else must approve it."
        return failed("approver", "own_receipt", reason, "a key that did not sign", approver)
    if approver not in state.approvers:
        reason = "This key is not a trusted approver."
        return failed("approver", "untrusted_approver", reason, "a trusted approver", approver)
    if approval_by(history, receipt_id, approver):
        return []
    if entry.status != "evaluated":
        reason = f"The receipt is {entry.status}, so it is too late to approve it."
        return failed("status", f"receipt_{entry.status}", reason, "evaluated", entry.status)
    return [s.AddApproval(receipt_id, approver)]


def needs_criteria() -> Term:
    """Return the refusal of an approval in a store under ruflo's rule."""
    reason = "This store has no criteria, so nothing in it counts approvals."
    return failed("criteria", "no_criteria", reason, "criteria", None)


def trust_approver(state: State, order: r.TrustApprover) -> list[s.Step]:
    """Trust a key to approve. That lifts any distrust of it, and lets it sign no receipt."""
    distrusted = edited(state.trust.distrusted_keys, remove=[order.key])
    return [
        *set_trust(state, replace(state.trust, distrusted_keys=distrusted)),
        *set_approvers(state, edited(state.approvers, add=[order.key])),
    ]


def drop_approver(state: State, key: str) -> list[s.Step]:
    """List the step that ends the trust in a key as an approver, if it is one."""
    return set_approvers(state, edited(state.approvers, remove=[key]))


def set_approvers(state: State, approvers: tuple[str, ...]) -> list[s.Step]:
    """List the step that sets the approvers, unless the store has these already."""
    return [] if approvers == state.approvers else [s.SetApprovers(approvers)]


def approvals_term(case: CriteriaCase) -> Iterator[Term]:
    """Yield the term that holds once enough approvals count, if the criteria ask for any."""
    needed, given = case.payload.criteria.approvals, len(case.approvals)
    if needed:
        reason = f"The criteria ask for {counted(needed, 'approval')}, and it has {given}."
        expected = f"at least {needed}"
        yield judged(APPROVALS, given >= needed, expected, str(given), "approvals_missing", reason)


def record_approvals(case: CriteriaCase) -> list[s.Step]:
    """List the step by which a promotion names the approvals that it counted, if any."""
    approvers = tuple(approval.approver for approval in case.approvals)
    return [s.RecordApprovals(approvers)] if approvers else []
