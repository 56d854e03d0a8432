"""Paired scores and held-out tasks. No row is ever dropped or guessed at."""

import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from .. import limits
from ..common.values import Json, JsonObject, check_value
from ..errors import BadInput
from ..inputs.files import FilePath, name_of
from ..receipts.decimals import DECIMAL_CEILING
from .tables import TASK, Column, Row, Rows, object_row, pick, read_rows

DecimalMark = Literal[".", ","]

_BASELINE = Column(["baselineScore", "baseline"], "--baseline-column")
_CANDIDATE = Column(["candidateScore", "candidate"], "--candidate-column")
_WORDS = {"true": 1.0, "pass": 1.0, "passed": 1.0, "false": 0.0, "fail": 0.0, "failed": 0.0}
_SUMMARY = re.compile(r"((grand|totals?|overall|sum|mean|average|avg|median|scores?)[ .:]*)+")
_NUMBER = re.compile(r"([+-]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:e[+-]?[0-9]+)?) ?(%?)")
_GROUPED = re.compile(r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}")
_SWAP_MARKS = str.maketrans(",.", ".,")


class PairedScore(NamedTuple):
    """How the champion and the candidate did on one held-out task. Higher is better."""

    task_id: str
    baseline_score: float
    candidate_score: float


def read_scores(
    path: FilePath,
    candidate_path: FilePath | None = None,
    *,
    task_column: str | None = None,
    baseline_column: str | None = None,
    candidate_column: str | None = None,
    decimal_mark: DecimalMark | None = None,
) -> list[PairedScore]:
    """Scores from one file; or the baseline's from one and the candidate's from another."""
    task = TASK.named(task_column)
    if candidate_path is None:
        columns = [task, _BASELINE.named(baseline_column), _CANDIDATE.named(candidate_column)]
        table = _scores(read_rows(path, columns), columns, decimal_mark, name_of(path))
        return [PairedScore(task_id, *scores) for task_id, (_, scores) in table.items()]

    def one_arm(
        file: FilePath, arm: Column, name: str | None
    ) -> dict[str, tuple[str, list[float]]]:
        columns = [task, arm._replace(names=[*arm.names, "score"]).named(name)]
        return _scores(read_rows(file, columns), columns, decimal_mark, name_of(file))

    baseline = one_arm(path, _BASELINE, baseline_column)
    candidate = one_arm(candidate_path, _CANDIDATE, candidate_column)
    for ours, theirs, other in ((baseline, candidate, candidate_path), (candidate, baseline, path)):
        for task_id, (place, _) in ours.items():
            if task_id not in theirs:
                raise BadInput(
                    "unmatched_task",
                    f"{place}: the task {task_id!r:.80} is not in {name_of(other)}. "
                    "Score both policies on the same tasks.",
                )
    return [PairedScore(t, b[0], candidate[t][1][0]) for t, (_, b) in baseline.items()]


def check_scores(scores: Iterable[Json]) -> list[PairedScore]:
    """Scores from a program: triples, or mappings with a file's column names."""
    columns = [TASK, _BASELINE, _CANDIDATE]

    def row(number: int, value: Json) -> Row:
        if isinstance(value, tuple | list) and len(value) == len(columns):
            value = dict(zip(PairedScore._fields, value, strict=True))
        return object_row(value, f"scores, item {number}")

    rows = Rows(row(number, value) for number, value in enumerate(scores, 1))
    table = _scores(rows, columns, ".", "scores")
    return [PairedScore(task_id, *pair) for task_id, (_, pair) in table.items()]


def read_tasks(path: FilePath, *, task_column: str | None = None) -> dict[str, JsonObject]:
    """Held-out tasks by their IDs, from JSON, JSON Lines or CSV."""
    column = TASK.named(task_column)
    return _tasks(read_rows(path, [column]).rows, column, name_of(path))


def check_tasks(tasks: Mapping[str, Json] | Iterable[Json]) -> dict[str, Json]:
    """Tasks from a program: a mapping from IDs, or objects that hold their own."""
    if not isinstance(tasks, Mapping):
        rows = (object_row(task, f"tasks, item {n}") for n, task in enumerate(tasks, 1))
        return _tasks(rows, TASK, "tasks")
    rows = (Row(f"tasks[{key!r}]", {"id": key, "body": task}) for key, task in tasks.items())
    return {task_id: task["body"] for task_id, task in _tasks(rows, TASK, "tasks").items()}


