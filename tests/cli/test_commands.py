"""The command line: its JSON, its exit codes, and how it behaves in a terminal and a pipe."""

import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import click
import pytest

from faultsuite.selftest.stage.fixtures import key, policy
from faultsuite.selftest.stage.world import JOURNAL, ORDER
from ruflo_flywheel import __version__
from ruflo_flywheel.common.times import write_time
from tests.support import ROOT
from tests.support.commands import LEAVES, WHY, commands
from tests.support.journals import OTHER_ID
from tests.support.processes import COMMAND, execute


@pytest.mark.parametrize("path", [(), *dict(commands())], ids=" ".join)
def test_every_help_has_an_example_that_parses(cli, path):
    ran = cli(*path, "--help")
    assert not [line for line in ran.out.partition("Commands:")[2].splitlines() if "..." in line]
    example = ran.out.split("Example:\n")[1].splitlines()[0].split(">")[0]
    program, *words = shlex.split(example)
    assert (ran.code, program, tuple(words[: len(path)])) == (0, "ruflo-flywheel", path)
    leaf = next(leaf for leaf in LEAVES if tuple(words[: len(leaf)]) == leaf)
    assert LEAVES[leaf].make_context(program, words[len(leaf) :]).params["as_json"] is False


def test_init_says_that_a_given_ledger_key_must_be_given_again(cli):
    assert "--ledger-key" not in cli("init").out
    assert "not remember --ledger-key" in cli("init", "--name", "b", "--ledger-key", "k.pem").out


@pytest.mark.parametrize("path", LEAVES, ids=" ".join)
def test_with_json_even_a_failure_is_one_json_value(cli, path):
    ran = cli(*path, "--project-root", "absent", "--json", "--no-such-option")
    assert (ran.code, ran.json["success"], ran.json["code"], ran.err) == (2, False, "usage", "")


def test_exit_codes(project, cli):
    def outcome(*words):
        ran = cli(*words, "--json")
        return ran.code, ran.json["code"]

    first, second = project.submit(1), project.submit(2)
    assert outcome("promote", first, "--dry-run") == (0, "eligible")
    assert outcome("promote", first) == (1, "confirmation_required")
    assert outcome("promote", OTHER_ID, "--confirm") == (1, "receipt_not_found")
    assert outcome("status", "--project-root", "absent") == (2, "no_store")
    assert outcome("register", "absent.json") == (2, "unreadable_file")
    assert outcome("keygen", "../signer.pem") == (2, "file_exists")
    with project.disk.lock(project.layout.folder, 0):
        assert outcome("recover", "--lock-timeout", 0) == (4, "busy")
    obstacle = Path(f"{project.layout.pointer}.tmp")
    obstacle.mkdir()
    assert outcome("promote", first, "--confirm") == (4, "promoted")
    obstacle.rmdir()
    assert outcome("promote", first, "--confirm") == (0, "already_promoted")
    assert outcome("promote", second, "--confirm") == (1, "stale_baseline")
    project.put(JOURNAL, b"")
    assert outcome("status") == (3, "journal_damaged")


def test_the_json_has_the_specifications_fields(project, cli):
    promoted = cli("promote", project.submit(), "--confirm", "--json").json
    status, [receipt] = cli("status", "--json").json, cli("receipts", "--json").json
    assert " ".join(status["state"]) == (
        "lineageId activeChampionRef activeGateVersion activePolicySchemaVersion "
        "activeSafetyEnvelopeRef ledgerHead servingEpoch transactionVersion"
    )
    assert (
        " ".join(status["served"]) == "championRef servingEpoch materializedAt materializationHash"
    )
    assert " ".join(receipt["state"]) == (
        "receiptId status registeredAt promotedAt promotionTransactionId"
    )
    assert {"success", "idempotent", "reason", "code", "materialized"} <= set(promoted)
    assert {"receiptId", "championRef", "servingEpoch"} <= set(promoted)
    history = cli("history", "--json").json
    assert history["ledgerHead"] == promoted["ledgerHead"] == status["state"]["ledgerHead"]
    assert history["commits"][0]["transactionId"] == promoted["transactionId"]


