"""What a remote holds that a copy's history leaves out, and the errors that say where."""

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.fleet import CONFIG, Fleet
from faultsuite.selftest.stage.simbucket import URL
from ruflo_flywheel import StoreDamaged
from ruflo_flywheel.remote.formats import require_no_newer_format
from ruflo_flywheel.remote.moves import missed_move
from ruflo_flywheel.remote.objects import CLOSED, Objects
from ruflo_flywheel.remote.rivals import left_out, require_no_rival
from ruflo_flywheel.storage.inventory import Inventory
from ruflo_flywheel.storage.journal import Journal
from tests.support.refusals import refused

from .test_formats import LATER


def two_histories():
    """Return a copy at epoch 2, its bucket, and the bucket of a rival from epoch 1 on."""
    fleet = Fleet()
    ours = fleet.founder()
    ours.advance(1)
    restored = Fleet(fleet.objects, first_stream=9)
    ours.advance(2)
    restored.machine().clone().advance(3)
    return ours, fleet.objects, restored.objects


COPY, OURS, THEIRS = two_histories()
STATE = COPY.history().state  # Of six transactions.
HELD = Inventory(Journal(COPY.disk, COPY.layout.journal), STATE.length)
NEWEST = STATE.remote.publications


def name(folder, number):
    return f"{URL}/{folder}/{number:012}"


def bucket(*rows):
    """Return our objects, with some others put in."""
    held = OURS | {name(folder, number): data for folder, number, data in rows}
    return Objects(Fleet(held).machine().host.open_bucket(URL), URL)


def theirs(number, generation=0):
    return f"log/{generation}", number, THEIRS[name("log/0", number)]


def state_with(repaired_epoch=0, **remote):
    return replace(STATE, repaired_epoch=repaired_epoch, remote=replace(STATE.remote, **remote))


@pytest.mark.parametrize(
    ("rows", "numbers"),
    [
        ([], []),
        ([theirs(5), theirs(6), ("log/0", 7, CLOSED)], [5, 6]),
        ([theirs(5)], []),  # Our sixth stands for all before it.
        ([("log/0", 6, b"garbage"), ("log/0", 7, b"garbage")], [7]),
        ([("log/0", 7, OURS[name("log/0", 6)])], [7]),
    ],
)
def test_what_the_log_has_beyond_our_history_is_listed_in_order(rows, numbers):
    assert left_out(bucket(*rows), 0, HELD, STATE) == numbers


def test_garbage_in_a_generation_that_we_have_left_is_no_rival():
    assert left_out(bucket(("log/0", 7, b"garbage")), 0, HELD, state_with(generation=1)) == []


@pytest.mark.parametrize(("own", "other"), [(0, 1), (1, 0)])
def test_a_rival_in_another_generation_is_named_by_its_first_transaction(own, other):
    objects = bucket(("generations", 1, b"taken\n"), theirs(5, other), theirs(6, other))
    require_no_rival(objects, HELD, state_with(generation=other))
    error = refused(StoreDamaged, require_no_rival, objects, HELD, state_with(generation=own))
    assert error.file == name(f"log/{other}", 5) and "not in the copy's history" in error.problem
    assert "keeps one history" in error.remedy


RIVAL = THEIRS[name("published", NEWEST)]


@pytest.mark.parametrize(("later", "repaired_epoch"), [(0, 0), (0, 3), (1, 0), (1, 2)])
def test_an_epoch_that_followers_were_given_must_be_ours(later, repaired_epoch):
    state = state_with(repaired_epoch, publications=NEWEST + later)
    require_no_rival(bucket(), HELD, state)
    objects = bucket(("published", NEWEST, RIVAL))
    error = refused(StoreDamaged, require_no_rival, objects, HELD, state)
    assert error.file == name("published", NEWEST) and "an epoch 2 " in error.problem
    assert "keeps one history" in error.remedy


@pytest.mark.parametrize(
    ("rows", "state"),
    [
        ([(NEWEST, RIVAL)], state_with(3, publications=NEWEST + 1)),  # A repair gave it up.
        ([(NEWEST - 1, RIVAL)], STATE),
        ([(NEWEST - 1, RIVAL)], state_with(publications=NEWEST - 1)),
        ([(NEWEST, b"garbage")], STATE),
    ],
)
def test_only_the_last_publication_that_we_have_reached_can_be_a_rival(rows, state):
    assert require_no_rival(bucket(*(("published", *row) for row in rows)), HELD, state) is None


def test_a_missed_move_names_the_file_both_places_and_the_ways_out():
    error = missed_move(COPY.layout, STATE, "s3://bucket/new")
    assert (error.code, error.file, error.offset) == ("missed_move", CONFIG, 0)
    assert "it names s3://bucket/new" in error.problem and f"is at {URL}" in error.problem
    assert "repair --accept-loss" in error.remedy and f"put {URL} back" in error.remedy


@pytest.mark.parametrize(("folder", "number"), [("log/0", 7), ("log/1", 1)])
def test_a_later_format_is_named_with_its_object(folder, number):
    rows = [("generations", 1, b"taken\n"), (folder, number + 1, b"garbage")]
    require_no_newer_format(bucket(*rows))
    error = refused(StoreDamaged, require_no_newer_format, bucket(*rows, (folder, number, LATER)))
    assert error.file == name(folder, number)
    assert error.problem == "the object has format 4, and this release reads only up to 3"
