"""Cut the power at every boundary; then again in recovery, and in the repeat after a kill."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from random import Random
from typing import NamedTuple

from ruflo_flywheel import BadInput, StoreDamaged

from ...disk.simulated import Image, SimDisk
from ..checker import Scenario, digest, scenario
from ..stage.watched import Call, at_boundaries
from ..stage.world import World, simulated
from ..tally import Job, Settings, Tally, require
from ..workloads.local import WORKLOADS, Operation

# A workload that writes much has endless crash states, so `--long` gives each the same quota.
_QUOTA_WHEN_LONG = 7_000
_FEWEST_NEW = 100  # A round that finds fewer new states than this is a workload's last.


class Effort(NamedTuple):
    """How many cuts one round makes at each boundary."""

    tries: int
    recoveries: int  # How many of those are followed by cuts during recovery.
    again: int  # The cuts at each boundary of a recovery or a repeat.


_USUAL, _LONG = Effort(10, 1, 2), Effort(60, 2, 4)


class Moment(NamedTuple):
    """The disk at one point of an operation. `told` says that the caller has its answer."""

    label: str
    disk: SimDisk
    told: bool = False


def moments(world: World, operation: Operation, *, tells: bool = True) -> list[Moment]:
    """Run an operation, and return the disk after each change and when it answers."""
    found: list[Moment] = []

    def record(call: Call, side: str) -> None:
        if side == "after":
            found.append(Moment(f"{len(found)} ({call})", world.simulated.fork()))

    world.disk.hook = at_boundaries(record)
    operation(world)
    return [*found, Moment("the answer", world.simulated, tells)]


class Cutter:
    """Cuts the power on one workload, and checks each distinct outcome once."""

    def __init__(self, subject: Scenario, tally: Tally) -> None:
        self._subject, self._tally, self._seen = subject, tally, set[tuple[int, bool]]()

    def cut(self, moment: Moment, rng: Random, tries: int, story: str) -> Iterator[Image]:
        """Check up to `tries` new outcomes of a cut at this moment, and yield the files of each."""
        for number in range(tries):
            disk = moment.disk.power_cut(rng if number else None)
            image = disk.image()
            state = digest(image)
            if (state, moment.told) not in self._seen:
                self._seen.add((state, moment.told))
                self._tally.crash_states.add(state)
                with self._tally.case(f"{story}power cut {number} after {moment.label}", image):
                    self._subject.check(World(disk, stream=3), told=moment.told)
                yield image

    def cut_all(self, found: list[Moment], rng: Random, tries: int, story: str) -> None:
        """Check up to `tries` new outcomes of a cut at each of these moments."""
        for moment in found:
            for _ in self.cut(moment, rng, tries, story):
                pass

    def cut_once_round(self, first: list[Moment], rng: Random, effort: Effort) -> None:
        """Cut at each moment of the operation, of the recovery after, and of a repeat."""
        subject = self._subject
        # `recover` may put the pointer right, so a pure operation settles the journal by itself.
        recovery = subject.operation if subject.workload.pure else self._recover
        for moment in first:
            # The first cut loses everything, which leaves recovery nothing to do.
            for number, image in enumerate(self.cut(moment, rng, effort.tries, "")):
                if 1 <= number <= effort.recoveries:
                    story = f"power cut after {moment.label}, then in recovery a "
                    during = moments(simulated(image, stream=2), recovery, tells=moment.told)
                    self.cut_all(during, rng, effort.again, story)
            killed = f"killed after {moment.label}"
            with self._tally.case(killed):
                during = moments(World(moment.disk.fork(), stream=2), subject.operation)
                self.cut_all(during, rng, effort.again, f"{killed}, then in the repeat a ")

    def _recover(self, world: World) -> None:
        # A store that is not there yet, or still awaits its repair, has nothing to recover.
        with suppress(BadInput, StoreDamaged):
            world.open(self._subject.workload.subject).recover_promotion_state()


def cut_everywhere(name: str, settings: Settings, tally: Tally) -> None:
    """Cut a workload for one round or, with `--long`, until it runs dry or fills its quota."""
    subject, rng = scenario(name), settings.rng(name)
    cutter = Cutter(subject, tally)
    first = moments(subject.start(), subject.operation)
    with tally.case("a power cut after the answer"):
        seen, kept = (_durable(d.image()) for d in (first[-1].disk, first[-1].disk.power_cut(None)))
        lost = sorted(n for n in seen.keys() | kept.keys() if seen.get(n, 0) != kept.get(n, 0))
        require(not lost, f"the caller was answered before {lost} was durable")
    cutter.cut_once_round(first, rng, _USUAL)
    while settings.long and (known := len(tally.crash_states)) < _QUOTA_WHEN_LONG:
        cutter.cut_once_round(first, rng, _LONG)
        if len(tally.crash_states) - known < _FEWEST_NEW:
            return


def _durable(image: Image) -> Image:
    return {n: content for n, content in image.items() if "checkpoint" not in n and ".tmp" not in n}


JOBS: dict[str, Job] = {name: partial(cut_everywhere, name) for name in WORKLOADS}
