"""Getting a damaged store back. The new journal arrives by rename, so a crash means a repeat."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from ..audit.examine import Examination
from ..common.keys import SigningKey
from ..common.text import short
from ..core import requests as r
from ..core.history import Past
from ..core.records import HEADER_LINE
from ..core.replay import EMPTY
from ..core.state import State
from ..errors import BadInput, StoreDamaged
from ..storage.durable import draft, read_chunks, replace_file, set_aside
from ..storage.journal import Journal
from ..storage.keyring import Keyring
from ..storage.layout import FILE_BITS, Layout
from ..storage.pointer import compare_pointer, read_pointer
from ..storage.store import Store
from ..storage.witness import read_witness, witness_of, write_witness
from .create import Draft
from .loss import measure_loss


class Acceptance(NamedTuple):
    """A person's agreement to lose whatever cannot be restored."""

    reason: str
    actor: str
    old_key_lost: bool


class Repaired(NamedTuple):
    changed: bool
    message: str
    loss: r.Loss | None = None


class _Diagnosis(NamedTuple):
    journal: Journal
    sound: State
    problem: str | None
    # Of two damaged journals, the better one agrees with more of the store, and then is longer.
    merit: tuple[int, bool, int]


class _Patch(NamedTuple):
    """Bytes to lay over our journal."""

    start: int
    end: int
    source: Path | None  # None stands for the header, which is the same in every journal.
    past_witness: bool = False


