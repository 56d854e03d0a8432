"""Making a project's store."""

from collections.abc import Iterable, Mapping

from ..common.values import Json
from ..core.requests import Genesis
from ..core.state import Settings
from ..errors import BadInput, StorageFailed
from ..inputs.arguments import require_content_id
from ..inputs.keys import KeySource, read_public_keys
from ..receipts.policy import encode_policy, names_policy
from ..ruflo.fence import raise_fence, require_no_ruflo_store
from ..storage.durable import reporting
from .answers import try_to_serve
from .new_store import create_store, require_no_store
from .project import Project


def create(
    project: Project,
    policy: Mapping[str, Json] | None,
    champion_ref: str | None,
    settings: Settings,
    trust: Iterable[KeySource],
) -> None:
    """Write a new store, and its ledger key if there is none, and serve its first policy."""
    layout, host = project.layout, project.host
    trusted = read_public_keys(trust)
    first = None if policy is None else encode_policy(policy, "The policy")
    if champion_ref is not None:
        require_content_id(champion_ref, "champion")
        if first and not names_policy(champion_ref, first.params):
            reason = f"The policy's ID is {first.policy_id}. Leave out the champion."
            raise BadInput("invalid_argument", reason)
    with reporting(layout.root, writing=True):
        require_no_store(layout, host)
        require_no_ruflo_store(host.disk, layout.root)
        key, _ = project.keyring.provide(project.keyring.named)
        genesis = Genesis(
            host.new_id(host.clock()),
            key.key_id,
            champion_ref or (first.policy_id if first else None),
            first.params if first else None,
            settings,
            trusted,
        )
        create_store(layout, host, [genesis], lambda _: key)
    start_serving(project)


def start_serving(project: Project) -> None:
    """Fence ruflo's own store, and write a new store's pointer."""
    raise_fence(project.host, project.layout)
    if trouble := project.store.write(lambda writer: try_to_serve(writer, promised=True)):
        raise StorageFailed("not_served", f"The store was made.{trouble}")
