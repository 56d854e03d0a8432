"""The entry point, and the one place where errors become messages and exit codes."""

import atexit
import os
import sys
import threading
from importlib import import_module
from itertools import pairwise
from typing import NoReturn

import click

from .. import __version__
from ..errors import FlywheelError
from ..inputs.files import misplaced_key
from ..redaction import holds_private_key
from ..suggestions import PROGRAM
from .output import ClosedPipe, print_json, replace_closed_streams, say

# The commands by task, each with its module. A module is imported only when its command runs,
# because start-up is most of a command's time.
_TASKS = {
    "Set up": {"init": "init", "keygen": "init", "doctor": "doctor", "completion": "completion"},
    "Evaluate and promote": {
        "evaluate": "evaluate",
        "search": "search",
        "split": "search",
        "hotfix": "evaluate",
        "register": "promote",
        "show": "show",
        "diff": "show",
        "approve": "promote",
        "promote": "promote",
    },
    "Look": {"status": "status", "list": "policies", "history": "history", "receipts": "history"},
    "Give orders": {
        "rollback": "orders",
        "revoke": "orders",
        "reconfigure": "orders",
        "evidence-reset": "orders",
        "keys": "keys",
    },
    "Share with a team": {"remote": "remote", "clone": "remote", "follow": "follow"},
    "Audit": {"audit": "audit", "head": "audit", "journal": "journal", "replay": "journal"},
    "Prove a promotion": {"certify": "certificates", "verify": "certificates"},
    "Recover": {
        "recover": "recover",
        "materialize": "recover",
        "backup": "repair",
        "repair": "repair",
    },
    "Work with ruflo and agents": {
        "adopt-ruflo": "adopt",
        "import-ruflo": "ruflo",
        "export-ruflo": "ruflo",
        "exec": "ruflo",
        "mcp": "mcp",
    },
}
_MODULES = {name: module for commands in _TASKS.values() for name, module in commands.items()}
_KEY_OPTIONS = {"--private-key", "--ledger-key", "--new-key"}
_INTERRUPTED, _CLOSED_PIPE = 130, 141


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        members = vars(import_module(f"{__package__}.{_MODULES[cmd_name]}")).values()
        return next(m for m in members if isinstance(m, click.Command) and m.name == cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _MODULES))
        for task, names in _TASKS.items():
            commands = filter(None, (self.get_command(ctx, name) for name in names))
            with formatter.section(task):
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(200)) for each in commands]
                )


@click.group(
    PROGRAM,
    cls=_Commands,
    commands=dict.fromkeys(_MODULES),  # After a typo, click suggests one of these names.
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=f"\b\nExample:\n  {PROGRAM} init --policy policy.json --goal accuracy\n\n"
    "Exit codes: 0 done, 1 refused, 2 bad input, 3 damaged, 4 busy or failed and safe to repeat.",
)
@click.version_option(__version__, message="%(prog)s %(version)s")
def cli() -> None:
    """Promote a policy on signed evidence, durably, and serve it."""


def _refuse_misplaced_keys(words: list[str]) -> None:
    """Stop before a private key could be quoted in a usage error, or kept as a reason or a name."""
    for number, (before, word) in enumerate(pairwise(["", *words]), 1):
        if holds_private_key(word) and not {before, word.partition("=")[0]} & _KEY_OPTIONS:
            raise misplaced_key(f"Argument {number}")


def run(arguments: list[str]) -> int:
    """Run one command, print any error, and return the exit code."""
    ours = arguments[: arguments.index("--")] if "--" in arguments else arguments
    try:
        _refuse_misplaced_keys(ours)
        return int(cli.main(arguments, PROGRAM, standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        return error.exit_code
    except click.UsageError as error:
        path = error.ctx.command_path if error.ctx else PROGRAM
        failure = FlywheelError("usage", f"{error.format_message()} See `{path} --help`.")
    except FlywheelError as error:
        failure = error
    if "--json" in ours:
        details = {k: v for k, v in vars(failure).items() if k in ("field", "file", "offset")}
        print_json({"success": False, "code": failure.code, "reason": failure.reason, **details})
    else:
        say(f"Error ({failure.code}): {failure.reason}", file=sys.stderr)
    return failure.exit_code


def main() -> NoReturn:
    """Run the process's command, and exit."""
    replace_closed_streams()
    try:
        _exit(run(sys.argv[1:]))
    except click.Abort:
        sys.exit(_INTERRUPTED)
    except ClosedPipe as closed:
        if isinstance(closed.__cause__, BrokenPipeError):
            sys.exit(_CLOSED_PIPE)
        say(f"Error (io_failed): the answer could not be printed: {closed}", file=sys.stderr)
        sys.exit(4)


def _exit(code: int) -> NoReturn:
    """Exit without taking the interpreter apart, which takes longer than `status` itself.

    Nothing waits in a buffer: files go through `Disk`, and each line is flushed as it is printed.
    """
    if threading.active_count() > 1:
        sys.exit(code)  # Python waits for them.
    atexit._run_exitfuncs()
    os._exit(code)
