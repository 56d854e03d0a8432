"""A new envelope checks all that it seems to, and any envelope's check ends."""

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ruflo_flywheel import BadInput, Flywheel
from ruflo_flywheel.evaluation import new_envelopes
from ruflo_flywheel.evaluation.criteria_files import read_criteria
from ruflo_flywheel.receipts.criteria import bounded_envelope, envelope
from ruflo_flywheel.receipts.criteria.bounded_envelope import envelope_violation
from tests.support.refusals import refused

DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}
DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#"}
ORDER = {"reason": "a test", "confirmation": True}


def on_k(**keywords):
    return {"properties": {"k": keywords}}


def criteria(schema):
    return {"goals": [{"metric": "score"}], "envelope": schema}


def doubling():
    levels = {f"d{n}": {"allOf": [{"$ref": f"#/$defs/d{n + 1}"}] * 2} for n in range(31)}
    return {"$ref": "#/$defs/d0", "$defs": levels | {"d31": {"required": ["k"]}}}


IDLE = [
    (on_k(max_length=3), "Write 'maxLength'"),
    (on_k(max=3), "Write 'maximum'"),
    (on_k(max_value=3), "Write 'maximum'"),
    (on_k(maximun=3), "Write 'maximum'"),
    ({"property": {"k": {"maximum": 3}}}, "Write 'properties'"),
    ({"k": {"maximum": 3}}, 'put it under "properties"'),
    ({"required": ["k"], "k": {"max": 3}}, 'put it under "properties"'),
    ({}, "bounds nothing"),
    ({"type": "object", "title": "Limits", "properties": {"k": {}}}, "bounds nothing"),
    ({"$defs": {"unused": {"maximum": 3}}}, "bounds nothing"),
    ({"maximum": 3}, "only for the type number, and this is object"),
    (on_k(type="array", maxLength=3), "properties.k.maxLength would check nothing"),
    (on_k(maximum=3) | {"dependencies": {"k": ["owner"]}}, "belongs to another draft"),
    (on_k(prefixItems=[False]) | DRAFT_7, "belongs to another draft"),
    (on_k(maximum=0, **{"$ref": "#"}) | DRAFT_7, "stands beside $ref"),
    (on_k(maximum=3) | {"then": False}, "needs 'if' beside it"),
    (on_k(**{"$ref": "#/$defs/a"}) | DRAFT_7 | {"$defs": {"a": {"max": 1}}}, "Write 'maximum'"),
    (DRAFT_4 | {"dependencies": {"a": {"maximun": 1}}}, "'maximun' is no keyword"),
    (on_k(**DRAFT_7), "belongs at the top"),
    ({"$schema": "mine"}, "$schema names no"),
    ({"$schema": 4}, "$schema names no"),
    (on_k(type=3), "properties.k.type is wrong"),
    ({"$ref": "#/nowhere"}, "$ref '#/nowhere' is not"),
    (on_k(**{"$dynamicRef": "#nowhere"}), "$dynamicRef '#nowhere' is not"),
    (on_k(pattern="a{99999999999999999999}"), "too large"),
    (on_k(pattern="(" * 2_000 + ")" * 2_000), "too large"),
    (on_k(pattern=r"(a+)\1"), "has a reference to a group"),
    (on_k(pattern="(" * 60 + ")" * 60), "has over 50 levels"),
    (DRAFT_4 | {"patternProperties": {"(": {"maximum": 1}}}, "a pattern is wrong"),
    (doubling(), "past the limit of 250,000 schemas"),
    ({"allOf": [{"required": ["k"]}] * 3_000}, "past the limit of 2,000 objects"),
    ({"patternProperties": {"a": False}, "unevaluatedProperties": False}, "no limit on time"),
]


@pytest.mark.parametrize(("schema", "problem"), IDLE, ids=[problem for _, problem in IDLE])
def test_a_new_envelope_that_would_not_check_is_refused(schema, problem):
    error = refused(BadInput, read_criteria, criteria(schema))
    assert error.code == "invalid_criteria" and problem in error.reason


@pytest.mark.parametrize(
    "schema",
    [
        DRAFT_7 | {"dependencies": {"a": {"required": ["b"]}, "c": ["d"]}},
        DRAFT_4 | on_k(maximum=1, exclusiveMaximum=True),
        {"$defs": {"a": False}, **on_k(**{"$ref": "#/$defs/a"}), "title": "x", "x-note": 1},
        {"additionalProperties": False},
        {"properties": {"max": {"type": ["integer", "null"], "maximum": 1}, "k": {"$ref": "#"}}},
        on_k(pattern=r"^([0-9a-f]{8}-){3}[({]{64}$"),
        {"if": {"required": ["a"]}, "then": {"required": ["b"]}},
    ],
)
def test_a_sound_envelope_is_taken_in_silence(caplog, schema):
    assert read_criteria(criteria(schema)).envelope == schema and not caplog.text


