"""A handle on a store: where it starts its replay, what it checks again, and how it fails."""

import errno
from contextlib import nullcontext
from functools import partial

import pytest
from msgspec.structs import replace

from faultsuite.selftest.families.damage import CHECKPOINT, RECENT
from faultsuite.selftest.stage.fixtures import key
from faultsuite.selftest.stage.world import JOURNAL, ORDER, POINTER, WITNESS, simulated
from ruflo_flywheel import StorageFailed, StoreDamaged
from ruflo_flywheel.core import requests as r
from ruflo_flywheel.core.rules import NEWEST_RULES
from ruflo_flywheel.core.signing import seal
from ruflo_flywheel.storage import checkpoint
from ruflo_flywheel.storage import journal as journals
from ruflo_flywheel.storage.disk import Access
from ruflo_flywheel.storage.store import Store, Upstream
from ruflo_flywheel.storage.witness import write_witness
from tests.support.disks import calls_during
from tests.support.journals import transactions
from tests.support.refusals import refused

# Four transactions, of which the last is an unsigned registration.
_WORLD = simulated().create()
_WORLD.advance(1, wins=10)
SIGNED = _WORLD.image()
_WORLD.submit(2, wins=2)
UNSIGNED = _WORLD.image()
STATES = [state for _, state in transactions(_WORLD)]


def opened(image=UNSIGNED):
    world = simulated(image, stream=1)
    return world, Store(world.layout, world.host, 7)


def count(found):
    return found.state.transaction_count


def save(world, state, base=None):
    checkpoint.save_checkpoint(world.disk, world.layout, state, base, Access(0o755))


@pytest.fixture
def replayed(monkeypatch):
    """Runs an action, and gives the numbers of the transactions that it replayed."""
    numbers, real = [], journals.apply

    def apply(state, transaction):
        numbers.append(transaction.intent.number)
        return real(state, transaction)

    def during(action, **options):
        numbers.clear()
        action(count, **options)
        return numbers.copy()

    monkeypatch.setattr(journals, "apply", apply)
    return during


def test_a_writer_starts_from_a_signed_checkpoint_unless_it_is_asked_for_the_whole(replayed):
    world, handle = opened()
    save(world, STATES[2])
    assert replayed(partial(handle.transact, None)) == [4]
    assert replayed(partial(handle.transact, None), whole=True) == [1, 2, 3, 4]


def test_only_readers_and_keyless_writers_start_from_an_unsigned_checkpoint(replayed):
    world, handle = opened()
    save(world, STATES[3])
    assert replayed(handle.read) == replayed(partial(handle.transact, None), keyless=True) == []
    assert replayed(partial(handle.transact, None)) == [1, 2, 3, 4]


def test_a_stale_checkpoint_gives_way_to_an_older_one(replayed):
    world, handle = opened()
    save(world, STATES[2])
    save(world, replace(STATES[3], ledger_key=key("other").key_id))
    assert replayed(handle.read) == [4]


def test_an_unsigned_checkpoint_that_makes_the_journal_look_damaged_is_passed_over():
    world, handle = opened()
    save(
        world,
        replace(STATES[3], transaction_count=9, evidence=replace(STATES[3].evidence, tests=5)),
    )
    assert handle.read(count) == 4


@pytest.mark.parametrize("signed", [True, False])
def test_damage_is_believed_at_once_from_a_signed_checkpoint_and_else_from_the_start(signed):
    world, handle = opened()
    save(world, STATES[2 if signed else 3])
    attempts = []

    def fail(found):
        attempts.append(found)
        raise StoreDamaged("journal_damaged", JOURNAL, 0, "problem")

    refused(StoreDamaged, handle.read, fail)
    assert len(attempts) == (1 if signed else 2)


def reset(world, number):
    return world.flywheel.reset_evidence(**ORDER | {"reason": f"reset {number}"})


def test_a_checkpoint_is_written_when_due_and_builds_on_the_last(monkeypatch):
    monkeypatch.setattr(checkpoint, "EVERY_TRANSACTIONS", 3)
    world, written = opened(SIGNED)[0], []
    for number in range(7):
        calls = calls_during(world, lambda n=number: reset(world, n))
        renamed = [str(call.arguments[1]) for call, _ in calls if call.name == "rename"]
        written += [(number, name) for name in renamed if name in (CHECKPOINT, RECENT)]
    assert written == [(0, CHECKPOINT), (3, RECENT), (6, RECENT)]


def test_a_handle_syncs_the_name_of_the_store_on_its_first_write_alone():
    world, handle = opened()
    first, second = (calls_during(world, lambda: handle.transact(None, count)) for _ in range(2))
    extra = [call for call, _ in first if str(call) not in {str(call) for call, _ in second}]
    assert [(call.name, call.arguments) for call in extra if call.name != "info"] == [
        ("sync_folder", (world.layout.root,))
    ]


