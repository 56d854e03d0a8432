"""A saved state, so that opening a store does not replay its whole journal.

`checkpoint` holds every row as of some signed head, and is rewritten seldom. `checkpoint.recent`
holds the rows that have changed since, and is rewritten often, so that the cost of keeping up does
not grow with history. Only the recent file may stand after unsigned transactions.

Neither is ever synced or trusted. Whatever fails a checksum, or does not match the journal's head,
is ignored.
"""

import struct
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec

from ..common.exact import exact_id
from ..common.types import Count, Strict
from ..core.hashed_table import NODE_BYTES, HashedTable, SavedTree
from ..core.head_members import with_state
from ..core.records import FIRST_CHAIN, Malformed, decode_line, encode_line
from ..core.rows import Shape, merge_rows, split_rows
from ..core.state import BOOKMARK_BYTES, COUNTER_ROWS, RECEIPT_ROWS, EpochEntry, State, Summary
from ..core.table import StaleIndex, Table
from .disk import Access, Disk
from .durable import replace_file
from .index import Index, Section, paginate
from .journal import Journal, read_lines
from .layout import FILE_BITS, Layout

EVERY_TRANSACTIONS = 16
EVERY_UNSIGNED_TRANSACTIONS = 32
_MOST_RECENT_ROWS = 1_500

_COPY_KEY, _EPOCH = struct.Struct(">QI"), struct.Struct(">QqQ")
# The sections of a file, in order.
_SHAPES = (
    RECEIPT_ROWS.shape,
    Shape(1, NODE_BYTES),
    COUNTER_ROWS.shape,
    Shape(1, NODE_BYTES),
    Shape(_COPY_KEY.size, 8),
    Shape(8, _EPOCH.size),
    Shape(BOOKMARK_BYTES, 8),
)


class _Header(Strict, frozen=True, tag_field="record", tag="checkpoint"):
    layout: Literal[3]
    builds_on: str | None  # For the recent file, the full one's chain value, or the first of all.
    rows: tuple[Count, Count, Count, Count, Count, Count, Count]
    receipts_root: bytes
    counters_root: bytes
    summary: Summary


class _File(NamedTuple):
    header: _Header
    sections: list[Section]


class Checkpoint(NamedTuple):
    """A state whose tables are read from these files, newest first, as they are needed."""

    state: State
    files: list[_File]


class _SavedRows(NamedTuple):
    """The base of a plain Table."""

    rows: Index
    pack_key: Callable[[Any], bytes]
    unpack: Callable[[bytes], Any]

    def get(self, key: Any) -> Any:
        """Return the value of a key, or None."""
        packed = self.pack_key(key)
        row = self.rows.rows_between(packed, packed)
        return self.unpack(row[len(packed) :]) if row else None


_HEADER = msgspec.json.Decoder(_Header)


def load_checkpoints(disk: Disk, layout: Layout) -> Iterator[Checkpoint]:
    """Yield each state that the two files can give, the latest first."""
    full, recent = _open(disk, layout.checkpoint), _open(disk, layout.recent)
    choices = [[full]] if full and full.header.builds_on is None else []
    if recent and recent.header.builds_on == FIRST_CHAIN:
        choices.append([recent])
    elif recent and full and choices and recent.header.builds_on == full.header.summary.chain:
        choices.append([recent, full])
    for files in sorted(choices, key=lambda files: -files[0].header.summary.length):
        yield Checkpoint(_state_in(files), files)


def is_signed_for(state: State, journal: Journal) -> bool:
    """Hold a checkpoint's state against its head in the journal, and raise StaleIndex if wrong.

    Returns whether the head covers all of it. That takes format 2, and no later transaction.
    """
    try:
        transaction = journal.transaction_at(state.head_offset)
        is_policy_whole = state.params is None or exact_id(state.params) == state.policy_id
    except (Malformed, FileNotFoundError, ValueError, OverflowError):
        raise StaleIndex from None
    head = transaction.commit
    agrees = is_policy_whole and (head.state, head.ledger_key) == (state.active, state.ledger_key)
    if head.state_id:
        agrees &= head.policy_id == state.policy_id
        agrees &= (state.params is None) == (state.policy_id is None)
    is_at_head = bool(head.state_id) and transaction.end == state.length
    if not agrees or (is_at_head and with_state(head, state) != head):
        raise StaleIndex
    return is_at_head


