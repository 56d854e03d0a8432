"""Finding the receipt that a person's ID, or a prefix of it, stands for."""

import re

from ..core.state import State
from ..errors import BadInput
from ..suggestions import Command


def resolve_receipt_id(state: State, given: str) -> str:
    """Return the ID that a prefix stands for. One that matches nothing comes back as it is."""
    match = re.fullmatch(r"(?:sha256:)?([0-9a-f]{4,64})", given.strip().lower())
    if not match:
        raise BadInput(
            "invalid_id",
            f"{given!r:.100} is not a receipt ID. Give sha256: and 64 hex digits, or at least the "
            f"first four. `{Command('receipts')}` lists them.",
        )
    prefix = "sha256:" + match[1]
    found = state.receipts.ids_starting_with(prefix)
    if len(found) > 1:
        raise BadInput("ambiguous_id", f"Several receipts begin with {prefix}. Give more digits.")
    return found.pop() if found else prefix


def is_whole_id(receipt_id: str) -> bool:
    """Say whether an ID has all 64 of its digits."""
    return len(receipt_id) == len("sha256:") + 64