def test_registering_several_keeps_all_or_none(project, cli):
    for number in (1, 2):
        Path(f"{number}.json").write_bytes(project.receipt(number))
    Path("bad.json").write_text("{}")
    ran = cli("register", "1.json", "bad.json", "2.json")
    assert ran.code == 2 and "bad.json" in ran.err and not project.flywheel.receipts()
    assert len(cli("register", "1.json", "2.json", "--json").json["receipts"]) == 2


def test_looking_back(project, cli):
    start_ms = project.now_ms
    for number in (1, 2, 3):
        project.now_ms += 1_000
        project.advance(number)
    pending = project.submit(4)[7:19]
    assert [c["servingEpoch"] for c in cli("history", "--limit", 2, "--json").json["commits"]] == [
        2,
        3,
    ]
    assert cli("receipts", "--limit", 1).out.splitlines()[1].startswith(pending)
    assert f"promotable now: {pending}" in cli("status").out
    assert cli("diff", 1, pending).out == "~ weight: 1.5 -> 4.5\n"
    assert cli("replay", "--epoch", 2, "--json").json["params"] == policy(2)
    for offset_ms, epoch in ((0, 0), (1_999, 1), (2_000, 2)):
        at = write_time(start_ms + offset_ms)
        assert cli("replay", "--at", at, "--json").json["state"]["servingEpoch"] == epoch
    for wrong in (["--at", "1/2/2030"], ["--at", "1999-01-01"], ["--epoch", 9]):
        assert cli("replay", *wrong).code == 2
    shown = cli("show", 1).out
    assert "promote by suite" in shown and shown.count("\nok  ") == 16 and "FAILS" not in shown
    assert cli("revoke", pending, *WHY).code == 0 and "FAILS  status" in cli("show", pending).out


def test_journal_filters_and_reads_past_damage(project, cli):
    project.advance(1)
    project.flywheel.trust_key(key("other").key_id, **ORDER)

    def listed(*filters):
        return [line["transaction"] for line in cli("journal", *filters, "--json").json]

    assert listed("--kind", "promote") == [3] * 9 and listed("--from", 2, "--to", 2) == [2] * 4
    assert listed("--containing", key("other").key_id) == [4, 4] and listed("--limit", 0) == []
    journal = project.get(JOURNAL)
    project.put(JOURNAL, journal.replace(b"swapChampion", b"swapChampioN"))
    assert cli("journal").out.count("DAMAGED") == 2 and listed()[-1] == 4


def test_each_order_reaches_the_journal_from_its_flags(project, cli):
    project.advance(1)
    for words in (
        "rollback --to-epoch 0",
        f"reconfigure --gate-version g --policy-schema s --safety-envelope {OTHER_ID} "
        "--allow-attestor a",
        "evidence-reset",
        "keys trust ../other.pub",
        "keys distrust ../signer.pub",
        "keys rotate --new-key ../new.pem",
    ):
        assert cli(*words.split(), "--reason", "r").code == 1
        assert cli(*words.split(), "--confirm").code == 2
        assert cli(*words.split(), *WHY, "--actor", "me").code == 0
    keys = cli("keys", "list", "--json").json
    assert keys["trust"]["trustedKeys"] == [key("other").key_id] and keys["trust"]["attestors"] == [
        "a"
    ]
    assert project.flywheel.status().state.active_safety_envelope_ref == OTHER_ID
    assert cli("audit").code == 0


def in_a_terminal(words, typed):
    ours, theirs = pty.openpty()
    streams = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    with subprocess.Popen([*COMMAND, *words], env=os.environ | {"TERM": "xterm"}, **streams) as run:
        os.close(theirs)
        os.write(ours, typed)
        shown = b""
        try:
            while chunk := os.read(ours, 4096):
                shown += chunk
        except OSError:  # How Linux says that the other end has closed.
            pass
    os.close(ours)
    return run.returncode, shown.decode()


