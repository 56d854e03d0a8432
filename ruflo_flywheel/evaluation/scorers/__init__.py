"""Running a scorer over both policies and every held-out task. `run.py` is the way in."""

from collections.abc import Callable, Mapping, Sequence

from ...common.values import Json, JsonObject
from ...receipts.measurements import SCORE, Needs


def score_tasks(
    scorer: Callable[[JsonObject, Json], object] | Sequence[str],
    policies: Mapping[str, JsonObject],
    tasks: Mapping[str, Json],
    concurrency: int,
    timeout_s: float,
    progress: Callable[[int, int], None] | None,
) -> list[Json]:
    """Run a scorer for one unnamed score, and give a PairedScore for each task."""
    from ..scores import PairedScore
    from .options import ScorerOptions
    from .run import run_scorer

    options = ScorerOptions(
        scorer=scorer, concurrency=concurrency, timeout_s=timeout_s, progress=progress
    )
    scored = run_scorer(options, policies["baseline"], policies["candidate"], tasks, Needs())
    return [PairedScore(t.task_id, t.baseline[SCORE], t.candidate[SCORE]) for t in scored]
