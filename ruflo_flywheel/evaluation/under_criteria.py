"""Evaluating in a store with criteria. All that can be refused is, before any scorer runs."""

from collections.abc import Mapping, Sequence

from msgspec.structs import replace

from .. import limits
from ..common.canonical import MAX_INTEGER, ZERO_ID, canonical, content_id
from ..common.ed25519 import SigningKey
from ..common.exact import exact_id, exact_json
from ..common.times import write_time
from ..common.values import Json, JsonObject
from ..errors import BadInput
from ..inputs.arguments import checked_label
from ..receipts.criteria import verdict, verdict_v2
from ..receipts.criteria.model import Criteria, Goal, goal_level
from ..receipts.criteria.receipt import (
    NO_P_VALUES,
    NO_SCORES,
    SCHEMA_VERSION,
    SIGNING_DOMAIN,
    CriteriaPayload,
    CriteriaReceipt,
    CriteriaSignature,
    Scores,
    Unscored,
)
from ..receipts.criteria.verify import check_size
from ..receipts.exact_policy import check_policy
from ..receipts.ids import receipt_id_of
from ..receipts.measurements import Needs, TaskScores
from ..suggestions import Command
from .criteria_files import require_inside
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
from .scores import gather_scores
from .tasks import label_tasks
from .waivers import waiver_of


def evaluate_under_criteria(evaluation: Evaluation) -> CriteriaPayload:
    """Score a candidate, test the store's criteria, and return the payload to sign."""
    given, state, clock, new_id, *_ = evaluation
    criteria, active = state.criteria, state.active
    assert criteria is not None
    check_against_criteria(given, criteria)
    candidate = check_policy(given.candidate, "The candidate")
    require_inside(state.envelope, candidate, "The candidate")
    baseline_ref, baseline = baseline_of(given, state)
    waiver = waiver_of(given, criteria)
    if waiver and waiver.hotfix:
        scores, unscored, corpus_hash, p_values = NO_SCORES, None, None, NO_P_VALUES
    else:
        waived = waiver.metrics if waiver else ()
        scores, unscored, corpus_hash = _scores(evaluation, criteria, baseline, candidate, waived)
        p_values = verdict_v2.compute_p_values(verdict_v2.compare(criteria, scores))
    now_ms = clock()
    undecided = CriteriaPayload(
        schema_version=SCHEMA_VERSION,
        receipt_id=ZERO_ID,
        lineage_id=active.lineage_id,
        evaluation_run_id=new_id(now_ms),
        candidate_id=exact_id(candidate),
        candidate_policy=exact_json(candidate),
        baseline_ref=baseline_ref,
        baseline_policy_id=None if baseline is None else exact_id(baseline),
        expected_ledger_head=active.ledger_head,
        evidence_began=state.evidence_began,
        gate_version=str(active.active_gate_version),
        policy_schema_version=active.active_policy_schema_version or DEFAULT_POLICY_SCHEMA,
        safety_envelope_ref=str(active.active_safety_envelope_ref),
        criteria=criteria,
        maintenance=bool(given.maintenance),
        corpus_version=given.corpus_version or None,
        corpus_hash=corpus_hash,
        selection_task_ids=selection_of(given, scores.task_ids),
        scores=scores,
        p_values=p_values,
        gates=dict(given.gates),
        attestor=given.attestor or None,
        decision="rejected",
        issued_at=write_time(now_ms),
        expires_at=write_time(expiry_ms(given, now_ms, criteria.expires_in_s)),
        baseline_stated=states_baseline(given),
        files=dict(evaluation.files),
        unscored=unscored,
        trials=given.trials,
        label=checked_label(given.label),
        meta=meta_of(given),
        proposer=given.proposer,
        proposer_substitution=given.proposer_substitution or None,
        waiver=waiver,
    )
    return replace(undecided, decision=verdict_v2.decision_of(undecided))


def sign_criteria_payload(payload: CriteriaPayload, key: SigningKey | None) -> CriteriaReceipt:
    """Give a payload its ID, and sign it if there is a key."""
    payload = replace(payload, receipt_id=receipt_id_of(canonical(payload)))
    if key is None:
        return CriteriaReceipt(payload)
    signature = key.sign(SIGNING_DOMAIN, canonical(payload))
    return CriteriaReceipt(payload, CriteriaSignature(key.key_id, signature))


