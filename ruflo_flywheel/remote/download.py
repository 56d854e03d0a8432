"""Fetching a whole log: for a new copy, and in place of one that is damaged or superseded."""

from collections.abc import Callable, Collection, Iterable, Iterator

from ..core.records import HEADER_LINE, commit_ending
from ..core.replay import EMPTY
from ..core.state import State
from ..errors import BadInput, StoreDamaged
from ..storage.disk import Access
from ..storage.durable import reporting
from ..storage.inventory import Inventory, intents_in
from ..storage.journal import Journal, read_lines
from ..storage.recovery import log, quarantine
from ..storage.store import Store
from ..storage.witness import Witness, read_witness, write_witness
from ..suggestions import Command
from . import config
from .fetching import LogReader
from .link import another_store
from .moves import url_ahead
from .objects import MISSING, Objects, remote_of


class Download:
    """One generation of a log, as far as it verifies. `chunks` fills in the other members."""

    def __init__(
        self, objects: Objects, generation: int, pins: Collection[str], witness: Witness | None
    ) -> None:
        self._reader, self._witness = LogReader(objects, generation, pins), witness
        self.url, self.generation = objects.url, generation
        self.state = EMPTY
        self.damage: StoreDamaged | None = None
        self.holds_witness = False

    def chunks(self) -> Iterator[bytes]:
        """Yield the bytes of a journal, up to the log's end or its first damage."""
        yield HEADER_LINE
        try:
            for data, after in self._reader.after(EMPTY):
                self.holds_witness |= self._is_witnessed(data, after)
                self.state = after
                yield data
        except StoreDamaged as damage:
            self.damage = damage

    @property
    def is_open(self) -> bool:
        """Say whether it reaches the signed transaction that names its generation."""
        return self.state.remote is not None and self.state.remote.generation >= self.generation

    def _is_witnessed(self, data: bytes, after: State) -> bool:
        witness = self._witness
        if witness is None or not self.state.length < witness.length <= after.length:
            return False
        return data[: witness.length - self.state.length].endswith(commit_ending(witness.chain))


def download(
    objects: Objects,
    pins: Collection[str],
    into: Journal,
    access: Access,
    witness: Witness | None = None,
) -> Download:
    """Write the newest generation that is open into a journal, or raise why there is none."""
    damage = None
    for generation in reversed(objects.all_generations()):
        found = Download(objects, generation, pins, witness)
        into.replace(found.chunks(), access)
        if found.is_open:
            # A repair's new key may be all that keeps a later generation from opening.
            if damage and damage.code == "unpinned_key":
                found.damage = damage
            return found
        damage = damage or found.damage
    raise damage or BadInput(
        "no_remote_store",
        f"{objects.url} holds no store, or its upload has not finished. Check the URL, or run "
        f"`{Command('remote add URL', elsewhere=True)}` with it where the store is.",
    )


def downloads(
    objects_at: Callable[[str], Objects],
    url: str,
    pins: Collection[str],
    into: Journal,
    access: Access,
    witness: Witness | None = None,
) -> Iterator[Download]:
    """Write the log at a URL into a journal, and then in turn each that it has moved to."""
    seen = set[str]()
    while url not in seen:
        seen.add(url)
        try:
            found = download(objects_at(url), pins, into, access, witness)
        except (BadInput, StoreDamaged) as error:
            if error.code in ("no_remote_store", "remote_damaged"):
                return
            raise
        yield found
        url = remote_of(found.state).url


def require_whole(objects: Objects, pins: Iterable[str], state: State) -> None:
    """Raise StoreDamaged unless a fresh checkout could read the whole log, even with no pack."""
    generation = remote_of(state).generation
    if generation and objects.generations.get(generation, 0) is None:
        raise objects.generations.damaged(generation, "the object is missing")
    folder = objects.log(generation)
    if missing := set(range(1, state.transaction_count + 1)).difference(folder.after(0)):
        raise folder.damaged(min(missing), MISSING)
    whole = Download(objects, generation, {*pins, *state.ledger_keys}, None)
    for _ in whole.chunks():
        pass  # Reading them is the check.
    if whole.damage:
        raise whole.damage


def replace_copy(store: Store, objects_at: Callable[[str], Objects], own: State | None) -> bool:
    """Put the remote's log in place of the local journal, and say whether that was done.

    It is not done if it would lose what this copy has acknowledged, unless a signed repair gave
    that up. `own` is the copy's state, if it can be read.
    """
    disk, layout = store.host.disk, store.layout
    with reporting(layout.folder, writing=True), disk.lock(layout.folder, store.lock_timeout_s):
        origin = config.read_origin(disk, layout)
        witness, access = read_witness(disk, layout.witness), layout.access(disk)
        url = _where_to_look(store.journal, objects_at, origin, own)
        if not url:
            return False
        if origin and witness and witness.lineage_id != origin.lineage:
            raise another_store(layout, origin)
        pins = (*config.pins_for(origin), *(own.ledger_keys if own else ()))
        lineage_id = own.active.lineage_id if own else origin and origin.lineage
        with store.journal.beside("journal.fetched") as fetched:
            for found in downloads(objects_at, url, pins, fetched, access, witness):
                if found.state.active.lineage_id != lineage_id:
                    return False
                if _may_replace(found, witness, own) and (
                    found.holds_witness or _accounts_for(fetched, found.state, store.journal)
                ):
                    break
                if found.damage and found.damage.code != "remote_damaged":
                    raise found.damage
            else:
                return False
            if not (own and found.holds_witness):
                quarantine(disk, layout, layout.journal, 0, access)
            store.journal.replace(fetched.read(0, found.state.length), access)
            write_witness(disk, layout.witness, found.state, access)
    log(layout, "fetched", f"Replaced the journal with the log at {found.url}.")
    return True


def _where_to_look(
    journal: Journal,
    objects_at: Callable[[str], Objects],
    origin: config.Origin | None,
    own: State | None,
) -> str | None:
    """Return the URL of a log that may supersede the copy."""
    if own is None:
        return origin.remote if origin else None
    if url := url_ahead(origin, journal, own, objects_at):
        return url
    remote = remote_of(own)
    return remote.url if objects_at(remote.url).generations.after(remote.generation) else None


def _may_replace(found: Download, witness: Witness | None, own: State | None) -> bool:
    state = found.state
    if own and own.ledger_key not in state.ledger_keys:
        return False  # A key that was retired may have leaked, and signed this.
    if found.holds_witness:
        return own is None or state.length > own.length
    return witness is None or state.repaired_epoch > witness.serving_epoch


def _accounts_for(fetched: Journal, state: State, own: Journal) -> bool:
    """Say whether a history holds each of a copy's transactions, or lists it as given up."""
    lines = read_lines(own.disk, own.path, 0) if own.size() else ()
    return all(map(Inventory(fetched, state.length).accounts_for, intents_in(lines)))
