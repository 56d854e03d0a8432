"""The commands `import-ruflo`, `export-ruflo` and `exec`."""

import json
import os
import signal
import sys
from pathlib import Path

import click

from ..errors import BadInput
from ..flywheel import Flywheel
from ..ruflo.launch import hook_environment
from ..storage.durable import reporting
from . import frame
from .frame import PLACE, Call, Reply, command, outcome
from .init import describe_new_store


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
    settings = hook_environment(os.environ, call.ledger_key)
    if print_env:
        return Reply(settings, json.dumps(settings, indent=2).splitlines())
    if not words or not words[0]:
        raise click.UsageError("Give a command after `--`.")
    environment = {**os.environ, **settings}
    with reporting(Path(call.here), writing=False):
        os.chdir(call.here)
    try:
        if sys.platform == "win32":  # Its exec returns at once, and loses the exit code.
            import shutil
            import subprocess

            signal.signal(signal.SIGINT, lambda *_: None)
            program = shutil.which(words[0]) or words[0]
            sys.exit(subprocess.call([program, *words[1:]], env=environment))
        for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(ignored_by_python, signal.SIG_DFL)
        os.execvpe(words[0], words, environment)
    except OSError as error:
        reason = f"{words[0]} cannot be run: {error.strerror}. Check its name, and PATH."
        raise BadInput("command_not_found", reason) from None
