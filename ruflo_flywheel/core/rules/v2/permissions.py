"""The operator's permissions: setting them, and the term that holds a promotion to them."""

from collections.abc import Iterator

from msgspec import UNSET

from ... import requests as r
from ... import steps as s
from ...state import Permissions, State
from ...terms import Term, judged
from ..case import AnyCase, Ruling


def with_permissions(state: State, request: r.Genesis | r.Reconfigure, ruling: Ruling) -> Ruling:
    """Add to a request's ruling the step that sets its permissions, if it changes any."""
    now = state.permissions
    if isinstance(request, r.Genesis):
        wanted = now if request.permissions is UNSET else request.permissions
    else:
        wanted = Permissions(
            now.one_call_trust if request.one_call_trust is UNSET else request.one_call_trust,
            now.drift_rollback if request.drift_rollback is UNSET else request.drift_rollback,
        )
    if isinstance(ruling, Term) or wanted == now:
        return ruling
    return [*ruling, s.SetPermissions(wanted)]


def allowance_terms(case: AnyCase) -> Iterator[Term]:
    """Where the store forbids trust for one call, yield the term that the call brings none."""
    trust, given = case.state.trust, case.allowances
    if case.state.permissions.one_call_trust:
        return
    beyond = [
        *(key for key in given.keys if key not in trust.trusted_keys),
        *(name for name in given.substitutions if name not in trust.substitutions),
        *(name for name in given.attestors if name not in trust.attestors),
    ]
    if given.aggregate_evidence:
        beyond.append("aggregate evidence")
    yield judged(
        "allowances",
        not beyond,
        "only what the store trusts",
        ", ".join(beyond) or None,
        "one_call_trust_forbidden",
        "This store does not let a call bring a key or an allowance of its own.",
    )
