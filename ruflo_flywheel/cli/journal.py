"""The commands `journal` and `replay`."""

import json
from datetime import datetime
from itertools import islice
from typing import Any

import click

from ..audit.listing import JournalLine
from ..common.text import table
from ..common.times import write_time
from ..operations.queries.replay import KINDS
from .frame import Call, Reply, command
from .options import COUNT, time_option
from .output import compact_json


@command("journal", "journal --from 10 --to 20 --kind promote", reads=True)
@click.option("--from", "first", default=0, metavar="N", help="Begin at transaction N.")
@click.option("--to", "last", type=int, metavar="N", help="End with transaction N.")
@click.option(
    "--kind",
    "kinds",
    multiple=True,
    type=click.Choice(KINDS),
    metavar="KIND",
    help=f"One of {', '.join(KINDS)}.",
)
@click.option("--containing", metavar="TEXT", help="Only records with this text, such as an ID.")
@click.option("--limit", type=COUNT, metavar="N", help="Stop after N.")
def journal(call: Call, limit: int | None, **filters: Any) -> Reply:
    """List the journal's records with their offsets. Works on a damaged file."""
    lines = islice(call.open().journal(**filters), limit)
    return Reply(lines, map(_journal_line, lines))


def _journal_line(line: JournalLine) -> str:
    record = line.record or {}
    body = record.get("request") or record.get("step") or record.get("chain") or record
    what = f"{record.get('record')!s:7}{json.dumps(body, ensure_ascii=False):.120}"
    if line.problem:
        what = f"DAMAGED: {line.problem}"
    return f"{line.offset:>10} {line.transaction:>6}  {what}"


@command("replay", "replay --at 2030-01-31T12:00", reads=True)
@click.option("--epoch", type=int, metavar="N", help="Stop when epoch N begins.")
@time_option("--at", "Stop at this time")
def replay(call: Call, epoch: int | None, at: datetime | None) -> Reply:
    """Rebuild the state from the start of the journal, as it was at an epoch or a time."""
    found = call.open().replay(epoch=epoch, at=at)
    facts = [
        ("After", f"transaction {found.transaction_count}, at {write_time(found.at)}"),
        ("Epoch", found.state.serving_epoch),
        ("Champion", found.state.active_champion_ref or "none"),
        ("Ledger head", found.state.ledger_head),
        ("Receipts", len(found.receipt_states)),
        ("Policy", compact_json(found.params)),
    ]
    return Reply(found, table(facts))
