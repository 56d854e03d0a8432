"""Which kind of evidence a store makes, and which kind a receipt is."""

from functools import cache

import msgspec

from .. import limits
from ..core.history import Copy, read_stored
from ..errors import BadInput, InvalidReceipt
from ..receipts.criteria.model import Criteria
from ..receipts.criteria.receipt import is_under_criteria
from ..suggestions import Command
from .base import Evidence, Verified


@cache
def _kind(of_criteria: bool) -> type[Evidence]:
    """Import a kind when it is first met, since a command seldom meets both."""
    if of_criteria:
        from .criteria import CriteriaEvidence

        return CriteriaEvidence
    from .ruflo import RufloEvidence

    return RufloEvidence


def kind_for(criteria: Criteria | None) -> type[Evidence]:
    """Return the kind that a store with these criteria makes."""
    return _kind(criteria is not None)


def require_criteria(criteria: Criteria | None, asker: str) -> Criteria:
    """Return a store's criteria for something that ruflo's rule cannot do, or raise BadInput."""
    if criteria is None:
        way_out = Command("reconfigure --criteria FILE")
        reason = f"{asker} needs criteria, and this store has ruflo's rule. `{way_out}` sets them."
        raise BadInput("invalid_argument", reason)
    return criteria


def kind_of(data: bytes) -> type[Evidence]:
    """Return the kind that some bytes claim to be. Unless they name one of ours, it is ruflo's."""
    return _kind(is_under_criteria(data))


def admit_receipt(data: bytes, source: str) -> Verified:
    """Make every check that a receipt from outside must pass, or raise InvalidReceipt."""
    limits.enforce(len(data), limits.INPUT_BYTES, "bytes for a receipt", source)
    try:
        return kind_of(data).verify(data, source, limited=True, statistics=True)
    except InvalidReceipt as error:
        raise InvalidReceipt(error.code, error.field, error.problem, source) from None


def evidence_in(copy: Copy) -> Evidence:
    """Read a receipt in the journal, or raise UnreadableReceipt."""
    data = bytes(copy.receipt)
    kind = kind_of(data)
    return kind(read_stored(copy, kind.receipt_type).payload, data)


def evidence_of(receipt: object) -> Evidence:
    """Return the evidence in a receipt that has been read already, as a struct or as JSON."""
    data = msgspec.json.encode(receipt)
    kind = kind_of(data)
    return kind(msgspec.json.decode(data, type=kind.receipt_type).payload, data)
