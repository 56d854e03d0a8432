"""The commands `import-ruflo`, `export-ruflo` and `exec`."""

import json
import os
import sys
from pathlib import Path

import click

from ..errors import BadInput
from ..flywheel import Flywheel
from ..ruflo.launch import become, hook_settings
from ..storage.durable import reporting
from ..storage.keyring import LEDGER_KEY_VARIABLE
from . import frame
from .frame import PLACE, Call, Reply, command, outcome
from .init import describe_new_store
from .output import say


@command("import-ruflo", "import-ruflo --trust signer.pem.pub", writes=True)
@frame.trust_option
def import_ruflo(call: Call, trust: tuple[str, ...]) -> Reply:
    """Make a store from ruflo's own, and fence that one. Repeating this is safe."""
    return describe_new_store(Flywheel.import_ruflo(call.here, trust=trust, **call.handle_options))


@command("export-ruflo", "export-ruflo ../for-ruflo")
@click.argument("folder", metavar="DIR", type=PLACE)
def export_ruflo(call: Call, folder: str) -> Reply:
    """Write the history into DIR as a store of ruflo's own."""
    return outcome(call.open().export_ruflo(folder))


@command(
    "exec",
    "exec -- ruflo metaharness flywheel status",
    writes=True,
    context_settings={"allow_interspersed_args": False},
)
@click.option("--print-env", is_flag=True, help="Print the settings for an MCP client's config.")
@click.argument("words", metavar="-- COMMAND...", nargs=-1, type=click.UNPROCESSED)
def execute(call: Call, print_env: bool, words: tuple[str, ...]) -> Reply:
    """Run a command, usually ruflo, with this authority underneath it."""
    given = {LEDGER_KEY_VARIABLE: call.ledger_key} if call.ledger_key else {}
    current = os.environ | given
    settings = hook_settings(current)
    if print_env:
        if current.get(LEDGER_KEY_VARIABLE) and LEDGER_KEY_VARIABLE not in settings:
            note = f"The ledger key is not a file, so {LEDGER_KEY_VARIABLE} is left out. Add it."
            say(note, file=sys.stderr)
        return Reply(settings, json.dumps(settings, indent=2).splitlines())
    if not words or not words[0]:
        raise click.UsageError("Give a command after `--`.")
    with reporting(Path(call.here), writing=False):
        os.chdir(call.here)
    try:
        become(words, current | settings)
    except OSError as error:
        reason = f"{words[0]} cannot be run: {error.strerror}. Check its name, and PATH."
        raise BadInput("command_not_found", reason) from None
