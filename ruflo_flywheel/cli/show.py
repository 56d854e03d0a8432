"""The commands `show` and `diff`."""

from collections.abc import Iterator

import click

from ..audit.diff import describe
from ..common.text import short
from ..common.times import write_time
from ..results import EpochView, ReceiptView
from .frame import Call, Reply, command
from .metrics import describe_test, metrics_table
from .output import compact_json, table


@command("show", "show 54c7535ab4b9")
@click.argument("reference", metavar="EPOCH|ID")
def show(call: Call, reference: str) -> Reply:
    """Explain an epoch or a receipt, term by term."""
    shown = call.open().show(reference)
    facts = [
        *(_epoch(shown.epoch) if shown.epoch else ()),
        *(_receipt(shown.receipt) if shown.receipt else ()),
    ]
    view = shown.epoch or shown.receipt
    lines = list(table([*facts, ("Policy", compact_json(view.params if view else None))]))
    if shown.receipt and shown.receipt.report:
        lines += ["", *metrics_table(shown.receipt.report)]
    if terms := shown.receipt.terms if shown.receipt else ():
        rows = [
            ("ok" if t.holds else "FAILS", t.term, _value(t.expected), _value(t.actual))
            for t in terms
        ]
        lines += ["", *table([("", "TERM", "EXPECTED", "ACTUAL"), *rows])]
        lines += [f"{term.code}: {term.reason}" for term in terms if not term.holds]
    return Reply(shown, lines)


def _epoch(epoch: EpochView) -> Iterator[tuple[str, str]]:
    by = f" by {epoch.actor}" if epoch.actor else ""
    yield "Epoch", f"{epoch.serving_epoch}: {epoch.kind}{by} at {write_time(epoch.at)}"
    yield "Champion", epoch.champion_ref or "none"
    if epoch.reason:
        yield "Reason", epoch.reason


def _receipt(receipt: ReceiptView) -> Iterator[tuple[str, str]]:
    yield "Receipt", f"{receipt.state.receipt_id} ({receipt.decision}, {receipt.state.status})"
    yield "Signed by", ", ".join(receipt.signers) or "nobody"
    if receipt.report:
        yield "Test", describe_test(receipt.report)
    if statistics := receipt.statistics:
        lift, bound = float(statistics.relative_lift), float(statistics.ci_low)
        yield "Evidence", f"lift {lift:+.1%}, gain at least {bound:.4g} (95% interval)"


def _value(text: str | None) -> str:
    return short(text) if text is None or text.startswith(("sha256:", "ed25519:")) else text


@command("diff", "diff 0 1")
@click.argument("before", metavar="EPOCH|ID")
@click.argument("after", metavar="EPOCH|ID")
def diff(call: Call, before: str, after: str) -> Reply:
    """Compare the policies of two epochs or receipts."""
    found = call.open().diff(before, after)
    lines = [line for change in found for line in describe(change)]
    return Reply({"changes": found}, lines or ["The policies are the same."])
