"""Collect scores from the rows of a table, task by task."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import limits
from ..common.values import Json
from ..errors import BadInput
from ..receipts.measurements import SCORE, Needs
from .cells import DecimalMark, to_label, to_score, to_task_id
from .columns import TASK, Column, Picker
from .score_table import ScoreTable
from .tables import UNNAMED_INDEX, Row, Sample, repeated_task

# In a tool's file these stand for the only score there, whatever the tool calls it.
_PLAIN_METRICS = (SCORE, "accuracy")
# Where the tools keep what the user knows about a task.
_LABEL_HOLDERS = ("metadata", "vars", "doc", "properties")
_NO_LABELS: Mapping[str, str] = {}
# Text is kept until the table's decimal mark is known, unless it is too long to be a score.
_LONGEST_KEPT_TEXT = 100


class Arm(NamedTuple):
    """One of the two policies, and what the options say about it."""

    name: str  # "baseline" or "candidate"
    column: str | None
    variant: str | int | None


# A row's place, and its cells of scores. Plain tuples cost the garbage collector nothing.
_Reading = tuple[str, tuple[float | str, ...]]


@dataclass(slots=True)
class Task:
    """What a table says about one task."""

    place: str
    labels: Mapping[str, str]  # Its group and slices, by column.
    content: str | None
    readings: dict[str | None, _Reading]  # By repeat.


def task_column(options: ScoreTable, *, paired: bool) -> Column:
    """Return the column of task IDs.

    An unnamed index may only count the rows, so it never joins two tables or gathers repeats.
    """
    if paired and options.repeat_column is None:
        column = TASK._replace(defaults=[*TASK.defaults, "Unnamed: 0", UNNAMED_INDEX])
        return column.named(options.task_column)
    return TASK.named(options.task_column)


def score_columns(options: ScoreTable, needs: Needs, arm: Arm, *, paired: bool) -> list[Column]:
    """Return where a plain table holds one policy's score on each metric."""
    unnamed = [f"{arm.name}Score", arm.name] if paired else [f"{arm.name}Score", arm.name, SCORE]
    columns = []
    for metric in needs.metrics:
        name = options.metric_columns.get(metric, metric)
        names = [f"{arm.name}_{name}", f"{name}_{arm.name}", f"{arm.name}Score.{name}"]
        if not paired:
            names = [name, *names, f"{SCORE}.{name}", f"scores.{name}"]
        if len(needs.metrics) > 1 or metric in options.metric_columns:
            column = Column(names, (), f"--metric-column {metric}=NAME")
        else:
            column = Column(() if metric == SCORE else names, unnamed, f"--{arm.name}-column")
        columns.append(column.named(arm.column))
    return columns


