"""The terms that rules 3 add under criteria, and the turn that a report is judged at."""

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.criteria_fixtures import criteria, evaluation, submit
from faultsuite.selftest.stage.fixtures import START_MS
from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel import Waiver
from ruflo_flywheel.core.rules import falls_short, terms_of
from ruflo_flywheel.core.rules.v3.criteria_terms import report_for
from ruflo_flywheel.operations.promotion.standing import case_now
from ruflo_flywheel.receipts.criteria import findings
from ruflo_flywheel.receipts.criteria.model import Goal
from ruflo_flywheel.receipts.criteria.receipt import FIRST_SCHEMA
from tests.support.journals import OTHER_ID


def two_looks():
    """Return the cases of two evaluations of one candidate, after a third of another."""
    world = simulated().create(criteria=criteria(waivers=True))
    looks = [submit(world, evaluation(1, wins=wins)) for wins in (12, 13)]
    submit(world, evaluation(2))
    return [case_now(world.history(), receipt_id, START_MS) for receipt_id in looks]


FIRST, SECOND = two_looks()


def edited(case, **members):
    return case._replace(payload=replace(case.payload, **members))


def with_guardrail_at(p_value, case):
    return edited(case, p_values=replace(case.payload.p_values, guardrails=[[f"{p_value:.8e}"]]))


def named(name, case):
    return [(t.holds, t.code, t.expected, t.actual) for t in terms_of(case) if t.term == name]


LEVEL = "guardrails with p at most 0.013 at look 2"


@pytest.mark.parametrize(
    ("case", "terms", "is_short"),
    [
        (with_guardrail_at(0.04, FIRST), [], False),
        (with_guardrail_at(0.01, SECOND), [(True, None, LEVEL, "they hold")], False),
        (
            with_guardrail_at(0.02, SECOND),
            [(False, "insufficient_evidence", LEVEL, "they do not hold")],
            True,
        ),
        (edited(with_guardrail_at(0.06, SECOND), decision="rejected"), [], True),
        (edited(SECOND, decision="rejected"), [(True, None, LEVEL, "they hold")], True),
        (edited(with_guardrail_at(0.02, SECOND), waiver=Waiver("Why", ("cost",))), [], False),
    ],
)
def test_a_second_look_needs_its_guardrails_at_a_quarter_of_the_rate(case, terms, is_short):
    assert named("repeatedLook", case) == terms
    assert falls_short(case) is is_short


@pytest.mark.parametrize("allowed", [True, False])
def test_a_waiver_needs_criteria_that_allow_it(allowed):
    rules = replace(FIRST.payload.criteria, allow_waivers=allowed)
    found = named("waiver", edited(FIRST, criteria=rules, waiver=Waiver("Why", ("cost",))))
    code, actual = (None, "they do") if allowed else ("waiver_not_allowed", "they do not")
    assert found == [(allowed, code, "criteria that allow waivers", actual)]


def test_a_substitution_must_be_allowed_by_the_store_or_the_call():
    case = edited(FIRST, proposer_substitution="stand-in")
    facts, allowed = ("an allowed substitution", "stand-in"), {"substitutions": ("stand-in",)}
    assert named("proposerSubstitution", case) == [(False, "substitution_not_allowed", *facts)]
    by_store = case._replace(state=replace(case.state, trust=replace(case.state.trust, **allowed)))
    by_call = case._replace(allowances=replace(case.allowances, **allowed))
    for each in (by_store, by_call):
        assert named("proposerSubstitution", each) == [(True, None, *facts)]


def test_only_an_accepted_receipt_of_1_1_is_asked_whether_a_goal_got_worse():
    scores, rules = FIRST.payload.scores, FIRST.payload.criteria
    worse = edited(
        FIRST,
        scores=replace(scores, baseline=scores.candidate, candidate=scores.baseline),
        criteria=replace(rules, guardrails=(), allow_waivers=False),
        p_values=replace(FIRST.payload.p_values, guardrails=[], worse_goals=[]),
    )
    old = edited(worse, schema_version=FIRST_SCHEMA)
    assert named("worseGoal", old) == [(False, "outdated_receipt", "no worse goal", "passed")]
    assert named("worseGoal", worse) == named("worseGoal", edited(old, decision="rejected")) == []


@pytest.mark.parametrize("stated", [True, False])
def test_a_cost_that_is_maximised_must_have_been_meant(stated):
    rules = replace(FIRST.state.criteria, goals=(Goal("latency", "higher"),))
    case = FIRST._replace(state=replace(FIRST.state, criteria=rules, directions_stated=stated))
    refusal = (False, "direction_unstated", "a direction that was stated", "latency")
    assert named("better", case) == ([] if stated else [refusal])


@pytest.mark.parametrize(
    ("case", "turn"),
    [(FIRST, (1, 1)), (SECOND, (2, 2)), (edited(SECOND, receipt_id=OTHER_ID), (1, 1))],
)
def test_a_report_judges_a_receipt_at_its_own_turn_and_advises_for_the_next(
    monkeypatch, case, turn
):
    monkeypatch.setattr(findings, "report_on", lambda *given: given)
    earlier = [FIRST.payload]
    assert report_for(case.state, case.payload, earlier) == (case.payload, turn, (4, 3), earlier)
