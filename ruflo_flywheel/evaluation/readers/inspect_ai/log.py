"""Read the samples of one of Inspect's logs, once it is parsed."""

from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from ....common.values import Json, JsonObject
from ...cells import milliseconds
from ...columns import Unusable
from ...tables import Cells, Headers, Row, Sample, Variant
from ..opening import as_shape
from .samples import COSTS, MEAN, failure_of, incomplete, named_scores, not_reduced

A_LOG = "a log of Inspect"
# Older releases count an answer as wrong if its grader gave no grade.
_NO_GRADE = "Grade not found in model output"
_CACHED = Unusable(
    "invalid_score", "is that of Inspect's cache, and not the model's. Run it without the cache."
)


class _Event(Struct):
    cache: Json = None


class _Score(Struct):
    value: Json
    explanation: Json = None


class _Usage(Struct):
    total_tokens: int = 0
    total_cost: float | None = None


class LoggedSample(Struct):
    """One epoch of one task, as far as we read it."""

    id: int | str
    epoch: int
    target: Json = None
    scores: dict[str, _Score] | None = None
    metadata: JsonObject | None = None
    model_usage: dict[str, _Usage] = {}
    total_time: float | None = None
    working_time: float | None = None
    error: Json = None
    events: list[_Event] = []


class _Reported(Struct):
    name: str = ""
    scorer: str = ""
    metrics: JsonObject = {}


class _Results(Struct):
    total_samples: int = 0
    scores: list[_Reported] = []


class _Config(Struct):
    epochs: int | None = None
    epochs_reducer: list[str] | None = None


class _Eval(Struct):
    config: _Config = field(default_factory=_Config)


class _Reduced(Struct):
    sample_id: int | str
    value: Json


class _Reduction(Struct):
    scorer: str
    samples: list[_Reduced]
    reducer: str | None = None


class Header(Struct):
    """What a log says of its whole run."""

    status: str
    invalidated: bool = False
    results: _Results | None = None
    eval: _Eval = field(default_factory=_Eval)


def is_log(document: Json) -> bool:
    """Say whether a JSON document is one of Inspect's logs."""
    return isinstance(document, dict) and {"eval", "plan", "status"} <= document.keys()


def _has_cached_event(sample: LoggedSample) -> bool:
    return any(event.cache == "read" for event in sample.events)


def read_log(
    log: Json,
    samples: Json,
    reductions: Json,
    source: str,
    is_cached: Callable[[LoggedSample], bool] = _has_cached_event,
) -> Iterator[Row]:
    """Yield the samples of a log, which must be of a whole run."""
    header = as_shape(log, Header, source, A_LOG)
    logged = as_shape(samples or [], list[LoggedSample], source, A_LOG)
    expected = header.results.total_samples if header.results else 0
    if header.status != "success":
        raise incomplete(source, f"has the status {header.status!r:.40}")
    if header.invalidated:
        raise incomplete(source, "has samples that were marked invalid")
    if len(logged) < expected:
        raise incomplete(source, f"holds {len(logged):,} of its {expected:,} samples")
    reported = header.results.scores if header.results else []
    others = {name for r in reported for name in (r.scorer, f"{r.scorer}.{r.name}")}
    others -= {
        n for r in reported if "accuracy" in r.metrics for n in (r.scorer, f"{r.scorer}.{r.name}")
    }
    reducers = header.eval.config.epochs_reducer or MEAN
    for reducer in reducers:
        variant = Variant((reducer,)) if len(reducers) > 1 else None
        reduced = None if [reducer] == MEAN else _by_sample(reductions, reducer, source)
        for sample in logged:
            place = f"{source}, sample {sample.id!r:.80}, epoch {sample.epoch}"
            if reduced is None:
                yield _row(sample, place, others, is_cached, variant=variant)
                continue
            if sample.error or sample.id not in reduced:
                raise not_reduced(place, reducer)
            # Each epoch gets the task's reduced score, so that their mean is that score.
            how = f"{reducer} of {header.eval.config.epochs or 1} epochs"
            sample = replace(sample, scores=reduced[sample.id])
            yield _row(sample, place, others, is_cached, variant=variant, reducer=how)


def _by_sample(reductions: Json, reducer: str, source: str) -> dict[int | str, dict[str, _Score]]:
    """Return the scores that one of Inspect's reducers gave each task, by scorer."""
    scores: dict[int | str, dict[str, _Score]] = {}
    for reduction in as_shape(reductions or [], list[_Reduction], source, A_LOG):
        for sample in reduction.samples if reduction.reducer == reducer else ():
            scores.setdefault(sample.sample_id, {})[reduction.scorer] = _Score(sample.value)
    return scores


def _row(
    sample: LoggedSample,
    place: str,
    not_accuracies: Collection[str],
    is_cached: Callable[[LoggedSample], bool],
    **known: Any,
) -> Row:
    scores: JsonObject = {}
    for scorer, score in (sample.scores or {}).items():
        is_graded = not str(score.explanation).startswith(_NO_GRADE)
        scores |= named_scores(scorer, score.value if is_graded else None)
    costs = [usage.total_cost for usage in sample.model_usage.values()]
    known_costs = [cost for cost in costs if cost is not None]
    cells = {
        "id": sample.id,
        "epoch": sample.epoch,
        "metadata": sample.metadata,
        "latency_ms": milliseconds(sample.total_time),
        "total_time": sample.total_time,
        "working_time": sample.working_time,
        "total_tokens": sum(usage.total_tokens for usage in sample.model_usage.values()),
        "cost": sum(known_costs) if costs and known_costs == costs else None,
        **scores,
    }
    # A summary shortens the target, and evens out its spaces.
    target = " ".join(sample.target.split())[:80] if isinstance(sample.target, str) else None
    failure = failure_of(sample.error, scores)
    # The log says of each scorer whether its mean is an accuracy.
    is_accuracy = len(scores) == 1 and not any(name in not_accuracies for name in scores)
    found = Sample(sample.id, list(scores), None, sample.epoch, failure, target)
    verdict = next(iter(scores)) if is_accuracy else None
    names, was_cached = list(cells), cache(lambda: is_cached(sample))

    def cell(position: int) -> Json:
        name = names[position]
        return _CACHED if name in COSTS and name not in scores and was_cached() else cells[name]

    return Row(place, Cells(Headers(names), cell), found._replace(verdict=verdict, **known))
