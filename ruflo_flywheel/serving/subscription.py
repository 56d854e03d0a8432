"""One poll of a follower: find the newest publication, judge it, and switch the pointer.

A follower keeps the last publication that it took. From that it knows its store, how far it has
come and which keys are retired, and from that it writes the proof and the pointer.
"""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import NamedTuple

from ..core.publication import (
    MAX_PUBLICATION_BYTES,
    Publication,
    decode_publication,
    has_newer_format,
)
from ..errors import BadInput, FlywheelError, StoreDamaged
from ..limits import LOCK_TIMEOUT_S
from ..remote.objects import LATEST, Objects
from ..remote.urls import is_web
from ..storage.disk import Access
from ..storage.durable import ensure_folder, replace_file, reporting
from ..storage.gitignore import ignore_serving_files
from ..storage.host import Host
from ..storage.layout import FILE_BITS, FOLDER_BITS, Layout
from ..storage.pointer import encode_pointer, pointer_for, publish, read_pointer
from ..storage.proof import encode_proof, keeping, read_proof

_MOST_REFUSED = 8  # In one poll. A server that answers every name must not hold a follower.
_POLLS_FOR_EACH_HINT = 30  # The hint holds the whole policy, and only a gap makes it needed.
_CHECK_THE_PINS = (
    "Check the URL, that you pinned the store's first ledger key and any that replaced a lost "
    "one, and who can write the bucket."
)


class _Epoch(NamedTuple):
    number: int
    chain: str | None  # Tells it from a rival history's epoch of that number.