def to_task_id(label: object, place: str) -> str:
    task_id = unicodedata.normalize("NFC", str(label)).strip()
    if label is None or isinstance(label, bool | float | dict | list) or not task_id:
        reason = f"{place} has no task ID. Give it one, as text, or remove the row."
        raise BadInput("invalid_row", reason)
    limits.enforce(len(task_id), limits.NOTE_CHARACTERS, "characters for a task ID", place)
    return task_id


def to_score(value: object, mark: DecimalMark = ".") -> float:
    """A finite number, from a number, a boolean, or their text. Raises ValueError if not."""
    if isinstance(value, str):
        text = _plain(value)
        if text in _WORDS:
            return _WORDS[text]
        match = _NUMBER.fullmatch(text.translate(_SWAP_MARKS) if mark == "," else text)
        if not match:
            raise ValueError("is empty" if not text else f"is {value!r:.60}, not a number")
        value = float(match[1]) / (100 if match[2] else 1)
    if value is None:
        raise ValueError("is empty")
    try:
        number = float(value)  # type: ignore[arg-type]  # numpy's and Decimal's numbers too.
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f"is {value!r:.60}, not a number") from None
    if math.isnan(number):
        raise ValueError("is NaN")
    if abs(number) >= DECIMAL_CEILING:
        raise ValueError(f"is past the limit of {DECIMAL_CEILING:g}")
    return number


def _tasks(rows: Iterable[Row], column: Column, source: str) -> dict[str, JsonObject]:
    keyed = _keyed(rows, [column], source)
    return {task_id: check_value(row.cells, row.place) for task_id, row, _ in keyed}


def _keyed(
    rows: Iterable[Row], columns: Sequence[Column], source: str
) -> Iterator[tuple[str, Row, list[Json]]]:
    seen: dict[str, str] = {}
    for row, (label, *cells) in pick(rows, columns):
        task_id = to_task_id(label, row.place)
        if task_id in seen:
            raise BadInput(
                "repeated_task",
                f"{row.place} repeats the task {task_id!r:.80} of {seen[task_id]}. "
                "Keep one row for each task.",
            )
        seen[task_id] = row.place
        yield task_id, row, cells
    if not seen:
        raise BadInput("empty_file", f"{source} has no tasks. It needs one row for each.")


def _scores(
    table: Rows, columns: Sequence[Column], mark: DecimalMark | None, source: str
) -> dict[str, tuple[str, list[float]]]:
    rows = {task: (row.place, cells) for task, row, cells in _keyed(table.rows, columns, source)}
    last = next(reversed(rows))
    if table.separator and _SUMMARY.fullmatch(last.casefold()):
        raise BadInput(
            "invalid_row",
            f"{rows[last][0]}: {last!r} looks like a summary, which would count as a task. "
            "Remove the row, or move it up if it is a task.",
        )
    mark = mark or _decimal_mark(rows.values(), table.separator)
    for place, cells in rows.values():
        for number, cell in enumerate(cells):
            try:
                cells[number] = to_score(cell, mark)
            except ValueError as error:
                raise BadInput(
                    "invalid_score",
                    f"{place}: {columns[number + 1].names[0]} {error}. "
                    f"Give a score such as 0{mark}75, true or false, or remove the task.",
                ) from None
    return rows


def _decimal_mark(rows: Iterable[tuple[str, list[Json]]], separator: str | None) -> DecimalMark:
    """One cell such as 0,5 settles it. 1,234 alone may be a thousand, and so may 1.234."""
    texts = [(p, _plain(cell)) for p, cells in rows for cell in cells if isinstance(cell, str)]
    marks: tuple[DecimalMark, DecimalMark] = (",", ".") if separator == ";" else (".", ",")
    for _, text in texts:
        used = [mark for mark in marks if mark in text]
        if len(used) == 1 and not _GROUPED.fullmatch(text):
            return used[0]
    for place, text in texts:
        if marks[1] in text and _GROUPED.fullmatch(text):
            raise BadInput(
                "ambiguous_number",
                f"{place}: {text!r} may be a fraction or a thousand. If it is a fraction, give "
                f"--decimal-mark '{marks[1]}'. If not, save it without thousands separators.",
            )
    return marks[0]


def _plain(text: str) -> str:
    return unicodedata.normalize("NFKC", text).strip().lower().replace("\N{MINUS SIGN}", "-")
