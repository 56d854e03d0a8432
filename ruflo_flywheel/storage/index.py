"""Sorted rows of fixed width in a file, checksummed by page so that a lookup reads only a few."""

import zlib
from collections.abc import Sequence
from pathlib import Path

from ..core.rows import Shape, merge_rows, place_of, split_rows
from ..core.table import StaleIndex
from .disk import Disk

_PAGE_BYTES = 4096
_CHECKSUM_BYTES = 4
_GUESSES = 4  # After so many, a search halves what is left, in case the keys are spread unevenly.


class Section:
    """One table's rows in one file. `salt` ties each page to its file's header and its place."""

    def __init__(
        self, disk: Disk, path: Path, offset: int, count: int, shape: Shape, salt: int
    ) -> None:
        self._disk, self._path, self._offset, self._salt = disk, path, offset, salt
        self.count, self.shape = count, shape
        self._pages: dict[int, bytes] = {}
        self._page_count = -(-count // _page_rows(shape))
        self._stride = _page_rows(shape) * shape.row_bytes + _CHECKSUM_BYTES
        self.end = offset + count * shape.row_bytes + self._page_count * _CHECKSUM_BYTES

    def rows_between(self, lowest: bytes, highest: bytes) -> bytes:
        """Read the rows whose keys lie in this range, both ends included."""
        if not self.count:
            return b""
        number = self._page_for(lowest)
        rows = self._page(number)
        while self._last_key(number) < highest and number + 1 < self._page_count:
            number += 1
            rows += self._page(number)
        start, stop = (place_of(rows, key, self.shape) for key in (lowest, highest + b"\0"))
        return rows[start:stop]

    def all_rows(self) -> bytes:
        """Read and check every row, joined."""
        data = self._read(self._offset, self.end)
        starts = range(0, self._page_count * self._stride, self._stride)
        return b"".join(self._check(data[s : s + self._stride], self._offset + s) for s in starts)

    def _page_for(self, key: bytes) -> int:
        """Find the page where a key would be. Keys are hashes or counts, so guesses come close."""
        wanted, first, last = int.from_bytes(key), 0, self._page_count - 1
        below, above = 0, int.from_bytes(self._last_key(last))
        guesses = 0
        while first < last and wanted <= above:
            pages, guesses = last - first + 1, guesses + 1
            ahead = pages * (wanted - below) // (above - below + 1)
            number = first + (ahead if guesses <= _GUESSES else pages // 2)
            starts = int.from_bytes(self._page(number)[: len(key)])
            ends = int.from_bytes(self._last_key(number))
            if wanted < starts:
                last, above = max(first, number - 1), starts
            elif wanted > ends:
                first, below = number + 1, ends
            else:
                return number
        return last

    def _last_key(self, number: int) -> bytes:
        return self._page(number)[-self.shape.row_bytes :][: self.shape.key_bytes]

    def _page(self, number: int) -> bytes:
        if number not in self._pages:
            start = self._offset + number * self._stride
            data = self._read(start, min(start + self._stride, self.end))
            self._pages[number] = self._check(data, start)
        return self._pages[number]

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

    def rows_between(self, lowest: bytes, highest: bytes) -> bytes:
        """Read the rows whose keys lie in this range, both ends included."""
        rows = b""
        for section in self._sections:
            newer = split_rows(rows, section.shape)
            rows = merge_rows(section.rows_between(lowest, highest), newer, section.shape)
            if rows and lowest == highest:
                break
        return rows


def paginate(rows: bytes, shape: Shape, salt: int, offset: int) -> bytes:
    """Cut joined rows into pages, each with its checksum, to be written at `offset`."""
    parts, size = [], _page_rows(shape) * shape.row_bytes
    for start in range(0, len(rows), size):
        page = rows[start : start + size]
        parts += [page, _checksum(page, salt, offset)]
        offset += len(page) + _CHECKSUM_BYTES
    return b"".join(parts)


def _page_rows(shape: Shape) -> int:
    """Count the rows that share one checksum."""
    return max(1, _PAGE_BYTES // shape.row_bytes)


def _checksum(rows: bytes, salt: int, offset: int) -> bytes:
    return zlib.crc32(rows, zlib.crc32(offset.to_bytes(8), salt)).to_bytes(_CHECKSUM_BYTES)
