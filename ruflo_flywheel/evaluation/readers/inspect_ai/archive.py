"""Unpack an `.eval` file, which is a log as a zip archive, within the limits."""

import re
import sys
import zlib
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from typing import Any

from .... import limits
from ....common.values import Json, decode_text, parse_json
from ....errors import BadInput, missing_extra
from ...tables import Row
from ..opening import Source, as_shape, malformed
from .log import A_LOG, Header, LoggedSample, read_log
from .samples import MEAN, incomplete, unless_shortened

_STORED, _DEFLATED, _ZSTANDARD = 0, 8, 93  # Their numbers among a zip file's methods.
_CACHE_READ = re.compile(rb'"cache":\s*"read"')


def read_archive(file: Source) -> Iterator[Row]:
    """Yield the samples of an `.eval` file. Transcripts are unpacked only if a cost is judged."""
    zipfile, errors = _zip_library()
    data = file.seekable()
    try:
        with zipfile.ZipFile(data) as archive:
            names = archive.namelist()
            if "header.json" not in names and "_journal/start.json" in names:
                raise incomplete(file.name, "is of a run that has not ended")
            if "header.json" not in names or "summaries.json" not in names:
                raise BadInput(
                    "invalid_file",
                    f"{file.name} is a zip archive, but not {A_LOG}. "
                    'Unpack it or, if it is a spreadsheet, save it as "CSV UTF-8".',
                )
            header = _member(archive, "header.json", file)
            samples = _member(archive, "summaries.json", file)
            reducers = as_shape(header, Header, file.name, A_LOG).eval.config.epochs_reducer
            is_reduced = (reducers or MEAN) != MEAN and "reductions.json" in names
            reductions = _member(archive, "reductions.json", file) if is_reduced else None
    except errors as error:
        raise malformed(file.name, "a zip archive", error) from None
    for sample in samples if isinstance(samples, list) else ():
        if isinstance(sample, dict) and isinstance(metadata := sample.get("metadata"), dict):
            sample["metadata"] = {key: unless_shortened(v) for key, v in metadata.items()}
    reopened, members, unpacked = cache(lambda: zipfile.ZipFile(data)), set(names), 0

    def is_cached(sample: LoggedSample) -> bool:
        nonlocal unpacked
        name = f"samples/{sample.id}_epoch_{sample.epoch}.json"
        try:
            transcript = _unpacked(reopened(), name, file) if name in members else b""
        except errors as error:
            raise malformed(file.name, "a zip archive", error) from None
        unpacked += len(transcript)
        limits.enforce(unpacked, file.byte_limit, "bytes when unpacked", file.name)
        return _CACHE_READ.search(transcript) is not None

    return read_log(header, samples, reductions, file.name, is_cached)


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


def _unpacked(archive: Any, name: str, file: Source) -> bytes:
    place, info = f"{file.name}: {name}", archive.getinfo(name)
    most = min(limits.DOCUMENT_BYTES, file.most_unpacked)
    limits.enforce(info.file_size, most, "bytes when unpacked", place)
    # zipfile unpacks other methods without a bound.
    if info.compress_type not in (_STORED, _DEFLATED, _ZSTANDARD):
        raise malformed(place, A_LOG, "it is not packed as Inspect packs it")
    try:
        with archive.open(info) as member:
            return bytes(member.read(info.file_size + 1))
    except NotImplementedError:
        if info.compress_type != _ZSTANDARD:
            raise
        raise missing_extra(f"{file.name} is packed with Zstandard, which", "inspect") from None


def _member(archive: Any, name: str, file: Source) -> Json:
    place, data = f"{file.name}: {name}", _unpacked(archive, name, file)
    # A value takes far more memory than its text, so a small file may hold only so many.
    values = sum(map(data.count, (b",", b":", b"[", b"{")))
    limits.enforce(values, file.most_unpacked // 16, "values when unpacked", place)
    return parse_json(decode_text(data, place), place)
