"""An operator empties, restores, holes or moves the bucket, while several copies work and repair.

A restore can erase every trace of a commit, so that another copy commits in its place. Nothing
could prevent that. So the promises, checked after every step, are:

1. A query changes nothing in the bucket.
2. No copy commits past an acknowledged transaction that the bucket still shows. A bucket that the
   copy has left does not count.
3. The copies that can commit all have one history, and so one champion.
4. A copy keeps what it has acknowledged, until a repair lists that as lost.

In the end, repairs must bring every copy, a fresh checkout and a follower to one history, in which
each distrust holds. As the runbook says, whoever repairs or moves first pulls `flywheel.toml`.
"""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import groupby
from random import Random
from typing import NamedTuple

from ruflo_flywheel import AuditOptions, BadInput, StoreDamaged
from ruflo_flywheel.core.requests import Loss

from ..checker import digest
from ..stage.fixtures import key
from ..stage.fleet import CONFIG, PIN, Fleet, Machine
from ..stage.simbucket import URL
from ..stage.world import JOURNAL, ORDER
from ..tally import Job, Settings, Tally, require

_RUNS, _LONG_RUNS = 30, 1_000
_STEPS = 18
_MOST_COPIES = 4


class Acknowledged(NamedTuple):
    """A transaction that a machine was told it had committed."""

    machine: Machine
    number: int
    transaction_id: str

    def is_in(self, loss: Loss) -> bool:
        """Say whether a repair lists it: by its ID, or if it could not be read, by its number."""
        by_id = any(name.endswith(self.transaction_id) for name in loss.transactions)
        return by_id or f"{self.number} unreadable" in loss.transactions


