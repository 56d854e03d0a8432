"""Read the rows of Inspect's `samples_df`."""

from collections.abc import Collection, Iterable, Iterator, Mapping

from ....common.values import Json, JsonObject, parse_json
from ...columns import Unusable
from ...tables import Row, Sample, Variant
from .samples import (
    COSTS,
    MEAN,
    failure_of,
    incomplete,
    named_scores,
    not_reduced,
    unless_shortened,
)

_DETAILS = ("answer", "explanation", "reason", "metadata")
# One cached call among a sample's several, or beside a grader's, leaves no trace in a frame.
_MAYBE_CACHED = Unusable(
    "invalid_score",
    "may be that of Inspect's cache, which a frame does not show. Give the runs' logs.",
)


def is_frame_row(headers: Collection[str]) -> bool:
    """Say whether these are the columns of `samples_df`."""
    return all(name in headers for name in ("sample_id", "eval_id", "id", "epoch"))


def read_frame_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield a sample for each row of `samples_df`. Each log in it is a variant."""
    first_epochs: dict[tuple[str, str], str] = {}
    for place, cells, _ in rows:
        status, reducer = cells.get("status"), cells.get("epochs_reducer")
        if status and status != "success":
            raise incomplete(place, f"is of a run with the status {status!r:.40}")
        if reducer and str(reducer).strip("[]'\" ") != MEAN[0]:
            raise not_reduced(place, reducer)
        scores: JsonObject = {}
        metadata = {n: unless_shortened(cells[n]) for n in cells if str(n).startswith("metadata_")}
        for name in map(str, cells):
            if _is_score_column(name, cells) and (value := cells[name]) not in (None, ""):
                if isinstance(value, str) and value.startswith("{"):
                    value = parse_json(value, f"{place}: {name}")
                scores |= named_scores(name.removeprefix("score_"), value)
        labels = [cells[name] for name in ("log", "eval_id", "model") if name in cells]
        task = str(cells.get("eval_id")), str(cells.get("id"))
        differs = first_epochs.setdefault(task, repr(scores)) != repr(scores)
        sample = Sample(
            cells.get("id"),
            list(scores),
            Variant(tuple(map(str, labels))),
            cells.get("epoch"),
            failure_of(cells.get("error"), scores),
            verdict=_verdict(scores),
            needs_reducer=differs and "epochs_reducer" not in cells,
            may_end_the_run=bool(cells.get("error")) and not status,
        )
        graded = {f"score_{name}": score for name, score in scores.items()}
        costs = dict.fromkeys(COSTS, _MAYBE_CACHED)
        yield Row(place, {**cells, **metadata, **costs, **scores, **graded}, sample)


def _verdict(scores: Mapping[str, Json]) -> str | None:
    """Name the only score, if it says right, partly right or wrong."""
    if len(scores) != 1:
        return None
    [(name, score)] = scores.items()
    return name if str(score).lower() in ("0", "1", "0.0", "0.5", "1.0", "true", "false") else None


def _is_score_column(name: str, headers: Collection[str]) -> bool:
    scorer, _, detail = name.rpartition("_")
    is_detail = detail in _DETAILS and scorer in headers
    return name.startswith("score_") and not is_detail
