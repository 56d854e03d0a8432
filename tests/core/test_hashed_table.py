"""The root of a hashed table vouches for each row, and for each row that is absent."""

from functools import reduce
from hashlib import sha256
from typing import NamedTuple

import pytest

from ruflo_flywheel.core.hashed_table import HashedTable, SavedTree, value_on_path
from ruflo_flywheel.core.state import COUNTER_ROWS
from ruflo_flywheel.core.table import StaleIndex


def id_of(start, rest="0"):
    return f"sha256:{start.ljust(64, rest)}"


def key_of(content_id):
    return bytes.fromhex(content_id[-64:])


# The ends of one bucket, the next bucket, the next group, and the last bucket of all.
IDS = [id_of("041"), id_of("0417"), id_of("041", "f"), id_of("042"), id_of("08"), id_of("", "f")]
ABSENT = [id_of("0415"), id_of("043"), id_of("9")]  # From a bucket, a group and the top.
ROWS = {content_id: 256 + number for number, content_id in enumerate(IDS)}
TABLE = reduce(lambda table, row: table.put(*row), ROWS.items(), HashedTable(COUNTER_ROWS))


class Kept(NamedTuple):
    rows: dict

    def rows_between(self, lowest, highest):
        rows = sorted(self.rows.items())
        return b"".join(key + value for key, value in rows if lowest <= key <= highest)


def saved(rows=None, nodes=None):
    rows, nodes = TABLE.changed_rows() | (rows or {}), TABLE.changed_nodes() | (nodes or {})
    return HashedTable(COUNTER_ROWS, SavedTree(Kept(rows), Kept(nodes), TABLE.root))


def test_the_root_is_the_hash_of_64_groups_of_64_buckets():
    def hashed(parts):
        return sha256(b"".join(parts)).digest() if any(map(any, parts)) else bytes(32)

    buckets = [[] for _ in range(4096)]
    for content_id, value in sorted(ROWS.items()):
        buckets[int(content_id[-64:-61], 16)].append(key_of(content_id) + value.to_bytes(8))
    groups = [hashed([*map(hashed, buckets[at : at + 64])]) for at in range(0, 4096, 64)]
    assert TABLE.root == hashed(groups)


def test_a_saved_table_has_the_same_rows_and_counts_only_new_ones_as_changes():
    table = saved()
    assert [*map(table.get, IDS + ABSENT)] == [*map(ROWS.get, IDS + ABSENT)]
    assert table.ids_starting_with("sha256:0417") == [IDS[1]]
    after = table.put(ABSENT[0], 7).put(IDS[0], 8)
    assert after.changes() == {ABSENT[0]: 7, IDS[0]: 8}
    assert after.root == TABLE.put(IDS[0], 8).put(ABSENT[0], 7).root


@pytest.mark.parametrize(
    "damage",
    [
        {"rows": {key_of(IDS[1]): bytes(8)}},
        {"rows": {key_of(ABSENT[0]): bytes(8)}},
        {"nodes": {bytes([1]): bytes(2048)}},
        {"nodes": {bytes([64]): bytes(2048)}},
    ],
)
def test_a_saved_table_that_was_changed_is_stale(damage):
    with pytest.raises(StaleIndex):
        saved(**damage).get(IDS[0])


@pytest.mark.parametrize("content_id", IDS + ABSENT)
def test_a_path_shows_a_value_or_that_there_is_none(content_id):
    path = TABLE.path_to(content_id)
    assert value_on_path(COUNTER_ROWS, TABLE.root, content_id, *path) == ROWS.get(content_id)


@pytest.mark.parametrize("parts", [1, 2, 3])
def test_a_path_with_parts_from_another_table_shows_nothing(parts):
    path = TABLE.put(IDS[0], 9).path_to(IDS[0])[:parts] + TABLE.path_to(IDS[0])[parts:]
    with pytest.raises(ValueError, match="does not lead to the root"):
        value_on_path(COUNTER_ROWS, TABLE.root, IDS[0], *path)


def test_a_key_whose_bytes_lie_across_other_rows_is_not_found_there():
    first, second = id_of("041"), id_of("0417")
    across = f"sha256:0410{'0' * 12}{second[7:55]}"  # The first's value, and the second's start.
    table = HashedTable(COUNTER_ROWS).put(first, 0x0410 << 48).put(second, 1)
    assert key_of(across) in table.path_to(across)[0]
    assert table.get(across) is None
    assert table.put(across, 2).get(across) == 2
