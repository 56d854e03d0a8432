"""Adopting a ruflo project, keeping it adopted, and handing it back."""

import errno
import itertools
import json
import os
import shutil
from contextlib import suppress
from pathlib import Path

import pytest

from faultsuite.selftest.stage.fixtures import key, scores
from faultsuite.selftest.stage.watched import Watched
from faultsuite.selftest.stage.world import ORDER
from ruflo_flywheel import (
    BadInput,
    EvaluationInput,
    Flywheel,
    FlywheelError,
    StorageFailed,
    read_served_policy,
)
from ruflo_flywheel.common.ed25519 import public_pem
from ruflo_flywheel.ruflo import retrieval
from ruflo_flywheel.ruflo.bridge import ledger
from ruflo_flywheel.ruflo.fence import RufloPaths
from ruflo_flywheel.storage.disk import Disk
from ruflo_flywheel.storage.host import Host
from tests.support import DATA
from tests.support.disks import files_in
from tests.support.published_ruflo import EXEC, RUFLO, git, mcp_tools, printed_json
from tests.support.refusals import refused

pytestmark = pytest.mark.usefixtures("quiet_ruflo")

POINTER = Path(".claude-flow/harness-active-policy.json")
SHIPPED = retrieval.DEFAULTS | {"alpha": 0.3}
BETTER = retrieval.DEFAULTS | {"alpha": 0.8}
RUFLO_ENTRY = {"command": "npx", "args": ["-y", "ruflo@latest", "mcp", "start"], "env": {"A": "é"}}
OTHER_ENTRY = {"command": "npx", "args": ["server-filesystem", "/src/ruflo"]}
ORIGINAL_CONFIG = ".ruflo-flywheel/adoption/mcp.json"
TRUST = "--trust", "../signer.pub"


@pytest.fixture
def used(tmp_path, monkeypatch):
    """A project as ruflo leaves it after one command, all of it committed."""
    root = tmp_path / "project"
    files = {
        ".mcp.json": {"mcpServers": {"files": OTHER_ENTRY, "claude-flow": RUFLO_ENTRY}},
        ".claude/proven-config.json": {"championId": "shipped"},
        ".claude/.proven-config-version": "shipped",
        ".claude-flow/flywheel/served.json": {"championHash": None},
        POINTER: {"championId": "shipped", "params": {"alpha": 0.3}},
    }
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(json.dumps(content, indent=4))
    (tmp_path / "signer.pub").write_text(public_pem(key("signer").key_id))
    monkeypatch.chdir(root)
    git("init")
    git("add", "-A")
    git("commit", "-m", "Before")
    return root


def evaluate(candidate, signer="signer"):
    given = EvaluationInput(
        candidate=candidate, scores=scores(24), private_key=key(signer).to_pem(), iterations=100
    )
    return Flywheel.open(".").evaluate_flywheel_candidate(given).receipt_id


def promote(candidate):
    assert Flywheel.open(".").promote_flywheel_candidate(evaluate(candidate), True).success


def work_files(root):
    return {path: data for path, data in files_in(root).items() if ".git" not in path.parts}


def test_a_dry_run_says_what_the_real_run_does_and_a_repeat_does_nothing(used, cli, tmp_path):
    before = files_in(tmp_path)
    planned = cli("adopt-ruflo", *TRUST, "--dry-run", "--json").json
    assert files_in(tmp_path) == before and len(planned["changes"]) == 7
    done = cli("adopt-ruflo", *TRUST)
    assert done.code == 0 and all(change in done.out for change in planned["changes"])
    after = files_in(tmp_path)
    assert cli("adopt-ruflo", *TRUST, "--json").json["code"] == "unchanged"
    assert files_in(tmp_path) == after and cli("doctor").code == 0


def test_what_ruflo_serves_becomes_epoch_0_and_can_be_rolled_back_to(used, cli):
    assert cli("adopt-ruflo", *TRUST).code == 0
    assert read_served_policy(".").params == SHIPPED
    promote(BETTER)
    assert Flywheel.open(".").rollback(0, **ORDER) and read_served_policy(".").params == SHIPPED


@pytest.mark.parametrize(
    "pointer", [None, "{", "[]", '{"rolledBack": true, "params": {"alpha": 1}}']
)
def test_where_ruflo_runs_on_its_defaults_they_become_epoch_0(used, pointer):
    POINTER.unlink()
    if pointer:
        POINTER.write_text(pointer)
    Flywheel.adopt_ruflo(".")
    assert read_served_policy(".").params == retrieval.DEFAULTS


