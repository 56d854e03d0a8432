"""The command `mcp`."""

import os
import sys
from contextlib import suppress
from importlib.util import find_spec
from typing import Any

import click

from ..errors import FlywheelError, missing_extra
from ..inputs.key_sources import SIGNING_KEY_VARIABLE
from . import frame
from .frame import Call, Reply, command
from .options import corpus_version_option, file_option
from .output import say
from .scorer_options import scorer_options, take_scorer_options

_FEW_VARIABLES = (
    "An MCP client passes on few variables, and not XDG_CONFIG_HOME, so put --ledger-key FILE "
    "among the server's arguments."
)


@command("mcp", "mcp --project-root ~/project", writes=True)
@file_option("--public-key", "public_keys", multiple=True, help="Also trust this signer.")
@click.option(
    "--require-elicitation", is_flag=True, help="Never take `confirm: true` from a model."
)
@file_option("--tasks", help="With --scorer, offer `evaluate`.")
@click.option("--scorer", metavar="COMMAND", help="The only scorer that `evaluate` runs.")
@file_option("--private-key", help="The key that signs its receipts.")
@click.option("--group-column", metavar="NAME", help="The field that puts related tasks in groups.")
@corpus_version_option
@scorer_options
def mcp(
    call: Call, tasks: str | None, scorer: str | None, private_key: str | None, **given: Any
) -> Reply:
    """Serve the Model Context Protocol on standard input and output."""
    if (tasks is None) != (scorer is None) or (private_key and scorer is None):
        raise click.UsageError("Give --tasks and --scorer together. --private-key needs them.")
    how_to_score = take_scorer_options(given)
    for name in ("group_column", "corpus_version"):
        if value := given.pop(name):
            how_to_score[name] = value
    if how_to_score and scorer is None:
        raise click.UsageError("The options on how to run a scorer need --scorer.")
    flywheel = call.open()
    if find_spec("mcp") is None:
        raise missing_extra("The MCP server", "mcp")
    from ..mcp.server import Scoring, build_server

    with suppress(FlywheelError):  # A damaged store is for the tools to report.
        if problem := flywheel.keys().ledger_key_problem:
            say(f"Warning: this server cannot promote. {_FEW_VARIABLES} {problem}", file=sys.stderr)
    scoring = None
    if tasks and scorer:
        private_key = private_key or os.environ.get(SIGNING_KEY_VARIABLE)
        if not (private_key := private_key or flywheel.keys().signer_key_file):
            raise click.UsageError("Give --private-key, to sign the receipts of `evaluate`.")
        scoring = Scoring.load(tasks, frame.split_command(scorer), private_key, **how_to_score)
    build_server(flywheel, scoring=scoring, **given).run()
    sys.exit(0)
