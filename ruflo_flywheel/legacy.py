"""The deprecated wrapper that promotes with nobody's confirmation. Nothing imports it."""

import logging
import os
import warnings
from typing import NamedTuple

from .evaluation.evaluate import EvaluationInput
from .flywheel import Flywheel
from .inputs.door import checks_arguments
from .inputs.files import FilePath
from .results import EvaluationReceipt, PromotionResult

__all__ = ["TickResult", "run_flywheel_tick"]

LEGACY_FLAG = "RUFLO_FLYWHEEL_LEGACY_APPLY"
REMOVED_IN = "2.0.0"

_log = logging.getLogger(__name__)


class TickResult(NamedTuple):
    """An evaluation, and the promotion that the legacy flag added to it."""

    evaluation: EvaluationReceipt
    promotion: PromotionResult | None

    @property
    def applied(self) -> bool:
        """Say whether the candidate was promoted."""
        return self.promotion is not None and self.promotion.success


@checks_arguments
def run_flywheel_tick(project: Flywheel | FilePath, input: EvaluationInput) -> TickResult:
    """Evaluate. With RUFLO_FLYWHEEL_LEGACY_APPLY=1, also promote a receipt that is accepted."""
    flywheel = project if isinstance(project, Flywheel) else Flywheel.open(project)
    if os.environ.get(LEGACY_FLAG) != "1":
        return TickResult(flywheel.evaluate_flywheel_candidate(input), None)
    message = (
        f"{LEGACY_FLAG}=1 is deprecated, and ruflo-flywheel {REMOVED_IN} removes it. "
        "Call promote_flywheel_candidate(receipt_id, confirmation=True)."
    )
    fields = {
        "event": "ruflo.flywheel.legacy-apply.deprecated",
        "flag": LEGACY_FLAG,
        "removed_in": REMOVED_IN,
        "project_root": str(flywheel.project_root),
    }
    _log.warning(message, extra=fields)
    warnings.warn(message, DeprecationWarning, stacklevel=2)
    evaluation = flywheel.evaluate_flywheel_candidate(input)
    if evaluation.decision != "accepted":
        return TickResult(evaluation, None)
    promotion = flywheel.promote_flywheel_candidate(evaluation.receipt_id, True, actor=LEGACY_FLAG)
    return TickResult(evaluation, promotion)
