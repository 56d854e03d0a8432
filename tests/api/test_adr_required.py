"""The six tests that ADR-322A requires, by its numbers."""

import logging
import tomllib

import pytest

from faultsuite.selftest.families.races import (
    PROMOTED,
    RACERS,
    REPEATED,
    STALE,
    race,
    require_one_promotion,
    submit_rivals,
)
from faultsuite.selftest.runner import run_job
from faultsuite.selftest.stage.fixtures import key, policy, scores
from faultsuite.selftest.stage.world import JOURNAL, ORDER, POINTER
from faultsuite.selftest.tally import Settings
from ruflo_flywheel import EvaluationInput, read_served_policy
from ruflo_flywheel.legacy import run_flywheel_tick
from tests.support import ROOT
from tests.support.processes import execute

GOOD = EvaluationInput(candidate=policy(1), scores=scores(20), private_key=key("signer").to_pem())


@pytest.mark.parametrize("family", ["kills", "power", "errors"])
def test_1_evaluation_is_pure_under_faults(family, tmp_path):
    tally = run_job(f"{family}/evaluate", Settings(tmp_path))
    assert tally.violations == [] and tally.cases >= 20


def test_2_a_hundred_attempts_on_one_receipt_promote_once(project):
    assert RACERS == 100
    assert race(project, [project.submit()] * RACERS, {}) == {PROMOTED: 1, REPEATED: 99}
    require_one_promotion(project)


def test_2_a_hundred_rivals_of_one_baseline_promote_once(project):
    rivals = submit_rivals(project)
    assert race(project, rivals, {}) == {PROMOTED: 1, STALE: 99}
    require_one_promotion(project)


def test_3_stale_baseline_and_ledger_head_are_rejected(world):
    rival = world.submit(2)
    world.advance(1)
    failures = world.promote(rival).failures
    assert [term.code for term in failures] == ["stale_baseline", "stale_ledger_head"]
    world.flywheel.rollback(0, **ORDER)  # The baseline is back, but history has moved on.
    assert [term.code for term in world.promote(rival).failures] == ["stale_ledger_head"]


def test_4_repeating_a_promotion_is_idempotent(world):
    receipt_id = world.submit(1)
    first = world.promote(receipt_id)
    world.advance(2)
    world.flywheel.distrust_key(key("signer").key_id, **ORDER)
    world.now_ms += 10**10
    before = world.get(JOURNAL), world.get(POINTER)
    world.forget_handle()
    again = world.promote(receipt_id)
    assert (first.code, first.idempotent) == ("promoted", False)
    assert (again.success, again.code, again.idempotent) == (True, "already_promoted", True)
    for field in ("transaction_id", "receipt_id", "champion_ref", "ledger_head", "serving_epoch"):
        assert getattr(again, field) == getattr(first, field) is not None
    assert (world.get(JOURNAL), world.get(POINTER)) == before


@pytest.mark.parametrize("workload", ["promote", "materialize"])
def test_5_a_kill_at_every_boundary_recovers_to_one_champion(workload, tmp_path):
    tally = run_job(f"kills/{workload}", Settings(tmp_path))
    assert tally.violations == [] and tally.kills >= 20


@pytest.mark.parametrize("flag", [None, "0", "true"])
def test_6_legacy_mutation_is_off_by_default(world, monkeypatch, recwarn, flag):
    if flag:
        monkeypatch.setenv("RUFLO_FLYWHEEL_LEGACY_APPLY", flag)
    tick = run_flywheel_tick(world.flywheel, GOOD)
    assert tick.evaluation.promotable
    assert world.flywheel.status().state.serving_epoch == 0 and not recwarn.list


def test_6_legacy_mutation_emits_a_deprecation_on_every_use(world, monkeypatch, caplog):
    monkeypatch.setenv("RUFLO_FLYWHEEL_LEGACY_APPLY", "1")
    rejected = EvaluationInput(candidate=policy(2), scores=scores(0, 20))
    with pytest.warns(DeprecationWarning, match="applies nothing") as warned:
        ticks = [run_flywheel_tick(world.flywheel, given) for given in (GOOD, rejected)]
    assert [tick.evaluation.promotable for tick in ticks] == [True, False] and len(warned) == 2
    events = [r for r in caplog.records if r.name == "ruflo_flywheel.legacy"]
    assert [(r.levelno, r.event, r.removed_in) for r in events] == [
        (logging.WARNING, "ruflo.flywheel.legacy-apply.deprecated", "2.0.0")
    ] * 2
    assert world.flywheel.status().state.serving_epoch == 0
    assert read_served_policy(world.root, host=world.host).params == policy(0)


def test_6_legacy_mutation_is_unreachable_from_commands(project, cli, monkeypatch):
    """test_mcp and test_hook run with the flag set too."""
    monkeypatch.setenv("RUFLO_FLYWHEEL_LEGACY_APPLY", "1")
    examples = ROOT / "examples"
    inputs = "--candidate", examples / "candidate.json", "--scores", examples / "scores.csv"
    made = cli("evaluate", *inputs, "--private-key", "../signer.pem", "--json").json
    assert made["promotable"]
    project.put("/receipt.json", project.receipt(2))
    for words in (["register", "../receipt.json"], ["materialize"], ["recover"]):
        assert cli(*words).code == 0
    assert cli("promote", made["receiptId"], "--json").json["code"] == "confirmation_required"
    assert read_served_policy(project.root).serving_epoch == 0


def test_6_no_import_leads_from_a_command_or_tool_to_the_legacy_wrapper():
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["importlinter"]
    [rule] = [c for c in contracts["contracts"] if "legacy" in str(c.get("forbidden_modules"))]
    assert {"ruflo_flywheel.cli", "ruflo_flywheel.mcp"} <= set(rule["source_modules"])
    linted = execute("lint-imports", "--no-cache", cwd=ROOT, env={"COLUMNS": "200"})
    assert linted.code == 0 and f"{rule['name']} KEPT" in linted.out
