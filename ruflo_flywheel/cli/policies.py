"""The command `list`."""

from collections.abc import Iterator

from ..common.text import short, table
from ..flywheel import list_policies
from ..results import PolicySummary
from .frame import Call, Reply, command

_UNNAMED = "(unnamed)"


@command("list", "list")
def list_stores(call: Call) -> Reply:
    """List the project's policies. Each is a store of its own, which --name chooses."""
    policies = list_policies(call.root_of_any_store())
    found = [policy for policy in policies if call.name in (None, policy.name)]
    if not found:
        call.open()  # Its refusal says what is missing, and how to make it.
    return Reply(found, _lines(found), 3 if any(policy.code for policy in found) else 0)


def _lines(policies: list[PolicySummary]) -> Iterator[str]:
    yield from table([("NAME", "EPOCH", "CHAMPION", "POINTER", "PENDING"), *map(_row, policies)])
    for policy in policies:
        if policy.code:
            yield f"{policy.name or _UNNAMED} cannot be read ({policy.code}): {policy.reason}"


def _row(policy: PolicySummary) -> tuple[object, ...]:
    name, state = policy.name or _UNNAMED, policy.state
    if state is None:
        return name, "?", "?", "?", "?"
    champion = short(state.active_champion_ref)
    return name, state.serving_epoch, champion, policy.pointer, policy.pending_receipts
