"""Take a program's triples as they are, where the readers would find nothing to do or to refuse."""

from typing import Annotated

import msgspec

from .. import limits
from ..errors import BadInput
from ..receipts.measurements import TaskScores
from ..receipts.ruflo.decimals import DECIMAL_CEILING
from .cells import to_task_id
from .summaries import is_named_like_summary, unnamed_summary_in

_Score = Annotated[float, msgspec.Meta(gt=-DECIMAL_CEILING, lt=DECIMAL_CEILING)]
_Scores = _Score | dict[str, _Score]
_Triples = list[tuple[str | int, _Scores, _Scores]]


def plain_triples(given: object, metrics: tuple[str, ...]) -> list[TaskScores] | None:
    """Convert a list of triples. None leaves the readers to interpret it, or to refuse it."""
    if not isinstance(given, list | tuple) or not 0 < len(given) <= limits.PAIRED_TASKS:
        return None
    if not all(isinstance(row, (list, tuple)) for row in given):  # msgspec would take a set.
        return None
    try:
        rows = [
            TaskScores(to_task_id(label, "scores"), _named(old, metrics), _named(new, metrics))
            for label, old, new in msgspec.convert(given, _Triples)
        ]
    except (msgspec.ValidationError, UnicodeError, BadInput, KeyError, AttributeError):
        return None  # The last is an older msgspec's, which asks numpy's numbers for their keys.
    scores = {row.task_id: (*row.baseline.values(), *row.candidate.values()) for row in rows}
    if len(scores) < len(rows) or any(map(is_named_like_summary, scores)):
        return None
    return None if unnamed_summary_in(scores) else rows


def _named(scores: float | dict[str, float], metrics: tuple[str, ...]) -> dict[str, float]:
    """Return just these metrics, in their order, or raise KeyError. A number is the only metric."""
    if not isinstance(scores, dict):
        scores = {metrics[0]: scores}
    return scores if tuple(scores) == metrics else {name: scores[name] for name in metrics}
