"""Fetching a whole log: which generation is taken, and what a fresh checkout would miss."""

import pytest

from faultsuite.selftest.stage.fleet import PIN, Fleet
from faultsuite.selftest.stage.simbucket import URL
from faultsuite.selftest.stage.world import ORDER
from ruflo_flywheel import StoreDamaged
from ruflo_flywheel.remote.download import download, downloads, require_whole
from ruflo_flywheel.remote.objects import MISSING, Objects
from ruflo_flywheel.storage.disk import Access
from ruflo_flywheel.storage.journal import Journal
from tests.support.refusals import refused

from .test_rivals import name


def twice_repaired():
    fleet = Fleet()
    founder = fleet.founder()
    for generation in (0, 1):
        past_the_end = founder.history().state.transaction_count + 1
        fleet.objects[name(f"log/{generation}", past_the_end)] = b"garbage"
        assert founder.flywheel.repair(accept_loss=True, **ORDER | {"reason": f"{generation}"})
    return fleet.objects, founder.history().state


OBJECTS, STATE = twice_repaired()


def remote(changed=None):
    """Return the remote with some objects changed or gone, and a journal to fetch it into."""
    held = {key: data for key, data in (OBJECTS | (changed or {})).items() if data is not None}
    machine = Fleet(held).machine()
    return Objects(machine.host.open_bucket(URL), URL), Journal(machine.disk, machine.base / "new")


@pytest.mark.parametrize(("changed", "generation"), [({}, 2), ({name("log/2", 1): None}, 1)])
def test_the_newest_generation_that_opens_is_fetched(changed, generation):
    objects, journal = remote(changed)
    assert download(objects, [PIN], journal, Access(0o644)).generation == generation


def test_a_remote_in_which_no_generation_opens_offers_nothing():
    objects, journal = remote({name(f"log/{number}", 1): b"garbage" for number in range(3)})
    assert [*downloads(lambda _: objects, URL, [PIN], journal, Access(0o644))] == []


@pytest.mark.parametrize(
    ("lost", "problem"),
    [
        (name("generations", 2), "the object is missing"),
        (name("log/2", 1), MISSING),
        (name("log/2", STATE.transaction_count), MISSING),
    ],
)
def test_a_log_is_whole_only_with_its_claim_and_both_its_ends(lost, problem):
    require_whole(remote()[0], [PIN], STATE)
    error = refused(StoreDamaged, require_whole, remote({lost: None})[0], [PIN], STATE)
    assert (error.file, error.problem) == (lost, problem)
