"""Whose evidence a transaction promoted, and with whose approval."""

from contextlib import suppress
from typing import NamedTuple

from ..core import requests as r
from ..core.history import JournalHistory
from ..core.records import Malformed, Transaction
from ..core.steps import ConsumeReceipt, RecordApprovals
from ..evidence.base import Evidence
from ..evidence.kinds import evidence_in


class Promotion(NamedTuple):
    """A receipt that was promoted. `evidence` is None if it is unreadable, which is a finding."""

    receipt_id: str
    signer: str | None
    approvers: tuple[str, ...]
    evidence: Evidence | None

    @property
    def backers(self) -> tuple[str, ...]:
        """The keys that the promotion rests on."""
        return (self.signer, *self.approvers) if self.signer else self.approvers


def promotion_in(history: JournalHistory, transaction: Transaction) -> Promotion | None:
    """Read what a transaction promoted, here or in ruflo, if it promoted anything."""
    consumed, request = transaction.step(ConsumeReceipt), transaction.intent.request
    if consumed is None:
        return None
    signer, evidence = None, None
    with suppress(Malformed):
        if isinstance(request, r.Promote):
            signer = request.signer
            copy = history.copy_signed_by(consumed.receipt_id, signer)
        else:
            copy = next(iter(history.copies(consumed.receipt_id)), None)
        if copy:
            signer = copy.signer
            evidence = evidence_in(copy)
    approved = transaction.step(RecordApprovals)
    return Promotion(consumed.receipt_id, signer, approved.approvers if approved else (), evidence)
