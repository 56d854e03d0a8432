"""Reading the served policy: no lock, no secret and, as a rule, no journal."""

import time
from collections.abc import Collection, Sequence
from typing import cast

from ..common.exact import as_served, exact_id
from ..core.proof import is_vouched_for
from ..errors import BadInput, FlywheelError, StoreDamaged
from ..inputs.files import FilePath
from ..inputs.key_sources import KeySource, read_public_keys
from ..receipts.exact_policy import is_named_by
from ..results import ServedPolicy
from ..storage.disk import Disk
from ..storage.durable import reporting
from ..storage.host import SYSTEM, Host
from ..storage.layout import Layout
from ..storage.pointer import Pointer, read_pointer
from ..storage.proof import head_for, read_proof
from ..suggestions import Command, about_store

_POLL_S = 0.02


def read_served_policy(
    project_root: FilePath,
    *,
    name: str | None = None,
    ledger_public_key: KeySource | Sequence[KeySource] | None = None,
    host: Host = SYSTEM,
) -> ServedPolicy:
    """Read the policy that is served now, and check that it is the one that the pointer names.

    `name` chooses among a project's policies. With `ledger_public_key`, the store's first, check
    instead that the ledger key signed for it. Give a list if a key was ever lost and replaced.
    Raises StoreDamaged if a check fails.
    """
    layout = Layout(project_root, name)
    with about_store(layout.root, name), reporting(layout.pointer, writing=False):
        pointer = _read_whole_pointer(host.disk, layout)
        if ledger_public_key is not None:
            pointer = _proven(host.disk, layout, pointer, read_pins(ledger_public_key))
        elif not (
            is_named_by(pointer.champion_ref, pointer.params)
            or _is_in_journal(host, layout, pointer)
        ):
            raise _damaged(layout)
    return ServedPolicy(
        pointer.params,
        pointer.champion_ref,
        pointer.serving_epoch,
        pointer.materialized_at,
        pointer.materialization_hash,
        pointer.lineage_id,
    )


def wait_for_epoch(
    project_root: FilePath,
    after_epoch: int,
    timeout_s: float | None = None,
    *,
    name: str | None = None,
) -> ServedPolicy | None:
    """Block until an epoch later than `after_epoch` is served. None means that time ran out."""
    layout, started = Layout(project_root, name), time.monotonic()
    while True:
        try:
            served = read_served_policy(project_root, name=name)
            if served.serving_epoch > after_epoch:
                return served
        except (BadInput, StoreDamaged):
            # A missing or foreign pointer gets replaced, but only by a store or a follower.
            if not SYSTEM.disk.info(layout.followed):
                with about_store(layout.root, name):
                    layout.access(SYSTEM.disk)
        if timeout_s is not None and time.monotonic() - started >= timeout_s:
            return None
        time.sleep(_POLL_S)


def _read_whole_pointer(disk: Disk, layout: Layout) -> Pointer:
    data, pointer, _ = read_pointer(disk, layout.pointer)
    if data is None:
        raise BadInput(
            "nothing_served",
            f"{layout.pointer} does not exist, so no policy is served. Check the project root and "
            f"the policy's name. `{Command('status')}` says whether one should be.",
        )
    if pointer is None or pointer.champion_id != pointer.champion_ref:
        raise _damaged(layout)
    return pointer


def _is_in_journal(host: Host, layout: Layout, pointer: Pointer) -> bool:
    """Say whether the journal's epoch serves this policy, for one that its ID does not name.

    Rules 1 and an import serve the text "1.0" as the number 1, which loses what the ID covers.
    """
    from ..storage.store import Store

    store = Store(layout, host, lock_timeout_s=0)
    try:
        champion = store.read(lambda survey: survey.history.champion_of(pointer.serving_epoch))
    except FlywheelError:  # No store is here, or it cannot be read.
        return False
    if champion is None or champion.ref != pointer.champion_ref:
        return False
    return exact_id(as_served(champion.params, champion.rules_version)) == exact_id(pointer.params)


def _damaged(layout: Layout) -> StoreDamaged:
    problem = "the pointer is damaged, or was written by someone else"
    remedy = f"Run `{Command('recover')}`. If that has nothing to serve, promote a policy first."
    return StoreDamaged("pointer_damaged", layout.pointer, 0, problem, remedy)


def read_pins(given: KeySource | Sequence[KeySource]) -> tuple[str, ...]:
    """Return the IDs of one public key, or of a list of them."""
    return read_public_keys(given if isinstance(given, list | tuple) else [cast(KeySource, given)])


def _proven(disk: Disk, layout: Layout, pointer: Pointer, pins: Collection[str]) -> Pointer:
    """Return a pointer that the proof vouches for: this one, or one that has since replaced it."""
    while True:
        proof = read_proof(disk, layout.proof)
        head = head_for(proof, pointer) if proof else None
        if proof and head and is_vouched_for(head, proof.rotations, pins):
            return pointer
        earlier, pointer = pointer, _read_whole_pointer(disk, layout)
        if pointer == earlier:
            problem = "nothing here shows that the pinned ledger key committed the served policy"
            remedy = (
                "Check that you pinned the store's first ledger key, and any that replaced a lost "
                f"one. `{Command('recover')}` writes the proof again; a store of release 1.0 "
                "gets one with its next promotion or order."
            )
            raise StoreDamaged("unproven_policy", layout.proof, 0, problem, remedy)
