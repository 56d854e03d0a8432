"""Working out the report on a receipt."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ...common.once import once_per_job
from . import verdict_v2
from .comparison import Comparison
from .intervals import gain_interval, tasks_needed
from .model import Goal, Guardrail, goal_level, guardrail_level
from .ranged import RangedComparison
from .receipt import CriteriaPayload
from .report import CriteriaReport, MetricReport, MetricVerdict
from .significance import mean_p
from .verdict import Slice, reaches


class Turn(NamedTuple):
    """Which of its champion's tests an evaluation is, and which look at its candidate."""

    test: int
    look: int = 1


class _Levels(NamedTuple):
    """The levels of a row's interval, of its test, and of the next evaluation's test."""

    interval: float
    test: float
    next: float


@once_per_job
def report_on(
    payload: CriteriaPayload, turn: Turn, next_turn: Turn, earlier: Sequence[CriteriaPayload] = ()
) -> CriteriaReport:
    """Describe a verified receipt. `next_turn` is what a new evaluation of it would face.

    `earlier` has the maintenance changes that led up to its baseline.
    """
    criteria, p_values = payload.criteria, payload.p_values
    if payload.is_hotfix:
        return CriteriaReport(
            test_index=0,
            maintenance=False,
            goals=(),
            guardrails=(),
            gates=payload.gates,
            look=0,
            waiver=payload.waiver,
        )
    comparisons = verdict_v2.comparisons_of(payload)
    levels = _Levels(*(goal_level(criteria, test) for test in (None, turn.test, next_turn.test)))
    goals = []
    for index, (goal, p_value) in enumerate(zip(comparisons.goals, p_values.goals, strict=True)):
        worse = p_values.worse_goals[index] if p_values.worse_goals else None
        settled: MetricVerdict | None = "not_judged" if payload.maintenance else None
        if verdict_v2.goal_is_worse(criteria, worse):
            settled = "worse"
        goals.append(_row(goal, p_value, levels, settled))
    levels = _Levels(*(guardrail_level(criteria, look) for look in (1, turn.look, next_turn.look)))
    guardrails = []
    for index, (whole, slices) in enumerate(comparisons.guardrails):
        vetoes = verdict_v2.vetoes(criteria, p_values, index)
        guardrails.append(_guardrail(whole, slices, p_values.guardrails[index], vetoes, levels))
    if payload.maintenance:
        goals = [_with_total(*each, earlier) for each in zip(goals, criteria.goals, strict=True)]
        rows = zip(guardrails, criteria.guardrails, strict=True)
        guardrails = [_with_total(*each, earlier) for each in rows]
    return CriteriaReport(
        test_index=turn.test,
        maintenance=payload.maintenance,
        goals=tuple(row if payload.judges(row.metric) else _waived(row) for row in goals),
        guardrails=tuple(row if payload.judges(row.metric) else _waived(row) for row in guardrails),
        gates=payload.gates,
        look=turn.look,
        maintenance_changes=len(earlier) + 1 if payload.maintenance else 0,
        unscored_tasks=len(payload.unscored.task_ids) if payload.unscored else 0,
        waiver=payload.waiver,
    )


def _waived(row: MetricReport) -> MetricReport:
    slices = tuple(map(_waived, row.slices))
    return replace(row, verdict="waived", unwaived=row.verdict, slices=slices)


def _guardrail(
    whole: Comparison,
    slices: list[Slice],
    p_values: list[str | None],
    vetoes: list[bool],
    levels: _Levels,
) -> MetricReport:
    assert isinstance(whole.criterion, Guardrail)
    per, recorded = whole.criterion.per, iter(p_values)
    overall, parts = _row(whole, next(recorded), levels), []
    for index, part in enumerate(slices):
        p_value = next(recorded, None)
        settled: MetricVerdict | None = None
        if not part.judged:
            settled = "not_judged"
        elif vetoes and not reaches(p_value, levels.test):
            settled = "worse" if vetoes[index] else "not_worse"
        row = _row(part.comparison, p_value, levels, settled)
        parts.append(replace(row, per=per, values=part.values, pooled=part.pooled))
    return replace(overall, per=per, slices=tuple(parts))


def _row(
    comparison: Comparison,
    p_value: str | None,
    levels: _Levels,
    settled: MetricVerdict | None = None,
) -> MetricReport:
    """Describe one comparison. `settled` is its verdict, where `p_value` does not decide that."""
    criterion, sign, tasks = comparison.criterion, comparison.sign, comparison.task_count
    found = settled or _verdict(comparison, p_value, levels.test)
    interval = gain_interval(comparison, levels.interval)
    if interval and sign < 0:
        interval = (0 - interval[1], 0 - interval[0])  # Unlike negation, this gives no -0.0.
    more_would_help = found in ("unproven", "too_few_tasks")
    row = MetricReport(
        role="goal" if isinstance(criterion, Goal) else "guardrail",
        metric=criterion.metric,
        better=criterion.better,
        margin=criterion.min_gain if isinstance(criterion, Goal) else criterion.max_loss,
        bar=0 - sign * comparison.mean_allowance,
        task_count=tasks,
        group_count=comparison.unit_count if comparison.unit_count < tasks else None,
        baseline=comparison.baseline_mean,
        candidate=math.fsum(comparison.candidate) / tasks,
        difference=math.fsum([sign * gain for gain in comparison.gains]) / tasks + 0.0,
        interval=interval,
        confidence=1 - 2 * levels.interval,
        wins=len([gain for gain in comparison.gains if gain > 0]),
        losses=len([gain for gain in comparison.gains if gain < 0]),
        p_value=None if p_value is None else float(p_value),
        level=levels.test,
        verdict=found,
        tasks_needed=tasks_needed(comparison, levels.next) if more_would_help else None,
        over=criterion.over,
    )
    if not isinstance(comparison, RangedComparison) or comparison.exact:
        return row
    scale = comparison.scale
    row = replace(row, range=(scale.low, scale.high), range_widened=scale.widened)
    if more_would_help and p_value and mean_p(comparison.moments) <= levels.test:
        return replace(row, verdict="too_few_tasks", rare_failure=True)
    return row


def _verdict(comparison: Comparison, p_value: str | None, level: float) -> MetricVerdict:
    is_goal = isinstance(comparison.criterion, Goal)
    if reaches(p_value, level):
        return "better" if is_goal else "holds"
    moments = comparison.moments
    if is_goal and moments.mean <= 0:
        return "no_gain"
    if not is_goal and moments.mean <= 0 and moments.losses:
        return "breached"
    return "unproven" if p_value is not None and moments.losses else "too_few_tasks"


def _with_total(
    row: MetricReport, criterion: Goal | Guardrail, earlier: Sequence[CriteriaPayload]
) -> MetricReport:
    """Add up a metric's differences, over those of the earlier changes that measured it."""
    total = row.difference
    for scores in (change.scores for change in earlier if row.metric in change.scores.baseline):
        baseline, candidate = verdict_v2.judged_scores(criterion, scores)
        total += (math.fsum(candidate) - math.fsum(baseline)) / len(baseline)
    return replace(row, total_difference=total)
