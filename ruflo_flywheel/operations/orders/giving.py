"""An operator's orders. Each is one signed transaction that records its reason and actor."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, Self

from msgspec import UNSET, UnsetType
from msgspec.structs import replace

from ...common.values import JsonObject
from ...core import requests as r
from ...core.state import Settings
from ...core.terms import not_registered
from ...errors import BadInput
from ...evaluation.criteria_files import CriteriaSource, read_criteria
from ...inputs.arguments import actor_name, checked, checked_text, require_content_id
from ...receipts.criteria.model import Criteria
from ...results import OrderResult
from ..answers import order_result, refusal, require_confirmation
from ..project import Project
from ..receipt_ids import is_whole_id, resolve_receipt_id


class Mandate(NamedTuple):
    """Why an order is given, and by whom."""

    reason: str
    actor: str

    @classmethod
    def of(cls, reason: str, actor: str | None, confirmation: bool) -> Self:
        """Check a caller's arguments. Only True confirms."""
        mandate = cls(checked_text(reason, "reason"), actor_name(actor))
        require_confirmation(confirmation)
        return mandate


def give_order(project: Project, order: r.Request, message: str) -> OrderResult:
    """Commit an order, and answer with `message` if it succeeds."""
    answer = partial(order_result, message=message)
    return project.store.transact(checked(order), answer, project.keyring.find)


def revoke(project: Project, given_id: str, mandate: Mandate) -> OrderResult:
    """Close a receipt for good."""
    receipt_id = project.store.read(lambda survey: resolve_receipt_id(survey.state, given_id))
    if not is_whole_id(receipt_id):
        return refusal(OrderResult, [not_registered(receipt_id)])
    order = r.Revoke(mandate.reason, mandate.actor, receipt_id)
    return give_order(project, order, f"Revoked {receipt_id}.")


def reconfigure(
    project: Project,
    settings: Settings,
    mandate: Mandate,
    criteria: CriteriaSource | None = None,
    *,
    one_call_trust: bool | None = None,
    drift_rollback: bool | None = None,
    **allowances: Iterable[str],
) -> OrderResult:
    """Change settings, and the lists in `allowances`, which are named as a Reconfigure's are."""
    lists = {name: tuple(values) for name, values in allowances.items()}
    rule, envelope = checked_criteria(criteria, settings)
    if rule is not UNSET:
        project.neighbour.require_measured(rule)
    if type(criteria) is Criteria:  # As in a status, it says nothing of the envelope.
        envelope = project.store.read(lambda survey: survey.state.envelope) or UNSET
    order = r.Reconfigure(mandate.reason, mandate.actor, settings, criteria=rule, envelope=envelope)
    order = replace(
        order,
        one_call_trust=UNSET if one_call_trust is None else one_call_trust,
        drift_rollback=UNSET if drift_rollback is None else drift_rollback,
        **lists,
    )
    if order == r.Reconfigure(mandate.reason, mandate.actor):
        raise BadInput("invalid_argument", "Name a setting, allowance or permission to change.")
    return give_order(project, order, "Reconfigured.")


def reset_evidence(project: Project, mandate: Mandate) -> OrderResult:
    """Count the tests from 1 again."""
    order = r.EvidenceReset(mandate.reason, mandate.actor)
    return give_order(project, order, "The next sequential test is number 1.")


def checked_settings(gate: str | None, schema: str | None, envelope: str | None) -> Settings:
    """Build Settings from a caller's arguments, or raise BadInput."""
    if envelope is not None:
        require_content_id(envelope, "safety envelope")
    return checked(Settings(gate, schema, envelope))


def checked_criteria(
    source: CriteriaSource | None, settings: Settings
) -> tuple[Criteria | UnsetType, JsonObject | UnsetType]:
    """Read a caller's criteria and their envelope, as a request holds them, or raise BadInput."""
    if source is None:
        return UNSET, UNSET
    if settings.gate_version or settings.safety_envelope_ref:
        reason = "Criteria set the store's gate version and its safety envelope, so give neither."
        raise BadInput("invalid_argument", reason)
    criteria, envelope = read_criteria(source)
    return criteria, UNSET if envelope is None else envelope
