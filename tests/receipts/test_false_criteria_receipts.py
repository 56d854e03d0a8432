"""A false receipt under criteria, or a faulty envelope, is refused by its code and its field."""

from codecs import BOM_UTF8

import msgspec
import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.criteria_fixtures import criteria, evaluation, receipt
from faultsuite.selftest.stage.fixtures import key
from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel import BadInput, CriteriaReceipt, InvalidReceipt, Unscored, Waiver, limits
from ruflo_flywheel.common.canonical import canonical
from ruflo_flywheel.receipts.criteria import verify
from ruflo_flywheel.receipts.criteria.bounded_envelope import envelope_violation
from ruflo_flywheel.receipts.criteria.receipt import is_under_criteria
from ruflo_flywheel.receipts.measurements import Needs
from tests.support.journals import OTHER_ID
from tests.support.refusals import refused

DATA = receipt(simulated().create(criteria=criteria()), evaluation(1, wins=6))
SOUND = msgspec.json.decode(DATA, type=CriteriaReceipt)
SCORES, P_VALUES = SOUND.payload.scores, SOUND.payload.p_values


def edited(**fields):
    return replace(SOUND, payload=replace(SOUND.payload, **fields))


def scored(**fields):
    return edited(scores=replace(SCORES, **fields))


def stopped(task_ids, groups=None, scores=SCORES):
    return edited(unscored=Unscored(task_ids, groups), scores=scores)


def check_identity(given):
    return verify.check_identity(given, canonical(given))


def check_candidate(given):
    return verify.check_candidate(given.payload, "it", limited=False)


def check_statistics(given):
    return verify.check_statistics(given.payload)


FORGED = replace(SOUND, signature=replace(SOUND.signature, key=key("other").key_id))
WRONG_P = edited(p_values=replace(P_VALUES, goals=[None]))
HOTFIX, MISSPELT = Waiver("Why", hotfix=True), Waiver("Why", ("cots",))
GROUPED = replace(SCORES, groups=list("abcdef"))
FAULTS = [
    (check_candidate, edited(candidate_policy="{ }"), "invalid_field", "payload.candidatePolicy"),
    (check_candidate, edited(candidate_policy="[]"), "invalid_field", "payload.candidatePolicy"),
    (
        check_identity,
        edited(candidate_id=OTHER_ID),
        "candidate_id_mismatch",
        "payload.candidatePolicy",
    ),
    (check_identity, edited(gate_version="other"), "invalid_field", "payload.criteria"),
    (check_identity, edited(receipt_id=OTHER_ID), "receipt_id_mismatch", "payload"),
    (check_identity, FORGED, "invalid_signature", "signature.signatureBase64"),
    (check_statistics, WRONG_P, "statistics_mismatch", "payload.pValues"),
    (check_statistics, edited(decision="rejected"), "decision_mismatch", "payload.decision"),
    (check_statistics, edited(gates={}), "decision_mismatch", "payload.decision"),
    (check_statistics, scored(task_ids=list("abbcde")), "pairs_mismatch", "payload.scores.taskIds"),
    (check_statistics, scored(groups=["g"]), "pairs_mismatch", "payload.scores.groups"),
    (check_statistics, scored(baseline={}), "pairs_mismatch", "payload.scores.baseline"),
    (check_statistics, scored(candidate={}), "pairs_mismatch", "payload.scores.candidate"),
    (check_statistics, scored(slices={"x": []}), "pairs_mismatch", "payload.scores.slices"),
    (check_statistics, edited(waiver=HOTFIX), "invalid_field", "payload.waiver"),
    (check_statistics, edited(waiver=MISSPELT), "invalid_field", "payload.waiver.metrics"),
    (check_statistics, stopped(["t1"]), "pairs_mismatch", "payload.unscored.taskIds"),
    (check_statistics, stopped(["u"], ["g"]), "pairs_mismatch", "payload.unscored.groups"),
    (check_statistics, stopped(["u"], scores=GROUPED), "pairs_mismatch", "payload.unscored.groups"),
    (check_statistics, stopped(["u"], ["g"], GROUPED), "decision_mismatch", "payload.decision"),
]


def test_each_fault_has_its_code_and_its_field():
    assert check_identity(SOUND) == key("signer").key_id
    assert check_identity(replace(SOUND, signature=None)) is None
    for check, given, code, field in FAULTS:
        error = refused(InvalidReceipt, check, given)
        assert (error.code, error.field) == (code, field)
        assert error.problem and "None" not in error.reason


@pytest.mark.parametrize(("tasks", "what"), [(7, "paired tasks"), (6, "paired scores")])
def test_too_many_scores_are_refused_by_their_source(monkeypatch, tasks, what):
    monkeypatch.setattr(limits, "PAIRED_TASKS", 6)
    monkeypatch.setattr(limits, "PAIRED_SCORES", 10)
    needs = Needs(("a", "b"), ())
    verify.check_size(5, needs, "scores.csv")
    reason = refused(BadInput, verify.check_size, tasks, needs, "scores.csv").reason
    assert what in reason and "scores.csv" in reason


def test_a_policy_past_the_limit_is_refused_by_its_source(monkeypatch):
    monkeypatch.setattr(limits, "POLICY_BYTES", 5)
    error = refused(BadInput, verify.check_candidate, SOUND.payload, "new.json", limited=True)
    assert error.code == "limit_exceeded" and "new.json" in error.reason


@pytest.mark.parametrize("limit", ["PAIRED_TASKS", "POLICY_BYTES"])
def test_only_a_new_receipt_is_held_to_the_limits(monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 5)
    assert verify.verify(DATA, "new.json", limited=False, statistics=True)[2] == DATA
    error = refused(BadInput, verify.verify, DATA, "new.json", limited=True, statistics=True)
    assert error.code == "limit_exceeded" and "new.json" in error.reason


def test_a_receipt_that_was_laid_out_anew_is_kept_in_its_canonical_bytes():
    spaced = msgspec.json.format(DATA)
    assert verify.verify(spaced, "new.json", limited=True, statistics=True)[2] == DATA


def test_bytes_that_are_no_receipt_are_not_under_criteria():
    assert is_under_criteria(DATA) and is_under_criteria(BOM_UTF8 + DATA)
    not_utf_8, too_deep = DATA.replace(b"receipt/v2", b"\xff"), b'{"a":' * 100_000
    for data in (b"", b"{}", DATA[:-9], not_utf_8, too_deep):
        assert is_under_criteria(data) is False


def test_a_violation_names_its_place_and_stays_short():
    assert envelope_violation({"required": ["a"]}, {}).startswith("the policy: 'a'")
    short = {"properties": {"a": {"maxLength": 1}}}
    whole, cut = (envelope_violation(short, {"a": "x" * length}) for length in (286, 287))
    assert whole == f"a: '{'x' * 286}' is too long"
    assert cut == f"a: '{'x' * 99} ... {'x' * 137}' is too long"
    assert "over 150 keywords" in envelope_violation({"$ref": "#"}, {})


def test_a_reference_to_another_file_is_never_followed(tmp_path):
    (tmp_path / "anything.json").write_text("{}")
    envelope = {"$ref": (tmp_path / "anything.json").as_uri()}
    assert "cannot be applied" in envelope_violation(envelope, {})
