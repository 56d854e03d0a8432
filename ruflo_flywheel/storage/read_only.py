"""Stores that only answer, and believe no checkpoint: one under pinned keys, and a bare journal."""

from collections.abc import Callable, Iterator
from typing import TypeVar

from ..core.history import JournalHistory
from ..core.records import Malformed, Unknown
from ..core.replay import EMPTY
from ..errors import StoreDamaged
from .durable import reporting
from .host import Host
from .journal import Journal
from .layout import Layout
from .pointer import NO_POINTER
from .store import Start, Store, Upstream
from .survey import Survey

T = TypeVar("T")

# Raises Malformed or StoreDamaged for a history that the reader should not believe.
Authenticator = Callable[[JournalHistory], None]

_KEEP_IT = "Keep this file as it is, and ask whoever gave it to you for another copy."


class BareJournal(Journal):
    """A journal that was handed over as evidence, which nobody should be advised to repair."""

    def damaged(self, error: Malformed) -> StoreDamaged:
        """Turn a fault in this journal into the error that a user sees."""
        code, remedy = super().damaged(error).code, _KEEP_IT
        if isinstance(error, Unknown):
            remedy = f"If a newer release wrote it, upgrade. If not: {remedy}"
        return StoreDamaged(code, self.path, error.offset, error.problem, remedy)


class PinnedStore(Store):
    """A store that is replayed from its first byte, and authenticated before each answer."""

    def __init__(self, store: Store, upstream: Upstream, authenticate: Authenticator) -> None:
        super().__init__(store.layout, store.host, store.lock_timeout_s, upstream)
        self._authenticate = authenticate

    def read_copy(self, action: Callable[[Survey], T]) -> T:
        """Run an action on the acknowledged state, once that is authenticated."""

        def run(survey: Survey) -> T:
            self._authenticate(survey.history)
            return action(survey)

        return super().read_copy(run)

    def _shortcuts(self) -> Iterator[Start]:
        return iter([self._cached] if self._cached else [])


class BareStore(Store):
    """A journal with no store around it: no witness, no pointer and no remote."""

    def __init__(self, layout: Layout, host: Host, authenticate: Authenticator) -> None:
        super().__init__(layout, host, lock_timeout_s=0)
        self.journal = BareJournal(host.disk, layout.journal)
        self._authenticate, self._state = authenticate, EMPTY

    def read_copy(self, action: Callable[[Survey], T]) -> T:
        """Run an action on the state at the file's end, once that is authenticated."""
        journal, state = self.journal, self._state
        with reporting(journal.path, writing=False), journal.reporting_damage():
            if not journal.ends_transaction_at(state.length, state.chain):
                state = EMPTY
            size = journal.size()
            for _, after in journal.replay(state, size):
                state = after
            if state is EMPTY:
                raise Malformed("the journal has no transactions", EMPTY.length)
            history = JournalHistory(state, journal.transaction_at)
            if state is not self._state:
                self._authenticate(history)
                self._state = state
            return action(Survey(history, size, size, NO_POINTER, "unused", []))
