"""The Node hook's other end: one JSON request to a line of standard input, one answer to a line.

Receipts and keys arrive this way, and never as arguments, which other users could see.
"""

import json
import signal
import sys
from collections.abc import Callable

import msgspec

from ..common.values import Json, JsonObject
from ..errors import FlywheelError
from ..flywheel import Flywheel
from ..ruflo import mediation


def _state(flywheel: Flywheel) -> JsonObject:
    status = flywheel.status()
    return {
        **msgspec.to_builtins(status.state),
        "activePolicy": status.params,
        "materializedServingEpoch": status.served.serving_epoch if status.served else 0,
        "servedChampionRef": status.served.champion_ref if status.served else None,
        "evidenceEpoch": status.evidence.period,
        "testsSpent": status.evidence.tests_spent,
        "authority": "ruflo-flywheel",
    }


def _ledger(flywheel: Flywheel) -> JsonObject:
    flywheel.head()  # Raises unless the newest signature, which covers the whole chain, holds.
    status = flywheel.status()
    return {
        "valid": True,
        "errors": [],
        "commits": status.commit_count,
        "head": status.state.ledger_head,
    }


def _champion(flywheel: Flywheel) -> JsonObject | None:
    status = flywheel.status()
    if status.params is None:
        return None
    return {"championId": status.state.active_champion_ref, "params": status.params}


def _prepare(flywheel: Flywheel, baseline_ref: str, evidence: Json, defaults: JsonObject) -> Json:
    champion = _champion(flywheel)
    if champion and mediation.is_baseline(baseline_ref, champion["params"], defaults):
        baseline_ref = champion["championId"]
    return {"baselineRef": baseline_ref, "evidence": mediation.signable(evidence)}


def _receipt(flywheel: Flywheel, receipt_id: str) -> Json:
    view = flywheel.show(receipt_id).receipt
    return view.receipt if view else None


_OPERATIONS: dict[str, Callable[..., object]] = {
    "state": _state,
    "ledger": _ledger,
    "champion": _champion,
    "prepare": _prepare,
    "receipt": _receipt,
    "commits": lambda flywheel: flywheel.history().commits,
    "receipts": Flywheel.receipts,
    "register": lambda flywheel, receipt: flywheel.register_receipt(receipt).state,
    "promote": Flywheel.promote_flywheel_candidate,
    "reset": Flywheel.reset_evidence,
    "materialize": Flywheel.materialize_serving_epoch,
}


def answer(operation: str, root: str, given: JsonObject) -> JsonObject:
    try:
        value = _OPERATIONS[operation](Flywheel.open(root), **given)
    except FlywheelError as error:
        return {"reason": error.reason, "exitCode": error.exit_code}
    return {"value": msgspec.to_builtins(value)}


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for ruflo. We end when it does.
    for line in sys.stdin.buffer:
        print(json.dumps(answer(**json.loads(line))), flush=True)


if __name__ == "__main__":
    main()