@pytest.mark.parametrize("release", ["3.34.0", "3.42.5"])
def test_a_history_is_imported_and_can_go_on(used, cli, release):
    shutil.copytree(DATA / "stores" / release, used, dirs_exist_ok=True)
    assert "history of 3 promotions" in cli("adopt-ruflo", *TRUST).out
    state = Flywheel.open(".").status().state
    assert (state.serving_epoch, state.active_policy_schema_version) == (3, retrieval.POLICY_SCHEMA)
    promote(BETTER)
    assert Flywheel.open(".").audit().valid and cli("doctor").code == 0


@pytest.mark.parametrize("command", ["adopt-ruflo", "adopt-ruflo --dry-run", "import-ruflo"])
def test_a_project_that_lost_its_store_is_not_taken_back_to_ruflos_history(used, cli, command):
    shutil.copytree(DATA / "stores" / "3.42.5", used, dirs_exist_ok=True)
    cli("adopt-ruflo", *TRUST)
    promote(BETTER)
    shutil.rmtree(".ruflo-flywheel")
    before = files_in(used)
    assert cli(*command.split(), *TRUST, "--json").json["code"] == "pointer_exists"
    assert files_in(used) == before


def test_a_ruflo_store_that_never_promoted_still_gets_an_epoch_0(used, stack):
    reset = "metaharness", "flywheel", "evidence-reset", "--reason", "x", "--confirm"
    assert stack.stock(*reset).code == 0
    served = retrieval.DEFAULTS | json.loads(POINTER.read_text())["params"]
    Flywheel.adopt_ruflo(".")
    status = Flywheel.open(".").status()
    assert (status.params, status.served.serving_epoch, status.evidence.period) == (served, 0, 1)


def test_shared_files_get_no_path_and_git_loses_the_pointer(used, cli, tmp_path):
    cli("adopt-ruflo", *TRUST)
    routed = {"command": "ruflo-flywheel", "args": ["exec", "--", "npx", *RUFLO_ENTRY["args"]]}
    servers = {"files": OTHER_ENTRY, "claude-flow": RUFLO_ENTRY | routed}
    assert json.loads(Path(".mcp.json").read_text(encoding="utf-8"))["mcpServers"] == servers
    git("add", "-A")
    assert git("ls-files").split() == [".claude/.proven-config-version", ".mcp.json"]


@pytest.mark.parametrize(
    "words",
    [
        ["cmd", "/c", "npx", "-y", "ruflo@latest", "mcp", "start"],
        ["npx", "@claude-flow/cli@3.42.5", "mcp", "start"],
        ["claude-flow", "mcp", "start"],
        ["/opt/bin/claude-flow-mcp"],
        ["node", "node_modules/@claude-flow/cli/bin/mcp-server.js"],
        ["ruflo"],
        ["npx", "-y", "@claude-flow/cli@latest"],
        ["cmd", "/c", "npx.cmd", "ruflo"],
        ["/usr/bin/node", "node_modules/ruflo/bin/ruflo.js"],
    ],
    ids=" ".join,
)
def test_each_way_of_starting_ruflo_is_routed(used, words):
    entry = {"command": words[0], "args": words[1:]}
    servers = {"mine": entry, "web": {"url": "http://localhost/mcp"}}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": servers}), encoding="utf-8-sig")
    assert Flywheel.adopt_ruflo(".", trust=["../signer.pub"]).notes == ()
    assert json.loads(Path(".mcp.json").read_text())["mcpServers"]["mine"]["args"][2:] == words
    assert Flywheel.adopt_ruflo(".").notes == () and Flywheel.undo_adoption(".", confirmation=True)
    assert json.loads(Path(".mcp.json").read_bytes())["mcpServers"] == servers


@pytest.mark.parametrize(
    "words",
    [
        ["git-server", "--repository", "/src/ruflo"],
        ["git-server", "--repository=/src/ruflo"],
        ["npx", "server-filesystem", "--root=/src/ruflo"],
        ["npx", "ruflo", "status"],
        ["npx"],
    ],
)
def test_other_commands_are_not_routed(used, words):
    config = json.dumps({"mcpServers": {"mine": {"command": words[0], "args": words[1:]}}})
    Path(".mcp.json").write_text(config)
    assert "No entry" in Flywheel.adopt_ruflo(".").notes[-1]
    assert Path(".mcp.json").read_text() == config