class Run:
    """One sequence of moves, and what was promised along the way."""

    def __init__(self, rng: Random) -> None:
        self.rng, self.fleet = rng, Fleet()
        self.copies = [self.fleet.founder(), *(self.fleet.machine().clone() for _ in range(2))]
        self._urls, self._snapshots = [URL], [dict(self.fleet.objects)]
        self._acknowledged: list[Acknowledged] = []  # And listed by no repair so far.
        self._distrusted: set[str] = set()
        self._count = 0
        self._tried: dict[object, bytes | None] = {}

    def step(self, move: Callable[["Run", Machine], None], machine: Machine) -> None:
        """Make a move, which may be refused as damage, and check the promises."""
        self._count += 1
        for copy in self.copies:
            copy.now_ms += 1_000
        with suppress(StoreDamaged):
            move(self, machine)
        self._snapshots.append(dict(self.fleet.objects))
        for done in self._acknowledged:
            is_kept = done.transaction_id.encode() in _journal(done.machine)
            require(is_kept, f"transaction {done.number} was lost, and no repair lists it")
        histories = set(map(self._live_history, self.copies)) - {None}
        require(len(histories) <= 1, "two copies can commit, with two histories")

    # What the team does.

    def promote(self, machine: Machine) -> None:
        """Register a candidate, and promote it."""
        with self._committing(machine):
            receipt_id = machine.submit(self._count, wins=20)
        with self._committing(machine):
            machine.promote(receipt_id, public_keys=[key("signer").key_id])

    def distrust(self, machine: Machine) -> None:
        """Give an order that is never published, and must never be lost."""
        key_id = key(f"leaked {self._count}").key_id
        with self._committing(machine):
            require(machine.flywheel.distrust_key(key_id, **ORDER), "a distrust was refused")
        self._distrusted.add(key_id)

    def query(self, machine: Machine) -> None:
        """Ask something, here or in a fresh checkout, which may stay as one more copy."""
        before = dict(self.fleet.objects)
        with suppress(StoreDamaged, BadInput):
            if self.rng.random() < 0.4:
                machine = self.fleet.checkout(self.fleet.config)
                machine.now_ms = self.copies[0].now_ms
                machine.open()
                self.copies = [*self.copies, machine][:_MOST_COPIES]
            flywheel = machine.flywheel
            self.rng.choice([flywheel.status, flywheel.head, flywheel.doctor])()
        require(self.fleet.objects == before, "a query wrote to the remote")

    def pull(self, machine: Machine) -> None:
        """Take the newest `flywheel.toml` from git."""
        machine.put(CONFIG, self.fleet.config)

    def move(self, machine: Machine) -> None:
        """Move the store to a new bucket, and push the file."""
        self.pull(machine)
        url = f"s3://bucket{self._count}/project"
        with self._committing(machine):
            require(machine.flywheel.add_remote(url, **ORDER), "a move was refused")
        self._urls.append(url)
        self.fleet.config = machine.get(CONFIG)

    def put_back(self, machine: Machine) -> None:
        """Repair, losing nothing."""
        self.pull(machine)
        machine.flywheel.repair(confirmation=True)

    def accept_loss(self, machine: Machine) -> None:
        """Repair at any cost, and note what that lists."""
        self.pull(machine)
        if loss := machine.flywheel.repair(accept_loss=True, **ORDER).loss:
            self._acknowledged = [done for done in self._acknowledged if not done.is_in(loss)]

    # What the operator does, mostly to the bucket that is in use.

    def empty(self, _: Machine) -> None:
        """Delete everything at one URL."""
        self._replace(self._some_url(), {})

    def restore(self, _: Machine) -> None:
        """Put one URL back as it was after an earlier step."""
        self._replace(self._some_url(), self.rng.choice(self._snapshots))

    def hole(self, _: Machine) -> None:
        """Delete a few objects, more often recent ones."""
        names = [name for name in self.fleet.objects if name.startswith(self._urls[-1])]
        for name in self.rng.choices(names + names[-6:] * 3, k=self.rng.randint(1, 4) * any(names)):
            self.fleet.objects.pop(name, None)

    def cut(self, _: Machine) -> None:
        """Delete the end of one folder, or of each, which leaves no gap to show it."""
        names = sorted(name for name in self.fleet.objects if name.startswith(self._urls[-1]))
        folders = [list(held) for _, held in groupby(names, lambda name: name.rpartition("/")[0])]
        for held in self.rng.sample(folders, self.rng.randint(0, len(folders))):
            for name in held[-self.rng.randint(1, 3) :]:
                del self.fleet.objects[name]

    def spoil(self, machine: Machine) -> None:
        """Leave garbage where a copy would commit next, and repair, which begins a generation."""
        state = machine.history().state
        assert state.remote
        folder = f"{state.remote.url}/log/{state.remote.generation}"
        self.fleet.objects.setdefault(f"{folder}/{state.transaction_count + 1:012}", b"garbage")
        self.accept_loss(machine)

    def finish(self) -> None:
        """Repair wherever that is needed, and check that everyone ends with one history."""
        for _ in range(3):
            for machine in self.rng.sample(self.copies, len(self.copies)):
                self.step(Run.accept_loss, machine)
        fresh = self.fleet.checkout(self.fleet.config)
        report = fresh.flywheel.audit(AuditOptions(ledger_public_keys=[PIN], quick=True))
        require(report.valid, "the log fails its audit")
        for machine in self.copies:
            require(machine.flywheel.recover_promotion_state(), "a copy does not recover")
            require(_journal(machine) == _journal(fresh), "two copies differ")
        state, published = fresh.history().state, self.fleet.machine().follow(self._urls[-1]).policy
        served = published.serving_epoch, published.params
        require(served == (state.active.serving_epoch, state.params), "followers serve another")
        require(self._distrusted <= {*state.trust.distrusted_keys}, "a distrust was lost")

    @contextmanager
    def _committing(self, machine: Machine) -> Iterator[None]:
        """Note what the block commits, and check that it passed over nothing in sight."""
        before = b"".join(self.fleet.objects.values())
        log = f"{self._url_in_sight(machine)}/log/"
        in_sight = b"".join(data for name, data in self.fleet.objects.items() if log in name)
        known = before + _journal(machine)
        yield
        journal = _journal(machine)
        last = json.loads(journal.splitlines()[-1])
        if last["transactionId"].encode() in known:
            return
        for done in self._acknowledged:
            mark = done.transaction_id.encode()
            problem = f"a copy committed in place of transaction {done.number}: two champions"
            require(mark in journal or mark not in in_sight, problem)
        self._acknowledged.append(Acknowledged(machine, last["number"], last["transactionId"]))

    def _url_in_sight(self, machine: Machine) -> str:
        """Return the URL in a copy's `flywheel.toml`, or its own if it has moved on from there."""
        config, journal = machine.get(CONFIG) or b"", _journal(machine)
        places = {url: journal.rfind(f'"{url}"'.encode()) for url in self._urls}
        named = next(url for url in self._urls if f'"{url}"'.encode() in config)
        return named if places[named] < 0 else max(self._urls, key=places.__getitem__)

    def _live_history(self, machine: Machine) -> bytes | None:
        """Try a twin of a copy, with the newest file, and return its journal if that goes on."""
        situation = digest(machine.image()), digest(self.fleet.objects), self.fleet.config
        if situation not in self._tried:
            self._tried[situation] = None
            twin = Fleet(self.fleet.objects).machine(machine.simulated.fork())
            self.pull(twin)
            with suppress(StoreDamaged):
                twin.flywheel.materialize_serving_epoch()
                self._tried[situation] = _journal(twin)
        return self._tried[situation]

    def _some_url(self) -> str:
        return self.rng.choice([*self._urls[-2:], self._urls[-1]])

    def _replace(self, url: str, snapshot: dict[str, bytes]) -> None:
        objects = self.fleet.objects
        for name in [name for name in objects if name.startswith(url)]:
            del objects[name]
        objects.update({name: data for name, data in snapshot.items() if name.startswith(url)})


_WEIGHTS = {
    Run.promote: 4,
    Run.distrust: 4,
    Run.query: 3,
    Run.pull: 1,
    Run.move: 1,
    Run.put_back: 3,
    Run.accept_loss: 2,
    Run.empty: 1,
    Run.restore: 3,
    Run.hole: 2,
    Run.cut: 2,
    Run.spoil: 2,
}
# Chance alone seldom harms a bucket while a copy has yet to hear of a move or a generation.
_OPENINGS = ((Run.move, Run.restore, Run.restore), (Run.spoil, Run.cut), ())


def _journal(machine: Machine) -> bytes:
    return machine.get(JOURNAL) or b""


def operate(settings: Settings, tally: Tally) -> None:
    """Make random moves from the seed. Each is a case."""
    for number in range(_LONG_RUNS if settings.long else _RUNS):
        run, story = Run(settings.rng("operator", number)), f"run {number}"
        moves = run.rng.choices([*_WEIGHTS], [*_WEIGHTS.values()], k=_STEPS)
        for move in (*_OPENINGS[number % len(_OPENINGS)], *moves):
            copy = run.rng.randrange(len(run.copies))
            story += f", {move.__name__} {copy}"
            with tally.case(story):
                run.step(move, run.copies[copy])
        with tally.case(f"{story}, and the last repairs"):
            run.finish()


JOBS: dict[str, Job] = {"operator": operate}
