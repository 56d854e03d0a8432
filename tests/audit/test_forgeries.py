"""What an audit catches, from a forger with no ledger key and from one who has it."""

import shutil
import zlib

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.fixtures import key, policy
from faultsuite.selftest.stage.world import JOURNAL, ORDER, POINTER, WITNESS, simulated
from ruflo_flywheel import AuditOptions, BadInput, StoreDamaged, audit_journal
from ruflo_flywheel.common.canonical import canonical
from ruflo_flywheel.core import replay, steps
from ruflo_flywheel.core.records import Malformed, encode_line
from ruflo_flywheel.core.rules.v1 import transitions
from ruflo_flywheel.core.rules.v3 import ruflo_rule
from ruflo_flywheel.storage.pointer import pointer_for
from ruflo_flywheel.storage.witness import witness_of
from tests.support.journals import OTHER_ID, register_unchecked, reseal, transactions
from tests.support.refusals import refused

PINNED = AuditOptions(ledger_public_keys=[key("ledger").key_id])


@pytest.fixture
def history(victim):
    """Transactions: genesis, register, promote, trust, allow, register, promote."""
    victim.advance(1)
    victim.flywheel.trust_key(key("other").key_id, **ORDER)
    victim.flywheel.reconfigure(allow_attestors=["ci"], **ORDER)
    victim.advance(2)
    return [transaction for transaction, _ in transactions(victim)]


def install(world, history, find_key=lambda _: key("ledger")):
    """Write a history with good checksums, chain values and witness, and hide the pointer."""
    journal, state = reseal(history, find_key)
    world.put(JOURNAL, journal)
    world.put(WITNESS, encode_line(witness_of(state)))
    world.put(POINTER, None)


def findings(world, options=PINNED):
    report = world.open().audit(options)
    assert report.valid == bool(report) == (not report.findings)
    return [(finding.code, finding.transaction) for finding in report.findings]


def with_step(transaction, kind, **fields):
    edited = [replace(s, **fields) if isinstance(s, kind) else s for s in transaction.steps]
    return transaction._replace(steps=edited)


def with_request(transaction, **fields):
    intent = transaction.intent
    return transaction._replace(intent=replace(intent, request=replace(intent.request, **fields)))


def foreign_order():
    other = simulated(stream=5).create()
    other.flywheel.trust_key(key("forger").key_id, **ORDER)
    return transactions(other)[-1][0]


FORGERIES = {
    "an edited policy": lambda h: [*h[:6], with_step(h[6], steps.RaiseEpoch, params=policy(9))],
    "an edited reason": lambda h: [*h[:3], with_request(h[3], reason="lie"), *h[4:]],
    "a dropped transaction": lambda h: h[:3] + h[4:],
    "reordered transactions": lambda h: [*h[:3], h[4], h[3], *h[5:]],
    "a spliced transaction": lambda h: [*h[:3], foreign_order(), *h[3:]],
    "a swapped signer": lambda h: [*h[:6], with_request(h[6], signer=key("other").key_id)],
}


def test_sealing_a_true_history_again_changes_nothing(victim, history):
    assert reseal(history, lambda _: key("ledger"))[0] == victim.get(JOURNAL)
    assert findings(victim) == []


@pytest.mark.parametrize("forgery", FORGERIES)
def test_a_forger_without_the_ledger_key_is_caught(victim, history, forgery):
    """The forger keeps the true signatures, which is the best that they can do."""
    forged = FORGERIES[forgery](history)
    first = next(n for n, (a, b) in enumerate(zip(history, forged, strict=False), 1) if a != b)
    stolen = iter([t.commit.signatures for t in forged if t.commit.signatures])

    class Copier:
        def sign(self, *_):
            return next(iter(next(stolen).values()))

    install(victim, forged, lambda _: Copier())
    assert findings(victim)[0] == ("bad_head_signature", first)
    assert findings(victim, replace(PINNED, workers=2))[0] == ("bad_head_signature", first)
    # Nor will a writer serve it, or sign on top of it.
    refused(StoreDamaged, victim.open().recover_promotion_state)
    assert victim.get(POINTER) is None


def test_a_wholly_new_history_is_caught_by_the_pinned_key(victim, history):
    forger = key("forger").key_id
    genesis = with_step(with_request(history[0], ledger_key=forger), steps.SetLedgerKey, key=forger)
    install(victim, [genesis, *history[1:]], lambda _: key("forger"))
    assert findings(victim) == [("unpinned_key", 1)]
    unpinned = victim.open().audit()
    assert unpinned.verdict == "unauthenticated" and not unpinned.findings and not unpinned.pinned
    assert "No ledger key was pinned" in unpinned.notes[0]