def test_a_project_that_cannot_be_adopted_is_left_as_it_is(used, tmp_path):
    assert refused(BadInput, Flywheel.adopt_ruflo, tmp_path).code == "no_ruflo_project"
    Path(".mcp.json").write_text('{"mcpServers": {,}}')
    before = files_in(tmp_path)
    assert ".mcp.json" in refused(BadInput, Flywheel.adopt_ruflo, ".").reason
    assert files_in(tmp_path) == before


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (".mcp.json", '{"limit": 1e999}'),
        (".mcp.json", '{"name": "\\ud800"}'),
        (POINTER, '{"params": {"alpha": ' + "[" * 600 + "]" * 600 + "}}"),
    ],
    ids=["no finite number", "half a character", "too deep"],
)
def test_json_that_could_not_be_written_again_is_refused_before_any_change(used, path, text):
    Path(path).write_text(text)
    before = files_in(used)
    assert Path(path).name in refused(BadInput, Flywheel.adopt_ruflo, ".").reason
    assert files_in(used) == before


def test_a_loop_of_links_is_an_error_of_ours(used):
    Path(".mcp.json").unlink()
    Path(".mcp.json").symlink_to(".mcp.json")
    assert ".mcp.json" in refused(FlywheelError, Flywheel.adopt_ruflo, ".").reason


UNDONE = {
    "ruflo's MCP entry": lambda: git("checkout", "HEAD", ".mcp.json"),
    "ruflo's own writers": lambda: shutil.rmtree(".claude/proven-config.json"),
    "ruflo's files in git": lambda: git("add", "--force", ".claude-flow/flywheel"),
}


@pytest.mark.parametrize("name", UNDONE)
def test_doctor_finds_what_has_come_undone_and_a_repeat_mends_it(used, cli, name):
    cli("adopt-ruflo")
    UNDONE[name]()
    [failed] = [check for check in Flywheel.open(".").doctor().checks if not check.holds]
    assert failed.name == name and "adopt-ruflo" in failed.remedy
    assert len(Flywheel.adopt_ruflo(".").changes) == 1 and cli("doctor").code == 0


@pytest.mark.parametrize("ours", [0, 1], ids=["ahead of ours", "a rival of ours"])
def test_a_promotion_in_ruflos_own_store_is_reported(used, cli, tmp_path, monkeypatch, ours):
    cli("adopt-ruflo", *TRUST)
    monkeypatch.chdir(shutil.copytree(used, tmp_path / "copy", symlinks=True))
    promote(BETTER | {"alpha": 0.7})
    assert cli("export-ruflo", "../theirs").code == 0
    monkeypatch.chdir(used)
    if ours:
        promote(BETTER)
    shutil.copy(RufloPaths(tmp_path / "theirs").state, RufloPaths(used).state)
    [failed] = [check for check in Flywheel.open(".").doctor().checks if not check.holds]
    [note] = Flywheel.adopt_ruflo(".").notes
    assert "that ours lacks" in note and failed.name == "fence" and failed.remedy in note
    RufloPaths(used).folder.rename(tmp_path / "away")
    assert cli("recover").code == 0 and cli("doctor").code == 0


def test_a_store_from_a_backup_knows_that_it_is_adopted(used, cli, stack, monkeypatch):
    cli("adopt-ruflo", *TRUST)
    promote(BETTER)
    git("add", "-A")
    git("commit", "-m", "Adopt")
    git("clone", ".", "../checkout")
    assert cli("backup", "../backup").code == 0
    assert not (used.parent / "backup" / ORIGINAL_CONFIG).exists()
    monkeypatch.chdir("../checkout")
    assert cli("backup", ".", "--project-root", "../backup").code == 0
    failed = [check.name for check in Flywheel.open(".").doctor().checks if not check.holds]
    assert "ruflo's own writers" in failed
    assert cli("recover").code == 0 and stack.stock("agent", "list").code == 0
    assert read_served_policy(".").params == BETTER


