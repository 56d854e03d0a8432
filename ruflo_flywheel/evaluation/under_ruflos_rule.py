"""Evaluating in a store without criteria, which gives a receipt in ruflo's format."""

import math

from msgspec import UNSET
from msgspec.structs import replace

from ..common.canonical import ZERO_ID, canonical, content_id
from ..common.ed25519 import SigningKey, public_pem
from ..common.exact import exact_id, exact_json
from ..common.times import write_time
from ..common.values import JsonObject
from ..core.state import Settings
from ..errors import BadInput
from ..inputs.arguments import checked_label
from ..receipts.criteria.envelope import NO_ENVELOPE_REF
from ..receipts.exact_policy import (
    BASELINE_STATED,
    EVIDENCE_BEGAN,
    EXACT_BASELINE,
    EXACT_POLICY,
    FILES,
    HELD_OUT_GATE,
    LABEL,
    META,
    Policy,
    default_corpus_version,
    encode_policy,
)
from ..receipts.ids import receipt_id_of
from ..receipts.measurements import SCORE, Needs
from ..receipts.ruflo import gate as ruflo
from ..receipts.ruflo import model
from ..receipts.ruflo.decimals import write_decimal
from ..receipts.ruflo.parse import check_workload
from ..receipts.ruflo.policy import DECIMAL_PATHS
from ..receipts.ruflo.verify import RECEIPT_DOMAIN
from .given import (
    DEFAULT_POLICY_SCHEMA,
    Evaluation,
    EvaluationInput,
    baseline_of,
    expiry_ms,
    meta_of,
    selection_of,
    states_baseline,
    to_score_against,
)
from .planning import plan_tasks
from .prompts import Policies
from .scores import PairedScore, check_scores
from .tasks import label_tasks

_DEFAULT_SETTINGS = Settings(ruflo.GATE_VERSION, DEFAULT_POLICY_SCHEMA, NO_ENVELOPE_REF)


def evaluate_under_ruflos_rule(evaluation: Evaluation) -> model.Payload:
    """Score a candidate, apply ruflo's rule, and return the payload to sign."""
    given, state, clock, new_id, *_ = evaluation
    _check_options(given)
    candidate = encode_policy(given.candidate, "The candidate")
    baseline_ref, baseline = baseline_of(given, state)
    scores, corpus_hash = _scores(evaluation, baseline, candidate.params)
    now_ms = clock()
    run_id = new_id(now_ms)
    outcomes = [model.PairedOutcome(t, write_decimal(b), write_decimal(c)) for t, b, c in scores]
    before = [float(outcome.baseline_score) for outcome in outcomes]
    after = [float(outcome.candidate_score) for outcome in outcomes]
    deltas = [write_decimal(c - b) for b, c in zip(before, after, strict=True)]
    baseline_score, candidate_score = (
        write_decimal(math.fsum(arm) / len(arm)) for arm in (before, after)
    )
    verdict = ruflo.compute_statistics(
        baseline_score,
        candidate_score,
        deltas,
        write_decimal(float(given.anchor_regression)),
        ruflo.bootstrap_seed(corpus_hash, candidate.policy_id, baseline_ref, run_id),
        given.iterations,
    )
    gates = {HELD_OUT_GATE: float(candidate_score) > float(baseline_score), **given.gates}
    settings = state.active.settings.over(_DEFAULT_SETTINGS)
    task_ids = [outcome.task_id for outcome in outcomes]
    roles = model.CorpusRoles(selection_of(given, task_ids), task_ids, [])
    return model.Payload(
        schema_version="ruflo.flywheel-receipt/v1",
        receipt_id=ZERO_ID,
        lineage_id=state.active.lineage_id,
        candidate_id=candidate.policy_id,
        evaluation_run_id=run_id,
        baseline_ref=baseline_ref,
        expected_ledger_head=state.active.ledger_head,
        candidate_policy=candidate.signed,
        gate_version=str(settings.gate_version),
        policy_schema_version=str(settings.policy_schema_version),
        safety_envelope_ref=str(settings.safety_envelope_ref),
        requested_proposer="auto" if given.proposer_substitution else given.proposer,
        effective_proposer=given.proposer,
        proposer_substitution=given.proposer_substitution or UNSET,
        corpus_version=given.corpus_version or default_corpus_version(len(scores), corpus_hash),
        corpus_hash=corpus_hash,
        baseline_score=baseline_score,
        candidate_score=candidate_score,
        held_out_deltas=deltas,
        paired_outcomes=outcomes,
        statistics=verdict,
        gates=gates,
        resource_evidence=model.ResourceEvidence(0, 0, 0, "0", 0, "USD"),
        evidence=model.Evidence(roles, _verification(evaluation, candidate, baseline), {}),
        term_verification=[_how_verified(gate, given.attestor) for gate in gates],
        decision=ruflo.decision(verdict, gates),
        issued_at=write_time(now_ms),
        expires_at=write_time(expiry_ms(given, now_ms)),
    )


