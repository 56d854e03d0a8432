"""Read Inspect's logs, as `.eval` or JSON, and its `samples_df`. Epochs are repeats."""

import math
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Mapping
from importlib import import_module
from typing import Any

from msgspec import Struct

from ... import limits
from ...common.values import Json, JsonObject, decode_text, parse_json
from ...errors import BadInput
from ..cells import milliseconds
from ..tables import Row, Sample, Variant
from .opening import Source, as_shape, malformed, missing_extra

_LOG = "a log of Inspect"
_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
_DETAILS = ("answer", "explanation", "reason", "metadata")
_STORED, _DEFLATED, _ZSTANDARD = 0, 8, 93  # Their numbers among a zip file's methods.


class _Score(Struct):
    value: Json


class _Usage(Struct):
    total_tokens: int = 0
    total_cost: float | None = None


class _Sample(Struct):
    id: int | str
    epoch: int
    target: Json = None
    scores: dict[str, _Score] | None = None
    metadata: JsonObject | None = None
    model_usage: dict[str, _Usage] = {}
    total_time: float | None = None
    working_time: float | None = None
    error: Json = None


class _Results(Struct):
    total_samples: int = 0


class _Header(Struct):
    status: str
    invalidated: bool = False
    results: _Results | None = None


def is_log(document: Json) -> bool:
    """Say whether a JSON document is one of Inspect's logs."""
    return isinstance(document, dict) and {"eval", "plan", "status"} <= document.keys()


def read_log(log: Json, samples: Json, source: str) -> Iterator[Row]:
    """Yield the samples of a log, which must be of a whole run."""
    header = as_shape(log, _Header, source, _LOG)
    logged = as_shape(samples or [], list[_Sample], source, _LOG)
    expected = header.results.total_samples if header.results else 0
    if header.status != "success":
        raise _incomplete(source, f"has the status {header.status!r:.40}")
    if header.invalidated:
        raise _incomplete(source, "has samples that were marked invalid")
    if len(logged) < expected:
        raise _incomplete(source, f"holds {len(logged):,} of its {expected:,} samples")
    for sample in logged:
        yield _row(sample, f"{source}, sample {sample.id!r:.80}, epoch {sample.epoch}")


def read_archive(file: Source) -> Iterator[Row]:
    """Yield the samples of an `.eval` file. Only its header and its summaries are unpacked."""
    zipfile, errors = _zip_library()
    try:
        with zipfile.ZipFile(file.seekable()) as archive:
            names = archive.namelist()
            if "header.json" not in names and "_journal/start.json" in names:
                raise _incomplete(file.name, "is of a run that has not ended")
            if "header.json" not in names or "summaries.json" not in names:
                raise BadInput(
                    "invalid_file",
                    f"{file.name} is a zip archive, but not {_LOG}. "
                    'Unpack it or, if it is a spreadsheet, save it as "CSV UTF-8".',
                )
            header = _member(archive, "header.json", file.name)
            samples = _member(archive, "summaries.json", file.name)
    except errors as error:
        raise malformed(file.name, "a zip archive", error) from None
    return read_log(header, samples, file.name)


def is_frame_row(headers: Collection[str]) -> bool:
    """Say whether these are the columns of `samples_df`."""
    return all(name in headers for name in ("sample_id", "eval_id", "id", "epoch"))


def read_frame_rows(rows: Iterable[Row]) -> Iterator[Row]:
    """Yield a sample for each row of `samples_df`. Each log in it is a variant."""
    for place, cells, _ in rows:
        scores: JsonObject = {}
        for name in map(str, cells):
            if _is_score_column(name, cells) and (value := cells[name]) not in (None, ""):
                if isinstance(value, str) and value.startswith("{"):
                    value = parse_json(value, f"{place}: {name}")
                scores |= _scores(name.removeprefix("score_"), value)
        labels = [cells[name] for name in ("log", "eval_id", "model") if name in cells]
        sample = Sample(
            cells.get("id"),
            list(scores),
            Variant(tuple(map(str, labels))),
            cells.get("epoch"),
            _failure(cells.get("error"), scores),
        )
        graded = {f"score_{name}": score for name, score in scores.items()}
        seconds = cells.get("total_time")
        yield Row(place, {**cells, **scores, **graded, "latency_ms": milliseconds(seconds)}, sample)


def _is_score_column(name: str, headers: Collection[str]) -> bool:
    scorer, _, detail = name.rpartition("_")
    is_detail = detail in _DETAILS and scorer in headers
    return name.startswith("score_") and not is_detail


def _row(sample: _Sample, place: str) -> Row:
    scores: JsonObject = {}
    for scorer, score in (sample.scores or {}).items():
        scores |= _scores(scorer, score.value)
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
    failure = _failure(sample.error, scores)
    return Row(place, cells, Sample(sample.id, list(scores), None, sample.epoch, failure, target))


def _scores(scorer: str, value: Json) -> JsonObject:
    """Return a scorer's one score, or each of its several, by name."""
    if isinstance(value, dict):
        return {f"{scorer}.{key}": _graded(member) for key, member in value.items()}
    return {scorer: _graded(value)}


def _graded(value: Json) -> Json:
    """Map a grade to a number as Inspect does. What Inspect would count as 0 is left to refuse."""
    if not isinstance(value, str):
        return value
    return _GRADES[value] if value in _GRADES else _ANSWERS.get(value.lower(), value)


def _failure(error: Json, scores: Mapping[str, Json]) -> str | None:
    if error:
        message = error.get("message") if isinstance(error, dict) else error
        return f"ended in an error ({message!r:.200})"
    if all(s is None or (isinstance(s, float) and math.isnan(s)) for s in scores.values()):
        return "was not scored"
    return None


def _incomplete(source: str, problem: str) -> BadInput:
    reason = f"{source} {problem}, so tasks could be missing. Finish the run, or run it again."
    return BadInput("invalid_file", reason)


def _zip_library() -> tuple[Any, tuple[type[Exception], ...]]:
    """Return the zipfile that reads the most, and what it raises for a damaged archive."""
    try:
        zstd = import_module(
            "compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd"
        )
    except ImportError:
        zstd = None
    is_backport = zstd is not None and sys.version_info < (3, 14)
    zipfile = import_module("backports.zstd.zipfile" if is_backport else "zipfile")
    errors = (zipfile.BadZipFile, zlib.error, EOFError, ValueError, RuntimeError, OSError)
    return zipfile, errors if zstd is None else (*errors, zstd.ZstdError)


def _member(archive: Any, name: str, source: str) -> Json:
    place, info = f"{source}: {name}", archive.getinfo(name)
    limits.enforce(info.file_size, limits.DOCUMENT_BYTES, "bytes when unpacked", place)
    # zipfile unpacks other methods without a bound.
    if info.compress_type not in (_STORED, _DEFLATED, _ZSTANDARD):
        raise malformed(place, _LOG, "it is not packed as Inspect packs it")
    try:
        with archive.open(info) as member:
            data = member.read(info.file_size + 1)
    except NotImplementedError:
        if info.compress_type != _ZSTANDARD:
            raise
        raise missing_extra(source, "packed with Zstandard", "inspect") from None
    return parse_json(decode_text(data, place), place)
