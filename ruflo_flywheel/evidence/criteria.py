"""Evidence under a store's criteria: `ruflo-flywheel.receipt/v2`, or v1 from release 1.1."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from msgspec.structs import replace

from ..common.text import counted
from ..errors import BadInput
from ..receipts.criteria import wording
from ..receipts.criteria.model import Criteria, Direction, Goal, goal_level
from ..receipts.criteria.receipt import CriteriaPayload, CriteriaReceipt
from ..receipts.criteria.report import CriteriaReport, MetricReport
from ..receipts.exact_policy import CANARY_GATE
from .base import Evidence, NextTest, Row, Verified

if TYPE_CHECKING:
    from ..common.ed25519 import SigningKey
    from ..common.values import JsonObject
    from ..core.history import Copy, JournalHistory
    from ..core.state import State
    from ..core.terms import Term
    from ..evaluation.given import Evaluation
    from ..receipts.criteria.waiver import Waiver
    from ..receipts.measurements import TaskScores
    from .findings import Findings, Gains, ReviewedMetric, TaskDifferences
    from .looks import Look


class CriteriaEvidence(Evidence):
    """Scores that must show a goal better, with every guardrail held."""

    receipt_type = CriteriaReceipt
    optional_gates = (CANARY_GATE,)  # Criteria that want it name it in `required_gates`.
    payload: CriteriaPayload

    @staticmethod
    def make(evaluation: Evaluation, key: SigningKey | None) -> CriteriaReceipt:
        from ..evaluation.under_criteria import evaluate_under_criteria, sign_criteria_payload

        return sign_criteria_payload(evaluate_under_criteria(evaluation), key)

    @staticmethod
    def verify(data: bytes, source: str, *, limited: bool, statistics: bool) -> Verified:
        from ..receipts.criteria.verify import verify

        receipt, signer, data = verify(data, source, limited=limited, statistics=statistics)
        return Verified(receipt, signer, data, CriteriaEvidence(receipt.payload, data))

    @staticmethod
    def check_showable(copy: Copy) -> None:
        named, data = copy.receipt_id, bytes(copy.receipt)
        # A report needs whole scores.
        held = CriteriaEvidence.verify(data, named, limited=False, statistics=True).receipt
        if held.payload.receipt_id != named:  # Or an approver would read one and sign for another.
            reason = f"The registration of {named} holds another receipt, so it is junk."
            raise BadInput("invalid_receipt", reason)

    @staticmethod
    def next_test(criteria: Criteria | None, spent: int) -> NextTest:
        assert criteria is not None
        level = goal_level(criteria, spent + 1)
        return NextTest(round(1 / level, 1), math.ceil(-math.log2(level)), level)

    @staticmethod
    def status_rows(criteria: Criteria | None, spent: int) -> Iterator[Row]:
        assert criteria is not None
        goals = ", ".join(f"{goal.metric} ({goal.better})" for goal in criteria.goals)
        yield "Criteria", f"goals: {goals}; guardrails: {len(criteria.guardrails)}"
        needed = f"needs a goal with p at most {goal_level(criteria, spent + 1):.2g}"
        yield "Evidence", f"tests spent on this champion: {spent}, the next {needed}"

    @staticmethod
    def approvals_asked(criteria: Criteria | None) -> int:
        assert criteria is not None
        return criteria.approvals

    @property
    def approvals_needed(self) -> int:
        return self.payload.criteria.approvals

    @property
    def params(self) -> JsonObject:
        return self.payload.params

    @property
    def baseline_policy_id(self) -> str | None:
        return self.payload.baseline_policy_id

    @property
    def selection_task_ids(self) -> Sequence[str]:
        return self.payload.selection_task_ids

    def foreign_to(self, state: State) -> Term | None:
        from ..core.rules.v3.criteria import foreign_receipt

        return foreign_receipt(state, self.payload)

    @property
    def is_maintenance(self) -> bool:
        return self.payload.maintenance

    @property
    def needs_gain(self) -> bool:
        return self.payload.needs_gain

    @property
    def waiver(self) -> Waiver | None:
        return self.payload.waiver

    @property
    def files(self) -> dict[str, str]:
        return self.payload.files

    @property
    def label(self) -> str | None:
        return self.payload.label

    @property
    def meta(self) -> dict[str, str]:
        return self.payload.meta

    def look(self) -> Look:
        from .looks import Look

        payload, scores = self.payload, self.payload.scores
        columns = (*scores.baseline.values(), *scores.candidate.values())
        if any(len(column) != len(scores.task_ids) for column in columns):
            raise ValueError("A column lacks a task.")
        planned = payload.planned_task_ids
        groups = (scores.groups or []) + ((payload.unscored and payload.unscored.groups) or [])
        return Look(
            payload.baseline_ref,
            payload.baseline_policy_id,
            candidate_ref=payload.candidate_id,
            candidate_policy_id=payload.candidate_id,
            planned=planned,
            groups=dict(zip(planned, groups, strict=False)),
            tuning=payload.selection_task_ids,
            corpus_version=payload.corpus_version,
            gates=payload.gates,
            baseline_is_assumed=payload.corpus_hash is None and not payload.baseline_stated,
            goals=[goal.metric for goal in payload.criteria.goals],
            scored=scores.task_ids,
            baseline=scores.baseline,
            candidate=scores.candidate,
            receipt_id=payload.receipt_id,
            files=self.files,
        )

    @property
    def criteria(self) -> Criteria:
        return self.payload.criteria

    def is_allowed_by(self, criteria: Criteria) -> bool:
        has_gates = self.payload.gates.keys() >= set(criteria.required_gates)
        may_waive = criteria.allow_waivers or self.waiver is None
        return has_gates and may_waive and (criteria.allow_maintenance or not self.is_maintenance)

    def scores_meet(self, criteria: Criteria, test_index: int, look: int) -> bool:
        from ..receipts.criteria import verdict, verdict_v2

        if self.payload.is_hotfix:
            return True
        payload = replace(self.payload, criteria=criteria)
        payload = replace(payload, p_values=verdict_v2.p_values_of(payload))
        p_values = payload.judged_p_values
        return (
            verdict_v2.decision_of(payload) == "accepted"
            and (not payload.needs_gain or verdict.goal_is_shown(criteria, p_values, test_index))
            and verdict_v2.guardrails_hold(criteria, p_values, look)
        )

    def task_scores(self) -> list[TaskScores]:
        return self.payload.scores.by_task()

    def gains(self) -> Gains:
        from statistics import fmean

        from .findings import Gains, Means

        old, new = self.payload.scores.baseline, self.payload.scores.candidate
        return Gains({m: Means(fmean(old[m]), fmean(new[m]), way) for m, way in self._judged()})

    def report(self, history: JournalHistory) -> CriteriaReport:
        from ..core.maintenance import changes_before
        from ..core.rules.v3.criteria_terms import report_for

        earlier = changes_before(history, self.payload) if self.payload.maintenance else ()
        return report_for(history.state, self.payload, earlier)

    def rule(self, report: CriteriaReport | None) -> str:
        assert report is not None
        if self.payload.is_hotfix:
            return "the store's criteria, as a hotfix: not evaluated"
        test = f"the store's criteria, as test {_describe_test(report)}"
        return "; ".join([test, *(text for _, text in self._course(report))])

    def findings(self, report: CriteriaReport | None, terms: Sequence[Term]) -> Findings:
        from .findings import Findings

        assert report is not None
        tasks = tuple(self._differences(metric, better) for metric, better in self._judged())
        return Findings(report.gates, tuple(_reviewed_metrics(report)), tasks)

    def summary(self, report: CriteriaReport | None) -> tuple[list[Row], list[ReviewedMetric]]:
        assert report is not None
        if self.payload.is_hotfix:
            return [("Test", "none: a hotfix is not evaluated")], []
        rows = [("Test", _describe_test(report)), *self._course(report)]
        return rows, list(_reviewed_metrics(report))

    def _course(self, report: CriteriaReport) -> Iterator[Row]:
        """Say how the candidate was chosen, and whether its evaluation stopped early."""
        trials, tuning = self.payload.trials, len(self.payload.selection_task_ids)
        among = f" among {counted(trials, 'trial')}" if trials else ""
        on = f" on {counted(tuning, 'tuning task')}" if tuning else ""
        if among or on:
            yield "Search", f"chosen{among}{on}"
        if report.unscored_tasks:
            yield "Scoring", wording.early_stop(report)

    def _judged(self) -> list[tuple[str, Direction]]:
        if self.payload.is_hotfix:
            return []
        asked = self.payload.criteria.goals + self.payload.criteria.guardrails
        return list(dict.fromkeys((each.metric, each.better) for each in asked))

    def _differences(self, metric: str, better: Direction) -> TaskDifferences:
        from ..receipts.criteria.comparison import Comparison, Scale
        from .findings import task_differences

        scores = self.payload.scores
        before, after = scores.baseline[metric], scores.candidate[metric]
        comparison = Comparison(Goal(metric, better), before, after, None, Scale(before, after), 1)
        return task_differences(scores, metric, better, comparison.gains)


def _describe_test(report: CriteriaReport) -> str:
    """Say which of its champion's tests a receipt spent, and what that asks of it."""
    spent = f"number {report.test_index:,} of this champion"
    if report.maintenance:
        spent += ", a maintenance change: no goal has to gain"
    elif all(goal.verdict == "waived" for goal in report.goals):
        spent += ", with every goal waived: none has to gain"
    else:
        spent += f": a goal needs p at most {report.goals[0].level:.2g}"
    if report.look > 1 and report.guardrails:
        level = report.guardrails[0].level
        spent += f"; look {report.look:,} at this candidate: guardrails need p at most {level:.2g}"
    return spent


def _reviewed_metrics(report: CriteriaReport) -> Iterator[ReviewedMetric]:
    """List the goals, and then each guardrail followed by its slices."""
    from .findings import ReviewedMetric

    for overall in report.goals + report.guardrails:
        for row in (overall, *overall.slices):
            low, high = row.interval or (None, None)
            yield ReviewedMetric(
                role=row.role,
                metric=wording.measure(row),
                slice=_slice_name(row),
                better=row.better,
                task_count=row.task_count,
                group_count=row.group_count,
                baseline=row.baseline,
                candidate=row.candidate,
                difference=row.difference,
                low=low,
                high=high,
                confidence=row.confidence,
                bar=row.bar,
                margin=wording.margin(row) if row.margin else None,
                verdict=row.verdict,
                passed=row.passed,
                unwaived=row.unwaived,
                range=row.range,
                range_widened=row.range_widened,
                total_difference=row.total_difference if report.maintenance_changes > 1 else None,
            )


def _slice_name(row: MetricReport) -> str | None:
    if row.pooled:
        return f"{row.per}: {counted(len(row.values), 'small slice')}"
    return f"{row.per} = {row.values[0]}" if row.values else None
