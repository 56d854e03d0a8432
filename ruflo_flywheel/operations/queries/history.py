"""What happened in a store: its events, and the commits of its ledger."""

from collections import deque
from collections.abc import Iterator
from itertools import islice

from ...audit.chronicle import Chronicle, event_of, needs_the_beginning, with_key_names
from ...audit.promotions import promotion_in
from ...core.history import JournalHistory
from ...core.ledger import LedgerCommit
from ...core.records import Transaction
from ...core.replay import EMPTY
from ...core.steps import RecordCommit
from ...display.events import Event, History
from ...storage.journal import Journal
from .listings import checked_limit


def history_of(journal: Journal, history: JournalHistory, limit: int | None) -> History:
    """List the events and the commits, or the newest `limit` of each, oldest first."""
    newest = list(islice(_commits_with_kinds(history), checked_limit(limit)))[::-1]
    commits, kinds = [commit for commit, _ in newest], [kind for _, kind in newest]
    state = history.state
    events = with_key_names(_events(journal, history, limit), state.labels)
    return History(state.active.ledger_head, commits, kinds, list(events), state.labels)


def _commits_with_kinds(history: JournalHistory) -> Iterator[tuple[LedgerCommit, str]]:
    for transaction, _ in history.epochs():
        if step := transaction.step(RecordCommit):
            yield step.commit, transaction.intent.request.kind


def _events(journal: Journal, history: JournalHistory, limit: int | None) -> Iterator[Event]:
    """Yield the events. The newest few are read without the rest, unless one changed the rules."""

    def told_from(start: int) -> Iterator[tuple[Transaction, list[str]]]:
        chronicle, transactions = Chronicle(), journal.transactions(start, history.state.length)
        return ((t, chronicle.changes_by(t)) for t in transactions if t.commit.signatures)

    told = told_from(EMPTY.length)
    if limit is not None:
        # Each epoch begins with an event, so this one is before all that are wanted.
        earlier = next(islice(history.epochs(), limit, None), None)
        newest = deque(told_from(earlier.transaction.offset) if earlier else told, limit)
        if earlier and any(needs_the_beginning(transaction) for transaction, _ in newest):
            newest = deque(told, limit)
        told = iter(newest)
    return (event_of(t, changes, promotion_in(history, t)) for t, changes in told)
