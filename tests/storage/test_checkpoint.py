"""The checkpoint and its index: flat in history, and never a reason for another answer."""

import functools
import itertools
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from faultsuite.selftest.families.damage import CHECKPOINT, RECENT
from faultsuite.selftest.stage.fixtures import key, policy
from faultsuite.selftest.stage.world import ORDER, POINTER, simulated
from ruflo_flywheel import (
    StoreDamaged,
)
from ruflo_flywheel.core.replay import EMPTY
from ruflo_flywheel.core.rows import Shape, merge_rows, split_rows
from ruflo_flywheel.core.state import Trust
from ruflo_flywheel.core.table import StaleIndex, Table
from ruflo_flywheel.storage import checkpoint
from ruflo_flywheel.storage.disk import Access
from ruflo_flywheel.storage.index import Index, Section, paginate
from tests.support.disks import calls_during, failing
from tests.support.journals import served, transactions
from tests.support.refusals import refused


def packed(rows):
    return {key.to_bytes(8): value.to_bytes(8) for key, value in rows.items()}


@pytest.fixture(scope="module")
def long_histories():
    """Stores of 40 and of 360 promotions, each as far past its last checkpoint."""
    world, found = simulated().create(), []
    ids = [world.advance(1, wins=45)]
    for number in range(2, 361):
        ids.append(world.advance(number, wins=45))
        if number in (40, 360):
            found.append((world.image(), ids[:]))
    return found


@pytest.mark.parametrize(
    "job",
    [
        lambda w, ids: w.flywheel.status(),
        lambda w, ids: (w.flywheel.history(3), w.flywheel.receipts(3)),
        lambda w, ids: w.promote(ids[0][:20]),
        lambda w, ids: w.advance(999, wins=45),
    ],
    ids=["status", "listings", "an old promotion", "a new promotion"],
)
def test_what_is_read_does_not_grow_with_history(long_histories, job):
    def bytes_read(image, ids):
        world = simulated(image, stream=1)
        calls = calls_during(world, lambda: job(world, ids))
        return sum(len(result) for call, result in calls if str(call) == "read journal")

    short, long = (bytes_read(*history) for history in long_histories)
    assert 0 < long < 1.1 * short


def test_a_lookup_reads_a_few_pages_of_an_index(world):
    shape, count = Shape(8, 8), 20_000
    rows = merge_rows(b"", packed({2 * n: n for n in range(count)}), shape)
    world.put("/index", paginate(rows, shape, salt=7, offset=0))
    index = Index([Section(world.disk, world.base / "index", 0, count, shape, salt=7)])

    def between(lowest, highest):
        return split_rows(index.rows_between(lowest.to_bytes(8), highest.to_bytes(8)), shape)

    assert len(calls_during(world, lambda: between(12_346, 12_346))) <= 3
    assert between(0, 2) == packed({0: 0, 2: 1}) and between(12_345, 12_347) == packed(
        {12_346: 6_173}
    )
    assert between(12_345, 12_345) == between(2 * count, 2 * count) == {}


@pytest.mark.parametrize(
    "keys",
    [
        range(5, 600, 3),
        [n**8 for n in range(200)],
        [2**63 - n**7 for n in range(200)],
        [*range(100), *range(2**60, 2**60 + 100)],
        [0],
    ],
    ids=["even", "dense at first", "dense at the end", "with a gap", "one"],
)
def test_a_lookup_is_right_and_short_however_the_keys_are_spread(world, keys):
    shape = Shape(8, 2_000)  # Two rows to a page.
    values = {n.to_bytes(8): n.to_bytes(2_000) for n in keys}
    world.put("/index", paginate(merge_rows(b"", values, shape), shape, salt=7, offset=0))
    for lowest in {0, *(max(0, n + step) for n in keys for step in (-1, 0, 1))}:
        section = Section(world.disk, world.base / "index", 0, len(keys), shape, salt=7)
        low, high = lowest.to_bytes(8), (lowest + 7).to_bytes(8)
        calls = calls_during(world, partial(section.rows_between, low, low))
        assert len(calls) <= 13
        expected = {key: value for key, value in values.items() if low <= key <= high}
        assert split_rows(section.rows_between(low, high), shape) == expected


