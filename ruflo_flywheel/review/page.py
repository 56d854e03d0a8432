"""A review as one page, and the geometry of its plots. Places are percentages of a plot."""

from collections.abc import Sequence
from typing import NamedTuple

from ..display.excerpt import excerpt
from ..display.rendering import render
from ..display.scale import Scale, Tick
from ..evidence.findings import ReviewedMetric, TaskDifferences
from ..evidence.verdicts import chosen_metrics, metric_cells, signed
from . import wording
from .model import ReviewFacts

_MOST_SLICES = 200
_MOST_CHANGED_LINES = 2_000
_MOST_CHANGED_BYTES = 400_000
_MARGIN = 0.06  # Of a plot's range, at each end.


class IntervalPlot(NamedTuple):
    """The places of no change, of the bar to beat, and of a difference and its interval."""

    zero: float
    bar: float
    difference: float
    low: float | None
    high: float | None


class Bar(NamedTuple):
    """One task's difference, or that of one share of many tasks."""

    x: float
    y: float
    width: float
    height: float
    worse: bool
    label: str


class TasksPlot(NamedTuple):
    """The tasks' differences, from the worst to the best."""

    rows: list[Tick]
    zero: float
    bars: list[Bar]


def review_page(review: ReviewFacts) -> str:
    """Write the page of a review."""
    metrics = chosen_metrics(review.metrics, _MOST_SLICES)
    return render(
        "review.html",
        review=review,
        wording=wording,
        metric_cells=metric_cells,
        signed=signed,
        change=excerpt(review.changes or (), _MOST_CHANGED_LINES, _MOST_CHANGED_BYTES),
        metrics=list(zip(metrics, interval_plots(metrics), strict=True)),
        slices_left_out=len(review.metrics) - len(metrics),
        task_plots=[(tasks, tasks_plot(tasks)) for tasks in review.tasks],
    )


def interval_plots(metrics: Sequence[ReviewedMetric]) -> list[IntervalPlot]:
    """Place each row's interval. A guardrail and its slices share a scale, to be compared."""
    values: dict[tuple[str, str], list[float]] = {}
    for row in metrics:
        shown = [0, row.bar, row.difference, row.low or 0, row.high or 0]
        if row.low is not None and row.high is None:  # Leave room for the open end.
            shown.append(row.difference + (row.difference - row.low))
        values.setdefault((row.role, row.metric), []).extend(shown)
    scales = {key: _tight_scale(shown) for key, shown in values.items()}
    return [_interval_plot(row, scales[row.role, row.metric]) for row in metrics]


def _tight_scale(values: list[float]) -> Scale:
    rounded = Scale.around(values)
    margin = _MARGIN * (rounded.high - rounded.low)
    low, high = max(min(values), rounded.low), min(max(values), rounded.high)
    return rounded._replace(low=low - margin, high=high + margin)


def _interval_plot(row: ReviewedMetric, scale: Scale) -> IntervalPlot:
    low, high = (None if end is None else scale.place(end) for end in (row.low, row.high))
    return IntervalPlot(
        scale.place(0), scale.place(row.bar), scale.place(row.difference), low, high
    )


def tasks_plot(tasks: TaskDifferences) -> TasksPlot:
    """Make a bar of each difference that is not 0."""
    scale, share = Scale.around([0, *tasks.profile]), 100 / len(tasks.profile)
    zero = scale.depth(0)
    sign = 1 if tasks.better == "higher" else -1
    bars = [
        Bar(
            x=round((position + 0.1) * share, 3),
            y=min(zero, scale.depth(difference)),
            width=round(0.8 * share, 3),
            height=max(0.5, round(abs(zero - scale.depth(difference)), 2)),
            worse=sign * difference < 0,
            label=signed(difference),
        )
        for position, difference in enumerate(tasks.profile)
        if difference
    ]
    return TasksPlot(scale.ticks(), zero, bars)
