"""Files as people really save them: the same result as a clean one, or a message that says why."""

import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives import serialization as s
from cryptography.hazmat.primitives.asymmetric import ec, ed25519

from faultsuite.fixtures import key
from ruflo_flywheel import BadInput, read_scores, read_tasks
from ruflo_flywheel.common.keys import public_pem
from ruflo_flywheel.evaluation.policy_files import read_policy
from ruflo_flywheel.inputs.keys import read_public_key, read_signing_key

from .support import COMMAND, ROOT, execute, refused

EXPECTED = [("café", 0.5, 1.0), ("b 2", 0.0, 0.25)]
CLEAN = "taskId,baselineScore,candidateScore\ncafé,0.5,1\nb 2,0,0.25\n"
ROWS = [{"taskId": t, "baselineScore": b, "candidateScore": c} for t, b, c in EXPECTED]

SAME = {
    "clean": CLEAN,
    "a byte order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR and no last line end": CLEAN.strip().replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "spaces after commas": CLEAN.replace(",", ", "),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "Excel's separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "quoted decimal commas": 'task,baseline,candidate\ncafé,"0,5",1\nb 2,0,"0,25"\n',
    "other spellings": " Task ID ,baseline_score,CANDIDATE-SCORE\n café ,.5,1.0\nb 2,-0,2.5E-1\n",
    "an index and a note": ',candidate,note,id,baseline\n0,1,"x,\ny",café,0.5\n1,0.25,,b 2,0\n',
    "a title and empty rows": "Run 7, final,,\n,,\n\n" + CLEAN.replace("\nb", "\n,,\n\nb") + ",,\n",
    "a decomposed accent": CLEAN.replace("é", "e\u0301"),
    "pass, fail and per cent": "task,baseline,candidate\ncafé,50%,TRUE\nb 2,fail,25 %\n",
    "JSON": json.dumps(ROWS, indent=2),
    "JSON under a key": json.dumps({"run": 7, "results": ROWS}),
    "JSON by column": json.dumps({k: {"0": ROWS[0][k], "1": ROWS[1][k]} for k in ROWS[0]}),
    "JSON Lines with CR": "\r".join(map(json.dumps, ROWS)),
    "JSON Lines": "\n\n".join(map(json.dumps, ROWS)).replace("1.0", "true") + "\r\n",
}

HEAD = "task,baseline,candidate\n"
REFUSED = {
    HEAD + "a,1,2\n\nb,,2\n": "row 4: baselineScore is empty",
    HEAD + "a,1\n": "row 2: candidateScore is empty",
    HEAD + "a,NaN,2\n": "row 2: baselineScore is 'NaN'",
    HEAD + "a,1,#DIV/0!\n": "row 2: candidateScore is '#DIV/0!'",
    HEAD + "a,1,2\n a,1,2\n": "row 3 repeats the task 'a' of scores, row 2",
    HEAD + ",1,2\n": "row 2 has no task ID",
    HEAD + "a,0,5,0,7\n": "row 2 has 5 cells under 3 headers",
    HEAD + 'a,"1,234",2\n': "row 2: '1,234' may be a fraction or a thousand",
    HEAD + 'a,0.5,"0,7"\n': "row 2: candidateScore is '0,7'",
    HEAD + 'a,1,2\n"b,1,2\nc,1,2\n': "row 3: unexpected end of data",
    HEAD + "a,1,2\nAverage,1,2\n": "row 3: 'Average' looks like a summary",
    HEAD + "a,1,2\nOverall avg.,1,2\n": "looks like a summary",
    HEAD + "a,1,2\n" + HEAD: "row 3: baselineScore is 'baseline'",
    HEAD: "has no tasks",
    " \n": "is empty",
    "task,old,new\na,1,2\n": "name the right column with --baseline-column",
    "task,baseline,Baseline,candidate\na,1,1,2\n": "both 'baseline' and 'Baseline'",
    '[{"id": "a", "baseline": NaN, "candidate": 1}]': "item 1: baselineScore is NaN",
    '[{"id": "a", "baseline": null, "candidate": 1}]': "item 1: baselineScore is empty",
    '{"id": "a", "baseline": 1, "candidate": 1}\n{"id": "b"}\n': "line 2: there is no",
    '[{"id": "a", "id": "b", "baseline": 1, "candidate": 1}]': "the key 'id' is repeated",
}


def saved(text, name="scores", encoding="utf-8"):
    Path(name).write_bytes(text.encode(encoding))
    return name


@pytest.mark.parametrize("variant", SAME)
def test_scores_read_as_the_clean_file_does(variant):
    assert read_scores(saved(SAME[variant])) == EXPECTED


@pytest.mark.parametrize("text", REFUSED, ids=REFUSED.values())
def test_bad_scores_are_refused_with_their_row_and_cause(text):
    reason = refused(BadInput, read_scores, saved(text)).reason
    assert reason.startswith("scores") and REFUSED[text] in reason


