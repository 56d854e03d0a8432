"""Listing a project's policies, each of which is a store of its own."""

from ..errors import FlywheelError
from ..inputs.files import FilePath
from ..results import PolicySummary
from ..storage.durable import reporting
from ..storage.host import SYSTEM, Host
from ..storage.layout import Layout, store_names
from ..storage.store import Store


def list_policies(project_root: FilePath, *, host: Host = SYSTEM) -> list[PolicySummary]:
    """List the project's policies by name, the unnamed one first. Takes no lock.

    A store that cannot be read is listed with its problem, and hides none of the others.
    """
    root = Layout(project_root).root
    with reporting(root, writing=False):
        names = store_names(root, host.disk)
    return [_summary(Layout(root, name), host) for name in names]


def _summary(layout: Layout, host: Host) -> PolicySummary:
    try:
        survey = Store(layout, host, lock_timeout_s=0).read(lambda survey: survey)
    except FlywheelError as error:
        return PolicySummary(layout.name, code=error.code, reason=error.reason)
    state = survey.state
    return PolicySummary(layout.name, state.active, survey.pointer_status, state.pending_count)
