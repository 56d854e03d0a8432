"""Rows of one width, joined in order of key, so that many can be searched without unpacking."""

from bisect import bisect_left
from collections.abc import Mapping
from typing import NamedTuple


class Shape(NamedTuple):
    """The sizes of one table's keys and values. Keys sort as their bytes do."""

    key_bytes: int
    value_bytes: int

    @property
    def row_bytes(self) -> int:
        """Return the size of a key with its value."""
        return self.key_bytes + self.value_bytes


def place_of(rows: bytes, key: bytes, shape: Shape) -> int:
    """Return the offset of the first row whose key is not below this one."""
    size, width = shape.key_bytes, shape.row_bytes
    return width * bisect_left(range(0, len(rows), width), key, key=lambda at: rows[at : at + size])


def value_in(rows: bytes, key: bytes, shape: Shape) -> bytes | None:
    """Return a key's value, or None."""
    at = rows.find(key)
    while at > 0 and at % shape.row_bytes:  # Those bytes are only part of another row.
        at = rows.find(key, at + 1)
    return None if at < 0 else rows[at + shape.key_bytes : at + shape.row_bytes]


def merge_rows(rows: bytes, changes: Mapping[bytes, bytes], shape: Shape) -> bytes:
    """Splice a few rows into many."""
    parts, taken = [], 0
    for key in sorted(changes):
        at = place_of(rows, key, shape)
        parts += [rows[taken:at], key, changes[key]]
        taken = at + shape.row_bytes if rows.startswith(key, at) else at
    return b"".join([*parts, rows[taken:]])


def split_rows(rows: bytes, shape: Shape) -> dict[bytes, bytes]:
    """Turn joined rows into values by key."""
    size, width = shape.key_bytes, shape.row_bytes
    return {rows[at : at + size]: rows[at + size : at + width] for at in range(0, len(rows), width)}
