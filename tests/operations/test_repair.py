"""Backups and repairs."""

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.fixtures import key, policy
from faultsuite.selftest.stage.world import JOURNAL, ORDER, POINTER, PROOF, WITNESS, simulated
from ruflo_flywheel import BadInput, StoreDamaged, read_served_policy
from ruflo_flywheel.core.records import encode_line
from ruflo_flywheel.storage.witness import witness_of
from tests.support.journals import served, transactions
from tests.support.refusals import refused

SIGNER = key("signer").key_id


def test_a_backup_is_a_project_of_its_own(world):
    world.advance(1)
    assert world.flywheel.backup("/copy").success
    assert world.open("copy").replay() == world.flywheel.replay()
    assert read_served_policy("/copy", host=world.host).params == policy(1)
    world.advance(2)
    for folder in ("/copy", "/project", "/project/.ruflo-flywheel/inside"):
        refused(BadInput, world.flywheel.backup, folder)


def test_a_backup_of_damage_is_not_reported_as_a_success(victim):
    victim.advance(1)
    victim.put(JOURNAL, victim.get(JOURNAL).replace(b'"t3"', b'"t?"', 1))
    refused(StoreDamaged, victim.flywheel.backup, "/copy")
    assert not [name for name in victim.image() if name.startswith("/copy/")]


def test_repair_from_an_older_backup_loses_nothing_if_it_covers_the_damage(world):
    world.advance(1)
    world.flywheel.backup("/copy")
    world.advance(2)
    whole = world.get(JOURNAL)
    world.put(JOURNAL, whole[:-500] + b"\0" * 500)
    error = refused(StoreDamaged, world.open().repair, backup="/copy", confirmation=True)
    assert error.code == "backup_insufficient" and "--accept-loss" in error.reason
    world.put(JOURNAL, whole[:2_000] + b"\0" * 500 + whole[2_500:])
    error = refused(StoreDamaged, world.open().status)
    assert error.file == JOURNAL and error.offset <= 2_000 and "repair --from" in error.reason
    assert world.open().repair(backup="/copy", confirmation=True).code == "done"
    assert world.get(JOURNAL) == whole
    assert world.open().repair(accept_loss=True, **ORDER).code == "unchanged"


def test_repair_refuses_the_backup_of_another_store(victim):
    other = simulated(stream=5).create()
    other.flywheel.backup("/copy")
    mixed = simulated(other.image() | victim.image() | {JOURNAL: victim.get(JOURNAL)[:-1]})
    repair = mixed.open().repair
    assert refused(BadInput, repair, backup="/copy", confirmation=True).code == "wrong_backup"
    assert refused(BadInput, repair, backup="/absent", confirmation=True).code == "no_store"
    assert (
        refused(BadInput, repair, backup="", accept_loss=True, **ORDER).code == "invalid_argument"
    )


@pytest.mark.parametrize("also_gone", [[PROOF], [PROOF, WITNESS], [POINTER]])
def test_accepting_a_loss_resumes_above_everything_that_was_seen(world, also_gone):
    world.advance(1)
    world.flywheel.distrust_key(key("other").key_id, **ORDER)
    pending, kept = world.submit(5), world.get(JOURNAL)
    lost = [world.receipt(2)]
    world.advance(2)
    world.advance(3)
    world.put(JOURNAL, kept + b"garbage")
    for name in also_gone:
        world.put(name, None)
    result = world.open().repair(accept_loss=True, **ORDER)
    assert served(world) == (4, policy(1)) and world.open().status().evidence.tests_spent == 2
    assert ("was lost, and" in result.reason) == (POINTER not in also_gone)
    loss = result.loss
    assert (loss.offset, loss.byte_count) == (len(kept), 7)
    assert world.get(f"/project/.ruflo-flywheel/quarantine/{loss.quarantined_as}") == b"garbage"
    trust = world.open().keys().trust
    assert (trust.trusted_keys, trust.distrusted_keys) == ((), (key("other").key_id,))
    assert any("History was lost" in note for note in world.open().audit().notes)
    world.flywheel.trust_key(SIGNER, **ORDER)
    assert not world.promote(pending).success
    assert not world.promote(world.flywheel.register_receipt(lost[0]).receipt_id).success
    world.advance(6)
    assert [commit.serving_epoch for commit in world.flywheel.history().commits] == [1, 4, 5]


