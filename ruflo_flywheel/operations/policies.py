"""Listing a project's policies, each of which is a store of its own."""

from ..errors import FlywheelError
from ..inputs.files import FilePath
from ..limits import LOCK_TIMEOUT_S
from ..results import PolicySummary
from ..storage.durable import reporting
from ..storage.host import SYSTEM, Host
from ..storage.layout import CONFIG_FILE, Layout, store_names
from .project import Project


def list_policies(project_root: FilePath, *, host: Host = SYSTEM) -> list[PolicySummary]:
    """List the project's policies by name, the unnamed one first, fetching any remote's.

    A store that cannot be read is listed with its problem, and hides none of the others.
    """
    root = Layout(project_root).root
    with reporting(root, writing=False):
        names = set(store_names(root, host.disk))
        if host.disk.info(root / CONFIG_FILE):
            from ..remote.config import read_config

            names.update(read_config(host.disk, root))
    return [_summary(Layout(root, name), host) for name in sorted(names, key=lambda n: n or "")]


def _summary(layout: Layout, host: Host) -> PolicySummary:
    try:
        project = Project(layout.root, None, LOCK_TIMEOUT_S, host, layout.name)
        project.require_store()
        survey = project.store.read(lambda survey: survey)
    except FlywheelError as error:
        return PolicySummary(layout.name, code=error.code, reason=error.reason)
    state = survey.state
    return PolicySummary(layout.name, state.active, survey.pointer_status, state.pending_count)
