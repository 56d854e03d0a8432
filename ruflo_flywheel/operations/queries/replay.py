"""Reading the journal itself: its records, and the state at an earlier point."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from typing import get_args

import msgspec

from ...audit.listing import JournalLine, list_lines
from ...common.times import to_milliseconds, write_time
from ...core.history import JournalHistory
from ...core.records import Transaction
from ...core.replay import EMPTY
from ...core.requests import Request
from ...core.state import State
from ...errors import BadInput
from ...results import Replay
from ...storage.survey import Survey
from ..opening import fetch_if_sound, require_store
from ..project import Project
from .epoch_times import require_epoch

KINDS = [kind.__struct_config__.tag for kind in get_args(Request)]


def journal_lines(
    project: Project, first: int, last: int | None, kinds: Iterable[str], containing: str | None
) -> Iterator[JournalLine]:
    """List the records of transactions `first` to `last`. Damaged lines pass the other filters."""
    wanted = set(kinds)
    if unknown := wanted.difference(KINDS):
        reason = f"There is no kind {min(unknown)!r:.80}. Give any of {', '.join(KINDS)}."
        raise BadInput("invalid_argument", reason)
    if not project.bare_journal:
        require_store(project)
    if project.pins:
        project.store.read(lambda _: None)
    elif not project.bare_journal:
        error = fetch_if_sound(project)
        if error and error is not project.upstream.failure:
            project.upstream.go_on_without(error)
    return _matching_lines(project, first, last, wanted, containing)


def _matching_lines(
    project: Project, first: int, last: int | None, wanted: set[str], containing: str | None
) -> Iterator[JournalLine]:
    for line in list_lines(project.host.disk, project.layout.journal):
        if last is not None and line.transaction > last:
            return
        matches = (not wanted or line.kind in wanted) and (
            containing is None or containing in msgspec.json.encode(line.record).decode()
        )
        if line.transaction >= first and (matches or line.problem):
            yield line


def replay(project: Project, epoch: int | None, at: datetime | None) -> Replay:
    """Rebuild the state from the journal's start, up to an epoch's beginning or a time."""
    if epoch is not None and at is not None:
        raise BadInput("invalid_argument", "Give an epoch or a time, not both.")
    until_ms = to_milliseconds(at) if at else None

    def replay_from_start(survey: Survey) -> Replay:
        end = survey.state.length if epoch is None else _end_of_epoch(survey.history, epoch)
        return _replay(project.store.journal.replay(EMPTY, end), until_ms)

    return project.store.read(replay_from_start)


def _end_of_epoch(history: JournalHistory, number: int) -> int:
    if number == 0 and not history.epoch(0):  # Genesis, though it served nothing.
        return history.transaction_at(EMPTY.length).end
    return require_epoch(history, number).transaction.end


def _replay(history: Iterable[tuple[Transaction, State]], until_ms: int | None) -> Replay:
    state, at_ms, first_later = EMPTY, 0, None
    for transaction, after in history:
        intent = transaction.intent
        if until_ms is not None and intent.at > until_ms:
            first_later = first_later or intent
        elif first_later:
            raise BadInput(
                "ambiguous_time",
                f"The writer's clock stepped back across that time: transaction "
                f"{first_later.number} is dated {write_time(first_later.at)}, and {intent.number} "
                f"{write_time(intent.at)}. Give --epoch instead.",
            )
        else:
            state, at_ms = after, intent.at
    if first_later and state is EMPTY:
        reason = f"The journal begins at {write_time(first_later.at)}. Give a later time."
        raise BadInput("invalid_argument", reason)
    entries = state.receipts.changes()
    return Replay(
        state=state.active,
        params=state.params,
        at=at_ms,
        transaction_count=state.transaction_count,
        chain=state.chain,
        ledger_key=state.ledger_key,
        trust=state.trust,
        tests_spent=state.evidence.tests,
        receipt_states=list(map(state.receipt_state, sorted(entries, key=entries.__getitem__))),
    )
