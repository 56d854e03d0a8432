"""The wrapper that once promoted with nobody's confirmation. Nothing imports it."""

import logging
import os
import warnings
from typing import NamedTuple

from .evaluation.given import EvaluationInput
from .flywheel import Flywheel
from .inputs.door import checks_arguments
from .inputs.files import FilePath
from .results import EvaluationReceipt

__all__ = ["TickResult", "run_flywheel_tick"]

LEGACY_FLAG = "RUFLO_FLYWHEEL_LEGACY_APPLY"
REMOVED_IN = "2.0.0"

_log = logging.getLogger(__name__)


class TickResult(NamedTuple):
    """What the wrapper did, which is only ever to evaluate."""

    evaluation: EvaluationReceipt


@checks_arguments
def run_flywheel_tick(project: Flywheel | FilePath, input: EvaluationInput) -> TickResult:
    """Evaluate, and promote nothing. If the legacy flag is set, say that it no longer applies."""
    flywheel = project if isinstance(project, Flywheel) else Flywheel.open(project)
    if os.environ.get(LEGACY_FLAG) == "1":
        message = (
            f"{LEGACY_FLAG}=1 applies nothing: ruflo-flywheel {REMOVED_IN} removed it. "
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
    return TickResult(flywheel.evaluate_flywheel_candidate(input))