def test_a_rotation_that_the_old_key_did_not_sign_needs_the_new_key_pinned(victim):
    victim.put("/new.pem", key("new").to_pem())
    victim.flywheel.rotate_ledger_key(new_key="/new.pem", old_key_lost=True, **ORDER)
    assert findings(victim) == findings(victim, AuditOptions()) == [("unpinned_key", 2)]
    both = AuditOptions(ledger_public_keys=[key("ledger").key_id, key("new").key_id])
    assert findings(victim, both) == []
    genesis, rotation = (transaction for transaction, _ in transactions(victim))
    signers = iter(["ledger", "new", "new"])
    claimed = with_request(rotation, old_key_lost=False)
    install(victim, [genesis, claimed], lambda _: key(next(signers)))
    assert findings(victim, both) == [("bad_head_signature", 2)]


def test_a_retired_ledger_key_cannot_take_the_store_back(victim, monkeypatch):
    victim.flywheel.rotate_ledger_key(new_key="/new.pem", **ORDER)
    back = {"new_key": "/ledger.pem", "old_key_lost": True} | ORDER
    assert victim.flywheel.rotate_ledger_key(**back).code == "retired_key"
    with monkeypatch.context() as patched:
        patched.setattr(transitions, "rotate_ledger_key", lambda _, o: [steps.SetLedgerKey(o.key)])
        patched.setattr(replay, "_require", lambda *_: None)
        assert victim.flywheel.rotate_ledger_key(**back).success
    assert findings(victim) == [("journal_damaged", 3)]


def test_a_forged_rotation_can_be_repaired_away(victim):
    victim.advance(1)
    forger = victim.open()
    forger.rotate_ledger_key(new_key="/forger.pem", old_key_lost=True, **ORDER)
    forger.rollback(0, **ORDER)
    assert any("without the old key" in note for note in forger.audit().notes)
    victim.open().repair(accept_loss=True, ledger_public_keys=PINNED.ledger_public_keys, **ORDER)
    assert findings(victim) == [] and victim.open().status().params == policy(1)


def respelled(line, old, new):
    checked = line[18:-1].replace(old, new, 1)
    return b'{"crc":"%08x",%b\n' % (zlib.crc32(checked), checked)


def test_a_commit_line_has_one_spelling(victim, history):
    journal, line = victim.get(JOURNAL), encode_line(history[-1].commit)
    witness = witness_of(transactions(victim)[-1][1])
    digit = line[line.index(b'=="') - 1]
    for old, new in [
        (b'"at":', b'"at":1,"at":'),
        (b'"at":', b'"at": '),
        (b'%c=="' % digit, b'%c=="' % (digit + 1)),
    ]:
        forged = journal.replace(line, respelled(line, old, new))
        victim.put(JOURNAL, forged)
        victim.put(WITNESS, encode_line(replace(witness, length=len(forged))))
        assert [number for _, number in findings(victim)] == [7]


def test_a_forged_transaction_past_the_witness_is_set_aside(victim, history):
    journal = victim.get(JOURNAL)
    signers = iter(["ledger"] * 5 + ["forger"])
    victim.put(JOURNAL, reseal([*history, foreign_order()], lambda _: key(next(signers)))[0])
    assert victim.open().recover_promotion_state().quarantined
    assert victim.get(JOURNAL) == journal


def test_a_rollback_does_not_serve_a_policy_edited_under_the_checkpoint(victim):
    for number in range(1, 11):
        victim.advance(number)
    history = [transaction for transaction, _ in transactions(victim)]
    edited = with_step(history[2], steps.RaiseEpoch, params=policy(7))
    start, _ = reseal([*history[:2], edited], lambda _: key("forger"))
    victim.put(JOURNAL, start + victim.get(JOURNAL)[len(start) :])
    assert victim.open().status().params == policy(10)
    error = refused(StoreDamaged, victim.open().rollback, 1, **ORDER)
    assert "epoch 1 is not signed" in error.reason


@pytest.mark.parametrize(
    "fault",
    [
        {"baseline": policy(7)},
        {"gates": {"safe": False}},
        {"signer": "forger"},
        {"wins": 9, "losses": 3},
        {"now_ms": 1},
    ],
)
def test_a_key_holder_who_commits_an_ineligible_receipt_is_caught(victim, monkeypatch, fault):
    with monkeypatch.context() as patched:
        patched.setattr(ruflo_rule, "judge", lambda case: [])
        victim.advance(1, **fault)
    assert findings(victim) == [("wrong_decision", 3)]


def test_a_key_holder_who_uses_a_receipt_twice_is_caught(victim, history, monkeypatch):
    with pytest.raises(Malformed):
        install(victim, [*history[:3], history[2]])
    with monkeypatch.context() as patched:
        patched.setattr(replay, "_require", lambda *_: None)
        again = history[2]._replace(steps=history[2].steps[1:])
        install(victim, [*history[:3], again])
    [finding] = victim.open().audit(PINNED).findings
    assert finding.transaction == 4 and "consumes a receipt that is consumed" in finding.reason


