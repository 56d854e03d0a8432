"""Looking at a store, without changing it, and refusing one that cannot be believed."""

from functools import lru_cache
from typing import NamedTuple

from ..core.history import JournalHistory
from ..core.records import Malformed, Unknown
from ..core.replay import EMPTY
from ..core.signing import rightly_signed, signed_by
from ..core.state import State
from ..core.table import StaleIndex
from .journal import Journal
from .layout import Layout
from .pointer import NO_POINTER, Pointer, PointerFile, PointerStatus, compare_pointer, read_pointer
from .recovery import Damage, Facts, Remedy, diagnose, journal_outdated, witness_damaged
from .witness import Witness, read_witness, witness_of


class Survey(NamedTuple):
    """A store as it was found, and the remedies that the recovery table gives for it."""

    history: JournalHistory
    witnessed_length: int
    journal_size: int
    pointer_file: PointerFile
    pointer_status: PointerStatus
    remedies: list[Remedy]

    @property
    def state(self) -> State:
        """Return the state that the journal gives."""
        return self.history.state

    @property
    def pointer(self) -> Pointer | None:
        """Return the pointer, if this history wrote it."""
        return self.pointer_file.pointer if self.pointer_status in ("current", "behind") else None


def survey(
    journal: Journal,
    layout: Layout,
    start: State,
    last_pointer: PointerFile = NO_POINTER,
    *,
    past_witness: bool,
) -> Survey:
    """Replay from `start`, which must have been obtained before this call.

    Writers change the journal, then the witness, then the pointer. Reading in the opposite order
    means that a live writer never looks like damage, so readers need no lock.
    """
    pointer_file = read_pointer(journal.disk, layout.pointer, last_pointer)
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
    history = JournalHistory(state, lru_cache(maxsize=1)(journal.transaction_at))
    status = compare_pointer(pointer_file, history) if sound else "unused"
    diagnosis = diagnose(
        Facts(
            witness_readable=witness is not None,
            journal_reaches_witness=sound,
            pointer=status,
            whole_past_witness=state.length > witnessed_length,
            debris=past_witness and size > state.length,
        )
    )
    if diagnosis is Damage.OUTDATED:
        raise journal_outdated(layout, state.length, recover_first=not past_witness)
    if diagnosis is Damage.JOURNAL and damage:
        raise journal.damaged(damage)
    if isinstance(diagnosis, Damage):
        raise witness_damaged(layout)
    if status == "current":
        pointer_file = pointer_file._replace(current_for=state.serving)
    return Survey(history, witnessed_length, size, pointer_file, status, diagnosis)


def check_newest_head(history: JournalHistory) -> None:
    """Check the newest signature, which covers the whole chain up to it."""
    state = history.state
    head = history.transaction_at(state.head_offset).commit
    if head.state != state.active or not signed_by(head, state.ledger_key):
        raise Malformed("the newest head is not signed by the ledger key", state.head_offset)


def check_epoch_head(history: JournalHistory, epoch: int) -> None:
    """Check an old epoch's signature, since the chain is not followed back to it."""
    if found := history.epoch(epoch):
        head, offset = found.transaction.commit, found.transaction.offset
        if not any(signed_by(head, key) for key in history.state.ledger_keys):
            raise Malformed(f"epoch {epoch} is not signed by a ledger key", offset)


def check_witnessed(state: State, witness: Witness) -> None:
    """Raise Malformed unless a state is the one that the witness acknowledged."""
    if state is EMPTY or witness_of(state) != witness:
        raise Malformed("the journal is not the one that was acknowledged", state.length)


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
