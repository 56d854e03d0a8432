"""ruflo's `transaction-state.json`."""

from typing import Literal

from msgspec import UNSET, UnsetType

from ..common.types import ContentId, Count, Milliseconds, Name, Strict
from ..common.values import JsonObject
from ..core.ledger import LedgerCommit
from ..core.state import ReceiptState, Settings


class RufloState(Strict, frozen=True, kw_only=True):
    """The members of ruflo's state. Those with a default came with later releases."""

    version: Literal[1]
    active_champion_ref: Name | None
    active_policy: JsonObject | None
    active_gate_version: Name | None
    active_policy_schema_version: Name | None
    active_safety_envelope_ref: Name | None
    ledger_head: ContentId
    serving_epoch: Count
    materialized_serving_epoch: Count
    served_champion_ref: str | None
    receipt_states: dict[ContentId, ReceiptState]
    commits: list[LedgerCommit]
    sequential_tests: dict[str, Count] = {}
    sequential_resets: list[JsonObject] = []
    evidence_epoch: Count = 0
    evidence_epoch_started_at: Milliseconds | UnsetType = UNSET

    @property
    def settings(self) -> Settings:
        """Return the gate, schema and envelope that the store has adopted."""
        return Settings(
            self.active_gate_version,
            self.active_policy_schema_version,
            self.active_safety_envelope_ref,
        )
