"""Explaining a receipt or an epoch from the few records that concern it."""

import re
from datetime import datetime

import msgspec
from msgspec.structs import replace

from ...audit.promotions import promotion_in
from ...common.times import to_milliseconds
from ...common.values import JsonObject
from ...core import requests as r
from ...core.history import Epoch, JournalHistory, UnreadableReceipt
from ...core.records import Transaction
from ...core.rules import terms_of
from ...core.rules.case import any_case_for
from ...core.state import EvidencePeriod, Permissions, Trust
from ...core.steps import AdvanceLedger, RecordCommit, SetCriteria, SwapChampion
from ...core.terms import Term, not_registered
from ...errors import BadInput
from ...evidence.base import Evidence
from ...evidence.kinds import evidence_in, evidence_of, kind_of
from ...evidence.memory.recall import origin_of
from ...receipts.criteria.model import Criteria
from ...receipts.measurements import TaskScores
from ...results import Caution, EpochView, Explanation, ReceiptView
from ..advice import with_advice
from ..cautions import epoch_cautions, receipt_cautions
from ..promotion.standing import (
    NO_ALLOWANCES,
    approvals_counted,
    approvals_of,
    best_copy,
    terms_now,
)
from ..receipt_ids import is_whole_id, resolve_receipt_id
from .epoch_times import began_at, epoch_at, require_epoch, successor_of


def explain(
    history: JournalHistory,
    reference: int | str | datetime,
    now_ms: int,
    allowances: r.Allowances = NO_ALLOWANCES,
) -> Explanation:
    """Explain an epoch, given by its number, or a receipt, by its ID or a prefix of it.

    A time stands for the epoch that was committed then.
    """
    if isinstance(reference, datetime):
        return _explain_moment(history, to_milliseconds(reference))
    if isinstance(reference, int) or _names_an_epoch(history, reference):
        return _explain_epoch(history, require_epoch(history, int(reference)))
    receipt_id = resolve_receipt_id(history.state, reference)
    entry = history.state.entry(receipt_id) if is_whole_id(receipt_id) else None
    if entry is None:
        missing = with_advice(not_registered(receipt_id))
        reason = f"{missing.reason} For a rollback or a repair, give its epoch."
        raise BadInput("receipt_not_found", reason)
    if entry.status == "consumed" and (epoch := history.epoch(entry.serving_epoch)):
        return _explain_epoch(history, epoch)
    if copy := best_copy(history, receipt_id, NO_ALLOWANCES):
        kind_of(bytes(copy.receipt)).check_showable(copy)
    terms = terms_now(history, receipt_id, now_ms, allowances)
    view = _receipt(history, receipt_id, terms, history.state.trust)
    return Explanation(None, view, receipt_cautions(history, evidence_of(view.receipt)))


def _names_an_epoch(history: JournalHistory, text: str) -> bool:
    """Tell an epoch's number from the start of a receipt's ID, which has at least four digits."""
    is_number = re.fullmatch("[0-9]{1,7}", text) is not None
    return is_number and (len(text) < 4 or history.epoch(int(text)) is not None)


def _explain_moment(history: JournalHistory, at_ms: int) -> Explanation:
    """Explain the epoch of a time, with the receipt that made its policy the champion."""
    epoch = epoch_at(history, at_ms)
    shown, origin = _explain_epoch(history, epoch), origin_of(history, epoch)
    if origin is not epoch:
        shown = replace(shown, receipt=_explain_epoch(history, origin).receipt)
    successor = successor_of(history, epoch.raised.serving_epoch)
    if successor and isinstance(successor.transaction.intent.request, r.Repair):
        reason = "History was lost after this epoch began, so another may have been committed then."
        shown = replace(shown, cautions=(*shown.cautions, Caution("loss_accepted", reason)))
    return shown


