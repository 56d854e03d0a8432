"""What keeps a pending receipt from promotion, although no rule of the journal speaks of it."""

from contextlib import suppress

import msgspec

from ...core.history import Copy, JournalHistory, UnreadableReceipt
from ...core.terms import Term, failed
from ...errors import BadInput
from ...evidence.kinds import evidence_in
from ...evidence.memory import predates_memory


def files_of(history: JournalHistory, copy: Copy) -> dict[str, str]:
    """Return the digests that a receipt recorded, if it could still be promoted."""
    return evidence_in(copy).files if _is_pending(history, copy) else {}


def stale_scores(history: JournalHistory, copy: Copy) -> Term | None:
    """Refuse an earlier release's receipt if its baseline's scores are not the champion's."""
    if not (_is_pending(history, copy) and predates_memory(history, copy.receipt_id)):
        return None
    from ...evidence.memory.slips import stale_scores_in

    # The rules refuse a receipt that cannot be read.
    with suppress(UnreadableReceipt, BadInput, msgspec.DecodeError, ValueError):
        evidence = evidence_in(copy)
        if slip := stale_scores_in(history, evidence.look(), evidence.params):
            return failed("baselineScores", slip.code, slip.reason, "the champion's", "others")
    return None


def _is_pending(history: JournalHistory, copy: Copy) -> bool:
    entry = history.state.entry(copy.receipt_id)
    return entry is not None and entry.status == "evaluated" and not entry.historic
