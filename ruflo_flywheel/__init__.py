"""A promotion authority for policies: evidence in, one durable promotion out.

The names here, and `ruflo_flywheel.legacy`, are the public API. Every other module is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .audit.report import AuditReport
    from .audit.verdict import AuditOptions, audit_journal
    from .core.state import ActivePolicyState, ReceiptState, ServedPolicyState
    from .core.terms import Term
    from .errors import (
        BadInput,
        FlywheelError,
        InvalidReceipt,
        ScorerFailed,
        StorageFailed,
        StoreBusy,
        StoreDamaged,
    )
    from .evaluation.evaluate import EvaluationInput
    from .evaluation.layout import ScoreTable
    from .evaluation.scores import PairedScore, read_scores
    from .evaluation.tasks import read_tasks
    from .flywheel import Flywheel
    from .operations.keys import make_key_pair
    from .results import (
        EvaluationReceipt,
        MaterializationResult,
        OrderResult,
        PromotionResult,
        RecoveryResult,
        ServedPolicy,
    )
    from .serving.reading import read_served_policy, wait_for_epoch

__version__ = "1.0.0"

__all__ = [
    "ActivePolicyState",
    "AuditOptions",
    "AuditReport",
    "BadInput",
    "EvaluationInput",
    "EvaluationReceipt",
    "Flywheel",
    "FlywheelError",
    "InvalidReceipt",
    "MaterializationResult",
    "OrderResult",
    "PairedScore",
    "PromotionResult",
    "ReceiptState",
    "RecoveryResult",
    "ScoreTable",
    "ScorerFailed",
    "ServedPolicy",
    "ServedPolicyState",
    "StorageFailed",
    "StoreBusy",
    "StoreDamaged",
    "Term",
    "audit_journal",
    "make_key_pair",
    "read_scores",
    "read_served_policy",
    "read_tasks",
    "wait_for_epoch",
]

# Searched in this order, lightest first, so that a program imports only as much as it uses.
_HOMES = (
    "errors",
    "results",
    "serving.reading",
    "flywheel",
    "operations.keys",
    "evaluation.scores",
    "evaluation.evaluate",
    "audit.verdict",
)

if not TYPE_CHECKING:

    def __getattr__(name):
        for home in _HOMES if name in __all__ else ():
            module = import_module(f".{home}", __name__)
            if hasattr(module, name):
                globals()[name] = getattr(module, name)
                return globals()[name]
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__():
        return __all__
