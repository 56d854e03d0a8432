"""Operations as pairs: what to ask of the store, and what that means in the model."""

import itertools
from collections.abc import Callable
from typing import Any, NamedTuple

import msgspec

from ruflo_flywheel import AuditOptions, Flywheel, read_served_policy
from ruflo_flywheel.storage.durable import ensure_folder
from ruflo_flywheel.storage.keyring import default_path

from ..stage.fixtures import key, make_receipt, policy
from ..stage.world import JOURNAL, ORDER, WITNESS, World
from ..tally import require
from .ruflo_rule import Model, Offer, Served

QUIRKS = ("baseline", "head", "gate", "schema", "envelope", "issued", "attested")
LEDGER_KEYS = [key("ledger"), *(key(f"ledger {number}") for number in range(1, 6))]


class Move(NamedTuple):
    """One operation: `play` does it to the store, and `predict` to the model."""

    label: str
    play: Callable[[World], bool | None]  # None where the disk failed, and the outcome is open.
    predict: Callable[[Model], tuple[Model, bool]]


class Game:
    """Makes the moves for one store. Its ledger keys all lie in the config folder."""

    def __init__(self, world: World) -> None:
        envelope = "sha256:" + "e" * 64
        world.create(gate_version="g0", policy_schema_version="s0", safety_envelope_ref=envelope)
        for ledger_key in LEDGER_KEYS:
            path = default_path(ledger_key.key_id)
            ensure_folder(world.disk, path.parent)
            world.put(str(path), ledger_key.to_pem())
        self.enter(world)
        self.start = Model("g0", "s0", {0: Served(0, "s0")})
        self.marks: dict[int, Model] = {}  # A length of the journal, and the store at that length.
        self.offers: dict[Offer, str] = {}
        self._numbers = itertools.count(1)

    def enter(self, world: World) -> None:
        """Prepare a world for this game's moves, as after a restart."""
        world.options["ledger_key"] = None

    def submit(
        self, world: World, wins: int, losses: int, accepted: bool, life_s: int, quirk: str
    ) -> Move:
        """Register a new receipt. `quirk` names a term on which it is to be out of date, if any."""
        state, number = world.flywheel.status().state, next(self._numbers)
        issued = world.now_ms - (30_000 if quirk == "issued" else 0)
        quirks: dict[str, dict[str, object]] = {
            "gate": {"active_gate_version": "old"},
            "schema": {"active_policy_schema_version": "old"},
            "envelope": {"active_safety_envelope_ref": state.ledger_head},
            "head": {"ledger_head": state.active_champion_ref},
            "baseline": {"active_champion_ref": state.ledger_head},
        }
        state = msgspec.structs.replace(state, **quirks.get(quirk, {}))
        data = make_receipt(
            state,
            number,
            wins=wins,
            losses=losses,
            now_ms=issued,
            expires_in_s=life_s,
            gates={"check": accepted},
            attestor="ci" if quirk == "attested" else None,
        )
        payload = msgspec.json.decode(data)["payload"]
        offer = Offer(
            number,
            -1 if quirk in ("head", "baseline", "envelope") else state.serving_epoch,
            payload["gateVersion"],
            payload["policySchemaVersion"],
            wins,
            losses,
            payload["decision"] == "accepted",
            issued,
            issued + 1000 * life_s,
            quirk == "attested",
        )
        self.offers[offer] = payload["receiptId"]
        return Move(
            f"register {offer}",
            lambda w: bool(w.flywheel.register_receipt(data)),
            lambda m: m.register(offer),
        )

    def promote(self, offer: Offer, now_ms: int) -> Move:
        """Promote a receipt that was offered."""
        return Move(
            f"promote {offer}",
            lambda w: w.promote(self.offers[offer]).success,
            lambda m: m.promote(offer, now_ms),
        )

    def revoke(self, offer: Offer) -> Move:
        """Revoke a receipt that was offered."""
        return Move(
            f"revoke {offer}",
            lambda w: w.flywheel.revoke(self.offers[offer], **ORDER).success,
            lambda m: m.revoke(offer),
        )

    def rollback(self, epoch: int) -> Move:
        """Roll back to an epoch, which need not exist."""
        return Move(
            f"rollback {epoch}",
            lambda w: w.flywheel.rollback(epoch, **ORDER).success,
            lambda m: m.rollback(epoch),
        )

    def reconfigure(self, gate: str, schema: str) -> Move:
        """Set the gate version and the policy schema."""
        order: dict[str, Any] = {**ORDER, "gate_version": gate, "policy_schema_version": schema}
        return Move(
            f"reconfigure {gate} {schema}",
            lambda w: w.flywheel.reconfigure(**order).success,
            lambda m: m.reconfigure(gate, schema),
        )

    def allow_attestor(self, allowed: bool) -> Move:
        """Allow or disallow the one attestor."""
        order: dict[str, Any] = {"allow_attestors" if allowed else "disallow_attestors": ["ci"]}
        return Move(
            f"allow the attestor: {allowed}",
            lambda w: w.flywheel.reconfigure(**order, **ORDER).success,
            lambda m: m.allow_attestor(allowed),
        )

    def rotate(self, number: int, old_key_lost: bool) -> Move:
        """Make one of LEDGER_KEYS the ledger key."""
        path = default_path(LEDGER_KEYS[number].key_id)
        order: dict[str, Any] = {**ORDER, "new_key": path, "old_key_lost": old_key_lost}
        return Move(
            f"rotate to key {number}",
            lambda w: w.flywheel.rotate_ledger_key(**order).success,
            lambda m: m.rotate(number, old_key_lost),
        )

    def reset(self, now_ms: int) -> Move:
        """Reset the evidence, with a reason that no earlier reset had."""
        order: dict[str, Any] = {**ORDER, "reason": f"reset {next(self._numbers)}"}
        return Move(
            "reset", lambda w: w.flywheel.reset_evidence(**order).success, lambda m: m.reset(now_ms)
        )

    def trust(self, trusted: bool) -> Move:
        """Trust or distrust the one signer."""

        def play(world: World) -> bool:
            give = world.flywheel.trust_key if trusted else world.flywheel.distrust_key
            return give(key("signer").key_id, **ORDER).success

        return Move(f"trust {trusted}", play, lambda m: m.trust(trusted))

    def recover(self) -> Move:
        """Recover the store, which changes nothing in the model."""

        def play(world: World) -> bool | None:
            result = world.flywheel.recover_promotion_state()
            return None if result.code == "not_served" else result.success

        return Move("recover", play, lambda m: (m, True))

    # The next three damage or replace the store, so it must be settled and the disk sound.

    def mark(self, world: World, model: Model) -> None:
        """Note a settled store, as a place to which the journal may later be cut."""
        self.marks[len(world.get(JOURNAL) or b"")] = model

    def repair(self, length: int, has_witness: bool, now_ms: int) -> Move:
        """Cut the journal to a marked length, perhaps lose the witness, and accept the loss."""
        kept, has_witness = self.marks[length], has_witness and length < max(self.marks)

        def play(world: World) -> bool:
            world.put(JOURNAL, (world.get(JOURNAL) or b"")[:length])
            if not has_witness:
                world.put(WITNESS, None)
            self.marks = {mark: model for mark, model in self.marks.items() if mark <= length}
            return world.flywheel.repair(accept_loss=True, **ORDER).code == "done"

        return Move(f"repair from {length}", play, lambda m: m.repair(kept, has_witness, now_ms))

    def restore(self) -> Move:
        """Back the store up, destroy half of its journal, and repair that with nothing lost."""

        def play(world: World) -> bool:
            backup, journal = world.base / "backup", world.get(JOURNAL) or b""
            world.flywheel.backup(backup)
            world.put(JOURNAL, journal[: len(journal) // 2])
            result = world.flywheel.repair(backup=backup, confirmation=True)
            world.disk.remove_folder(backup)
            world.disk.sync_folder(world.base)
            return result.code == "done" and result.loss is None

        return Move("restore", play, lambda m: (m, True))

    def export_and_import(self) -> Move:
        """Replace the project by its own export to ruflo, and import that."""

        def play(world: World) -> bool:
            exported, ledger_key = world.base / "exported", world.flywheel.keys().ledger_key
            world.flywheel.export_ruflo(exported)
            world.disk.remove_folder(world.root)
            world.disk.rename(exported, world.root)
            world.disk.sync_folder(world.base)
            world.forget_handle()
            self.marks = {}
            options: dict[str, Any] = world.options | {"ledger_key": default_path(ledger_key)}
            imported = Flywheel.import_ruflo(world.root, trust=[key("signer").key_id], **options)
            return imported.status().pointer == "current"

        return Move("export and import", play, lambda m: m.export_and_import())

    def passes_audit(self, world: World) -> bool:
        """Audit the store. Every key is pinned, since one may have replaced a lost one."""
        pins = [ledger_key.key_id for ledger_key in LEDGER_KEYS]
        return world.open().audit(AuditOptions(ledger_public_keys=pins)).valid

    def matching(self, world: World, models: list[Model]) -> list[Model]:
        """Return the models that agree with both the live handle and a replay from nothing."""
        live, replayed = world.flywheel.status(), world.open().replay()
        statuses = {r.receipt_id: r.state.status for r in world.flywheel.receipts()}
        if (live.state, live.params, live.evidence.tests_spent, statuses) != (
            replayed.state,
            replayed.params,
            replayed.tests_spent,
            {receipt.receipt_id: receipt.status for receipt in replayed.receipt_states},
        ):
            return []
        state = live.state
        return [
            m
            for m in models
            if (m.epoch, m.gate, m.schema)
            == (state.serving_epoch, state.active_gate_version, state.active_policy_schema_version)
            and (policy(m.champion.policy), m.tests) == (live.params, live.evidence.tests_spent)
            and m.trusted == bool(replayed.trust.trusted_keys)
            and m.attestor_allowed == bool(replayed.trust.attestors)
            and LEDGER_KEYS[m.ledger_keys[-1]].key_id == replayed.ledger_key
            and {self.offers[offer]: status for offer, status in m.statuses.items()} == statuses
            and list(m.statuses.values()).count("evaluated") == live.pending_receipts
        ]


def served_epoch(world: World, models: list[Model]) -> int:
    """Return the pointer's epoch, after checking that it serves that epoch's policy."""
    served = read_served_policy(world.root, host=world.host)
    epoch = served.serving_epoch
    known = [policy(m.epochs[epoch].policy) for m in models if epoch in m.epochs]
    require(served.params in known, f"the pointer serves {served.params} as epoch {epoch}")
    return epoch
