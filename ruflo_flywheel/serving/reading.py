"""Reading the served policy: no lock, no key and no journal."""

import time

from ..errors import BadInput, StoreDamaged
from ..inputs.files import FilePath
from ..results import ServedPolicy
from ..storage.durable import reporting
from ..storage.host import SYSTEM, Host
from ..storage.layout import Layout
from ..storage.pointer import read_pointer

_POLL_S = 0.02


def read_served_policy(project_root: FilePath, *, host: Host = SYSTEM) -> ServedPolicy:
    """The policy that is served now, with its hash checked."""
    path = Layout(project_root).pointer
    with reporting(path, writing=False):
        data, pointer = read_pointer(host.disk, path)
    if data is None:
        raise BadInput(
            "nothing_served",
            f"{path} does not exist, so no policy is served. Check the project root; "
            "`ruflo-flywheel status` says whether one should be.",
        )
    if pointer is None:
        problem = "the pointer is damaged, or was written by someone else"
        remedy = (
            "Run `ruflo-flywheel recover`. If that has nothing to serve, promote a policy first."
        )
        raise StoreDamaged("pointer_damaged", path, 0, problem, remedy)
    return ServedPolicy(
        pointer.params,
        pointer.champion_ref,
        pointer.serving_epoch,
        pointer.materialized_at,
        pointer.materialization_hash,
        pointer.lineage_id,
    )


def wait_for_epoch(
    project_root: FilePath, after_epoch: int, timeout_s: float | None = None
) -> ServedPolicy | None:
    """Block until an epoch later than `after_epoch` is served. None means that time ran out."""
    layout, started = Layout(project_root), time.monotonic()
    while True:
        try:
            served = read_served_policy(project_root)
            if served.serving_epoch > after_epoch:
                return served
        except (BadInput, StoreDamaged):
            # The next promotion replaces a missing or foreign pointer, but only in a store.
            layout.access(SYSTEM.disk)
        if timeout_s is not None and time.monotonic() - started >= timeout_s:
            return None
        time.sleep(_POLL_S)
