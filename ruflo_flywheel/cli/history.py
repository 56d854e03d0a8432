"""The commands `history` and `receipts`."""

from collections.abc import Iterator

import click

from ..common.text import short, table
from ..display.events import Event
from ..results import ReceiptSummary
from .frame import Call, Reply, command
from .options import COUNT

_limit_option = click.option("--limit", type=COUNT, metavar="N", help="Only the newest N.")


@command("history", "history --limit 10", reads=True)
@_limit_option
def history(call: Call, limit: int | None) -> Reply:
    """List every signed transaction and what it changed, oldest first."""
    found = call.open().history(limit)
    return Reply(found, _event_lines(found.events))


def _event_lines(events: list[Event]) -> Iterator[str]:
    rows = [(e.transaction, e.time, e.epoch, e.kind, e.actor or "", e.reason or "") for e in events]
    heading, *lines = table([("#", "TIME", "EPOCH", "KIND", "CLAIMED ACTOR", "REASON"), *rows])
    yield heading
    for event, line in zip(events, lines, strict=True):
        yield line
        yield from (" " * heading.index("TIME") + f"  {change}" for change in event.changes)


@command("receipts", "receipts --limit 10", reads=True)
@_limit_option
def receipts(call: Call, limit: int | None) -> Reply:
    """List the receipts, oldest first."""
    found = call.open().receipts(limit)
    rows = [
        (
            short(r.receipt_id),
            r.issued_at,
            _decision(r),
            r.state.status,
            "yes" if r.signed else "no",
        )
        for r in found
    ]
    heading = ("RECEIPT", "ISSUED", "DECISION", "STATUS", "SIGNED")
    lines: list[tuple[str, ...]] = [heading, *rows]
    if any(labels := [r.label or "" for r in found]):
        lines = [(*line, label) for line, label in zip(lines, ["LABEL", *labels], strict=True)]
    return Reply(found, table(lines) if rows else ["No receipts."])


def _decision(receipt: ReceiptSummary) -> str:
    return f"{receipt.decision} ({receipt.waiver.code})" if receipt.waiver else receipt.decision