class Subscription:
    """Follows one store into one project. Several processes may do so at once."""

    def __init__(
        self, url: str, layout: Layout, pins: Collection[str], lineages: Collection[str], host: Host
    ) -> None:
        self._objects, self._pins = Objects(host.open_bucket(url), url), pins
        self._layout, self._lineages = layout, lineages
        self._host, self._disk = host, host.disk
        self._kept_file = layout.followed / "publication"
        self._check_or_forget = (
            "Check the URL, and who can write the bucket. If you replaced or restored the store "
            f"yourself, stop the follower, delete {layout.pointer} and {layout.followed}, and "
            "start it again."
        )
        self._kept: Publication | None = None
        self._is_durable = False
        self._quiet_polls = 0  # Since the start, or the last problem.

    def poll(self) -> FlywheelError | None:
        """Serve the newest publication that holds, and return what was wrong, if anything was."""
        problem: FlywheelError | None = None
        with reporting(self._layout.followed, writing=True):
            self._require_no_store()
            newest = kept = self._read_kept()
            try:
                for found in self._search(kept):
                    if isinstance(found, Publication):
                        newest = found
                    else:
                        problem = found
            except FlywheelError as error:
                problem = error
            if newest and (newest is not kept or not self._is_served(newest)):
                self._take(newest)
        problem = problem or self._concern(newest)
        self._quiet_polls = 0 if problem else self._quiet_polls + 1
        return problem

    def may_follow(self, lineage_id: str | None) -> bool:
        """Say whether a store is among those that were asked for, if any was."""
        return not self._lineages or lineage_id in self._lineages

    def _search(self, newest: Publication | None) -> Iterator[Publication | StoreDamaged]:
        """Yield each later publication, and each refusal: first the hint, then the next numbers."""
        publications = self._objects.publications
        needs_hint = newest is None or self._quiet_polls % _POLLS_FOR_EACH_HINT == 0
        if needs_hint and (found := self._read_hint(newest)):
            yield found
            newest = found if isinstance(found, Publication) else newest
        number, refused = newest.number if newest else 0, 0
        while refused < _MOST_REFUSED:
            number += 1
            data = publications.get(number, MAX_PUBLICATION_BYTES)
            if data is None:
                return
            place = publications.place(number)
            found = self._judge(data, newest, place) or _refusal(place, "it is an older one")
            yield found
            if isinstance(found, Publication):
                newest, number = found, max(number, found.number)
            else:
                refused += 1

    def _read_hint(self, kept: Publication | None) -> Publication | StoreDamaged | None:
        """Return the hint if it may follow `kept`, or what is wrong. None means nothing new."""
        hint = self._objects.bucket.get(LATEST, MAX_PUBLICATION_BYTES)
        place = f"{self._objects.url}/{LATEST}"
        if hint is not None and (found := self._judge(hint, kept, place)):
            return found
        return self._loss_of(kept) if kept and hint != kept.data else None

    def _loss_of(self, kept: Publication) -> StoreDamaged | None:
        """Return an error if the remote no longer has what is served. It would look quiet."""
        publications = self._objects.publications
        found = decode_publication(publications.get(kept.number, MAX_PUBLICATION_BYTES) or b"")
        if found and (found.number > kept.number or _epoch_of(found) == _epoch_of(kept)):
            return None
        problem = "the publication that is served here is missing, withheld or replaced"
        return publications.damaged(kept.number, problem, self._check_or_forget)

    def _judge(
        self, data: bytes, kept: Publication | None, place: str
    ) -> Publication | StoreDamaged | None:
        """Return a publication that may follow `kept`, or why not. None means nothing new."""
        if kept and data == kept.data:
            return None
        found = decode_publication(data)
        if found is None and has_newer_format(data):
            problem = "it says that it has a newer format than this release reads"
            remedy = "The served policy is unchanged. Upgrade ruflo-flywheel on this follower."
            return StoreDamaged("newer_format", place, 0, problem, remedy)
        if found is None:
            return _refusal(place, "it is no publication, or was edited")
        if not found.is_vouched_for(self._pins):
            return _refusal(place, "no pinned ledger key vouches for it")
        if foreign := self._why_foreign(found, kept):
            return _refusal(place, foreign, self._check_or_forget)
        if kept and found.number <= kept.number:
            return None
        if kept and self._rests_on_a_retired_key(found, kept):
            return _refusal(
                place, "it rests on a ledger key that was retired", self._check_or_forget
            )
        if self._goes_back(found, kept):
            problem = "its epoch does not follow the one that is served"
            return _refusal(place, problem, self._check_or_forget)
        return found

    def _rests_on_a_retired_key(self, found: Publication, kept: Publication) -> bool:
        retired = kept.state.retired_keys
        believed = {kept.state.ledger_key, *self._pins}.difference(retired)
        return found.state.ledger_key in retired or not found.is_vouched_for(believed)

    def _why_foreign(self, found: Publication, kept: Publication | None) -> str | None:
        """Say why a publication is another store's, if it is. Stores may share a key."""
        pointer = None if kept else read_pointer(self._disk, self._layout.pointer).pointer
        served = kept.state.active.lineage_id if kept else pointer and pointer.lineage_id
        lineage_id, url = found.state.active.lineage_id, self._objects.url
        if not self.may_follow(lineage_id) or served not in (None, lineage_id):
            return f"it is of another store, {lineage_id}"
        if not (len(self._lineages) == 1 or served or is_web(url) or found.remote.url == url):
            return f"it is of the store at {found.remote.url}"
        return None

    def _goes_back(self, found: Publication, kept: Publication | None) -> bool:
        """Say whether a publication's epoch is older than one seen here, or is a rival of it."""
        seen = []
        pointer = read_pointer(self._disk, self._layout.pointer).pointer
        if pointer and pointer.lineage_id == found.state.active.lineage_id:
            seen.append(_Epoch(pointer.serving_epoch, pointer.chain))
        if kept and kept.state.serving:
            seen.append(_epoch_of(kept))
        now = _epoch_of(found)
        return any(now.number <= before.number and now != before for before in seen)

    def _concern(self, newest: Publication | None) -> FlywheelError | None:
        """Return what an operator should know though nothing was refused, if there is anything."""
        url = self._objects.url
        if newest is None or newest.state.params is None:
            reason = f"{url} has published no policy. Check the URL and the policy's name."
            return BadInput("nothing_served", reason)
        if not is_web(url) and newest.remote.url != url:
            reason = f"The store's remote is {newest.remote.url}, and not {url}. Follow it there."
            return BadInput("remote_moved", reason)
        return None

    def _read_kept(self) -> Publication | None:
        data = b""
        with suppress(FileNotFoundError):
            data = self._disk.read(self._kept_file, 0, MAX_PUBLICATION_BYTES)
        if self._kept is None or data != self._kept.data:
            found = decode_publication(data)
            is_ours = found and self.may_follow(found.state.active.lineage_id)
            self._kept = found if found and is_ours and found.is_vouched_for(self._pins) else None
            self._is_durable = False
        return self._kept

    def _is_served(self, publication: Publication) -> bool:
        """Say whether the pointer is this publication's. Another's write may not be durable."""
        pointer = read_pointer(self._disk, self._layout.pointer).pointer
        expected = pointer_for(publication.state, pointer.materialized_at if pointer else 0)
        proof = read_proof(self._disk, self._layout.proof)
        has_proof = proof is not None and proof.heads[-1:] == publication.proof.heads
        return self._is_durable and (expected is None or (pointer == expected and has_proof))

    def _take(self, newest: Publication) -> None:
        """Keep a publication, then write its proof, and then its pointer, each durably."""
        disk, layout = self._disk, self._layout
        ensure_folder(disk, layout.root)
        root = disk.info(layout.root)
        access = (root.access if root else Access(0o700)).masked(FOLDER_BITS)
        ensure_folder(disk, layout.pointer.parent, access)
        ensure_folder(disk, layout.followed, access)
        with disk.lock(layout.followed, LOCK_TIMEOUT_S):
            kept = self._read_kept()  # Another process may have come further meanwhile.
            if kept and not isinstance(self._judge(newest.data, kept, ""), Publication):
                newest = kept
            if kept is None:
                ignore_serving_files(disk, layout)
                replace_file(
                    disk, layout.followed / ".gitignore", [b"*\n"], access.masked(FILE_BITS)
                )
            replace_file(disk, self._kept_file, [newest.data], access.masked(FILE_BITS))
            self._serve(newest, access)
            self._kept, self._is_durable = newest, True

    def _serve(self, newest: Publication, access: Access) -> None:
        disk, layout = self._disk, self._layout
        outgoing = read_pointer(disk, layout.pointer).pointer
        pointer = pointer_for(newest.state, self._host.clock())
        if pointer is None:
            return
        if outgoing and outgoing.materialization_hash == pointer.materialization_hash:
            pointer, outgoing = outgoing, None
        proof = keeping(newest.proof, read_proof(disk, layout.proof), outgoing)
        publish(disk, layout, layout.proof, encode_proof(proof), access, first=False)
        data = encode_pointer(pointer, newest.state)
        publish(disk, layout, layout.pointer, data, access, first=False)

    def _require_no_store(self) -> None:
        if self._disk.info(self._layout.folder):
            raise BadInput(
                "store_exists",
                f"{self._layout.root} has a {self._layout.called}, which writes the pointer "
                f"itself. Follow into another folder, or run `{self._layout.command('recover')}`.",
            )


def _epoch_of(publication: Publication) -> _Epoch:
    state = publication.state
    return _Epoch(state.active.serving_epoch, state.serving.chain if state.serving else None)


def _refusal(place: str, why: str, remedy: str = _CHECK_THE_PINS) -> StoreDamaged:
    remedy = f"The served policy is unchanged. {remedy}"
    return StoreDamaged("publication_refused", place, 0, f"it was refused, because {why}", remedy)