class Repairer:
    """Runs under the lock."""

    def __init__(self, store: Store, keyring: Keyring, pins: Collection[str] | None) -> None:
        self._host, self._disk, self._layout = store.host, store.host.disk, store.layout
        self._own, self._keyring, self._pins = store.journal, keyring, pins
        self._access = self._layout.access(self._disk)
        self._pointer_file = read_pointer(self._disk, self._layout.pointer)
        self._witness = read_witness(self._disk, self._layout.witness)
        self._traces = [trace for trace in (self._witness, self._pointer_file.pointer) if trace]

    def repair(self, backup: Layout | None, acceptance: Acceptance | None) -> Repaired:
        own = best = self._diagnose(self._own)
        if own.problem is None:
            return Repaired(False, "Nothing is damaged.")
        if backup:
            self._require_ours(backup, own.sound)
        same_up_to = _length(own.sound)
        with ExitStack() as drafts:
            patches = self._patches(own.sound, backup, losing=acceptance is not None)
            for number, patch in enumerate(patches):
                found = self._diagnose(drafts.enter_context(self._patched(patch, number)))
                if patch.past_witness:
                    found = found._replace(problem=found.problem or own.problem)
                if found.problem is None or found.merit > best.merit:
                    best, same_up_to = found, patch.start
                if best.problem is None:
                    break
            if best.problem and not acceptance:
                raise StoreDamaged(
                    "backup_insufficient",
                    self._own.path,
                    _length(best.sound),
                    f"even with {backup.root if backup else 'no backup'}, {best.problem}",
                    "Try a newer backup, or add --accept-loss to keep every sound transaction.",
                )
            return self._install(best, same_up_to, acceptance if best.problem else None)

    def _patches(self, sound: State, backup: Layout | None, *, losing: bool) -> list[_Patch]:
        if backup is None:
            return [_Patch(0, len(HEADER_LINE), None)] if sound is EMPTY else []
        size = Journal(self._disk, backup.journal).size()
        # A backup that runs past the witness shows that the witness is old, and that something
        # may be lost. So it is taken whole only when a loss is accepted.
        witnessed = min(size, self._witness.length) if self._witness else size
        ends = sorted({witnessed, size if losing else witnessed})
        # If our journal is a fork, even its sound start is of no use.
        starts = sorted({_length(sound), 0}, reverse=True)
        return [_Patch(a, b, backup.journal, b > witnessed) for b in ends for a in starts]

    def _diagnose(self, journal: Journal) -> _Diagnosis:
        examination = Examination(journal, quick=False, pins=self._pins)
        witness, witnessed = self._witness, []

        def observe(_past: Past, _transaction: object, after: State) -> None:
            if witness_of(after) == witness:
                witnessed.append(after)

        examination.run(journal.size(), observe, stop_at_first=True)
        sound, first = examination.state, next(iter(examination.findings), None)
        lineages = [trace.lineage_id for trace in self._traces]
        agreeing = lineages.count(sound.active.lineage_id)
        pointer = compare_pointer(self._pointer_file, Past(sound, journal.transaction_at))
        problem = None
        if sound is not EMPTY and not agreeing and len(lineages) > len(set(lineages)):
            sound, problem = EMPTY, "the witness and the pointer agree that it was another store's"
        elif first and not (witnessed and first.code == "journal_damaged"):  # Not mere debris.
            problem = f"transaction {first.transaction} was not sound ({first.code})"
        elif witness is None:
            problem = "the witness was missing or damaged"
        elif not witnessed:
            problem = "the journal did not reach the last acknowledged transaction"
        elif pointer == "contradicts":
            problem = "the journal was older than the pointer, or forked from it"
        merit = agreeing, pointer != "contradicts", sound.transaction_count
        return _Diagnosis(journal, sound, problem, merit)

    def _require_ours(self, backup: Layout, sound: State) -> None:
        if not Journal(self._disk, backup.journal).size():
            reason = f"{backup.root} holds no journal. Name a folder that `backup` made."
            raise BadInput("no_store", reason)
        theirs, ours = read_witness(self._disk, backup.witness), self._lineages(sound)
        if theirs and ours and theirs.lineage_id not in ours:
            raise BadInput("wrong_backup", f"{backup.root} is a backup of another store.")

    @contextmanager
    def _patched(self, patch: _Patch, number: int) -> Iterator[Journal]:
        disk, own, (start, end, source, _) = self._disk, self._own, patch
        chunks = chain(
            read_chunks(disk, own.path, 0, start),
            read_chunks(disk, source, start, end) if source else [HEADER_LINE],
            read_chunks(disk, own.path, max(start, end), own.size()),
        )
        name, access = self._layout.folder / f"restored{number}", self._access.masked(FILE_BITS)
        with draft(disk, name, chunks, access, durably=False) as path:
            yield Journal(disk, path)
            disk.unlink(path)

    def _install(self, best: _Diagnosis, same_up_to: int, accepted: Acceptance | None) -> Repaired:
        disk, layout, length = self._disk, self._layout, _length(best.sound)
        key, about_key, requests = None, "", list[r.Request]()
        if accepted:
            key, about_key, requests = self._signing_key(best.sound, accepted)
        kept_as = set_aside(disk, layout.journal, same_up_to, layout.quarantine, self._access)
        loss, message = None, "Restored, with nothing lost."
        if accepted:
            set_aside(disk, layout.witness, 0, layout.quarantine, self._access)
            traces = [t for t in self._traces if t.lineage_id == self._lineages(best.sound)[0]]
            loss, message = measure_loss(best.journal, length, traces, str(best.problem), kept_as)
            requests.append(r.Repair(accepted.reason, accepted.actor, loss))
        ending = Draft(best.sound, self._host, lambda key_id: key or self._keyring.find(key_id))
        chunks = chain(read_chunks(disk, best.journal.path, 0, length), ending.chunks(requests))
        replace_file(disk, layout.journal, chunks, self._access.masked(FILE_BITS))
        write_witness(disk, layout.witness, ending.state, self._access)
        return Repaired(True, message + self._about_serving(ending.state) + about_key, loss)

    def _about_serving(self, state: State) -> str:
        pointer, champion_ref = self._pointer_file.pointer, state.active.active_champion_ref
        if pointer is None or pointer.champion_ref == champion_ref:
            return ""
        now = "nothing is served" if state.params is None else f"{short(champion_ref)} is served"
        return f" The champion {short(pointer.champion_ref)} was lost, and {now} instead."

    def _signing_key(
        self, sound: State, accepted: Acceptance
    ) -> tuple[SigningKey, str, list[r.Request]]:
        """The key for the repair; and if it is new, what to say and what to record first."""
        if sound is not EMPTY and not accepted.old_key_lost:
            return self._keyring.find(sound.ledger_key), "", []
        key, path = self._keyring.provide(self._keyring.named)
        if key.key_id in sound.retired_keys:
            reason = f"{path} holds a retired ledger key. Name a file that does not exist yet."
            raise BadInput("invalid_key", reason)
        message = f" The ledger key is now {path}. Back it up."
        if sound is EMPTY:
            lineage_id = [*self._lineages(sound), self._host.new_id(self._host.clock())][0]
            return key, message, [r.Genesis(lineage_id, key.key_id)]
        rotation = r.RotateLedgerKey(accepted.reason, accepted.actor, key.key_id, old_key_lost=True)
        return key, message, [rotation] * (key.key_id != sound.ledger_key)

    def _lineages(self, sound: State) -> list[str]:
        known = (sound.active.lineage_id, *(trace.lineage_id for trace in self._traces))
        return list(filter(None, known))


def _length(sound: State) -> int:
    return 0 if sound is EMPTY else sound.length