def sign_payload(payload: model.Payload, key: SigningKey | None) -> model.Receipt:
    """Give a payload its ID and, if there is a key, its signature."""
    payload = replace(payload, receipt_id=receipt_id_of(canonical(payload)))
    if key is None:
        return model.Receipt(payload)
    signature = key.sign(RECEIPT_DOMAIN, canonical(payload))
    return model.Receipt(
        payload, model.Signature("ed25519", RECEIPT_DOMAIN, public_pem(key.key_id), signature)
    )


def _check_options(given: EvaluationInput) -> None:
    if HELD_OUT_GATE in given.gates:
        raise BadInput("invalid_argument", f"The gate {HELD_OUT_GATE} is computed, not given.")
    if given.maintenance:
        raise BadInput("invalid_argument", "Only a store with criteria knows maintenance changes.")
    if given.stop_early or given.trials:
        reason = "Only a store with criteria can stop early, or record a count of trials."
        raise BadInput("invalid_argument", reason)


def _scores(
    evaluation: Evaluation, baseline: JsonObject | None, candidate: JsonObject
) -> tuple[list[PairedScore], str]:
    """Read the scores or run the scorer. Return them with a hash of the tasks, or of their IDs."""
    given, kept = evaluation.given, evaluation.kept
    if given.tasks is None:
        scores = check_scores(
            () if given.scores is None else given.scores,
            Policies(baseline, candidate),
            evaluation.on_merge,
        )
        check_workload(len(scores), given.iterations, "The evaluation")
        return scores, content_id([score.task_id for score in scores])
    from .scorers.run import run_scorer

    champion = to_score_against(baseline)
    tasks = plan_tasks(evaluation, Needs(), candidate, copies=2)
    if any(group for group, _ in label_tasks(tasks, (), given.group_column).values()):
        reason = "Only a store with criteria can count groups. Keep one task of each group."
        raise BadInput("invalid_argument", reason)
    check_workload(len(tasks), given.iterations, "The evaluation")
    corpus_hash = content_id(tasks)
    scored = run_scorer(given, champion, candidate, tasks, Needs(), kept=kept)
    pairs = [PairedScore(t.task_id, t.baseline[SCORE], t.candidate[SCORE]) for t in scored]
    return pairs, corpus_hash


def _verification(
    evaluation: Evaluation, candidate: Policy, baseline: JsonObject | None
) -> JsonObject:
    """Return what ruflo's own fields cannot hold, for the object that it leaves to us."""
    optional = {
        BASELINE_STATED: states_baseline(evaluation.given),
        FILES: dict(evaluation.files),
        LABEL: checked_label(evaluation.given.label),
        META: meta_of(evaluation.given),
    }
    return {name: value for name, value in optional.items() if value} | {
        DECIMAL_PATHS: candidate.decimal_paths,
        EXACT_POLICY: exact_json(candidate.params),
        EXACT_BASELINE: None if baseline is None else exact_id(baseline),
        EVIDENCE_BEGAN: evaluation.state.evidence_began,
    }


def _how_verified(gate: str, attestor: str | None) -> model.TermVerification:
    """Say what a gate rests on: the scores, the attestor's word, or else the signer's."""
    if gate == HELD_OUT_GATE:
        return model.TermVerification(gate, "recomputed", "inline:pairedOutcomes")
    if attestor:
        return model.TermVerification(gate, "trusted-assertion", "inline:gates", attestor)
    return model.TermVerification(gate, "signature-verified", "inline:gates")
