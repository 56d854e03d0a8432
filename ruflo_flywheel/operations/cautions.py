"""What a person should know of a policy's past before relying on it. None of it is a refusal."""

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from ..common.exact import exact_id
from ..common.text import clipped, key_name, short
from ..common.times import write_time
from ..common.values import JsonObject
from ..core import bookmarks
from ..core import requests as r
from ..core.history import Epoch, JournalHistory, UnreadableReceipt
from ..core.steps import RecordApprovals
from ..evidence.base import Evidence
from ..evidence.kinds import evidence_in
from ..results import Caution

_LONGEST_QUOTATION = 300
_EARLIER_RECEIPTS = 20


def is_withdrawn(history: JournalHistory, epoch: Epoch) -> bool:
    """Say whether an epoch's policy was rolled back, and has not been served since."""
    params = epoch.params
    return params is not None and bookmarks.past_of(history.state, exact_id(params)).is_withdrawn


def _rollback_cautions(history: JournalHistory, params: JsonObject) -> tuple[Caution, ...]:
    """Say when, by whom and why a policy was last rolled back, if it ever was."""
    past = bookmarks.past_of(history.state, exact_id(params))
    epoch = None if past.rolled_back is None else history.epoch(past.rolled_back)
    if epoch is None or not isinstance(order := epoch.transaction.intent.request, r.Rollback):
        return ()
    actor, why = (clipped(text, _LONGEST_QUOTATION) for text in (order.actor, order.reason))
    reason = (
        f"This policy was rolled back at {write_time(epoch.transaction.intent.at)}, in epoch "
        f'{past.rolled_back}, by {actor}: "{why}".'
    )
    if not past.is_withdrawn:
        reason += f" It came back in epoch {past.returned}."
    return (Caution("rolled_back", reason),)


def receipt_cautions(history: JournalHistory, evidence: Evidence) -> tuple[Caution, ...]:
    """List those of a receipt that is not promoted: what it waives, and its candidate's past."""
    found = [*_waiver_cautions(evidence)]
    if evidence.waiver and evidence.waiver.hotfix and (rejected := _rejection(history, evidence)):
        reason = f"This candidate was evaluated, and rejected, in the receipt {short(rejected)}."
        found.append(Caution("rejected_before", reason))
    return *found, *_rollback_cautions(history, evidence.params)


def _waiver_cautions(evidence: Evidence) -> Iterator[Caution]:
    if waiver := evidence.waiver:
        yield Caution(waiver.code, waiver.sentence)


def _rejection(history: JournalHistory, hotfix: Evidence) -> str | None:
    """Find the newest receipt that scored a hotfix's candidate and baseline, and rejected it."""
    compared = hotfix.payload.baseline_ref, hotfix.payload.candidate_id
    for ordinal in islice(bookmarks.comparisons_of(history.state, *compared), _EARLIER_RECEIPTS):
        with suppress(UnreadableReceipt):
            other = evidence_in(history.copy_at(ordinal))
            if other.payload.decision == "rejected" and not (other.waiver and other.waiver.hotfix):
                return other.payload.receipt_id
    return None


def epoch_cautions(history: JournalHistory, serving_epoch: int) -> tuple[Caution, ...]:
    """List those of an epoch's policy, and the doubts about how it was promoted."""
    epoch = history.epoch(serving_epoch)
    params = epoch.params if epoch else None
    if epoch is None or params is None:
        return ()
    if isinstance(epoch.transaction.intent.request, r.Rollback | r.Repair):
        admitted = bookmarks.past_of(history.state, exact_id(params)).admitted
        epoch = None if admitted is None else history.epoch(admitted)
    return *_rollback_cautions(history, params), *(
        _promotion_cautions(history, epoch) if epoch else ()
    )


def _promotion_cautions(history: JournalHistory, epoch: Epoch) -> Iterator[Caution]:
    request, number = epoch.transaction.intent.request, epoch.raised.serving_epoch
    if not isinstance(request, r.Promote) or request.signer is None:
        return
    with suppress(UnreadableReceipt):
        if copy := history.copy_signed_by(request.receipt_id, request.signer):
            yield from _waiver_cautions(evidence_in(copy))
    promotion, signer = f"The promotion of epoch {number}", request.signer
    if signer not in history.trust_at(number).trusted_keys:
        name = key_name(signer, history.state.labels.get(signer))
        reason = f"{promotion} trusted its signer, {name}, only for that one call."
        yield Caution("one_call_trust", reason)
    approved = epoch.transaction.step(RecordApprovals)
    approvers = dict.fromkeys(approved.approvers if approved else (), "approver")
    for key, role in (approvers | {signer: "signer"}).items():
        if key in history.state.trust.distrusted_keys:
            name = key_name(key, history.state.labels.get(key))
            reason = f"{promotion} rests on the {role} {name}, who has since been distrusted."
            yield Caution("distrusted_since", reason)
