"""What all commands share: their common options, confirmation, and the shape of an answer."""

import functools
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import click

from .. import limits
from ..common.text import table, visible
from ..core.terms import Term
from ..errors import Refused
from ..flywheel import Flywheel
from ..refusals import told_by_caller
from ..results import Outcome
from ..storage.durable import reporting
from ..storage.host import SYSTEM
from ..storage.layout import checked_name, find_any_project, find_project
from ..suggestions import FOR_RUFLO, PROGRAM, store_options
from .options import FILE, PLACE, pins_option_as
from .output import print_json, say

# Any option, and not only the command's own: a misspelt --dry-run must not go ahead either.
_AN_OPTION = r"(?s)-h|--|--[a-z][a-z-]*(?:=.*)?"


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            self._refuse_slips(ctx, args)
        return super().parse_args(ctx, args)

    def _refuse_slips(self, ctx: click.Context, args: list[str]) -> None:
        """Stop click from taking a flag for a value, or only the last of two files."""
        options = (each for each in self.params if isinstance(each, click.Option))
        with_value = {name: each for each in options if not each.is_flag for name in each.opts}
        words, seen = iter(args), set[str]()
        for word in words:
            if word == "--" or not (ctx.allow_interspersed_args or word.startswith("-")):
                return
            name, has_value, _ = word.partition("=")
            if (option := with_value.get(name)) is None:
                continue
            if not has_value and re.fullmatch(_AN_OPTION, value := next(words, "")):
                raise click.UsageError(
                    f"{name} has no value, since {value.partition('=')[0]} looks like an option. "
                    f"Is a shell variable empty? If that is the value, write {name}=VALUE.",
                    ctx,
                )
            if name in seen and option.type is FILE and not option.multiple:
                raise click.UsageError(f"{name} takes one file, and was given twice.", ctx)
            seen.add(name)


class Reply(NamedTuple):
    """A command's answer: the value for `--json`, the lines for a person, and the exit code."""

    value: object
    lines: Iterable[str]
    exit_code: int = 0


class Call(NamedTuple):
    """The common options."""

    project_root: str | None
    as_json: bool
    ledger_key: str | None
    lock_timeout: float
    name: str | None
    journal_file: str | None
    pins: tuple[str, ...] | None

    @property
    def here(self) -> str:
        """Return the folder where a new store goes."""
        return self.project_root or "."

    @property
    def handle_options(self) -> dict[str, Any]:
        """Return the options that every way of getting a Flywheel takes."""
        return {"ledger_key": self.ledger_key, "lock_timeout_s": self.lock_timeout}

    def open(self) -> Flywheel:
        """Open the project's store, or the nearest one above this folder, or a bare journal."""
        if self.journal_file:
            return Flywheel.open_journal(
                self.journal_file, ledger_public_keys=self.pins or (), ledger_key=self.ledger_key
            )
        flywheel = Flywheel.open(self.root(), name=self.name, **self.handle_options)
        return flywheel.pinned(self.pins) if self.pins else flywheel

    def root(self) -> str | Path:
        """Return the project that was named, or else the nearest one."""
        with reporting(Path(), writing=False):
            return self.project_root or find_project(Path.cwd(), SYSTEM.disk, self.name)

    def root_of_any_store(self) -> Path:
        """Return the project that was named, or else the nearest with a store of any name."""
        with reporting(Path(), writing=False):
            return Path(self.project_root or find_any_project(Path.cwd(), SYSTEM.disk))

    @property
    def can_ask(self) -> bool:
        """Say whether a person at a terminal can answer a question."""
        return not self.as_json and sys.stdin is not None and sys.stdin.isatty()

    def confirmed(self, flag: bool, question: str) -> bool:
        """Say whether the flag, or else the person, agrees."""
        try:
            return flag or (self.can_ask and click.confirm(visible(question), err=True))
        except click.Abort as stopped:
            # No input is no consent. On Windows, even the null device passes for a terminal.
            if isinstance(stopped.__context__, EOFError):
                return False
            raise


