"""An operator's orders."""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from faultsuite.selftest.stage.fixtures import START_MS, key, policy
from faultsuite.selftest.stage.world import ORDER
from ruflo_flywheel import AuditOptions, BadInput, Flywheel, Refused
from tests.support.journals import OTHER_ID, served, transactions
from tests.support.refusals import refused

SIGNER = key("signer").key_id

ORDERS = {
    "revoke": lambda f, **o: f.revoke(f.receipts()[-1].receipt_id, **o),
    "rollback": lambda f, **o: f.rollback(0, **o),
    "reconfigure": lambda f, **o: f.reconfigure(gate_version="v2", **o),
    "evidenceReset": lambda f, **o: f.reset_evidence(**o),
    "trust": lambda f, **o: f.trust_key(key("other").key_id, **o),
    "distrust": lambda f, **o: f.distrust_key(SIGNER, **o),
    "rotateLedgerKey": lambda f, **o: f.rotate_ledger_key(new_key="/new.pem", **o),
}


@pytest.mark.parametrize("kind", ORDERS)
def test_an_order_is_one_signed_transaction_with_its_reason_and_actor(world, kind):
    world.advance(1)
    world.submit(2)
    give, image, before = ORDERS[kind], world.image(), world.flywheel.status().state
    assert refused(Refused, give, world.flywheel, reason="why").code == "confirmation_required"
    refused(BadInput, give, world.flywheel, reason=" ", confirmation=True)
    assert world.image() == image
    first, again = (give(world.flywheel, **ORDER) for _ in range(2))
    assert (first.code, again.code, again.idempotent) == ("done", "unchanged", True)
    [(transaction, after)] = transactions(world)[4:]
    request = transaction.intent.request
    assert (request.kind, request.reason, request.actor) == (kind, "test", "suite")
    assert len(transaction.commit.signatures) == 1 + (kind == "rotateLedgerKey")
    moved = kind in ("rollback", "reconfigure")
    assert after.active.transaction_version == before.transaction_version + moved
    assert (after.active.ledger_head != before.ledger_head) == (kind == "rollback")


def test_a_rollback_serves_the_old_champion_as_a_new_epoch(world):
    first, second = world.advance(1), world.advance(2)
    assert world.flywheel.rollback(1, **ORDER).state.serving_epoch == 3
    assert served(world) == (3, policy(1))
    order_id = world.flywheel.history().commits[-1].receipt_id
    assert "give its epoch" in refused(BadInput, world.flywheel.show, order_id).reason
    assert world.promote(first).serving_epoch == 1 and served(world) == (3, policy(1))
    assert "no longer" not in world.promote(first).reason
    assert "no longer the champion" in world.promote(second).reason
    missing = world.flywheel.rollback(9, **ORDER)
    assert missing.code == "epoch_not_found" and not missing
    assert world.flywheel.revoke(first, **ORDER).code == "receipt_consumed"
    assert world.flywheel.revoke(OTHER_ID, **ORDER).code == "receipt_not_found"


@pytest.mark.parametrize(
    ("change", "code"),
    [
        ({"policy_schema_version": "v2"}, "stale_policy_schema"),
        ({"safety_envelope_ref": OTHER_ID}, "stale_safety_envelope"),
        ({"gate_version": "v2"}, "done"),
    ],
)
@pytest.mark.parametrize("epoch", [0, 1])
def test_a_rollback_needs_todays_schema_and_envelope(world, change, code, epoch):
    world.advance(1)
    world.flywheel.reconfigure(**change, **ORDER)
    world.advance(2)
    assert world.flywheel.rollback(epoch, **ORDER).code == code


def test_new_settings_expire_pending_receipts_and_an_allowance_does_not(world):
    receipt_id = world.submit()
    world.flywheel.reconfigure(allow_attestors=["ci"], **ORDER)
    assert world.flywheel.status().promotable_receipts == (receipt_id,)
    world.flywheel.reconfigure(gate_version="v2", **ORDER)
    assert world.promote(receipt_id).code == "receipt_expired"
    refused(BadInput, world.flywheel.reconfigure, **ORDER)
    refused(BadInput, world.flywheel.reconfigure, allow_attestors="ci", **ORDER)


def test_an_order_says_how_many_receipts_it_expired(world):
    world.submit(1), world.submit(2)
    reconfigure = world.flywheel.reconfigure
    assert reconfigure(allow_attestors=["ci"], **ORDER).reason == "Reconfigured."
    assert reconfigure(gate_version="v2", **ORDER).reason.endswith("expired 2 pending receipts.")
    assert reconfigure(gate_version="v3", **ORDER).reason == "Reconfigured."


def test_an_evidence_reset_restarts_the_tests_for_newer_receipts_only(world):
    world.advance(1)
    pending, early = world.submit(2), world.receipt(3)
    world.now_ms += 1
    world.flywheel.reset_evidence(**ORDER)
    assert world.promote(pending).code == "receipt_expired"
    assert world.promote(world.flywheel.register_receipt(early).receipt_id).code == "predates_reset"
    world.advance(4, wins=13)  # The second look since the reset.


def test_a_reset_under_an_earlier_clock_lets_in_no_earlier_receipt(world):
    world.now_ms += 5_000
    early = world.receipt(1)
    world.now_ms += 5_000
    world.flywheel.reset_evidence(**ORDER)
    world.now_ms -= 8_000
    world.flywheel.reset_evidence(**ORDER | {"reason": "again"})
    assert world.promote(world.flywheel.register_receipt(early).receipt_id).code == "predates_reset"


def test_replay_refuses_a_time_that_the_clock_crossed_twice(world):
    def at(offset_ms):
        return world.flywheel.replay(at=datetime.fromtimestamp((START_MS + offset_ms) / 1000, UTC))

    world.now_ms += 9_000
    world.submit(9)
    world.now_ms -= 8_000
    world.advance(1)
    assert (at(0).transaction_count, at(9_000).transaction_count) == (1, 4)
    assert refused(BadInput, at, 5_000).code == "ambiguous_time"
    assert "begins at" in refused(BadInput, at, -1).reason


def test_distrust_stops_pending_receipts_and_lists_what_the_key_backed(world):
    backed = world.advance(1)
    world.promote(world.submit(2, signer="other"), public_keys=[key("other").key_id])
    pending = world.submit(3)
    refused(BadInput, world.flywheel.distrust_key, SIGNER[:11], **ORDER)
    result = world.flywheel.distrust_key(SIGNER[8:20], **ORDER)
    assert [(p.serving_epoch, p.receipt_id) for p in result.backed_promotions] == [(1, backed)]
    assert world.promote(pending).code == "distrusted_signer"
    assert all(term.holds for term in world.flywheel.show(1).receipt.terms)
    world.flywheel.trust_key(SIGNER, **ORDER)
    assert world.promote(pending).success


def test_the_ledger_key_lives_outside_the_project_and_rotates(tmp_path):
    flywheel = Flywheel.create(tmp_path / "project", policy=policy(0))
    first = flywheel.keys()
    path = Path(first.ledger_key_file)
    assert not path.is_relative_to(flywheel.project_root) and path.stat().st_mode & 0o777 == 0o600
    assert Path(f"{path}.pub").read_text() == first.ledger_public_key_pem
    flywheel.rotate_ledger_key(**ORDER)
    path.unlink()
    assert Flywheel.open(flywheel.project_root).trust_key(SIGNER, **ORDER).success
    report = flywheel.audit(AuditOptions(ledger_public_keys=[first.ledger_public_key_pem]))
    assert report.valid and report.ledger_keys == (first.ledger_key, flywheel.keys().ledger_key)
