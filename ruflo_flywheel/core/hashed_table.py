"""An immutable map under a tree of hashes, so that one signed root vouches for every row.

A key is a content ID. Its first 12 bits choose one of 4,096 buckets, and 64 buckets make a group:

    root  = SHA-256(top)
    top   = the hashes of the 64 groups, joined
    group = the hashes of its 64 buckets, joined
    a bucket's hash = SHA-256 of its rows, in order of key

A bucket or a group with no rows has 32 zero bytes for its hash. A writer checks a row from the
checkpoint, or that there is none, by hashing one bucket, however long the history is.
"""

from collections.abc import Callable
from functools import lru_cache
from hashlib import sha256
from typing import Generic, NamedTuple, Protocol, Self, TypeVar

from .rows import Shape, merge_rows, split_rows, value_in
from .table import StaleIndex, Table

V = TypeVar("V")

KEY_BYTES = 32
_FAN_OUT = 64
_NO_HASH = bytes(32)
_EMPTY_NODE = _NO_HASH * _FAN_OUT
NODE_BYTES = len(_EMPTY_NODE)
_TOP = _FAN_OUT  # Nodes 0 to 63 are the groups.
_NO_BUCKETS: Table[int, bytes] = Table()


class RowFormat(NamedTuple, Generic[V]):
    """The bytes of a table's values, which all have one size."""

    shape: Shape
    pack: Callable[[V], bytes]
    unpack: Callable[[bytes], V]


class RowSource(Protocol):
    """Rows that are kept in a checkpoint."""

    def rows_between(self, lowest: bytes, highest: bytes) -> bytes:
        """Return the rows whose keys lie in this range, both ends included, joined."""


class SavedTree:
    """A table as a checkpoint holds it. Whatever does not hash to `root` raises StaleIndex."""

    def __init__(self, rows: RowSource, nodes: RowSource, root: bytes) -> None:
        self._row_source, self._node_source, self.root = rows, nodes, root
        self._nodes: dict[int, bytes] = {}
        self._buckets: dict[int, bytes] = {}

    def node(self, number: int) -> bytes:
        """Read a group, or the top, and check it."""
        if number not in self._nodes:
            expected = self.root if number == _TOP else _slot(self.node(_TOP), number)
            key = bytes([number])
            node = self._node_source.rows_between(key, key)[1:] or _EMPTY_NODE
            if _hash_node(node) != expected:
                raise StaleIndex
            self._nodes[number] = node
        return self._nodes[number]

    def bucket(self, number: int) -> bytes:
        """Read a bucket's rows, and check them."""
        if number not in self._buckets:
            group, place = divmod(number, _FAN_OUT)
            expected, rows = _slot(self.node(group), place), b""
            if expected != _NO_HASH:
                lowest = (number << 4).to_bytes(2).ljust(KEY_BYTES, b"\0")
                highest = (number << 4 | 0xF).to_bytes(2).ljust(KEY_BYTES, b"\xff")
                rows = self._row_source.rows_between(lowest, highest)
                if _hash_rows(rows) != expected:
                    raise StaleIndex
            self._buckets[number] = rows
        return self._buckets[number]