class Tally:
    """The scores in a table, as far as it has been read. Only the wanted cells are kept.

    It has both arms where each row holds both policies' scores, and otherwise one. A task's scores
    are each metric for the first arm, and then each for the second.
    """

    def __init__(self, options: ScoreTable, needs: Needs, arms: Sequence[Arm]) -> None:
        self.arms, paired = arms, len(arms) == 2
        self.tasks: dict[str, Task] = {}
        self.from_tool = False
        self._measures: dict[str, Picker] = {}  # Where a tool's rows hold each metric.
        self._options, self._metrics = options, needs.metrics
        self._error_scores = options.error_scores(needs.metrics)
        self._task = Picker(task_column(options, paired=paired))
        self._scores = [
            Picker(column)
            for arm in arms
            for column in score_columns(options, needs, arm, paired=paired)
        ]
        self._repeat = _picker(options.repeat_column, "--repeat-column")
        self._labels = label_pickers(needs.slice_columns, options.group_column)

    def add(self, row: Row) -> None:
        """Count a row, or refuse it."""
        place, cells, sample = row
        self.from_tool = sample is not None
        named_by_tool = sample if self._options.task_column is None else None
        label = named_by_tool.task if named_by_tool else self._task.pick(cells, place)
        task_id = to_task_id(label, place)
        labels = pick_labels(self._labels, row) if self._labels else _NO_LABELS
        repeat = self._repeat_of(row) if self._repeat or sample else None
        task = self.tasks.get(task_id)
        if task is None:
            content = named_by_tool.content if named_by_tool else None
            task = self.tasks[task_id] = Task(place, labels, content, {})
            limits.enforce(len(self.tasks), limits.PAIRED_TASKS, "paired tasks", place)
        elif repeat in task.readings:
            remedy = ", or give --repeat-column" if repeat is None else " and repeat"
            first_place, _ = task.readings[repeat]
            raise repeated_task(task_id, place, first_place, remedy)
        else:
            check_same_labels(task_id, task, labels, place)
        task.readings[repeat] = (place, self._scores_of(row, task_id))

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield each score that is still text, after its place."""
        for task in self.tasks.values():
            for place, cells in task.readings.values():
                yield from ((place, cell) for cell in cells if isinstance(cell, str))

    def means(self, mark: DecimalMark) -> dict[str, tuple[float, ...]]:
        """Return each task's scores, averaged over its repeats."""
        means = {}
        for task_id, task in self.tasks.items():
            repeats = [self._numbers(reading, mark) for reading in task.readings.values()]
            if len(repeats) == 1:
                means[task_id] = repeats[0]
            else:
                means[task_id] = tuple(map(_mean, zip(*repeats, strict=True)))
        return means

    def picker_at(self, position: int) -> Picker:
        """Return the picker that has taken one of a task's scores from the rows."""
        metric = self._metrics[position % len(self._metrics)]
        return self._measures.get(metric, self._scores[position])

    def _repeat_of(self, row: Row) -> str | None:
        if self._repeat:
            value = self._repeat.pick(row.cells, row.place)
            return to_label(value, self._repeat.column.title, row.place)
        if row.sample and row.sample.repeat is not None:
            return to_label(row.sample.repeat, "the repeat", row.place)
        return None

    def _scores_of(self, row: Row, task_id: str) -> tuple[float | str, ...]:
        place, cells, sample = row
        if sample is None:
            pickers = self._scores
        elif sample.failure is None:
            pickers = [self._measure(metric, row, sample) for metric in self._metrics]
        elif self._error_scores is not None:
            return tuple(self._error_scores)
        else:
            raise BadInput(
                "unscored_sample",
                f"{place}: the task {task_id!r:.80} {sample.failure}. Run it again, or say with "
                "--error-score what such a sample scores.",
            )
        kept: list[float | str] = []
        for position, picker in enumerate(pickers):
            cell = picker.pick(cells, place)
            if isinstance(cell, str) and len(cell) <= _LONGEST_KEPT_TEXT:
                kept.append(cell)
            else:
                kept.append(self._number(cell, position, place, self._options.decimal_mark or "."))
        return tuple(kept)

    def _measure(self, metric: str, row: Row, sample: Sample) -> Picker:
        """Find a metric in a tool's row. A plain `score` never stands in for, say, a latency."""
        if metric not in self._measures:
            named = self.arms[0].column or self._options.metric_columns.get(metric)
            name = named or metric
            # A tool may put a scorer's name before each of its scores, as in `judge.tone`.
            within = [score for score in sample.scores if score.endswith(f".{name}")]
            names = [name, *within] if len(within) == 1 else [name]
            column = Column(names, (), f"--metric-column {metric}=NAME")
            if not named and metric in _PLAIN_METRICS and not column.matches(row.cells.keys()):
                column = column.named(_only_score(sample, row.place, column.option))
            self._measures[metric] = Picker(column)
        return self._measures[metric]

    def _numbers(self, reading: _Reading, mark: DecimalMark) -> tuple[float, ...]:
        place, cells = reading
        numbers = [
            self._number(cell, position, place, mark) if isinstance(cell, str) else cell
            for position, cell in enumerate(cells)
        ]
        return tuple(numbers)

    def _number(self, cell: Json, position: int, place: str, mark: DecimalMark) -> float:
        try:
            return to_score(cell, mark)
        except ValueError as error:
            raise BadInput(
                "invalid_score",
                f"{place}: {self.picker_at(position).column.title} {error}. "
                f"Give a score such as 0{mark}75, true or false, or remove the task.",
            ) from None


def label_pickers(slice_columns: tuple[str, ...], group_column: str | None) -> dict[str, Picker]:
    """Return a picker for each column that puts a task in a slice or a group."""
    options = dict.fromkeys(slice_columns, "`per` in the criteria")
    if group_column is not None:
        options[group_column] = "--group-column"
    return {name: Picker(_label_column(name, option)) for name, option in options.items()}


def pick_labels(pickers: dict[str, Picker], row: Row) -> dict[str, str]:
    """Return a row's slices and group, by column."""
    return {
        name: to_label(picker.pick(row.cells, row.place), name, row.place)
        for name, picker in pickers.items()
    }


def check_same_labels(task_id: str, task: Task, labels: Mapping[str, str], place: str) -> None:
    """Refuse a row that puts a task in another group or slice than its first row did."""
    for name, label in labels.items():
        if label != task.labels[name]:
            raise BadInput(
                "invalid_row",
                f"{place}: the task {task_id!r:.80} has {name} {label!r:.60}, but "
                f"{task.labels[name]!r:.60} in {task.place}. Give a task one value.",
            )


def _label_column(name: str, option: str) -> Column:
    return Column([name, *(f"{holder}.{name}" for holder in _LABEL_HOLDERS)], (), option)


def _picker(name: str | None, option: str) -> Picker | None:
    return None if name is None else Picker(_label_column(name, option))


def _only_score(sample: Sample, place: str, option: str) -> str:
    if len(sample.scores) != 1:
        raise BadInput(
            "missing_column",
            f"{place} has the scores {list(sample.scores)!r:.600}. Name one with {option}.",
        )
    return sample.scores[0]


def _mean(scores: tuple[float, ...]) -> float:
    """Average scores. Equal ones keep their value, or rounding could turn a tie into a win."""
    return scores[0] if min(scores) == max(scores) else math.fsum(scores) / len(scores)
