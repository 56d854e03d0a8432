"""A handle on a store: `read` looks at it, and `transact` is the one way to commit to it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from copy import copy
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from ..core.history import JournalHistory
from ..core.records import Malformed
from ..core.replay import EMPTY
from ..core.requests import Promote, Request, Rollback, UseRemote
from ..core.signing import KeyFinder, no_key
from ..core.state import State
from ..core.steps import Step
from ..core.table import StaleIndex
from ..core.terms import Term
from ..errors import FlywheelError, StorageFailed, StoreBusy, StoreDamaged
from .checkpoint import Checkpoint, is_due, is_signed_for, load_checkpoints, save_checkpoint
from .disk import Access
from .durable import reporting, sync_name
from .host import Host
from .journal import Journal
from .layout import Layout
from .pointer import NO_POINTER
from .shelter import is_sheltered, shelter
from .survey import Survey, check_newest_head, survey

if TYPE_CHECKING:
    from .writer import SharedLog, Writer

T = TypeVar("T")

# What is asked of a store: a request, a refusal that was found on the way, or only to be served.
Asked = Request | Term | None

_CHECKPOINT_TRIES = 3
_READERS_PATIENCE_S = 1.0  # How long a read waits for the lock, to store what it would fetch.


class Done(NamedTuple):
    """What came of a transaction. With neither steps nor failures, it was done already."""

    writer: "Writer"
    before: State
    asked: Asked
    steps: Sequence[Step]
    failures: Sequence[Term]
    trouble: str  # Why the committed epoch could not be served or published, or nothing.

    @property
    def state(self) -> State:
        """Return the state after it."""
        return self.writer.state


class Start(NamedTuple):
    """A state to replay from, and the checkpoint that lies under its tables."""

    state: State
    checkpoint: Checkpoint | None = None
    is_signed: bool = True  # It takes nothing from a checkpoint that a head does not cover.


class _Behind(Exception):
    """The copy must be brought up to date before it is read."""


class Upstream:
    """What a store asks of its remote. This one never uses the network, as suits a new backup."""

    def has_news(self, history: JournalHistory) -> bool:
        """Say whether the remote shows anything but this history."""
        return False

    def catch_up(self, writer: "Writer", *, may_upload: bool) -> None:
        """Append what others have committed. If it `may_upload`, finish a move that was cut."""

    def link(self) -> "SharedLog":
        """Return the link through which one writer commits and publishes."""
        from .writer import SharedLog

        return SharedLog()

    def mend(self, store: "Store", damage: StoreDamaged) -> bool:
        """Replace a damaged or superseded journal, and say whether that was done."""
        return False

    def go_on_without(self, error: FlywheelError) -> None:
        """Note that a read could not fetch, and answers from the copy."""


def _commit(
    writer: "Writer", request: Asked | Callable[["Writer"], Asked], find_key: KeyFinder
) -> tuple[State, Asked, Sequence[Step], Sequence[Term]]:
    """Ask until it is decided. Returns the state before, what was asked, the steps and failures."""
    while True:
        before, asked = writer.state, request(writer) if callable(request) else request
        if isinstance(asked, Term | None):
            return before, asked, (), [asked] if isinstance(asked, Term) else ()
        if decision := writer.commit(asked, find_key):
            return before, asked, decision.steps, decision.failures


class Store:
    """Safe to share between threads: all that it caches is immutable and checked before use."""

    def __init__(
        self, layout: Layout, host: Host, lock_timeout_s: float, upstream: Upstream | None = None
    ) -> None:
        self.layout, self.host, self.lock_timeout_s = layout, host, lock_timeout_s
        self.journal = Journal(host.disk, layout.journal)
        self._upstream = upstream or Upstream()
        self._cached: Start | None = None
        self._last_pointer = NO_POINTER
        self._vouched: tuple[int, str] | None = None

    def transact(
        self,
        request: Asked | Callable[["Writer"], Asked],
        answer: Callable[[Done], T],
        find_key: KeyFinder = no_key,
        *,
        keyless: bool = False,
        whole: bool = False,
    ) -> T:
        """Commit a request, serve and publish the epoch, and `answer`, all under the lock.

        A request that depends on the state is given as a function, which is asked again if another
        writer reaches the remote first. Everything is tried again if the checkpoint proves stale,
        or once the remote has mended a damaged journal.

        A writer starts only from what a signed head covers, or from the first byte if it wants the
        `whole`. A `keyless` one neither signs nor serves, and so may start from any checkpoint.
        """

        def attempt(writer: "Writer") -> T:
            writer.settle()
            self._upstream.catch_up(writer, may_upload=True)
            before, asked, steps, failures = _commit(writer, request, find_key)
            # These tell the caller which epoch is served.
            promised = isinstance(asked, Promote | Rollback | UseRemote | None) and not failures
            trouble = "" if keyless else writer.deliver(promised=promised)
            result = answer(Done(writer, before, asked, steps, failures, trouble))
            if writer.state.remote:
                writer.remote.tidy(writer.history)
            return result

        return self._mending(lambda: self._as_writer(attempt, keyless=keyless, whole=whole))

    def catch_up(self, *, whole: bool = False, serve: bool = False) -> None:
        """Settle the journal, fetch what is new and perhaps `serve` it. The remote is only read."""

        def attempt(writer: "Writer") -> None:
            writer.settle()
            self._upstream.catch_up(writer, may_upload=False)
            if serve:
                writer.serve(promised=True)

        self._mending(lambda: self._as_writer(attempt, keyless=not serve, whole=whole))

    def read(self, action: Callable[[Survey], T]) -> T:
        """Fetch what is new, and run an action. This never writes to a remote.

        If the remote cannot be reached, or the lock is held, the copy answers with a warning.
        A remote that answers with damage raises it.
        """

        def run_if_current(survey: Survey) -> T:
            if self._upstream.has_news(survey.history):
                raise _Behind
            return action(survey)

        with suppress(_Behind):
            return self._mending(lambda: self.read_copy(run_if_current))
        impatient = copy(self)
        impatient.lock_timeout_s = min(self.lock_timeout_s, _READERS_PATIENCE_S)
        try:
            impatient.catch_up()
        except (StorageFailed, StoreBusy) as error:
            self._upstream.go_on_without(error)
        return self.read_copy(action)

    def read_copy(self, action: Callable[[Survey], T]) -> T:
        """Run an action on the acknowledged state. This takes no lock, and writes nothing."""

        def run_from(start: Start) -> T:
            surveyed = self._survey(start, past_witness=False)
            result = action(surveyed)
            self._cached = start._replace(state=surveyed.state)
            return result

        with reporting(self.layout.folder, writing=False):
            self.layout.access(self.host.disk)
            return self._from_best_start(run_from, self._shortcuts())

    def _mending(self, action: Callable[[], T]) -> T:
        """Run an action, and again after each damage that the remote mends.

        A copy that has been away may have missed several repairs and moves.
        """
        met = set[str]()
        while True:
            try:
                return action()
            except StoreDamaged as damage:
                if damage.reason in met or not self._upstream.mend(self, damage):
                    raise
                met.add(damage.reason)

    def _as_writer(self, action: Callable[["Writer"], T], *, keyless: bool, whole: bool) -> T:
        from .writer import Writer

        disk, layout = self.host.disk, self.layout

        def run_from(start: Start) -> T:
            surveyed = self._survey(start, past_witness=True)
            if self._vouched != (surveyed.state.length, surveyed.state.chain):
                check_newest_head(surveyed.history)
            if self._vouched is None:
                # Whoever made the store may have died before its name was durable.
                sync_name(disk, layout.folder)
                if not is_sheltered(disk, layout):
                    shelter(disk, layout)
            writer = Writer(self.host, layout, access, surveyed, self._upstream.link)
            result = action(writer)
            self._cached = start._replace(state=writer.state)
            self._vouched = writer.state.length, writer.state.chain
            return result

        with reporting(layout.folder, writing=True):
            access = layout.access(disk)
            with disk.lock(layout.folder, self.lock_timeout_s):
                starts = (start for start in self._shortcuts() if start.is_signed or keyless)
                result = self._from_best_start(run_from, () if whole else starts)
                self._checkpoint_if_due(access)
                return result

    def _survey(self, start: Start, *, past_witness: bool) -> Survey:
        found = survey(
            self.journal, self.layout, start.state, self._last_pointer, past_witness=past_witness
        )
        self._last_pointer = found.pointer_file
        return found

    def _from_best_start(self, run_from: Callable[[Start], T], shortcuts: Iterable[Start]) -> T:
        try:
            for start in shortcuts:
                # What no head covers may be wrong itself, and make a sound journal look damaged.
                doubts = () if start.is_signed else (StoreDamaged,)
                with suppress(StaleIndex, *doubts):
                    return run_from(start)
            return run_from(Start(EMPTY))
        except Malformed as error:
            self._cached = None
            raise self.journal.damaged(error) from None
        except (OSError, StoreDamaged):
            self._cached = None
            raise

    def _shortcuts(self) -> Iterator[Start]:
        """Yield each state that might save replaying the journal, the cheapest first."""
        if cached := self._cached:
            yield cached
        tried: set[tuple[str, ...]] = set()
        # A reader holds no lock, so a writer may replace the files that it has begun to use.
        for _ in range(_CHECKPOINT_TRIES):
            for checkpoint in load_checkpoints(self.host.disk, self.layout):
                chains = tuple(file.header.summary.chain for file in checkpoint.files)
                if chains not in tried:
                    tried.add(chains)
                    try:
                        is_signed = is_signed_for(checkpoint.state, self.journal)
                    except StaleIndex:
                        continue
                    yield Start(checkpoint.state, checkpoint, is_signed)

    def _checkpoint_if_due(self, access: Access) -> None:
        def save(start: Start) -> None:
            state = self._survey(start, past_witness=False).state
            if is_due(state, start.checkpoint):
                save_checkpoint(self.host.disk, self.layout, state, start.checkpoint, access)
            self._cached = None

        if (cached := self._cached) and is_due(cached.state, cached.checkpoint):
            # The action is done and durable. A checkpoint that cannot be written costs only time.
            with suppress(OSError, StoreDamaged):
                self._from_best_start(save, self._shortcuts())
