"""A saved state, so that opening a store does not replay its whole journal.

`checkpoint` holds every row and is rewritten seldom. `checkpoint.recent` holds the rows that have
changed since, and is rewritten often, so that the cost of keeping up does not grow with history.
Neither is ever synced or trusted: whatever fails a checksum or does not match is ignored.
"""

import zlib
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ..common.types import Count, Strict
from ..core.records import Malformed, decode_line, encode_line
from ..core.state import State, Summary
from ..core.table import Table
from .disk import Access, Disk
from .durable import replace_file
from .index import CODECS, Index, Section, merge_rows, paginate, split_rows
from .journal import read_lines
from .layout import FILE_BITS, Layout

EVERY_TRANSACTIONS = 16
_MOST_RECENT_ROWS = 1_500


class _Header(Strict, frozen=True, tag_field="record", tag="checkpoint"):
    layout: Literal[1]
    builds_on: str | None
    rows: tuple[Count, Count, Count]
    summary: Summary


class _File(NamedTuple):
    header: _Header
    sections: list[Section]


class Checkpoint(NamedTuple):
    state: State
    files: list[_File]  # Newest first.


_HEADER = msgspec.json.Decoder(_Header)


def load_checkpoint(disk: Disk, layout: Layout) -> Checkpoint | None:
    full = _open(disk, layout.checkpoint)
    if full is None or full.header.builds_on is not None:
        return None
    recent = _open(disk, layout.recent)
    fits = recent is not None and recent.header.builds_on == full.header.summary.chain
    files = [recent, full] if recent and fits else [full]
    tables: dict[str, Any] = {
        name: Table(Index([file.sections[number] for file in files]))
        for number, name in enumerate(CODECS)
    }
    return Checkpoint(State(**msgspec.structs.asdict(files[0].header.summary), **tables), files)


def save_checkpoint(
    disk: Disk, layout: Layout, state: State, base: Checkpoint | None, folder_access: Access
) -> None:
    """`state` was replayed from `base`, so its tables' changes are what `base` lacks."""
    tables = [codec.rows(getattr(state, name).changes()) for name, codec in CODECS.items()]
    *recent, full = base.files if base else [None]
    older = recent[0] if recent else None
    builds_on = None
    if full:
        recent_rows = sum(map(len, tables)) + (sum(older.header.rows) if older else 0)
        if recent_rows < min(_MOST_RECENT_ROWS, sum(full.header.rows)):
            builds_on = full.header.summary.chain
    sections = []
    for number, (codec, changes) in enumerate(zip(CODECS.values(), tables, strict=True)):
        rows = merge_rows(older.sections[number].all_rows() if older else b"", changes, codec)
        if full and builds_on is None:
            rows = merge_rows(full.sections[number].all_rows(), split_rows(rows, codec), codec)
        sections.append((rows, codec))
    receipts, copies, epochs = (len(rows) // codec.row_bytes for rows, codec in sections)
    chunks = [encode_line(_Header(1, builds_on, (receipts, copies, epochs), state.summary()))]
    for rows, codec in sections:
        chunks.append(paginate(rows, codec, _salt(chunks[0]), sum(map(len, chunks))))
    path = layout.recent if builds_on else layout.checkpoint
    replace_file(disk, path, chunks, folder_access.masked(FILE_BITS), durably=False)


def _open(disk: Disk, path: Path) -> _File | None:
    try:
        line = next(read_lines(disk, path, 0), b"")
        header = decode_line(line, _HEADER)
    except (OSError, Malformed):
        return None
    sections, offset = [], len(line)
    for codec, count in zip(CODECS.values(), header.rows, strict=True):
        sections.append(Section(disk, path, offset, count, codec, _salt(line)))
        offset = sections[-1].end
    return _File(header, sections)


def _salt(header_line: bytes) -> int:
    return zlib.crc32(header_line)
