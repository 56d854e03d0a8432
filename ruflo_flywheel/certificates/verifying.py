"""Verifying a certificate with no store, and saying what it shows."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from ..common.exact import exact_id
from ..common.text import key_name
from ..common.times import write_time
from ..common.values import JsonObject
from ..core.records import Malformed, Unknown
from ..evaluation.policy_files import read_policy
from ..inputs.arguments import require
from ..inputs.files import FilePath
from ..inputs.key_sources import KeySource, read_public_keys
from ..receipts.exact_policy import check_policy
from ..refusals import log_refusal
from .answers import CertifiedPromotion, Verification
from .judging import Judged, judge_again
from .ledger import Unproven, Vouched, vouched_for
from .model import Certificate, read_certificate


def verify_certificate(
    certificate: bytes | FilePath,
    ledger_public_keys: Sequence[KeySource],
    *,
    policy: Mapping[str, Any] | FilePath | None = None,
) -> Verification:
    """Check that a certificate, given as a file or its bytes, proves a promotion.

    Each key must be one of the store's ledger keys. With `policy`, or its file, that must be the
    policy that was promoted. This shows a commit, and not that the policy is still the champion.
    """
    pins = read_public_keys(ledger_public_keys)
    require(bool(pins), "Give the ledger's public key. Anyone can make a certificate with another.")
    given = read_certificate(certificate)
    if isinstance(policy, Mapping):
        expected: JsonObject | None = check_policy(policy, "The policy")
    else:
        expected = None if policy is None else read_policy(policy)
    try:
        return _verification(*proven(given, pins), expected)
    except Unproven as error:
        reason = f"The certificate is not accepted: {error.problem}."
        log_refusal(error.code, reason)
        return Verification(success=False, code=error.code, reason=reason)


def proven(certificate: Certificate, pins: Collection[str]) -> tuple[Vouched, Judged]:
    """Check the signatures, and only then the receipt and the terms, or raise Unproven."""
    try:
        vouched = vouched_for(certificate, pins)
    except (Unknown, msgspec.DecodeError, RecursionError) as error:
        problem = f"this release cannot read a part of it ({error!s:.200})"
        raise Unproven(f"{problem}. If a newer release wrote it, upgrade") from None
    except Malformed as error:
        raise Unproven(error.problem) from None
    return vouched, judge_again(certificate, vouched)


def _verification(vouched: Vouched, judged: Judged, expected: JsonObject | None) -> Verification:
    shown = _promotion(vouched, judged)
    if expected is not None and exact_id(expected) != shown.policy_id:
        problem = f"the policy that you gave is not the one of epoch {shown.serving_epoch}"
        if expected == shown.params:
            problem += ". They differ only in the order of keys, or in a number's type"
        raise Unproven(problem, "policy_differs")
    which = "this policy" if expected is None else "the policy that you gave"
    # This sentence may be all that is read, so it names any waiver.
    waived = f" ({shown.waiver.brief})" if shown.waiver else ""
    reason = (
        f"Verified: {which} was committed as epoch {shown.serving_epoch}{waived}, "
        f"at {write_time(shown.at)}."
    )
    notes = tuple(_notes(vouched, judged, shown))
    return Verification(success=True, code="verified", reason=reason, promotion=shown, notes=notes)


def _promotion(vouched: Vouched, judged: Judged) -> CertifiedPromotion:
    evidence, request, active = judged.evidence, vouched.request, vouched.then.active
    report, approvers = evidence.report(judged.history), judged.approvers
    findings, labels = evidence.findings(report, judged.terms), vouched.then.labels
    return CertifiedPromotion(
        lineage_id=active.lineage_id,
        serving_epoch=active.serving_epoch,
        at=vouched.promotion.intent.at,
        actor=request.actor,
        reason=request.reason or None,
        policy_id=exact_id(evidence.params),
        params=evidence.params,
        files=evidence.files | (request.changed_files or {}),
        receipt_id=request.receipt_id,
        label=evidence.label,
        meta=evidence.meta,
        rule=evidence.rule(report),
        metrics=findings.metrics,
        waiver=evidence.waiver,
        gates=findings.gates,
        signer=judged.signer,
        approvers=approvers,
        key_labels={key: labels[key] for key in (judged.signer, *approvers) if key in labels},
        head_at=vouched.head.at,
        head_epoch=vouched.now.active.serving_epoch,
    )


def _notes(vouched: Vouched, judged: Judged, shown: CertifiedPromotion) -> Iterator[str]:
    """Say what the certificate does not show, and what in it a reader should not miss."""
    then, now, request = vouched.then, vouched.now, vouched.request
    yield (
        "This shows a commit, and not that the policy was served or is still the champion. "
        f"At the certificate's newest head, of {write_time(shown.head_at)}, "
        f"the epoch was {shown.head_epoch}."
    )
    if shown.waiver:
        yield shown.waiver.sentence
    if not (shown.waiver and shown.waiver.hotfix):
        yield "The scores rest on the signer's word, and the test's number on the ledger key."
    if shown.signer not in then.trust.trusted_keys:
        yield "The store did not trust the signer. The promotion trusted it for that one call."
    for term in judged.terms:
        if term.term == "proposerSubstitution":
            yield f"Another proposer stood in for the one that was asked for ({term.actual})."
    given, trust = request.allowances, then.trust
    beyond = [name for name in given.attestors if name not in trust.attestors]
    beyond += [name for name in given.substitutions if name not in trust.substitutions]
    if given.aggregate_evidence:
        beyond.append("averages in place of each task's scores")
    if beyond:
        yield f"For that one call, the promotion allowed {', '.join(beyond)}."
    for key in (shown.signer, *shown.approvers):
        if key in now.trust.distrusted_keys:
            yield f"The key {key_name(key, shown.key_labels.get(key))} has since been distrusted."
    if request.changed_files:
        yield "Files that the policy names had changed since it was evaluated."
    if then.ledger_key != now.ledger_key:
        yield (
            "The ledger key that signed the promotion has since been retired. The newest head "
            "confirms the receipt, the epoch, the time and the test. Who signed, approved and "
            "promoted it rests on the retired key."
        )
