"""Every transition, under rules version 1. `decide` is used live and again by `audit`.

A decision is the request to record and its steps, and any terms that failed:

    steps, no failures      done
    no steps, no failures   it was done already
    no steps, failures      refused
    steps and failures      refused, and the refusal must last (a spent test, an expiry)
"""

from collections.abc import Sequence
from typing import NamedTuple, assert_never

from msgspec.structs import astuple, replace

from ..common.canonical import content_id
from ..common.values import JsonObject
from ..receipts.policy import served_params
from . import requests as r
from . import steps as s
from .eligibility import Case, Term, failed, judge
from .history import Past, payload_of, settings_of
from .ledger import LedgerCommit, head_after, with_commit_id
from .state import EvidencePeriod, Settings, State, Trust


class Decision(NamedTuple):
    request: r.Request
    steps: Sequence[s.Step] = ()
    failures: Sequence[Term] = ()


def decide(past: Past, request: r.Request, now_ms: int, transaction_id: str) -> Decision:
    if isinstance(request, r.Attempt):
        return _attempt(past, request, now_ms, transaction_id)
    outcome = _outcome(past, request, now_ms, transaction_id)
    if isinstance(outcome, Term):
        return Decision(request, failures=[outcome])
    return Decision(request, outcome)


def _outcome(
    past: Past, request: r.Request, now_ms: int, transaction_id: str
) -> list[s.Step] | Term:
    state, trust = past.state, past.state.trust
    match request:
        case r.Register(receipt_id, signer):
            copies = past.copies(receipt_id)
            if copies and (signer is None or any(copy.signer == signer for copy in copies)):
                return []
            return [s.AddReceipt(receipt_id, signer, now_ms, historic=False)]
        case r.Genesis():
            return _genesis(request)
        case r.Import(item):
            return _import(state, item)
        case r.Revoke():
            return _revoke(state, request)
        case r.Rollback():
            return _rollback(past, request, now_ms, transaction_id)
        case r.Reconfigure():
            return _reconfigure(state, request)
        case r.TrustKey() | r.DistrustKey():
            key = [request.key]
            good, bad = (key, []) if isinstance(request, r.TrustKey) else ([], key)
            trusted = _edit(trust.trusted_keys, good, bad)
            distrusted = _edit(trust.distrusted_keys, bad, good)
            return _set_trust(
                state, replace(trust, trusted_keys=trusted, distrusted_keys=distrusted)
            )
        case r.RotateLedgerKey(key=new_key):
            return _rotate(state, new_key)
        case r.EvidenceReset(reason):
            period = state.evidence
            if (period.reason, period.tests, state.pending_count) == (reason, 0, 0):
                return []
            fresh = EvidencePeriod(period.number + 1, 0, _not_before(state, now_ms), reason)
            return [s.ExpirePending(), s.SetEvidence(fresh)]
        case r.Repair():
            return _repair(state, request, now_ms, transaction_id)
        case _:
            raise AssertionError(request)


def case_for(past: Past, attempt: r.Attempt, now_ms: int) -> Case | Term:
    """The facts to judge an attempt on, or the reason that there are none."""
    entry = past.state.entry(attempt.receipt_id)
    copy = next((c for c in past.copies(attempt.receipt_id) if c.signer == attempt.signer), None)
    if entry is None or copy is None:
        return not_registered(attempt.receipt_id)
    if entry.historic:
        reason = (
            "The receipt was imported as history: it does not verify under today's receipt "
            "rules. Evaluate the candidate again."
        )
        return failed("receipt", "historic_receipt", reason, "verifiable", "historic")
    return Case(past.state, entry, payload_of(copy), attempt.signer, attempt.allowances, now_ms)


def not_registered(receipt_id: str) -> Term:
    reason = (
        f"No receipt {receipt_id} is registered. `ruflo-flywheel receipts` lists those that are, "
        "and `ruflo-flywheel register FILE` adds one."
    )
    return failed("receiptId", "receipt_not_found", reason, "a registered receipt", receipt_id)


