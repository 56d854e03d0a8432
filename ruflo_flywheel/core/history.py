"""Finding earlier transactions through the state's indexes."""

from collections.abc import Callable, Iterator
from typing import NamedTuple, TypeVar

import msgspec

from ..common.times import read_time
from ..receipts.model import AnyReceipt, Payload, Receipt, Synopsis
from .records import Malformed, Transaction
from .requests import ImportedReceipt, Register, stored_receipt
from .state import Settings, State
from .steps import RaiseEpoch

T = TypeVar("T", Receipt, AnyReceipt)
Copy = Register | ImportedReceipt


class Past(NamedTuple):
    """A state, and read access to the transactions that led to it."""

    state: State
    transaction_at: Callable[[int], Transaction]

    def copies(self, receipt_id: str) -> list[Copy]:
        """Each copy has another signer, because the receipt's ID leaves out its signature."""
        entry = self.state.entry(receipt_id)
        if entry is None:
            return []
        return [self.copy_at(entry.ordinal, n, receipt_id) for n in range(entry.copies)]

    def copy_at(self, ordinal: int, number: int = 0, receipt_id: str | None = None) -> Copy:
        offset = self.state.copies.get((ordinal, number)) or 0
        copy = stored_receipt(self.transaction_at(offset).intent.request)
        if copy is None or receipt_id not in (None, copy.receipt_id):
            raise Malformed("a registered receipt is no longer where it was written", offset)
        return copy

    def epoch(self, serving_epoch: int) -> tuple[Transaction, RaiseEpoch] | None:
        entry = self.state.epochs.get(serving_epoch)
        if entry is None:
            return None
        transaction = self.transaction_at(entry.offset)
        raised = transaction.step(RaiseEpoch)
        if raised is None or raised.serving_epoch != serving_epoch:
            raise Malformed(f"epoch {serving_epoch} is no longer where it was", entry.offset)
        return transaction, raised

    def epoch_numbers(self) -> Iterator[int]:
        """Newest first."""
        epoch = self.state.active.serving_epoch
        while epoch >= 0 and (entry := self.state.epochs.get(epoch)):
            yield epoch
            epoch = entry.previous_epoch


_RECEIPT = msgspec.json.Decoder(Receipt)
_ANY_RECEIPT = msgspec.json.Decoder(AnyReceipt)


def payload_of(copy: Copy) -> Payload:
    return _decode(copy, _RECEIPT).payload


def synopsis_of(copy: Copy) -> Synopsis:
    return _decode(copy, _ANY_RECEIPT).payload


def settings_of(receipt: Payload | Synopsis) -> Settings:
    return Settings(
        receipt.gate_version, receipt.policy_schema_version, receipt.safety_envelope_ref
    )


def _decode(copy: Copy, decoder: "msgspec.json.Decoder[T]") -> T:
    try:
        receipt = decoder.decode(copy.receipt)
        read_time(receipt.payload.issued_at)
        read_time(receipt.payload.expires_at)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise Malformed(f"the stored receipt {copy.receipt_id} is unreadable ({error})") from None
    return receipt
