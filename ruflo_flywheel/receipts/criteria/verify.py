"""Whether a receipt under criteria is true. This needs no store.

1. The IDs cover the policy, the criteria and the payload, and the signature covers the payload.
2. The scores are whole: every column that the criteria need, with one entry for each task.
3. The p-values follow from the scores, within the tolerance, and the decision from the p-values.
   An evaluation that stopped early is rejected.

A hotfix has no scores and no p-values, so its decision follows from its gates alone.
"""

from operator import ge

import msgspec

from ... import limits
from ...common.canonical import canonical, digest_id
from ...common.exact import exact_json
from ...errors import InvalidReceipt
from ..exact_policy import check_policy
from ..ids import check_signature, identified_payload
from ..measurements import Needs
from ..parse import check_times, read_receipt
from . import verdict, verdict_v2
from .receipt import NO_P_VALUES, NO_SCORES, SIGNING_DOMAIN, CriteriaPayload, CriteriaReceipt


def verify(
    data: bytes, source: str, *, limited: bool, statistics: bool
) -> tuple[CriteriaReceipt, str | None, bytes]:
    """Do every step, or only the first. Returns the receipt, its signer and its bytes."""
    receipt, stored = read_receipt(data, source, CriteriaReceipt)
    payload = receipt.payload
    check_times(payload.issued_at, payload.expires_at)
    data = stored or canonical(receipt)
    if limited:
        check_size(len(payload.planned_task_ids), payload.criteria.needs, source)
    check_candidate(payload, source, limited=limited)
    signer = check_identity(receipt, data)
    if statistics:
        check_statistics(payload)
    return receipt, signer, data


def check_size(tasks: int, needs: Needs, source: str) -> None:
    """Refuse a new evaluation with too many scores."""
    limits.enforce(tasks, limits.PAIRED_TASKS, "paired tasks", source)
    limits.enforce(tasks * len(needs.metrics), limits.PAIRED_SCORES, "paired scores", source)


def check_candidate(payload: CriteriaPayload, source: str, *, limited: bool) -> None:
    """Refuse a policy that is not in its exact text or, in new input, is past a limit."""
    try:
        params = payload.params
        is_exact = exact_json(params) == payload.candidate_policy
    except (msgspec.DecodeError, ValueError, RecursionError):
        is_exact = False
    if not is_exact:
        problem = "is not the exact JSON text of an object"
        raise InvalidReceipt("invalid_field", "payload.candidatePolicy", problem)
    if limited:
        check_policy(params, source)


def check_identity(receipt: CriteriaReceipt, data: bytes) -> str | None:
    """Do step 1 on a receipt's canonical bytes. Returns the signer's key ID, if it is signed."""
    payload, signature = receipt.payload, receipt.signature
    if digest_id(payload.candidate_policy.encode()) != payload.candidate_id:
        problem = "does not match candidateId"
        raise InvalidReceipt("candidate_id_mismatch", "payload.candidatePolicy", problem)
    if payload.criteria.gate_version != payload.gate_version:
        raise InvalidReceipt("invalid_field", "payload.criteria", "does not match gateVersion")
    body = identified_payload(data, payload.receipt_id)
    if signature is None:
        return None
    check_signature(signature.key, SIGNING_DOMAIN, body, signature.signature_base64)
    return signature.key


def check_statistics(payload: CriteriaPayload) -> None:
    """Do steps 2 and 3."""
    if payload.is_hotfix:
        _check_hotfix(payload)
    else:
        _check_columns(payload)
        _check_unscored(payload)
        _check_waived(payload)
        _check_p_values(payload)
    if payload.decision != verdict_v2.decision_of(payload):
        problem = "does not follow from the p-values, the gates and any early stop"
        raise InvalidReceipt("decision_mismatch", "payload.decision", problem)


def _check_hotfix(payload: CriteriaPayload) -> None:
    has_scores = (payload.scores, payload.p_values) != (NO_SCORES, NO_P_VALUES)
    if has_scores or payload.unscored or payload.maintenance:
        problem = "says that nothing was evaluated, but the receipt holds an evaluation"
        raise InvalidReceipt("invalid_field", "payload.waiver", problem)


def _check_waived(payload: CriteriaPayload) -> None:
    waived = payload.waiver.metrics if payload.waiver else ()
    if [*waived] != sorted({*waived}.intersection(payload.criteria.needs.metrics)):
        problem = "must be metrics of the criteria, in order, with none repeated"
        raise InvalidReceipt("invalid_field", "payload.waiver.metrics", problem)


def _check_p_values(payload: CriteriaPayload) -> None:
    if not verdict.p_values_agree(payload.p_values, verdict_v2.p_values_of(payload)):
        problem = "are not what the scores give"
        raise InvalidReceipt("statistics_mismatch", "payload.pValues", problem)


def _check_unscored(payload: CriteriaPayload) -> None:
    if (unscored := payload.unscored) is None:
        return
    if unscored.task_ids != sorted({*unscored.task_ids} - {*payload.scores.task_ids}):
        problem = "must be in order, with none repeated and none scored"
        raise InvalidReceipt("pairs_mismatch", "payload.unscored.taskIds", problem)
    due = None if payload.scores.groups is None else len(unscored.task_ids)
    if due != (None if unscored.groups is None else len(unscored.groups)):
        problem = "must have one group for each task if the scores have groups, and otherwise none"
        raise InvalidReceipt("pairs_mismatch", "payload.unscored.groups", problem)


def _check_columns(payload: CriteriaPayload) -> None:
    scores, needs = payload.scores, payload.criteria.needs
    tasks = len(scores.task_ids)
    if any(map(ge, scores.task_ids, scores.task_ids[1:])):
        problem = "must be in order, with none repeated"
        raise InvalidReceipt("pairs_mismatch", "payload.scores.taskIds", problem)
    if scores.groups is not None and len(scores.groups) != tasks:
        problem = "must have one group for each task"
        raise InvalidReceipt("pairs_mismatch", "payload.scores.groups", problem)
    for field, columns, names in (
        ("baseline", scores.baseline, needs.metrics),
        ("candidate", scores.candidate, needs.metrics),
        ("slices", scores.slices, needs.slice_columns),
    ):
        if {name: len(column) for name, column in columns.items()} != dict.fromkeys(names, tasks):
            problem = f"must have just the columns {list(names)}, with one entry for each task"
            raise InvalidReceipt("pairs_mismatch", f"payload.scores.{field}", problem)
