"""How far the journal has been acknowledged.

A log alone cannot tell a torn tail, which nobody was promised, from a damaged last commit.
"""

from pathlib import Path

import msgspec

from ..common.types import ContentId, Count, Strict, Uuid7
from ..core.records import Malformed, decode_line, encode_line
from ..core.state import State
from .disk import Access, Disk
from .durable import replace_file
from .layout import FILE_BITS

_MAX_BYTES = 1024


class Witness(Strict, frozen=True, tag_field="record", tag="witness"):
    """The length of the journal that was acknowledged, and the state there."""

    lineage_id: Uuid7
    length: Count
    chain: ContentId
    serving_epoch: Count
    sequential_tests: Count


_WITNESS = msgspec.json.Decoder(Witness)


def witness_of(state: State) -> Witness:
    """Build the witness for a state."""
    active = state.active
    return Witness(
        active.lineage_id, state.length, state.chain, active.serving_epoch, state.evidence.tests
    )


def read_witness(disk: Disk, path: Path) -> Witness | None:
    """Read the witness, or return None if it is missing or damaged."""
    try:
        return decode_line(disk.read(path, 0, _MAX_BYTES), _WITNESS)
    except (FileNotFoundError, Malformed):
        return None


def write_witness(disk: Disk, path: Path, state: State, folder_access: Access) -> None:
    """Replace the witness, durably."""
    replace_file(disk, path, [encode_line(witness_of(state))], folder_access.masked(FILE_BITS))
