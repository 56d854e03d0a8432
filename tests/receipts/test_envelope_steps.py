"""An envelope's check gives up after so many steps, so their count is part of rules 3."""

import pytest

from ruflo_flywheel.receipts.criteria import bounded_envelope
from ruflo_flywheel.receipts.criteria.bounded_envelope import envelope_violation
from ruflo_flywheel.receipts.criteria.patterns import Pattern, UnboundedPattern

DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
NAMES = {f"n{number}": 1 for number in range(41)}


def violation(schema, value):
    return envelope_violation({"properties": {"k": schema}}, {"k": value})


@pytest.mark.parametrize(
    ("schema", "value", "steps"),
    [
        ({"type": "integer"}, 1, 2),
        ({"enum": [*range(41)]}, 1, 4),  # One more for each 20 members.
        ({"type": "string"}, 1, 4),  # One more at each level that an error passes.
        ({"maxLength": 1}, "x" * 2_500, 8),  # And for each 1,000 characters of its message.
        ({"uniqueItems": True}, [*range(41)], 6),  # One more for each 10 items.
        ({"patternProperties": {"^z": False}}, NAMES, 12),  # One more for each 4 names.
    ],
    ids=lambda given: str(given)[:12],
)
def test_a_check_takes_just_so_many_steps(monkeypatch, schema, value, steps):
    answer = violation(schema, value)
    monkeypatch.setattr(bounded_envelope, "MOST_STEPS", steps)
    assert violation(schema, value) == answer
    monkeypatch.setattr(bounded_envelope, "MOST_STEPS", steps - 1)
    assert violation(schema, value).endswith(f"since that takes over {steps - 1} steps")


def steps_of(pattern, *texts):
    spent = []
    compiled = Pattern(pattern, spent.append)
    for text in texts:
        compiled.is_in(text)
    return sum(spent)


def test_a_checks_patterns_share_their_steps_and_each_is_compiled_once(monkeypatch):
    steps = steps_of("^a+", "aa", "ab")
    monkeypatch.setattr(bounded_envelope, "MOST_PATTERN_STEPS", steps)
    assert violation({"items": {"pattern": "^a+"}}, ["aa", "ab"]) is None
    monkeypatch.setattr(bounded_envelope, "MOST_PATTERN_STEPS", steps - 1)
    assert "its patterns take over" in violation({"items": {"pattern": "^a+"}}, ["aa", "ab"])


def test_a_long_text_and_a_wide_range_of_characters_cost_more_steps():
    assert steps_of("a", "b" * 10_000) - steps_of("a", "") == 2 * 2 + 100 + 100
    assert steps_of("[\u0100-\u0500]") - steps_of("[a-b]") == 0x400 // 4
    assert steps_of("[\u0100-\U0010ffff]") - steps_of("[a-b]") == 2**16 // 4


def test_the_patterns_of_names_are_counted_for_additional_properties_too(monkeypatch):
    monkeypatch.setattr(bounded_envelope, "MOST_STEPS", 21)
    schema = {"patternProperties": {"^n": True}, "additionalProperties": False}
    assert "over 21 steps" in violation(schema, NAMES)


@pytest.mark.parametrize("group", ["({})", "(?={})", "(?:{}|bc)", "(?:{})?"])
def test_a_pattern_may_have_50_levels(group):
    pattern = "a"
    for _ in range(50):
        pattern = group.format(pattern)
    assert steps_of(pattern, "a") > 0
    with pytest.raises(UnboundedPattern, match="over 50 levels"):
        steps_of(f"({pattern})")


@pytest.mark.parametrize(
    ("schema", "value", "words"),
    [
        ({"pattern": r"(a)\1"}, "aa", "has a reference to a group"),
        ({"pattern": r"a\z"}, "a", r"has \z"),
        ({"patternProperties": {"^a": {"maximum": 1}}}, {"ab": 2}, "k.ab: 2 is greater"),
        ({"uniqueItems": True}, [[1], [1.0]], "non-unique"),
        ({"additionalProperties": {"maximum": 1}}, {"ab": 2}, "k.ab: 2 is greater"),
        ({"$ref": "#/nowhere"}, 1, "ReferencingError)"),
        ({"allOf": [DRAFT_7]}, 1, "names another draft"),
        ({"allOf": [{"patternProperties": {}}], "unevaluatedProperties": True}, 1, "has both"),
    ],
)
def test_a_violation_says_what_stands_in_the_way(schema, value, words):
    assert words in violation(schema, value)


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"const": DRAFT_7}, DRAFT_7),
        ({"enum": [DRAFT_7], "examples": [DRAFT_7]}, DRAFT_7),
        ({"uniqueItems": True}, [1, True, [1], [True], {"a": 0}, {"a": False}, ["boolean", 1]]),
        ({"uniqueItems": False}, [1, 1]),
        ({"multipleOf": 0.1}, 0.7),
        ({"allOf": [{"$schema": "https://json-schema.org/draft/2020-12/schema"}]}, 1),
    ],
)
def test_values_are_not_taken_for_schemas_or_for_each_other(schema, value):
    assert violation(schema, value) is None
