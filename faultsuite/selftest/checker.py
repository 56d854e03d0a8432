"""The one judge of what an interrupted operation may leave.

1. The pointer is whole, is the one before or the one after, and is never ahead of the journal.
2. The state is the one before or the one after, and the one after if the caller was told so.
3. Nothing that had to be kept is gone, and a pure operation has changed nothing that it may not.
4. Recovery serves the committed state, and recovering twice changes nothing.
5. A repeat ends in the state after, and gives the recorded result if there is one.
6. The store can still sign, and passes its audit.
"""

from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

from ruflo_flywheel import (
    AuditOptions,
    BadInput,
    Flywheel,
    FlywheelError,
    StoreDamaged,
    read_served_policy,
)

from ..disk.simulated import Image
from .stage.fixtures import key
from .stage.world import ORDER, World, simulated
from .tally import Violation, require
from .workloads.local import WORKLOADS


class Facts(NamedTuple):
    """A state, less the identifiers that differ each time an operation is run."""

    champion: object
    settings: object
    trust: object
    has_first_key: bool
    epoch: int
    counts: tuple[int, int, int]  # Transactions, the state's version, and tests spent.
    statuses: tuple[str, ...]

    @property
    def in_force(self) -> object:
        """The champion, the settings, the trust and the ledger key."""
        return self.champion, self.settings, self.trust, self.has_first_key


Seen = Facts | str  # Or the code of the error that reading the store gave.


def observe(world: World, subject: str) -> Seen:
    """Replay the store in the folder `subject`, and return its facts or why it has none."""
    try:
        found = world.open(subject).replay()
    except StoreDamaged:
        return "damaged"
    except BadInput as error:
        return error.code
    state = found.state
    return Facts(
        (state.active_champion_ref, found.params),
        state.settings,
        found.trust,
        found.ledger_key == key("ledger").key_id,
        state.serving_epoch,
        (found.transaction_count, state.transaction_version, found.tests_spent),
        tuple(receipt.status for receipt in found.receipt_states),
    )


def digest(files: Mapping[str, object]) -> int:
    """Return a hash of some files, which is the same in this process and in its forks."""
    return hash(frozenset(files.items()))  # Bytes keep their hash, and most files do not change.


def served_as_promised(result: object) -> bool:
    """Say whether a result leaves its caller believing that the pointer is up to date."""
    return getattr(result, "materialized", None) is not False


