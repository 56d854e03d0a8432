"""Getting a damaged store back. The new journal arrives by rename, so a crash means a repeat."""

from collections.abc import Collection, Iterable
from contextlib import AbstractContextManager, ExitStack, suppress
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from msgspec import UNSET
from msgspec.structs import replace

from ...audit.authentication import KnownKeys
from ...audit.examine import Examination
from ...audit.report import Finding
from ...common.ed25519 import SigningKey
from ...common.text import short
from ...core import requests as r
from ...core.history import JournalHistory
from ...core.records import FORMAT_VERSION
from ...core.replay import EMPTY
from ...core.state import State
from ...errors import BadInput, StoreDamaged
from ...inputs.arguments import actor_name, checked_text, require
from ...inputs.files import FilePath
from ...inputs.key_sources import KeySource, read_public_keys
from ...results import OrderResult
from ...storage.durable import reporting
from ...storage.journal import Journal, with_header
from ...storage.keyring import Keyring
from ...storage.layout import CONFIG_FILE, Layout
from ...storage.pointer import compare_pointer, read_pointer
from ...storage.recovery import Damage, Facts, diagnose, quarantine
from ...storage.store import Store
from ...storage.witness import Witness, read_witness, witness_of, write_witness
from ..answers import require_confirmation, serve_and_answer
from ..opening import require_store
from ..project import Project
from ..setup.new_store import Draft
from .kept_policy import STAYS, policy_to_keep, served_here
from .loss import Acceptance, key_for_repair, lost_distrusts, measure_loss


class Repaired(NamedTuple):
    """Whether a repair changed anything, what to say of it, and what it gave up."""

    changed: bool
    message: str
    loss: r.Loss | None = None


class _Diagnosis(NamedTuple):
    journal: Journal
    sound: State
    problem: str | None
    # Of two damaged journals, the better one agrees with more of the store, and then is longer.
    merit: tuple[int, bool, int]
    lost_the_served_epoch: bool


class _Patch(NamedTuple):
    """Bytes to lay over our journal."""

    start: int
    end: int
    source: Path
    past_witness: bool = False


def repair(
    project: Project,
    backup: FilePath | None,
    acceptance: Acceptance | None,
    pins: Iterable[KeySource],
    confirmation: bool,
) -> OrderResult:
    """Restore what a backup can, give up the rest if that is accepted, and serve."""
    require(backup != "", "The path of the backup is empty. Name a folder that `backup` made.")
    has_remote = _has_remote(project)
    require(backup or acceptance or has_remote, "Give --from BACKUP, or --accept-loss, or both.")
    pinned = read_public_keys(pins)
    require_confirmation(confirmation)
    require_store(project)
    if has_remote:
        from .repair_remote import repair_remote

        if backup:  # It may hold what the copy and the remote have both lost.
            with suppress(StoreDamaged):
                _repair_journal(project, backup, None, pinned)
        return repair_remote(project, acceptance)
    changed, message, loss = _repair_journal(project, backup, acceptance, pinned)
    result = serve_and_answer(project.store, message, changed=changed, whole=True)
    return replace(result, loss=loss)


def _repair_journal(
    project: Project, backup: FilePath | None, acceptance: Acceptance | None, pins: Collection[str]
) -> Repaired:
    """Lock the store, and put the best journal that there is in place of its own."""
    store, folder = project.store, project.layout.folder
    with reporting(folder, writing=True), project.host.disk.lock(folder, store.lock_timeout_s):
        repairer = Repairer(store, project.keyring, pins or None)
        return repairer.repair(project.layout.at(backup) if backup else None, acceptance)


def accept_loss(
    accepted: bool, reason: str, actor: str | None, old_key_lost: bool
) -> Acceptance | None:
    """Check a caller's arguments, and return their agreement to a loss if they gave one."""
    if not accepted:
        return None
    return Acceptance(checked_text(reason, "reason"), actor_name(actor), old_key_lost)