def test_the_checkpoint_gives_every_answer_that_the_journal_does(long_histories):
    image, ids = long_histories[1]
    assert CHECKPOINT in image and RECENT in image
    bare = {name: data for name, data in image.items() if "checkpoint" not in name}
    answers = [
        (f.status(), f.history(), f.receipts(), [f.show(i[:24]) for i in ids[::40]])
        for f in (simulated(image).open(), simulated(bare).open())
    ]
    assert answers[0] == answers[1]


def test_a_checkpoint_that_cannot_be_written_costs_only_time(world):
    failing(world, "create checkpoint.tmp")
    for number in range(20):
        assert world.flywheel.trust_key(key(str(number)).key_id, **ORDER).success
    assert world.get(CHECKPOINT) is None
    world.disk.hook = None
    world.advance(1)
    assert world.get(CHECKPOINT)


@given(st.lists(st.tuples(st.integers(0, 20), st.integers())))
def test_a_table_is_a_dictionary_that_keeps_its_past(rows):
    tables = list(itertools.accumulate(rows, lambda table, row: table.put(*row), initial=Table()))
    for count, table in enumerate(tables):
        expected = dict(rows[:count])
        assert table.changes() == expected
        assert [table.get(n) for n in range(21)] == [expected.get(n) for n in range(21)]


@given(*[st.dictionaries(st.integers(0, 30), st.integers(0, 9))] * 2)
def test_merging_rows_is_updating_a_dictionary(old, new):
    shape = Shape(8, 8)
    old, new = (packed(rows) for rows in (old, new))
    merged = merge_rows(merge_rows(b"", old, shape), new, shape)
    assert merged == b"".join(key + value for key, value in sorted((old | new).items()))
    assert split_rows(merged, shape) == old | new


def test_an_index_of_many_pages_reads_whole_or_not_at_all(world):
    shape = Shape(8, 8)
    rows = merge_rows(b"", packed({n: n for n in range(600)}), shape)
    pages = paginate(rows, shape, salt=7, offset=0)
    section = Section(world.disk, world.base / "index", 0, 600, shape, salt=7)
    world.put("/index", pages)
    assert section.all_rows() == rows
    for damaged in (pages[:-1], pages[:2_000] + b"?" + pages[2_001:]):
        world.put("/index", damaged)
        refused(StaleIndex, section.all_rows)


def test_the_large_file_is_rewritten_seldom_and_the_small_one_holds_the_rest(world, monkeypatch):
    monkeypatch.setattr(checkpoint, "_MOST_RECENT_ROWS", 120)
    renamed = []
    for number in range(1, 57):
        calls = calls_during(world, lambda n=number: world.advance(n, wins=30))
        renamed += [c.path.name for c, _ in calls if c.name == "rename" and "check" in c.path.name]
        if number % 8 == 0:
            assert len(world.open().history().commits) == len(world.open().receipts()) == number
    large, small = "checkpoint.tmp", "checkpoint.recent.tmp"
    assert renamed == [large, small, large, small, large, small, large]


def with_false_checkpoint(world, change):
    state = change(transactions(world)[-1][1])
    checkpoint.save_checkpoint(world.disk, world.layout, state, None, Access(0o755))
    return world.open()


def with_receipt(state, receipt_id, **fields):
    entry = state.receipts.get(receipt_id)._replace(**fields)
    return replace(state, receipts=state.receipts.put(receipt_id, entry))


