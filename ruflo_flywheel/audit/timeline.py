"""What the audit's page adds to the report: each epoch's policy and scores, and keys' roles."""

from contextlib import suppress
from typing import NamedTuple

from ..core.replay import EMPTY
from ..display.diff import changes
from ..display.excerpt import Excerpt, excerpt
from ..evidence.findings import Gains, Means
from .exceptions.occasion import Occasion

_MOST_LINES = 12
_MOST_BYTES = 1_000


class Epoch(NamedTuple):
    """How an epoch began. Only ruflo's rule gives a `lift` and a `ci_low`."""

    number: int
    transaction: int
    kind: str
    champion_ref: str
    change: Excerpt
    means: dict[str, Means]
    lift: float | None
    ci_low: float | None


class Timeline:
    """The epochs of a journal, and the keys that it ever trusted, gathered as an audit reads it."""

    def __init__(self) -> None:
        self.epochs: list[Epoch] = []
        self.signers: dict[str, None] = {}  # In the order of their first trust, as are the next.
        self.approvers: dict[str, None] = {}
        self.last = EMPTY

    def observe(self, occasion: Occasion) -> None:
        """Take note of the next transaction."""
        before, after = self.last, occasion.after
        self.last = after
        if after.trust is not before.trust or after.approvers is not before.approvers:
            self.signers |= dict.fromkeys(after.trust.trusted_keys)
            self.approvers |= dict.fromkeys(after.approvers)
        for number in occasion.epochs:
            gains = Gains({})
            with suppress(ValueError, KeyError):  # The audit has a finding for it.
                gains = occasion.evidence.gains() if occasion.evidence else gains
            changed = changes(before.params or {}, after.params or {})
            change = excerpt(changed, _MOST_LINES, _MOST_BYTES)
            kind, champion = occasion.request.kind, after.active.active_champion_ref or ""
            self.epochs.append(Epoch(number, occasion.number, kind, champion, change, *gains))
