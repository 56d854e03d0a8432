"""From scores to p-values and a decision, for a receipt of v2. verdict.py does that for v1.

A candidate is accepted when a goal is shown better, none is shown worse, and every guardrail holds.
A waived metric counts for none of the three.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import compress
from typing import Literal

from msgspec.structs import replace

from ...common.once import once_per_job
from . import verdict
from .comparison import Comparison
from .model import Criteria, Goal, Guardrail, goal_level, guardrail_level
from .ranged import RangedComparison, RangedScale
from .receipt import FIRST_SCHEMA, CriteriaPayload, PValues, Scores
from .verdict import Comparisons, Slice, reaches


@once_per_job
def compare(criteria: Criteria, scores: Scores) -> Comparisons:
    """Pair the scores up for each goal, guardrail and slice."""

    def overall(criterion: Goal | Guardrail) -> RangedComparison:
        baseline, candidate = judged_scores(criterion, scores)
        stated = () if criterion.over is not None else criteria.stated_range(criterion.metric)
        scale = RangedScale(baseline, candidate, stated)
        return RangedComparison(
            criterion, baseline, candidate, scores.groups, scale, criteria.min_tasks
        )

    guardrails = [overall(rail) for rail in criteria.guardrails]
    return Comparisons(
        [overall(goal) for goal in criteria.goals],
        [(whole, list(_slices(whole, scores, criteria.min_tasks))) for whole in guardrails],
    )


def judged_scores(criterion: Goal | Guardrail, scores: Scores) -> tuple[list[float], list[float]]:
    """Return both policies' scores. With `over`, each is 1 if it is above that, and otherwise 0."""
    baseline, candidate = scores.baseline[criterion.metric], scores.candidate[criterion.metric]
    if (over := criterion.over) is None:
        return baseline, candidate
    return [int(score > over) for score in baseline], [int(score > over) for score in candidate]


def _slices(whole: RangedComparison, scores: Scores, min_tasks: int) -> Iterator[Slice]:
    """Yield a guardrail's slices in the order of their values, and then the pool of small ones."""
    guardrail = whole.criterion
    if not isinstance(guardrail, Guardrail) or guardrail.per is None:
        return
    least = guardrail.min_slice_size or 0

    def within(tasks: list[int]) -> RangedComparison:
        return RangedComparison(
            guardrail,
            [whole.baseline[task] for task in tasks],
            [whole.candidate[task] for task in tasks],
            [scores.groups[task] for task in tasks] if scores.groups else None,
            whole.scale,
            min(least or min_tasks, min_tasks),
        )

    tasks_by_value = defaultdict(list)
    for task, value in enumerate(scores.slices[guardrail.per]):
        tasks_by_value[value].append(task)
    small = []
    for value, tasks in sorted(tasks_by_value.items()):
        if len(tasks) < least:
            small.append(value)
        else:
            yield Slice((value,), pooled=False, judged=True, comparison=within(tasks))
    if pool := [task for value in small for task in tasks_by_value[value]]:
        yield Slice(tuple(small), pooled=True, judged=len(pool) >= least, comparison=within(pool))


@once_per_job
def compute_p_values(comparisons: Comparisons) -> PValues:
    """Run every test, and write the results as a receipt records them."""
    worse_slices = [
        [_worse(part.comparison) for part in slices if part.judged and _may_veto(whole)]
        for whole, slices in comparisons.guardrails
    ]
    return replace(
        verdict.compute_p_values(comparisons),
        worse_goals=worse_goals(comparisons),
        worse_slices=worse_slices if any(worse_slices) else [],
    )


def worse_goals(comparisons: Comparisons) -> list[str | None]:
    """Test each goal for being worse. One that is a guardrail too is left to that, and has None."""
    guarded = {_measure(whole) for whole, _ in comparisons.guardrails}
    return [None if _measure(goal) in guarded else _worse(goal) for goal in comparisons.goals]


def _measure(comparison: Comparison) -> tuple[str, float | None]:
    return comparison.criterion.metric, comparison.criterion.over


def _may_veto(whole: Comparison) -> bool:
    return isinstance(whole.criterion, Guardrail) and whole.criterion.slices == "veto"


def _worse(comparison: Comparison) -> str:
    assert isinstance(comparison, RangedComparison)
    return verdict.as_recorded(comparison.worse_p_value())


def goal_is_worse(criteria: Criteria, worse: str | None) -> bool:
    """Say whether a goal's p-value of being worse shows that it is."""
    return reaches(worse, goal_level(criteria))


def vetoes(criteria: Criteria, p_values: PValues, index: int) -> list[bool]:
    """Say of each slice that may only veto, in one guardrail, whether it is shown worse."""
    worse = p_values.worse_slices[index] if index < len(p_values.worse_slices) else []
    return [reaches(p_value, criteria.false_promotion_rate / len(worse)) for p_value in worse]


def guardrails_hold(criteria: Criteria, p_values: PValues, look: int = 1) -> bool:
    """Say whether every guardrail holds, in a candidate's `look`-th evaluation.

    A slice that may only veto passes if it holds, or if it is not shown worse.
    """
    level = guardrail_level(criteria, look)
    for index, row in enumerate(p_values.guardrails):
        if vetoed := vetoes(criteria, p_values, index):
            row = list(compress(row, [True, *vetoed]))
        if not all(reaches(p_value, level) for p_value in row):
            return False
    return True


def decision(
    criteria: Criteria,
    p_values: PValues,
    gates: Mapping[str, bool],
    *,
    maintenance: bool,
    needs_gain: bool = True,
) -> Literal["accepted", "rejected"]:
    """Decide on the recorded p-values, so that no platform's arithmetic changes a verdict."""
    is_shown = verdict.goal_is_shown(criteria, p_values)
    worthwhile = criteria.allow_maintenance if maintenance else is_shown or not needs_gain
    is_worse = any(goal_is_worse(criteria, worse) for worse in p_values.worse_goals)
    harmless = guardrails_hold(criteria, p_values) and not is_worse
    checked = all(gates.values()) and not verdict.missing_gates(criteria, gates)
    return "accepted" if worthwhile and harmless and checked else "rejected"


def comparisons_of(receipt: CriteriaPayload) -> Comparisons:
    """Pair up the scores in a receipt of either schema, for that schema's tests."""
    pair_up = verdict.compare if receipt.schema_version == FIRST_SCHEMA else compare
    return pair_up(receipt.criteria, receipt.scores)


def p_values_of(receipt: CriteriaPayload) -> PValues:
    """Compute the p-values that a receipt of either schema should record."""
    is_first = receipt.schema_version == FIRST_SCHEMA
    return (verdict.compute_p_values if is_first else compute_p_values)(comparisons_of(receipt))


def decision_of(receipt: CriteriaPayload) -> Literal["accepted", "rejected"]:
    """Decide on all that a receipt of either schema records, with any waiver or early stop."""
    if receipt.unscored:
        return "rejected"
    judged = receipt.criteria, receipt.judged_p_values, receipt.gates
    if receipt.schema_version == FIRST_SCHEMA:
        return verdict.decision(*judged, maintenance=receipt.maintenance)
    return decision(*judged, maintenance=receipt.maintenance, needs_gain=receipt.needs_gain)
