"""Explaining a receipt or an epoch from the few records that concern it."""

import re

import msgspec
from msgspec.structs import replace

from ..core import requests as r
from ..core.eligibility import Term, judge, trusts
from ..core.history import Copy, Past, synopsis_of
from ..core.records import Transaction
from ..core.state import EvidencePeriod, Trust
from ..core.steps import AdvanceLedger, RaiseEpoch, RecordCommit, SwapChampion
from ..core.transitions import case_for, not_registered
from ..errors import BadInput
from ..receipts.policy import served_params
from ..results import EpochView, Explanation, ReceiptView
from .handle import is_whole_id, resolve_receipt_id

_LONGEST_EPOCH_DIGITS = 7


def best_copy(past: Past, receipt_id: str, allowances: r.Allowances) -> Copy | None:
    """The copy with the best chance, so that a badly signed one never blocks a good one."""
    trust = past.state.trust
    return max(
        past.copies(receipt_id),
        key=lambda c: (trusts(trust, allowances, c.signer), c.signer is not None),
        default=None,
    )


def terms_now(past: Past, receipt_id: str, now_ms: int) -> list[Term]:
    allowances = r.Allowances()
    held = best_copy(past, receipt_id, allowances)
    case = case_for(
        past, r.Promote(receipt_id, held.signer if held else None, allowances, ""), now_ms
    )
    return [case] if isinstance(case, Term) else judge(case)


def explain(past: Past, reference: int | str, now_ms: int) -> Explanation:
    """`reference` is an epoch's number, or a receipt's ID or a prefix of it."""
    if isinstance(reference, int) or re.fullmatch(f"[0-9]{{1,{_LONGEST_EPOCH_DIGITS}}}", reference):
        number = int(reference)
        found = past.epoch(number) if 0 <= number <= past.state.active.serving_epoch else None
        if found:
            return _explain_epoch(past, *found)
        if isinstance(reference, int) or len(reference) < 4:
            reason = f"There is no epoch {reference}. `ruflo-flywheel history` lists them."
            raise BadInput("epoch_not_found", reason)
    receipt_id = resolve_receipt_id(past.state, reference)
    entry = past.state.entry(receipt_id) if is_whole_id(receipt_id) else None
    if entry is None:
        reason = f"{not_registered(receipt_id).reason} For a rollback or a repair, give its epoch."
        raise BadInput("receipt_not_found", reason)
    if entry.status == "consumed" and (found := past.epoch(entry.serving_epoch)):
        return _explain_epoch(past, *found)
    return Explanation(None, _receipt(past, receipt_id, terms_now(past, receipt_id, now_ms)))


def _explain_epoch(past: Past, transaction: Transaction, raised: RaiseEpoch) -> Explanation:
    request, recorded = transaction.intent.request, transaction.step(RecordCommit)
    commit, head = recorded.commit if recorded else None, transaction.commit.state
    epoch = EpochView(
        serving_epoch=raised.serving_epoch,
        kind=request.kind,
        at=commit.promoted_at if commit else transaction.intent.at,
        actor=request.actor if isinstance(request, r.Order | r.Attempt) else None,
        reason=request.reason if isinstance(request, r.Order) else None,
        transaction_number=transaction.intent.number,
        champion_ref=head.active_champion_ref if head else None,
        commit=commit,
        params=raised.params,
    )
    if commit is None or past.state.entry(commit.receipt_id) is None:
        return Explanation(epoch, None)
    terms = _terms_then(past, transaction, request) if isinstance(request, r.Promote) else []
    return Explanation(epoch, _receipt(past, commit.receipt_id, terms))


def _terms_then(past: Past, transaction: Transaction, request: r.Promote) -> list[Term]:
    """The terms as the promotion recorded them. Whether they were true is for `audit`."""
    case = case_for(past, request, transaction.intent.at)
    swap, advance = transaction.step(SwapChampion), transaction.step(AdvanceLedger)
    head = transaction.commit.state
    if isinstance(case, Term) or not (swap and advance and head):
        return []
    receipt = case.payload
    trust = Trust(
        trusted_keys=(request.signer or "",),
        substitutions=(receipt.proposer_substitution or "",),
        attestors=tuple(term.attestor or "" for term in receipt.term_verification),
    )
    active = replace(head, active_champion_ref=swap.expected, ledger_head=advance.expected)
    state = replace(past.state, active=active, trust=trust, evidence=EvidencePeriod())
    entry = case.entry._replace(status="evaluated", promoted_at=0)
    return judge(case._replace(state=state, entry=entry))


def _receipt(past: Past, receipt_id: str, terms: list[Term]) -> ReceiptView:
    copies = past.copies(receipt_id)
    shown = best_copy(past, receipt_id, r.Allowances()) or copies[0]
    synopsis = synopsis_of(shown)
    return ReceiptView(
        state=past.state.receipt_state(receipt_id),
        signers=tuple(held.signer for held in copies if held.signer),
        decision=synopsis.decision,
        statistics=synopsis.statistics,
        params=served_params(synopsis),
        terms=tuple(terms),
        receipt=msgspec.json.decode(shown.receipt),
    )