class HashedTable(Generic[V]):
    """Values by content ID. `put` returns a new table, and leaves this one as it is."""

    __slots__ = ("_buckets", "_format", "_nodes", "_saved", "root")

    def __init__(self, row_format: RowFormat[V], saved: SavedTree | None = None) -> None:
        self._format, self._saved = row_format, saved
        # What differs from the checkpoint. There are at most 65 nodes, so `put` copies them.
        self._buckets: Table[int, bytes] = _NO_BUCKETS
        self._nodes: dict[int, bytes] = {}
        self.root = saved.root if saved else _NO_HASH

    def get(self, content_id: str) -> V | None:
        """Return the value of an ID, or None."""
        key, number = _locate(content_id)
        row = value_in(self._bucket(number), key, self._format.shape)
        return None if row is None else self._format.unpack(row)

    def put(self, content_id: str, value: V) -> Self:
        """Return a table in which an ID has this value."""
        key, number = _locate(content_id)
        group, place = divmod(number, _FAN_OUT)
        rows = merge_rows(self._bucket(number), {key: self._format.pack(value)}, self._format.shape)
        node = _with_slot(self._node(group), place, _hash_rows(rows))
        top = _with_slot(self._node(_TOP), group, _hash_node(node))
        after = type(self)(self._format, self._saved)
        after._buckets = self._buckets.put(number, rows)
        after._nodes = self._nodes | {group: node, _TOP: top}
        after.root = _hash_node(top)
        return after

    def path_to(self, content_id: str) -> tuple[bytes, bytes, bytes]:
        """Return the rows of an ID's bucket, its group and the top, for `value_on_path`."""
        _, number = _locate(content_id)
        return self._bucket(number), self._node(number // _FAN_OUT), self._node(_TOP)

    def ids_starting_with(self, prefix: str) -> list[str]:
        """List the IDs with a prefix, which must have at least four hex digits."""
        _, number = _locate(prefix[: len("sha256:") + 4])
        keys = split_rows(self._bucket(number), self._format.shape)
        return [each for each in map(_content_id, keys) if each.startswith(prefix)]

    def changes(self) -> dict[str, V]:
        """Return the values that the checkpoint lacks, which with no checkpoint are all."""
        return {_content_id(k): self._format.unpack(v) for k, v in self.changed_rows().items()}

    def changed_rows(self) -> dict[bytes, bytes]:
        """Return the rows that the checkpoint lacks, as bytes."""
        changed, shape = dict[bytes, bytes](), self._format.shape
        for number, rows in self._buckets.changes().items():
            saved = split_rows(self._saved.bucket(number), shape) if self._saved else {}
            changed |= {k: v for k, v in split_rows(rows, shape).items() if saved.get(k) != v}
        return changed

    def changed_nodes(self) -> dict[bytes, bytes]:
        """Return the groups, and the top, that the checkpoint lacks, by keys of one byte."""
        return {bytes([number]): node for number, node in self._nodes.items()}

    def _bucket(self, number: int) -> bytes:
        return self._buckets.get(number) or (self._saved.bucket(number) if self._saved else b"")

    def _node(self, number: int) -> bytes:
        return self._nodes.get(number) or (self._saved.node(number) if self._saved else _EMPTY_NODE)


def value_on_path(
    row_format: RowFormat[V], root: bytes, content_id: str, rows: bytes, group: bytes, top: bytes
) -> V | None:
    """Return an ID's value, or None if it has none. Raises ValueError unless `root` vouches."""
    (key, number), shape = _locate(content_id), row_format.shape
    in_top, in_group = divmod(number, _FAN_OUT)
    hashes = _hash_node(top), _hash_node(group), _hash_rows(rows)
    if hashes != (root, _slot(top, in_top), _slot(group, in_group)) or len(rows) % shape.row_bytes:
        raise ValueError("The path does not lead to the root.")
    row = value_in(rows, key, shape)
    return None if row is None else row_format.unpack(row)


@lru_cache(maxsize=32)
def _locate(content_id: str) -> tuple[bytes, int]:
    """Return an ID's key, and the number of its bucket."""
    key = bytes.fromhex(content_id.removeprefix("sha256:"))
    return key, int.from_bytes(key[:2]) >> 4


def _content_id(key: bytes) -> str:
    return "sha256:" + key.hex()


def _hash_rows(rows: bytes) -> bytes:
    return sha256(rows).digest() if rows else _NO_HASH


def _hash_node(node: bytes) -> bytes:
    return _NO_HASH if node == _EMPTY_NODE else sha256(node).digest()


def _slot(node: bytes, place: int) -> bytes:
    return node[32 * place : 32 * (place + 1)]


def _with_slot(node: bytes, place: int, digest: bytes) -> bytes:
    return node[: 32 * place] + digest + node[32 * (place + 1) :]
