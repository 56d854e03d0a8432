"""The commit protocol. `Store.write` takes the lock, and then a Writer does this:

1. Settle what a dead writer left, as the recovery table says.
2. Take the time, and decide.
3. Seal the steps into bytes, and derive the new state from those bytes.
4. Append them to the journal, and sync it.
5. Replace the witness. From here on the transaction survives any crash.
6. Replace the pointer, if the epoch changed.

Only then does the caller hear the answer.
"""

from pathlib import Path

from ..core.history import JournalHistory
from ..core.requests import Request
from ..core.rules import RULES
from ..core.rules.case import Decision
from ..core.signing import KeyFinder, seal
from ..core.state import ServedPolicyState, State
from . import durable, recovery
from .disk import Access
from .host import Host
from .journal import Journal
from .layout import Layout
from .pointer import pointer_for, write_pointer
from .recovery import Remedy
from .survey import Survey
from .witness import write_witness


class Writer:
    """The one process or thread that may change a store, for as long as it holds the lock."""

    def __init__(self, host: Host, layout: Layout, access: Access, survey: Survey) -> None:
        self._host, self._disk, self._layout, self._access = host, host.disk, layout, access
        self._journal = Journal(host.disk, layout.journal)
        self._witness_written = False
        self._pointer = survey.pointer
        self.survey = survey  # The store as it was when the lock was taken.
        self.history = survey.history
        self.quarantined: list[str] = []
        self.transaction_id: str | None = None

    @property
    def state(self) -> State:
        """Return the state after everything that this writer has committed."""
        return self.history.state

    @property
    def served(self) -> ServedPolicyState | None:
        """Return what the pointer serves, if this history wrote it."""
        return self._pointer.served if self._pointer else None

    def settle(self) -> None:
        """Do step 1: keep a dead writer's whole transactions, and set aside its debris."""
        survey, length = self.survey, self.state.length
        if Remedy.FINISH in survey.remedies:
            self._journal.rewrite(survey.witnessed_length, length)
            self._write_witness()
            finished = f"Finished {length - survey.witnessed_length} bytes that a dead writer left."
            recovery.log(self._layout, "finished", finished)
        if Remedy.DISCARD in survey.remedies:
            self._quarantine(self._journal.path, length)
            self._journal.cut(length)

    def commit(self, request: Request, find_key: KeyFinder) -> Decision:
        """Do steps 2 to 5: decide a request, and make the outcome durable."""
        # 2. Decide.
        moment = self._host.moment()
        decision = RULES[1].decide(self.history, request, moment)
        if not decision.steps:
            self.rewrite_witness()  # Even a refusal may report a test as spent.
            return decision
        # 3. Seal.
        data, after = seal(self.state, decision.request, decision.steps, moment, find_key)
        # 4. Append and sync.
        self._journal.append(self.state.length, data)
        self.history = JournalHistory(after, self.history.transaction_at)
        self.transaction_id = moment.transaction_id
        # 5. Witness.
        self._write_witness()
        return decision

    def serve(self, *, promised: bool) -> None:
        """Do step 6: bring the pointer to the committed epoch.

        If the caller is `promised` that the epoch is served, a pointer that looks right is written
        again, byte for byte: it may be a dead writer's, renamed but never synced.
        """
        survey, path = self.survey, self._layout.pointer
        is_off = Remedy.SERVE in survey.remedies or self.state.serving is not survey.state.serving
        if not is_off and not promised:
            return
        # A pointer must never outlive a power cut that its witness does not.
        self.rewrite_witness()
        was_ours = survey.pointer is not None
        pointer = pointer_for(self.state, self._host.clock()) if is_off else self._pointer
        if pointer:
            if Remedy.QUARANTINE_POINTER in survey.remedies or survey.pointer_status == "unused":
                self._quarantine(path, 0)
            write_pointer(self._disk, path, pointer, self._access, first=not was_ours)
            self._pointer = pointer
        elif was_ours:  # A repair lost every champion, so nothing vouches for this one.
            self._quarantine(path, 0)
            self._disk.unlink(path)
            durable.sync_name(self._disk, path)
            self._pointer = None
        if Remedy.SERVE in survey.remedies and survey.state.transaction_count > 1:
            recovery.log(self._layout, "served", f"The pointer was {survey.pointer_status}.")

    def rewrite_witness(self) -> None:
        """Write the witness again, durably. The one that was read may never have been synced."""
        if not self._witness_written:
            self._write_witness()

    def _write_witness(self) -> None:
        write_witness(self._disk, self._layout.witness, self.state, self._access)
        self._witness_written = True

    def _quarantine(self, path: Path, start: int) -> None:
        if name := recovery.quarantine(self._disk, self._layout, path, start, self._access):
            self.quarantined.append(name)
