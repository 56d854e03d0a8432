"""docs/how-to/ruflo.md, followed step by step with the published ruflo."""

import json
import os
import re
import shlex
import shutil
from pathlib import Path

import pytest

from ruflo_flywheel import Flywheel
from tests.support.manual import blocks
from tests.support.processes import execute
from tests.support.published_ruflo import RUFLO, git, mcp_tools, printed_json

pytestmark = pytest.mark.usefixtures("quiet_ruflo")

POINTER = ".claude-flow/harness-active-policy.json"
STEPS = blocks("docs/how-to/ruflo.md", "sh")[:8]
ADOPT, STORE_PATTERN, MANIFEST, RUN, PROMOTE, DAEMON_ROUND, ROLL_BACK, UNDO = STEPS


@pytest.fixture
def installed(stack, tmp_path, monkeypatch):
    """`ruflo` is on PATH. So is an `npx` that runs it, where the real one would fetch it."""
    command, folder = shlex.join(map(str, stack.command)), tmp_path / "bin"
    folder.mkdir()
    # claude-flow 3.43.0 was published without files that its own `init` needs.
    usual = RUFLO.parents[1] / ".bin" / "ruflo"
    init = f'[ "$1" = init ] && exec node {shlex.quote(str(usual))} "$@";'
    for name, first in (("ruflo", init), ("npx", "shift 2;")):
        (folder / name).write_text(f'#!/bin/sh\n{first} exec {command} "$@"\n')
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}{os.pathsep}{os.environ['PATH']}")
    (tmp_path / "project").mkdir()
    monkeypatch.chdir(tmp_path / "project")


def shell(script):
    ran = execute("sh", "-ec", script, input="")
    assert ran.code == 0, ran
    return ran


def claudes_server(**variables):
    entry = json.loads(Path(".mcp.json").read_text())["mcpServers"]["claude-flow"]
    return mcp_tools([entry["command"], *entry["args"]], os.environ | entry["env"] | variables)


def hits():
    """How many of the 60 labelled queries find their pattern first, in a new MCP server."""
    with claudes_server() as tool:
        found = [
            tool("neural_patterns", action="search", query=f"w{n}x", mode="hybrid", limit=5)
            for n in range(60)
        ]
    return sum(f"target{n}z" in one["results"][0]["name"] for n, one in enumerate(found))


def want_one_decoy():
    """Add a held-out query that the first gain makes worse, where ruflo's canary samples."""
    path = Path(".claude/eval/anchor.json")
    decoy = {"id": "t39a", "q": "w32x", "labels": ["bump w32x"]}
    path.write_text(json.dumps({"tasks": [*json.loads(path.read_text())["tasks"], decoy]}))


def ruflos_own_verdict():
    [ledger] = Path(".claude-flow/metrics").glob("*improvement*.jsonl")
    return json.loads(ledger.read_text().splitlines()[-1])["reason"]


def test_from_ruflo_init_to_gains_that_its_rule_refuses_and_back_to_ruflo(
    stack, installed, tmp_path, monkeypatch
):
    git("init")
    signer = re.search(r"The signer's key is (\S+\.pem)", shell(ADOPT).out)[1]
    monkeypatch.setenv("SIGNER", signer)
    assert '"success": true' in shell(STORE_PATTERN).out
    Path(".claude-flow/neural/models.json").unlink()
    stack.make_project(Path.cwd())
    shutil.move("eval", ".claude/eval")
    want_one_decoy()
    shell(MANIFEST)
    right_hash = re.search(r"got (sha256:\w+)", shell(RUN).out)[1]
    shell(MANIFEST.replace("HASH", right_hash))
    git("add", "-A")
    git("commit", "-m", "Adopt")
    assert str(tmp_path) not in Path(".mcp.json").read_text()
    at_first = hits()

    run = printed_json(shell(RUN))
    assert run["promotable"] and ruflos_own_verdict() == "rejected — canary_no_worse"
    assert printed_json(shell(PROMOTE.replace("ID", run["receiptId"])))["servingEpoch"] == 1
    with claudes_server(RUFLO_FLYWHEEL_SIGNING_KEY=signer) as tool:

        def flywheel(operation, **given):
            return tool("metaharness_flywheel", operation=operation, **given)["data"]

        keys = {"privateKeyPath": signer, "publicKeyPath": f"{signer}.pub"}
        second = flywheel("run", proposer="local", sample=8, **keys)["receiptId"]
        assert flywheel("promote", receiptId=second, confirm=True, **keys)["servingEpoch"] == 2
        listed = [(r["receiptId"], r["anchorRef"], r["signed"]) for r in flywheel("receipts")]
        assert listed == [(run["receiptId"], right_hash, True), (second, right_hash, True)]
        assert flywheel("status")["state"]["receiptStates"][second]["status"] == "consumed"
        assert flywheel("history")["commits"][1]["receiptId"] == second
    at_best = hits()
    assert at_best > at_first + 20

    Path(POINTER).chmod(0o644)  # As it is for root.
    shell("ruflo agent list; git checkout -q -b other; git checkout -q -- .; git stash -qu")
    assert hits() == at_best
    shell(DAEMON_ROUND)
    report = json.loads(Path(".claude-flow/metrics/harness-loop.json").read_text())
    assert report["flywheel"]["ran"] and report["flywheel"]["drift"]["checked"]
    assert report["lineage"]["generations"] == 2

    shell(f"{ROLL_BACK}\nruflo-flywheel doctor")
    store = Flywheel.open(".")
    champion, head = store.served().params, store.history().ledger_head
    assert champion == run["candidateConfig"] and store.audit().valid
    shell(UNDO)
    ledger = printed_json(shell("ruflo metaharness flywheel status"))["ledger"]
    assert (ledger["valid"], ledger["commits"], ledger["head"]) == (True, 3, head)
    assert json.loads(Path(POINTER).read_text())["params"] == champion
    assert at_first < hits() <= at_best
