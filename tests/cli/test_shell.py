"""An empty shell variable, a closed stream, and Ctrl-C while a command starts."""

import sys

import pytest

from tests.support.processes import COMMAND, execute


@pytest.mark.parametrize("swallowed", ["--dry-run", "--dryrun", "--actor=me", "-h", "--"])
def test_an_option_is_never_taken_as_the_value_of_another(swallowed, project, cli):
    ran = cli("promote", project.submit(), "--reason", swallowed, "--confirm")
    assert ran.code == 2 and "--reason has no value" in ran.err
    assert project.flywheel.status().state.serving_epoch == 0


def test_a_command_in_a_group_swallows_no_option(project, cli):
    ran = cli("keys", "distrust", "../signer.pub", "--reason", "--json", "--confirm")
    assert (ran.code, ran.json["code"]) == (2, "usage")


@pytest.mark.parametrize(
    "reason", [["--reason=--dry-run"], ["--reason", "--force was needed"], ["--reason", "-5%"]]
)
def test_a_value_may_still_begin_with_a_dash(reason, project, cli):
    assert cli("promote", project.submit(), *reason, "--confirm").code == 0
    assert reason[-1].removeprefix("--reason=").encode() in project.layout.journal.read_bytes()


def test_a_second_file_does_not_replace_the_first_in_silence(cli):
    ran = cli("init", "--criteria", "goals.toml", "--criteria=guardrails.toml")
    assert ran.code == 2 and "--criteria takes one file" in ran.err


def test_a_closed_stream_leaves_the_exit_code_true(project):
    def code(redirection, *words):
        return execute("sh", "-c", f'exec "$@" {redirection}', "sh", *COMMAND, *words).code

    assert code("<&- >&-", "promote", project.submit(), "--confirm") == 0
    assert project.flywheel.status().state.serving_epoch == 1
    assert code("2>&-", "audit", "--workers", "1") == 0
    assert code("2</dev/null", "show", "7") == 2  # Open, but every write fails.


INTERRUPTED_IMPORT = """
import sys
from ruflo_flywheel.cli.start import main

class Interrupted:
    def __set_name__(self, *_):
        raise KeyboardInterrupt

class Finalised:
    def __del__(self):
        raise KeyboardInterrupt

class Finder:
    def find_spec(self, name, *_):
        if name == "click":
            {}

sys.meta_path.insert(0, Finder())
main()
"""


@pytest.mark.parametrize(
    "moment", ["raise KeyboardInterrupt", "type('A', (), {'a': Interrupted()})", "Finalised()"]
)
def test_ctrl_c_during_an_import_ends_the_command_in_silence(moment):
    assert execute(sys.executable, "-c", INTERRUPTED_IMPORT.format(moment), "-h") == (130, "", "")


LEFT_TO_DO = """
import atexit, os, threading
from ruflo_flywheel.cli.start import main

{}
main()
"""


@pytest.mark.parametrize(
    "work",
    [
        "atexit.register(os.write, 2, b'done')",
        "threading.Thread(target=lambda: (threading.main_thread().join(), os.write(2, b'done')))"
        ".start()",
    ],
    ids=["an exit handler", "a thread"],
)
def test_the_quick_exit_leaves_no_work_undone(work):
    ran = execute(sys.executable, "-c", LEFT_TO_DO.format(work), "--version")
    assert (ran.code, ran.err) == (0, "done") and ran.out.startswith("ruflo-flywheel ")