STRANGER = key("other").key_id
LIES = {
    "a setting": lambda s, _: replace(s, active=replace(s.active, active_gate_version="x")),
    "a key": lambda s, _: replace(s, trust=Trust((STRANGER, *s.trust.trusted_keys))),
    "the policy": lambda s, _: replace(s, serving=replace(s.serving, params={"weight": 9})),
    "no policy": lambda s, _: replace(s, serving=replace(s.serving, params=None)),
    "the budget": lambda s, _: replace(s, evidence=replace(s.evidence, tests=0)),
    "a receipt's state": lambda s, revoked: with_receipt(s, revoked, status="evaluated"),
    "no such receipt": lambda s, _: replace(s, receipts=EMPTY.receipts),
}


@pytest.mark.parametrize("unsigned_tail", [0, 2])
@pytest.mark.parametrize("lie", LIES)
def test_a_writer_acts_on_no_lie_in_a_checkpoint(world, lie, unsigned_tail):
    world.advance(1)
    revoked = world.submit(2)
    world.flywheel.revoke(revoked, **ORDER)
    for number in range(unsigned_tail):
        world.submit(3 + number)
    honest = world.flywheel.replay()

    def misled():
        return with_false_checkpoint(world, lambda state: LIES[lie](state, revoked))

    world.put(POINTER, None)
    assert misled().materialize_serving_epoch().success and served(world) == (1, policy(1))
    assert misled().promote_flywheel_candidate(revoked, True).code == "receipt_revoked"
    assert misled().trust_key(key("new").key_id, **ORDER).success
    after = world.open().recover_promotion_state().state
    assert after == honest.state and STRANGER not in world.flywheel.keys().trust.trusted_keys
    assert world.flywheel.status().evidence.tests_spent == honest.tests_spent


def test_a_row_is_checked_against_the_signed_root(world):
    """Here the checkpoint keeps the true root, so only the row's own bucket gives it away."""
    revoked = world.submit(1)
    world.flywheel.revoke(revoked, **ORDER)

    def lie(state):
        false = with_receipt(state, revoked, status="evaluated")
        false.receipts.root = state.receipts.root
        return false

    flywheel = with_false_checkpoint(world, lie)
    assert flywheel.promote_flywheel_candidate(revoked, True).code == "receipt_revoked"


def test_a_long_run_of_registrations_is_not_replayed_by_readers(world):
    def bytes_read_after(count):
        for number in range(count):
            world.submit(count + number, wins=2)
        calls = calls_during(world, lambda: world.open().receipts(1))
        return sum(len(result) for call, result in calls if str(call) == "read journal")

    every = checkpoint.EVERY_UNSIGNED_TRANSACTIONS
    assert 0 < bytes_read_after(every + 2) * 1.1 > bytes_read_after(3 * every)
    assert world.promote(world.submit(1)).success


@given(st.lists(st.tuples(st.integers(0, 40), st.integers(0, 3))))
def test_a_hashed_table_has_one_root_for_one_content(rows):
    def table_of(pairs):
        # Forty keys share five buckets.
        keyed = ((f"sha256:{n % 5:x}00{n:061x}", value) for n, value in pairs)
        return functools.reduce(lambda table, row: table.put(*row), keyed, EMPTY.counters)

    table = table_of(rows)
    assert sorted(table.changes().values()) == sorted(dict(rows).values())
    assert table.root == table_of(sorted(dict(rows).items())).root
    assert table.root != table_of([*rows, (0, 9)]).root


@pytest.mark.parametrize("table", ["copies", "epochs"])
def test_an_index_that_points_at_another_transaction_is_refused(victim, table):
    first, _ = victim.advance(1), victim.advance(2)

    def misdirect(state):
        rows = getattr(state, table)
        wrong, right = ((0, 0), (1, 0)) if table == "copies" else (1, 2)
        return replace(state, **{table: rows.put(wrong, rows.get(right))})

    error = refused(StoreDamaged, with_false_checkpoint(victim, misdirect).show, first)
    assert "no longer where" in error.reason
