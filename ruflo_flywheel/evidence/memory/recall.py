"""Reading the few receipts that bear on a look, however long the history is."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

import msgspec
from msgspec import UNSET

from ...common.canonical import content_id
from ...common.exact import exact_id
from ...common.values import JsonObject
from ...core import bookmarks
from ...core import requests as r
from ...core.history import Copy, Epoch, JournalHistory, UnreadableReceipt
from ...errors import BadInput
from ...receipts.exact_policy import signed_form
from ..kinds import evidence_in, kind_for
from ..looks import Look

RECEIPTS_BEFORE_RESET = 20
_EARLIER_LOOKS = 20
_EPOCHS = 3
_HOTFIXES_PASSED_OVER = 20


class Memory(NamedTuple):
    """What a history says that bears on one look. Each list has the newest first."""

    champion_ref: str | None
    champion_policy_id: str | None
    promotions: list[Look]  # Those of the champion and of the last few before it.
    earlier_looks: list[Look]  # At the same candidate and baseline, in this evidence period.
    before_reset: list[Look]
    optional_gates: tuple[str, ...]


def recall(
    history: JournalHistory, look: Look, candidate: JsonObject, known: Mapping[str, Look] = {}
) -> Memory:
    """Read what `look` must be compared with. Those that are `known`, by receipt, are not read."""
    state = history.state
    # The two kinds of receipt name one policy differently, and a store may have had both.
    names = {look.candidate_ref, exact_id(candidate), content_id(signed_form(candidate))}
    # If the receipt is registered already, it and those after it are no earlier looks.
    entry = state.entry(look.receipt_id) if look.receipt_id else None
    own = entry.ordinal if entry else state.receipt_count
    chains = (
        (n for n in bookmarks.comparisons_of(state, look.baseline_ref, name) if n < own)
        for name in names
    )
    earlier = sorted((n for chain in chains for n in islice(chain, _EARLIER_LOOKS)), reverse=True)
    promoted = islice(_scored_promotions(history), _EPOCHS) if look.baseline_is_assumed else ()
    return Memory(
        state.active.active_champion_ref,
        state.policy_id,
        _looks_in({copy.receipt_id: copy for copy in promoted if copy}.values(), known),
        _looks_in(map(history.copy_at, earlier), known),
        _looks_in(map(history.copy_at, _before_reset(history)), known),
        kind_for(state.criteria).optional_gates,
    )


def files_of_epoch(history: JournalHistory, serving_epoch: int) -> dict[str, str]:
    """Return the digests of the files that an epoch's policy names, as they were last accepted."""
    files: dict[str, str] = {}
    for epoch in _served_before(history, history.epoch(serving_epoch)):
        request = epoch.transaction.intent.request
        if isinstance(request, r.Promote | r.Rollback) and request.changed_files is not UNSET:
            files = request.changed_files | files
        if isinstance(request, r.Genesis) and request.files is not UNSET:
            files = request.files | files
        if isinstance(request, r.Promote) and (copy := _promoted_copy(history, epoch)):
            files = evidence_in(copy).files | files
    return files


def origin_of(history: JournalHistory, epoch: Epoch) -> Epoch:
    """Find the epoch that last brought in an epoch's policy: itself, unless it went back."""
    if not isinstance(epoch.transaction.intent.request, r.Rollback | r.Repair):
        return epoch
    admitted = bookmarks.past_of(history.state, exact_id(epoch.params or {})).admitted
    if admitted is not None and admitted < epoch.raised.serving_epoch:
        return history.epoch(admitted) or epoch
    *_, first = _served_before(history, epoch)
    return first if first.raised.serving_epoch < epoch.raised.serving_epoch else epoch


def _scored_promotions(history: JournalHistory) -> Iterator[Copy | None]:
    """Yield the receipt of each recent epoch, or None. A hotfix has no scores, and is left out."""
    for epoch in islice(history.epochs(), _EPOCHS + _HOTFIXES_PASSED_OVER):
        copy = _promoted_copy(history, epoch)
        entry = history.state.entry(copy.receipt_id) if copy else None
        with suppress(UnreadableReceipt):
            if copy and entry and not entry.test_index and evidence_in(copy).waiver:
                continue
        yield copy


def _before_reset(history: JournalHistory) -> Iterable[int]:
    """List the last receipts before a reset, for as long as it gives the champion its tests."""
    state = history.state
    count = bookmarks.receipts_before_reset(state)
    copy = _promoted_copy(history, history.epoch(state.active.serving_epoch)) if count else None
    entry = state.entry(copy.receipt_id) if copy else None
    # A champion that won since then would have had tests of its own with no reset.
    if copy and entry and entry.ordinal >= count and evidence_in(copy).needs_gain:
        return ()
    return islice(reversed(range(count)), RECEIPTS_BEFORE_RESET)


def _served_before(history: JournalHistory, epoch: Epoch | None) -> Iterator[Epoch]:
    """Yield an epoch, and each whose policy it served again, back to the one that brought it in."""
    while epoch:
        yield epoch
        request, number = epoch.transaction.intent.request, epoch.raised.serving_epoch
        if isinstance(request, r.Rollback) and request.to_epoch < number:
            epoch = history.epoch(request.to_epoch)
        elif isinstance(request, r.Repair) and request.kept:  # It may be any earlier policy.
            admitted = bookmarks.past_of(history.state, exact_id(epoch.params or {})).admitted
            epoch = None if admitted is None else history.epoch(admitted)
        elif isinstance(request, r.Repair):
            epoch = next(islice(history.epochs(number), 1, None), None)
        else:
            return


def _promoted_copy(history: JournalHistory, epoch: Epoch | None) -> Copy | None:
    """Find the receipt that brought an epoch's policy in, if one did."""
    for served in _served_before(history, epoch):
        match served.transaction.intent.request:
            case r.Promote(receipt_id, signer):
                return history.copy_signed_by(receipt_id, signer)
            case r.Import(r.ImportedCommit(commit)):
                return next(iter(history.copies(commit.receipt_id)), None)
    return None


def _looks_in(copies: Iterable[Copy], known: Mapping[str, Look]) -> list[Look]:
    looks = []
    for copy in copies:
        # Anyone can append a registration, and imported history need not be well formed.
        with suppress(UnreadableReceipt, BadInput, msgspec.DecodeError, ValueError):
            looks.append(known.get(copy.receipt_id) or evidence_in(copy).look())
    return looks
