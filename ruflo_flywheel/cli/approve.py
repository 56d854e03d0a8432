"""The command `approve`."""

import click

from . import frame
from .frame import Call, Reply, command, file_option, outcome


@command("approve", "approve 54c7535ab4b9 --private-key me.pem", writes=True)
@click.argument("receipt_id", metavar="ID")
@file_option("--private-key", required=True, help="Your key as an approver.")
@frame.actor_option
def approve(call: Call, receipt_id: str, private_key: str, actor: str | None) -> Reply:
    """Record your signed approval of a receipt. Needs no ledger key, and promotes nothing."""
    return outcome(call.open().approve(receipt_id, private_key, actor=actor))
