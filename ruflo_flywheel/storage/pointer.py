"""The served policy: one small file, derived from the journal and switched by rename."""

import errno
from pathlib import Path
from typing import Any, Literal, NamedTuple

import msgspec
from msgspec import UNSET

from ..common.canonical import MAX_INTEGER, canonical, content_id, joined, members
from ..common.exact import as_served, exact_json
from ..common.types import Count, Milliseconds, Strict
from ..common.values import Json, JsonObject, Trail, map_leaves
from ..core.history import JournalHistory
from ..core.state import ServedPolicyState, Serving, State
from ..errors import BadInput
from .disk import Access, Disk
from .durable import ensure_folder, replace_file
from .layout import Layout

_MAX_BYTES = 16 * 2**20
_IS_A_LINK = (
    "it is a symbolic link, and its target would keep the old policy. Remove the link, and make "
    "the other path a link to this one, or link the whole folder"
)

PointerStatus = Literal[
    "current",
    "unused",  # Nothing is committed to serve, so whatever is there is not ours to touch.
    "missing",
    "behind",
    "foreign",  # Damaged, or written by someone else.
    "contradicts",  # Ours, but from a history that this journal does not hold.
]


class Pointer(Strict, frozen=True):
    """The served policy, as its file holds it."""

    # What ruflo reads.
    champion_id: str
    provenance_tier: str
    layer: str
    applied_at: Milliseconds
    previous: str | None
    params: JsonObject
    # ServedPolicyState.
    champion_ref: str
    serving_epoch: Count
    materialized_at: Milliseconds
    materialization_hash: str
    # Which history it came from.
    lineage_id: str
    chain: str
    sequential_tests: Count

    @property
    def served(self) -> ServedPolicyState:
        """Return the members that the specification names."""
        return ServedPolicyState(
            self.champion_ref, self.serving_epoch, self.materialized_at, self.materialization_hash
        )


class PointerFile(NamedTuple):
    """What is at the pointer's path: any bytes, and the pointer if they are a whole one."""

    data: bytes | None
    pointer: Pointer | None  # Only when the hash holds.
    current_for: Serving | None = None  # The epoch with which it has been compared, and agreed.


NO_POINTER = PointerFile(None, None)
_POINTER = msgspec.json.Decoder(Pointer)


def pointer_for(state: State, now_ms: int) -> Pointer | None:
    """Build the pointer for a state, or return None if it has nothing to serve."""
    serving, active = state.serving, state.active
    if serving is None or serving.params is None or active.active_champion_ref is None:
        return None
    pointer = Pointer(
        champion_id=active.active_champion_ref,
        provenance_tier="oracle:test-exec",
        layer="repo/local",
        applied_at=now_ms,
        previous=serving.previous_champion_ref,
        params=serving.params,
        champion_ref=active.active_champion_ref,
        serving_epoch=active.serving_epoch,
        materialized_at=now_ms,
        materialization_hash="",
        lineage_id=active.lineage_id,
        chain=serving.chain,
        sequential_tests=serving.tests,
    )
    return msgspec.structs.replace(pointer, materialization_hash=_hash(pointer))


def read_pointer(disk: Disk, path: Path, last: PointerFile = NO_POINTER) -> PointerFile:
    """Read the pointer's file, and check its hash unless it has the bytes that it had `last`."""
    try:
        data = disk.read(path, 0, _MAX_BYTES)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return NO_POINTER
    if data == last.data:
        return last
    try:
        pointer = _POINTER.decode(data)
        # The hash leaves out the time, so the time's two copies check each other.
        whole = (_hash(pointer), pointer.applied_at) == (
            pointer.materialization_hash,
            pointer.materialized_at,
        )
    except (msgspec.DecodeError, ValueError, RecursionError, BadInput):
        return PointerFile(data, None)
    return PointerFile(data, pointer if whole else None)


def compare_pointer(found: PointerFile, history: JournalHistory) -> PointerStatus:
    """Say how a pointer stands to the journal."""
    state, pointer = history.state, found.pointer
    if pointer is None or pointer.lineage_id != state.active.lineage_id:
        if state.params is None:
            return "unused"
        return "missing" if found.data is None else "foreign"
    if pointer.serving_epoch < state.repaired_epoch:
        return "behind"
    if pointer.serving_epoch != state.active.serving_epoch:
        epoch = history.epoch(pointer.serving_epoch)
        if epoch is None or epoch.transaction.commit.chain != pointer.chain:
            return "contradicts"
        params = as_served(epoch.raised.params or {}, epoch.transaction.intent.rules_version)
        return "behind" if exact_json(pointer.params) == exact_json(params) else "foreign"
    if state.serving is None or pointer.chain != state.serving.chain:
        return "contradicts"
    if found.current_for is state.serving:
        return "current"
    expected = pointer_for(state, pointer.materialized_at)
    return "current" if expected and found.data == encode_pointer(expected, state) else "foreign"


def encode_pointer(pointer: Pointer, state: State) -> bytes:
    """Return the bytes of the pointer for a state. Under rules 2, `params` is written exactly."""
    if state.serving and state.serving.rules_version == 1:
        return canonical(pointer) + b"\n"
    fields = members(canonical(msgspec.structs.replace(pointer, params={})))
    fields["params"] = msgspec.Raw(exact_json(pointer.params).encode())
    return joined(fields) + b"\n"


def require_replaceable_pointer(disk: Disk, layout: Layout) -> None:
    """Refuse to begin an epoch whose pointer would replace a link, and leave its target behind."""
    if disk.is_link(layout.pointer):
        raise BadInput("pointer_is_link", f"{layout.pointer}: {_IS_A_LINK}. Nothing was changed.")


def publish(
    disk: Disk, layout: Layout, path: Path, data: bytes, folder_access: Access, *, first: bool
) -> None:
    """Replace the pointer or its proof, durably, once the new file has read back as written."""

    def read_back(temporary: Path) -> None:
        if disk.read(temporary, 0, len(data) + 1) != data:
            raise OSError(errno.EIO, "the new file did not read back as written", str(temporary))

    if path == layout.pointer and disk.is_link(path):
        raise OSError(errno.ELOOP, _IS_A_LINK, str(path))
    if first:
        ensure_folder(disk, path.parent, folder_access)
    before = disk.info(layout.pointer)
    # Readable by whoever could read the pointer before, and writable by nobody.
    access = (before.access if before else folder_access).masked(0o444)
    replace_file(disk, path, [data], access, read_back)


def _hash(pointer: Pointer) -> str:
    """Hash a pointer as release 1.0 does, so that servers on it can go on reading."""
    absent: Any = UNSET
    return content_id(
        msgspec.structs.replace(
            pointer,
            params=map_leaves(pointer.params, _hashable, "The pointer"),
            applied_at=absent,
            materialized_at=absent,
            materialization_hash=absent,
        )
    )


def _hashable(leaf: Json, _: Trail) -> Json:
    """Turn an integer past 2**53, which canonical JSON cannot hold, into its digits."""
    return str(leaf) if isinstance(leaf, int) and abs(leaf) > MAX_INTEGER else leaf
