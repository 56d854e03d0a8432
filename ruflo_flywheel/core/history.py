"""Finding earlier transactions through the state's indexes."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

import msgspec

from ..common.exact import as_served
from ..common.times import read_time
from ..common.values import JsonObject
from ..receipts.criteria.receipt import CriteriaPayload, CriteriaReceipt, is_under_criteria
from ..receipts.ruflo.model import AnyReceipt, Payload, Receipt, Synopsis
from .records import Malformed, Transaction
from .requests import ImportedReceipt, Register, stored_receipt
from .state import Settings, State, Trust, copy_by_signer
from .steps import RaiseEpoch, SetTrust

T = TypeVar("T", bound=Receipt | AnyReceipt | CriteriaReceipt)
Copy = Register | ImportedReceipt


class UnreadableReceipt(Malformed):
    """A registration holds something that is no receipt. Anyone who can append could add one."""


class Epoch(NamedTuple):
    """The transaction that began an epoch, and its step that did."""

    transaction: Transaction
    raised: RaiseEpoch

    @property
    def params(self) -> JsonObject | None:
        """Return the policy as it was served, if the journal holds it."""
        params = self.raised.params
        return params and as_served(params, self.transaction.intent.rules_version)


class Champion(NamedTuple):
    """What an epoch served, and the store's settings when it began."""

    ref: str
    params: JsonObject
    settings: Settings
    rules_version: int


class JournalHistory(NamedTuple):
    """A state, and read access to the transactions that led to it."""

    state: State
    transaction_at: Callable[[int], Transaction]

    def copies(self, receipt_id: str) -> list[Copy]:
        """List a receipt's copies. Each has another signer, since the ID leaves that out."""
        entry = self.state.entry(receipt_id)
        if entry is None:
            return []
        return [self.copy_at(entry.ordinal, n, receipt_id) for n in range(entry.copies)]

    def copy_signed_by(self, receipt_id: str, signer: str | None) -> Copy | None:
        """Find the copy of a receipt that has this signer, as a rule by reading at most two."""
        entry = self.state.entry(receipt_id)
        if entry is None:
            return None
        if (first := self.copy_at(entry.ordinal, 0, receipt_id)).signer == signer:
            return first
        if signer is not None:
            ordinal, number = copy_by_signer(entry.ordinal, signer)
            if self.state.copies.get((ordinal, number)) is None:
                return None
            if (likely := self.copy_at(ordinal, number, receipt_id)).signer == signer:
                return likely
        return next((copy for copy in self.copies(receipt_id) if copy.signer == signer), None)

    def copy_at(self, ordinal: int, number: int = 0, receipt_id: str | None = None) -> Copy:
        """Read a copy of the receipt that was registered as number `ordinal`, from 0."""
        offset = self.state.copies.get((ordinal, number)) or 0
        copy = stored_receipt(self.transaction_at(offset).intent.request)
        if copy is None or receipt_id not in (None, copy.receipt_id):
            raise Malformed("a registered receipt is no longer where it was written", offset)
        return copy

    def epoch(self, serving_epoch: int) -> Epoch | None:
        """Read how an epoch began, or return None if there was no such epoch."""
        if not 0 <= serving_epoch <= self.state.active.serving_epoch:
            return None
        entry = self.state.epochs.get(serving_epoch)
        if entry is None:
            return None
        transaction = self.transaction_at(entry.offset)
        raised = transaction.step(RaiseEpoch)
        if raised is None or raised.serving_epoch != serving_epoch:
            raise Malformed(f"epoch {serving_epoch} is no longer where it was", entry.offset)
        return Epoch(transaction, raised)

    def champion_of(self, serving_epoch: int) -> Champion | None:
        """Return what an epoch served, or None if it served nothing."""
        epoch = self.epoch(serving_epoch)
        head = epoch.transaction.commit.state if epoch else None
        if not epoch or not head or not head.active_champion_ref or epoch.raised.params is None:
            return None
        return Champion(
            head.active_champion_ref,
            epoch.raised.params,
            head.settings,
            epoch.transaction.intent.rules_version,
        )

    def trust_at(self, serving_epoch: int) -> Trust:
        """Read whose word counted when an epoch began."""
        entry = self.state.epochs.get(serving_epoch)
        step = self.transaction_at(entry.trust_offset).step(SetTrust) if entry else None
        if step is None:
            raise Malformed(f"the trust of epoch {serving_epoch} is no longer where it was")
        return step.trust

    def epochs(self, newest: int | None = None) -> Iterator[Epoch]:
        """Read the epochs backwards, from `newest` or from the current one."""
        number = self.state.active.serving_epoch if newest is None else newest
        while (epoch := self.epoch(number)) and (entry := self.state.epochs.get(number)):
            yield epoch
            number = entry.previous_epoch


def payload_of(copy: Copy) -> Payload:
    """Read a stored receipt's payload, or raise UnreadableReceipt."""
    receipt: Receipt = _read_for_rules(*_stored(copy), Receipt)
    return receipt.payload


def synopsis_of(copy: Copy) -> Synopsis:
    """Read the part of a stored receipt that every ruflo release shares."""
    return read_stored(copy, AnyReceipt).payload


def criteria_payload_of(copy: Copy) -> CriteriaPayload | None:
    """Read a receipt under criteria. Returns None for one in ruflo's format."""
    if not is_under_criteria(bytes(copy.receipt)):
        return None
    receipt: CriteriaReceipt = _read_for_rules(*_stored(copy), CriteriaReceipt)
    return receipt.payload


def settings_of(receipt: Payload | Synopsis | CriteriaPayload) -> Settings:
    """Return the gate, schema and envelope that a receipt was evaluated under."""
    return Settings(
        receipt.gate_version, receipt.policy_schema_version, receipt.safety_envelope_ref
    )


def read_stored(copy: Copy, kind: type[T]) -> T:
    """Read a stored receipt, or raise UnreadableReceipt."""
    return _read(*_stored(copy), kind)


def _stored(copy: Copy) -> tuple[str, bytes, bool]:
    historic = isinstance(copy, ImportedReceipt) and copy.historic
    return copy.receipt_id, bytes(copy.receipt), historic


def _read(receipt_id: str, data: bytes, historic: bool, kind: type[T]) -> T:
    try:
        receipt = msgspec.json.decode(data, type=kind)
        if not historic:  # No rule judges its times.
            read_time(receipt.payload.issued_at)
            read_time(receipt.payload.expires_at)
        if isinstance(receipt, CriteriaReceipt):
            _ = receipt.payload.params
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        reason = f"the stored receipt {receipt_id} is unreadable ({error})"
        raise UnreadableReceipt(reason) from None
    return receipt


# Rules read a receipt to register it, and again to promote it. They share what they read, so it
# must never reach a caller, who might change it.
_read_for_rules: Callable[..., Any] = lru_cache(maxsize=1)(_read)
