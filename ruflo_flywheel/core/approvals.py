"""Approvals: what an approver signs, where the state keeps it, and which ones count.

An approval is an unsigned transaction, so anyone who can append can write one in any approver's
name. Replay therefore believes none. It only notes where each is, in `state.counters`, under the
content ID of these lists:

    ["approvals", receipt ID, approver]       how many transactions claim to be that approval
    ["approval", receipt ID, approver, n]     the offset of the n-th of them, from 0

Whoever counts approvals verifies the signatures. A false one thus neither counts, nor hides a true
one.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from ..common.canonical import canonical
from ..common.ed25519 import SigningKey, signature_holds
from ..common.text import key_name
from ..common.types import Strict
from .history import JournalHistory
from .requests import Approve
from .state import State, counter_key

APPROVAL_DOMAIN = "ruflo-flywheel/approval/v1"


class Approval(Strict, frozen=True):
    """An approval whose signature holds. `actor` is only the approver's word; `label` is signed."""

    approver: str
    actor: str
    at: int
    label: str | None = None


class Approvals(Strict, frozen=True):
    """The approvals that count for a receipt, and how many more its criteria ask for."""

    receipt_id: str
    given: tuple[Approval, ...]
    needed: int
    missing: int

    def in_words(self) -> str:
        """Say how many approvals a receipt has and lacks, and whose they are."""
        text = f"{len(self.given)} of {self.needed}"
        if self.missing:
            text += f", {self.missing} missing"
        # Approvers choose their own names, so the key comes first.
        names = [f"{key_name(a.approver, a.label)} ({a.actor})" for a in self.given]
        return f"{text}; approved by {', '.join(names)}" if names else text


def sign_approval(key: SigningKey, lineage_id: str, receipt_id: str, actor: str) -> Approve:
    """Make the request that records a key's approval of one receipt in one store."""
    body = _signed_bytes(lineage_id, receipt_id, key.key_id, actor)
    return Approve(receipt_id, key.key_id, actor, key.sign(APPROVAL_DOMAIN, body))


def is_genuine(state: State, request: Approve) -> bool:
    """Say whether the approver that a request names has signed it, and for this store."""
    lineage_id = state.active.lineage_id
    body = _signed_bytes(lineage_id, request.receipt_id, request.approver, request.actor)
    return signature_holds(request.approver, APPROVAL_DOMAIN, body, request.signature)


def with_claim(state: State, receipt_id: str, approver: str) -> State:
    """Return the state in which the transaction that is being applied claims this approval."""
    count_key = _count_key(receipt_id, approver)
    count = state.counters.get(count_key) or 0
    counters = state.counters.put(_offset_key(receipt_id, approver, count), state.length)
    return replace(state, counters=counters.put(count_key, count + 1))


def approval_by(history: JournalHistory, receipt_id: str, approver: str) -> Approval | None:
    """Find a key's first genuine approval of a receipt, whether or not the key is trusted."""
    if claim := genuine_claim(history, receipt_id, approver):
        request, at = claim
        return Approval(approver, request.actor, at, history.state.labels.get(approver))
    return None


def genuine_claim(
    history: JournalHistory, receipt_id: str, approver: str
) -> tuple[Approve, int] | None:
    """Find the request that holds that approval, and its time."""
    state = history.state
    for number in range(state.counters.get(_count_key(receipt_id, approver)) or 0):
        offset = state.counters.get(_offset_key(receipt_id, approver, number)) or 0
        intent = history.transaction_at(offset).intent
        request = intent.request
        if (
            isinstance(request, Approve)
            and (request.receipt_id, request.approver) == (receipt_id, approver)
            and is_genuine(state, request)
        ):
            return request, intent.at
    return None


def approvals_from(
    history: JournalHistory, receipt_id: str, approvers: Iterable[str]
) -> tuple[Approval, ...]:
    """List the genuine approvals of a receipt by these keys, in the keys' order."""
    return tuple(filter(None, (approval_by(history, receipt_id, key) for key in approvers)))


def counted_approvals(history: JournalHistory, receipt_id: str) -> tuple[Approval, ...]:
    """List those that count now: one for each trusted approver who signed no copy of it."""
    given = approvals_from(history, receipt_id, history.state.approvers)
    signers = {copy.signer for copy in history.copies(receipt_id)} if given else set()
    return tuple(approval for approval in given if approval.approver not in signers)


def _signed_bytes(lineage_id: str, receipt_id: str, approver: str, actor: str) -> bytes:
    return canonical(
        {"lineageId": lineage_id, "receiptId": receipt_id, "approver": approver, "actor": actor}
    )


def _count_key(receipt_id: str, approver: str) -> str:
    return counter_key("approvals", receipt_id, approver)


def _offset_key(receipt_id: str, approver: str, number: int) -> str:
    return counter_key("approval", receipt_id, approver, number)