@pytest.mark.parametrize(("encoding", "line"), [("cp1252", 2), ("utf-16", 1)])
def test_text_that_is_not_utf_8_is_named(encoding, line):
    reason = refused(BadInput, read_scores, saved(CLEAN, encoding=encoding)).reason
    assert f"scores, line {line}: the text is not UTF-8" in reason


@pytest.mark.parametrize(("text", "cause"), [("// run 7\n[]", "line 1"), ("7", "item 1")])
def test_a_file_named_json_is_judged_as_json(text, cause):
    assert f"s.json, {cause}" in refused(BadInput, read_scores, saved(text, "s.json")).reason


def test_options_name_the_columns_and_the_decimal_mark():
    names = {"task_column": "Query", "baseline_column": "v1", "candidate_column": "V 2"}
    text = 'query,v2,v1,baseline\na,"1,500","1,250",9\n'
    assert read_scores(saved(text), decimal_mark=",", **names) == [("a", 1.25, 1.5)]


def test_two_files_are_joined_by_task():
    old = saved("id,score\ncafé,0.5\nb 2,0\n", "old")
    new = saved('{"id": "b 2", "score": 0.25}\n{"id": "café", "score": true}', "new")
    assert read_scores(old, new) == EXPECTED
    short = saved("id,score\ncafé,1\n", "short")
    for pair in ((old, short), (short, old)):
        reason = refused(BadInput, read_scores, *pair).reason
        assert "old, row 3: the task 'b 2' is not in short" in reason


def test_tasks_keep_all_of_their_fields():
    assert read_tasks(saved("Task ID;query\n7;where?\n")) == {
        "7": {"Task ID": "7", "query": "where?"}
    }
    assert read_tasks(saved('{"id": 7, "k": [0.5]}')) == {"7": {"id": 7, "k": [0.5]}}


def test_a_spreadsheets_file_gives_the_same_receipt(project, cli):
    clean = (ROOT / "examples" / "scores.csv").read_text()
    untidy = "\ufeffMy run;;\r\n" + clean.upper().split("\n")[0].replace(",", ";") + "\r\n"
    untidy += clean.split("\n", 1)[1].replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    candidate = saved('{"a": 1}', "candidate.json")
    first, second = (
        cli("evaluate", "--candidate", candidate, "--scores", saved(text), "--json").json["receipt"]
        for text in (clean, untidy)
    )
    for field in ("pairedOutcomes", "corpusHash", "baselineScore", "candidateScore", "decision"):
        assert first["payload"][field] == second["payload"][field]


RESAVED = [
    lambda text: "\ufeff" + text,
    lambda text: text.replace("\n", "\r\n"),
    lambda text: text.strip(),
    lambda text: "\n" + "".join(f"    {line}\n" for line in text.splitlines()),
]


@pytest.mark.parametrize("resave", RESAVED, ids=["mark", "CRLF", "no line end", "indented"])
def test_receipts_policies_and_keys_survive_saving_again(world, resave):
    receipt, signer = json.loads(world.receipt()), key("signer")
    text = resave(json.dumps(dict(reversed(receipt.items())), indent=2) + "\n")
    assert world.flywheel.register_receipt(text.encode()).signer == signer.key_id
    assert read_policy(saved(resave('{\n"a": 1.50,\n"b": 2.0\n}\n'))) == {"a": 1.5, "b": 2}
    assert read_public_key(saved(resave(public_pem(signer.key_id)))) == signer.key_id
    assert read_signing_key(saved(resave(signer.to_pem().decode()))).key_id == signer.key_id


def test_a_wrong_key_is_named_for_what_it_is():
    ours, other = ed25519.Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP256R1())

    def private(key, encryption):
        return key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, encryption)

    def public(key):
        return key.public_key().public_bytes(s.Encoding.PEM, s.PublicFormat.SubjectPublicKeyInfo)

    for read, pem, named in (
        (read_public_key, private(ours, s.NoEncryption()), "is a private key"),
        (read_signing_key, public(ours), "is a public key"),
        (read_signing_key, private(ours, s.BestAvailableEncryption(b"x")), "is encrypted"),
        (read_signing_key, private(other, s.NoEncryption()), "is a key for EC, not for Ed25519"),
        (read_public_key, public(other), "is a key for EC, not for Ed25519"),
        (read_public_key, b"ssh-ed25519 AAAA", "is not a public key in PEM"),
        (read_signing_key, b"", "is not a private key"),
    ):
        assert f"k.pem {named}" in refused(BadInput, read, saved(pem.decode(), "k.pem")).reason


def test_a_dash_reads_standard_input_and_a_subfolder_finds_the_project(project):
    below = project.root / "a" / "b"
    below.mkdir(parents=True)
    assert execute(*COMMAND, "register", "-", input=project.receipt().decode(), cwd=below).code == 0
    assert len(project.flywheel.receipts()) == 1