def _explain_epoch(history: JournalHistory, epoch: Epoch) -> Explanation:
    transaction, raised = epoch
    request, recorded = transaction.intent.request, transaction.step(RecordCommit)
    commit, head = recorded.commit if recorded else None, transaction.commit.state
    successor = successor_of(history, raised.serving_epoch)
    origin = origin_of(history, epoch)
    shown = EpochView(
        serving_epoch=raised.serving_epoch,
        kind=request.kind,
        at=began_at(epoch),
        actor=request.actor if isinstance(request, r.Order | r.Attempt) else None,
        reason=(request.reason or None) if isinstance(request, r.Order | r.Attempt) else None,
        transaction_number=transaction.intent.number,
        champion_ref=head.active_champion_ref if head else None,
        commit=commit,
        params=epoch.params,
        until=began_at(successor) if successor else None,
        origin_epoch=origin.raised.serving_epoch,
        criteria=_criteria_of(history, origin),
    )
    cautions = epoch_cautions(history, raised.serving_epoch)
    if commit is None or history.state.entry(commit.receipt_id) is None:
        return Explanation(shown, None, cautions)
    terms = _terms_then(history, transaction, request) if isinstance(request, r.Promote) else []
    view = _receipt(history, commit.receipt_id, terms, history.trust_at(raised.serving_epoch))
    return Explanation(shown, view, cautions)


def _criteria_of(history: JournalHistory, origin: Epoch) -> Criteria | None:
    """Return the criteria under which an epoch brought a policy in."""
    if first := origin.transaction.step(SetCriteria):
        return first.criteria
    promotion = promotion_in(history, origin.transaction)
    return promotion.evidence.criteria if promotion and promotion.evidence else None


def _terms_then(
    history: JournalHistory, transaction: Transaction, request: r.Promote
) -> list[Term]:
    """Judge a promotion by the rules and the trust of its time. The rest is for `audit`."""
    case = any_case_for(history, request, transaction.intent.at)
    swap, advance = transaction.step(SwapChampion), transaction.step(AdvanceLedger)
    head = transaction.commit.state
    if isinstance(case, Term) or not (swap and advance and head):
        return []
    active = replace(head, active_champion_ref=swap.expected, ledger_head=advance.expected)
    state = replace(
        history.state,
        active=active,
        trust=history.trust_at(head.serving_epoch),
        evidence=EvidencePeriod(),
        serving=None,
        permissions=Permissions(),  # What is forbidden now may have been allowed then.
        envelope=None,
    )
    entry = case.entry._replace(status="evaluated", promoted_at=0)
    case = case._replace(approvals=approvals_counted(history, request.receipt_id))
    return terms_of(case._replace(state=state, entry=entry), transaction.intent.rules_version)


def _receipt(
    history: JournalHistory, receipt_id: str, terms: list[Term], trust: Trust
) -> ReceiptView:
    copies = history.copies(receipt_id)
    shown = best_copy(history, receipt_id, NO_ALLOWANCES) or copies[0]
    try:
        evidence = evidence_in(shown)
    except UnreadableReceipt:
        reason = f"The registration of {receipt_id} holds no receipt. It can never be promoted."
        raise BadInput("invalid_receipt", reason) from None
    terms = [_precise(term, evidence, trust, history.state.trust) for term in terms]
    return ReceiptView(
        state=history.state.receipt_state(receipt_id),
        signers=tuple(held.signer for held in copies if held.signer),
        decision=evidence.payload.decision,
        statistics=evidence.statistics,
        params=evidence.params,
        terms=tuple(map(with_advice, terms)),
        receipt=msgspec.json.decode(shown.receipt),
        report=evidence.report(history),
        approvals=approvals_of(history, receipt_id),
    )


def _precise(term: Term, evidence: Evidence, then: Trust, now: Trust) -> Term:
    """Reword a term that holds, where the rule's own words would claim more than is so."""
    if term.holds and term.term == "corpusRoles" and not evidence.selection_task_ids:
        return replace(
            term, expected="no overlap, if a selection is declared", actual="not declared"
        )
    if term.holds and term.term == "signer":
        if term.actual not in then.trusted_keys:
            return replace(term, expected="a key trusted for one call")
        if term.actual in now.distrusted_keys:
            return replace(term, expected="a key trusted then, and not now")
    return term


def policy_of(explanation: Explanation, reference: int | str) -> JsonObject:
    """Return the policy of the epoch or receipt that was explained."""
    view = explanation.epoch or explanation.receipt
    if view is None or view.params is None:
        raise BadInput("epoch_not_found", f"The journal holds no policy for {reference}.")
    return view.params


def task_scores(explanation: Explanation) -> list[TaskScores]:
    """List each task's scores in the receipt that was explained. An order has none."""
    shown = explanation.receipt
    return evidence_of(shown.receipt).task_scores() if shown else []
