"""The short way through the API: create, evaluate, promote and roll back, with no key named."""

import logging
import pickle

import pytest

import ruflo_flywheel as rf
from faultsuite.selftest.stage.world import ORDER, WITNESS
from tests.support.refusals import refused

TASKS = [{"id": n, "question": f"q{n}", "needs": n % 5} for n in range(40)]
GUARDED = {
    "goals": [{"metric": "score", "min_gain": "1%"}],
    "guardrails": [{"metric": "score", "max_loss": 0.1}],
    "envelope": {"properties": {"skill": {"maximum": 9}}},
    "expires_in": "2h",
}


def score(policy, task):
    return policy["skill"] > task["needs"]


def made(**options):
    return rf.Flywheel.create("app", **{"policy": {"skill": 1}, "goal": "accuracy"} | options)


def evaluated(flywheel, skill, **options):
    return flywheel.evaluate({"skill": skill}, tasks=TASKS, scorer=score, **options)


def test_the_main_job_runs_twice_with_no_key_named():
    for epoch in (1, 3):
        flywheel = made(exist_ok=True)
        result = evaluated(flywheel, 5)
        assert result and flywheel.promote(result).serving_epoch == epoch
        assert flywheel.served().params == {"skill": 5}
        assert flywheel.rollback(reason="answers got too long", confirmation=True)
        assert flywheel.served().params == {"skill": 1}
    assert flywheel.audit()


def test_the_signer_lies_apart_from_the_ledger_key(tmp_path):
    keys = made().keys()
    [signer] = (tmp_path / "config" / "ruflo-flywheel" / "signers").glob("*.pem")
    assert keys.signer_key_file == str(signer) and signer.stat().st_mode & 0o077 == 0
    assert keys.trust.trusted_keys == (f"ed25519:{signer.stem}",) != (keys.ledger_key,)


@pytest.mark.parametrize(
    "options",
    [
        {"policy": None},
        {"trust": ["ed25519:" + "ab" * 32]},
        {"goal": (), "criteria": {"goals": [{"metric": "score"}], "approvals": 1}},
    ],
)
def test_no_signer_is_made_where_trust_is_someones_choice(options, tmp_path):
    assert made(**options).keys().signer_key_file is None
    assert not (tmp_path / "config" / "ruflo-flywheel" / "signers").exists()


def test_a_key_that_is_given_wins_and_signing_can_be_left_out():
    flywheel = made()
    rf.make_key_pair("other.pem")
    assert evaluated(flywheel, 5, private_key="other.pem").code == "untrusted_signer"
    assert evaluated(flywheel, 6, sign=False).code == "unsigned"


def test_an_existing_store_is_taken_only_if_it_judges_as_asked():
    made()
    again = refused(rf.BadInput, made)
    assert again.code == "store_exists" and "Flywheel.open" in again.reason
    for other in ({"goal": "accuracy:lower"}, {"goal": (), "criteria": GUARDED}):
        assert "other goals" in refused(rf.BadInput, made, exist_ok=True, **other).reason
    assert made(exist_ok=True, goal=(), policy={"skill": 7}).served().params == {"skill": 1}


def test_a_rejection_is_false_logged_once_and_can_be_raised(caplog):
    flywheel = made()
    result = evaluated(flywheel, 0)
    assert not result and not flywheel.promote(result)
    assert not flywheel.promote(result, dry_run=True)
    logged = [(record.levelno, record.code) for record in caplog.records]
    assert logged == [(logging.WARNING, "decision_rejected")] * 2
    error = pickle.loads(pickle.dumps(refused(rf.Refused, result.raise_if_refused)))
    assert (error.code, error.result) == ("decision_rejected", result)
    assert evaluated(flywheel, 5).raise_if_refused().promotable


def test_an_id_alone_confirms_nothing():
    flywheel = made()
    receipt_id = evaluated(flywheel, 5).receipt_id
    assert flywheel.promote(receipt_id).code == "confirmation_required"
    assert flywheel.promote(receipt_id, confirmation=True)
    assert refused(rf.Refused, flywheel.rollback, reason="why").code == "confirmation_required"
    assert flywheel.served().serving_epoch == 1


def test_a_result_prints_as_its_verdicts():
    result = evaluated(made(), 5)
    assert repr(result) == str(result) and "Goal accuracy" in str(result)


def test_a_misspelt_option_is_named():
    assert "retry" in refused(rf.BadInput, evaluated, made(), 5, retry=2).reason


def test_what_a_query_returns_can_be_given_back():
    flywheel = made(goal=(), criteria=GUARDED)
    state, criteria = flywheel.status().state, flywheel.criteria()
    assert criteria.gate_version == state.active_gate_version
    twin = rf.Flywheel.create("twin", policy=flywheel.served().params, criteria=criteria)
    assert twin.status().state.settings == state.settings
    for same in (criteria, flywheel.status().criteria):
        assert flywheel.reconfigure(criteria=same, **ORDER).code == "unchanged"
    result = evaluated(flywheel, 5)
    [listed] = flywheel.receipts()
    assert (
        flywheel.show(result).receipt.state == flywheel.show(listed).receipt.state == listed.state
    )
    assert twin.evaluate({"skill": 5}, scores=flywheel.task_scores(result)).report == result.report
    assert flywheel.diff(0, result) and flywheel.revoke(listed, **ORDER)


@pytest.mark.parametrize("group_column", [None, "needs"])
def test_scores_that_are_given_back_keep_their_groups_and_slices(group_column):
    criteria = GUARDED | {"guardrails": [{"metric": "score", "max_loss": 0.1, "per": "kind"}]}
    flywheel = made(goal=(), criteria=criteria | {"min_tasks": 2})
    tasks = [task | {"kind": "ab"[task["id"] % 2]} for task in TASKS]
    first = flywheel.evaluate({"skill": 5}, tasks=tasks, scorer=score, group_column=group_column)
    again = flywheel.evaluate({"skill": 6}, scores=flywheel.task_scores(first))
    assert flywheel.task_scores(again) == flywheel.task_scores(first)


def back(world):
    result = world.flywheel.rollback(**ORDER)
    return result.code, world.flywheel.served().params


def test_a_rollback_goes_to_the_previous_champion_and_a_repeat_no_further(world):
    assert back(world)[0] == "epoch_not_found"
    world.advance(1)
    first = world.flywheel.served().params
    world.advance(2)
    assert [back(world), back(world)] == [("done", first), ("unchanged", first)]
    world.advance(3)
    assert back(world) == ("done", first)


def test_a_rollback_looks_past_a_repair(victim):
    first = victim.flywheel.served().params
    victim.advance(1)
    for expected in ("done", "unchanged"):
        victim.put(WITNESS, None)
        assert victim.flywheel.repair(accept_loss=True, **ORDER).loss
        assert back(victim) == (expected, first)
