"""Where the receipts and epochs are that bear on a policy, so that finding them is flat in history.

`state.bookmarks` follows from the transactions of any format. No rule reads it, and no head signs
it. It holds receipts' ordinals, under a hash of one of these lists:

    ["look", period, baseline, candidate]    the newest receipt that compared the two
    ["before", ordinal]                      the one that compared them before that receipt
    ["reset"]                                the first receipt after the last evidence reset

Under these, with a policy's exact ID, it holds epochs. Each is the newest of its kind:

    ["admitted", policy]                     a promotion, an import or the store's start served it
    ["rolled back", policy]                  a rollback took it out of service
    ["returned", policy]                     it was first served again after that
"""

from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256
from typing import NamedTuple

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .requests import EvidenceReset, Repair, Request, Rollback, stored_receipt
from .state import BOOKMARK_BYTES, State


class _Compared(Struct, rename="camel"):
    baseline_ref: str
    candidate_id: str


class _AnyReceipt(Struct):
    payload: _Compared


_read = msgspec.json.Decoder(_AnyReceipt).decode


class Past(NamedTuple):
    """The epochs that are marked for one policy."""

    admitted: int | None
    rolled_back: int | None
    returned: int | None

    @property
    def is_withdrawn(self) -> bool:
        """Whether it was rolled back, and nobody has chosen to serve it since."""
        return (self.rolled_back or 0) > (self.returned or 0)


def with_bookmarks(before: State, request: Request, after: State) -> State:
    """Return the state after a transaction, with its new epoch, receipt or reset marked."""
    if after.serving is not before.serving:
        after = _with_epoch(before, request, after)
    marks, ordinal = after.bookmarks, before.receipt_count
    if isinstance(request, EvidenceReset):
        return replace(after, bookmarks=marks.put(_key("reset"), ordinal))
    if after.receipt_count > ordinal and (copy := stored_receipt(request)):
        with suppress(msgspec.DecodeError, ValueError, RecursionError):  # Anyone can append junk.
            payload = _read(copy.receipt).payload
            key = _key("look", after.evidence.number, payload.baseline_ref, payload.candidate_id)
            if (earlier := marks.get(key)) is not None:
                marks = marks.put(_key("before", ordinal), earlier)
            return replace(after, bookmarks=marks.put(key, ordinal))
    return after


def _with_epoch(before: State, request: Request, after: State) -> State:
    marks, epoch, policy_id = after.bookmarks, after.active.serving_epoch, after.policy_id
    if policy_id is None:
        return after
    if not isinstance(request, Rollback | Repair):
        marks = marks.put(_key("admitted", policy_id), epoch)
    if isinstance(request, Rollback) and before.policy_id not in (None, policy_id):
        marks = marks.put(_key("rolled back", str(before.policy_id)), epoch)
    rolled_back = marks.get(_key("rolled back", policy_id))
    if rolled_back and rolled_back > (marks.get(_key("returned", policy_id)) or 0):
        marks = marks.put(_key("returned", policy_id), epoch)
    return replace(after, bookmarks=marks)


def past_of(state: State, policy_id: str) -> Past:
    """Look up what has happened to a policy."""
    kinds = "admitted", "rolled back", "returned"
    return Past(*(state.bookmarks.get(_key(kind, policy_id)) for kind in kinds))


def comparisons_of(state: State, baseline_ref: str, candidate_id: str) -> Iterator[int]:
    """Yield the ordinals of this period's receipts that compared two policies, newest first."""
    ordinal = state.bookmarks.get(_key("look", state.evidence.number, baseline_ref, candidate_id))
    while ordinal is not None:
        yield ordinal
        ordinal = state.bookmarks.get(_key("before", ordinal))


def receipts_before_reset(state: State) -> int:
    """Count the receipts from before the last evidence reset. With no reset, that is 0."""
    return state.bookmarks.get(_key("reset")) or 0


def _key(*parts: str | int) -> bytes:
    return sha256(msgspec.json.encode(parts)).digest()[:BOOKMARK_BYTES]
