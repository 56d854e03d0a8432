"""What is served is what was evaluated: from each kind of file, and for any JSON object."""

import json
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from faultsuite.selftest.stage.fixtures import key, scores
from faultsuite.selftest.stage.world import ORDER, POINTER, simulated
from ruflo_flywheel import BadInput, EvaluationInput, Flywheel, read_policy, read_served_policy
from ruflo_flywheel.common.ed25519 import public_pem
from tests.support import DATA, second_reader
from tests.support.commands import WHY
from tests.support.published_ruflo import needs_ruflo, ruflo
from tests.support.refusals import refused

POLICIES = DATA / "policies"
PROMPT = "# Grader\r\n\nThink first — then grade {{ answer }}.  \n\n\tNo last newline"
PAIRS = [
    ("tuned-rate.json", "whole-float.json"),
    ("order-champion.json", "order-candidate.json"),
    ("whole-float.json", "tuned-rate.json"),
    ("whole-float.json", "long-seed.json"),
    ("long-seed.json", "prompt.md"),
]


def file_of(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


def as_written(name):
    return repr({"text": PROMPT} if name == "prompt.md" else json.loads(Path(name).read_text()))


@pytest.fixture
def evaluate(cli, tmp_path):
    shutil.copytree(POLICIES, tmp_path, dirs_exist_ok=True)
    file_of("prompt.md", PROMPT)
    file_of("scores.csv", "id,baseline,candidate\n" + "".join(f"t{n},1,2\n" for n in range(20)))
    cli("keygen", "signer.pem")

    def run(champion, candidate):
        assert (
            cli("init", "--rule=ruflo", "--policy", champion, "--trust", "signer.pem.pub").code == 0
        )
        signed = "--scores", "scores.csv", "--private-key", "signer.pem", "--json"
        return cli("evaluate", "--candidate", candidate, *signed).json

    return run


@pytest.mark.parametrize(("champion", "candidate"), PAIRS)
def test_a_file_comes_back_as_it_went_in(cli, evaluate, champion, candidate):
    receipt_id = evaluate(champion, candidate)["receiptId"]
    assert repr(read_served_policy(".").params) == as_written(champion)
    assert cli("promote", receipt_id, "--confirm").code == 0
    assert repr(read_served_policy(".").params) == as_written(candidate)
    assert cli("diff", 0, 1, "--json").json["changes"]
    for epoch, name in enumerate((champion, candidate)):
        assert cli("rollback", "--to-epoch", epoch, *WHY).code == 0
        assert repr(read_served_policy(".").params) == as_written(name)
    assert cli("audit", "--json").json["verdict"] == "valid"
    assert repr(second_reader.read(Path.cwd())["params"]) == as_written(candidate)


@needs_ruflo
@pytest.mark.parametrize(("champion", "candidate"), PAIRS)
def test_ruflo_verifies_the_receipt(evaluate, champion, candidate):
    receipt = evaluate(champion, candidate)["receipt"]
    [verdict] = ruflo(["verifyFlywheelReceipt", receipt, {Path("signer.pem.pub").read_text()}])
    assert (verdict["valid"], verdict["errors"]) == (True, [])


leaves = (
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**64 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text()
    | st.sampled_from(["1.5", "1", 1.0, -0.0, 5e-324, 1e16, 2**53, 5.0000000000001])
)
values = st.recursive(leaves, lambda v: st.lists(v) | st.dictionaries(st.text(), v), max_leaves=8)
objects = st.dictionaries(st.text(), values, max_size=4)


@settings(max_examples=60)
@pytest.mark.slow
@given(objects, objects)
@example({"k": 1}, {"k": 1.0})
@example({"k": 0.0}, {"k": -0.0})
@example({"\U0001f600": 2**63, "\uffff": 1e21}, {"b": 1e-300, "a": 1.7976931348623157e308})
def test_any_json_object_is_scored_served_and_rolled_back_exactly(champion, candidate):
    assume(repr(champion) != repr(candidate))
    world, seen = simulated().create(policy=champion), set()
    pin = public_pem(key("ledger").key_id)

    def scorer(policy, task):
        seen.add(repr(policy))
        return 1 + (repr(policy) == repr(candidate))

    def served():
        return repr(read_served_policy(world.root, ledger_public_key=pin, host=world.host).params)

    how = {"tasks": [{"id": n} for n in range(9)], "scorer": scorer, "concurrency": 1}
    receipt = world.flywheel.evaluate_flywheel_candidate(
        EvaluationInput(
            candidate=candidate, private_key=key("signer").to_pem(), iterations=100, **how
        )
    )
    assert seen == {repr(champion), repr(candidate)} and served() == repr(champion)
    assert world.promote(receipt.receipt_id).success and served() == repr(candidate)
    assert world.flywheel.diff(0, 1)
    assert world.flywheel.rollback(0, **ORDER).code == "done" and served() == repr(champion)
    assert world.open().audit().findings == ()


@pytest.mark.parametrize("epoch", [0, 1])
def test_a_rollback_among_policies_of_one_id_survives_export_and_import(epoch):
    policies = [{"a": 1.0, "b": 2}, {"b": 2, "a": 1}, {"a": 1, "b": 2}]
    world = simulated().create(policy=policies[0])
    for candidate in policies[1:]:
        world.advance(1, candidate=candidate)
    assert world.flywheel.rollback(epoch, **ORDER).code == "done"
    world.flywheel.export_ruflo("/exported")
    imported = Flywheel.import_ruflo("/exported", **world.options)
    assert repr(imported.status().params) == repr(policies[epoch]) and imported.audit().valid


def test_a_baseline_in_another_order_is_not_the_champion():
    world = simulated().create(policy={"a": 1, "b": 2})
    for baseline, code in (({"b": 2, "a": 1}, "stale_baseline"), ({"a": 1, "b": 2}, "eligible")):
        given = EvaluationInput(
            candidate={}, baseline=baseline, scores=scores(20), private_key=key("signer").to_pem()
        )
        assert world.flywheel.evaluate_flywheel_candidate(given).code == code


YAML = "z: no\nrate: 1e-5\non: 2030-01-31\nid: 1_000\nmode: 017\nk: 1.0\nx: &a [=, 0x1f]\ny: *a\n"
FROM_YAML = {"z": "no", "rate": 1e-5, "on": "2030-01-31", "id": "1_000", "mode": 17, "k": 1.0}


@pytest.mark.parametrize(
    ("name", "text", "params"),
    [
        ("p.YAML", YAML, FROM_YAML | {"x": ["=", 31], "y": ["=", 31]}),
        ("p.yml", "\ufeff{b: 1, a: 2}\r\n", {"b": 1, "a": 2}),
        ("p.toml", 'z = 1.0\n[a]\nb = "c"\n', {"z": 1.0, "a": {"b": "c"}}),
        ("p.j2", "{{ question }}\n", {"text": "{{ question }}\n"}),
        ("p.prompt", "[1]", {"text": "[1]"}),
        ("p.txt", ' {"k": 5.0}', {"k": 5.0}),
        ("p.toml", '{"k": 5}', {"k": 5}),
        ("policy", '{"k": 5}', {"k": 5}),
    ],
)
def test_each_kind_of_file(name, text, params):
    assert repr(read_policy(file_of(name, text))) == repr(params)


def test_a_folder_is_its_visible_files_in_order():
    for name in ("p/b.md", "p/a/z.json", "p/a.txt", "p/.env", "p/.git/config", "else/c.md"):
        file_of(name, "{}")
    os.symlink("../else", "p/linked")
    assert list(read_policy("p").items()) == [
        (name, "{}") for name in ("a.txt", "a/z.json", "b.md", "linked/c.md")
    ]
    os.symlink("..", "p/a/loop")
    refused(BadInput, read_policy, "p")


def test_a_pointer_stands_for_its_policy(world):
    assert read_policy(file_of("ours", world.get(POINTER).decode())) == {"weight": 0.5}
    theirs = DATA / "stores" / "3.42.5" / ".claude-flow" / "harness-active-policy.json"
    assert {type(value) for value in read_policy(theirs).values()} <= {int, float}


LAUGHS = "a0: &a0 [ha, ha]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40))


@pytest.mark.parametrize(
    ("name", "text", "code", "named"),
    [
        ("p.yaml", "a: 1\nb: [\n", "invalid_policy", "line 3"),
        ("p.yaml", "a: 1\na: 2\n", "invalid_policy", "line 2"),
        ("p.yaml", "a: 1\n---\nb: 2\n", "invalid_policy", "another document"),
        ("p.yaml", "a: !!python/name:os.system\n", "invalid_policy", "line 1"),
        ("p.yaml", "a: !!int x\n", "invalid_policy", "not YAML"),
        ("p.yaml", 'a: "\\UFFFFFFFF"\n', "invalid_policy", "not YAML"),
        ("p.yaml", "a: .inf\n", "invalid_value", "a is inf"),
        ("p.yaml", "1: a\n", "invalid_value", "the key 1"),
        ("p.yaml", "- a\n", "invalid_policy", "object"),
        ("p.yaml", "a: &a [*a]\n", "limit_exceeded", "p.yaml"),
        pytest.param("p.yaml", LAUGHS, "limit_exceeded", "1,048,576", id="aliases"),
        ("p.toml", "a = \n", "invalid_policy", "line 1"),
        ("p.toml", "since = 2030-01-31\n", "invalid_value", "since is"),
        ("p.txt", '{"a": 1, "a": 2}', "repeated_key", "'a'"),
        ("p.md", " \n", "empty_file", "p.md"),
        ("p.ini", "a = 1", "invalid_json", "line 1"),
    ],
)
def test_a_file_that_is_no_policy_is_refused_with_the_place(name, text, code, named):
    error = refused(BadInput, read_policy, file_of(name, text))
    assert error.code == code and named in error.reason


def test_diff_shows_a_prompt_line_by_line_and_a_change_of_order(cli, project):
    lines = [f"rule {n}" for n in range(1, 9)]
    project.advance(1, candidate={"a": 1, "b": 1, "text": "\n".join(lines)})
    lines[5] = "rule \x1b[2Jsix"
    project.advance(2, candidate={"b": 1.0, "a": 1, "text": "\n".join(lines)})
    assert cli("diff", 1, 2).out.splitlines() == [
        "~ b: 1 -> 1.0",
        "~ text:",
        "    @ line 4",
        "    rule 4",
        "    rule 5",
        "  - rule 6",
        "  + rule \\x1b[2Jsix",
        "    rule 7",
        "    rule 8",
        '~ the policy: keys in another order, ["a", "b", "text"] -> ["b", "a", "text"]',
    ]
