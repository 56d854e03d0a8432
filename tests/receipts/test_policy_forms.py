"""The forms of a policy in ruflo's receipt, and the IDs that can name it."""

import msgspec
import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel import BadInput, limits
from ruflo_flywheel.common.canonical import MAX_INTEGER, content_id
from ruflo_flywheel.common.exact import exact_id
from ruflo_flywheel.receipts.exact_policy import (
    EXACT_POLICY,
    candidate_of,
    default_corpus_version,
    encode_policy,
    is_named_by,
)
from ruflo_flywheel.receipts.ruflo.model import Receipt
from ruflo_flywheel.receipts.ruflo.policy import DECIMAL_PATHS, check_size, served_params
from tests.support.journals import OTHER_ID
from tests.support.refusals import refused

SOUND = msgspec.json.decode(simulated().create().receipt(), type=Receipt).payload


def carrying(signed, verification, **members):
    evidence = replace(SOUND.evidence, verification=verification)
    given = {"candidate_policy": signed, "candidate_id": content_id(signed), "evidence": evidence}
    return replace(SOUND, **given | members)


@pytest.mark.parametrize(
    ("number", "signed", "is_listed"),
    [
        (3, 3, False),
        (3.0, 3, False),
        (0.0, 0, False),
        (0.1 + 0.2, "0.3", True),
        (1e-13, "0.0000000000001", True),
        (1.234567891e-6, "0.000001234567891", True),
        (MAX_INTEGER, MAX_INTEGER, False),
        (MAX_INTEGER + 1, str(MAX_INTEGER + 1), False),
        (1e20, "100000000000000000000", False),
    ],
)
def test_a_number_is_rounded_only_where_that_hardly_changes_it(number, signed, is_listed):
    found = encode_policy({"k": [number]}, "new.json")
    assert repr((found.signed, found.params)) == repr(({"k": [signed]}, {"k": [number]}))
    assert found.decimal_paths == [["k", 0]] * is_listed


@pytest.mark.parametrize(
    ("limit", "size", "policy", "what"),
    [
        ("INPUT_BYTES", 12, {"key": [0.5, 1.5]}, "bytes of paths"),
        ("POLICY_BYTES", 9, {"k": "a"}, "bytes for a policy"),
        ("POLICY_BYTES", 11, {"k": 0.5}, "bytes for a policy"),  # Its signed form has quotes.
    ],
)
def test_a_policy_may_be_just_as_large_as_each_limit(monkeypatch, limit, size, policy, what):
    monkeypatch.setattr(limits, limit, size)
    assert encode_policy(policy, "new.json").params == policy
    monkeypatch.setattr(limits, limit, size - 1)
    reason = refused(BadInput, encode_policy, policy, "new.json").reason
    assert "new.json" in reason and what in reason


def test_a_policy_that_is_no_json_is_refused_for_that_and_not_for_its_size():
    endless = {}
    endless["k"] = endless
    for policy in ({"k": object()}, {"k": "\ud800"}, endless):
        check_size(policy, "new.json")
        assert "new.json" in refused(BadInput, encode_policy, policy, "new.json").reason


@pytest.mark.parametrize(
    ("text", "served"),
    [
        ('{"k":0.5}', {"k": 0.5}),
        ('{"k":0.6}', None),
        ('{"k": 0.5}', None),
        ("[0.5]", None),
        ("{", None),
        ('{"k":"\ud800"}', None),
        pytest.param('{"k":' * 100_000, None, id="deep"),
        (5, None),
    ],
    ids=ascii,
)
def test_an_exact_policy_is_served_only_if_it_is_the_one_that_was_signed(text, served):
    assert candidate_of(carrying({"k": "0.5"}, {EXACT_POLICY: text})) == served


def test_with_no_exact_policy_the_signed_one_is_served_if_the_id_names_it():
    assert candidate_of(carrying({"k": 1}, {})) == {"k": 1}
    assert candidate_of(carrying({"k": 1}, {}, candidate_id=OTHER_ID)) is None


def test_only_decimal_strings_become_numbers_and_the_receipt_keeps_its_own():
    signed = {"a": "0.5", "b": "text", "c": 2, "d": str(MAX_INTEGER), "e": str(2**60)}
    numbers = carrying(signed, {}, policy_schema_version="ruflo.retrieval-policy/v1")
    assert served_params(numbers) == signed | {"a": 0.5, "d": MAX_INTEGER}
    listed = carrying({"k": ["0.5", "1.5"]}, {DECIMAL_PATHS: [["k", 0]]})
    assert served_params(listed) == {"k": [0.5, "1.5"]}
    assert listed.candidate_policy == {"k": ["0.5", "1.5"]}


def test_a_policy_is_named_by_each_of_its_forms_and_by_no_other_id():
    params = {"z": 1e-13, "n": 2, "a": "text"}
    forms = [params, params | {"z": "0"}, params | {"z": "0.0000000000001"}]
    assert all(is_named_by(ref, params) for ref in [exact_id(params), *map(content_id, forms)])
    assert not is_named_by(OTHER_ID, params) and not is_named_by(OTHER_ID, {"k": 2**60})


@pytest.mark.parametrize(("count", "is_named"), [(8, True), (9, False)])
def test_whole_numbers_may_have_been_written_as_strings_if_they_are_few(count, is_named):
    params = {f"k{number}": number for number in range(count)}
    assert is_named_by(content_id(params | {"k7": "7"}), params) is is_named


def test_tasks_with_no_name_are_named_by_their_count_and_their_hash():
    assert default_corpus_version(40, OTHER_ID).startswith("tasks-40-abab")


def test_a_policys_size_is_checked_before_it_is_copied(monkeypatch):
    monkeypatch.setattr(limits, "POLICY_BYTES", 8)
    reason = refused(BadInput, check_size, {"k": "a"}, "new.json").reason
    assert "new.json" in reason and "bytes for a policy" in reason