def test_with_no_options_a_model_can_use_neither_the_signers_key_nor_its_own(used, cli, stack):
    assert cli("adopt-ruflo").code == 0
    signer, its_own = Flywheel.open(".").keys().signer_key_file, evaluate(BETTER)
    keys = {"privateKeyPath": signer, "publicKeyPath": f"{signer}.pub"}
    given_another = os.environ | {"RUFLO_FLYWHEEL_SIGNING_KEY": "other.pem"}
    for environment, root in ((os.environ, {}), (given_another, {"projectRoot": ".."})):
        with mcp_tools([*EXEC, *stack.command, "mcp", "start"], environment) as tool:
            run = tool("metaharness_flywheel", operation="run", **keys, **root)
            assert not run["success"] and "was not given that key" in run["data"]["reason"]
            if not root:
                given = {"receiptId": its_own, "publicKeyPath": "../signer.pub", "confirm": True}
                promoted = tool("metaharness_flywheel", operation="promote", **given)
    assert promoted["data"]["code"] == "one_call_trust_forbidden"
    assert len(Flywheel.open(".").receipts()) == 1 and read_served_policy(".").params == SHIPPED


@pytest.mark.parametrize("history", [None, "3.42.5"])
def test_without_trust_adoption_makes_one_signer_and_names_it(used, cli, history):
    if history:
        shutil.copytree(DATA / "stores" / history, used, dirs_exist_ok=True)
    said, keys = cli("adopt-ruflo").out, Flywheel.open(".").keys()
    assert f"The signer's key is {keys.signer_key_file}." in said
    assert len(keys.trust.trusted_keys) == 1 and not keys.permissions.one_call_trust
    assert Flywheel.adopt_ruflo(".").code == "unchanged"


def test_a_project_that_1_1_left_open_takes_no_key_from_ruflo_and_fails_doctor(used, cli):
    cli("adopt-ruflo", *TRUST)
    flywheel = Flywheel.open(".")
    flywheel.reconfigure(one_call_trust=True, **ORDER)

    def by(signer, candidate):
        public = [public_pem(key(signer).key_id)]
        return ledger.promote(flywheel, evaluate(candidate, signer), public, confirmation=True)

    assert by("other", BETTER).code == "one_call_trust_forbidden"
    [failed] = [check for check in flywheel.doctor().checks if not check.holds]
    assert failed.remedy == "Run `ruflo-flywheel adopt-ruflo`."
    assert by("signer", BETTER).success
    assert cli("adopt-ruflo").code == 0 and flywheel.doctor()
    assert Flywheel.adopt_ruflo(".", trust=[key("other").key_id])
    assert key("other").key_id in flywheel.keys().trust.trusted_keys


def test_a_repository_inside_an_adopted_project_is_adopted_by_itself(used, cli, monkeypatch):
    cli("adopt-ruflo")
    (used / "inner" / ".claude").mkdir(parents=True)
    monkeypatch.chdir("inner")
    git("init")
    assert f"Adopted {used / 'inner'}." in cli("adopt-ruflo").out


@pytest.mark.parametrize("how", ["fetched by npx", "in the project", "on PATH", "a script"])
def test_doctor_names_the_ruflo_that_the_mcp_entry_would_start(used, stack, how, monkeypatch):
    def said():
        [check] = [c for c in Flywheel.open(".").doctor().checks if c.name == "ruflo's release"]
        assert check.holds
        return check.finding

    installed, words = RUFLO.parents[1], ["npx", "-y", "ruflo@latest"]
    if how == "fetched by npx":
        monkeypatch.delenv("npm_config_cache", raising=False)
        Flywheel.adopt_ruflo(".")
        assert "ruflo@latest, which is not on this machine" in said()
        cached = Path.home() / ".npm" / "_npx" / "2ed56890c96f58f7"  # As npx names it.
        cached.mkdir(parents=True)
        (cached / "node_modules").symlink_to(installed)
    elif how == "in the project":
        words = ["npx", "ruflo"]
        Path("node_modules").symlink_to(installed)
    elif how == "on PATH":
        words = ["ruflo"]
        monkeypatch.setenv("PATH", f"{installed / '.bin'}{os.pathsep}{os.environ['PATH']}")
    else:
        words = ["node", os.path.realpath(stack.script)]
    entry = {"command": words[0], "args": [*words[1:], "mcp", "start"]}
    Path(".mcp.json").write_text(json.dumps({"mcpServers": {"ruflo": entry}}))
    Flywheel.adopt_ruflo(".")
    package = stack.package if how == "a script" else RUFLO
    version = json.loads((package / "package.json").read_text())["version"]
    assert f"The hook knows its @claude-flow/cli {version}." in said()


