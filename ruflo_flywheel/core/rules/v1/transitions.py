"""What each kind of request does under rules 1."""

from collections.abc import Sequence
from typing import assert_never

from msgspec.structs import replace

from ... import requests as r
from ... import steps as s
from ...history import JournalHistory
from ...ledger import with_commit_id
from ...state import EvidencePeriod, State, Trust
from ...terms import failed, not_registered
from ..case import Decision, Moment, Ruling, decision_from
from .epochs import attempt_promotion, new_epoch, repair, rollback


def decide(history: JournalHistory, request: r.Request, moment: Moment) -> Decision:
    """Turn a request into steps, or into the terms that refuse it. An audit calls this again."""
    state = history.state
    ruling: Ruling
    match request:
        case r.Promote() | r.Spend() | r.Expire():
            return attempt_promotion(history, request, moment)
        case r.Register():
            ruling = register(history, request, moment)
        case r.Genesis():
            ruling = genesis(request)
        case r.Import():
            ruling = import_item(state, request)
        case r.Revoke():
            ruling = revoke(state, request)
        case r.Rollback():
            ruling = rollback(history, request, moment)
        case r.Reconfigure():
            ruling = reconfigure(state, request)
        case r.TrustKey():
            ruling = trust_key(state, request)
        case r.DistrustKey():
            ruling = distrust_key(state, request)
        case r.RotateLedgerKey():
            ruling = rotate_ledger_key(state, request)
        case r.EvidenceReset():
            repeated = repeats_reset(state, request)
            ruling = [] if repeated else reset_evidence(state, request, not_before(state, moment))
        case r.Repair():
            ruling = repair(state, request, state.params, not_before(state, moment), moment)
        case r.Approve() | r.TrustApprover():
            reason = "Rules 1 have no approvals."
            ruling = failed("rulesVersion", "no_criteria", reason, "2", "1")
        case r.UseRemote():
            ruling = failed("rulesVersion", "needs_rules_2", "Rules 1 have no remote.", "2", "1")
        case _:
            assert_never(request)
    return decision_from(request, ruling)


def register(history: JournalHistory, request: r.Register, moment: Moment) -> list[s.Step]:
    """Keep a new receipt, or a known one's copy with a new signer."""
    receipt_id, signer = request.receipt_id, request.signer
    if history.state.entry(receipt_id) and (
        signer is None or history.copy_signed_by(receipt_id, signer)
    ):
        return []
    return [s.AddReceipt(receipt_id, signer, moment.now_ms, historic=False)]


def genesis(request: r.Genesis) -> list[s.Step]:
    """Begin a store, with its first policy as epoch 0 if it has one."""
    steps: list[s.Step] = [
        s.BeginLineage(request.lineage_id, importing=request.imported_from is not None),
        s.SetLedgerKey(request.ledger_key),
        s.SetTrust(Trust(edited((), add=request.trusted_keys))),
        s.SwapChampion(None, request.champion_ref, request.settings),
    ]
    if request.params is not None:
        steps.append(s.RaiseEpoch(0, request.params, None))
    return steps


def import_item(state: State, request: r.Import) -> Ruling:
    """Take over one receipt, one commit, or the final state of a ruflo store."""
    steps: list[s.Step]
    match item := request.item:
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
            return new_epoch(state, commit, settings, params, entry.test_index if entry else None)
        case r.ImportedState(champion_ref, params, settings, evidence):
            steps = [s.SetSettings(settings), s.SetEvidence(evidence), s.EndImport()]
            if state.commit_count == 0:
                steps.append(s.SwapChampion(None, champion_ref, settings))
                if params is not None:
                    steps.append(s.RaiseEpoch(0, params, None))
            return steps
        case _:
            assert_never(item)


def revoke(state: State, order: r.Revoke) -> Ruling:
    """Close a receipt for good, unless it was promoted."""
    entry = state.entry(order.receipt_id)
    if entry is None:
        return not_registered(order.receipt_id)
    if entry.status == "consumed":
        reason = f"The receipt was promoted as epoch {entry.serving_epoch}."
        return failed("status", "receipt_consumed", reason, "evaluated", entry.status)
    return [] if entry.status == "revoked" else [s.CloseReceipt(order.receipt_id, "revoked")]


def reconfigure(state: State, order: r.Reconfigure) -> list[s.Step]:
    """Change the allowances, and the settings. A new setting expires every pending receipt."""
    trust, settings = state.trust, order.settings.over(state.active.settings)
    allowed = replace(
        trust,
        substitutions=edited(
            trust.substitutions, order.allow_substitutions, order.disallow_substitutions
        ),
        attestors=edited(trust.attestors, order.allow_attestors, order.disallow_attestors),
    )
    steps = set_trust(state, allowed)
    if settings != state.active.settings:
        steps += [s.SetSettings(settings), s.ExpirePending()]
    return steps


def trust_key(state: State, order: r.TrustKey) -> list[s.Step]:
    """Trust a signer, which lifts any distrust of it."""
    trusted = edited(state.trust.trusted_keys, add=[order.key])
    distrusted = edited(state.trust.distrusted_keys, remove=[order.key])
    return set_trust(state, replace(state.trust, trusted_keys=trusted, distrusted_keys=distrusted))


def distrust_key(state: State, order: r.DistrustKey) -> list[s.Step]:
    """Distrust a signer, so that not even one call can trust it."""
    trusted = edited(state.trust.trusted_keys, remove=[order.key])
    distrusted = edited(state.trust.distrusted_keys, add=[order.key])
    return set_trust(state, replace(state.trust, trusted_keys=trusted, distrusted_keys=distrusted))


def rotate_ledger_key(state: State, order: r.RotateLedgerKey) -> Ruling:
    """Change the ledger key. Auditors pin the first for ever, so none that leaked may return."""
    if order.key in state.retired_keys:
        reason = f"{order.key} was the ledger key before."
        return failed("key", "retired_key", reason, "a new key", order.key)
    return [] if order.key == state.ledger_key else [s.SetLedgerKey(order.key)]


def repeats_reset(state: State, order: r.EvidenceReset) -> bool:
    """Say whether the last reset had this reason, and nothing is spent or pending since."""
    period = state.evidence
    return (period.reason, period.tests, state.pending_count) == (order.reason, 0, 0)


def reset_evidence(state: State, order: r.EvidenceReset, not_before_ms: int) -> list[s.Step]:
    """Expire every pending receipt, and count the tests from 1 again."""
    fresh = EvidencePeriod(state.evidence.number + 1, 0, not_before_ms, order.reason)
    return [s.ExpirePending(), s.SetEvidence(fresh)]


def not_before(state: State, moment: Moment) -> int:
    """Return the time from which receipts count. A clock that steps back never lowers it."""
    return max(moment.now_ms, state.evidence.not_before or 0)


def set_trust(state: State, trust: Trust) -> list[s.Step]:
    """List the step that sets `trust`, unless the store has it already."""
    return [] if trust == state.trust else [s.SetTrust(trust)]


def edited(
    names: Sequence[str], add: Sequence[str] = (), remove: Sequence[str] = ()
) -> tuple[str, ...]:
    """Return `names` with some added and some removed, sorted."""
    return tuple(sorted({*names, *add} - {*remove}))
