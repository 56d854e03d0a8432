"""A handle on a store: runs an action on its current state, as a reader or the one writer."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ..core.history import JournalHistory
from ..core.records import Malformed
from ..core.replay import EMPTY
from ..core.state import State
from ..core.table import StaleIndex
from ..errors import StoreDamaged
from .checkpoint import Checkpoint, is_due, is_signed_for, load_checkpoints, save_checkpoint
from .disk import Access
from .durable import reporting, sync_name
from .host import Host
from .journal import Journal
from .layout import Layout
from .survey import Survey, check_newest_head, survey
from .writer import SharedLog, Writer

T = TypeVar("T")

_CHECKPOINT_TRIES = 3


class _Start(NamedTuple):
    """A state to replay from, and the checkpoint that lies under its tables."""

    state: State
    checkpoint: Checkpoint | None = None
    is_signed: bool = True  # It takes nothing from a checkpoint that a head does not cover.


class _NoLink:
    """Lets a copy, such as a new backup, be served with no network. It can commit nothing."""

    def catch_up(self, writer: Writer) -> None:
        pass

    def commit(self, writer: Writer, data: bytes, after: State) -> bool:
        raise AssertionError("a store with a remote must be written through a Replica")

    def publish(self, history: JournalHistory, *, promised: bool) -> None:
        pass

    def tidy(self, history: JournalHistory) -> None:
        pass


class Store:
    """Safe to share between threads: all that it caches is immutable and checked before use."""

    def __init__(self, layout: Layout, host: Host, lock_timeout_s: float) -> None:
        self.layout, self.host, self.lock_timeout_s = layout, host, lock_timeout_s
        self.journal = Journal(host.disk, layout.journal)
        self._cached: _Start | None = None
        self._vouched: tuple[int, str] | None = None

    def read(self, action: Callable[[Survey], T]) -> T:
        """Run an action on the acknowledged state. This takes no lock, and writes nothing."""

        def run_from(start: _Start) -> T:
            surveyed = survey(self.journal, self.layout, start.state, past_witness=False)
            result = action(surveyed)
            self._cached = start._replace(state=surveyed.state)
            return result

        with reporting(self.layout.folder, writing=False):
            self.layout.access(self.host.disk)
            return self._from_best_start(run_from, self._shortcuts())

    def write(
        self, action: Callable[[Writer], T], *, whole: bool = False, keyless: bool = False
    ) -> T:
        """Lock, settle the journal, and run the action. `whole` replays from the first byte.

        A writer starts only from what a signed head covers, and replays the rest. A `keyless` one
        promises neither to sign nor to serve, and so may start from any checkpoint.
        """
        disk, layout = self.host.disk, self.layout

        def run_from(start: _Start) -> T:
            surveyed = survey(self.journal, layout, start.state, past_witness=True)
            if self._vouched != (surveyed.state.length, surveyed.state.chain):
                check_newest_head(surveyed.history)
            if self._vouched is None:
                # Whoever made the store may have died before its name was durable.
                sync_name(disk, layout.folder)
            writer = Writer(self.host, layout, access, surveyed, self.open_remote)
            writer.settle()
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

    def open_remote(self) -> SharedLog:
        """Give a writer its link to the remote. A plain Store keeps to its own folder."""
        return _NoLink()

    def _from_best_start(self, run_from: Callable[[_Start], T], shortcuts: Iterable[_Start]) -> T:
        try:
            for start in shortcuts:
                # What no head covers may be wrong itself, and make a sound journal look damaged.
                doubts = () if start.is_signed else (StoreDamaged,)
                with suppress(StaleIndex, *doubts):
                    return run_from(start)
            return run_from(_Start(EMPTY))
        except Malformed as error:
            self._cached = None
            raise self.journal.damaged(error) from None
        except (OSError, StoreDamaged):
            self._cached = None
            raise

    def _shortcuts(self) -> Iterator[_Start]:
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
                    yield _Start(checkpoint.state, checkpoint, is_signed)

    def _checkpoint_if_due(self, access: Access) -> None:
        def save(start: _Start) -> None:
            state = survey(self.journal, self.layout, start.state, past_witness=False).state
            if is_due(state, start.checkpoint):
                save_checkpoint(self.host.disk, self.layout, state, start.checkpoint, access)
            self._cached = None

        if (cached := self._cached) and is_due(cached.state, cached.checkpoint):
            # The action is done and durable. A checkpoint that cannot be written costs only time.
            with suppress(OSError, StoreDamaged):
                self._from_best_start(save, self._shortcuts())
