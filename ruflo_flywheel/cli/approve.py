"""The command `approve`, and the words in which other commands report approvals."""

import click

from ..common.keys import KEY_PREFIX
from ..core.approvals import Approvals
from . import frame
from .frame import Call, Reply, command, file_option, outcome


@command("approve", "approve 54c7535ab4b9 --private-key me.pem", writes=True)
@click.argument("receipt_id", metavar="ID")
@file_option("--private-key", required=True, help="Your key as an approver.")
@frame.actor_option
def approve(call: Call, receipt_id: str, private_key: str, actor: str | None) -> Reply:
    """Record your signed approval of a receipt. Needs no ledger key, and promotes nothing."""
    return outcome(call.open().approve(receipt_id, private_key, actor=actor))


def describe_approvals(approvals: Approvals) -> str:
    """Say how many approvals a receipt has and lacks, and whose they are."""
    text = f"{len(approvals.given)} of {approvals.needed}"
    if approvals.missing:
        text += f", {approvals.missing} missing"
    # Approvers choose their own names, so the key comes first.
    names = [f"{a.approver.removeprefix(KEY_PREFIX)[:12]} ({a.actor})" for a in approvals.given]
    return f"{text}; approved by {', '.join(names)}" if names else text
