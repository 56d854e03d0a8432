"""A command or an MCP call that is stopped leaves no process behind, and commits nothing."""

import json
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from tests.support.processes import COMMAND, eventually

HANGING = "sh -c 'sleep 600 & touch started.$$; wait'"
SCORING = ("--tasks", "tasks.json", "--scorer", HANGING, "--private-key", "../signer.pem")


def is_dead(process):
    try:
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@contextmanager
def running(*words):
    """A process, and a list for those of its descendants that must be dead after the block."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    descendants = []
    with subprocess.Popen(words, text=True, preexec_fn=default_signals, **pipes) as process:
        try:
            yield process, descendants
            assert descendants
            eventually(lambda: all(map(is_dead, descendants)))
        finally:
            for survivor in [process, *descendants]:
                with suppress(psutil.NoSuchProcess):
                    survivor.kill()


def default_signals():
    """Whatever started the tests may be ignoring these."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def scorers_of(process):
    eventually(lambda: len(list(Path().glob("started.*"))) == 2)
    return psutil.Process(process.pid).children(recursive=True)


@pytest.fixture
def one_task(project):
    Path("tasks.json").write_text('[{"id": "t"}]')
    Path("new.json").write_text('{"weight": 2}')
    return project


def send(server, method, number=None, **params):
    message = {"jsonrpc": "2.0", "method": method, "params": params}
    print(json.dumps(message | ({"id": number} if number else {})), file=server.stdin, flush=True)


def greet(server):
    client = {"name": "test", "version": "1"}
    send(server, "initialize", 1, protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    assert "result" in json.loads(server.stdout.readline())
    send(server, "notifications/initialized")


@pytest.mark.parametrize(
    ("name", "code"), [("SIGHUP", 129), ("SIGINT", 130), ("SIGTERM", 143), ("SIGKILL", -9)]
)
def test_a_signal_to_evaluate_leaves_no_scorer(one_task, name, code):
    with running(*COMMAND, "evaluate", "--candidate", "new.json", *SCORING) as (process, children):
        children += scorers_of(process)
        process.send_signal(getattr(signal, name))
        assert process.wait(60) == code
    assert not one_task.flywheel.receipts()


@pytest.mark.parametrize("ending", ["SIGTERM", "SIGHUP", "closed input", "cancellation"])
def test_an_mcp_evaluation_that_is_stopped_leaves_no_scorer(one_task, ending):
    with running(*COMMAND, "mcp", *SCORING) as (server, children):
        greet(server)
        send(server, "tools/call", 2, name="evaluate", arguments={"candidate": {"weight": 2}})
        children += scorers_of(server)
        if ending == "cancellation":
            send(server, "notifications/cancelled", requestId=2)
            send(server, "tools/call", 3, name="receipts", arguments={})
            assert json.loads(server.stdout.readline())["id"] == 3
            eventually(lambda: all(map(is_dead, children)))
        if ending.startswith("SIG"):
            server.send_signal(getattr(signal, ending))
            assert server.wait(30) == 128 + getattr(signal, ending)
        else:
            server.stdin.close()
            assert server.wait(30) == 0
        assert "Traceback" not in server.stderr.read()
    assert not one_task.flywheel.receipts()


def test_an_mcp_promotion_that_is_cancelled_while_it_waits_commits_nothing(project):
    arguments, folder = {"receipt_id": project.submit(), "confirm": True}, project.layout.folder
    with running(*COMMAND, "mcp") as (server, watched):
        watched.append(psutil.Process(server.pid))
        greet(server)
        with project.disk.lock(folder, 0):
            send(server, "tools/call", 2, name="promote", arguments=arguments)
            send(server, "tools/call", 4, name="status", arguments={})
            assert json.loads(server.stdout.readline())["id"] == 4
            time.sleep(0.5)  # The promotion is now waiting.
            send(server, "notifications/cancelled", requestId=2)
            send(server, "tools/call", 3, name="status", arguments={})
            assert json.loads(server.stdout.readline())["id"] == 3
        time.sleep(0.5)  # One that still waited would now commit.
        server.stdin.close()
        assert server.wait(30) == 0
    assert project.flywheel.status().state.serving_epoch == 0


# An audit that is slow enough to be caught with its workers.
STALLED_AUDIT = """
import time
from ruflo_flywheel.audit import checks, examine
from ruflo_flywheel.cli.main import main

def stall(runner):
    finish(runner)
    print("stalled", flush=True)
    time.sleep(600)

examine._BATCH_TRANSACTIONS = 1
finish, checks.CheckRunner.finish = checks.CheckRunner.finish, stall
main()
"""


@pytest.mark.parametrize(("name", "code"), [("SIGTERM", 143), ("SIGKILL", -9)])
def test_a_signal_to_audit_leaves_no_worker(project, name, code):
    project.advance(1)
    with running(sys.executable, "-c", STALLED_AUDIT, "audit", "--workers", "2") as (
        audit,
        workers,
    ):
        assert audit.stdout.readline() == "stalled\n"
        workers += psutil.Process(audit.pid).children(recursive=True)
        audit.send_signal(getattr(signal, name))
        assert audit.wait(60) == code
