"""How a Flywheel comes to be: opened, created or imported. And the way out, by export."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Self

from .. import limits
from ..common.text import counted
from ..common.values import Json
from ..core import requests as r
from ..core.records import Malformed
from ..core.replay import EMPTY
from ..errors import BadInput, StorageFailed
from ..inputs.files import FilePath
from ..inputs.keys import KeySource, read_public_keys
from ..receipts.policy import encode_policy, names_policy
from ..results import OrderResult
from ..ruflo import fence
from ..storage.durable import reporting
from ..storage.host import SYSTEM, Host
from ..storage.keyring import generate_key, public_path, write_key_pair
from ..storage.layout import Layout
from .controls import checked_settings, require_content_id
from .create import create_store, require_elsewhere, require_no_store
from .handle import Handle, serve


class Founding(Handle):
    @classmethod
    def open(
        cls,
        project_root: FilePath,
        *,
        ledger_key: FilePath | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Open the store in `project_root`. There is nothing to close."""
        flywheel = cls(project_root, ledger_key, lock_timeout_s, host)
        flywheel._require_store()
        return flywheel

    @classmethod
    def create(
        cls,
        project_root: FilePath,
        *,
        policy: Mapping[str, Json] | None = None,
        trust: Iterable[KeySource] = (),
        champion_ref: str | None = None,
        gate_version: str | None = None,
        policy_schema_version: str | None = None,
        safety_envelope_ref: str | None = None,
        ledger_key: FilePath | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Make a store that serves `policy` as epoch 0, and its ledger key if there is none."""
        flywheel = cls(project_root, ledger_key, lock_timeout_s, host)
        layout = flywheel._layout
        settings = checked_settings(gate_version, policy_schema_version, safety_envelope_ref)
        trusted = read_public_keys(trust)
        first = None if policy is None else encode_policy(policy, "The policy")
        if champion_ref is not None:
            require_content_id(champion_ref, "champion")
            if first and not names_policy(champion_ref, first.params):
                reason = f"The policy's ID is {first.policy_id}. Leave out the champion."
                raise BadInput("invalid_argument", reason)
        with reporting(layout.root, writing=True):
            require_no_store(layout, host)
            fence.require_no_ruflo_store(host.disk, layout.root)
            key, _ = flywheel._keyring.provide(flywheel._keyring.named)
            genesis = r.Genesis(
                host.new_id(host.clock()),
                key.key_id,
                champion_ref or (first.policy_id if first else None),
                first.params if first else None,
                settings,
                trusted,
            )
            create_store(layout, host, [genesis], lambda _: key)
        return flywheel._take_over()

    @classmethod
    def import_ruflo(
        cls,
        project_root: FilePath,
        *,
        trust: Iterable[KeySource] = (),
        ledger_key: FilePath | None = None,
        lock_timeout_s: float = limits.LOCK_TIMEOUT_S,
        host: Host = SYSTEM,
    ) -> Self:
        """Make a store from ruflo's own, whose files stay as they are. Repeating this is safe."""
        from ..ruflo.importer import RufloStore

        flywheel = cls(project_root, ledger_key, lock_timeout_s, host)
        layout = flywheel._layout
        trusted = read_public_keys(trust)
        with reporting(layout.root, writing=True):
            source = RufloStore(host.disk, layout.root)
            if flywheel._imported(source.digest, trusted):
                return flywheel._take_over()
            require_no_store(layout, host)
            key, _ = flywheel._keyring.provide(flywheel._keyring.named)
            lineage_id = host.new_id(host.clock())
            genesis = r.Genesis(
                lineage_id, key.key_id, trusted_keys=trusted, imported_from=source.digest
            )
            try:
                create_store(layout, host, source.requests(genesis, host), lambda _: key)
            except Malformed as error:
                raise source.damaged(error.problem) from None
        return flywheel._take_over()

    def export_ruflo(self, folder: FilePath) -> OrderResult:
        """Write the history into `folder` as a store that ruflo can verify and carry on with."""
        from ..ruflo.exporter import export_store

        target = Layout(folder)
        require_elsewhere(self._layout, target)
        with reporting(target.root, writing=True):
            state = export_store(self._store, target)
        commits = counted(state.commit_count, "commit")
        reason = f"Exported {commits} and {counted(state.receipt_count, 'receipt')}."
        return OrderResult(success=True, code="done", reason=reason, state=state.active)

    def _imported(self, digest: str, trusted: tuple[str, ...]) -> bool:
        if self._host.disk.info(self._layout.folder) is None:
            return False
        first = self._store.read(lambda found: found.past.transaction_at(EMPTY.length))
        genesis = first.intent.request
        if not (isinstance(genesis, r.Genesis) and genesis.imported_from == digest):
            return False
        if not set(trusted) <= set(genesis.trusted_keys):
            reason = "The import is done already. To add a signer, run `ruflo-flywheel keys trust`."
            raise BadInput("store_exists", reason)
        return True

    def _take_over(self) -> Self:
        fence.raise_fence(self._host, self._layout)
        if trouble := self._store.write(lambda session: serve(session, promised=True)):
            raise StorageFailed("not_served", f"The store was made.{trouble}")
        return self


def make_key_pair(path: FilePath) -> str:
    """Write a new signing key to `path` and its public key to `path.pub`. Returns the key's ID."""
    target = Path(path).absolute()
    with reporting(target, writing=True):
        for taken in filter(SYSTEM.disk.info, (target, public_path(target))):
            raise BadInput("file_exists", f"{taken} exists. Choose another path for the new key.")
        key = generate_key()
        write_key_pair(SYSTEM.disk, target, key)
    return key.key_id