def test_a_terminal_is_asked_and_sees_progress(project):
    promote = ["promote", project.submit()]
    assert in_a_terminal(promote, b"\n")[0] == 1
    code, shown = in_a_terminal(promote, b"y\n")
    assert code == 0 and "Serve the champion" in shown and "Promoted as epoch 1" in shown
    assert shown.index("~ weight: 0.5 -> 1.5") < shown.index("score: better") < shown.index("Serve")
    assert "Auditing" in in_a_terminal(["audit"], b"")[1]


def test_a_piped_yes_is_no_confirmation(project):
    assert execute(*COMMAND, "promote", project.submit(), input="y\n").code == 1


@pytest.mark.parametrize("words", [["journal"], ["status", "--json"], ["--help"]])
def test_a_closed_pipe_ends_quietly(project, words):
    reader, writer = os.pipe()
    os.close(reader)
    ran = execute(*COMMAND, *words, capture_output=False, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert ran.code != 0 and ran.err == ""


@pytest.mark.parametrize(("name", "code"), [("INT", 130), ("TERM", 143)])
def test_a_signal_ends_an_evaluation_quietly_and_leaves_no_receipt(project, name, code):
    examples, scorer = ROOT / "examples", f"sh -c 'kill -{name} $PPID; sleep 600'"
    words = "--candidate", examples / "candidate.json", "--tasks", examples / "tasks.jsonl"
    ran = execute(
        *COMMAND,
        *("evaluate", *words, "--scorer", scorer, "--concurrency", 1),
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert (ran.code, ran.err.strip()) == (code, "") and not project.flywheel.receipts()


@pytest.mark.parametrize(
    "words",
    [
        ("rollback", "--to-epoch", 0, *WHY, "--project-root", ""),
        ("init", "--project-root", "new", "--policy", ""),
        ("keys", "rotate", "--new-key", "-", *WHY),
        ("audit", "--html", "-"),
    ],
)
def test_an_empty_path_or_a_dash_for_an_output_is_refused(project, cli, words):
    assert cli(*words, "--json").json["code"] == "usage"


def test_evaluating_the_champion_against_itself_is_refused(project, cli):
    Path("scores.csv").write_text("id,baseline,candidate\na,0,1\n")
    evaluate = "evaluate", "--candidate", "new.json", "--scores", "scores.csv"
    Path("new.json").write_text('{"weight": 0.5}')
    refusal = cli(*evaluate)
    assert refusal.code == 2 and "the champion itself" in refusal.err
    Path("new.json").write_text('{"weight": 1.5}')
    assert "from 0" in cli(*evaluate).out


def test_keygen_overwrites_neither_file(cli):
    Path("pinned.pem.pub").write_text("an auditor's")
    assert cli("keygen", "pinned.pem", "--json").json["code"] == "file_exists"
    assert Path("pinned.pem.pub").read_text() == "an auditor's"


def test_journal_searches_the_json(project, cli):
    assert len(cli("journal", "--containing", '"importedFrom":null', "--json").json) == 1


def test_a_mistyped_command_gets_a_suggestion(cli):
    can_suggest = hasattr(click.exceptions, "NoSuchCommand")  # From click 8.4 on.
    assert ("'status'" if can_suggest else "No such command") in cli("stauts").err


def test_version_and_completion(cli):
    assert cli("--version").out == f"ruflo-flywheel {__version__}\n"
    assert all("_RUFLO_FLYWHEEL_COMPLETE" in cli("completion", s).out for s in ("zsh", "fish"))
    typing = {"COMP_WORDS": "ruflo-flywheel keys ro", "COMP_CWORD": "2"}
    ran = execute(*COMMAND, env=typing | {"_RUFLO_FLYWHEEL_COMPLETE": "bash_complete"})
    assert ran.out == "plain,rotate\n"