def test_a_journal_that_is_wholly_lost_with_its_proof_starts_again_and_serves_nothing(world):
    world.advance(1)
    world.put(PROOF, None)
    lineage_id = world.flywheel.status().state.lineage_id
    world.put(JOURNAL, None)
    result = world.open().repair(accept_loss=True, **ORDER)
    state = result.state
    assert "nothing is served" in result.reason
    assert (state.lineage_id, state.serving_epoch, world.get(POINTER)) == (lineage_id, 2, None)
    world.flywheel.trust_key(SIGNER, **ORDER)
    world.advance(2)
    assert served(world) == (3, policy(2))


@pytest.mark.parametrize("intruder", ["a fork", "another store's"])
def test_a_backup_beats_a_journal_that_is_not_this_stores_history(world, intruder):
    world.advance(1)
    other = simulated(world.image(), 5) if intruder == "a fork" else simulated(stream=5).create()
    for number in range(70, 76):
        other.advance(number)
    world.advance(2)
    world.flywheel.backup("/copy")
    world.submit(3)
    world.put(JOURNAL, other.get(JOURNAL))
    lineage_id = world.open("copy").status().state.lineage_id
    state = world.open().repair(backup="/copy", accept_loss=True, **ORDER).state
    assert (state.lineage_id, served(world)[1]) == (lineage_id, policy(2))


def test_accepting_a_loss_never_adopts_another_stores_journal(world):
    lineage_id = world.flywheel.status().state.lineage_id
    world.put(JOURNAL, simulated(stream=5).create(policy=policy(50)).get(JOURNAL))
    state = world.open().repair(accept_loss=True, **ORDER).state
    assert (state.lineage_id, served(world)[1]) == (lineage_id, policy(0))


def test_a_backup_past_an_old_witness_restores_only_as_a_loss(world):
    witness = world.get(WITNESS)
    world.advance(1)
    world.flywheel.backup("/copy")
    world.put(WITNESS, witness)
    world.put(JOURNAL, None)
    refused(StoreDamaged, world.open().repair, backup="/copy", confirmation=True)
    assert world.open().repair(backup="/copy", accept_loss=True, **ORDER).loss
    assert served(world) == (2, policy(1))


def test_a_damaged_header_costs_nothing(world):
    world.advance(1)
    whole = world.get(JOURNAL)
    world.put(JOURNAL, whole.replace(b"header", b"heaper", 1))
    assert world.open().repair(accept_loss=True, **ORDER).loss is None
    assert world.get(JOURNAL) == whole


def test_a_repair_names_the_orders_that_it_undoes(world):
    world.advance(1)
    world.submit(2, wins=30)
    world.flywheel.rollback(0, **ORDER)
    world.flywheel.trust_key(key("other").key_id, **ORDER)
    world.open().rotate_ledger_key(new_key="/new.pem", **ORDER)
    world.put(JOURNAL, world.get(JOURNAL).replace(b'"t29"', b'"t2?"', 1))
    reason = world.open().repair(accept_loss=True, **ORDER).reason
    assert "no longer hold: `keys rotate`." in reason


def test_a_repair_refuses_what_it_could_not_record(victim):
    victim.open().rotate_ledger_key(new_key="/new.pem", **ORDER)
    witness = replace(witness_of(transactions(victim)[-1][1]), serving_epoch=2**53 - 1)
    victim.put(WITNESS, encode_line(witness))
    journal, repair = victim.get(JOURNAL), victim.open().repair
    assert refused(BadInput, repair, accept_loss="false", **ORDER).code == "invalid_argument"
    error = refused(BadInput, repair, accept_loss=True, old_key_lost=True, **ORDER)
    assert "retired" in error.reason
    repair = victim.open(ledger_key="/new.pem").repair
    assert refused(BadInput, repair, accept_loss=True, **ORDER).code == "limit_exceeded"
    assert victim.get(JOURNAL) == journal


@pytest.mark.parametrize("damaged", [b'"t29"', b'"genesis"'])
def test_a_lost_distrust_holds_if_it_can_be_read(world, damaged):
    world.submit(1, wins=30)
    world.flywheel.distrust_key(SIGNER, **ORDER)
    world.put(JOURNAL, world.get(JOURNAL).replace(damaged, b"?" * len(damaged), 1))
    result = world.open().repair(accept_loss=True, **ORDER)
    assert "stay distrusted" in result.reason and "no longer hold" not in result.reason
    assert world.open().keys().trust.distrusted_keys == (SIGNER,)