def test_a_reader_sees_only_what_was_acknowledged():
    world, handle = opened()
    assert handle.read(count) == 4
    world.put(WITNESS, SIGNED[WITNESS])
    assert (handle.read(count), handle.transact(None, count)) == (3, 4)


def test_a_handle_notices_a_journal_that_was_swapped_for_a_longer_fork():
    world, handle = opened()
    handle.read(count)
    fork = simulated(SIGNED, stream=2)
    fork.submit(3, wins=5)
    for name in (JOURNAL, WITNESS):
        world.put(name, fork.get(name))
    assert handle.read(lambda found: found.state.chain) == fork.history().state.chain


def test_a_pointer_that_was_current_is_compared_again_once_it_or_the_epoch_changes():
    world, store = opened()
    current = world.get(POINTER)

    def status_of(pointer):
        world.put(POINTER, pointer)
        return store.read(lambda found: found.pointer_status)

    edited = current.replace(b"repo/local", b"repo/other")
    seen = [status_of(pointer) for pointer in (current, current, edited, None, current)]
    assert seen == ["current", "current", "foreign", "missing", "current"]
    world.advance(3, wins=12)
    assert status_of(current) == "behind"


def test_a_writer_checks_the_signature_of_a_head_that_came_since_it_last_wrote():
    world, handle = opened()
    handle.transact(None, count)
    order, moment = r.EvidenceReset("test", "suite"), world.host.moment()
    steps = NEWEST_RULES.decide(world.history(), order, moment).steps
    data, after = seal(STATES[3], order, steps, moment, lambda _: key("other"))
    world.put(JOURNAL, UNSIGNED[JOURNAL] + data)
    write_witness(world.disk, world.layout.witness, after, Access(0o755))
    assert "not signed" in refused(StoreDamaged, partial(handle.transact, None), count).problem


def test_a_writer_waits_for_the_lock_as_long_as_it_was_told():
    (world, handle), waits = opened(), []
    world.disk.lock = lambda *given: waits.append(given) or nullcontext()
    handle.transact(None, count)
    assert waits == [(world.layout.folder, 7)]


def test_a_disk_error_names_the_store_and_says_whether_anything_may_have_changed():
    def fail(_):
        raise OSError(errno.EIO, "Input/output error")

    world, handle = opened()
    for run, outcome in [
        (handle.read, "Nothing was changed"),
        (partial(handle.transact, None), "is unknown"),
    ]:
        reason = refused(StorageFailed, run, fail).reason
        assert reason.startswith(f"{world.layout.folder}: Input/output") and outcome in reason


@pytest.mark.parametrize("options", [{}, {"serve": True}])
def test_catching_up_switches_the_pointer_only_if_it_is_asked_to_serve(options):
    world, handle = opened()
    world.put(POINTER, None)
    handle.catch_up(**options)
    assert (world.get(POINTER) is not None) == bool(options)
    calls = calls_during(world, lambda: handle.catch_up(**options))
    assert any(call.name == "rename" for call, _ in calls) == bool(options)


def test_catching_up_starts_from_any_checkpoint_unless_it_serves_or_wants_the_whole(replayed):
    for options, numbers in [({}, 0), ({"serve": True}, 4), ({"whole": True}, 4)]:
        world, handle = opened()
        save(world, STATES[3])
        assert len(replayed(lambda _, h=handle, **given: h.catch_up(**given), **options)) == numbers


def test_damage_that_comes_back_is_mended_only_once():
    class Mending(Upstream):
        def mend(self, store, damage):
            mended.append(damage.problem)
            return len(mended) < 9

    def fail(_):
        raise StoreDamaged("journal_damaged", JOURNAL, 0, "second" if mended else "first")

    world, mended = opened()[0], []
    refused(StoreDamaged, Store(world.layout, world.host, 7, Mending()).read, fail)
    assert mended == ["first", "second"]


@pytest.mark.parametrize(
    "error", [OSError(errno.ENOSPC, "Full"), StoreDamaged("journal_damaged", JOURNAL, 0, "problem")]
)
def test_a_checkpoint_that_cannot_be_written_fails_no_transaction(monkeypatch, error):
    tries = []

    def fail(*given):
        tries.append(given)
        raise error

    monkeypatch.setattr(checkpoint, "EVERY_TRANSACTIONS", 3)
    monkeypatch.setattr("ruflo_flywheel.storage.store.save_checkpoint", fail)
    assert reset(opened(SIGNED)[0], 0).success and tries
