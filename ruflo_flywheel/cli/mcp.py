"""The command `mcp`."""

import sys
from importlib.util import find_spec
from typing import Any

import click

from ..errors import BadInput
from . import frame
from .frame import Call, Reply, command, file_option
from .scorer_options import scorer_options, take_scorer_options


@command("mcp", "mcp --project-root ~/project", writes=True)
@file_option("--public-key", "public_keys", multiple=True, help="Also trust this signer.")
@click.option(
    "--require-elicitation", is_flag=True, help="Never take `confirm: true` from a model."
)
@file_option("--tasks", help="With --scorer and --private-key, offer `evaluate`.")
@click.option("--scorer", metavar="COMMAND", help="The only scorer that `evaluate` runs.")
@file_option("--private-key", help="The key that signs its receipts.")
@scorer_options
def mcp(
    call: Call, tasks: str | None, scorer: str | None, private_key: str | None, **given: Any
) -> Reply:
    """Serve the Model Context Protocol on standard input and output."""
    if len({option is None for option in (tasks, scorer, private_key)}) > 1:
        raise click.UsageError("Give all of --tasks, --scorer and --private-key, or none.")
    how_to_score = take_scorer_options(given)
    if how_to_score and scorer is None:
        raise click.UsageError("The options on how to run a scorer need --scorer.")
    flywheel = call.open()
    if find_spec("mcp") is None:
        reason = 'The MCP server is an extra. In the source folder, run `pip install ".[mcp]"`.'
        raise BadInput("missing_extra", reason)
    from ..mcp.server import Scoring, build_server

    scoring = None
    if tasks and scorer and private_key:
        scoring = Scoring.load(tasks, frame.split_command(scorer), private_key, **how_to_score)
    build_server(flywheel, scoring=scoring, **given).run()
    sys.exit(0)