class Repairer:
    """Finds the best journal that the store and a backup can give. It runs under the lock."""

    def __init__(self, store: Store, keyring: Keyring, pins: Collection[str] | None) -> None:
        self._host, self._disk, self._layout = store.host, store.host.disk, store.layout
        self._own, self._keyring, self._pins = store.journal, keyring, pins
        self._access = self._layout.access(self._disk)
        self._pointer_file = read_pointer(self._disk, self._layout.pointer)
        self._witness = read_witness(self._disk, self._layout.witness)
        self._served = served_here(self._disk, self._layout)
        self._traces = [trace for trace in (self._witness, self._pointer_file.pointer) if trace]

    def repair(self, backup: Layout | None, acceptance: Acceptance | None) -> Repaired:
        """Try each way of laying the backup over the journal, and install the best."""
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
        if backup is None:  # Every trial gets a sound header, which may be all that is wrong.
            return [_Patch(0, 0, self._own.path)] if sound is EMPTY else []
        size = Journal(self._disk, backup.journal).size()
        # A backup that runs past the witness shows that the witness is old, and that something
        # may be lost. So it is taken whole only when a loss is accepted.
        witnessed = min(size, self._witness.length) if self._witness else size
        ends = sorted({witnessed, size if losing else witnessed})
        # If our journal is a fork, even its sound start is of no use.
        starts = sorted({_length(sound), 0}, reverse=True)
        return [
            _Patch(start, end, backup.journal, past_witness=end > witnessed)
            for end in ends
            for start in starts
        ]

    def _diagnose(self, journal: Journal) -> _Diagnosis:
        known = None if self._pins is None else KnownKeys(self._pins, "--ledger-public-key")
        examination = Examination(journal, quick=False, known=known)
        witness, witnessed = self._witness, []

        def observe(_history: JournalHistory, _transaction: object, after: State) -> None:
            if witness_of(after) == witness:
                witnessed.append(after)

        examination.run(journal.size(), observe, stop_at_first=True)
        sound, first = examination.state, next(iter(examination.findings), None)
        lineages = [trace.lineage_id for trace in self._traces]
        agreeing = lineages.count(sound.active.lineage_id)
        pointer = compare_pointer(self._pointer_file, JournalHistory(sound, journal.transaction_at))
        problem = None
        if sound is not EMPTY and not agreeing and len(lineages) > len(set(lineages)):
            sound, problem = EMPTY, "the witness and the pointer agree that it was another store's"
        elif first and not (witnessed and examination.stopped_at_debris):
            problem = f"transaction {first.transaction} was not sound ({first.code})"
        elif isinstance(damage := diagnose(Facts(bool(witness), bool(witnessed), pointer)), Damage):
            problem = damage.value
        merit = agreeing, pointer != "contradicts", sound.transaction_count
        is_lost = sound is EMPTY or pointer == "contradicts"
        return _Diagnosis(journal, sound, problem, merit, is_lost and not _is_undeserved(first))

    def _require_ours(self, backup: Layout, sound: State) -> None:
        if not Journal(self._disk, backup.journal).size():
            reason = f"{backup.root} holds no journal. Name a folder that `backup` made."
            raise BadInput("no_store", reason)
        theirs, ours = read_witness(self._disk, backup.witness), self._lineages(sound)
        if theirs and ours and theirs.lineage_id not in ours:
            raise BadInput("wrong_backup", f"{backup.root} is a backup of another store.")

    def _patched(self, patch: _Patch, number: int) -> AbstractContextManager[Journal]:
        own, (start, end, source, _) = self._own, patch
        chunks = chain(
            own.read(0, start),
            Journal(self._disk, source).read(start, end),
            own.read(max(start, end), own.size()),
        )
        return own.trial(f"restored{number}", with_header(FORMAT_VERSION, chunks), self._access)

    def _install(self, best: _Diagnosis, same_up_to: int, accepted: Acceptance | None) -> Repaired:
        disk, layout, length = self._disk, self._layout, _length(best.sound)
        key, about_key, requests = None, "", list[r.Request]()
        if accepted:
            key, about_key, requests = self._signing_key(best.sound, accepted)
        kept_as = quarantine(disk, layout, layout.journal, same_up_to, self._access)
        loss, message = None, "Restored, with nothing lost."
        if accepted and key:
            quarantine(disk, layout, layout.witness, 0, self._access)
            traces = [t for t in self._traces if t.lineage_id == self._lineages(best.sound)[0]]
            # A pointer counts the tests before its promotion, which were another champion's.
            epoch = best.sound.active.serving_epoch
            traces = [t for t in traces if isinstance(t, Witness) or t.serving_epoch > epoch]
            kept = self._policy_to_keep(best, key)
            upheld = (r.Rollback,) if kept else ()
            loss, message = measure_loss(
                best.journal, length, traces, str(best.problem), kept_as, upheld=upheld
            )
            wrecks = best.journal, self._own  # A backup may have been laid over what ours holds.
            distrusts, about_keys = lost_distrusts(wrecks, length, best.sound, accepted)
            message += about_keys + (STAYS if kept else "")
            requests += distrusts
            requests.append(r.Repair(accepted.reason, accepted.actor, loss, kept=kept or UNSET))
        ending = Draft(best.sound, self._host, lambda key_id: key or self._keyring.find(key_id))
        chunks = chain(best.journal.read(0, length), ending.chunks(requests))
        version = FORMAT_VERSION if accepted else best.sound.rules_version
        self._own.replace(with_header(version, chunks), self._access)
        write_witness(disk, layout.witness, ending.state, self._access)
        return Repaired(True, message + self._about_serving(ending.state) + about_key, loss)

    def _policy_to_keep(self, best: _Diagnosis, key: SigningKey) -> r.KeptPolicy | None:
        if not (best.lost_the_served_epoch and self._served):
            return None
        sound, lineage_id = best.sound, self._lineages(best.sound)[0]
        return policy_to_keep(self._served, sound, lineage_id, sound.ledger_key or key.key_id)

    def _about_serving(self, state: State) -> str:
        pointer, champion_ref = self._pointer_file.pointer, state.active.active_champion_ref
        if pointer is None or pointer.champion_ref == champion_ref:
            return ""
        now = "nothing is served" if state.params is None else f"{short(champion_ref)} is served"
        return f" The champion {short(pointer.champion_ref)} was lost, and {now} instead."

    def _signing_key(
        self, sound: State, accepted: Acceptance
    ) -> tuple[SigningKey, str, list[r.Request]]:
        """Return the key for the repair, what to say of it, and what to record first."""
        if sound.remote:
            reason = f"This store has a remote. Put {CONFIG_FILE} back, and repeat the command."
            raise BadInput("invalid_config", reason)
        held = self._key_of_the_served() if sound is EMPTY and not accepted.old_key_lost else None
        key, message, requests = (
            (held, "", []) if held else key_for_repair(self._keyring, sound, accepted)
        )
        if sound is EMPTY:
            known = self._lineages(sound)
            lineage_id = known[0] if known else self._host.new_id(self._host.clock())
            requests = [r.Genesis(lineage_id, key.key_id)]
        return key, message, requests

    def _key_of_the_served(self) -> SigningKey | None:
        """Find the key that signed for the served policy, when no journal is left to name one."""
        for seen in self._served:
            with suppress(BadInput):
                return self._keyring.find(seen.head.ledger_key or "")
        return None

    def _lineages(self, sound: State) -> list[str]:
        known = (sound.active.lineage_id, *(trace.lineage_id for trace in self._traces))
        return list(filter(None, known))


def _has_remote(project: Project) -> bool:
    with reporting(project.layout.root, writing=False), suppress(StoreDamaged):
        store = project.store
        return project.upstream.is_configured() or bool(
            store.read_copy(lambda survey: survey.state.remote)
        )
    return False


def _is_undeserved(first: Finding | None) -> bool:
    """Say whether the first fault is a signed decision that was wrong, which is not to be kept."""
    return first is not None and first.code in ("wrong_decision", "invalid_receipt")


def _length(sound: State) -> int:
    return 0 if sound is EMPTY else sound.length
