"""Looking at a store, without changing it, and refusing one that cannot be believed."""

from functools import lru_cache
from typing import NamedTuple

from ..core.history import Past
from ..core.records import Malformed, Unknown
from ..core.replay import EMPTY
from ..core.signing import rightly_signed, signed_by
from ..core.state import State
from ..errors import StoreDamaged
from .index import StaleIndex
from .journal import Journal
from .layout import Layout
from .pointer import Pointer, PointerStatus, compare_pointer, read_pointer
from .settle import Action, Found, settle
from .witness import Witness, read_witness, witness_of


class Survey(NamedTuple):
    past: Past
    witnessed_length: int
    journal_size: int
    pointer: Pointer | None  # Only one that this history wrote.
    pointer_status: PointerStatus
    actions: list[Action]

    @property
    def state(self) -> State:
        return self.past.state


def survey(journal: Journal, layout: Layout, start: State, *, past_witness: bool) -> Survey:
    """Replay from `start`, which must have been obtained before this call.

    Writers change the journal, then the witness, then the pointer. Reading in the opposite order
    means that a live writer never looks like damage, so readers need no lock.
    """
    pointer_file = read_pointer(journal.disk, layout.pointer)
    witness = read_witness(journal.disk, layout.witness)
    size = journal.size()
    if start is not EMPTY and not (
        witness
        and start.length <= min(witness.length, size)
        and journal.ends_transaction_at(start.length, start.chain)
    ):
        raise StaleIndex
    state, damage = start, None
    try:
        state = _replay_to_witness(journal, start, witness)
    except Malformed as error:
        damage = error
    sound = witness is not None and damage is None
    witnessed_length = state.length
    if sound and past_witness:
        state = _replay_whole_tail(journal, state, size)
    # A promotion looks at its registration twice: to verify the receipt, and to decide.
    past = Past(state, lru_cache(maxsize=1)(journal.transaction_at))
    status = compare_pointer(pointer_file, past) if sound else "unused"
    tail = state.length > witnessed_length, past_witness and size > state.length
    actions = settle(Found(witness is not None, sound, status, *tail))
    if Action.REFUSE_WITNESS in actions:
        raise witness_damaged(layout)
    if damage and Action.REFUSE_JOURNAL in actions:
        raise journal.damaged(damage)
    if Action.REFUSE_POINTER in actions:
        raise pointer_contradicts(layout, state, recover_first=not past_witness)
    pointer = pointer_file.pointer if status in ("current", "behind") else None
    return Survey(past, witnessed_length, size, pointer, status, actions)


def check_newest_head(past: Past) -> None:
    """One signature covers the chain up to it, so an edit there is never signed over."""
    state = past.state
    head = past.transaction_at(state.head_offset).commit
    if head.state != state.active or not signed_by(head, state.ledger_key):
        raise Malformed("the newest head is not signed by the ledger key", state.head_offset)


def check_epoch_head(past: Past, epoch: int) -> None:
    """The chain is not followed from the checkpoint back, so an old epoch needs its own check."""
    state = past.state
    if epoch <= state.active.serving_epoch and (found := past.epoch(epoch)):
        keys = *state.retired_keys, state.ledger_key
        if not any(signed_by(found[0].commit, key) for key in keys):
            raise Malformed(f"epoch {epoch} is not signed by a ledger key", found[0].offset)


def check_witnessed(state: State, witness: Witness) -> None:
    if state is EMPTY or witness_of(state) != witness:
        raise Malformed("the journal is not the one that was acknowledged", state.length)


def witness_damaged(layout: Layout) -> StoreDamaged:
    problem = "the witness is missing or fails its checksum"
    return StoreDamaged("witness_damaged", layout.witness, 0, problem, StoreDamaged.ACCEPT_LOSS)


def pointer_contradicts(layout: Layout, state: State, *, recover_first: bool) -> StoreDamaged:
    problem = (
        f"{layout.pointer.name} serves an epoch that this journal does not hold, "
        "so the journal is an older or a forked copy"
    )
    first = "Run `ruflo-flywheel recover`, in case only the witness is old. If that refuses: "
    remedy = first * recover_first + StoreDamaged.ACCEPT_LOSS
    return StoreDamaged("journal_outdated", layout.journal, state.length, problem, remedy)


def _replay_to_witness(journal: Journal, state: State, witness: Witness | None) -> State:
    if state is EMPTY:
        journal.check_header()
    if witness:
        for _, after in journal.replay(state, witness.length):
            state = after
        check_witnessed(state, witness)
    return state


def _replay_whole_tail(journal: Journal, state: State, size: int) -> State:
    try:
        for transaction, after in journal.replay(state, size):
            if not rightly_signed(state, transaction, after):
                break
            state = after
    except Unknown:
        raise
    except Malformed:
        pass  # The rest is debris.
    return state