def command(
    name: str, example: str, *, writes: bool = False, reads: bool = False, **settings: Any
) -> Callable[[Callable[..., Reply]], click.Command]:
    """Make a click command of a function that takes a Call and returns a Reply.

    One that only `reads` a journal also takes a bare one, and pins.
    """
    for_ruflo = name in FOR_RUFLO

    def decorate(function: Callable[..., Reply]) -> click.Command:
        @functools.wraps(function)
        def callback(**given: Any) -> int:
            call = Call(*(given.pop(field, None) for field in Call._fields))
            if call.name is not None:
                checked_name(call.name)
                if for_ruflo:
                    raise click.UsageError("ruflo has only the unnamed policy. Leave out --name.")
            with store_options(call.project_root, call.name), told_by_caller():
                try:
                    reply = function(call, **given)
                except Refused as refused:
                    reply = outcome(refused.result)
                return _print(reply, call.as_json)

        epilog = f"\b\nExample:\n  {PROGRAM} {example}"
        made: click.Command = click.command(name, _Command, epilog=epilog, **settings)(callback)
        if reads:
            help = "Read this journal file, with no store around it."
            click.option("--journal", "journal_file", type=PLACE, metavar="FILE", help=help)(made)
            pins_option_as("pins")(made)
        made.params += [
            click.Option(
                ["--project-root"],
                type=PLACE,
                metavar="DIR",
                help="The project's folder. By default, this one, or the nearest with a store.",
            ),
            click.Option(
                ["--name"],
                metavar="NAME",
                hidden=for_ruflo,
                help="The policy, in a project that has several.",
            ),
            click.Option(["--json", "as_json"], is_flag=True, help="Print one JSON value."),
            click.Option(
                ["--ledger-key"],
                type=PLACE,
                metavar="FILE",
                hidden=not writes,
                help="The ledger's private key, if it is not in your config folder.",
            ),
            click.Option(
                ["--lock-timeout"],
                default=limits.LOCK_TIMEOUT_S,
                metavar="SECONDS",
                hidden=not writes,
                show_default=True,
                help="How long to wait for another writer.",
            ),
        ]
        return made

    return decorate


def _print(reply: Reply, as_json: bool) -> int:
    """Print a reply, and return its exit code."""
    if as_json:
        print_json(reply.value)
    else:
        for line in reply.lines:
            say(line)
    return reply.exit_code


def outcome(result: Outcome, more: Iterable[str] = ()) -> Reply:
    """Render a result: its reason, then `more` or the terms that failed."""
    if getattr(result, "materialized", None) is False:
        return Reply(result, [result.reason], 4)
    if result.success:
        return Reply(result, [result.reason, *more])
    return Reply(
        result, [f"Refused ({result.code}): {result.reason}", *failures(result.failures)], 1
    )


def failures(terms: Iterable[Term]) -> Iterator[str]:
    """Render each failed term with what was expected and what was found."""
    for term in terms:
        if term.term != "confirmation":
            yield f"  {term.term}"
            for line in table(
                [("expected", term.expected or "none"), ("actual", term.actual or "none")]
            ):
                yield f"    {line}"


def expanded(names: Iterable[str]) -> Iterator[str]:
    """Expand wildcards in file names on Windows, whose shells leave that to the program."""
    import glob

    for name in names:
        is_pattern = sys.platform == "win32" and ("*" in name or "?" in name)
        matches = sorted(glob.glob(name)) if is_pattern else []
        yield from matches or [name]


def split_command(text: str) -> list[str]:
    """Split as a shell would, but never run one."""
    import shlex

    try:
        # On Windows a backslash separates folders, and escapes nothing.
        return shlex.split(text.replace("\\", "\\\\") if sys.platform == "win32" else text)
    except ValueError as error:
        raise click.UsageError(f"The command {text!r} cannot be read: {error}.") from None