def _attempt(
    past: Past, attempt: r.Promote | r.Spend | r.Expire, now_ms: int, transaction_id: str
) -> Decision:
    state, receipt_id = past.state, attempt.receipt_id
    entry = state.entry(receipt_id)
    if entry and entry.status == "consumed":
        return Decision(attempt)
    case = case_for(past, attempt, now_ms)
    if isinstance(case, Term):
        return Decision(attempt, failures=[case])
    failures = [term for term in judge(case) if not term.holds]
    codes = [term.code for term in failures]
    if case.entry.status == "evaluated" and "receipt_expired" in codes:
        closed = s.CloseReceipt(receipt_id, "expired")
        return Decision(r.Expire(*astuple(attempt)), [closed], failures)
    if codes == ["insufficient_evidence"] and not case.entry.test_index:
        spent = s.SpendTest(receipt_id, case.test_index)
        return Decision(r.Spend(*astuple(attempt)), [spent], failures)
    if failures:
        return Decision(attempt, failures=failures)
    receipt = case.payload
    commit = replace(
        _next_commit(state, receipt_id, receipt.candidate_id, now_ms, transaction_id),
        lineage_id=receipt.lineage_id,
        baseline_ref=receipt.baseline_ref,
        proposer=receipt.effective_proposer,
        proposer_substitution=receipt.proposer_substitution,
    )
    settings, params = settings_of(receipt), served_params(receipt)
    steps = _new_epoch(state, with_commit_id(commit), settings, params, case.test_index)
    return Decision(r.Promote(*astuple(attempt)), steps)


def _next_commit(
    state: State, receipt_id: str, champion_ref: str, now_ms: int, transaction_id: str
) -> LedgerCommit:
    active = state.active
    return LedgerCommit(
        transaction_id=transaction_id,
        receipt_id=receipt_id,
        lineage_id=active.lineage_id,
        sequence=state.commit_count + 1,
        previous_ledger_head=active.ledger_head,
        baseline_ref=active.active_champion_ref or "",
        candidate_id=champion_ref,
        serving_epoch=active.serving_epoch + 1,
        proposer="local",
        promoted_at=now_ms,
    )


def _new_epoch(
    state: State,
    commit: LedgerCommit,
    settings: Settings,
    params: JsonObject | None,
    test_index: int | None = None,
) -> list[s.Step]:
    """The specification's six steps. An order has no receipt, and so only four."""
    steps: list[s.Step] = [
        s.RecordCommit(commit),
        s.ConsumeReceipt(commit.receipt_id, commit.transaction_id, test_index or 0),
        s.AdvanceLedger(commit.previous_ledger_head, head_after(commit)),
        s.SwapChampion(state.active.active_champion_ref, commit.candidate_id, settings),
        s.RaiseEpoch(commit.serving_epoch, params, commit.baseline_ref),
        s.RecordPromotion(
            commit.receipt_id,
            commit.promoted_at,
            commit.proposer,
            commit.proposer_substitution or None,
            commit.serving_epoch,
        ),
    ]
    left_out = (s.ConsumeReceipt, s.RecordPromotion) if test_index is None else ()
    return [step for step in steps if not isinstance(step, left_out)]


def _order_id(order: r.Order, transaction_id: str) -> str:
    return content_id({"order": order, "transactionId": transaction_id})


def _genesis(request: r.Genesis) -> list[s.Step]:
    steps: list[s.Step] = [
        s.BeginLineage(request.lineage_id, importing=request.imported_from is not None),
        s.SetLedgerKey(request.ledger_key),
        s.SetTrust(Trust(_edit((), request.trusted_keys, ()))),
        s.SwapChampion(None, request.champion_ref, request.settings),
    ]
    if request.params is not None:
        steps.append(s.RaiseEpoch(0, request.params, None))
    return steps


def _import(
    state: State, item: r.ImportedReceipt | r.ImportedCommit | r.ImportedState
) -> list[s.Step] | Term:
    steps: list[s.Step]
    match item:
        case r.ImportedReceipt(receipt_id):
            steps = [s.AddReceipt(receipt_id, item.signer, item.registered_at, item.historic)]
            if item.test_index:
                steps.append(s.SpendTest(receipt_id, item.test_index))
            if item.status == "expired" or item.status == "revoked":
                steps.append(s.CloseReceipt(receipt_id, item.status))
            return steps
        case r.ImportedCommit(commit, settings, params):
            champion_ref = state.active.active_champion_ref
            if with_commit_id(commit) != commit or champion_ref not in (None, commit.baseline_ref):
                reason = f"Commit {commit.sequence} does not match its ID or its predecessor."
                return failed("commitId", "broken_ledger", reason, None, commit.commit_id)
            entry = state.entry(commit.receipt_id)
            return _new_epoch(state, commit, settings, params, entry.test_index if entry else None)
        case r.ImportedState(champion_ref, params, settings, evidence):
            steps = [s.SetSettings(settings), s.SetEvidence(evidence), s.EndImport()]
            if state.commit_count == 0:
                steps.append(s.SwapChampion(None, champion_ref, settings))
                steps += [s.RaiseEpoch(0, params, None)] if params is not None else []
            return steps
        case _:
            assert_never(item)


