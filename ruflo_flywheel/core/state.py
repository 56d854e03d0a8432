"""What the authority knows after some prefix of its journal."""

import struct
from functools import lru_cache
from typing import Literal, NamedTuple, get_args

from msgspec import Struct, structs

from ..common.canonical import content_id
from ..common.ed25519 import KeyId
from ..common.types import ContentId, Count, Milliseconds, Name, Strict
from ..common.values import JsonObject
from ..receipts.criteria.model import Criteria
from .hashed_table import KEY_BYTES, HashedTable, RowFormat
from .rows import Shape
from .table import Table

Version = Literal[1, 2, 3]  # A transaction under rules N is in format N.
ReceiptStatus = Literal["evaluated", "consumed", "expired", "revoked"]


class Settings(Strict, frozen=True):
    """What a receipt must have been evaluated under. The first promotion adopts any None."""

    gate_version: Name | None = None
    policy_schema_version: Name | None = None
    safety_envelope_ref: Name | None = None

    def over(self, fallback: "Settings") -> "Settings":
        """Return these settings, with each None filled in from `fallback`."""
        pairs = zip(structs.astuple(self), structs.astuple(fallback), strict=True)
        return Settings(*(ours or theirs for ours, theirs in pairs))


class ActivePolicyState(Strict, frozen=True):
    """The committed champion, and everything that a promotion compares."""

    lineage_id: str
    active_champion_ref: str | None
    active_gate_version: str | None
    active_policy_schema_version: str | None
    active_safety_envelope_ref: str | None
    ledger_head: str
    serving_epoch: Count
    transaction_version: Count

    @property
    def settings(self) -> Settings:
        """Return the active gate, schema and envelope."""
        return Settings(
            self.active_gate_version,
            self.active_policy_schema_version,
            self.active_safety_envelope_ref,
        )


class ReceiptState(Strict, frozen=True):
    """What has become of a receipt. Times are milliseconds since 1970."""

    receipt_id: ContentId
    status: ReceiptStatus
    registered_at: Milliseconds
    promoted_at: Milliseconds | None
    promotion_transaction_id: str | None


class ServedPolicyState(Strict, frozen=True):
    """What the pointer serves."""

    champion_ref: str
    serving_epoch: int
    materialized_at: int
    materialization_hash: str


class Trust(Strict, frozen=True):
    """Whose word counts. Each list is sorted."""

    trusted_keys: tuple[KeyId, ...] = ()
    distrusted_keys: tuple[KeyId, ...] = ()
    substitutions: tuple[Name, ...] = ()
    attestors: tuple[Name, ...] = ()


class Permissions(Strict, frozen=True):
    """What the operator lets others do.

    `one_call_trust` lets a promotion bring allowances beyond the store's trust. `drift_rollback`
    lets a drift check, such as that of ruflo's daemon, order a rollback.
    """

    one_call_trust: bool = True
    drift_rollback: bool = False


class EvidencePeriod(Strict, frozen=True):
    """The sequential tests spent since the last evidence reset."""

    number: Count = 0
    tests: Count = 0
    not_before: Milliseconds | None = None
    reason: str | None = None


class Serving(Strict, frozen=True):
    """What the current epoch serves, fixed by the transaction that began it."""

    params: JsonObject | None
    previous_champion_ref: str | None
    chain: str
    tests: int
    policy_id: str | None  # The exact ID of `params`.
    rules_version: int


class Remote(Strict, frozen=True):
    """The log in object storage where transactions are committed, and what it has published."""

    url: Name
    generation: Count  # Each repair begins a new one.
    first_publication: Count  # The first at this URL.
    publications: Count


class ReceiptEntry(NamedTuple):
    """A row of the receipt index. Zero or "" stands for "not yet"."""

    ordinal: int
    registered_at: int
    historic: bool
    signed: bool
    copies: int = 1
    status: ReceiptStatus = "evaluated"
    test_index: int = 0
    promoted_at: int = 0
    serving_epoch: int = 0
    transaction_id: str = ""


_STATUSES = get_args(ReceiptStatus)
_RECEIPT_ROW = struct.Struct(">QQ??IBQQQ36s")


def _pack_receipt(entry: ReceiptEntry) -> bytes:
    *opening, status, test_index, promoted_at, serving_epoch, transaction_id = entry
    closing = test_index, promoted_at, serving_epoch, transaction_id.encode()
    return _RECEIPT_ROW.pack(*opening, _STATUSES.index(status), *closing)


@lru_cache(maxsize=8)  # One decision asks for the same few rows many times.
def _unpack_receipt(row: bytes) -> ReceiptEntry:
    *opening, status, test_index, promoted_at, epoch, transaction_id = _RECEIPT_ROW.unpack(row)
    closing = test_index, promoted_at, epoch, transaction_id.rstrip(b"\0").decode()
    return ReceiptEntry._make((*opening, _STATUSES[status], *closing))


