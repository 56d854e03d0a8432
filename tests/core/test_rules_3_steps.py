"""The steps by which rules 3 charge tests, give them back, and choose a champion's budget."""

import msgspec
import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.criteria_fixtures import criteria, evaluation, hotfix, submit
from faultsuite.selftest.stage.fixtures import key, policy, scores
from faultsuite.selftest.stage.world import JOURNAL, ORDER, simulated
from ruflo_flywheel.common.canonical import content_id
from ruflo_flywheel.common.exact import exact_id
from ruflo_flywheel.core import steps as s
from ruflo_flywheel.core.history import JournalHistory
from ruflo_flywheel.core.records import Moment
from ruflo_flywheel.core.replay import EMPTY
from ruflo_flywheel.core.rules import RULES
from tests.support.journals import transactions


class Story:
    """Keeps a world's transactions by name, to decide each again."""

    def __init__(self, **options):
        self.world, self.moments = simulated().create(**options), {}
        self.note("genesis", True)

    def note(self, name, outcome):
        assert outcome, name
        self.moments[name] = len(transactions(self.world))
        return outcome

    def ended(self):
        story, found = transactions(self.world), self.world.history().transaction_at
        states = [EMPTY, *(state for _, state in story)]
        return {
            name: (JournalHistory(states[count - 1], found), story[count - 1][0])
            for name, count in self.moments.items()
        }


def under_criteria():
    story = Story(criteria=criteria(waivers=True, highest_policy=9))
    world, note = story.world, story.note
    proposed = evaluation(1, proposer="darwin", proposer_substitution="local")
    gain = note("gain", submit(world, proposed))
    note("win", world.promote(gain, allow_substitutions=["local"]))
    upkeep = note("upkeep", submit(world, evaluation(2, wins=0, maintenance=True)))
    note("maintenance", world.promote(upkeep))
    note("hotfix", world.promote(note("urgent", submit(world, hotfix(3)))))
    note("rollback", world.flywheel.rollback(0, **ORDER))
    note("return", world.promote(submit(world, evaluation(1, wins=14))))
    note("reconfigure", world.flywheel.reconfigure(criteria=criteria(0.01), **ORDER))
    note("reset", world.flywheel.reset_evidence(**ORDER))
    return story.ended()


def under_ruflos_rule():
    story = Story()
    world, note = story.world, story.note

    def evaluate(number, wins, **options):
        given = {"scores": scores(wins), "private_key": key("signer").to_pem(), "iterations": 100}
        return world.flywheel.evaluate(policy(number), **given, **options).receipt_id

    note("too few", world.submit(1, wins=8))
    note("just enough", world.submit(1, wins=9))
    note("win", world.promote(note("gain", evaluate(1, 24))))
    note("against the last", evaluate(2, 25, baseline=policy(0)))
    note("against the next", evaluate(2, 26, baseline=policy(7)))
    note("second win", world.advance(3))
    note("rollback", world.flywheel.rollback(1, **ORDER))
    note("return", world.advance(3, wins=30))
    before = world.get(JOURNAL)
    assert world.flywheel.rollback(1, **ORDER | {"reason": "again"})
    world.put(JOURNAL, before)
    note("repair", world.open().repair(accept_loss=True, **ORDER))
    note("label", world.flywheel.trust_key(key("signer").key_id, label="CI", **ORDER))
    note("first criteria", world.flywheel.reconfigure(criteria=criteria(), **ORDER))
    return story.ended()


MOMENTS = {
    f"{rule}: {name}": moment
    for rule, story in [("criteria", under_criteria()), ("ruflo's", under_ruflos_rule())]
    for name, moment in story.items()
}


def decided(name):
    history, (intent, *_) = MOMENTS[name]
    return RULES[3].decide(history, intent.request, Moment(intent.at, intent.transaction_id))


def steps_of(name, kind):
    return [step for step in decided(name).steps if isinstance(step, kind)]


@pytest.mark.parametrize("name", MOMENTS)
def test_a_transaction_is_decided_again_as_it_was_written(name):
    decision, (intent, steps, *_) = decided(name), MOMENTS[name][1]
    assert not decision.failures
    encode = msgspec.json.encode
    assert encode([decision.request, decision.steps]) == encode([intent.request, steps])


@pytest.mark.parametrize(
    ("name", "budget"),
    [
        ("criteria: genesis", 0),
        ("criteria: win", 1),
        ("criteria: maintenance", 1),
        ("criteria: hotfix", 1),
        ("criteria: rollback", 0),
        ("criteria: return", 1),
        ("ruflo's: genesis", 0),
        ("ruflo's: win", 1),
        ("ruflo's: second win", 2),
        ("ruflo's: rollback", 1),
        ("ruflo's: return", 2),
        ("ruflo's: repair", 1),
        ("ruflo's: first criteria", 1),
    ],
)
def test_only_a_new_policys_win_opens_a_new_budget(name, budget):
    assert steps_of(name, s.SetBudget)[-1] == s.SetBudget(budget)


@pytest.mark.parametrize(
    ("name", "charges"),
    [
        ("criteria: gain", [(0, 1, False, None)]),
        ("criteria: upkeep", [(1, 1, True, None)]),
        ("criteria: urgent", []),
        ("ruflo's: too few", []),
        ("ruflo's: just enough", [(0, 1, False, None)]),
        ("ruflo's: gain", [(0, 2, False, None)]),
        ("ruflo's: against the last", [(0, 3, False, None)]),
        ("ruflo's: against the next", [(1, 1, False, exact_id(policy(7)))]),
    ],
)
def test_a_registration_is_charged_to_its_baseline(name, charges):
    found = steps_of(name, s.ChargeTest)
    assert [
        (c.budget, c.test_index, bool(c.maintenance), c.early_against or None) for c in found
    ] == charges


def test_only_a_maintenance_change_gets_its_test_back():
    [charge] = steps_of("criteria: upkeep", s.ChargeTest)
    assert steps_of("criteria: maintenance", s.ReturnTest) == [s.ReturnTest(charge.evidence_id)]
    assert steps_of("criteria: win", s.ReturnTest) == []


def test_a_commit_names_its_proposer_and_what_it_stood_in_for():
    [step] = steps_of("criteria: win", s.RecordCommit)
    assert (step.commit.proposer, step.commit.proposer_substitution) == ("darwin", "local")


def test_a_repair_commits_the_kept_policy_under_the_id_of_its_order():
    intent = MOMENTS["ruflo's: repair"][1].intent
    [step], [raised] = (
        steps_of("ruflo's: repair", kind) for kind in (s.RecordCommit, s.RaiseEpoch)
    )
    order_id = content_id({"order": intent.request, "transactionId": intent.transaction_id})
    assert (step.commit.receipt_id, raised.params) == (order_id, policy(1))


def test_a_repair_with_no_proof_of_the_kept_policy_is_refused():
    history, (intent, *_) = MOMENTS["ruflo's: repair"]
    order = replace(intent.request, kept=replace(intent.request.kept, proof={}))
    [term] = RULES[3].decide(history, order, Moment(intent.at, intent.transaction_id)).failures
    assert (term.term, term.code, term.expected) == ("kept", "unproven_policy", "a signed head")
    assert "names the policy to keep" in term.reason
