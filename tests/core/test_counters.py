"""Budgets and looks on a bare state. A head signs the counters, so their keys are fixed."""

from functools import reduce

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel.common.canonical import content_id
from ruflo_flywheel.core import budgets, looks
from ruflo_flywheel.core.replay import EMPTY

BEGUN = simulated().create().history().state


def holding(*rows, **members):
    """Return a state in period 7, whose champion has spent three tests of budget 2."""
    counters = reduce(lambda t, row: t.put(content_id(row[:-1]), row[-1]), rows, EMPTY.counters)
    evidence = replace(BEGUN.evidence, number=7, tests=3)
    return replace(BEGUN, counters=counters, evidence=evidence, budget=2, **members)


def assert_counts(state, *rows):
    assert state.counters.root == holding(*rows).counters.root


def test_a_look_is_charged_to_its_baselines_own_budget_or_else_the_champions():
    state = holding(["budget", "old", 1], ["budget", "first", 0])
    assert [budgets.budget_of(state, policy) for policy in ("old", "first", "new")] == [1, 0, 2]
    assert [budgets.budget_on_rollback(state, policy) for policy in ("old", "new")] == [1, 0]


@pytest.mark.parametrize(
    ("policy", "spent", "maintenance", "budget"),
    [
        ("new", 0, False, 9),
        ("old", 0, False, 1),
        ("new", 4, True, 2),
        ("old", 3, True, 2),
        ("old", 4, True, 1),
    ],
)
def test_a_promotion_never_brings_a_policy_back_with_fewer_tests(
    policy, spent, maintenance, budget
):
    state = holding(["budget", "old", 1], ["tests", 7, 1, spent])
    assert budgets.budget_on_promotion(state, policy, 9, maintenance=maintenance) == budget


def test_a_look_against_an_earlier_champion_counts_for_that_one_alone():
    state = budgets.with_look(holding(), 1, "scores", 5)
    assert_counts(state, ["look", 7, 1, "scores", 5], ["tests", 7, 1, 5])
    assert [budgets.tests_spent(state, budget) for budget in (0, 1, 2)] == [0, 5, 3]


def test_a_test_that_is_given_back_leaves_its_evidence_new():
    state = budgets.without_look(budgets.with_look(holding(), 2, "scores", 4), "scores")
    assert_counts(state, ["look", 7, 2, "scores", 0])
    assert state.evidence.tests == 3 and budgets.spent_index(state, 2, "scores") is None


def test_early_looks_are_owed_by_a_policy_once_it_is_the_champion():
    state, champion = holding(), BEGUN.policy_id
    for policy in (champion, champion, "another"):
        state = budgets.with_early_look(state, policy)
    assert_counts(state, ["early", 7, champion, 2], ["early", 7, "another", 1])
    assert budgets.with_budget(state, 9).evidence.tests == 2


def test_after_a_loss_each_earlier_budget_has_spent_as_much_as_the_champion():
    before = holding(["tests", 7, 1, 5], repaired_epoch=4)
    after = budgets.with_loss(before)
    assert_counts(after, ["tests", 7, 1, 5], ["lost", 7, 3])
    assert [budgets.tests_spent(before, budget) for budget in (0, 1, 3, 4)] == [0, 5, 0, 0]
    assert [budgets.tests_spent(after, budget) for budget in (0, 1, 3, 4)] == [3, 5, 3, 0]


def test_only_new_evidence_about_one_pairing_is_its_next_look():
    state, seen = holding(), [("a", "x"), ("a", "y"), ("b", "y"), ("a", "y"), ("a", "x")]
    for number, (pairing, evidence) in enumerate(seen):
        state = looks.with_look_at(state, pairing, evidence, f"r{number}")
    assert [looks.look_of(state, f"r{number}") for number in range(5)] == [1, 2, 1, 2, 1]
    assert [looks.looks_at(state, pairing) for pairing in "abc"] == [2, 1, 0]
    assert_counts(
        state,
        ["looks", 7, "a", 2],
        ["looks", 7, "b", 1],
        ["look number", 7, "a", "x", 1],
        ["look number", 7, "a", "y", 2],
        ["look number", 7, "b", "y", 1],
        ["later look", "r1", 2],
        ["later look", "r3", 2],
    )


def test_a_test_is_lent_until_it_is_used_for_a_goal():
    assert_counts(looks.with_loan(holding(), 2, "scores", lent=False))
    lent = looks.with_loan(holding(), 2, "scores", lent=True)
    used = looks.with_loan(lent, 2, "scores", lent=False)
    assert_counts(lent, ["lent", 7, 2, "scores", 1])
    assert looks.is_lent(lent, 2, "scores") and not looks.is_lent(used, 2, "scores")
