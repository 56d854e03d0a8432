"""The commands `init` and `keygen`."""

import os
from collections.abc import Iterator
from typing import Any

import click

from ..common.text import short
from ..evaluation.policy_files import read_policy
from ..flywheel import Flywheel
from ..operations.setup.keygen import make_key_pair
from ..storage.keyring import LEDGER_KEY_VARIABLE
from ..storage.layout import CONFIG_FILE, Layout
from ..suggestions import Command
from .frame import Call, Reply, command
from .options import (
    PLACE,
    drift_rollback_option,
    file_option,
    one_call_trust_option,
    settings_options,
    trust_option,
)


@command("init", "init --policy policy.json --goal accuracy", writes=True)
@file_option("--policy", help="The policy to serve as epoch 0.")
@file_option("--criteria", help="What a candidate must show. By default, a higher `score`.")
@click.option(
    "--goal",
    multiple=True,
    metavar="METRIC[:lower]",
    help="Instead of --criteria: a metric to improve.",
)
@click.option(
    "--rule",
    type=click.Choice(["ruflo"]),
    help="Judge by ruflo's rule, so that ruflo can read the store.",
)
@trust_option
@click.option("--remote", metavar="URL", help="Keep the journal in this bucket, for a team.")
@one_call_trust_option(True)
@drift_rollback_option(False)
@click.option(
    "--champion",
    "champion_ref",
    metavar="ID",
    help="The first champion's ID, if not that of --policy.",
)
@settings_options
def init(call: Call, policy: str | None, **given: Any) -> Reply:
    """Make a store here, and its ledger key.

    With a policy and no --trust, it also makes the key that signs your evaluations.
    With no policy, or with --gate-version or --safety-envelope, the default is ruflo's rule.
    The first promotion adopts whichever of champion, gate, schema and envelope is not set.
    """
    if given["goal"] and given["criteria"] is not None:
        raise click.UsageError("Give --criteria or --goal, not both.")
    first = read_policy(policy) if policy else None
    reply = describe_new_store(
        Flywheel.create(call.here, name=call.name, policy=first, **given, **call.handle_options)
    )
    if call.ledger_key is None:
        return reply
    reminder = (
        "The store does not remember --ledger-key. Give it to each promotion and order too, "
        f"or set {LEDGER_KEY_VARIABLE}."
    )
    return reply._replace(lines=[*reply.lines, reminder])


def describe_new_store(flywheel: Flywheel) -> Reply:
    """Say what a new store serves, and where its ledger key is."""
    status, keys = flywheel.status(), flywheel.keys()
    served = f"serves {short(status.served.champion_ref)}" if status.served else "serves nothing"
    called = f"store named {flywheel.name}" if flywheel.name else "store"
    lines = [
        f"The {called} in {flywheel.project_root} {served} at epoch {status.state.serving_epoch}.",
        f"Its ledger key is {keys.ledger_key_file or 'the one that you gave'}. "
        "Back it up: every promotion needs it.",
    ]
    if keys.signer_key_file:
        lines.append(f"Your evaluations are signed with {keys.signer_key_file}, which it trusts.")
    elif not keys.trust.trusted_keys:
        trust = Command("keys trust FILE --reason TEXT --confirm")
        lines.append(f"It trusts no signer yet. `{trust}` adds one.")
    if not status.served:
        lines.append("With no first policy, there will be no epoch 0 to roll back to.")
    if not status.fenced:
        lines.append(f"ruflo's own store could not be fenced. `{Command('recover')}` tries again.")
    if status.remote:
        lines.append(f"Its remote is {status.remote.url}. Commit {CONFIG_FILE} to git.")
        lines.append(f"Followers pin its public key: --ledger-public-key {keys.ledger_key}")
    else:
        lines += _about_an_outer_store(Layout(flywheel.project_root.resolve(), flywheel.name))
    value = {
        "success": True,
        "state": status.state,
        "served": status.served,
        "fenced": status.fenced,
        "ledgerKey": keys.ledger_key,
        "ledgerKeyFile": keys.ledger_key_file,
        "ledgerPublicKeyPem": keys.ledger_public_key_pem,
        "signerKeyFile": keys.signer_key_file,
    }
    return Reply(value, lines)


def _about_an_outer_store(layout: Layout) -> Iterator[str]:
    """Warn of a store above a new one."""
    root = layout.root
    if outer := next((f for f in root.parents if os.path.isdir(layout.at(f).folder)), None):
        yield f"Note: {outer} has a store too. Commands run in or below {root} use this new one."


@command("keygen", "keygen signer.pem")
@click.argument("path", type=PLACE)
def keygen(_: Call, path: str) -> Reply:
    """Write a signing key to PATH and its public key to PATH.pub."""
    key_id = make_key_pair(path)
    value = {"success": True, "keyId": key_id, "privateKey": path, "publicKey": f"{path}.pub"}
    return Reply(value, [f"Wrote {path}, which is secret, and its public key {path}.pub."])
