"""What the store remembers: the slips that show when new evidence meets earlier receipts.

`recall.py` reads the few receipts that bear on a look, and `slips.py` compares it with them. Both
are pure functions of the journal's history, so an audit can ask what an evaluator asked.
"""

from ...core.history import JournalHistory


def predates_memory(history: JournalHistory, receipt_id: str) -> bool:
    """Say whether a receipt came in before format 3, when no evaluator compared it with others."""
    entry = history.state.entry(receipt_id)
    offset = history.state.copies.get((entry.ordinal, 0)) if entry else None
    return not offset or history.transaction_at(offset).intent.rules_version < 3
