"""The options that several commands take, and the ways to make more."""

from collections.abc import Callable
from datetime import datetime
from typing import Any

import click

from ..common.canonical import MAX_INTEGER

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


class _Path(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "":  # An unset shell variable must not come to mean the default.
            self.fail("the path is empty.", param, ctx)
        if value == "-" and not self.allow_dash:
            self.fail("this must be a path, and cannot be `-`.", param, ctx)
        return super().convert(value, param, ctx)


FILE = _Path(allow_dash=True, readable=False)  # Read once, so it may be standard input.
PLACE = _Path(readable=False)
COUNT = click.IntRange(0, MAX_INTEGER)


def joined(*decorators: Decorator) -> Decorator:
    """Join several options into one decorator, in the order given."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        for add in reversed(decorators):
            function = add(function)
        return function

    return decorate


def file_option(*names: str, help: str, **settings: Any) -> Decorator:
    """Make an option that names a file to read."""
    return click.option(*names, type=FILE, metavar="FILE", help=help, **settings)


def names_option(flag: str, help: str) -> Decorator:
    """Make an option that is given once for each name. Its argument is the flag's plural."""
    name = flag.removeprefix("--").replace("-", "_") + "s"
    return click.option(flag, name, multiple=True, metavar="NAME", help=help)


def time_option(flag: str, help: str) -> Decorator:
    """Make an option that takes a date, or a date and a time."""
    help += ": ISO 8601, in UTC unless it has an offset."
    return click.option(flag, metavar="TIME", callback=_time, help=help)


def _time(_: click.Context, __: click.Parameter, text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text.strip().upper())
    except ValueError:
        raise click.BadParameter("write it like 2030-01-31 or 2030-01-31T12:00+01:00.") from None


def pins_option_as(argument: str) -> Decorator:
    """Make the option that pins ledger keys, which a command gets as `argument`."""
    help = "Pin the first ledger key, and any that replaced a lost one."
    return file_option("--ledger-public-key", argument, multiple=True, help=help)


trust_option = file_option(
    "--trust", multiple=True, help="Trust receipts signed with this public key."
)
pins_option = pins_option_as("ledger_public_keys")
actor_option = click.option("--actor", metavar="NAME", help="Who decided. By default, your login.")
changed_files_option = click.option(
    "--accept-changed-files",
    is_flag=True,
    help="Go on though a file that the policy names has changed.",
)
attestor_option = click.option("--attestor", metavar="NAME", help="Who vouches for the gates.")
corpus_version_option = click.option(
    "--corpus-version", metavar="V", help="A name for this set of tasks."
)
confirm_option = click.option("--confirm", is_flag=True, help="Go ahead without being asked.")
order_options = joined(
    click.option("--reason", required=True, metavar="TEXT", help="Why. The journal keeps it."),
    actor_option,
    confirm_option,
)
lost_key_option = click.option(
    "--old-key-lost", is_flag=True, help="Go on with a new ledger key, which auditors must pin too."
)
settings_options = joined(
    click.option("--gate-version", metavar="V", help="The gate that receipts must name."),
    click.option(
        "--policy-schema",
        "policy_schema_version",
        metavar="V",
        help="The policy schema that receipts must name.",
    ),
    click.option(
        "--safety-envelope",
        "safety_envelope_ref",
        metavar="ID",
        help="The safety envelope that receipts must name.",
    ),
)


def drift_rollback_option(default: bool | None) -> Decorator:
    """Make the option that lets a drift check roll back. A default of None keeps what is set."""
    help = "Let ruflo's daemon roll back a champion that has drifted."
    return click.option("--drift-rollback/--no-drift-rollback", default=default, help=help)


def one_call_trust_option(default: bool | None) -> Decorator:
    """Make the option that lets a promotion bring trust. A default of None keeps what is set."""
    help = "Let a promotion bring its own key or allowance. A new store allows this."
    return click.option("--one-call-trust/--no-one-call-trust", default=default, help=help)
