"""A handle on a store: runs an action on its current state, as a reader or the one writer."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple, TypeVar

from ..core.records import Malformed
from ..core.replay import EMPTY
from ..core.state import State
from ..errors import StoreDamaged
from .checkpoint import EVERY_TRANSACTIONS, Checkpoint, load_checkpoint, save_checkpoint
from .disk import Access
from .durable import reporting, sync_name
from .host import Host
from .index import StaleIndex
from .journal import Journal
from .layout import Layout
from .survey import Survey, check_newest_head, survey
from .writer import Writer

T = TypeVar("T")


class _Start(NamedTuple):
    """A state to replay from, and the checkpoint that lies under its tables."""

    state: State
    checkpoint: Checkpoint | None = None


class Store:
    """Safe to share between threads: all that it caches is immutable and checked before use."""

    def __init__(self, layout: Layout, host: Host, lock_timeout_s: float) -> None:
        self.layout, self.host, self.lock_timeout_s = layout, host, lock_timeout_s
        self.journal = Journal(host.disk, layout.journal)
        self._cached: _Start | None = None
        self._vouched: tuple[int, str] | None = None

    def read(self, action: Callable[[Survey], T]) -> T:
        """Takes no lock and writes nothing."""

        def run_from(start: _Start) -> T:
            surveyed = survey(self.journal, self.layout, start.state, past_witness=False)
            result = action(surveyed)
            self._cached = _Start(surveyed.state, start.checkpoint)
            return result

        with reporting(self.layout.folder, writing=False):
            self.layout.access(self.host.disk)
            return self._from_best_start(run_from)

    def write(self, action: Callable[[Writer], T], *, whole: bool = False) -> T:
        """Lock, settle the journal, and run the action. `whole` replays from the first byte."""
        disk, layout = self.host.disk, self.layout

        def run_from(start: _Start) -> T:
            surveyed = survey(self.journal, layout, start.state, past_witness=True)
            if self._vouched != (surveyed.state.length, surveyed.state.chain):
                check_newest_head(surveyed.history)
            if self._vouched is None:
                # Whoever made the store may have died before its name was durable.
                sync_name(disk, layout.folder)
            writer = Writer(self.host, layout, access, surveyed)
            writer.settle()
            result = action(writer)
            self._cached = _Start(writer.state, start.checkpoint)
            self._vouched = writer.state.length, writer.state.chain
            return result

        with reporting(layout.folder, writing=True):
            access = layout.access(disk)
            with disk.lock(layout.folder, self.lock_timeout_s):
                result = self._from_best_start(run_from, whole=whole)
                self._checkpoint_if_due(access)
                return result

    def _from_best_start(self, run_from: Callable[[_Start], T], *, whole: bool = False) -> T:
        try:
            for start in () if whole else self._shortcuts():
                with suppress(StaleIndex):
                    return run_from(start)
            return run_from(_Start(EMPTY))
        except Malformed as error:
            self._cached = None
            raise self.journal.damaged(error) from None
        except (OSError, StoreDamaged):
            self._cached = None
            raise

    def _shortcuts(self) -> Iterator[_Start]:
        if cached := self._cached:
            yield cached
        if checkpoint := load_checkpoint(self.host.disk, self.layout):
            yield _Start(checkpoint.state, checkpoint)

    def _checkpoint_if_due(self, access: Access) -> None:
        def run_from(start: _Start) -> None:
            state = survey(self.journal, self.layout, start.state, past_witness=False).state
            if _due(_Start(state, start.checkpoint)):
                save_checkpoint(self.host.disk, self.layout, state, start.checkpoint, access)
            self._cached = None

        if (cached := self._cached) and _due(cached):
            # The action is done and durable. A checkpoint that cannot be written costs only time.
            with suppress(OSError, StoreDamaged):
                self._from_best_start(run_from)


def _due(start: _Start) -> bool:
    saved = start.checkpoint.state.transaction_count if start.checkpoint else 0
    return start.state.transaction_count - saved >= EVERY_TRANSACTIONS
