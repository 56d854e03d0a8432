"""Signed transactions, as `history`, an audit's report and its page all show them."""

from dataclasses import dataclass

from ..common.types import Strict
from ..core.ledger import LedgerCommit


# A dataclass with names of one word is a row of a data frame, and the same in JSON.
@dataclass(frozen=True, slots=True)
class Event:
    """A signed transaction. Its `time`, `actor` and `reason` are only the writer's word.

    `epoch` and `champion` are those that were committed after it. `changes` says in words what it
    changed, such as "approvals: 1 → 0". Only a promotion has the last six members. `waiver` is
    "waived" or "hotfix", if its receipt was either.
    """

    transaction: int
    time: str
    kind: str
    actor: str | None
    reason: str | None
    epoch: int
    champion: str | None
    changes: tuple[str, ...]
    receipt: str | None = None
    signer: str | None = None
    approvers: tuple[str, ...] = ()
    label: str | None = None
    meta: dict[str, str] | None = None
    waiver: str | None = None


class History(Strict, frozen=True):
    """What happened, oldest first: every signed transaction, and the commits of ruflo's ledger."""

    ledger_head: str
    commits: list[LedgerCommit]
    kinds: list[str] = []  # For each commit: promote, rollback, repair or import.
    events: list[Event] = []
    key_labels: dict[str, str] = {}
