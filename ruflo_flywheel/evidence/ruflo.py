"""Evidence under ruflo's rule: `ruflo.flywheel-receipt/v1`, as any release of ruflo wrote it."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, TypeVar

import msgspec

from ..common.canonical import content_id, members
from ..common.exact import exact_id
from ..core.requests import FileDigests
from ..errors import BadInput
from ..receipts.criteria.receipt import Scores
from ..receipts.exact_policy import (
    BASELINE_STATED,
    EXACT_BASELINE,
    FILES,
    HELD_OUT_GATE,
    LABEL,
    META,
    candidate_of,
    default_corpus_version,
)
from ..receipts.measurements import SCORE, TaskScores
from ..receipts.ruflo import sequential
from ..receipts.ruflo.gate import MINIMUM_LIFT
from ..receipts.ruflo.model import AnyReceipt, PairedOutcome, Payload, Receipt, Statistics, Synopsis
from ..receipts.ruflo.policy import served_params
from .base import Evidence, NextTest, Row, Verified

if TYPE_CHECKING:
    from ..common.ed25519 import SigningKey
    from ..common.values import JsonObject
    from ..core.history import Copy
    from ..core.state import State
    from ..core.terms import Term
    from ..evaluation.given import Evaluation
    from ..receipts.criteria.model import Criteria
    from ..receipts.criteria.report import CriteriaReport, MetricVerdict
    from .findings import Findings, Gains, ReviewedMetric
    from .looks import Look

T = TypeVar("T")


class _Means(msgspec.Struct, rename="camel"):
    baseline_score: float
    candidate_score: float


class _Pairs(msgspec.Struct, rename="camel"):
    paired_outcomes: list[PairedOutcome] = []


class _Corpus(_Pairs, kw_only=True):
    corpus_version: str
    corpus_hash: str
    gates: dict[str, bool] = {}


class _Scores(_Means):
    held_out_deltas: list[float]
    paired_outcomes: list[PairedOutcome] = []
    gates: dict[str, bool] = {}


class RufloEvidence(Evidence):
    """One score on paired tasks, which must show a lift by a bootstrap and a sequential test."""

    receipt_type = AnyReceipt
    ruflo_can_read = True
    payload: Payload | Synopsis

    @staticmethod
    def make(evaluation: Evaluation, key: SigningKey | None) -> Receipt:
        from ..evaluation.under_ruflos_rule import evaluate_under_ruflos_rule, sign_payload

        return sign_payload(evaluate_under_ruflos_rule(evaluation), key)

    @staticmethod
    def verify(data: bytes, source: str, *, limited: bool, statistics: bool) -> Verified:
        from ..receipts.ruflo.verify import verify

        receipt, signer, data = verify(data, source, limited=limited, statistics=statistics)
        return Verified(receipt, signer, data, RufloEvidence(receipt.payload, data))

    @staticmethod
    def check_showable(copy: Copy) -> None:
        """Refuse none, since imported history is shown though it does not verify."""

    @staticmethod
    def next_test(criteria: Criteria | None, spent: int) -> NextTest:
        threshold = round(sequential.threshold(spent + 1), 1)
        return NextTest(threshold, sequential.wins_needed(0, spent + 1))

    @staticmethod
    def status_rows(criteria: Criteria | None, spent: int) -> Iterator[Row]:
        wins = sequential.wins_needed(0, spent + 1)
        yield "Evidence", f"tests spent: {spent}, the next takes at least {wins} wins"

    @property
    def params(self) -> JsonObject:
        exact = candidate_of(self.payload)
        return served_params(self.payload) if exact is None else exact

    @property
    def baseline_policy_id(self) -> str | None:
        return self.payload.evidence.verification.get(EXACT_BASELINE)

    @property
    def selection_task_ids(self) -> Sequence[str]:
        return self.payload.evidence.corpus_roles.selection_task_ids

    @property
    def anchor_ref(self) -> str | None:
        return None if self.payload.anchor_ref is msgspec.UNSET else self.payload.anchor_ref

    @property
    def statistics(self) -> Statistics:
        return self.payload.statistics

    def foreign_to(self, state: State) -> Term | None:
        from ..core.rules.v2.criteria import foreign_receipt

        return foreign_receipt(state, None)

    @property
    def files(self) -> dict[str, str]:
        return self._ours(FILES, FileDigests) or {}

    @property
    def label(self) -> str | None:
        return self._ours(LABEL, str)

    @property
    def meta(self) -> dict[str, str]:
        return self._ours(META, dict[str, str]) or {}

    def look(self) -> Look:
        from .looks import Look

        payload, held = self.payload, self._read(_Corpus)
        task_ids = [outcome.task_id for outcome in held.paired_outcomes]
        roles, name = payload.evidence.corpus_roles, held.corpus_version
        is_stated = payload.evidence.verification.get(BASELINE_STATED) is True
        is_named = name != default_corpus_version(len(task_ids), held.corpus_hash)
        return Look(
            payload.baseline_ref,
            self.baseline_policy_id,
            candidate_ref=payload.candidate_id,
            candidate_policy_id=exact_id(self.params),
            planned=task_ids or roles.promotion_holdout_task_ids,
            tuning=self.selection_task_ids,
            corpus_version=name if is_named else None,
            gates={gate: passed for gate, passed in held.gates.items() if gate != HELD_OUT_GATE},
            anchor_regression=float(self.statistics.frozen_anchor_regression),
            # Where no scorer had the tasks, the hash is only of their IDs.
            baseline_is_assumed=not is_stated and held.corpus_hash == content_id(task_ids),
            goals=[SCORE],
            scored=task_ids,
            baseline={SCORE: [float(pair.baseline_score) for pair in held.paired_outcomes]},
            candidate={SCORE: [float(pair.candidate_score) for pair in held.paired_outcomes]},
            receipt_id=payload.receipt_id,
            files=self.files,
        )

    def task_scores(self) -> list[TaskScores]:
        try:
            outcomes = self._read(_Pairs).paired_outcomes
            return [
                TaskScores(task_id, {SCORE: float(baseline)}, {SCORE: float(candidate)})
                for task_id, baseline, candidate in map(msgspec.structs.astuple, outcomes)
            ]
        except (msgspec.ValidationError, ValueError):  # Anyone can append a registration.
            named = self.payload.receipt_id
            reason = f"The registration of {named} holds no scores that can be read."
            raise BadInput("invalid_receipt", reason) from None

    def gains(self) -> Gains:
        from .findings import Gains, Means

        lift, ci_low = float(self.statistics.relative_lift), float(self.statistics.ci_low)
        before, after = msgspec.structs.astuple(self._read(_Means))
        _require_finite(lift, ci_low, before, after)
        return Gains({SCORE: Means(before, after)}, lift, ci_low)

    def rule(self, report: CriteriaReport | None) -> str:
        return "ruflo's: a lift of 2% or more that is unlikely to be luck"

    def findings(self, report: CriteriaReport | None, terms: Sequence[Term]) -> Findings:
        from .findings import Findings

        try:
            return _findings(self._read(_Scores), self.statistics, terms)
        except (msgspec.ValidationError, ValueError):  # Imported history need not be well formed.
            return Findings()

    def summary(self, report: CriteriaReport | None) -> tuple[list[Row], list[ReviewedMetric]]:
        scores, statistics = self._read(_Scores), self.statistics
        before, after = scores.baseline_score, scores.candidate_score
        return [
            ("Score", f"{before:.4g} -> {after:.4g} on {len(scores.held_out_deltas)} tasks"),
            ("Lift", f"{float(statistics.relative_lift):+.1%}" if before else "from 0"),
            ("Gain", f"at least {float(statistics.ci_low):.4g} (95% interval)"),
        ], []

    def _ours(self, name: str, kind: type[T]) -> T | None:
        """Read what our evaluator adds to a receipt. Another may put anything under that name."""
        value = self.payload.evidence.verification.get(name)
        try:
            return None if value is None else msgspec.convert(value, kind)
        except msgspec.ValidationError:
            return None

    def _read(self, part: type[T]) -> T:
        """Read some members of the payload, whose numbers an older ruflo did not quote."""
        return msgspec.json.decode(members(self.data)["payload"], type=part, strict=False)


def _require_finite(*numbers: float) -> None:
    if not all(map(math.isfinite, numbers)):
        raise ValueError("The scores are too large to compare.")


def _findings(given: _Scores, statistics: Statistics, terms: Sequence[Term]) -> Findings:
    from .findings import Findings, ReviewedMetric, task_differences

    outcomes, verdict = given.paired_outcomes, _verdict(statistics, terms)
    before = [float(outcome.baseline_score) for outcome in outcomes]
    after = [float(outcome.candidate_score) for outcome in outcomes]
    gains = [new - old for old, new in zip(before, after, strict=True)]
    difference, low = given.candidate_score - given.baseline_score, float(statistics.ci_low)
    _require_finite(difference, low, *gains)
    overall = ReviewedMetric(
        role="goal",
        metric=SCORE,
        better="higher",
        task_count=len(given.held_out_deltas),
        baseline=given.baseline_score,
        candidate=given.candidate_score,
        difference=difference,
        low=low,
        high=None,
        confidence=0.95,
        bar=0.0,
        margin=f"{MINIMUM_LIFT:.0%}",
        verdict=verdict,
        passed=verdict == "better",
    )
    if not outcomes:
        return Findings(given.gates, (overall,))
    scores = Scores([outcome.task_id for outcome in outcomes], {SCORE: before}, {SCORE: after})
    gains = [gain if abs(gain) > sequential.TIE_MARGIN else 0 for gain in gains]
    tasks = task_differences(scores, SCORE, "higher", gains)
    return Findings(given.gates, (overall,), (tasks,))


def _verdict(statistics: Statistics, terms: Sequence[Term]) -> MetricVerdict:
    from ..core.rules.v1.eligibility import SEQUENTIAL_TEST

    failed = [term for term in terms if not term.holds]
    if float(statistics.relative_lift) < MINIMUM_LIFT:
        return "no_gain"
    if any(term.code == "too_few_pairs" for term in failed):
        return "too_few_tasks"
    if not statistics.significant or any(term.term == SEQUENTIAL_TEST for term in failed):
        return "unproven"
    return "better"
