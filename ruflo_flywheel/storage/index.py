"""Sorted rows of fixed width in a file, checksummed by page so that a lookup reads only a few."""

import struct
import zlib
from bisect import bisect_left
from collections.abc import Callable, Iterator, Mapping, Sequence
from heapq import merge
from pathlib import Path
from typing import Any, NamedTuple, get_args

from ..core.state import EpochEntry, ReceiptEntry, ReceiptStatus
from .disk import Disk

_PAGE_ROWS = 64
_CHECKSUM_BYTES = 4


class StaleIndex(Exception):
    """The checkpoint was replaced or damaged. The store starts again from something sounder."""


class Codec(NamedTuple):
    """The bytes of one table's rows. Keys sort as their bytes do."""

    key_bytes: int
    value: struct.Struct
    pack_key: Callable[[Any], bytes]
    unpack_key: Callable[[bytes], Any]
    to_fields: Callable[[Any], Sequence[Any]]
    from_fields: Callable[..., Any]

    @property
    def row_bytes(self) -> int:
        return self.key_bytes + self.value.size

    def rows(self, changes: Mapping[Any, Any]) -> dict[bytes, bytes]:
        return {self.pack_key(k): self.value.pack(*self.to_fields(v)) for k, v in changes.items()}


_STATUSES = get_args(ReceiptStatus)
_PAIR = struct.Struct(">QI")


def _receipt_fields(entry: ReceiptEntry) -> Sequence[Any]:
    *numbers, status, test_index, promoted_at, serving_epoch, transaction_id = entry
    closing = test_index, promoted_at, serving_epoch, transaction_id.encode()
    return *numbers, _STATUSES.index(status), *closing


def _receipt_entry(*fields: Any) -> ReceiptEntry:
    *numbers, status, test_index, promoted_at, serving_epoch, transaction_id = fields
    closing = test_index, promoted_at, serving_epoch, transaction_id.rstrip(b"\0").decode()
    return ReceiptEntry._make((*numbers, _STATUSES[status], *closing))


CODECS = {
    "receipts": Codec(
        32,
        struct.Struct(">QQ??IBQQQ36s"),
        lambda receipt_id: bytes.fromhex(receipt_id.removeprefix("sha256:")),
        lambda key: "sha256:" + key.hex(),
        _receipt_fields,
        _receipt_entry,
    ),
    "copies": Codec(
        _PAIR.size, struct.Struct(">Q"), lambda k: _PAIR.pack(*k), _PAIR.unpack, lambda v: [v], int
    ),
    "epochs": Codec(
        8, struct.Struct(">Qq"), lambda k: k.to_bytes(8), int.from_bytes, tuple, EpochEntry
    ),
}


class Section:
    """One table's rows in one file. `salt` ties each page to its file's header and its place."""

    def __init__(
        self, disk: Disk, path: Path, offset: int, count: int, codec: Codec, salt: int
    ) -> None:
        self._disk, self._path, self._offset, self._salt = disk, path, offset, salt
        self.count, self.codec = count, codec
        self._pages: dict[int, bytes] = {}
        self._page_count = -(-count // _PAGE_ROWS)
        self._stride = _PAGE_ROWS * codec.row_bytes + _CHECKSUM_BYTES
        self.end = offset + count * codec.row_bytes + self._page_count * _CHECKSUM_BYTES

    def rows_from(self, key: bytes) -> Iterator[bytes]:
        return map(self._row, range(bisect_left(range(self.count), key, key=self._row), self.count))

    def all_rows(self) -> bytes:
        data = self._read(self._offset, self.end)
        starts = range(0, self._page_count * self._stride, self._stride)
        return b"".join(self._check(data[s : s + self._stride], self._offset + s) for s in starts)

    def _row(self, number: int) -> bytes:
        page, row = divmod(number, _PAGE_ROWS)
        if page not in self._pages:
            start = self._offset + page * self._stride
            data = self._read(start, min(start + self._stride, self.end))
            self._pages[page] = self._check(data, start)
        width = self.codec.row_bytes
        return self._pages[page][row * width : (row + 1) * width]

    def _read(self, start: int, end: int) -> bytes:
        try:
            data = self._disk.read(self._path, start, end - start)
        except OSError:
            raise StaleIndex from None
        if len(data) != end - start:
            raise StaleIndex
        return data

    def _check(self, page: bytes, offset: int) -> bytes:
        rows = page[:-_CHECKSUM_BYTES]
        if page[-_CHECKSUM_BYTES:] != _checksum(rows, self._salt, offset):
            raise StaleIndex
        return rows


class Index:
    """A table's base: its sections, newest first."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self.sections = sections
        self._codec = sections[0].codec

    def get(self, key: Any) -> Any:
        packed = self._codec.pack_key(key)
        for section in self.sections:
            row = next(section.rows_from(packed), b"")
            if row.startswith(packed):
                return self._codec.from_fields(*self._codec.value.unpack(row[len(packed) :]))
        return None

    def keys_from(self, key: Any) -> Iterator[Any]:
        rows = merge(*(section.rows_from(self._codec.pack_key(key)) for section in self.sections))
        return (self._codec.unpack_key(row[: self._codec.key_bytes]) for row in rows)


def merge_rows(rows: bytes, changes: Mapping[bytes, bytes], codec: Codec) -> bytes:
    """Splice a few rows into many without unpacking the many."""
    width, size = codec.row_bytes, codec.key_bytes
    starts = range(0, len(rows), width)
    parts, taken = [], 0
    for key in sorted(changes):
        at = width * bisect_left(starts, key, taken // width, key=lambda s: rows[s : s + size])
        parts += [rows[taken:at], key, changes[key]]
        taken = at + width if rows[at : at + size] == key else at
    return b"".join([*parts, rows[taken:]])


def split_rows(rows: bytes, codec: Codec) -> dict[bytes, bytes]:
    width, size = codec.row_bytes, codec.key_bytes
    return {rows[s : s + size]: rows[s + size : s + width] for s in range(0, len(rows), width)}


def paginate(rows: bytes, codec: Codec, salt: int, offset: int) -> bytes:
    parts, size = [], _PAGE_ROWS * codec.row_bytes
    for start in range(0, len(rows), size):
        page = rows[start : start + size]
        parts += [page, _checksum(page, salt, offset)]
        offset += len(page) + _CHECKSUM_BYTES
    return b"".join(parts)


def _checksum(rows: bytes, salt: int, offset: int) -> bytes:
    return zlib.crc32(rows, zlib.crc32(offset.to_bytes(8), salt)).to_bytes(_CHECKSUM_BYTES)
