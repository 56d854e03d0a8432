"""Runs of random operations and faults on a store with criteria, against its model."""

import itertools
import json
from collections.abc import Callable
from functools import partial
from random import Random
from typing import Any, NamedTuple

from ruflo_flywheel import StorageFailed, read_served_policy

from ...disk.simulated import SimDisk
from ..models.criteria import Model, Offer, Rule
from ..stage.criteria_fixtures import criteria, evaluation, hotfix, receipt
from ..stage.fixtures import key, policy
from ..stage.world import ORDER, World, simulated
from ..tally import Job, Settings, Tally, require
from .errors import FAULTS, MOST_CALLS, kill_before

_STEPS = 200
_RULES = (Rule(0.05, 6, waivers=True), Rule(0.05, 3, waivers=True), Rule(0.1, 6))
_WAIVED_METRICS = {"goal": "passed", "guardrail": "cost"}
# Wins and losses. The middle ones pass only as one of a champion's first few tests.
_OUTCOMES = ((20, 0), (9, 0), (8, 0), (7, 0), (6, 0), (9, 1), (3, 3))


class _Move(NamedTuple):
    """What to ask of the store, and what that does to the model."""

    label: str
    play: Callable[[World], object]
    predict: Callable[[Model], tuple[Model, bool]]


class _Run:
    """A store and its model. After a fault the store is recovered, and must be before or after."""

    def __init__(self, rng: Random) -> None:
        self._rng, self._serials = rng, itertools.count(1)
        self._world = simulated().create(criteria=criteria(*_RULES[0]))
        self._model = Model(_RULES[0])
        self._receipts: dict[Offer, bytes] = {}
        self._ids: dict[Offer, str] = {}

    def step(self) -> None:
        """Make one move, perhaps under a failing call, a kill or a power cut."""
        rng, world = self._rng, self._world
        world.now_ms += rng.choice((0, 1_000, 20_000))
        move, luck, remains = self._choose(), rng.random(), list[SimDisk]()
        after, succeeds = move.predict(self._model)
        if luck < 0.1:
            world.disk.hook = rng.choice(FAULTS).hook(world, rng.randrange(MOST_CALLS))
        elif luck < 0.2:
            world.disk.hook = kill_before(world, rng.randrange(MOST_CALLS), remains)
        possible = [after]
        try:
            require(bool(move.play(world)) == succeeds, f"{move.label} gave another answer")
        except StorageFailed:
            require(luck < 0.1, f"{move.label} failed on a sound disk")
            possible.append(self._model)
        if remains:  # The process was killed there, so it told nobody anything.
            possible.append(self._model)
        if luck < 0.25:
            disk = remains[0] if remains else world.simulated
            self._restart(disk.power_cut(rng) if rng.random() < 0.5 else disk.fork())
        seen = self._observe()
        agreeing = [model for model in possible if self._expect(model) == seen]
        require(agreeing, f"after {move.label} the state is not the model's")
        self._model = agreeing[0]

    def finish(self) -> None:
        """Check that every decision can be made again from the journal."""
        require(self._world.open().audit().valid, "the store fails its audit")

    def _restart(self, disk: SimDisk) -> None:
        now_ms, self._world = self._world.now_ms, World(disk, stream=next(self._serials))
        self._world.now_ms = now_ms
        require(self._world.flywheel.recover_promotion_state().success, "recovery failed")

    def _observe(self) -> object:
        world = self._world
        status, replayed = world.flywheel.status(), world.open().replay()
        assert status.criteria is not None
        served = read_served_policy(world.root, host=world.host)
        return (
            (served.serving_epoch, served.params),
            (status.evidence.period, status.evidence.tests_spent, replayed.tests_spent),
            Rule(
                status.criteria.false_promotion_rate,
                self._highest_policy(),
                status.criteria.allow_waivers,
            ),
            bool(replayed.trust.trusted_keys),
            {state.receipt_id: state.status for state in replayed.receipt_states},
        )

    def _expect(self, model: Model) -> object:
        return (
            (model.epoch, policy(model.epochs[-1])),
            (model.period, model.tests, model.tests),
            model.rule,
            model.trusted,
            {self._ids[offer]: status for offer, status in model.statuses.items()},
        )

    def _highest_policy(self) -> int:
        envelope = self._world.history().state.envelope or {}
        return int(envelope["properties"]["weight"]["maximum"])

    def _choose(self) -> _Move:
        rng, model = self._rng, self._model
        offers, roll = list(self._receipts), rng.random()
        if roll < 0.45 or not offers:
            offer = self._evaluate(offers)
            # An older receipt may not have been registered, and may be stale by now.
            return self._register(
                offer if rng.random() < 0.8 else rng.choice([*offers[-6:], offer])
            )
        offer = rng.choice(offers[-3:] if rng.random() < 0.9 else offers)
        receipt_id, now_ms = self._ids[offer], self._world.now_ms
        if roll < 0.75:
            return _Move(
                f"promote {offer}",
                lambda w: w.promote(receipt_id),
                lambda m: m.promote(offer, now_ms),
            )
        if roll < 0.88:
            epoch = rng.randrange(model.epoch + 2)
            return _Move(
                f"rollback {epoch}",
                lambda w: w.flywheel.rollback(epoch, **ORDER),
                lambda m: m.rollback(epoch),
            )
        return self._order(offer)

    def _order(self, offer: Offer) -> _Move:
        rule = self._rng.choice(_RULES)
        trusted = self._rng.random() < 0.8 or not self._model.trusted
        reset: dict[str, Any] = ORDER | {"reason": f"reset {next(self._serials)}"}

        def trust(world: World) -> object:
            give = world.flywheel.trust_key if trusted else world.flywheel.distrust_key
            return give(key("signer").key_id, **ORDER)

        orders = (
            _Move(
                f"reconfigure {rule}",
                lambda w: w.flywheel.reconfigure(criteria=criteria(*rule), **ORDER),
                lambda m: m.reconfigure(rule),
            ),
            _Move(
                f"revoke {offer}",
                lambda w: w.flywheel.revoke(self._ids[offer], **ORDER),
                lambda m: m.revoke(offer),
            ),
            _Move("reset", lambda w: w.flywheel.reset_evidence(**reset), Model.reset),
            _Move(f"trust {trusted}", trust, lambda m: m.trust(trusted)),
        )
        return self._rng.choices(orders, (3, 1, 1, 1) if self._model.trusted else (0, 0, 0, 1))[0]

    def _evaluate(self, earlier: list[Offer]) -> Offer:
        """Make a receipt against the champion, at times with the evidence of a recent one."""
        rng, model, life_s = self._rng, self._model, self._rng.choice((40, 900, 900))
        number, (wins, losses) = rng.randint(0, model.rule.highest_policy), rng.choice(_OUTCOMES)
        if earlier and earlier[-1].policy <= model.rule.highest_policy and rng.random() < 0.2:
            number, wins, losses = earlier[-1].policy, earlier[-1].wins, earlier[-1].losses
        waived = rng.choice([*_WAIVED_METRICS, "all"]) if rng.random() < 0.25 else None
        waived = waived if model.rule.waivers else None
        sound, maintenance = rng.random() < 0.8, rng.random() < 0.15 and waived != "all"
        offer = Offer(
            next(self._serials),
            number,
            model.epochs[-1],
            model.epoch,
            model.rule,
            wins,
            losses,
            sound,
            maintenance,
            model.period,
            self._world.now_ms + 1000 * life_s,
            waived,
        )
        self._receipts[offer] = self._receipt_for(offer, life_s)
        self._ids[offer] = json.loads(self._receipts[offer])["payload"]["receiptId"]
        return offer

    def _receipt_for(self, offer: Offer, life_s: int) -> bytes:
        options: dict[str, Any] = {"expires_in_s": life_s, "maintenance": offer.maintenance}
        if offer.waived == "all":
            return receipt(self._world, hotfix(offer.policy, **options))
        if offer.waived:
            options |= {"waive": _WAIVED_METRICS[offer.waived], "reason": "It cannot wait"}
        cost = 1.5 if offer.sound else 2
        given = evaluation(offer.policy, offer.wins, offer.losses, cost, **options)
        return receipt(self._world, given)

    def _register(self, offer: Offer) -> _Move:
        return _Move(
            f"register {offer}",
            lambda w: w.flywheel.register_receipt(self._receipts[offer]),
            lambda m: m.register(offer),
        )


def run_against_model(shard: int, settings: Settings, tally: Tally) -> None:
    """Play seeded runs, and check the store against the model after every step."""
    for number in range(30 if settings.long else 1):
        run = _Run(settings.rng("criteria", shard, number))
        for step in range(_STEPS):
            with tally.case(f"run {number}, step {step}"):
                run.step()
        with tally.case(f"the end of run {number}"):
            run.finish()


JOBS: dict[str, Job] = {f"runs-{shard}": partial(run_against_model, shard) for shard in range(3)}
