"""What a transaction writes again because its answer promises it, and how it tells of trouble."""

import errno

import pytest

from faultsuite.selftest.stage.fixtures import key
from faultsuite.selftest.stage.fleet import Fleet
from faultsuite.selftest.stage.simbucket import URL
from faultsuite.selftest.stage.world import POINTER, PROOF, simulated
from ruflo_flywheel import StorageFailed
from ruflo_flywheel.core import requests as r
from ruflo_flywheel.core.terms import not_registered
from ruflo_flywheel.remote.objects import LATEST
from tests.support.disks import calls_during
from tests.support.journals import OTHER_ID

IMAGE = simulated().create().image()
FLEET = Fleet()
SHARED = FLEET.founder().simulated
REFUSAL = not_registered(OTHER_ID)


def transact(world, asked, **options):
    store = world.flywheel._project.store
    return store.transact(asked, lambda done: done, lambda _: key("ledger"), **options)


def machine():
    fleet = Fleet(FLEET.objects, first_stream=1)
    return fleet, fleet.machine(type(SHARED).holding(SHARED.image()))


@pytest.mark.parametrize(
    ("asked", "options", "written"),
    [
        (None, {}, [PROOF, POINTER]),
        (None, {"keyless": True}, []),
        (REFUSAL, {}, []),
        (r.Promote(OTHER_ID, None, r.Allowances(), "suite"), {}, []),
    ],
)
def test_a_sound_pointer_is_written_again_only_for_an_answer_that_promises_it(
    asked, options, written
):
    world = simulated(IMAGE, stream=1)
    calls = calls_during(world, lambda: transact(world, asked, **options))
    renamed = [str(call.arguments[1]) for call, _ in calls if call.name == "rename"]
    assert [name for name in renamed if name in (PROOF, POINTER)] == written


@pytest.mark.parametrize(("asked", "failures"), [(None, []), (REFUSAL, [REFUSAL])])
@pytest.mark.parametrize("keyless", [True, False])
def test_an_answer_is_told_what_was_asked_and_what_came_of_it(asked, failures, keyless):
    done = transact(simulated(IMAGE, stream=1), asked, keyless=keyless)
    assert (done.asked, [*done.steps], [*done.failures], done.trouble) == (asked, [], failures, "")


@pytest.mark.parametrize(("asked", "is_mended"), [(None, True), (REFUSAL, False)])
def test_a_lost_hint_is_put_back_for_an_answer_that_promises_followers(asked, is_mended):
    fleet, copy = machine()
    del fleet.objects[f"{URL}/{LATEST}"]
    transact(copy, asked)
    assert (f"{URL}/{LATEST}" in fleet.objects) is is_mended


@pytest.mark.parametrize(("filename", "named"), [(None, "pointer"), ("/proof", "/proof")])
def test_trouble_with_the_pointer_and_with_followers_is_all_told(monkeypatch, filename, named):
    def raising(error):
        def fail(*_, **__):
            raise error

        return fail

    full, away = OSError(errno.ENOSPC, "Full", filename), StorageFailed("remote_failed", "Away.")
    monkeypatch.setattr("ruflo_flywheel.storage.writer.Writer.serve", raising(full))
    monkeypatch.setattr("ruflo_flywheel.remote.publishing.Publisher.publish", raising(away))
    trouble = transact(machine()[1], None).trouble
    assert trouble.startswith(f" But the pointer could not be switched ({named}: Full).")
    assert trouble.endswith(" publishes it. Away.") and trouble.count(" recover`") == 2
