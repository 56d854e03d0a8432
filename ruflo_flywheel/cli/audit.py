"""The commands `audit` and `head`."""

import json
import os
from collections.abc import Iterator
from typing import Any

import click
import msgspec

from ..audit.report import AuditReport
from ..audit.verdict import AuditOptions, audit_journal
from ..common.text import table
from . import frame
from .frame import PLACE, Call, Reply, command, file_option
from .output import progress_bar
from .signals import unwinding_on_signals


@command("audit", "audit --ledger-public-key ledger.pem.pub --expect-head head.json")
@click.option(
    "--journal", type=PLACE, metavar="FILE", help="Audit this bare journal, not the store."
)
@frame.pins_option
@file_option("--expect-head", help="Prove that the journal extends this output of `head`.")
@click.option("--quick", is_flag=True, help="Leave out the receipts' statistics.")
@click.option("--html", type=PLACE, metavar="FILE", help="Also write the report as one page.")
@click.option(
    "--workers", type=click.IntRange(1, 61), metavar="N", help="By default, one for each core."
)
def audit(call: Call, journal: str | None, workers: int | None, **given: Any) -> Reply:
    """Check every record, signature and receipt, and make every decision again."""
    with unwinding_on_signals(), progress_bar("Auditing") as progress:
        workers = workers or min(61, os.cpu_count() or 1)  # Windows allows no more.
        options = AuditOptions(workers=workers, progress=progress, **given)
        report = audit_journal(journal, options) if journal else call.open().audit(options)
    return Reply(report, _report(report), 0 if report.valid else 3)


def _report(report: AuditReport) -> Iterator[str]:
    yield f"{report.verdict.capitalize()}."
    for finding in report.findings:
        transaction = f", transaction {finding.transaction}" if finding.transaction else ""
        yield f"  {finding.code}: {finding.file}{transaction}, offset {finding.offset}"
        yield f"    {finding.reason}"
    yield from table(report.coverage.in_words().items())
    for note in report.notes:
        yield f"Note: {note}"


@command("head", "head > head.json")
def head(call: Call) -> Reply:
    """Print the newest signed head, to keep elsewhere for `audit --expect-head`."""
    signed = call.open().head()
    return Reply(signed, [json.dumps(msgspec.to_builtins(signed))])
