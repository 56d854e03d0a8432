"""Which changes of the criteria, or of an envelope, may let a candidate pass that could not."""

import pytest
from msgspec.structs import replace

from ruflo_flywheel.receipts.criteria.model import Criteria, Goal, Guardrail
from ruflo_flywheel.receipts.criteria.strictness import (
    envelope_is_looser,
    looser_members,
    lost_guardrails,
)

GOAL, RAIL = Goal("score", "higher"), Guardrail("cost", "lower", 0.1)
RULES = Criteria(0.05, (GOAL,), (RAIL,))


@pytest.mark.parametrize(
    ("member", "strict", "loose"),
    [
        ("false_promotion_rate", 0.01, 0.05),
        ("goals", (replace(GOAL, min_gain=0.1),), (GOAL,)),
        ("guardrails", (RAIL,), ()),
        ("required_gates", ("safety", "style"), ("safety",)),
        ("min_tasks", 31, 30),
        ("approvals", 1, 0),
        ("expires_in_s", 60, 61),
        ("expires_in_s", 60, None),
        ("allow_maintenance", False, True),
        ("allow_waivers", False, True),
    ],
)
def test_the_member_that_was_loosened_is_named(member, strict, loose):
    strict, loose = replace(RULES, **{member: strict}), replace(RULES, **{member: loose})
    assert looser_members(strict, loose) == {member}
    assert looser_members(loose, strict) == looser_members(strict, strict) == set()


def test_adding_a_goal_and_dropping_one_are_both_looser():
    two = replace(RULES, goals=(GOAL, Goal("style", "higher")))
    assert looser_members(RULES, two) == looser_members(two, RULES) == {"goals"}


@pytest.mark.parametrize(
    ("was", "now", "is_lost"),
    [
        ({}, {"per": "lang", "slices": "veto"}, False),
        ({"per": "lang"}, {}, True),
        ({"per": "lang"}, {"per": "lang"}, False),
        ({"per": "lang"}, {"per": "topic"}, True),
        ({"per": "lang"}, {"per": "lang", "min_slice_size": 2}, True),
        ({"per": "lang", "min_slice_size": 5}, {"per": "lang", "min_slice_size": 6}, True),
        ({"per": "lang", "min_slice_size": 5}, {"per": "lang", "min_slice_size": 5}, False),
        ({"per": "lang", "min_slice_size": 5}, {"per": "lang"}, False),
        ({"per": "lang"}, {"per": "lang", "slices": "veto"}, True),
        ({"per": "lang", "slices": "veto"}, {"per": "lang"}, False),
        ({"per": "lang", "slices": "veto"}, {"per": "lang", "slices": "veto"}, False),
        ({}, {"metric": "price"}, True),
        ({"over": 1}, {"over": 2}, True),
        ({"over": 1, "range": (0, 9)}, {"over": 1, "range": (0, 2)}, False),
        ({"range": (0, 9)}, {"range": (0, 8)}, True),
        ({"range": (0, 9)}, {"range": (1, 9)}, True),
        ({"range": (0, 9)}, {"range": (-1, 10)}, False),
        ({"range": (0, 9)}, {}, True),
        ({}, {"range": (0, 0.5)}, False),
        ({}, {"range": (0.5, 9)}, True),
    ],
)
def test_a_guardrail_is_lost_unless_a_new_one_asks_as_much(was, now, is_lost):
    was, now = replace(RAIL, **was), replace(RAIL, **now)
    old, new = replace(RULES, guardrails=(was,)), replace(RULES, guardrails=(now,))
    assert lost_guardrails(old, new) == (was,) * is_lost


BOUND = {"maximum": 1}
A, A_AND_B = {"properties": {"a": BOUND}}, {"properties": {"a": BOUND, "b": BOUND}}


@pytest.mark.parametrize(
    ("strict", "loose"),
    [
        (BOUND, None),
        (BOUND, True),
        (BOUND, {}),
        (False, BOUND),
        (A_AND_B, A),
        (A | BOUND, BOUND),
        (A, {"properties": {"a": {"maximum": 2}}}),
        ({"additionalProperties": BOUND}, {"additionalProperties": {"maximum": 2}}),
        ({"additionalProperties": False}, {"additionalProperties": True}),
    ],
)
def test_an_envelope_that_admits_more_is_looser_and_its_reverse_is_not(strict, loose):
    assert envelope_is_looser(strict, loose) and not envelope_is_looser(loose, strict)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"pattern": "a"}, {"pattern": "b"}),
        ({"const": 1}, {"const": 2}),
        ({"multipleOf": 4}, {"multipleOf": 2}),
        ({"type": ["string"]}, {"type": ["number"]}),
        (BOUND, BOUND | {"$ref": "#/$defs/a"}),
        ({"items": [BOUND]}, {"items": BOUND}),
    ],
)
def test_envelopes_that_cannot_be_compared_are_each_looser(old, new):
    assert envelope_is_looser(old, new) and envelope_is_looser(new, old)


@pytest.mark.parametrize("keyword", ["additionalProperties", "unevaluatedProperties"])
def test_only_a_new_name_loosens_a_closed_envelope(keyword):
    closed = {keyword: False}
    assert envelope_is_looser(closed | A, closed | A_AND_B)
    assert envelope_is_looser(closed, closed | A)
    assert not envelope_is_looser(closed | A, closed | {"properties": {"a": {"maximum": 0}}})


def test_notes_and_bounds_that_stay_loosen_nothing():
    bounds = BOUND | {"pattern": "a", "enum": [1], "items": [BOUND]}
    assert not envelope_is_looser(bounds | {"title": "Old"}, bounds | {"title": "New"})


@pytest.mark.parametrize(
    ("rest", "keyword"),
    [("unevaluatedProperties", "additionalProperties"), ("unevaluatedItems", "items")],
)
def test_a_keyword_that_leaves_nothing_unevaluated_opens_a_closed_envelope(rest, keyword):
    assert envelope_is_looser({rest: False}, {rest: False, keyword: True})
    assert not envelope_is_looser(BOUND, BOUND | {keyword: BOUND})