def test_any_other_unknown_keyword_gets_a_warning(caplog):
    read_criteria(criteria(on_k(type="string", format="email", owner="search team")))
    assert "properties.k.owner checks nothing" in caplog.text and "k.format" in caplog.text


def test_a_decimal_is_a_multiple_as_it_is_written_but_rules_2_stay_as_they_were():
    tenths = on_k(multipleOf=0.1)
    flywheel = Flywheel.create(".", policy={"k": 0.7}, criteria=criteria(tenths))
    assert flywheel.promote(flywheel.evaluate({"k": 0.3}, scores=[(n, 0, 1) for n in range(40)]))
    assert flywheel.rollback(0, **ORDER) and flywheel.audit().findings == ()
    assert "not a multiple" in envelope_violation(tenths, {"k": 0.75})
    assert "not a multiple" in envelope.envelope_violation(tenths, {"k": 0.7})


def test_a_stored_envelope_that_would_never_end_refuses_a_rollback(monkeypatch):
    monkeypatch.setattr(new_envelopes, "envelope_problem", lambda *_: None)
    monkeypatch.setattr(bounded_envelope, "MOST_STEPS", 1_000)
    flywheel = Flywheel.create(".", policy={"k": 1}, goal="score")
    assert flywheel.promote(flywheel.evaluate({"k": 2}, scores=[(n, 0, 1) for n in range(40)]))
    assert flywheel.reconfigure(criteria=criteria(doubling()), **ORDER)
    assert "takes over 1,000 steps" in flywheel.rollback(0, **ORDER).reason


@pytest.mark.parametrize("pattern", [r"^(\w+\s?)*$", r"^(a|a|\s)*$"])
def test_a_pattern_that_backtracks_for_ever_is_never_left_to_the_library(pattern):
    sentence = "aaaaaaa " * 8 + "!"
    assert envelope_violation(on_k(pattern=pattern), {"k": sentence})
    by_name = {"additionalProperties": False, "patternProperties": {pattern: True}}
    assert envelope_violation(by_name, {sentence: 1})
    assert envelope_violation(
        DRAFT_7 | {"pattern": pattern} | on_k(**{"$ref": "#"}), {"k": sentence}
    )
    # Only an envelope that an earlier release stored can be like these.
    nested = DRAFT_7 | on_k(pattern=pattern, **DRAFT_7)
    assert "does not match" in envelope_violation(nested, {"k": sentence})
    assert "another draft" in envelope_violation(on_k(pattern=pattern, **DRAFT_7), {"k": sentence})
    unevaluated = {"unevaluatedProperties": False, "patternProperties": {pattern: True}}
    assert "has both" in envelope_violation(unevaluated, {sentence: 1})


@pytest.mark.parametrize("frames_above", [0, 100])
@pytest.mark.parametrize("link", [lambda ref: {"allOf": [ref]}, lambda ref: {"oneOf": [True, ref]}])
def test_how_deep_a_check_may_go_does_not_depend_on_the_stack(link, frames_above):
    def check(links, frames):
        if frames:
            return check(links, frames - 1)
        chain = {f"d{n}": link({"$ref": f"#/$defs/d{n + 1}"}) for n in range(links)}
        schema = {"$ref": "#/$defs/d0", "$defs": chain | {f"d{links}": {"type": "object"}}}
        return envelope_violation(schema, {})

    assert check(74, frames_above) is None
    assert "over 150 keywords" in check(75, frames_above)


def test_keywords_side_by_side_are_no_depth():
    either = {"items": {"not": {"type": "string", "enum": ["a"]}, "anyOf": [{"const": 0}, True]}}
    assert envelope_violation(on_k(**either), {"k": [1] * 200}) is None


def test_unique_items_are_not_compared_in_pairs(monkeypatch):
    monkeypatch.setattr(jsonschema._utils, "equal", None)
    items = [{"n": n} for n in range(1_500)]
    assert envelope_violation(on_k(uniqueItems=True), {"k": items}) is None
    assert "non-unique" in envelope_violation(on_k(uniqueItems=True), {"k": [*items, {"n": 7.0}]})


VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, 4, True, None, "a", "ab"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("abk"), inner),
    max_leaves=4,
)
NAMES = {"patternProperties": {"^a": {"type": "string"}}, "properties": {"k": True}}


@given(VALUES)
@pytest.mark.parametrize(
    "schema",
    [
        {"uniqueItems": True},
        {"multipleOf": 2},
        {"pattern": "b$"},
        NAMES | {"additionalProperties": False},
    ],
    ids=lambda schema: next(iter(schema)),
)
def test_our_keywords_agree_with_the_librarys(schema, value):
    is_inside = jsonschema.Draft202012Validator(schema).is_valid(value)
    assert (envelope_violation(on_k(**schema), {"k": value}) is None) == is_inside
