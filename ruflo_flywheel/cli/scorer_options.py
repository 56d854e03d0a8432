"""The options that say how a scorer is run, and what is said of a run."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import click

from .. import limits
from ..results import ScorerCalls
from .options import PLACE, Decorator, joined
from .output import say

_DEFAULTS = {
    "concurrency": limits.CONCURRENCY,
    "timeout_s": limits.SCORER_TIMEOUT_S,
    "retries": 0,
    "retry_wait_s": limits.RETRY_WAIT_S,
    "resume": False,
    "scorer_version": None,
    "score_cache": None,
}


def _number(flag: str, name: str, metavar: str, help: str) -> Decorator:
    default = _DEFAULTS[name]
    return click.option(flag, name, default=default, show_default=True, metavar=metavar, help=help)


scorer_options = joined(
    _number("--concurrency", "concurrency", "N", "How many calls of the scorer run at once."),
    _number("--timeout", "timeout_s", "SECONDS", "How long one call of the scorer may take."),
    _number("--retries", "retries", "N", "Further attempts at a call that fails."),
    _number("--retry-wait", "retry_wait_s", "SECONDS", "The wait before a retry. It doubles."),
    click.option("--resume", is_flag=True, help="Reuse the calls of unfinished runs."),
    click.option("--resume-all", is_flag=True, help="Reuse them even if their answers differ."),
    click.option(
        "--scorer-version",
        metavar="NAME",
        help="Keep scores under this name, and reuse them for any candidate.",
    ),
    click.option(
        "--score-cache", type=PLACE, metavar="DIR", help="Keep scores here, not in the store."
    ),
)


def take_scorer_options(given: dict[str, Any]) -> dict[str, Any]:
    """Remove these options from `given`, and return those that are not at their defaults."""
    taken = {name: given.pop(name) for name in _DEFAULTS}
    if given.pop("resume_all"):
        taken["resume"] = "all"
    return {name: value for name, value in taken.items() if value != _DEFAULTS[name]}


def calls_row(calls: ScorerCalls | None, given: dict[str, Any]) -> list[tuple[str, str]]:
    """Count a scorer's calls in a table's row, if any could be reused or were retried."""
    if calls is None or not (calls.retries or given.get("resume") or given.get("scorer_version")):
        return []
    text = f"{calls.made:,} made, {calls.reused:,} reused"
    return [("Calls", f"{text}; retries: {calls.retries:,}" if calls.retries else text)]


@contextmanager
def advice_when_stopped(has_scorer: bool) -> Iterator[None]:
    """Tell a person at a terminal how to go on, if Ctrl-C or a signal stops a scorer's run."""
    try:
        yield
    except (KeyboardInterrupt, SystemExit):
        if has_scorer and sys.stderr.isatty():
            say("Stopped. To repeat no finished call, add --resume next time.", sys.stderr)
        raise
