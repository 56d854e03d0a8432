"""Looking at a store. These take no lock, write nothing, and work on read-only media."""

from collections.abc import Iterable, Iterator
from copy import deepcopy
from datetime import UTC, datetime
from itertools import islice, takewhile
from typing import TYPE_CHECKING

import msgspec

from ..audit.diff import Change, changes
from ..audit.listing import JournalLine, list_lines
from ..common.keys import public_pem
from ..common.times import to_milliseconds, write_time
from ..common.values import JsonObject
from ..core.history import Past, synopsis_of
from ..core.records import Commit, Transaction
from ..core.replay import EMPTY
from ..core.state import State
from ..core.steps import RecordCommit
from ..errors import BadInput
from ..receipts.gates import sequential
from ..results import EvidenceBudget, Explanation, History, Keys, ReceiptSummary, Replay, Status
from ..ruflo.fence import is_fenced
from ..storage.keyring import default_path
from ..storage.survey import Survey, check_newest_head
from .explain import explain, terms_now
from .handle import Handle

if TYPE_CHECKING:
    from ..audit.report import AuditReport
    from ..audit.verdict import AuditOptions

_RECEIPTS_IN_STATUS = 100


class Queries(Handle):
    def status(self) -> Status:
        """What is committed and served, what is pending, and what to run if something is off."""

        def job(found: Survey) -> Status:
            state = found.state
            fenced = is_fenced(self._host.disk, self._layout.root)
            unacknowledged = found.journal_size - state.length
            settled = found.pointer_status in ("current", "unused") and not unacknowledged
            next_test = state.evidence.tests + 1
            return Status(
                state=state.active,
                served=found.pointer.served if found.pointer else None,
                params=deepcopy(state.params),
                pointer=found.pointer_status,
                fenced=fenced,
                unacknowledged_bytes=unacknowledged,
                pending_receipts=state.pending_count,
                promotable_receipts=tuple(_promotable(found.past, self._host.clock())),
                evidence=EvidenceBudget(
                    state.evidence.number,
                    state.evidence.tests,
                    round(sequential.threshold(next_test), 1),
                    sequential.wins_needed(0, next_test),
                ),
                transaction_count=state.transaction_count,
                commit_count=state.commit_count,
                next_command=None if settled and fenced else "ruflo-flywheel recover",
            )

        return self._store.read(job)

    def history(self, limit: int | None = None) -> History:
        """The ledger's commits, or the newest `limit` of them."""

        def job(found: Survey) -> History:
            epochs = filter(None, map(found.past.epoch, found.past.epoch_numbers()))
            steps = filter(None, (transaction.step(RecordCommit) for transaction, _ in epochs))
            commits = [step.commit for step in islice(steps, _checked_limit(limit))]
            return History(found.state.active.ledger_head, commits[::-1])

        return self._store.read(job)

    def receipts(self, limit: int | None = None) -> list[ReceiptSummary]:
        """Every receipt, or the `limit` registered last, in the order that they were issued."""

        def job(found: Survey) -> list[ReceiptSummary]:
            newest = islice(reversed(range(found.state.receipt_count)), _checked_limit(limit))
            listed = [_summary(found.past, ordinal) for ordinal in sorted(newest)]
            return sorted(listed, key=lambda receipt: receipt.issued_at)

        return self._store.read(job)

    def keys(self) -> Keys:
        state = self._store.read(lambda found: found.state)
        path = self._keyring.named or default_path(state.ledger_key)
        return Keys(state.ledger_key, public_pem(state.ledger_key), str(path), state.trust)

    def head(self) -> Commit:
        """The newest signed head. Kept elsewhere, it shows if history is later cut or replaced."""

        def job(found: Survey) -> Commit:
            check_newest_head(found.past)
            return found.past.transaction_at(found.state.head_offset).commit

        return self._store.read(job)

    def show(self, reference: int | str) -> Explanation:
        """An epoch, by its number, or a receipt, by its ID, term by term."""
        return self._store.read(lambda found: explain(found.past, reference, self._host.clock()))

    def diff(self, before: int | str, after: int | str) -> list[Change]:
        """How the policies of two epochs or receipts differ."""

        def params(reference: int | str) -> JsonObject:
            shown = self.show(reference)
            view = shown.epoch or shown.receipt
            if view is None or view.params is None:
                raise BadInput("epoch_not_found", f"The journal holds no policy for {reference}.")
            return view.params

        return list(changes(params(before), params(after)))

    def journal(
        self,
        *,
        first: int = 0,
        last: int | None = None,
        kinds: Iterable[str] = (),
        containing: str | None = None,
    ) -> Iterator[JournalLine]:
        """The records of transactions `first` to `last`. Damaged lines pass the other filters."""
        self._require_store()
        wanted = set(kinds)
        for line in list_lines(self._host.disk, self._layout.journal):
            if last is not None and line.transaction > last:
                return
            matches = (not wanted or line.kind in wanted) and (
                containing is None or containing in msgspec.json.encode(line.record).decode()
            )
            if line.transaction >= first and (matches or line.problem):
                yield line

    def replay(self, *, epoch: int | None = None, at: datetime | None = None) -> Replay:
        """The state when `epoch` began, or at a time (UTC unless it has a zone), or now."""
        if epoch is not None and at is not None:
            raise BadInput("invalid_argument", "Give an epoch or a time, not both.")
        until_ms = to_milliseconds(at if at.tzinfo else at.replace(tzinfo=UTC)) if at else None

        def job(found: Survey) -> Replay:
            end = found.state.length
            if epoch is not None:
                end = _end_of_epoch(found.past, epoch)
            return _replay(self._store.journal.replay(EMPTY, end), until_ms)

        return self._store.read(job)

    def audit(self, options: "AuditOptions | None" = None) -> "AuditReport":
        """Check the whole journal and make every decision again. Damage is a finding."""
        from ..audit.verdict import AuditOptions, audit_store

        return audit_store(self._host.disk, self._layout, options or AuditOptions())


