"""What `doctor` checks of ruflo: the fence and, once a project is adopted, all of adoption."""

import shutil
from collections.abc import Callable, Iterator
from functools import partial

from ..operations.project import Project
from ..operations.upkeep.doctor import NamedCheck, Unwell
from ..storage.durable import reporting
from ..suggestions import PROGRAM, Command
from . import adoption, retrieval
from .installed import find_package, release_in
from .mcp_entries import McpConfig
from .measured import unmeasured
from .stores import second_history, second_history_remedy


def ruflo_checks(project: Project) -> Iterator[NamedCheck]:
    """Yield the checks that apply to this project."""
    if project.layout.name is None:  # A store with a name has nothing to do with ruflo.
        yield "fence", _fence
    with reporting(project.layout.folder, writing=False):
        is_adopted = project.host.disk.info(project.layout.adoption) is not None
    if is_adopted:
        for name, measure in adoption.MEASURES.items():
            yield name, partial(_still_adopted, measure)
        yield "our command", _on_path
        yield "ruflo's release", _release
        yield "ruflo's keys", _no_key_of_its_own
        yield "ruflo's measures", _measures
        yield "ruflo's bounds", _bounds


def _fence(project: Project) -> str:
    if found := second_history(project):
        raise Unwell(found, second_history_remedy())
    if not project.neighbour.is_fenced():
        raise Unwell(
            "A ruflo without the hook could keep a second history.", f"Run `{Command('recover')}`."
        )
    return "ruflo cannot keep a second history."


def _still_adopted(
    measure: Callable[[Project], Iterator[adoption.Change]], project: Project
) -> str:
    if changes := [change.sentence for change in measure(project)]:
        raise Unwell(
            f"This has come undone: {' '.join(changes)}", f"Run `{Command('adopt-ruflo')}`."
        )
    return "As adoption left it."


def _on_path(project: Project) -> str:
    if McpConfig(project.host.disk, project.layout.root).routed() and not shutil.which(PROGRAM):
        problem = f".mcp.json starts `{PROGRAM}`, which is not on PATH."
        raise Unwell(problem, "Install it where your MCP client finds it, such as with pipx.")
    return "Nothing that .mcp.json needs of us is missing."


def _release(project: Project) -> str:
    disk, root = project.host.disk, project.layout.root
    found = []
    for word, fetched in McpConfig(disk, root).ruflos():
        starts = f".mcp.json starts {word}"
        package = find_package(disk, root, word, fetched=fetched)
        if package is None:
            found.append(f"{starts}, which is not on this machine yet, so it was not checked.")
            continue
        release = release_in(package)
        if release.problem:
            raise Unwell(f"{starts}, from {package}, and the hook cannot use it.", release.problem)
        cli = f"@claude-flow/cli {release.version}"
        found.append(f"{starts}, from {package}. The hook knows its {cli}.")
        if fetched and word.endswith("@latest"):
            found.append("npx will fetch a newer one once there is one.")
    return " ".join(found) or "No entry in .mcp.json starts ruflo."


def _no_key_of_its_own(project: Project) -> str:
    if project.store.read(lambda survey: survey.state.permissions.one_call_trust):
        problem = "The store lets a call bring a key of its own, and promote what that key signed."
        raise Unwell(problem, f"Run `{Command('adopt-ruflo')}`.")
    return "A key that a command brings counts only if the store trusts it."


def _measures(project: Project) -> str:
    if gap := unmeasured(project.store.read(lambda survey: survey.state.criteria)):
        change = Command("reconfigure --criteria FILE --reason TEXT --confirm")
        raise Unwell(f"{gap} So its `run` stops.", f"Give other criteria with `{change}`.")
    return "ruflo measures all that the store asks for."


def _bounds(project: Project) -> str:
    if problem := retrieval.out_of_bounds(
        project.store.read(lambda survey: survey.state).params or {}
    ):
        remedy = "Roll back, or promote a policy that is within them."
        raise Unwell(f"In the champion, {problem}, so ruflo's `run` may find no candidate.", remedy)
    return "The champion is within them."