def test_a_key_holder_who_serves_another_policy_than_the_receipts_is_caught(victim, history):
    install(victim, FORGERIES["an edited policy"](history))
    assert findings(victim) == [("wrong_decision", 7)]


def test_a_key_holder_who_commits_false_statistics_is_caught(victim):
    lie = victim.receipt(edit={"corpus_hash": OTHER_ID})
    receipt_id = register_unchecked(victim, lie)
    # An honest writer verifies a registration again, since no head has signed it.
    assert victim.promote(receipt_id).code == "invalid_receipt"
    victim.flywheel._project.verified_receipts.append((receipt_id, key("signer").key_id, lie))
    assert victim.promote(receipt_id).success
    assert findings(victim) == [("invalid_receipt", 2)]
    quick = victim.open().audit(AuditOptions(quick=True))
    assert quick.valid and quick.coverage.receipt_statistics == 0
    assert any("not recomputed" in note for note in quick.notes)


def test_workers_check_every_receipt_even_a_rejected_one(project):
    for number in range(300):
        fault = {"edit": {"corpus_hash": OTHER_ID}} if number in (3, 200, 299) else {}
        register_unchecked(project, project.receipt(number, wins=0, losses=2, **fault))
    seen = []
    options = AuditOptions(workers=2, progress=lambda *counts: seen.append(counts))
    assert findings(project, options) == [("invalid_receipt", n) for n in (5, 202, 301)]
    assert seen[-1] == (len(project.get(JOURNAL)),) * 2


def test_a_cut_or_restored_copy_is_caught_by_the_expected_head(victim):
    victim.advance(1)
    older, early_head = victim.image(), victim.flywheel.head()
    victim.advance(2)
    expecting = AuditOptions(expect_head=victim.flywheel.head())
    assert (
        findings(victim, expecting) == findings(victim, AuditOptions(expect_head=early_head)) == []
    )
    restored = simulated(older, stream=1)
    assert findings(restored) == []
    assert findings(restored, expecting) == [("head_not_extended", 4)]
    restored.advance(3)
    assert findings(restored, expecting) == [("head_not_extended", 5)]


def test_an_auditor_needs_one_file_and_one_key(project, cli, tmp_path):
    project.advance(1)
    (tmp_path / "head.json").write_text(cli("head").out)
    journal = shutil.move(project.layout.journal, tmp_path / "bare")
    audit = "audit", "--journal", journal, "--ledger-public-key", "../ledger.pub", "--json"
    assert cli(*audit).json["verdict"] == "valid as far as it goes, completeness unknown"
    audit += "--expect-head", "../head.json"
    assert cli(*audit).json["verdict"] == "valid"
    data = journal.read_bytes()
    journal.write_bytes(data[: data.rindex(b'"record":"intent"') - 18])
    ran = cli(*audit)
    assert (ran.code, ran.json["findings"][0]["offset"]) == (3, journal.stat().st_size)
    (tmp_path / "head.json").write_text(
        (tmp_path / "head.json").read_text().replace('"number": 3', '"number": 1')
    )
    options = AuditOptions(expect_head=tmp_path / "head.json")
    assert refused(BadInput, audit_journal, journal, options).code == "invalid_head"


def test_an_auditors_slips_are_named(tmp_path):
    (tmp_path / "policy.json").write_text("{}")
    assert "no journal" in audit_journal("policy.json").findings[0].reason
    assert ".ruflo-flywheel/journal" in refused(BadInput, audit_journal, tmp_path).reason
    lone = AuditOptions(ledger_public_keys=key("ledger").key_id)
    assert "as a list" in refused(BadInput, audit_journal, "policy.json", lone).reason


def test_a_report_says_what_rests_on_what(world):
    world.advance(1, gates={"lint": True})
    asserted = world.submit(2, gates={"ci": True}, attestor="bot")
    world.promote(asserted, allow_attestors=["bot"])
    world.submit(3, signer=None)
    report = world.open().audit(PINNED)
    coverage = report.coverage
    assert (coverage.transactions, coverage.decisions, coverage.signed_heads) == (6, 6, 3)
    assert (coverage.receipt_statistics, coverage.receipt_signatures) == (3, 2)
    assert (coverage.signed_gates, coverage.asserted_gates) == (3, 1)
    assert (report.pinned, report.completeness, report.pointer) == (True, "witness", "current")
    assert "No head signs the last 1 transaction" in report.notes[-1]


def test_the_pointer_is_compared(victim):
    old = victim.get(POINTER)
    victim.advance(1)
    victim.put(POINTER, old)
    assert findings(victim) == [] and "The pointer is behind" in victim.open().audit().notes[-1]
    first = transactions(victim)[0][1]
    invented = replace(first, serving=replace(first.serving, params=policy(9)))
    victim.put(POINTER, canonical(pointer_for(invented, 0)))
    assert findings(victim) == [("pointer_damaged", None)]
    victim.put(POINTER, b"{}")
    assert findings(victim) == [("pointer_damaged", None)]
