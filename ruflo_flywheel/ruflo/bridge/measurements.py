"""Making a receipt of ours from what ruflo has measured."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import msgspec

from ...common.canonical import content_id
from ...common.text import short
from ...common.values import Json, JsonObject, check_value
from ...errors import BadInput
from ...evidence.kinds import kind_for
from ...flywheel import Flywheel
from ...receipts.exact_policy import CANARY_GATE
from ...receipts.ruflo.policy import encode_fractions
from ...suggestions import Command
from ..measured import require_measured
from ..retrieval import ANCHOR

if TYPE_CHECKING:
    from ...evaluation.given import EvaluationInput

# What is wrong with one round's measurements. Any other error stops ruflo.
NOT_KEPT = ("same_policy", "evidence_left_out", "tasks_reused", "outside_envelope", "missing_gate")


def has_ruflos_rule(flywheel: Flywheel) -> bool:
    """Say whether ruflo's own verdict on a candidate is the store's."""
    return kind_for(flywheel.criteria()).ruflo_can_read


def require_criteria_it_can_meet(flywheel: Flywheel) -> None:
    """Raise BadInput, before ruflo evaluates, if no receipt could come of it."""
    change = Command("reconfigure --criteria FILE --reason TEXT --confirm")
    require_measured(flywheel.criteria(), f"Give others with `{change}`.")


def evaluation_of(
    flywheel: Flywheel,
    candidate: JsonObject,
    checks: Mapping[str, bool],
    private_key: str | None,
    meta: Mapping[str, str] = {},
    **options: Any,
) -> "EvaluationInput":
    """Describe one of ruflo's evaluations. Its checks become gates, but for the canary."""
    from ...evaluation.given import EvaluationInput

    criteria, gates, meta = flywheel.criteria(), dict(checks), dict(meta)
    required = criteria.required_gates if criteria else ()
    if CANARY_GATE in gates and CANARY_GATE not in required:
        meta[CANARY_GATE] = "passed" if gates.pop(CANARY_GATE) else "failed"
    return EvaluationInput(
        candidate=dict(sorted(candidate.items())),  # Then its ID is the one that ruflo gives it.
        gates=gates,
        meta=meta,
        private_key=private_key,
        sign=private_key is not None,  # Never with a key that the hook was not given.
        **options,
    )


def finish_run(flywheel: Flywheel, run: JsonObject, defaults: JsonObject) -> JsonObject:
    """Take the input from which ruflo's `run` would make its receipt.

    Under ruflo's rule the answer has that input `mended`, and ruflo signs. Otherwise it has the
    fields of the run's `result` that are ours to give, with any receipt that was registered.
    """
    status = flywheel.status()
    champion = status.params or defaults
    ran_champion = _is_baseline(run["baselineRef"], champion, defaults)
    if ran_champion and run["candidatePolicy"] == defaults | champion:
        return _no_receipt("No candidate beat the champion on the tuning tasks.")
    if has_ruflos_rule(flywheel):
        is_named = ran_champion and status.params is not None
        baseline_ref = status.state.active_champion_ref if is_named else run["baselineRef"]
        # ruflo's evaluator leaves floats in its evidence, and its signer refuses them.
        called = "The evidence"
        evidence = encode_fractions(check_value(run.get("evidence"), called), called)
        return {"mended": {"baselineRef": baseline_ref, "evidence": evidence}}
    if not ran_champion:
        return _no_receipt("The champion changed while ruflo ran. Run it again.")
    try:
        return {"result": _judge(flywheel, run, champion)}
    except BadInput as error:
        if error.code not in NOT_KEPT:
            raise
        return _no_receipt(error.reason)


def _is_baseline(baseline_ref: str, params: JsonObject, defaults: JsonObject) -> bool:
    """Say whether ruflo ran the champion. It names the floats, which is not the champion's ID."""
    try:
        return baseline_ref == content_id({**defaults, **params})
    except ValueError:  # An integer past 2**53, which ruflo cannot have run as it is.
        return False


def _judge(flywheel: Flywheel, run: JsonObject, champion: JsonObject) -> JsonObject:
    anchor = run.get(ANCHOR)
    given = evaluation_of(
        flywheel,
        run["candidatePolicy"],
        run["gates"],
        run.get("privateKeyPem"),
        {ANCHOR: anchor} if anchor else {},
        baseline=champion,  # ruflo has just scored it, on patterns that may have changed.
        scores=paired(run["pairedOutcomes"]),
        selection_task_ids=run["evidence"]["corpusRoles"]["selectionTaskIds"],
        # ruflo's own name changes with each pattern, though the scored tasks are the anchor's.
        corpus_version=f"anchor-{short(anchor)}" if anchor else run["corpusVersion"],
        proposer=run["effectiveProposer"],
        proposer_substitution=run.get("proposerSubstitution"),
    )
    result = flywheel.evaluate_flywheel_candidate(given)
    is_accepted = result.decision == "accepted"
    return {
        "accepted": is_accepted,
        "promotable": result.promotable,
        "reason": result.reason,
        "championRef": result.receipt.payload.candidate_id if is_accepted else None,
        "receiptId": result.receipt_id,
        "receipt": msgspec.to_builtins(result.receipt),
    }


def paired(outcomes: list[JsonObject]) -> list[Json]:
    """Turn ruflo's paired outcomes into rows of scores."""
    return [[row["taskId"], row["baselineScore"], row["candidateScore"]] for row in outcomes]


def _no_receipt(reason: str) -> JsonObject:
    nothing = dict.fromkeys(["championRef", "receiptId", "receipt"])
    reason += " No receipt was made, and no test was spent."
    return {"result": {"accepted": False, "promotable": False, "reason": reason, **nothing}}
