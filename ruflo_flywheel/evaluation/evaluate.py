"""Scores in, receipt out. This module is given a state to read, and no way to change one."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from os import PathLike

import msgspec

from .. import limits
from ..common.canonical import ZERO_ID, canonical, content_id
from ..common.exact import exact_id, exact_json
from ..common.keys import SigningKey, public_pem
from ..common.times import LAST_MS, write_time
from ..common.values import Json, JsonObject
from ..core.state import Settings, Summary
from ..errors import BadInput
from ..inputs.arguments import listed
from ..inputs.keys import KeySource, read_signing_key
from ..receipts import model
from ..receipts.decimals import write_decimal
from ..receipts.exact_policy import (
    EVIDENCE_BEGAN,
    EXACT_BASELINE,
    EXACT_POLICY,
    Policy,
    encode_policy,
    is_named_by,
)
from ..receipts.gates import ruflo as statistics
from ..receipts.measurements import SCORE, Needs
from ..receipts.parse import check_workload
from ..receipts.policy import DECIMAL_PATHS
from ..receipts.verify import RECEIPT_DOMAIN, receipt_id_of
from .cells import to_task_id
from .scorers.kept import KeptScores
from .scorers.options import ScorerOptions, check_scorer_options
from .scores import PairedScore, check_scores
from .tasks import check_tasks

HELD_OUT_GATE = "held_out_improves"
_DEFAULT_SETTINGS = Settings(
    statistics.GATE_VERSION,
    "ruflo-flywheel.policy/v1",
    content_id({"schema": "ruflo-flywheel.safety-envelope/none"}),
)


class EvaluationInput(ScorerOptions, frozen=True, kw_only=True):
    """A candidate, and either `scores`, or `tasks` and a `scorer`. See docs/python.md."""

    candidate: Mapping[str, Json]
    scores: Iterable[Json] | None = None
    tasks: Mapping[str, Json] | Iterable[Json] | None = None
    private_key: KeySource | None = None
    baseline: Mapping[str, Json] | None = None
    gates: Mapping[str, bool] = {}
    attestor: str | None = None
    anchor_regression: float = 0.0
    selection_task_ids: Sequence[str | int] = ()
    corpus_version: str | None = None
    expires_in_s: float = limits.EXPIRES_IN_S
    iterations: int = statistics.ITERATIONS

    def __repr__(self) -> str:
        return "EvaluationInput(...)"  # It may hold a private key.


def evaluate(
    given: EvaluationInput,
    state: Summary,
    clock: Callable[[], int],
    new_id: Callable[[int], str],
    kept: KeptScores | None = None,
) -> bytes:
    """`state` is from before the scoring, so a promotion meanwhile makes the receipt stale."""
    _check_options(given)
    check_scorer_options(given)
    chosen_on = listed(given.selection_task_ids, "selection_task_ids")
    selection = [to_task_id(task, "selection_task_ids") for task in chosen_on]
    key = None if given.private_key is None else read_signing_key(given.private_key)
    candidate = encode_policy(given.candidate, "The candidate")
    baseline_ref, baseline = _baseline(given, state)
    scores, corpus_hash = _scores(given, baseline, candidate.params, kept)
    now_ms = clock()
    payload = _payload(
        given,
        state,
        candidate,
        baseline_ref,
        _verification(state, candidate, baseline),
        scores,
        selection,
        corpus_hash,
        now_ms,
        new_id(now_ms),
    )
    return canonical(sign_payload(payload, key))


def sign_payload(payload: model.Payload, key: SigningKey | None) -> model.Receipt:
    payload = msgspec.structs.replace(payload, receipt_id=receipt_id_of(canonical(payload)))
    if key is None:
        return model.Receipt(payload)
    signature = key.sign(RECEIPT_DOMAIN, canonical(payload))
    return model.Receipt(
        payload, model.Signature("ed25519", RECEIPT_DOMAIN, public_pem(key.key_id), signature)
    )


def _check_options(given: EvaluationInput) -> None:
    def within(value: object, low: float, high: float, kind: type | tuple[type, ...]) -> bool:
        return isinstance(value, kind) and isinstance(value, int | float) and low <= value <= high

    number = (int, float)
    rules = (
        (
            (given.scores is None) != (given.tasks is None)
            and (given.tasks is None) == (given.scorer is None),
            "Give either scores, or tasks and a scorer.",
        ),
        (
            all(n and isinstance(n, str) and isinstance(p, bool) for n, p in given.gates.items()),
            "Each gate needs a name, and true or false.",
        ),
        (
            not any(isinstance(rows, str | PathLike) for rows in (given.scores, given.tasks)),
            "Give a file of scores as ScoreTable(path), and one of tasks as read_tasks(path).",
        ),
        (HELD_OUT_GATE not in given.gates, f"The gate {HELD_OUT_GATE} is computed, not given."),
        (
            within(given.anchor_regression, -1e20, 1e20, number),
            "The anchor regression must be a number.",
        ),
        (within(given.iterations, 100, math.inf, int), "The iterations must be 100 or more."),
        (within(given.expires_in_s, 1e-3, LAST_MS, number), "The time to expiry must be above 0."),
    )
    for holds, reason in rules:
        if not holds:
            raise BadInput("invalid_argument", reason)


def _baseline(given: EvaluationInput, state: Summary) -> tuple[str, JsonObject | None]:
    champion_ref = state.active.active_champion_ref
    if given.baseline is None:
        return champion_ref or content_id({}), state.serving.params if state.serving else None
    policy = encode_policy(given.baseline, "The baseline")
    if not champion_ref or not is_named_by(champion_ref, policy.params):
        return policy.policy_id, policy.params
    if state.serving and state.serving.params is not None and state.serving.rules_version == 1:
        return champion_ref, state.serving.params  # Rules 1 rounded and sorted the user's own.
    return champion_ref, policy.params


def _scores(
    given: EvaluationInput,
    baseline: JsonObject | None,
    candidate: JsonObject,
    kept: KeptScores | None,
) -> tuple[list[PairedScore], str]:
    if given.tasks is None or given.scorer is None:
        scores = check_scores(() if given.scores is None else given.scores)
        check_workload(len(scores), given.iterations, "The evaluation")
        return scores, content_id([score.task_id for score in scores])
    from .scorers.run import run_scorer

    if baseline is None:
        raise BadInput(
            "no_baseline",
            "The store serves no policy to compare with. Give the current one as --baseline FILE.",
        )
    tasks = check_tasks(given.tasks)
    check_workload(len(tasks), given.iterations, "The evaluation")
    corpus_hash = content_id(tasks)
    scored = run_scorer(given, baseline, candidate, tasks, Needs(), kept=kept)
    pairs = [PairedScore(t.task_id, t.baseline[SCORE], t.candidate[SCORE]) for t in scored]
    return pairs, corpus_hash


def _payload(
    given: EvaluationInput,
    state: Summary,
    candidate: Policy,
    baseline_ref: str,
    verification: JsonObject,
    scores: Sequence[PairedScore],
    selection: list[str],
    corpus_hash: str,
    now_ms: int,
    run_id: str,
) -> model.Payload:
    outcomes = [model.PairedOutcome(t, write_decimal(b), write_decimal(c)) for t, b, c in scores]
    before = [float(outcome.baseline_score) for outcome in outcomes]
    after = [float(outcome.candidate_score) for outcome in outcomes]
    deltas = [write_decimal(c - b) for b, c in zip(before, after, strict=True)]
    baseline_score, candidate_score = (
        write_decimal(math.fsum(arm) / len(arm)) for arm in (before, after)
    )
    verdict = statistics.compute_statistics(
        baseline_score,
        candidate_score,
        deltas,
        write_decimal(float(given.anchor_regression)),
        statistics.bootstrap_seed(corpus_hash, candidate.policy_id, baseline_ref, run_id),
        given.iterations,
    )
    gates = {HELD_OUT_GATE: float(candidate_score) > float(baseline_score), **given.gates}
    settings = state.active.settings.over(_DEFAULT_SETTINGS)
    roles = model.CorpusRoles(selection, [o.task_id for o in outcomes], [])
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
        requested_proposer="local",
        effective_proposer="local",
        corpus_version=given.corpus_version or f"tasks-{len(scores)}-{corpus_hash[7:19]}",
        corpus_hash=corpus_hash,
        baseline_score=baseline_score,
        candidate_score=candidate_score,
        held_out_deltas=deltas,
        paired_outcomes=outcomes,
        statistics=verdict,
        gates=gates,
        resource_evidence=model.ResourceEvidence(0, 0, 0, "0", 0, "USD"),
        evidence=model.Evidence(roles, verification, {}),
        term_verification=[_how_verified(gate, given.attestor) for gate in gates],
        decision=statistics.decision(verdict, gates),
        issued_at=write_time(now_ms),
        expires_at=write_time(min(LAST_MS, now_ms + round(given.expires_in_s * 1000))),
    )


def _verification(state: Summary, candidate: Policy, baseline: JsonObject | None) -> JsonObject:
    """Return what ruflo's own fields cannot hold, for the object that it leaves to us."""
    return {
        DECIMAL_PATHS: candidate.decimal_paths,
        EXACT_POLICY: exact_json(candidate.params),
        EXACT_BASELINE: None if baseline is None else exact_id(baseline),
        EVIDENCE_BEGAN: state.evidence_began,
    }


def _how_verified(gate: str, attestor: str | None) -> model.TermVerification:
    """A gate that the caller reports rests on the attestor's word, or else on the signer's."""
    if gate == HELD_OUT_GATE:
        return model.TermVerification(gate, "recomputed", "inline:pairedOutcomes")
    if attestor:
        return model.TermVerification(gate, "trusted-assertion", "inline:gates", attestor)
    return model.TermVerification(gate, "signature-verified", "inline:gates")
