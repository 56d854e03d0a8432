"""Sorted rows of fixed width in a file, checksummed by page so that a lookup reads only a few."""

import zlib
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

from ..core.table import StaleIndex
from .disk import Disk

_PAGE_BYTES = 4096
_CHECKSUM_BYTES = 4


class Shape(NamedTuple):
    """The sizes of one table's keys and values. Keys sort as their bytes do."""

    key_bytes: int
    value_bytes: int

    @property
    def row_bytes(self) -> int:
        """Return the size of a key with its value."""
        return self.key_bytes + self.value_bytes

    @property
    def page_rows(self) -> int:
        """Return how many rows share one checksum."""
        return max(1, _PAGE_BYTES // self.row_bytes)


class Section:
    """One table's rows in one file. `salt` ties each page to its file's header and its place."""

    def __init__(
        self, disk: Disk, path: Path, offset: int, count: int, shape: Shape, salt: int
    ) -> None:
        self._disk, self._path, self._offset, self._salt = disk, path, offset, salt
        self.count, self.shape = count, shape
        self._pages: dict[int, bytes] = {}
        self._page_count = -(-count // shape.page_rows)
        self._stride = shape.page_rows * shape.row_bytes + _CHECKSUM_BYTES
        self.end = offset + count * shape.row_bytes + self._page_count * _CHECKSUM_BYTES

    def rows_from(self, key: bytes) -> Iterator[bytes]:
        """Read the rows in order, from the first whose key is not below this one."""
        return map(self._row, range(bisect_left(range(self.count), key, key=self._row), self.count))

    def all_rows(self) -> bytes:
        """Read and check every row, joined."""
        data = self._read(self._offset, self.end)
        starts = range(0, self._page_count * self._stride, self._stride)
        return b"".join(self._check(data[s : s + self._stride], self._offset + s) for s in starts)

    def _row(self, number: int) -> bytes:
        page, row = divmod(number, self.shape.page_rows)
        if page not in self._pages:
            start = self._offset + page * self._stride
            data = self._read(start, min(start + self._stride, self.end))
            self._pages[page] = self._check(data, start)
        width = self.shape.row_bytes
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
    """One table's rows in a checkpoint: its sections, newest first."""

    def __init__(self, sections: Sequence[Section]) -> None:
        self._sections = sections

    def rows_between(self, lowest: bytes, highest: bytes) -> dict[bytes, bytes]:
        """Return the rows whose keys lie in this range, both ends included."""
        size, rows = len(lowest), {}
        for section in reversed(self._sections):
            for row in takewhile(lambda row: row[:size] <= highest, section.rows_from(lowest)):
                rows[row[:size]] = row[size:]
        return rows


def merge_rows(rows: bytes, changes: Mapping[bytes, bytes], shape: Shape) -> bytes:
    """Splice a few rows into many without unpacking the many."""
    width, size = shape.row_bytes, shape.key_bytes
    starts = range(0, len(rows), width)
    parts, taken = [], 0
    for key in sorted(changes):
        at = width * bisect_left(starts, key, taken // width, key=lambda s: rows[s : s + size])
        parts += [rows[taken:at], key, changes[key]]
        taken = at + width if rows[at : at + size] == key else at
    return b"".join([*parts, rows[taken:]])


def split_rows(rows: bytes, shape: Shape) -> dict[bytes, bytes]:
    """Turn joined rows into values by key."""
    width, size = shape.row_bytes, shape.key_bytes
    return {rows[s : s + size]: rows[s + size : s + width] for s in range(0, len(rows), width)}


def paginate(rows: bytes, shape: Shape, salt: int, offset: int) -> bytes:
    """Cut joined rows into pages, each with its checksum, to be written at `offset`."""
    parts, size = [], shape.page_rows * shape.row_bytes
    for start in range(0, len(rows), size):
        page = rows[start : start + size]
        parts += [page, _checksum(page, salt, offset)]
        offset += len(page) + _CHECKSUM_BYTES
    return b"".join(parts)


def _checksum(rows: bytes, salt: int, offset: int) -> bytes:
    return zlib.crc32(rows, zlib.crc32(offset.to_bytes(8), salt)).to_bytes(_CHECKSUM_BYTES)