def test_our_evaluator_keeps_to_ruflos_bounds(used):
    Flywheel.adopt_ruflo(".")
    for change in ({"alpha": 50}, {"alpha": "high"}, {"mmrLambda": True}, {"topK": 5}):
        error = refused(BadInput, evaluate, BETTER | change)
        assert error.code == "invalid_policy" and next(iter(change)) in error.reason
    assert Flywheel.open(".").receipts() == []
    assert evaluate(BETTER | {"alpha": 0.9})


def test_the_champion_survives_unhooked_ruflo_git_and_cleanup(used, cli, stack):
    def survives():
        POINTER.chmod(0o644)  # As it is for root.
        Path(".claude/.proven-config-version").write_text("older")  # As after an upgrade.
        assert stack.stock("agent", "list").code == 0
        return read_served_policy(".").params == BETTER

    cli("adopt-ruflo", *TRUST)
    promote(BETTER)
    assert survives()
    git("add", "-A")
    git("commit", "-m", "Adopt")
    git("checkout", "HEAD~1")  # This tracked the pointer, and the champion that ships with ruflo.
    git("checkout", "-")
    assert cli("recover").code == 0 and survives()
    assert stack.stock("cleanup", "--force").code == 0 and not POINTER.exists()
    assert cli("recover").code == 0 and survives()
    assert cli("doctor").code == 0


def test_a_worktree_is_a_project_without_a_store_to_every_command(used, cli, stack, monkeypatch):
    cli("adopt-ruflo")
    git("add", "-A")
    git("commit", "-m", "Adopt")
    for folder in (used / ".claude" / "worktrees" / "inside", used.parent / "outside"):
        git("worktree", "add", folder, cwd=used)
        monkeypatch.chdir(folder)
        assert cli("status", "--json").json["code"] == "no_store"
        assert "authority" not in stack.flywheel("status")["state"]


def test_undo_puts_it_back_and_ruflo_carries_on_with_the_champion(used, cli, stack):
    assert stack.stock("agent", "list").code == 0  # It writes the stamp of its real champion.
    git("add", "-A")
    git("commit", "-m", "Used")
    before = work_files(used)
    cli("adopt-ruflo", *TRUST)
    promote(BETTER)
    head, adopted = Flywheel.open(".").status().state.ledger_head, files_in(used)
    assert cli("adopt-ruflo", "--undo").code == 1
    assert cli("adopt-ruflo", "--undo", "--dry-run").code == 0 and files_in(used) == adopted
    assert cli("adopt-ruflo", "--undo", "--confirm").code == 0
    assert cli("adopt-ruflo", "--undo", "--confirm", "--json").json["code"] == "unchanged"
    [retired] = used.glob(".ruflo-flywheel*")
    assert Flywheel.open(retired).audit().valid
    after = work_files(used)
    differing = {path for path in before | after if before.get(path) != after.get(path)}
    theirs = RufloPaths(used).folder
    assert {path for path in differing if not {retired, theirs} & {*path.parents}} == {
        used / POINTER,
        used / ".claude/proven-config.json",
    }
    assert git("diff", "--cached") == ""
    assert json.loads(POINTER.read_text())["params"] == BETTER
    reset = "metaharness", "flywheel", "evidence-reset", "--reason", "x", "--confirm"
    assert stack.stock(*reset).code == 0
    ledger = printed_json(stack.stock("metaharness", "flywheel", "status"))["ledger"]
    assert (ledger["valid"], ledger["head"]) == (True, head)
    assert json.loads(POINTER.read_text())["params"] == BETTER
    assert cli("adopt-ruflo").code == 0 and Flywheel.open(".").status().state.ledger_head == head


def test_a_store_that_was_brought_back_can_be_retired_again(used, cli):
    cli("adopt-ruflo", *TRUST)
    cli("adopt-ruflo", "--undo", "--confirm")
    [first] = used.glob(".ruflo-flywheel*")
    assert Flywheel.open(first).backup(used) and cli("adopt-ruflo").code == 0
    promote(BETTER)
    assert cli("adopt-ruflo", "--undo", "--confirm").code == 0
    retired = sorted(used.glob(".ruflo-flywheel*"))
    assert [Flywheel.open(folder).status().params for folder in retired] == [SHIPPED, BETTER]


