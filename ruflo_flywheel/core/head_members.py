"""What a signed head says of the state after its transaction."""

from typing import Any

from msgspec import NODEFAULT, UNSET, structs

from ..common.canonical import canonical, digest_id
from .records import Commit
from .state import State, Summary

# The chain value is in the head already, and the length depends on the head's own bytes.
_SIGNED_FIELDS = [f for f in structs.fields(Summary) if f.name not in ("chain", "length")]


def with_state(commit: Commit, after: State) -> Commit:
    """Return a commit with the members that its head must have to stand for `after`."""
    commit = structs.replace(commit, state=after.active, ledger_key=after.ledger_key)
    if after.rules_version == 1:
        return structs.replace(commit, policy_id=UNSET, state_id=UNSET)
    state_id = digest_id(signed_summary(after))
    return structs.replace(commit, policy_id=after.policy_id, state_id=state_id)


def signed_summary(state: State) -> bytes:
    """Encode everything that a writer acts on. A head signs the ID of these bytes.

    A member that still has its first value is left out, so adding one changes no earlier ID.
    """
    members: dict[str, Any] = {}
    for field in _SIGNED_FIELDS:
        value = getattr(state, field.name)
        if field.default is NODEFAULT or value != field.default:
            members[field.encode_name] = value
    if state.serving:
        members["serving"] = structs.replace(state.serving, params=None)  # Its ID stands for it.
    members["receipts"] = state.receipts.root.hex()
    members["counters"] = state.counters.root.hex()
    return canonical(members)