def is_due(state: State, base: Checkpoint | None) -> bool:
    """Say whether enough has been replayed on top of `base` to be worth saving."""
    replayed = state.transaction_count - (base.state.transaction_count if base else 0)
    return replayed >= (EVERY_UNSIGNED_TRANSACTIONS if state.unsigned_count else EVERY_TRANSACTIONS)


def save_checkpoint(
    disk: Disk, layout: Layout, state: State, base: Checkpoint | None, folder_access: Access
) -> None:
    """Write a state that was replayed from `base`, as the recent file or as a new full one."""
    files = base.files if base else []
    full = next((file for file in files if file.header.builds_on is None), None)
    recent = next((file for file in files if file is not full), None)
    changes = _changed_rows(state)
    recent_rows = sum(map(len, changes)) + (sum(recent.header.rows) if recent else 0)
    is_small = full is not None and recent_rows < min(_MOST_RECENT_ROWS, sum(full.header.rows))
    builds_on = None
    if is_small or state.unsigned_count:
        builds_on = full.header.summary.chain if full else FIRST_CHAIN
    sections = []
    for number, shape in enumerate(_SHAPES):
        older = recent.sections[number].all_rows() if recent else b""
        rows = merge_rows(older, changes[number], shape)
        if full and builds_on is None:
            rows = merge_rows(full.sections[number].all_rows(), split_rows(rows, shape), shape)
        sections.append((rows, shape))
    counts: Any = tuple(len(rows) // shape.row_bytes for rows, shape in sections)
    roots = state.receipts.root, state.counters.root
    chunks = [encode_line(_Header(3, builds_on, counts, *roots, state.summary()))]
    for rows, shape in sections:
        chunks.append(paginate(rows, shape, _salt(chunks[0]), sum(map(len, chunks))))
    path = layout.recent if builds_on else layout.checkpoint
    replace_file(disk, path, chunks, folder_access.masked(FILE_BITS), durably=False)


def _changed_rows(state: State) -> list[dict[bytes, bytes]]:
    copies, epochs = state.copies.changes().items(), state.epochs.changes().items()
    return [
        state.receipts.changed_rows(),
        state.receipts.changed_nodes(),
        state.counters.changed_rows(),
        state.counters.changed_nodes(),
        {_COPY_KEY.pack(*key): offset.to_bytes(8) for key, offset in copies},
        {epoch.to_bytes(8): _EPOCH.pack(*entry) for epoch, entry in epochs},
        {key: ordinal.to_bytes(8) for key, ordinal in state.bookmarks.changes().items()},
    ]


def _state_in(files: list[_File]) -> State:
    header = files[0].header
    indexes = map(Index, zip(*(file.sections for file in files), strict=True))
    receipts, receipt_nodes, counters, counter_nodes, copies, epochs, bookmarks = indexes
    return State(
        **msgspec.structs.asdict(header.summary),
        receipts=HashedTable(
            RECEIPT_ROWS, SavedTree(receipts, receipt_nodes, header.receipts_root)
        ),
        counters=HashedTable(
            COUNTER_ROWS, SavedTree(counters, counter_nodes, header.counters_root)
        ),
        copies=Table(_SavedRows(copies, lambda key: _COPY_KEY.pack(*key), int.from_bytes)),
        epochs=Table(_SavedRows(epochs, lambda epoch: epoch.to_bytes(8), _unpack_epoch)),
        bookmarks=Table(_SavedRows(bookmarks, bytes, int.from_bytes)),
    )


def _unpack_epoch(value: bytes) -> EpochEntry:
    return EpochEntry(*_EPOCH.unpack(value))


def _open(disk: Disk, path: Path) -> _File | None:
    try:
        line = next(read_lines(disk, path, 0), b"")
        header = decode_line(line, _HEADER)
    except (OSError, Malformed):
        return None
    sections, offset = [], len(line)
    for shape, count in zip(_SHAPES, header.rows, strict=True):
        sections.append(Section(disk, path, offset, count, shape, _salt(line)))
        offset = sections[-1].end
    return _File(header, sections)


def _salt(header_line: bytes) -> int:
    return zlib.crc32(header_line)
