"""Start-up is most of a command's time, so a command imports nothing that it does not use."""

import json
import sys
from importlib.metadata import packages_distributions

import pytest

from faultsuite.selftest.stage import criteria_fixtures
from faultsuite.selftest.stage.world import ORDER
from tests.support.processes import execute

PROGRAM = """if True:
    import json, sys
    before = set(sys.modules)
    from ruflo_flywheel.cli.main import run
    code = run(sys.argv[1:])
    print(json.dumps([code, sorted(set(sys.modules) - before)]))
"""
LIBRARIES = {*packages_distributions()} - {"ruflo_flywheel", "typing_extensions", "_cffi_backend"}
SLOW_STANDARD = {
    "asyncio",
    "concurrent",
    "dataclasses",
    "logging",
    "multiprocessing",
    "statistics",
    "subprocess",
}
FOR_PEM = {"bcrypt", "dataclasses"}  # cryptography's reader of keys imports these.
OTHER_WORK = (
    *("audit", "ruflo.bridge", "evaluation", "legacy", "mcp", "review", "serving"),
    *("operations.setup", "operations.orders", "operations.promotion.register"),
    *("display", "evidence.findings", "receipts.criteria.findings", "receipts.criteria.intervals"),
    *("remote.link", "remote.objects", "storage.bucket_clients", "storage.gitignore"),
)
WRITING = (
    *("core.rules", "receipts.parse", "receipts.ruflo.verify", "receipts.criteria.verdict"),
    *("operations.promotion.standing", "storage.lock", "storage.writer"),
)


def imported(*words):
    """Run a command in a new process. Returns the libraries that it loads, and our own modules."""
    code, modules = json.loads(execute(sys.executable, "-c", PROGRAM, *words).out.splitlines()[-1])
    assert code == 0
    libraries = {name.partition(".")[0] for name in modules} & (LIBRARIES | SLOW_STANDARD)
    ours = [name.partition(".")[2] for name in modules if name.startswith("ruflo_flywheel.")]
    assert "cli.frame" in ours
    return libraries, ours


def set_criteria(project):
    assert project.flywheel.reconfigure(criteria=criteria_fixtures.criteria(), **ORDER)


@pytest.mark.parametrize("has_criteria", [False, True])
def test_status_loads_no_rules_while_nothing_is_pending(project, has_criteria):
    if has_criteria:
        set_criteria(project)
    libraries, ours = imported("status")
    assert libraries == {"click", "msgspec"}
    assert [name for name in ours if name.startswith(OTHER_WORK + WRITING)] == []


def test_promote_under_criteria_loads_no_numpy(project):
    set_criteria(project)
    receipt_id = criteria_fixtures.submit(project, criteria_fixtures.evaluation(1))
    assert imported("status")[0] == {"click", "msgspec"}
    libraries, ours = imported("promote", receipt_id, "--confirm")
    assert libraries - FOR_PEM == {"click", "cryptography", "msgspec"}
    assert [name for name in ours if name.startswith(OTHER_WORK)] == []


def test_promote_of_ruflos_receipt_adds_only_numpy(project):
    libraries, ours = imported("promote", project.submit(1), "--confirm")
    assert libraries - FOR_PEM == {"click", "cryptography", "msgspec", "numpy"}
    assert [name for name in ours if name.startswith(OTHER_WORK)] == []
