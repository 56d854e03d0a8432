"""How a receipt of v2 is decided from its p-values, and which slices get one."""

import pytest
from msgspec.structs import replace

from ruflo_flywheel import PValues, Scores, Waiver
from ruflo_flywheel.receipts.criteria import verdict_v2
from ruflo_flywheel.receipts.criteria.directions import doubtful_metric, sounds_lower, sounds_timed
from ruflo_flywheel.receipts.criteria.model import Criteria, Goal, Guardrail
from ruflo_flywheel.receipts.criteria.receipt import FIRST_SCHEMA

from .test_reports import SOUND

GOALS = (Goal("a", "higher"), Goal("b", "higher"))
RAIL = Guardrail("c", "higher", 0.5, "kind")
RULES = Criteria(0.05, GOALS, (RAIL,), allow_maintenance=True, min_tasks=4)
GAIN = {"goals": [0.02, 0.9], "guardrails": [[0.04, 0.04, 0.04]]}
NO_GAIN = {"goals": [0.03, 0.9]}
UNPROVEN_SLICE = {"guardrails": [[0.04, 0.04, 0.9]]}


def written(value):
    return [*map(written, value)] if isinstance(value, list) else f"{value:.8e}"


@pytest.mark.parametrize(
    ("p_values", "members", "is_accepted"),
    [
        ({}, {}, True),
        (NO_GAIN, {}, False),  # The two goals share the rate.
        (NO_GAIN, {"maintenance": True}, True),
        (NO_GAIN, {"maintenance": True, "schema_version": FIRST_SCHEMA}, True),
        ({}, {"maintenance": True, "criteria": replace(RULES, allow_maintenance=False)}, False),
        (NO_GAIN, {"waiver": Waiver("Why", ("a", "b"))}, True),
        (NO_GAIN, {"waiver": Waiver("Why", ("a",))}, False),
        ({"worse_goals": [0.9, 0.03]}, {}, True),
        ({"worse_goals": [0.9, 0.02]}, {}, False),
        (UNPROVEN_SLICE, {}, False),
        (UNPROVEN_SLICE | {"worse_slices": [[0.9, 0.03]]}, {}, True),
        (UNPROVEN_SLICE | {"worse_slices": [[0.9, 0.02]]}, {}, False),  # So do the two slices.
        ({"guardrails": [[0.06, 0.04, 0.04]], "worse_slices": [[0.9, 0.9]]}, {}, False),
    ],
)
def test_a_gain_is_accepted_if_nothing_is_shown_worse(p_values, members, is_accepted):
    recorded = PValues(**{name: written(row) for name, row in (GAIN | p_values).items()})
    receipt = replace(SOUND, p_values=recorded, **{"criteria": RULES} | members)
    assert verdict_v2.decision_of(receipt) == ("accepted" if is_accepted else "rejected")


def compared(kinds, groups=None, **members):
    tasks = range(len(kinds))
    old, new = ({metric: [0.5 + n * step for n in tasks] for metric in "abc"} for step in (0, 0.01))
    scores = Scores([*map(str, tasks)], old, new, groups and [*groups], {"kind": [*kinds]})
    return verdict_v2.compare(replace(RULES, guardrails=(replace(RAIL, **members),)), scores)


@pytest.mark.parametrize(
    ("kinds", "least", "slices"),
    [
        ("xxxxxyyy", None, [("x", False, True, True), ("y", False, True, False)]),
        ("xxxxxyyy", 3, [("x", False, True, True), ("y", False, True, True)]),
        ("xxxxxyyz", 3, [("x", False, True, True), ("yz", True, True, True)]),
        ("xxxxxxyz", 3, [("x", False, True, True), ("yz", True, False, False)]),
    ],
)
def test_small_slices_are_pooled_and_a_pool_of_the_least_size_is_judged(kinds, least, slices):
    comparisons = compared(kinds, min_slice_size=least, slices="veto")
    [(_, found)] = comparisons.guardrails
    assert slices == [
        ("".join(part.values), part.pooled, part.judged, part.comparison.p_value() is not None)
        for part in found
    ]
    [worse] = verdict_v2.compute_p_values(comparisons).worse_slices
    assert len(worse) == sum(part.judged for part in found)


def test_slices_that_must_hold_are_tested_by_group_and_not_for_being_worse():
    comparisons = compared("xxxxyyyy", "ppqqrstt")
    assert [part.comparison.unit_count for part in comparisons.guardrails[0][1]] == [2, 3]
    assert verdict_v2.compute_p_values(comparisons).worse_slices == []


def test_a_score_at_the_threshold_is_not_over_it():
    scores = Scores(["s", "t"], {"c": [2, 3]}, {"c": [3, 2]})
    assert verdict_v2.judged_scores(replace(RAIL, over=2), scores) == ([0, 1], [1, 0])


def test_only_a_cost_that_is_maximised_is_doubted():
    rails = (Guardrail("cost", "lower", 0.1), Guardrail("latency", "higher", 0.1))
    assert doubtful_metric(replace(RULES, guardrails=rails)) == "latency"
    assert sounds_timed("meanLatency") and not sounds_timed("cost") and not sounds_lower("mean")


@pytest.mark.parametrize("goal", [replace(GOALS[0], range=(0, 1)), replace(GOALS[0], over=1)])
def test_a_later_member_is_found_in_any_part_of_the_criteria(goal):
    assert RULES.later_member() is None
    assert replace(RULES, goals=(goal,)).later_member() == ("range" if goal.range else "over")
    assert replace(RULES, allow_waivers=True).later_member() == "allowWaivers"
