"""Putting a journal's transactions into a remote's log, and into its packs."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from itertools import islice

from ..core.records import HEADER_LINE, read_transaction, split_transactions
from ..core.state import State
from ..storage.journal import Journal, read_lines
from .objects import MAX_OBJECT_BYTES, NOT_OURS, PACK_TRANSACTIONS, Numbered, Objects

_PARALLEL_REQUESTS = 16
_FIRST_WINDOW_BYTES = 2**14


def upload(
    objects: Objects, generation: int, journal: Journal, state: State, *, last_first: bool = False
) -> int:
    """Write each transaction up to `state` that the log lacks, and count them.

    The last comes last, since it may open the log. A log that is put back gets it `last_first`,
    so that nobody takes a part for the whole.

    Raises StoreDamaged if the log holds another history.
    """
    log, count = objects.log(generation), state.transaction_count
    present = {number for number in log.after(0) if number <= count}
    # The chain makes the highest stand for all before it. Look before anything is added.
    if highest := max(present, default=0):
        _put(log, highest, _transaction(journal, state, highest))
    if last_first and highest < count:
        _put(log, count, _transaction(journal, state, count))
    if generation:
        objects.generations.take(generation)  # A reader finds a generation by this.
    numbered = enumerate(_transactions(journal, state), 1)
    missing = ((number, data) for number, data in numbered if number not in present)
    with ThreadPoolExecutor(_PARALLEL_REQUESTS) as pool:
        while batch := list(islice(missing, _PARALLEL_REQUESTS)):
            # The first claims the log, and the last may open it to writers.
            if batch[0][0] == 1 or batch[-1][0] == count:
                for number, data in batch:
                    _put(log, number, data)
            else:
                list(pool.map(lambda pair: _put(log, *pair), batch))
    upload_packs(objects.packs(generation), journal, state)
    return count - len(present)


def upload_packs(packs: Numbered, journal: Journal, state: State) -> None:
    """Write every pack up to `state` that is missing."""
    wanted = range(PACK_TRANSACTIONS, state.transaction_count + 1, PACK_TRANSACTIONS)
    if not wanted or not (missing := set(wanted).difference(packs.after(0))):
        return
    transactions = _transactions(journal, state)
    for number in wanted:
        pack = _packed(islice(transactions, PACK_TRANSACTIONS))
        if pack and number in missing:
            packs.create(number, pack)


def upload_newest_pack(packs: Numbered, journal: Journal, state: State) -> None:
    """Write the pack that ends at `state`, without reading the journal from its start."""
    if pack := _packed(newest_transactions(journal, state, PACK_TRANSACTIONS)):
        packs.create(state.transaction_count, pack)


def newest_transactions(journal: Journal, state: State, count: int) -> list[bytes]:
    """Read the bytes of the last `count` transactions, or of none if they would fill no object."""
    window = _FIRST_WINDOW_BYTES
    while True:
        start = max(len(HEADER_LINE), state.length - window)
        found = list(
            split_transactions(read_lines(journal.disk, journal.path, start, state.length))
        )
        if start == len(HEADER_LINE) or len(found) > count:  # The first may be only an end.
            return [_whole(data, start) for data in found[-count:]]
        if window >= MAX_OBJECT_BYTES:
            return []
        window *= 2


def _transactions(journal: Journal, state: State) -> Iterator[bytes]:
    offset = len(HEADER_LINE)
    for data in split_transactions(read_lines(journal.disk, journal.path, offset, state.length)):
        yield _whole(data, offset)
        offset += len(data)


def _transaction(journal: Journal, state: State, number: int) -> bytes:
    return b"".join(islice(_transactions(journal, state), number - 1, number))


def _whole(data: bytes, offset: int) -> bytes:
    """Return a transaction's bytes once their checksums hold, so that no damage is spread."""
    read_transaction(BytesIO(data), offset)
    return data


def _packed(transactions: Iterable[bytes]) -> bytes | None:
    """Join transactions, unless that is too large. A reader then takes them one by one."""
    kept, size = [], 0
    for data in transactions:
        size += len(data)
        if size <= MAX_OBJECT_BYTES:
            kept.append(data)
    return b"".join(kept) if size <= MAX_OBJECT_BYTES else None


def _put(log: Numbered, number: int, data: bytes) -> None:
    if log.create(number, data) != data:
        raise log.damaged(number, NOT_OURS)
