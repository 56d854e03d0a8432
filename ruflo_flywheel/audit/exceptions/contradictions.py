"""The promoted receipts that the store's own memory would have refused."""

from contextlib import suppress

import msgspec

from ...core import requests as r
from ...core.records import Malformed
from ...errors import BadInput
from ...evidence.looks import Look
from ...evidence.memory import predates_memory
from ...evidence.memory.slips import slip_in_receipt
from .occasion import Occasion, Seen

_LOOKS_KEPT = 4  # The promoted one, and those of the champions that it is compared with.


class Contradictions:
    """Asks of each promoted receipt of format 3 what its evaluator should have asked."""

    def __init__(self) -> None:
        self._recent: dict[str, Look] = {}
        self._seen: list[Seen] = []

    def observe(self, occasion: Occasion) -> None:
        """Take note of the next signed transaction."""
        evidence, request = occasion.evidence, occasion.request
        if not (evidence and isinstance(request, r.Promote)):
            return
        # A receipt that cannot be read is a finding.
        with suppress(Malformed, BadInput, msgspec.DecodeError, ValueError):
            if predates_memory(occasion.before, request.receipt_id):
                return
            self._recent[request.receipt_id] = look = evidence.look()
            if len(self._recent) > _LOOKS_KEPT:
                del self._recent[next(iter(self._recent))]
            if slip := slip_in_receipt(occasion.before, look, evidence.params, self._recent):
                reason = f"An evaluation would have refused the receipt as {slip.code}. {slip.seen}"
                found = Seen("contradicted_evidence", occasion.number, occasion.epochs, reason)
                self._seen.append(found)

    def seen(self) -> list[Seen]:
        """List one exception for each such promotion."""
        return self._seen
