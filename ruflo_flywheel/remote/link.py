"""A writer's dealings with the remote: catching up, committing and publishing."""

from collections.abc import Callable
from contextlib import suppress

from ..core.history import JournalHistory
from ..core.proof import is_vouched_for, proof_of
from ..core.publication import Publication
from ..core.records import Malformed
from ..core.requests import UseRemote
from ..core.state import State
from ..errors import BadInput, StorageFailed, StoreBusy, StoreDamaged
from ..inputs.cancellation import stop_if_cancelled
from ..storage.host import Host
from ..storage.journal import Journal
from ..storage.layout import CONFIG_FILE, Layout
from ..storage.writer import SharedLog, Writer
from . import config, formats
from .fetching import LogReader
from .moves import missed_move, url_ahead
from .objects import MISSING, NOT_OURS, PACK_TRANSACTIONS, Numbered, Objects, remote_of
from .publishing import Publisher
from .uploading import newest_transactions, upload, upload_newest_pack

_BATCH_BYTES = 2**23
_MOST_RACES = 1_000


class Link(SharedLog):
    """Serves one writer, for as long as it holds the local lock."""

    def __init__(self, host: Host, layout: Layout, objects_at: Callable[[str], Objects]) -> None:
        self._objects_at, self._layout = objects_at, layout
        self._journal = Journal(host.disk, layout.journal)
        self._origin = config.read_origin(host.disk, layout)
        self._publishers: dict[str, Publisher] = {}
        self._races_lost = 0
        self._pack_ends_at: State | None = None
        self._has_published = False

    def catch_up(self, writer: Writer) -> None:
        """Fetch, and finish the upload of a move."""
        if not self.fetch(writer):
            remote = remote_of(writer.state)
            upload(self._objects_at(remote.url), remote.generation, self._journal, writer.state)

    def fetch(self, writer: Writer) -> bool:
        """Append what others have committed, and say whether the log has all that this copy has.

        Nothing is written to the remote. Raises StoreDamaged if the log has lost its end.
        """
        self._require_pinned(writer.history)
        is_in_log = self._fetch(writer)
        remote = remote_of(writer.state)
        if ahead := self._publisher(remote.url).newest_ahead(writer.state, remote):
            is_in_log = self._fetch(writer)  # It may have been committed a moment ago.
            if ahead.number > remote_of(writer.state).publications:
                raise self._cut_short(writer.state, ahead)
        return is_in_log

    def has_news(self, history: JournalHistory) -> bool:
        """Say whether a fetch would find anything: a transaction, a move or damage."""
        state, remote = history.state, remote_of(history.state)
        try:
            self.require_named(state)
            if any(self._beyond(state)):
                return True
            self._is_in_log(history)
        except StoreDamaged:
            return True
        return self._publisher(remote.url).newest_ahead(state, remote) is not None

    def is_published(self, history: JournalHistory) -> bool:
        """Check the pins as a writer would, and say whether followers are served."""
        self._require_pinned(history)
        remote = remote_of(history.state)
        return self._publisher(remote.url).is_published(history.state, remote)

    def require_named(self, state: State) -> None:
        """Raise StoreDamaged if `flywheel.toml` shows a move that this state has missed."""
        if url := url_ahead(self._origin, self._journal, state, self._objects_at):
            raise missed_move(self._layout, state, url)

    def require_writable(self, state: State) -> None:
        """Raise BadInput if older releases may still use a log that a commit would move on."""
        formats.require_writable(self._journal.disk, self._layout, state)

    def commit(self, writer: Writer, data: bytes, after: State) -> bool:
        """Write a transaction as its object. If another writer has won, catch up and say False."""
        stop_if_cancelled()
        number = after.transaction_count
        if self._log(writer.state).create(number, data) == data:
            if number % PACK_TRANSACTIONS == 0:
                self._pack_ends_at = after
            return True
        self._races_lost += 1
        if self._races_lost > _MOST_RACES:
            reason = "Other writers kept reaching the remote first. Repeating the command is safe."
            raise StoreBusy("busy", reason)
        self.catch_up(writer)
        return False

    def publish(self, history: JournalHistory, *, promised: bool) -> None:
        """Give followers the committed epoch, unless they have it."""
        self._has_published = True
        remote = remote_of(history.state)
        self._publisher(remote.url).publish(history, remote, promised=promised)

    def tidy(self, history: JournalHistory) -> None:
        """Write what is derived and still missing. A failure here breaks no promise."""
        with suppress(StorageFailed, Malformed, OSError):
            if not self._has_published:
                self.publish(history, promised=False)
            if state := self._pack_ends_at:
                remote = remote_of(state)
                packs = self._objects_at(remote.url).packs(remote.generation)
                upload_newest_pack(packs, self._journal, state)

    def _fetch(self, writer: Writer) -> bool:
        """Append the log's new transactions, following any move, and say whether it has ours."""
        url = None
        try:
            while url != remote_of(writer.state).url:
                url = remote_of(writer.state).url
                # A listing also shows what lies past a missing object.
                newer, later_generations = self._beyond(writer.state)
                if newer:
                    self._append_up_to(writer, newer[-1])
                if later_generations and url == remote_of(writer.state).url:
                    # The object that closed this log is gone.
                    problem = f"a repair has begun generation {max(later_generations)} of the log"
                    raise self._log(writer.state).damaged(
                        writer.state.transaction_count + 1, problem
                    )
        except (StorageFailed, StoreDamaged) as error:
            if error.code in ("remote_failed", "remote_damaged"):
                self.require_named(writer.state)  # A bucket that was left may be in any state.
            raise
        self.require_named(writer.state)
        return self._is_in_log(writer.history)

    def _append_up_to(self, writer: Writer, last: int) -> None:
        remote, reached = remote_of(writer.state), writer.state
        pins = config.pins_for(self._origin)
        reader = LogReader(self._objects_at(remote.url), remote.generation, pins)
        batch = bytearray()
        try:
            for data, reached in reader.after(writer.state, last):
                batch += data
                if remote_of(reached).url != remote.url:
                    break
                if len(batch) >= _BATCH_BYTES:
                    whole, batch = bytes(batch), bytearray()
                    writer.append(whole, reached)
        finally:  # What was verified is kept, so that a repair loses as little as it can.
            if batch:
                writer.append(bytes(batch), reached)

    def _is_in_log(self, history: JournalHistory) -> bool:
        """Say whether the log has this copy's last transaction. Only a move may leave it out."""
        state, log = history.state, self._log(history.state)
        number = state.transaction_count
        found = log.get(number)
        if [found] == newest_transactions(self._journal, state, 1):
            return True
        if found is not None:
            raise log.damaged(number, NOT_OURS)
        head = history.transaction_at(state.head_offset)
        has_just_moved = not state.unsigned_count and isinstance(head.intent.request, UseRemote)
        # A move uploads the history first, so a log with no start has been emptied since.
        if not has_just_moved or log.get(1, 0) is None:
            raise log.damaged(number, MISSING)
        return False

    def _require_pinned(self, history: JournalHistory) -> None:
        """Refuse a copy that the file or the environment does not name. A checkout can hold one."""
        lineage_id = history.state.active.lineage_id
        config.require_pinned_lineage(lineage_id)
        if self._origin and self._origin.lineage != lineage_id:
            raise another_store(self._layout, self._origin)
        pins, proof = config.pins_in_environment(), proof_of(history)
        if pins and not (proof and is_vouched_for(proof.heads[0], proof.rotations, pins)):
            raise BadInput(
                "wrong_store",
                f"No key in {config.PINS_VARIABLE} vouches for the store in {self._layout.folder}. "
                "Pin its first ledger key there, and any that replaced a lost one.",
            )

    def _cut_short(self, state: State, ahead: Publication) -> StoreDamaged:
        epoch = ahead.state.active.serving_epoch
        problem = f"the log ends here, though epoch {epoch} was published from a later part"
        return self._log(state).damaged(state.transaction_count + 1, problem)

    def _beyond(self, state: State) -> tuple[list[int], set[int]]:
        remote = remote_of(state)
        return self._objects_at(remote.url).beyond(remote.generation, state.transaction_count)

    def _log(self, state: State) -> Numbered:
        remote = remote_of(state)
        return self._objects_at(remote.url).log(remote.generation)

    def _publisher(self, url: str) -> Publisher:
        return self._publishers.setdefault(url, Publisher(self._objects_at(url), self._journal))


def another_store(layout: Layout, origin: config.Origin) -> BadInput:
    """Return the error for a local store that is not the one that `flywheel.toml` names."""
    return BadInput(
        "wrong_store",
        f"{CONFIG_FILE} names the store {origin.lineage}, and {layout.folder} holds another. "
        "Move that folder away to fetch the one that is named, or correct the file.",
    )
