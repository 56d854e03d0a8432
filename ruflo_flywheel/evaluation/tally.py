"""Collect scores from the rows of a table, task by task."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from .. import limits
from ..common.values import Json
from ..errors import BadInput
from ..receipts.measurements import SCORE, Needs
from .cells import DecimalMark, is_missing, to_label, to_score, to_task_id
from .columns import TASK, Column, Picker
from .failures import Failures, failure_in_doubt, shows_verdicts
from .labels import label_picker, label_pickers, pick_labels
from .measures import Measures, measures_in
from .naming import Inputs, is_content, other_ids
from .score_table import ScoreTable
from .tables import UNNAMED_INDEX, Arm, Row, Sample, repeated_task
from .tool_metrics import ToolMetrics

_NO_LABELS: Mapping[str, str] = {}
# Text is kept until the table's decimal mark is known, unless it is too long to be a score.
_LONGEST_KEPT_TEXT = 100
_SAY_WHAT_IT_SCORES = "Run it again, or say with --error-score what such a sample scores."

# A score, its text, or None while the row of its measure is still to come.
_Kept = float | str | None
# A row's place, and its cells of scores. Plain tuples cost the garbage collector nothing.
_Reading = tuple[str, tuple[_Kept, ...]]


class _Doubt(NamedTuple):
    """A row whose status is `failed`, which only the other rows can explain."""

    header: str
    failure: str
    place: str
    task_id: str
    repeat: str | None
    arm: int | None  # None if the status is that of a row of both policies.


@dataclass(slots=True)
class Task:
    """What a table says about one task."""

    place: str
    labels: Mapping[str, str]  # Its group and slices, by column.
    content: str | None
    id_is_content: bool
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
    """Return where a plain table holds one policy's score on each metric.

    A column that is named for one metric, as `score` is, never stands in for another.
    """
    columns = []
    for metric in needs.metrics:
        name = options.metric_columns.get(metric, metric)
        names = [f"{arm.name}_{name}", f"{name}_{arm.name}", f"{arm.name}Score.{name}"]
        if not paired:
            names = [name, *names, f"{SCORE}.{name}", f"scores.{name}"]
        if len(needs.metrics) > 1 or metric in options.metric_columns:
            column = Column(names, (), f"--metric-column {metric}=NAME")
        elif metric == SCORE:
            defaults = [f"{arm.name}Score", arm.name, *(() if paired else [SCORE])]
            column = Column((), defaults, f"--{arm.name}-column")
        else:
            # In one file, a metric's name cannot tell apart two columns such as `old` and `new`.
            option = f"--{arm.name}-column" if paired else f"--metric-column {metric}=NAME"
            column = Column(names, [arm.name], option)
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
        self.sample: Sample | None = None  # The first, if a tool wrote the table.
        self.unscored: BadInput | None = None  # Raised later, since unpaired tasks come first.
        self.entries = 0  # Of a tool's file.
        self.may_be_cut_short = False
        self.unreduced: str | None = None  # The first row whose task needs an unknown reducer.
        self.other_ids: list[str] = []
        self.blank: dict[str, None] = {}  # The tasks that are only an ID, with --error-score.
        self.inputs = Inputs({})
        self.statuses: set[tuple[str, bool]] = set()  # A header, and whether it showed a verdict.
        self._in_doubt: list[_Doubt] = []
        self._options, self._metrics = options, needs.metrics
        self._error_scores = options.error_scores(needs.metrics)
        self._task = Picker(task_column(options, paired=paired))
        columns = [c for arm in arms for c in score_columns(options, needs, arm, paired=paired)]
        self._scores = [Picker(column) for column in columns]
        self._of_tool = ToolMetrics(options.metric_columns, arms[0].column)
        self._measures: Measures | None = None
        repeats = options.repeat_column
        self._repeat = None if repeats is None else label_picker(repeats, "--repeat-column")
        self._labels = label_pickers(needs.slice_columns, options.group_column)
        used = [*columns, *(picker.column for picker in self._labels.values())]
        self._failures = [Failures(used, arm.name if paired else "") for arm in arms]
        self._failure_of_either = Failures(used) if paired else None
        self._plain_headers: Collection[str] | None = None
        self._shared_ids: set[str] = set()
        self._blank_cells = 0  # In the row that is being read.
        self._filled: Counter[int] = Counter()  # How often --error-score stood in, by position.

    def add(self, row: Row) -> None:
        """Count a row, or refuse it."""
        place, cells, sample = row
        if sample and self._options.task_column is None:
            task_id, content = to_task_id(sample.task, place), sample.content
            id_is_content = sample.task_is_content
        else:
            task_id, content = to_task_id(self._task.pick(cells, place), place), None
            id_is_content = is_content(self._task.header, task_id)
        if not self.tasks:
            self._begin(row)
        if sample is None:
            content = self.inputs.digest(task_id, cells) if self.inputs.header else None
        else:
            self.may_be_cut_short |= sample.may_end_the_run
            self.entries += sample.entries
            if sample.needs_reducer and self._repeat is None:
                self.unreduced = self.unreduced or place
            if id_is_content and content:
                task_id = self._told_apart(task_id, content)
        labels = pick_labels(self._labels, row) if self._labels else _NO_LABELS
        repeat = self._repeat_of(row) if self._repeat or sample else None
        task = self.tasks.get(task_id)
        if task is None:
            task = self.tasks[task_id] = Task(place, labels, content, id_is_content, {})
            limits.enforce(len(self.tasks), limits.PAIRED_TASKS, "paired tasks", place)
        self._blank_cells = 0
        reading = (place, self._scores_of(row, task_id))
        if self._blank_cells == len(self._scores) and sample is None and not task.readings:
            self.blank[task_id] = None
        elif self.blank:
            self.blank.pop(task_id, None)
        if sample is None and cells.keys() is not self._plain_headers:
            self._note_statuses(row, task_id, repeat)
        if repeat in task.readings:
            reading = self._joined(task.readings[repeat], reading, task_id, repeat)
        if task.readings:
            check_same_labels(task_id, task, labels, place)
        task.readings[repeat] = reading

    def settle_statuses(self, statuses: Collection[tuple[str, bool]]) -> None:
        """Take `failed` for a failed run, unless its column has shown nothing but verdicts."""
        width = len(self._metrics)
        for doubt in self._in_doubt:
            if (doubt.header, True) in statuses and (doubt.header, False) not in statuses:
                continue
            task = f"{doubt.place}: the task {doubt.task_id!r:.80}"
            if doubt.arm is None:
                raise _whose_failure(task, doubt.failure)
            readings = self.tasks[doubt.task_id].readings
            place, scores = readings[doubt.repeat]
            stand_ins = (self._unscored(metric, task, doubt.failure) for metric in range(width))
            before, after = scores[: doubt.arm * width], scores[(doubt.arm + 1) * width :]
            readings[doubt.repeat] = place, (*before, *stand_ins, *after)

    def texts(self) -> Iterator[tuple[str, str]]:
        """Yield each score that is still text, after its place."""
        for task in self.tasks.values():
            for place, cells in task.readings.values():
                yield from ((place, cell) for cell in cells if isinstance(cell, str))

    def count_readings(self) -> int:
        """Count the scores of one metric and arm, with every repeat."""
        return sum(len(task.readings) for task in self.tasks.values())

    def means(self, mark: DecimalMark) -> dict[str, tuple[float, ...]]:
        """Return each task's scores, averaged over its repeats."""
        for position, count in self._filled.items():
            if count == self.count_readings():
                raise BadInput(
                    "invalid_score",
                    f"{next(iter(self.tasks.values())).place}: {self.picker_at(position).header} "
                    "has no score in any row. Check that it is the right column, or run it again.",
                )
        means = {}
        for task_id, task in self.tasks.items():
            if None in task.readings and len(task.readings) == 1:
                means[task_id] = self._numbers(task.readings[None], task_id, mark)
            else:
                repeats = [self._numbers(one, task_id, mark) for one in task.readings.values()]
                means[task_id] = tuple(map(_mean, zip(*repeats, strict=True)))
        return means

    def picker_at(self, position: int) -> Picker:
        """Return the picker that has taken one of a task's scores from the rows."""
        arm, metric = divmod(position, len(self._metrics))
        if self._measures:
            return self._measures.values[arm]
        return self._of_tool.pickers.get(self._metrics[metric], self._scores[position])

    def _begin(self, row: Row) -> None:
        """Learn from the first row how the table is laid out."""
        self.sample = row.sample
        if row.sample is not None:
            return
        self._measures = measures_in(row, self._options, self._metrics, self.arms)
        if len(self.arms) == 1:
            self.inputs, self.other_ids = Inputs(row.cells), other_ids(row.cells, self._task)
        watching = filter(None, [*self._failures, self._failure_of_either])
        if not self._measures and not any(f.columns_among(row.cells.keys()) for f in watching):
            self._plain_headers = row.cells.keys()  # Rows like this one hold only scores.

    def _told_apart(self, task_id: str, content: str) -> str:
        """Lengthen the IDs of tests that have one text, but differ in something else."""
        first = self.tasks.get(task_id)
        if first and first.content != content:
            self._shared_ids.add(task_id)
            self.tasks[f"{task_id} #{first.content}"] = self.tasks.pop(task_id)
        return f"{task_id} #{content}" if task_id in self._shared_ids else task_id

    def _repeat_of(self, row: Row) -> str | None:
        if self._repeat is None:
            repeat = row.sample.repeat if row.sample else None
            return None if repeat is None else to_label(repeat, "the repeat", row.place)
        title = self._repeat.column.title
        label = to_label(self._repeat.pick(row.cells, row.place), title, row.place)
        if label in self._metrics or (self._measures and self._measures.header == title):
            raise BadInput(
                "invalid_argument",
                f"{row.place}: {title} is {label!r:.60}, which is a measure and no repeat. Unlike "
                "measures cannot be averaged. Leave out --repeat-column, and call that column "
                "`measure`.",
            )
        return label

    def _joined(self, first: _Reading, new: _Reading, task_id: str, repeat: str | None) -> _Reading:
        """Join two rows of one task and repeat, which must be of different measures."""
        pairs = list(zip(first[1], new[1], strict=True))
        if all(None in pair for pair in pairs):
            return first[0], tuple(b if a is None else a for a, b in pairs)
        if self._measures and self._measures.takes_any:
            problem = f"{new[0]}: the task {task_id!r:.80} has several rows"
            raise self._measures.refusal(problem, self._metrics[0])
        remedy = ", or give --repeat-column if they repeat one measurement"
        raise repeated_task(task_id, new[0], first[0], remedy if repeat is None else " and repeat")

    def _scores_of(self, row: Row, task_id: str) -> tuple[_Kept, ...]:
        place, cells, sample = row
        headers = cells.keys()
        if headers is self._plain_headers or headers == self._plain_headers:
            pickers = enumerate(self._scores)
            return tuple([self._kept(one.pick(cells, place), n, place) for n, one in pickers])
        held = self._measures.held_by(row) if self._measures else None
        kept: list[_Kept] = []
        for failures in self._failures:
            failure = sample.failure if sample else failures.of(cells)
            for index, metric in enumerate(self._metrics):
                if held and not held[index]:
                    kept.append(None)
                elif failure:
                    kept.append(
                        self._unscored(index, f"{place}: the task {task_id!r:.80}", failure)
                    )
                elif sample:
                    kept.append(
                        self._kept(self._of_tool.pick(metric, row, sample), len(kept), place)
                    )
                else:
                    cell = self.picker_at(len(kept)).pick(cells, place)
                    kept.append(self._kept(cell, len(kept), place))
        shared_failure = self._failure_of_either and self._failure_of_either.of(cells)
        if shared_failure and not self._shows_whose(row):
            raise _whose_failure(f"{place}: the task {task_id!r:.80}", shared_failure)
        return tuple(kept)

    def _note_statuses(self, row: Row, task_id: str, repeat: str | None) -> None:
        for arm, failures in (*enumerate(self._failures), (None, self._failure_of_either)):
            for header, status in failures.statuses(row.cells) if failures else ():
                name = header if arm is None else header.replace(self.arms[arm].name, "")
                if failure := failure_in_doubt(header, status):
                    if arm is not None or not self._shows_whose(row):
                        self._in_doubt.append(
                            _Doubt(name, failure, row.place, task_id, repeat, arm)
                        )
                elif (is_verdict := shows_verdicts(status)) is not None:
                    self.statuses.add((name, is_verdict))

    def _unscored(self, metric: int, task: str, failure: str) -> float:
        """Return what a failed sample scores, or else note its refusal."""
        if self._error_scores is not None:
            return self._error_scores[metric]
        reason = f"{task} {failure}. {_SAY_WHAT_IT_SCORES}"
        self.unscored = self.unscored or BadInput("unscored_sample", reason)
        return 0.0

    def _shows_whose(self, row: Row) -> bool:
        """Say whether a row of both policies shows which of them failed."""
        pickers = map(self.picker_at, range(len(self._scores)))
        return any(failures.of(row.cells) for failures in self._failures) or any(
            is_missing(picker.pick(row.cells, row.place)) for picker in pickers
        )

    def _kept(self, cell: Json, position: int, place: str) -> float | str:
        if self._error_scores is not None and is_missing(cell):
            self._filled[position] += 1
            self._blank_cells += not (isinstance(cell, str) and cell.strip())
            return self._error_scores[position % len(self._metrics)]
        if isinstance(cell, str) and len(cell) <= _LONGEST_KEPT_TEXT:
            return cell
        return self._number(cell, position, place, self._options.decimal_mark or ".")

    def _numbers(self, reading: _Reading, task_id: str, mark: DecimalMark) -> tuple[float, ...]:
        place, cells = reading
        numbers = []
        for position, cell in enumerate(cells):
            if cell is None:
                assert self._measures
                metric = self._metrics[position % len(self._metrics)]
                problem = f"{place}: the task {task_id!r:.80} has no row for {metric}"
                raise self._measures.refusal(problem, metric)
            is_text = isinstance(cell, str)
            numbers.append(self._number(cell, position, place, mark) if is_text else float(cell))
        return tuple(numbers)

    def _number(self, cell: Json, position: int, place: str, mark: DecimalMark) -> float:
        try:
            return to_score(cell, mark)
        except ValueError as error:
            advice = f"Give a score such as 0{mark}75, true or false."
            raise BadInput(
                "invalid_score",
                f"{place}: {self.picker_at(position).column.title} {error}. "
                f"{_SAY_WHAT_IT_SCORES if is_missing(cell) else advice}",
            ) from None


def _whose_failure(task: str, failure: str) -> BadInput:
    return BadInput(
        "unscored_sample",
        f"{task} {failure}. Run it again. Or say whose it is, in columns called baseline_error "
        "and candidate_error, and give --error-score.",
    )


def check_same_labels(task_id: str, task: Task, labels: Mapping[str, str], place: str) -> None:
    """Refuse a row that puts a task in another group or slice than its first row did."""
    for name, label in labels.items():
        if label != task.labels[name]:
            raise BadInput(
                "invalid_row",
                f"{place}: the task {task_id!r:.80} has {name} {label!r:.60}, but "
                f"{task.labels[name]!r:.60} in {task.place}. Give a task one value.",
            )


def _mean(scores: tuple[float, ...]) -> float:
    """Average scores. Equal ones keep their value, or rounding could turn a tie into a win."""
    return scores[0] if min(scores) == max(scores) else math.fsum(scores) / len(scores)
