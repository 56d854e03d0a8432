"""Counting the tests that are spent against each champion. Before rules 3, only with criteria.

A **budget** is one count. The first champion draws on budget 0. A promotion on a goal opens a new
one, numbered by its epoch. Any other, such as a maintenance change or a hotfix, shares its
predecessor's. A policy that has had a budget never comes back with a lower count.

The champion's budget is `state.budget`, and its count is `state.evidence.tests`. `state.counters`
holds the rest, under the content ID of one of these lists:

    ["budget", policy ID]                      the budget that a champion draws on
    ["tests", period, budget]                  the count of a budget, while it is not the champion's
    ["look", period, budget, evidence ID]      the number of the test that some evidence spent
    ["early", period, policy ID]               the looks against a policy before it had a budget
    ["lost", period]                           the least count of a budget from before a repair

An evidence reset begins a new period, and so leaves every count and look behind.
"""

from msgspec.structs import replace

from .state import State, counter_key


def own_budget(state: State, policy_id: str | None) -> int | None:
    """Return a policy's budget, or None if it has not been the champion since there were any."""
    return state.counters.get(counter_key("budget", policy_id))


def budget_of(state: State, policy_id: str | None) -> int:
    """Return the budget that a look against this policy is charged to.

    A policy with none may be the champion in another spelling, so the champion pays.
    """
    own = own_budget(state, policy_id)
    return state.budget if own is None else own


def budget_on_promotion(state: State, policy_id: str, epoch: int, *, maintenance: bool) -> int:
    """Return the budget that a policy draws on once it is promoted as `epoch`."""
    own = own_budget(state, policy_id)
    if not maintenance:
        return epoch if own is None else own
    if own is not None and tests_spent(state, own) > state.evidence.tests:
        return own
    return state.budget


def budget_on_rollback(state: State, policy_id: str) -> int:
    """Return the budget that an earlier champion resumes. Those from before budgets share one."""
    return own_budget(state, policy_id) or 0


def tests_spent(state: State, budget: int) -> int:
    """Return how many tests a budget has spent in this period."""
    if budget == state.budget:
        return state.evidence.tests
    count = state.counters.get(_tests_key(state, budget)) or 0
    return max(count, _least_count(state)) if budget < state.repaired_epoch else count


def spent_index(state: State, budget: int, evidence_id: str) -> int | None:
    """Return the number of the test that some evidence has spent, or None if it is new."""
    return state.counters.get(_look_key(state, budget, evidence_id)) or None


def index_for(state: State, budget: int, evidence_id: str) -> int:
    """Return the number of the test that some evidence has spent, or would spend now."""
    return spent_index(state, budget, evidence_id) or tests_spent(state, budget) + 1


def with_look(state: State, budget: int, evidence_id: str, test_index: int) -> State:
    """Return the state in which some evidence has spent this test."""
    counters = state.counters.put(_look_key(state, budget, evidence_id), test_index)
    count = max(test_index, tests_spent(state, budget))
    if budget == state.budget:
        return replace(state, counters=counters, evidence=replace(state.evidence, tests=count))
    return replace(state, counters=counters.put(_tests_key(state, budget), count))


def without_look(state: State, evidence_id: str) -> State:
    """Return the state in which the champion has one test back, and this evidence is new again."""
    counters = state.counters.put(_look_key(state, state.budget, evidence_id), 0)
    evidence = replace(state.evidence, tests=state.evidence.tests - 1)
    return replace(state, counters=counters, evidence=evidence)


def with_early_look(state: State, policy_id: str) -> State:
    """Return the state in which a policy owes one more test, should it become the champion."""
    key = _early_key(state, policy_id)
    return replace(state, counters=state.counters.put(key, (state.counters.get(key) or 0) + 1))


def with_budget(state: State, budget: int) -> State:
    """Return the state in which the champion draws on this budget, and the last one is put by."""
    counters = state.counters.put(counter_key("budget", state.policy_id), budget)
    early_looks = state.counters.get(_early_key(state, state.policy_id)) or 0
    return replace(
        state,
        budget=budget,
        counters=counters.put(_tests_key(state, state.budget), state.evidence.tests),
        evidence=replace(state.evidence, tests=max(tests_spent(state, budget), early_looks)),
    )


def with_loss(state: State) -> State:
    """Return the state in which every earlier budget has spent as much as a repair's champion.

    The looks that were lost may have been against any champion, such as one after a lost rollback.
    """
    least = max(state.evidence.tests, _least_count(state))
    return replace(state, counters=state.counters.put(_lost_key(state), least))


def _least_count(state: State) -> int:
    return state.counters.get(_lost_key(state)) or 0


def _early_key(state: State, policy_id: str | None) -> str:
    return counter_key("early", state.evidence.number, policy_id)


def _lost_key(state: State) -> str:
    return counter_key("lost", state.evidence.number)


def _tests_key(state: State, budget: int) -> str:
    return counter_key("tests", state.evidence.number, budget)


def _look_key(state: State, budget: int, evidence_id: str) -> str:
    return counter_key("look", state.evidence.number, budget, evidence_id)
