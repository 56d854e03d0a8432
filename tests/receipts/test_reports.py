"""What a report says that release 1.1 could not: harm, ranges, looks, waivers and totals."""

import msgspec
import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.criteria_fixtures import criteria, evaluation, receipt
from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel import CriteriaReceipt, Scores, Unscored, Waiver
from ruflo_flywheel.receipts.criteria import verdict_v2
from ruflo_flywheel.receipts.criteria.findings import Turn, report_on
from ruflo_flywheel.receipts.criteria.model import Criteria, Goal, Guardrail
from ruflo_flywheel.receipts.criteria.receipt import FIRST_SCHEMA, NO_P_VALUES, NO_SCORES
from ruflo_flywheel.receipts.criteria.report import CriteriaReport

from .test_gate_answers import outcomes

DATA = receipt(simulated().create(criteria=criteria()), evaluation(1))
SOUND = msgspec.json.decode(DATA, type=CriteriaReceipt).payload
GOAL, RAIL = Goal("m", "higher"), Guardrail("n", "higher", 0.1)
STEADY = [(0.8, 0.815 + n / 1000) for n in range(8)]


def payload(pairs, goal=GOAL, rail=None, halves=None, **members):
    """Give both metrics these scores. `halves` has the pairs of a second slice."""
    old, new = map(list, zip(*pairs, *halves or (), strict=True))
    slices = {"half": ["a"] * len(pairs) + ["b"] * len(halves)} if halves else {}
    tasks = [f"t{n:02}" for n in range(len(old))]
    scores = Scores(tasks, {"m": old, "n": old}, {"m": new, "n": new}, None, slices)
    rules = Criteria(0.05, (goal,), (rail,) if rail else (), min_tasks=6)
    p_values = verdict_v2.compute_p_values(verdict_v2.compare(rules, scores))
    return replace(SOUND, criteria=rules, scores=scores, p_values=p_values, **members)


def report(given, earlier=()):
    return report_on(given, Turn(1, 2), Turn(2, 3), earlier)


def test_a_hotfix_has_no_findings_no_test_and_no_look():
    waiver = Waiver("It cannot wait", hotfix=True)
    assert report(replace(SOUND, scores=NO_SCORES, p_values=NO_P_VALUES, waiver=waiver)) == (
        CriteriaReport(
            test_index=0,
            maintenance=False,
            goals=(),
            guardrails=(),
            gates={"safety": True},
            look=0,
            waiver=waiver,
        )
    )


def test_a_report_gives_its_look_and_the_tasks_that_were_left():
    whole = report(payload(outcomes(9, 0, 0), rail=RAIL))
    assert (whole.look, whole.guardrails[0].level) == (2, 0.05 / 4)
    assert (whole.maintenance_changes, whole.unscored_tasks) == (0, 0)
    assert report(payload(outcomes(0, 6, 0), unscored=Unscored(["x", "y"]))).unscored_tasks == 2


@pytest.mark.parametrize(
    ("losses", "maintenance", "verdict"),
    [(4, False, "no_gain"), (5, False, "worse"), (4, True, "not_judged"), (5, True, "worse")],
)
def test_a_goal_is_worse_once_its_losses_are_past_luck(losses, maintenance, verdict):
    found = report(payload(outcomes(0, losses, 4), maintenance=maintenance))
    assert found.goals[0].verdict == verdict


@pytest.mark.parametrize(
    ("pairs", "verdict"),
    [(outcomes(9, 0, 0), "holds"), (outcomes(0, 2, 4), "not_worse"), (outcomes(0, 9, 0), "worse")],
)
def test_a_slice_that_may_only_veto_has_three_verdicts(pairs, verdict):
    rail = replace(RAIL, per="half", slices="veto")
    [row] = report(payload(outcomes(9, 0, 0), rail=rail, halves=pairs)).guardrails
    assert [part.verdict for part in row.slices] == ["holds", verdict]


def test_only_a_waived_metric_is_marked_and_it_keeps_what_was_found():
    given = payload(outcomes(20, 0, 0), rail=replace(RAIL, per="half"), halves=outcomes(0, 6, 0))

    def verdicts(metric):
        waiver = Waiver("It cannot wait", (metric,))
        found = report(replace(given, waiver=waiver))
        assert found.waiver == waiver
        rows = [*found.goals, *found.guardrails, *found.guardrails[0].slices]
        return [(row.verdict, row.unwaived) for row in rows]

    rails = ["holds", "holds", "breached"]
    assert verdicts("m") == [("waived", "better"), *((verdict, None) for verdict in rails)]
    assert verdicts("n") == [("better", None), *(("waived", verdict) for verdict in rails)]


@pytest.mark.parametrize(
    ("stated", "taken", "widened"), [(None, (0, 0.822), False), ((0.1, 0.81), (0.1, 0.822), True)]
)
def test_a_steady_gain_on_few_tasks_could_hide_a_fall_across_the_range(stated, taken, widened):
    [row] = report(payload(STEADY, replace(GOAL, range=stated))).goals
    assert (row.verdict, row.rare_failure) == ("too_few_tasks", True)
    assert row.range == pytest.approx(taken) and row.range_widened is widened


@pytest.mark.parametrize(
    ("pairs", "verdict"),
    [
        ([(0.1, 0.9 + n / 100) for n in range(12)], "better"),
        ([(0.5, 0.7), (0.5, 0.4)] * 3, "unproven"),
        ([(0.5, 0.75), (0.5, 0.25)] * 3, "no_gain"),
        (STEADY[:5], "too_few_tasks"),
    ],
)
def test_no_other_finding_is_put_down_to_a_rare_failure(pairs, verdict):
    [row] = report(payload(pairs)).goals
    assert (row.verdict, row.rare_failure) == (verdict, False)


def test_a_slight_loss_among_steady_gains_leaves_only_a_rare_failure_in_the_way():
    [row] = report(payload([*STEADY, (0.8, 0.799), (0.8, 0.84)])).goals
    assert (row.verdict, row.rare_failure) == ("too_few_tasks", True)


def test_a_loss_of_just_the_margin_is_a_breach():
    found = report(payload([(0.5, 0.5), (0.5, 0)] * 3, rail=replace(RAIL, max_loss=0.25)))
    assert found.guardrails[0].verdict == "breached"


def test_a_receipt_of_1_1_is_reported_with_no_range():
    given = payload(STEADY)
    old = replace(
        given, schema_version=FIRST_SCHEMA, p_values=replace(given.p_values, worse_goals=[])
    )
    assert report(old).goals[0].range is None


def test_a_maintenance_change_adds_up_the_earlier_ones_that_measured_each_metric():
    rail = Guardrail("n", "lower", 0.1, over=0.5)
    earlier = payload([(0.25, 0.75), (0.25, 0.25)])
    unmeasured = replace(earlier, scores=Scores(["t"], {"x": [1]}, {"x": [0]}))
    given = payload([(0.5, 1), *[(0.5, 0.5)] * 7], rail=rail, maintenance=True)
    found = report(given, [earlier, unmeasured])
    [goal], [guardrail] = found.goals, found.guardrails
    assert (found.maintenance_changes, goal.total_difference) == (3, 0.5 / 8 + 0.25)
    assert (guardrail.over, guardrail.total_difference) == (0.5, 1 / 8 + 0.5)
