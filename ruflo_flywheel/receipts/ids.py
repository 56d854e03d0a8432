"""The ID of a receipt, which is made in the same way for each schema."""

from ..common.canonical import digest_id, joined, members


def receipt_id_of(payload: bytes) -> str:
    """Return the ID of a canonical payload, which covers all of it but the ID itself."""
    fields = members(payload)
    del fields["receiptId"]
    return digest_id(joined(fields))
