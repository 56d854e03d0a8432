"""Answers the Node hook: one JSON request to a line of standard input, one answer to a line.

Receipts and keys arrive this way, and never as arguments, which other users could see.
"""

import json
import signal
import sys
from collections.abc import Callable
from importlib import import_module

import msgspec

from ...common.values import JsonObject
from ...errors import FlywheelError
from ...flywheel import Flywheel
from ...refusals import told_by_caller
from ...suggestions import about_store
from . import ledger


def _in(module: str, name: str) -> Callable[..., object]:
    """Name an operation that `status` and `promote` should not wait to import."""
    return lambda *given, **named: vars(import_module(f".{module}", __package__))[name](
        *given, **named
    )


_OPERATIONS: dict[str, Callable[..., object]] = {
    "state": ledger.state,
    "whole_state": ledger.whole_state,
    "tests": ledger.tests,
    "commits": ledger.commits,
    "ledger": ledger.verify,
    "champion": ledger.champion,
    "receipt": ledger.receipt,
    "receipts": ledger.receipts,
    "can_evaluate": _in("measurements", "require_criteria_it_can_meet"),
    "finish_run": _in("measurements", "finish_run"),
    "register": ledger.register,
    "promote": ledger.promote,
    "reset": ledger.reset,
    "materialize": Flywheel.materialize_serving_epoch,
    "tuning_start": _in("daemon", "tuning_start"),
    "win": _in("daemon", "keep_win"),
    "drift": _in("daemon", "report_drift"),
    "lineage": _in("daemon", "lineage"),
}

# What the operations import only when they are first called.
_FOR_ALL = (
    "cryptography.hazmat.primitives.asymmetric.ed25519",
    ".evidence.criteria",
    ".evidence.ruflo",
)
_FOR_READING = (
    *_FOR_ALL,
    ".operations.queries.status",
    ".operations.queries.listings",
    ".operations.promotion.promotable",
    ".ruflo.stores",
)
_FOR_PROMOTING = (
    *_FOR_ALL,
    "cryptography.hazmat.primitives.serialization",
    "numpy",
    ".operations.queries.explain",
    ".operations.promotion.promote",
    ".receipts.criteria.verify",
    ".receipts.ruflo.verify",
    ".receipts.ruflo.bootstrap",
    ".storage.lock",
)


def answer(operation: str, root: str, given: JsonObject) -> JsonObject:
    """Run one operation on the store in `root`, and return its value or why it failed."""
    try:
        flywheel = Flywheel.open(root)
        with about_store(flywheel.project_root, None), told_by_caller():
            value = _OPERATIONS[operation](flywheel, **given)
    except FlywheelError as error:
        return {"reason": error.reason, "exitCode": error.exit_code}
    return {"value": value}


def main() -> None:
    """Answer requests until ruflo closes our input."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for ruflo. We end when it does.
    # ruflo is still loading, so this is the time to import what its first request will need.
    for name in _FOR_PROMOTING if "--verifies" in sys.argv else _FOR_READING:
        import_module(name, "ruflo_flywheel")
    for line in sys.stdin.buffer:
        sys.stdout.buffer.write(msgspec.json.encode(answer(**json.loads(line))) + b"\n")
        sys.stdout.flush()


if __name__ == "__main__":
    main()
