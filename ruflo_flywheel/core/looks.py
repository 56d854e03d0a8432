"""Counting the looks at one candidate, and the tests that a maintenance change may get back.

A **pairing** is a baseline and a candidate. Each new evidence about it in one period is a **look**,
and identical evidence is the same look. `state.counters` holds, under the ID of one of these lists:

    ["looks", period, pairing]                     how many looks it has had
    ["look number", period, pairing, evidence ID]  which of them some evidence was
    ["later look", receipt ID]                     which a receipt is, unless it is the first
    ["lent", period, budget, evidence ID]          1 while only maintenance changes have used a test
"""

from msgspec.structs import replace

from ..common.canonical import content_id
from ..receipts.criteria.receipt import CriteriaPayload
from .state import State, counter_key


def pairing_of(receipt: CriteriaPayload) -> str:
    """Return the ID of a receipt's baseline and candidate."""
    return content_id([receipt.baseline_policy_id, receipt.candidate_id])


def looks_at(state: State, pairing: str) -> int:
    """Return how many looks a pairing has had in this period."""
    return state.counters.get(_count_key(state, pairing)) or 0


def look_of(state: State, receipt_id: str) -> int:
    """Return which look at its candidate a receipt is. One from before they were counted is 1."""
    return state.counters.get(later_look_key(receipt_id)) or 1


def recorded_look(state: State, pairing: str, evidence_id: str) -> int | None:
    """Return which look some evidence was in this period, or None if it is new."""
    return state.counters.get(_number_key(state, pairing, evidence_id))


def with_look_at(state: State, pairing: str, evidence_id: str, receipt_id: str) -> State:
    """Return the state in which a receipt is the look that its evidence was, or else the next."""
    counters, look = state.counters, recorded_look(state, pairing, evidence_id)
    if look is None:
        look = looks_at(state, pairing) + 1
        counters = counters.put(_count_key(state, pairing), look)
        counters = counters.put(_number_key(state, pairing, evidence_id), look)
    if look > 1:
        counters = counters.put(later_look_key(receipt_id), look)
    return replace(state, counters=counters)


def is_lent(state: State, budget: int, evidence_id: str) -> bool:
    """Say whether the test that some evidence spent has never been used to judge a goal."""
    return bool(state.counters.get(_lent_key(state, budget, evidence_id)))


def with_loan(state: State, budget: int, evidence_id: str, *, lent: bool) -> State:
    """Return the state in which the test that some evidence spent is only lent, or is not."""
    if lent == is_lent(state, budget, evidence_id):
        return state
    key = _lent_key(state, budget, evidence_id)
    return replace(state, counters=state.counters.put(key, int(lent)))


def later_look_key(receipt_id: str) -> str:
    """Return the key of the counter that says which look a receipt is."""
    return counter_key("later look", receipt_id)


def _count_key(state: State, pairing: str) -> str:
    return counter_key("looks", state.evidence.number, pairing)


def _number_key(state: State, pairing: str, evidence_id: str) -> str:
    return counter_key("look number", state.evidence.number, pairing, evidence_id)


def _lent_key(state: State, budget: int, evidence_id: str) -> str:
    return counter_key("lent", state.evidence.number, budget, evidence_id)
