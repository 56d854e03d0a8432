"""Refuse a row of totals or means, or a note, which would otherwise count as one more task."""

import math
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from decimal import Decimal
from typing import NamedTuple

from ..errors import BadInput
from .tally import Task

_SUMMARY = re.compile(
    r"((grand|(sub)?totals?|overall|all( tasks| queries)?|sum|summary|mean|average|avg|median"
    r"|macro|micro|weighted|aggregate|scores?)[ .:_-]*)+"
)
# A summary is often rounded, to two decimals or three digits.
_ROUNDING = 0.00501
_DIGITS = re.compile(r"[0-9]+")
_MOST_SUMMARIES = 4
_FEWEST_SUMMED = 5


class _Figures(NamedTuple):
    """What a summary could say about one column."""

    total: float
    mean: float
    median: float

    def include(self, score: float, name: str) -> bool:
        meant = [self.median] if "median" in name.casefold() else [self.total, self.mean]
        return any(math.isclose(score, x, rel_tol=_ROUNDING, abs_tol=_ROUNDING) for x in meant)


def is_named_like_summary(task_id: str) -> bool:
    """Say whether a task's ID is one that a row of totals or means would have."""
    return _SUMMARY.fullmatch(task_id.casefold()) is not None


def refuse_notes(blank: Collection[str], tasks: Mapping[str, Task], *, is_sheet: bool) -> None:
    """Refuse a row without scores whose ID reads as a note, or is unlike those above it."""
    scored = [task for task in tasks if task not in blank] if blank else []
    if not scored:
        return
    shapes = Counter(_DIGITS.sub("0", task) for task in scored)
    are_numbered, have_words = 1 not in shapes.values(), any(" " in task for task in scored)
    is_below = False
    for task in tasks:
        if task in blank and _DIGITS.sub("0", task) not in shapes:
            is_prose = " " in task and (not have_words or (is_below and is_sheet))
            if is_prose or (is_below and are_numbered):
                raise BadInput(
                    "invalid_row",
                    f"{tasks[task].place}: {task!r:.80} has no scores, and looks like a note. "
                    "Remove it if it is one. If it is a task, write `error` as its score.",
                )
        is_below |= task == scored[-1]


def refuse_unnamed_summaries(
    scores: Mapping[str, Sequence[float]], tasks: Mapping[str, Task]
) -> None:
    """Refuse a row that is the others' mean or sum in every column, whatever it is called."""
    if task := unnamed_summary_in(scores):
        raise BadInput(
            "invalid_row",
            f"{tasks[task].place}: {task!r:.80} is the mean or the sum of the other rows, "
            "and would count as a task. Remove it. If it is a task, move it up, and give "
            "it an ID like the others'.",
        )


def unnamed_summary_in(scores: Mapping[str, Sequence[float]]) -> str | None:
    """Find a task whose scores are the others' mean or sum in every column.

    The suspects are the last row, and those whose IDs are unlike all others, if they are few. If
    many are, the suspects are the last few rows, since a mean may have a spread below it.
    """
    shapes = {task: _DIGITS.sub("0", task) for task in scores}
    counts = Counter(shapes.values())
    odd = [task for task, shape in shapes.items() if counts[shape] == 1]
    last = next(reversed(shapes))
    few = odd if len(odd) <= _MOST_SUMMARIES else []
    ends = [tuple(shapes)[-n:] for n in range(2, _MOST_SUMMARIES + 1)] if odd and not few else []
    # An odd ID may be a task's, which the summary then includes.
    for left_out in {(last,), tuple(few), *ends, *((task,) for task in few)} - {()}:
        others = [row for task, row in scores.items() if task not in left_out]
        columns = list(zip(*others, strict=True))
        if len(others) < _FEWEST_SUMMED or all(min(c) == max(c) for c in columns):
            continue
        for task in left_out:
            cells = list(zip(scores[task], columns, strict=True))
            is_odd = counts[shapes[task]] == 1 and left_out not in ends
            sums_up = all(_sums_up(score, column, is_odd=is_odd) for score, column in cells)
            if sums_up and (task in few or any(score not in column for score, column in cells)):
                return task
    return None


def _sums_up(score: float, column: Sequence[float], *, is_odd: bool) -> bool:
    """Say whether a score is a column's sum or mean, as nearly as chance would rarely make it."""
    total = math.fsum(column)
    for figure in (total, total / len(column)):
        if math.isclose(score, figure, rel_tol=1e-9):
            return True
        decimals = _decimals(score)
        is_rounded = abs(score - figure) <= 0.501 * 10**-decimals
        # A real task may lie near the mean, but it has no more decimals than the others.
        if is_rounded and decimals > max(map(_decimals, column)):
            return True
        if (
            is_rounded
            and is_odd
            and math.isclose(score, figure, rel_tol=_ROUNDING, abs_tol=_ROUNDING)
        ):
            return True
    return False


def _decimals(score: float) -> int:
    return max(0, -int(Decimal(repr(score)).normalize().as_tuple().exponent))


def refuse_summaries(
    scores: Mapping[str, Sequence[float]], tasks: Mapping[str, Task], *, is_sheet: bool
) -> None:
    """Refuse a task named like a summary that sums up the others, or that ends a spreadsheet.

    Sorting moves a summary anywhere, but a real task may be called `sum`. The numbers tell.
    """
    suspects = dict.fromkeys(filter(is_named_like_summary, tasks))
    if not suspects:
        return
    import statistics

    last = list(tasks)[-1]
    columns = zip(*(row for task, row in scores.items() if task not in suspects), strict=True)
    figures = [_Figures(math.fsum(c), statistics.fmean(c), statistics.median(c)) for c in columns]
    for task in suspects:
        sums_up = bool(figures) and all(
            column.include(score, task) for score, column in zip(scores[task], figures, strict=True)
        )
        if sums_up or (is_sheet and task == last):
            raise BadInput(
                "invalid_row",
                f"{tasks[task].place}: {task!r} looks like a summary, which would count as a task. "
                "Remove the row, or give it another ID if it is a task.",
            )
