"""The file beside the pointer that shows where its policy came from."""

from pathlib import Path

import msgspec

from ..common.exact import exact_id
from ..core.proof import Proof
from ..core.records import Commit
from .disk import Disk
from .pointer import Pointer

_MAX_BYTES = 16 * 2**20
_PROOF = msgspec.json.Decoder(Proof)


def read_proof(disk: Disk, path: Path) -> Proof | None:
    """Return the proof in a file, or None if it is missing or unreadable. Nothing is verified."""
    try:
        return _PROOF.decode(disk.read(path, 0, _MAX_BYTES))
    except (FileNotFoundError, NotADirectoryError, msgspec.DecodeError, UnicodeDecodeError):
        return None


def encode_proof(proof: Proof) -> bytes:
    """Return the bytes of a proof's file."""
    return msgspec.json.encode(proof) + b"\n"


def head_for(proof: Proof, pointer: Pointer) -> Commit | None:
    """Find the newest head that names a pointer's store, epoch, champion and exact policy."""
    served = pointer.lineage_id, pointer.serving_epoch, pointer.champion_ref
    for head in reversed(proof.heads):
        state = head.state
        named = state and (state.lineage_id, state.serving_epoch, state.active_champion_ref)
        if named == served and head.policy_id == exact_id(pointer.params):
            return head
    return None


def keeping(newest: Proof, before: Proof | None, outgoing: Pointer | None) -> Proof:
    """Add to a new proof the head for the pointer before it, which is still served for a moment.

    With no `outgoing` pointer the older head stays, so that a repeat writes the same bytes.
    """
    if before is None:
        return newest
    if outgoing:
        older = head_for(before, outgoing)
    else:
        older = before.heads[0] if len(before.heads) > 1 else None
    return Proof((older, *newest.heads), newest.rotations) if older else newest