def test_undo_leaves_the_obstacle_if_ruflo_would_serve_its_own_champion(used, cli, stack):
    Path(".claude/.proven-config-version").rename(".claude/settings.json")
    cli("adopt-ruflo")
    assert "stays" in cli("adopt-ruflo", "--undo", "--confirm").out
    assert stack.stock("agent", "list").code == 0
    assert json.loads(POINTER.read_text())["params"] == SHIPPED


class Unsynced(Disk):
    def _flush(self, descriptor):
        pass


def adopt(root, host):
    return Flywheel.adopt_ruflo(root, trust=[key("signer").key_id], host=host)


def undo(root, host):
    return Flywheel.undo_adoption(root, confirmation=True, host=host)


@pytest.mark.parametrize("operation", [adopt, undo])
def test_after_an_error_at_any_step_a_repeat_finishes_the_work(used, tmp_path, operation):
    """The fault suite's disk cannot move a file between folders, so this uses the real one."""
    shutil.rmtree(".git")
    if operation is undo:
        adopt(used, Host(Unsynced()))
        promote(BETTER)
    served = BETTER if operation is undo else SHIPPED
    for step in itertools.count():
        root = shutil.copytree(used, tmp_path / f"copy{step}", symlinks=True)
        disk, changes = Watched(Unsynced()), itertools.count()

        def fail_once(call, changes=changes, step=step):
            if call.changes and next(changes) == step:
                raise OSError(errno.EIO, "Input/output error")
            return call.run()

        disk.hook = fail_once
        with suppress(StorageFailed):
            operation(root, Host(disk))
        if next(changes) <= step:
            break
        assert operation(root, Host(Unsynced())).success
        assert read_served_policy(root).params == served, step
        if operation is adopt:
            assert Flywheel.open(root).doctor(), step
        else:
            assert (root / ".mcp.json").read_bytes() == Path(ORIGINAL_CONFIG).read_bytes(), step
            assert (root / ".claude-flow/flywheel/served.json").exists(), step
            assert len(json.loads(RufloPaths(root).state.read_text())["commits"]) == 1, step
            assert not (root / ".ruflo-flywheel").exists(), step
    assert step > 30


def test_undo_takes_down_the_fence_of_an_import_that_was_killed(used):
    class Killed(Unsynced):
        def rename(self, source, target):
            if target.name == ".ruflo-flywheel":
                raise KeyboardInterrupt
            super().rename(source, target)

    shutil.copytree(DATA / "stores" / "3.42.5", used, dirs_exist_ok=True)
    before = work_files(used)
    with pytest.raises(KeyboardInterrupt):
        adopt(used, Host(Killed()))
    assert RufloPaths(used).lock.is_symlink()
    assert undo(used, Host(Unsynced())).code == "done" and work_files(used) == before
    assert not RufloPaths(used).lock.is_symlink()


def test_undo_takes_away_an_obstacle_that_was_only_begun(used):
    adopt(used, Host(Unsynced()))
    Path(".claude/proven-config.json/.gitignore").unlink()
    assert undo(used, Host(Unsynced())) and not Path(".claude/proven-config.json").exists()


def test_undo_keeps_the_fence_of_a_store_that_was_lost(used):
    adopt(used, Host(Unsynced()))
    shutil.rmtree(".ruflo-flywheel")
    assert refused(BadInput, undo, used, Host(Unsynced())).code == "pointer_exists"
    assert RufloPaths(used).lock.is_symlink()


def test_a_checkout_of_a_project_with_a_remote_joins_its_store(used, cli, stack, minio):
    cli("adopt-ruflo", *TRUST)
    assert Flywheel.open(".").add_remote(minio.new_url(), **ORDER).success
    promote(BETTER)
    git("add", "-A")
    git("commit", "-m", "Adopt")
    for name in ("hooked", "adopted"):
        git("clone", ".", f"../{name}")
    assert stack.flywheel("status", cwd="../hooked")["state"]["activePolicy"] == BETTER
    assert "Fetch the store" in Flywheel.adopt_ruflo("../adopted").changes[0]
    assert (
        read_served_policy("../adopted").params == BETTER and Flywheel.open("../adopted").doctor()
    )
    assert "has a remote" in cli("adopt-ruflo", "--undo", "--confirm").err