# From format 2 on, a head signs hashes of these bytes, so they are part of the format.
RECEIPT_ROWS = RowFormat(Shape(KEY_BYTES, _RECEIPT_ROW.size), _pack_receipt, _unpack_receipt)
COUNTER_ROWS = RowFormat[int](Shape(KEY_BYTES, 8), lambda count: count.to_bytes(8), int.from_bytes)
BOOKMARK_BYTES = 16  # Of a key.


class EpochEntry(NamedTuple):
    """Where an epoch began, and where the trust of that time was set."""

    offset: int
    previous_epoch: int  # Not always one less: repair skips the epochs that were lost.
    trust_offset: int


class Summary(Struct, frozen=True, rename="camel"):
    """The part of the state that does not grow with history. From format 2, a head signs it."""

    active: ActivePolicyState
    ledger_key: str
    chain: str
    length: int
    retired_keys: tuple[str, ...] = ()
    trust: Trust = Trust()
    evidence: EvidencePeriod = EvidencePeriod()
    serving: Serving | None = None
    transaction_count: int = 0
    commit_count: int = 0
    receipt_count: int = 0
    pending_count: int = 0
    expired_below: int = 0  # Expiring every pending receipt only moves this ordinal.
    repaired_epoch: int = 0
    head_offset: int = 0
    importing: bool = False
    rules_version: Version = 1
    unsigned_count: int = 0  # Transactions since the newest signed head.
    trust_offset: int = 0
    rotation_offsets: tuple[int, ...] = ()
    first_settings: Settings | None = None  # Those of the first promotion.
    evidence_began: str | None = None  # The chain value of the last reset, repair or import.
    permissions: Permissions = Permissions()
    criteria: Criteria | None = None  # None in a store under ruflo's rule.
    envelope: JsonObject | None = None
    budget: int = 0  # The champion's, under criteria. See budgets.py.
    approvers: tuple[KeyId, ...] = ()  # Sorted.
    remote: Remote | None = None
    directions_stated: bool = False  # Whether the criteria were given since `better` is asked for.
    key_labels: tuple[tuple[KeyId, Name], ...] = ()  # Sorted.

    @property
    def labels(self) -> dict[str, str]:
        """Return the name of each key that has one."""
        return dict(self.key_labels)


@lru_cache(maxsize=32)  # A decision, and then its steps, ask for the same few.
def counter_key(*parts: str | int | None) -> str:
    """Return the key of a row of `State.counters`, which is the content ID of a list."""
    return content_id(parts)


def copy_by_signer(ordinal: int, signer: str) -> tuple[int, int]:
    """Return a second key in `State.copies` for any copy but a receipt's first.

    It is 31 bits of the signer's key, above every copy's number. Two signers may share one.
    """
    return ordinal, 2**31 | int(signer[-8:], 16)


class State(Summary, frozen=True):
    """The summary, and the tables. The last three only say where to read the journal."""

    receipts: HashedTable[ReceiptEntry] = HashedTable(RECEIPT_ROWS)
    counters: HashedTable[int] = HashedTable(COUNTER_ROWS)
    copies: Table[tuple[int, int], int] = Table()  # (ordinal, copy) to the offset that holds it.
    epochs: Table[int, EpochEntry] = Table()
    bookmarks: Table[bytes, int] = Table()  # See bookmarks.py.

    @property
    def params(self) -> JsonObject | None:
        """Return the policy to serve, if there is one."""
        return self.serving.params if self.serving else None

    @property
    def policy_id(self) -> str | None:
        """Return the exact ID of the policy to serve."""
        return self.serving.policy_id if self.serving else None

    @property
    def ledger_keys(self) -> tuple[str, ...]:
        """Return every ledger key that the store has had, the current one last."""
        return *self.retired_keys, self.ledger_key

    def entry(self, receipt_id: str) -> ReceiptEntry | None:
        """Return a receipt's row, with any expiry of all pending receipts applied."""
        entry = self.receipts.get(receipt_id)
        if entry and entry.status == "evaluated" and entry.ordinal < self.expired_below:
            return entry._replace(status="expired")
        return entry

    def is_consumed(self, receipt_id: str) -> bool:
        """Say whether a receipt has been promoted."""
        entry = self.receipts.get(receipt_id)
        return entry is not None and entry.status == "consumed"

    def receipt_state(self, receipt_id: str) -> ReceiptState:
        """Describe a receipt that is registered."""
        entry = self.entry(receipt_id)
        if entry is None:
            raise KeyError(receipt_id)
        promoted_at = entry.promoted_at if entry.transaction_id else None
        return ReceiptState(
            receipt_id, entry.status, entry.registered_at, promoted_at, entry.transaction_id or None
        )

    def summary(self) -> Summary:
        """Return the state without its tables."""
        return Summary(*structs.astuple(self)[: len(Summary.__struct_fields__)])
