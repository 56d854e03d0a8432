"""ruflo's own daemon round under the hook: it reports only what happened."""

import json

import pytest

from faultsuite.fixtures import key, scores
from ruflo_flywheel import EvaluationInput, Flywheel, read_served_policy
from ruflo_flywheel.bridge import daemon
from ruflo_flywheel.ruflo.retrieval import DEFAULTS

from .support import DATA, execute

pytestmark = pytest.mark.usefixtures("quiet_ruflo")

# In this project, the lower the subject's weight, the more the daemon's queries find.
GOOD, POOR = DEFAULTS | {"subjectWeight": 0.5}, DEFAULTS | {"subjectWeight": 1.5}
SIGNING_KEY = {"RUFLO_FLYWHEEL_SIGNING_KEY": key("signer").to_pem().decode()}


@pytest.fixture
def patterns(stack, tmp_path):
    script = DATA / "make-daemon-project.mjs"
    assert execute(stack.node, script, stack.package, tmp_path).code == 0


def store_serving(root, first, *later):
    """A store whose later policies were promoted on made-up scores."""
    flywheel = Flywheel.create(root, policy=first, trust=[key("signer").key_id])
    for policy in later:
        given = EvaluationInput(
            candidate=policy, scores=scores(24), private_key=key("signer").to_pem(), iterations=100
        )
        receipt_id = flywheel.evaluate_flywheel_candidate(given).receipt_id
        assert flywheel.promote_flywheel_candidate(receipt_id, True).success
    return flywheel


def one_round(stack, root, **environment):
    """Run one round in the foreground, and return the report that the daemon keeps of it."""
    environment |= {"RUFLO_HARNESS_LOOP": "1"}
    ran = stack.hooked("daemon", "trigger", "-w", "harness", env=environment)
    assert ran.code == 0, ran
    assert not (root / ".claude-flow" / "flywheel").exists()  # ruflo's own lineage
    return json.loads((root / ".claude-flow" / "metrics" / "harness-loop.json").read_text())


def test_the_daemons_win_is_a_pending_receipt(stack, patterns, tmp_path):
    flywheel = store_serving(tmp_path, POOR)
    champion = flywheel.status().state.active_champion_ref
    report = one_round(stack, tmp_path, **SIGNING_KEY)
    result, receipt_id = report["flywheel"], report["flywheel"]["pendingReceipt"]
    assert (result["promoted"], result["servedChampion"]) == (False, champion)
    assert report["lineage"]["served"] == {"config": POOR, "championHash": champion}
    assert flywheel.status().promotable_receipts == (receipt_id,)
    assert flywheel.promote_flywheel_candidate(receipt_id, True).serving_epoch == 1
    assert read_served_policy(tmp_path).params["subjectWeight"] < POOR["subjectWeight"]


def test_a_win_is_kept_once_and_says_when_it_is_unsigned(tmp_path, monkeypatch):
    flywheel = store_serving(tmp_path, POOR)
    unsigned = daemon.keep_win(flywheel, 0, GOOD, scores(24))
    assert not unsigned["promotable"] and "RUFLO_FLYWHEEL_SIGNING_KEY" in unsigned["reason"]
    assert daemon.keep_win(flywheel, 0, GOOD, scores(24)) == unsigned
    monkeypatch.setenv(*next(iter(SIGNING_KEY.items())))
    signed = daemon.keep_win(flywheel, 0, GOOD, scores(24))
    assert signed["promotable"] and daemon.keep_win(flywheel, 0, GOOD, scores(24)) == signed
    assert flywheel.promote_flywheel_candidate(signed["pendingReceipt"], True).success
    assert "Nothing was kept" in daemon.keep_win(flywheel, 0, DEFAULTS, scores(24))["reason"]
    assert len(flywheel.receipts()) == 2