def check_against_criteria(given: EvaluationInput, criteria: Criteria) -> None:
    """Raise BadInput for an option that the criteria forbid, or require and do not get."""
    if missing := verdict.missing_gates(criteria, given.gates):
        options = " ".join(f"--gate {name}=true|false" for name in missing)
        raise BadInput("missing_gate", f"The criteria require gates. Run them, and give {options}.")
    if given.maintenance and not criteria.allow_maintenance:
        raise BadInput(
            "invalid_argument",
            "The criteria allow no maintenance changes. To allow them, give criteria with "
            f"allow_maintenance = true to `{Command('reconfigure --criteria FILE')}`.",
        )
    if given.anchor_regression:
        reason = "Criteria judge no anchor regression. Make it a guardrail, or a gate."
        raise BadInput("invalid_argument", reason)
    if criteria.expires_in_s and (given.expires_in_s or 0) > criteria.expires_in_s:
        reason = f"The criteria let a receipt last at most {criteria.expires_in_s:,} s."
        raise BadInput("invalid_argument", reason)


def _scores(
    evaluation: Evaluation,
    criteria: Criteria,
    baseline: JsonObject | None,
    candidate: JsonObject,
    waived: Sequence[str],
) -> tuple[Scores, Unscored | None, str | None]:
    """Read the scores, or run the scorer. Returns them, any tasks left, and the tasks' ID."""
    given, kept, needs = evaluation.given, evaluation.kept, criteria.needs
    if given.tasks is None:
        rows = gather_scores(
            () if given.scores is None else given.scores,
            needs,
            Policies(baseline, candidate),
            evaluation.on_merge,
        )
        check_size(len(rows), needs, "The evaluation")
        return to_columns(rows, needs), None, None
    from .scorers.run import run_scorer

    champion, tasks = to_score_against(baseline), plan_tasks(evaluation, needs, candidate)
    check_size(len(tasks), needs, "The evaluation")
    corpus_hash, groups = content_id(tasks), given.group_column
    goals = tuple(goal for goal in criteria.goals if goal.metric not in waived)
    if given.stop_early and goals and not given.maintenance:  # Or else there is no goal to miss.
        scores, unscored = _score_until_hopeless(evaluation, goals, champion, candidate, tasks)
        return scores, unscored, corpus_hash
    rows = run_scorer(given, champion, candidate, tasks, needs, group_column=groups, kept=kept)
    return to_columns(rows, needs), None, corpus_hash


def _score_until_hopeless(
    evaluation: Evaluation,
    goals: tuple[Goal, ...],
    baseline: JsonObject,
    candidate: JsonObject,
    tasks: Mapping[str, Json],
) -> tuple[Scores, Unscored | None]:
    """Score the tasks in rounds, for as long as one of `goals` may pass the next test."""
    from .scorers.run import Scoring
    from .stopping import in_rounds, is_hopeless

    given, criteria = evaluation.given, evaluation.state.criteria
    assert criteria is not None
    needs, judged = criteria.needs, replace(criteria, goals=goals)
    labels = label_tasks(tasks, needs.slice_columns, given.group_column)
    groups = {task_id: group for task_id, (group, _) in labels.items()}
    level = goal_level(criteria, evaluation.state.evidence.tests + 1)
    policies = {"baseline": baseline, "candidate": candidate}
    scoring = Scoring(given, policies, tasks, needs.metrics, evaluation.kept)
    rows: list[TaskScores] = []
    for task_ids in in_rounds(groups, seed=exact_id(policies)):
        scored = scoring.score(task_ids).items()
        rows += [TaskScores(task_id, old, new, *labels[task_id]) for task_id, (old, new) in scored]
        if is_hopeless(judged, scores := to_columns(rows, needs), len(tasks), level):
            left = sorted(tasks.keys() - scores.task_ids)
            return scores, Unscored(left, scores.groups and [groups[t] or "" for t in left])
    return scores, None


def to_columns(rows: Sequence[TaskScores], needs: Needs) -> Scores:
    """Sort the tasks by ID, so that the same scores in another order are the same evidence."""
    rows = sorted(rows, key=lambda row: row.task_id)
    groups = [row.group or "" for row in rows]
    return Scores(
        task_ids=[row.task_id for row in rows],
        baseline={name: _column(name, [r.baseline[name] for r in rows]) for name in needs.metrics},
        candidate={
            name: _column(name, [r.candidate[name] for r in rows]) for name in needs.metrics
        },
        groups=groups if any(groups) else None,
        slices={name: [row.slices[name] for row in rows] for name in needs.slice_columns},
    )


def _column(metric: str, scores: list[float]) -> list[float]:
    """Write whole scores as integers, which is how canonical JSON spells them."""
    if max(map(abs, scores)) > MAX_INTEGER:
        raise limits.exceeded(MAX_INTEGER, "for a score under criteria", f"The metric {metric!r}")
    return [score if score % 1 else int(score) for score in scores]
