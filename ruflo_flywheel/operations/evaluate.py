"""Evaluating a candidate against a store's champion, and registering the receipt."""

from ..core.requests import Allowances
from ..evaluation.evaluate import EvaluationInput, evaluate
from ..receipts.verify import admit_receipt
from ..results import EvaluationReceipt
from .project import Project
from .promote import rehearse_promotion
from .register import register_verified


def evaluate_candidate(project: Project, given: EvaluationInput) -> EvaluationReceipt:
    """Make a receipt, register it, and say whether it could be promoted now."""
    state = project.store.read(lambda survey: survey.state.summary())
    data = evaluate(given, state, project.host.clock, project.host.new_id)
    verified = admit_receipt(data, "The new receipt")
    receipt_id = register_verified(project, verified).receipt_id
    outlook = rehearse_promotion(project, receipt_id, Allowances())
    return EvaluationReceipt(
        success=True,
        receipt_id=receipt_id,
        decision=verified.receipt.payload.decision,
        promotable=outlook.success,
        code=outlook.code,
        reason=outlook.reason,
        failures=outlook.failures,
        receipt=verified.receipt,
    )