def _checked_limit(limit: int | None) -> int | None:
    if limit is not None and not (isinstance(limit, int) and 0 <= limit < 2**53):
        raise BadInput("invalid_argument", "The limit must be a whole number, 0 or more.")
    return limit


def _promotable(past: Past, now_ms: int) -> Iterator[str]:
    """Among the last few registered. One from before this epoch is stale, and is not read."""
    state = past.state
    epoch = state.epochs.get(state.active.serving_epoch)
    newest = islice(reversed(range(state.receipt_count)), _RECEIPTS_IN_STATUS)
    since = epoch.offset if epoch else 0
    for ordinal in sorted(takewhile(lambda n: (state.copies.get((n, 0)) or 0) > since, newest)):
        receipt_id = past.copy_at(ordinal).receipt_id
        if all(term.holds for term in terms_now(past, receipt_id, now_ms)):
            yield receipt_id


def _summary(past: Past, ordinal: int) -> ReceiptSummary:
    copy = past.copy_at(ordinal)
    receipt, entry = synopsis_of(copy), past.state.entry(copy.receipt_id)
    return ReceiptSummary(
        receipt_id=copy.receipt_id,
        candidate_id=receipt.candidate_id,
        baseline_ref=receipt.baseline_ref,
        decision=receipt.decision,
        signed=bool(entry and entry.signed),
        issued_at=receipt.issued_at,
        state=past.state.receipt_state(copy.receipt_id),
        anchor_ref=receipt.anchor_ref,
    )


def _end_of_epoch(past: Past, epoch: int) -> int:
    found = past.epoch(epoch) if 0 <= epoch <= past.state.active.serving_epoch else None
    if found:
        return found[0].end
    if epoch == 0:  # Genesis, though it served nothing.
        return past.transaction_at(EMPTY.length).end
    reason = f"There is no epoch {epoch}. `ruflo-flywheel history` lists them."
    raise BadInput("epoch_not_found", reason)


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
