"""The command `doctor`."""

from collections.abc import Iterator

import click
from msgspec.structs import replace

from ..common.text import table
from ..errors import BadInput
from ..operations.queries.policies import policy_names
from ..results import Diagnosis
from ..storage.host import SYSTEM
from ..storage.layout import store_names
from .frame import Call, Reply, command


@command("doctor", "doctor", writes=True)
@click.option(
    "--revoked",
    default="",
    metavar="ID,...",
    help="Secrets that `doctor` found in the journal, and that you have since revoked.",
)
def doctor(call: Call, revoked: str) -> Reply:
    """Check the set-up, and give a remedy for whatever fails. Changes nothing.

    It checks the store, the keys, the served policy and its proof, the files that the champion
    names, the envelope, git, the remote, secrets in the journal, and what `adopt-ruflo` set up. If
    any check fails, it exits with 1. Without --name, every store of the project is checked.
    """
    checks, tokens = [], revoked.replace(",", " ").split()
    for name in _names(call):
        for check in call._replace(name=name).open().doctor(revoked=tokens).checks:
            checks.append(check if name is None else replace(check, name=f"{name}: {check.name}"))
    diagnosis = Diagnosis(all(check.holds for check in checks), tuple(checks))
    return Reply(diagnosis, table(_rows(diagnosis)), 0 if diagnosis.success else 1)


def _names(call: Call) -> list[str | None]:
    if call.name is not None:
        return [call.name]
    root = call.root_of_any_store()
    try:
        return policy_names(root, SYSTEM.disk) or [None]
    except BadInput:  # A mistake in flywheel.toml must not keep the stores here from their checks.
        return store_names(root, SYSTEM.disk) or [None]


def _rows(diagnosis: Diagnosis) -> Iterator[tuple[str, str, str]]:
    for check in diagnosis.checks:
        yield "ok" if check.holds else "FAILED", check.name, check.finding
        if check.remedy:
            yield "", "", check.remedy