def _revoke(state: State, order: r.Revoke) -> list[s.Step] | Term:
    entry = state.entry(order.receipt_id)
    if entry is None:
        return not_registered(order.receipt_id)
    if entry.status == "consumed":
        reason = (
            f"The receipt was promoted as epoch {entry.serving_epoch}. "
            "`ruflo-flywheel rollback --to-epoch N` serves an earlier champion again."
        )
        return failed("status", "receipt_consumed", reason, "evaluated", entry.status)
    return [] if entry.status == "revoked" else [s.CloseReceipt(order.receipt_id, "revoked")]


def _rollback(
    past: Past, order: r.Rollback, now_ms: int, transaction_id: str
) -> list[s.Step] | Term:
    state, today = past.state, past.state.active.settings
    found = past.epoch(order.to_epoch)
    then = found[0].commit.state if found else None
    if not found or not then or not then.active_champion_ref or found[1].params is None:
        reason = (
            f"The journal holds no policy for epoch {order.to_epoch}. "
            "`ruflo-flywheel history` lists the epochs."
        )
        return failed("toEpoch", "epoch_not_found", reason, "a served epoch", str(order.to_epoch))
    champion_ref, params = then.active_champion_ref, found[1].params
    if (champion_ref, params) == (state.active.active_champion_ref, state.params):
        return []
    had = then.settings
    # A first champion with no settings of its own was the baseline under its successor's.
    if (successor := past.epoch(order.to_epoch + 1)) and (later := successor[0].commit.state):
        had = had.over(later.settings)
    schemas = today.policy_schema_version, had.policy_schema_version
    envelopes = today.safety_envelope_ref, had.safety_envelope_ref
    for term, code, (current, earlier) in (
        ("policySchemaVersion", "stale_policy_schema", schemas),
        ("safetyEnvelopeRef", "stale_safety_envelope", envelopes),
    ):
        if current != earlier:
            reason = (
                f"Epoch {order.to_epoch} had another {term}. Choose a later epoch, "
                "or change it back with `ruflo-flywheel reconfigure`."
            )
            return failed(term, code, reason, current, earlier)
    order_id = _order_id(order, transaction_id)
    commit = with_commit_id(_next_commit(state, order_id, champion_ref, now_ms, transaction_id))
    return _new_epoch(state, commit, today, params)


def _reconfigure(state: State, order: r.Reconfigure) -> list[s.Step]:
    trust, settings = state.trust, order.settings.over(state.active.settings)
    allowed = replace(
        trust,
        substitutions=_edit(
            trust.substitutions, order.allow_substitutions, order.disallow_substitutions
        ),
        attestors=_edit(trust.attestors, order.allow_attestors, order.disallow_attestors),
    )
    steps = _set_trust(state, allowed)
    if settings != state.active.settings:
        steps += [s.SetSettings(settings), s.ExpirePending()]
    return steps


def _repair(state: State, order: r.Repair, now_ms: int, transaction_id: str) -> list[s.Step]:
    """A lost record may have spent a test, or revoked a receipt, a key or an allowance."""
    active, loss = state.active, order.loss
    epoch = max(active.serving_epoch, loss.highest_epoch) + 1
    tests = max(state.evidence.tests, loss.highest_tests) + 1
    steps: list[s.Step] = [
        s.ExpirePending(),
        s.SetTrust(Trust(distrusted_keys=state.trust.distrusted_keys)),
        s.SetEvidence(replace(state.evidence, tests=tests, not_before=_not_before(state, now_ms))),
    ]
    if champion_ref := active.active_champion_ref:
        order_id = _order_id(order, transaction_id)
        commit = _next_commit(state, order_id, champion_ref, now_ms, transaction_id)
        commit = with_commit_id(replace(commit, serving_epoch=epoch))
        steps += _new_epoch(state, commit, active.settings, state.params)
    else:
        steps.append(s.RaiseEpoch(epoch, None, None))
    return [*steps, s.MarkRepaired()]


def _rotate(state: State, key: str) -> list[s.Step] | Term:
    """Auditors pin the first key for ever, so one that leaked must never come back."""
    if key in state.retired_keys:
        reason = f"{key} was the ledger key before. Name a file that does not exist yet."
        return failed("key", "retired_key", reason, "a new key", key)
    return [] if key == state.ledger_key else [s.SetLedgerKey(key)]


def _not_before(state: State, now_ms: int) -> int:
    """A clock that steps back must not let in a receipt that was shut out."""
    return max(now_ms, state.evidence.not_before or 0)


def _set_trust(state: State, trust: Trust) -> list[s.Step]:
    return [] if trust == state.trust else [s.SetTrust(trust)]


def _edit(names: Sequence[str], add: Sequence[str], remove: Sequence[str]) -> tuple[str, ...]:
    return tuple(sorted({*names, *add} - {*remove}))
