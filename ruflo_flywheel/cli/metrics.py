"""An evaluation's findings under criteria, as a table."""

from collections.abc import Iterator

from ..common.text import counted
from ..receipts.gates.criteria.report import CriteriaReport, MetricReport
from ..receipts.gates.criteria.wording import margin, number
from .output import table

_MOST_SLICES = 20


def describe_test(report: CriteriaReport) -> str:
    """Say which of its champion's tests a receipt spent, and what that asks of it."""
    spent = f"number {report.test_index:,} of this champion"
    if report.maintenance:
        return f"{spent}, a maintenance change: only the guardrails count"
    return f"{spent}: a goal needs p at most {report.goals[0].level:.2g}"


def metrics_table(report: CriteriaReport) -> Iterator[str]:
    """Yield a line for each goal, guardrail and slice. Of many slices, the failures come first."""
    rows = [("", "TASKS", "BASELINE", "CANDIDATE", "DIFFERENCE", "INTERVAL", "VERDICT")]
    rows += [_cells(f"Goal {goal.metric}", goal) for goal in report.goals]
    left_out = 0
    for guardrail in report.guardrails:
        rows.append(_cells(f"Guardrail {guardrail.metric}", guardrail))
        slices = list(guardrail.slices)
        if len(slices) > _MOST_SLICES:
            slices.sort(key=lambda part: (part.passed, part.verdict != "breached"))
            left_out += len(slices) - _MOST_SLICES
        rows += [_cells(f"  {_slice_name(part)}", part) for part in slices[:_MOST_SLICES]]
    yield from table(rows)
    if left_out:
        yield f"--json has {counted(left_out, 'more slice')}."


def _slice_name(part: MetricReport) -> str:
    if part.pooled:
        return f"{part.per}: {counted(len(part.values), 'small slice')}"
    return f"{part.per} = {part.values[0]:.60}"


def _cells(name: str, row: MetricReport) -> tuple[str, str, str, str, str, str, str]:
    tasks = f"{row.task_count:,}"
    if row.group_count:
        tasks += f" in {counted(row.group_count, 'group')}"
    interval = "none"
    if row.interval:
        low, high = map(_signed, row.interval)
        interval = f"{low} to {high} ({100 * row.confidence:.4g}%)"
    verdict = row.verdict.replace("_", " ")
    if row.verdict == "holds":
        verdict += f" within {margin(row)}"
    means = number(row.baseline), number(row.candidate)
    return name, tasks, *means, _signed(row.difference), interval, verdict


def _signed(value: float) -> str:
    return f"{value:+,.0f}" if abs(value) >= 100 else f"{value:+.3g}"