class Scenario:
    """A workload, with the states before and after it from a run with no faults."""

    def __init__(self, name: str) -> None:
        self.workload = workload = WORKLOADS[name]
        self._pointer = f"/{workload.subject}/.claude-flow/harness-active-policy.json"
        world = simulated()
        self.operation = workload.prepare(world)
        self.image = world.image()
        self._before = observe(world, workload.subject)
        self._old_pointer = self.image.get(self._pointer)
        world = self.start()
        self.operation(world)
        after = observe(world, workload.subject)
        require(isinstance(after, Facts), f"with no fault at all, the store is {after}")
        assert isinstance(after, Facts)
        self._after = after
        self._pointer_moves = world.get(self._pointer) != self._old_pointer
        self._settled: set[int] = set()

    def start(self) -> World:
        """Return a new world in which the operation is about to run."""
        return simulated(self.image, stream=1)

    def check(self, world: World, *, told: bool = False, served: bool = True) -> None:
        """Raise Violation unless the world keeps the six promises above.

        `told` says that the caller got an answer, and `served` that it promised the pointer.
        """
        subject = self.workload.subject
        pointer_is_new = self._check_pointer(world)
        require(
            pointer_is_new or not (told and served and self._pointer_moves),
            "the caller was told that the new epoch is served, but it is not",
        )
        seen = observe(world, subject)
        self._check_state(seen, must_be_after=told or pointer_is_new)
        self._check_files(world.image())
        if isinstance(seen, Facts):
            world.open(subject).recover_promotion_state()
        image = world.image()
        # Many crash states recover to the same files, and what follows depends on nothing else.
        same = digest({n: _lasting(n, c) for n, c in image.items() if "/quarantine/" not in n})
        self._check_files(image, recovered=True)
        if same not in self._settled:
            self._check_recovered(world, seen, image)
            self._settled.add(same)

    def _is_after(self, seen: Seen) -> bool:
        after = self._after
        if not (self.workload.repeats_anew and isinstance(seen, Facts)):
            return seen == after
        extra_receipts = seen.statuses[len(after.statuses) :]
        return (
            seen.in_force == after.in_force
            and seen.statuses[: len(after.statuses)] == after.statuses
            and set(extra_receipts) <= {"evaluated"}
            and seen.epoch >= after.epoch
            and all(ours >= theirs for ours, theirs in zip(seen.counts, after.counts, strict=True))
        )

    def _check_state(self, seen: Seen, *, must_be_after: bool) -> None:
        if not self._is_after(seen):
            require(not must_be_after, f"an acknowledged or served change is gone: found {seen}")
            require(seen == self._before, f"the state is neither before nor after: {seen}")
        if self.workload.pure and isinstance(seen, Facts) and isinstance(self._before, Facts):
            before = self._before
            _, version, tests = before.counts
            allowed = [(version, tests), (version, tests + self.workload.charges)]
            require(
                (seen.in_force, seen.epoch) == (before.in_force, before.epoch)
                and seen.counts[1:] in allowed,
                "a pure operation changed the active state",
            )

    def _check_pointer(self, world: World) -> bool:
        if world.get(self._pointer) == self._old_pointer:
            return False
        require(not self.workload.pure, "a pure operation changed the pointer")
        try:
            served = read_served_policy(world.base / self.workload.subject, host=world.host)
        except FlywheelError as error:
            raise Violation(f"the pointer is not whole ({error.code})") from None
        require(
            (served.champion_ref, served.params) == self._after.champion
            and served.serving_epoch >= self._after.epoch,
            "the pointer is neither the one before nor the one after",
        )
        return True

    def _check_files(self, image: Image, *, recovered: bool = False) -> None:
        keeps, untouched = self.workload.keeps, self.workload.untouched
        lasting = (_lasting(name, content) for name, content in image.items())
        is_kept = any(isinstance(content, bytes) and keeps in content for content in lasting)
        by_whom = " by recovery" if recovered else ""
        require(is_kept or not keeps, f"bytes were deleted and not quarantined{by_whom}")
        for name, content in self.image.items():
            if untouched and name.startswith(untouched):
                require(image.get(name, 0) == content, f"{name} was changed")

    def _check_recovered(self, world: World, seen: Seen, image: Image) -> None:
        subject = self.workload.subject
        recovered = observe(world, subject)
        self._check_state(recovered, must_be_after=self._is_after(seen))
        recorded = None
        if isinstance(recovered, Facts):
            self._check_served(world, recovered)
            world.open(subject).recover_promotion_state()
            require(world.image() == image, "recovering twice changed something")
            if self._is_after(recovered) and not self.workload.repeats_anew:
                recorded = world.open(subject).head()
        world.forget_handle()
        result = self.operation(world)
        repeated = observe(world, subject)
        self._check_state(repeated, must_be_after=True)
        assert isinstance(repeated, Facts)
        self._check_served(world, repeated)
        if recorded:
            require(world.open(subject).head() == recorded, "a repeat was recorded again")
            given = getattr(result, "transaction_id", None)
            require(given in (None, recorded.transaction_id), "a repeat gave another result")
        rotated = world.get("/new.pem") and not repeated.has_first_key
        flywheel = world.open(
            subject, ledger_key=world.base / ("new.pem" if rotated else "ledger.pem")
        )
        require(flywheel.trust_key(key("probe").key_id, **ORDER).success, "it cannot sign")
        report = flywheel.audit(AuditOptions(ledger_public_keys=_ledger_keys(flywheel)))
        require(report.valid, f"it fails its audit: {report.findings[:1]}")

    def _check_served(self, world: World, facts: Facts) -> None:
        status = world.open(self.workload.subject).status()
        require(not status.unacknowledged_bytes, "bytes are left past the witness")
        if status.params is not None:
            served = read_served_policy(world.base / self.workload.subject, host=world.host)
            require(
                ((served.champion_ref, served.params), served.serving_epoch)
                == (facts.champion, facts.epoch),
                "the committed champion is not the one served",
            )


def _lasting(name: str, content: bytes | str | None) -> bytes | str | None:
    """Return a file's content, or None for a temporary file, which is only ever removed."""
    return None if ".tmp" in name else content


def _ledger_keys(flywheel: Flywheel) -> list[str]:
    return [key("ledger").key_id, flywheel.keys().ledger_key]


scenario = cache(Scenario)
