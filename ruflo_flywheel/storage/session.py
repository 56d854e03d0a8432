"""What a writer does while it holds the lock."""

from pathlib import Path

from ..core.history import Past
from ..core.requests import Request
from ..core.signing import KeyFinder, seal
from ..core.state import ServedPolicyState, State
from ..core.transitions import Decision, decide
from . import durable
from .disk import Access
from .host import Host
from .layout import Layout
from .pointer import pointer_for, write_pointer
from .settle import Action
from .survey import Survey
from .witness import write_witness


class Session:
    def __init__(self, host: Host, layout: Layout, access: Access, found: Survey) -> None:
        self._host, self._disk, self._layout, self._access = host, host.disk, layout, access
        self._witnessed = False
        self.found = found
        self.past = found.past
        self._pointer = found.pointer
        self.quarantined: list[str] = []
        self.transaction_id: str | None = None

    @property
    def state(self) -> State:
        return self.past.state

    @property
    def served(self) -> ServedPolicyState | None:
        return self._pointer.served if self._pointer else None

    def settle_journal(self) -> None:
        disk, journal, found = self._disk, self._layout.journal, self.found
        if Action.FINISH in found.actions:
            # Readable is not durable: after a failed sync the kernel marks these pages clean,
            # and no later sync would write them.
            start = found.witnessed_length
            chunks = durable.read_chunks(disk, journal, start, self.state.length)
            durable.write_at(disk, journal, start, chunks)
            self._write_witness()
        if Action.DISCARD in found.actions:
            self._quarantine(journal, self.state.length)
            durable.cut(disk, journal, self.state.length)

    def transact(self, request: Request, find_key: KeyFinder) -> Decision:
        """Decide, and make the outcome durable before anyone hears of it."""
        now_ms = self._host.clock()
        transaction_id = self._host.new_id(now_ms)
        decision = decide(self.past, request, now_ms, transaction_id)
        if decision.steps:
            data, after = seal(
                self.state, decision.request, decision.steps, now_ms, transaction_id, find_key
            )
            durable.write_at(self._disk, self._layout.journal, self.state.length, [data])
            self.past = Past(after, self.past.transaction_at)
            self.transaction_id = transaction_id
            self._write_witness()
        else:
            self.affirm()  # Even a refusal may report a test as spent, or a receipt as expired.
        return decision

    def affirm(self) -> None:
        """The witness that we read may be a dead writer's, renamed but never synced."""
        if not self._witnessed:
            self._write_witness()

    def serve(self, *, promised: bool) -> None:
        """Bring the pointer to the committed epoch.

        When the caller is to be told that the epoch is served, a pointer that looks right is
        written again, byte for byte, for the same reason as in `affirm`.
        """
        found, path = self.found, self._layout.pointer
        off = Action.MATERIALIZE in found.actions or self.state.serving is not found.state.serving
        if not off and not promised:
            return
        self.affirm()  # A pointer must never outlive a power cut that its witness does not.
        ours = found.pointer is not None
        pointer = pointer_for(self.state, self._host.clock()) if off else self._pointer
        if pointer:
            if Action.QUARANTINE_POINTER in found.actions or found.pointer_status == "unused":
                self._quarantine(path, 0)
            write_pointer(self._disk, path, pointer, self._access, first=not ours)
            self._pointer = pointer
        elif ours:  # A repair lost every champion, so nothing vouches for this one.
            self._quarantine(path, 0)
            self._disk.unlink(path)
            durable.sync_name(self._disk, path)
            self._pointer = None

    def _write_witness(self) -> None:
        write_witness(self._disk, self._layout.witness, self.state, self._access)
        self._witnessed = True

    def _quarantine(self, path: Path, start: int) -> None:
        name = durable.set_aside(self._disk, path, start, self._layout.quarantine, self._access)
        if name:
            self.quarantined.append(name)
