"""The authority against a small independent model, and against its own replay after every step."""

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from faultsuite.selftest.models.moves import LEDGER_KEYS, QUIRKS, Game, served_epoch
from faultsuite.selftest.stage.world import simulated

evidence = st.sampled_from([(30, 0), (30, 0), (30, 1), (14, 4), (4, 0)])
mostly = st.sampled_from([True, True, True, False])
has_offers = precondition(lambda self: self.game.offers)


class Authority(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.world = simulated()
        self.game = Game(self.world)
        self.model = self.game.start
        self.game.mark(self.world, self.model)

    def play(self, move):
        self.model, expected = move.predict(self.model)
        assert move.play(self.world) == expected, move.label
        self.game.mark(self.world, self.model)

    def offer(self, age):
        return list(self.game.offers)[-1 - age % len(self.game.offers)]

    @rule(
        counts=evidence,
        accepted=mostly,
        life_s=st.sampled_from([900, 40]),
        quirk=st.sampled_from([""] * 8 + list(QUIRKS)),
        at_once=mostly,
    )
    def submit(self, counts, accepted, life_s, quirk, at_once):
        self.play(self.game.submit(self.world, *counts, accepted, life_s, quirk))
        if at_once:
            self.promote(0)

    @has_offers
    @rule(age=st.integers(0, 5))
    def promote(self, age):
        self.play(self.game.promote(self.offer(age), self.world.now_ms))

    @has_offers
    @rule(age=st.integers(0, 5))
    def revoke(self, age):
        self.play(self.game.revoke(self.offer(age)))

    @rule(epoch=st.integers(0, 8))
    def rollback(self, epoch):
        self.play(self.game.rollback(epoch % (self.model.epoch + 2)))

    @rule(gate=st.sampled_from(["g0", "g1"]), schema=st.sampled_from(["s0", "s1"]))
    def reconfigure(self, gate, schema):
        self.play(self.game.reconfigure(gate, schema))

    @rule()
    def reset(self):
        self.play(self.game.reset(self.world.now_ms))

    @rule(trusted=mostly)
    def trust(self, trusted):
        self.play(self.game.trust(trusted))

    @rule(allowed=mostly)
    def allow_attestor(self, allowed):
        self.play(self.game.allow_attestor(allowed))

    @rule(number=st.integers(0, len(LEDGER_KEYS) - 1), old_key_lost=st.booleans())
    def rotate(self, number, old_key_lost):
        self.play(self.game.rotate(number, old_key_lost))

    @rule(lost=st.integers(0, 4), has_witness=st.booleans(), trusted_again=mostly)
    def repair(self, lost, has_witness, trusted_again):
        length = sorted(self.game.marks)[-1 - lost % len(self.game.marks)]
        self.play(self.game.repair(length, has_witness, self.world.now_ms))
        if trusted_again:
            self.trust(True)

    @rule()
    def restore(self):
        self.play(self.game.restore())

    @rule()
    def export_and_import(self):
        self.play(self.game.export_and_import())

    @rule(step_ms=st.sampled_from([1, 40_000, -20_000, -400_000]), reopen=st.booleans())
    def wait(self, step_ms, reopen):
        self.world.now_ms += step_ms
        if reopen:
            self.world.forget_handle()

    @invariant()
    def the_model_the_handle_and_a_replay_agree(self):
        assert self.game.matching(self.world, [self.model])
        assert served_epoch(self.world, [self.model]) == self.model.epoch

    def teardown(self):
        assert self.game.passes_audit(self.world)


@pytest.mark.parametrize("lost", [0, 1])
@pytest.mark.parametrize("schema", ["s0", "s1"])
def test_after_a_repair_every_epoch_is_rolled_back_to_as_the_model_says(lost, schema):
    for epoch in range(5):
        run = Authority()
        run.submit((30, 0), True, 900, "", at_once=True)
        run.reconfigure("g0", schema)
        run.repair(lost, has_witness=False, trusted_again=True)
        run.submit((30, 0), True, 900, "", at_once=True)
        assert run.model.champion.policy == 2
        run.rollback(epoch)
        run.the_model_the_handle_and_a_replay_agree()


@pytest.mark.parametrize(("old_key_lost", "served"), [(False, 1), (True, 0)])
def test_a_repair_keeps_the_policy_only_if_the_kept_key_vouches_for_it(old_key_lost, served):
    run = Authority()
    run.submit((30, 0), True, 900, "", at_once=True)
    run.rotate(1, old_key_lost)
    run.repair(2, has_witness=True, trusted_again=False)
    assert run.model.champion.policy == served
    run.the_model_the_handle_and_a_replay_agree()


def test_an_export_leaves_out_an_earlier_policy_whose_receipt_was_lost():
    run = Authority()
    run.submit((30, 0), True, 900, "", at_once=True)
    run.repair(2, has_witness=True, trusted_again=True)
    run.submit((30, 0), True, 900, "", at_once=True)
    run.export_and_import()
    run.rollback(2)
    assert run.model.champion.policy == 2
    run.the_model_the_handle_and_a_replay_agree()


TestAuthority = pytest.mark.slow(Authority.TestCase)
TestAuthority.settings = settings(max_examples=40, stateful_step_count=40)
