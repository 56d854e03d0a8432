"""What was measured on the held-out tasks, in the form that every gate takes."""

from collections.abc import Mapping
from typing import NamedTuple

# The metric of a store without criteria, which compares one unnamed score.
SCORE = "score"


class Needs(NamedTuple):
    """The metrics that a gate judges, and the columns that it slices them by."""

    metrics: tuple[str, ...] = (SCORE,)
    slice_columns: tuple[str, ...] = ()


class TaskScores(NamedTuple):
    """How both policies did on one task, by metric. Repeated samples are already averaged."""

    task_id: str
    baseline: Mapping[str, float]
    candidate: Mapping[str, float]
    group: str | None = None  # Tasks of one group are related, and count as one piece of evidence.
    slices: Mapping[str, str] = {}  # The task's value in each column of `Needs.slice_columns`.
