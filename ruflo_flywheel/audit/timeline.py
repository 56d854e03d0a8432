"""The little that the audit's page needs to remember of each transaction."""

from collections import Counter
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from ..core import requests as r
from ..core.history import JournalHistory, synopsis_of
from ..core.records import Malformed, Transaction
from ..core.state import State
from ..core.steps import RaiseEpoch, RecordCommit
from .diff import changes, describe

_MOST_CHANGES = 12
_LONGEST_LINE = 300


class Epoch(NamedTuple):
    number: int
    kind: str
    at: int
    champion_ref: str
    actor: str
    reason: str
    signer: str
    lift: float | None
    ci_low: float | None
    changes: list[str]


class OrderGiven(NamedTuple):
    transaction: int
    kind: str
    at: int
    actor: str
    reason: str
    subject: str


class Timeline:
    def __init__(self) -> None:
        self.epochs: list[Epoch] = []
        self.orders: list[OrderGiven] = []
        self.signers: Counter[str] = Counter()
        self.last: State | None = None

    def observe(self, before: JournalHistory, transaction: Transaction, after: State) -> None:
        intent, request = transaction.intent, transaction.intent.request
        self.last = after
        if isinstance(request, r.Order):
            subject = getattr(request, "key", None) or getattr(request, "receipt_id", "")
            who_and_why = request.actor, request.reason
            self.orders.append(
                OrderGiven(intent.number, request.kind, intent.at, *who_and_why, subject)
            )
        if raised := transaction.step(RaiseEpoch):
            self.epochs.append(self._epoch(before, transaction, raised, after))

    def _epoch(
        self, before: JournalHistory, transaction: Transaction, raised: RaiseEpoch, after: State
    ) -> Epoch:
        request, recorded = transaction.intent.request, transaction.step(RecordCommit)
        signer, lift, ci_low = "", None, None
        for copy in before.copies(recorded.commit.receipt_id)[:1] if recorded else ():
            signer = (request.signer if isinstance(request, r.Promote) else copy.signer) or ""
            self.signers[signer] += 1
            with suppress(Malformed):  # The audit has a finding for it.
                statistics = synopsis_of(copy).statistics
                lift, ci_low = float(statistics.relative_lift), float(statistics.ci_low)
        found = islice(changes(before.state.params or {}, raised.params or {}), _MOST_CHANGES + 1)
        lines = [line for change in found for line in describe(change)]
        if len(lines) > _MOST_CHANGES:
            lines[_MOST_CHANGES:] = ["... and more: see `ruflo-flywheel diff`"]
        return Epoch(
            number=raised.serving_epoch,
            kind=request.kind,
            at=recorded.commit.promoted_at if recorded else transaction.intent.at,
            champion_ref=after.active.active_champion_ref or "",
            actor=request.actor if isinstance(request, r.Order | r.Attempt) else "",
            reason=request.reason if isinstance(request, r.Order) else "",
            signer=signer,
            lift=lift,
            ci_low=ci_low,
            changes=[line[:_LONGEST_LINE] for line in lines],
        )
