"""Criteria, and receipts under them, that are the same in every run."""

from typing import Any

import msgspec
from msgspec.structs import replace

from ruflo_flywheel import CriteriaReceipt, EvaluationInput
from ruflo_flywheel.common.canonical import canonical
from ruflo_flywheel.core.state import Summary
from ruflo_flywheel.evaluation.given import Evaluation, HotfixInput
from ruflo_flywheel.evaluation.under_criteria import sign_criteria_payload
from ruflo_flywheel.evidence.making import evaluate

from .fixtures import key, policy
from .world import World


def criteria(
    rate: float = 0.05, highest_policy: int | None = None, waivers: bool = False
) -> dict[str, Any]:
    """Return criteria with a goal, a guardrail and a gate, and an envelope if a bound is given."""
    bound = None if highest_policy is None else policy(highest_policy)["weight"]
    return {
        "false_promotion_rate": rate,
        "goals": [{"metric": "passed"}],
        # Six tasks can rule out a rare failure only in so narrow a range.
        "guardrails": [
            {"metric": "cost", "better": "lower", "max_loss": "10%", "range": [1.4, 1.6]}
        ],
        "required_gates": ["safety"],
        "allow_maintenance": True,
        "allow_waivers": waivers,
        "min_tasks": 6,
        "expires_in": "1d",
        "envelope": None if bound is None else {"properties": {"weight": {"maximum": bound}}},
    }


def evaluation(
    number: int, wins: int = 12, losses: int = 0, cost: float = 1.5, **options: Any
) -> EvaluationInput:
    """Describe an evaluation of `policy(number)` on at least six tasks. The baseline costs 1.5."""
    outcomes = [(0, 1)] * wins + [(1, 0)] * losses + [(1, 1)] * (6 - wins - losses)
    scores = [
        (f"t{task}", {"passed": old, "cost": 1.5}, {"passed": new, "cost": cost})
        for task, (old, new) in enumerate(outcomes)
    ]
    given: dict[str, Any] = {
        "candidate": policy(number),
        "scores": scores,
        "gates": {"safety": True},
    }
    return EvaluationInput(**given | options)


def hotfix(number: int, **options: Any) -> EvaluationInput:
    """Describe a hotfix to `policy(number)`."""
    given: dict[str, Any] = {"candidate": policy(number), "gates": {"safety": True}}
    return HotfixInput(**given | options, reason="It cannot wait")


def receipt(
    world: World,
    given: EvaluationInput,
    *,
    state: Summary | None = None,
    signer: str = "signer",
    now_ms: int | None = None,
    edit: dict[str, Any] | None = None,
) -> bytes:
    """Make a receipt against the world's state. `edit` changes its payload before signing."""
    moment = world.now_ms if now_ms is None else now_ms
    data = evaluate(
        Evaluation(given, state or world.history().state, lambda: moment, world.host.new_id)
    )
    payload = msgspec.json.decode(data, type=CriteriaReceipt).payload
    return canonical(sign_criteria_payload(replace(payload, **edit or {}), key(signer)))


def submit(world: World, given: EvaluationInput, **options: Any) -> str:
    """Register a new receipt, and return its ID."""
    return world.flywheel.register_receipt(receipt(world, given, **options)).receipt_id
