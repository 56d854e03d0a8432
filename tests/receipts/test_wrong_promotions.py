"""Candidates that release 1.1 judged wrongly under criteria, each with the way past its refusal."""

import json

import pytest
from msgspec.structs import replace

from faultsuite.selftest.stage.fixtures import key
from faultsuite.selftest.stage.world import JOURNAL, ORDER, WITNESS, simulated
from ruflo_flywheel import BadInput, InvalidReceipt, ScoreTable
from ruflo_flywheel.core.rules import terms_of
from ruflo_flywheel.operations.promotion.standing import case_now
from ruflo_flywheel.storage.durable import ensure_folder
from tests.support import DATA

from .test_criteria_stores import codes, evaluate, spent, store

SCORE = {"metric": "score"}
LATENCY = {"metric": "latency_ms", "better": "lower"}
MAINTAINED = {
    "goals": [SCORE],
    "guardrails": [SCORE | {"max_loss": 0.2}],
    "allow_maintenance": True,
}


def steady(tasks):
    """A gain of 0.02 on every task, which one fall to 0 in fifty would cancel."""
    return [(n, 0.8, 0.815 + n % 10 / 1000) for n in range(tasks)]


def outcomes(wins=0, losses=0, tasks=40, first=0):
    pairs = [(0, 1)] * wins + [(1, 0)] * losses + [(1, 1)] * (tasks - wins - losses)
    return [(first + n, *pair) for n, pair in enumerate(pairs)]


def test_few_tasks_cannot_rule_out_a_rare_failure_and_the_advised_number_can():
    world = store({"goals": [SCORE]})
    few = evaluate(world, 1, steady(50))
    [goal] = few.report.goals
    assert not few and (goal.verdict, goal.rare_failure) == ("too_few_tasks", True)
    assert "50 tasks are too few to rule out a rare failure" in few.reason
    assert "too few tasks (range 0 to 0.824)" in str(few)
    assert world.flywheel.promote(evaluate(world, 1, steady(goal.tasks_needed))).success


def test_a_stated_range_takes_fewer_tasks_until_a_score_widens_it():
    criteria = {"goals": [SCORE | {"range": [0.7, 0.9]}]}
    assert "better (range 0.7 to 0.9)" in str(evaluate(store(criteria), 1, steady(50)))
    beyond = evaluate(store(criteria), 1, [*steady(50), ("hard", 0.1, 0.1)])
    assert not beyond and "(range widened to 0.1 to 0.9)" in str(beyond)
    assert beyond.receipt.payload.scores.baseline["score"][-1] == 0.1


def test_a_range_that_a_guardrail_states_holds_for_the_goal_too():
    guardrail = SCORE | {"max_loss": "5%", "range": [0.7, 0.9]}
    assert evaluate(store({"goals": [SCORE], "guardrails": [guardrail]}), 1, steady(50))


def timed(accuracy, latency):
    """The baseline is right on 90% of 200 tasks, and takes about half a second."""
    return [
        (
            n,
            {"score": int(n % 100 < 90), "latency_ms": 500 + n},
            {"score": int(n % 100 < accuracy), "latency_ms": latency(n)},
        )
        for n in range(200)
    ]


def test_a_percentage_of_a_share_of_0_is_called_no_margin():
    guardrail = LATENCY | {"max_loss": "10%", "over": 2_000}
    world = store({"goals": [SCORE], "guardrails": [guardrail]})
    result = evaluate(world, 1, timed(100, lambda n: 500 if n else 3_000))
    assert "give max_loss as a number" in result.reason and "More tasks" not in result.reason


def test_failing_fast_is_no_gain():
    failing = evaluate(store({"goals": [SCORE, LATENCY]}), 1, timed(0, lambda _: 5))
    assert [goal.verdict for goal in failing.report.goals] == ["worse", "better"]
    assert (
        failing.decision == "rejected" and "0.9 to 0, which is shown to be worse" in failing.reason
    )


def test_a_goal_that_is_also_a_guardrail_may_lose_what_the_guardrail_allows():
    criteria, traded = {"goals": [SCORE, LATENCY]}, timed(85, lambda _: 5)
    assert "make it a guardrail too" in evaluate(store(criteria), 1, traded).reason
    guarded = criteria | {"guardrails": [SCORE | {"max_loss": 0.1}]}
    assert evaluate(store(guarded), 1, traded)
    assert not evaluate(store(guarded), 1, timed(0, lambda _: 5))


def test_the_goals_share_the_level_of_being_worse():
    five_losses = timed(90, lambda _: 5)
    for _, _, candidate in five_losses[:5]:  # p is 1/32.
        candidate["score"] = 0
    assert evaluate(store({"goals": [SCORE, LATENCY]}), 1, five_losses)
    alone = [(n, old["score"], new["score"]) for n, old, new in five_losses]
    assert evaluate(store({"goals": [SCORE]}), 1, alone).report.goals[0].verdict == "worse"


def test_a_maintenance_change_may_not_make_a_goal_worse():
    guardrail = LATENCY | {"max_loss": "10%"}
    world = store({"goals": [SCORE], "guardrails": [guardrail], "allow_maintenance": True})
    assert not evaluate(world, 1, timed(50, lambda n: 500 + n), maintenance=True)
    assert evaluate(world, 2, timed(90, lambda n: 500 + n), maintenance=True)


def test_over_judges_the_share_of_slow_tasks_and_not_the_mean():
    def slow_tail(n):
        return 2_500 if n < 20 else 100

    mean, tail = LATENCY | {"max_loss": "10%"}, LATENCY | {"over": 2_000, "max_loss": 0.02}
    assert evaluate(store({"goals": [SCORE], "guardrails": [mean]}), 1, timed(100, slow_tail))
    world = store({"goals": [SCORE], "guardrails": [tail]})
    refused = evaluate(world, 1, timed(100, slow_tail))
    assert "The share of tasks with latency_ms over 2,000 went from 0 to 0.1" in refused.reason
    assert world.flywheel.promote(evaluate(world, 2, timed(100, lambda _: 2_000))).success
    assert world.open().audit().valid


def sliced(losses):
    """Five slices of 40 tasks. The first has these losses, and each other has nine wins."""
    return [
        {"id": f"{kind}{n}", "kind": kind, "baseline": old, "candidate": new}
        for kind in "abcde"
        for n, old, new in outcomes(*((0, losses) if kind == "a" else (9, 0)))
    ]


@pytest.mark.parametrize(
    ("mode", "losses", "verdict"),
    [
        ("hold", 0, "too_few_tasks"),
        ("veto", 0, "not_worse"),
        ("veto", 6, "not_worse"),
        ("veto", 7, "worse"),
    ],
)
def test_a_slice_that_may_only_veto_rejects_when_it_is_shown_worse(mode, losses, verdict):
    guardrail = SCORE | {"max_loss": 0.05, "per": "kind", "slices": mode}
    world = store({"goals": [SCORE], "guardrails": [guardrail]})
    result = evaluate(world, 1, sliced(losses))  # Six losses have p = 1/64, above a fifth of 0.05.
    assert result.report.guardrails[0].slices[0].verdict == verdict
    assert world.promote(result.receipt_id).success == (verdict == "not_worse")
    assert world.open().audit().valid


def test_a_veto_is_never_stricter_than_holding():
    guardrail = SCORE | {"max_loss": 0.5, "per": "kind", "slices": "veto"}
    result = evaluate(store({"goals": [SCORE], "guardrails": [guardrail]}), 1, sliced(7))
    assert result and result.report.guardrails[0].slices[0].verdict == "holds"


def test_grouping_cannot_switch_a_guardrail_off():
    guardrail = SCORE | {"max_loss": 0.1, "per": "kind", "min_slice_size": 10}
    fallen = [{"kind": "few", "doc": n % 9, "baseline": 1, "candidate": 0} for n in range(150)]
    rest = [{"kind": "many", "doc": 9 + n, "baseline": 0, "candidate": 1} for n in range(750)]
    rows = [row | {"id": n} for n, row in enumerate(fallen + rest)]
    table = ScoreTable(rows, task_column="id", group_column="doc")
    result = evaluate(store({"goals": [SCORE], "guardrails": [guardrail]}), 1, table)
    assert not result and "where kind is 'few' went from 1 to 0" in result.reason


@pytest.mark.parametrize("min_gain", [0, 0.001])
def test_a_margin_never_loosens_a_test(min_gain):
    criteria = {"goals": [SCORE | {"min_gain": min_gain, "range": [3, 4]}]}
    few, enough = ([(n, 3, 3 + (n < wins)) for n in range(30)] for wins in (4, 6))
    assert evaluate(store(criteria), 1, few).decision == "rejected"
    assert evaluate(store(criteria), 1, enough)


def test_each_look_at_one_candidate_asks_more_of_its_guardrails():
    world = store(MAINTAINED)
    lucky = outcomes(losses=3, first=100)  # p is 0.028.
    assert not evaluate(world, 1, outcomes(losses=9), maintenance=True)
    second = evaluate(world, 1, lucky, maintenance=True)
    assert second.decision == "accepted" and codes(second) == ["insufficient_evidence"]
    assert "As evaluation 2 of this candidate" in second.reason
    assert "look 2 at this candidate: guardrails need p at most 0.013" in str(second)
    assert not world.promote(second.receipt_id).success
    assert world.open().status().promotable_receipts == ()
    assert evaluate(world, 1, lucky, maintenance=True).report.look == 2  # It is the same look.
    assert evaluate(world, 2, lucky, maintenance=True).report.look == 1
    copies = -(-second.report.guardrails[0].tasks_needed // 40)
    more = outcomes(losses=3 * copies, tasks=40 * copies, first=200)
    third = evaluate(world, 1, more, maintenance=True)
    assert third.report.look == 3 and world.flywheel.promote(third).success
    assert world.open().show(1).receipt.report.look == 3 and world.open().audit().valid


def fix_a_typo(world, number, losses=0):
    scores = outcomes(losses=losses, first=100 * number)
    result = evaluate(world, number, scores, maintenance=True)
    assert world.flywheel.promote(result).success
    return result


def test_two_typo_fixes_cost_no_test():
    world = store(MAINTAINED)
    fix_a_typo(world, 1)
    fix_a_typo(world, 2)
    gain = evaluate(world, 3, outcomes(wins=8))
    assert gain.report.test_index == 1 and world.flywheel.promote(gain).success
    assert world.open().audit().valid


@pytest.mark.parametrize("order", [(False, True), (True, False, True)])
def test_scores_that_were_also_offered_as_a_gain_keep_their_test(order):
    world = store(MAINTAINED)
    results = [evaluate(world, 1, outcomes(wins=2), maintenance=flag) for flag in order]
    assert world.flywheel.promote(results[-1]).success and spent(world) == 1


def test_one_change_cannot_get_its_test_back_twice():
    world = store(MAINTAINED)
    evaluate(world, 9, outcomes(wins=2))
    for _ in range(3):
        fix_a_typo(world, 1)
        assert world.flywheel.rollback(0, **ORDER).success and spent(world) == 1


def test_a_maintenance_change_shows_the_loss_since_the_last_gain():
    world = store(MAINTAINED)
    assert "in all" not in str(fix_a_typo(world, 1, losses=1))
    fix_a_typo(world, 2, losses=3)
    assert world.flywheel.rollback(1, **ORDER).success  # Those three losses are undone.
    third = fix_a_typo(world, 3, losses=2)
    assert third.report.maintenance_changes == 2
    assert third.report.guardrails[0].total_difference == pytest.approx(-3 / 40)
    assert "holds within 0.2; -0.075 in all since the last gain" in str(third)
    assert world.flywheel.promote(evaluate(world, 4, outcomes(wins=12))).success
    assert fix_a_typo(world, 5, losses=1).report.goals[0].total_difference == -1 / 40
    assert world.open().show(4).receipt.report == third.report


@pytest.mark.parametrize(
    ("wins", "losses", "prospect"),
    [(3, 4, "More tasks could change that"), (0, 15, "More tasks would not help")],
)
def test_more_tasks_are_ruled_out_only_by_the_interval(wins, losses, prospect):
    result = evaluate(store(MAINTAINED), 1, outcomes(wins, losses))
    assert f"no gain (higher is better). {prospect}" in result.reason
    assert "sequentialTest" not in result.reason and "Also, as test 1" in result.reason


@pytest.mark.parametrize(
    ("table", "named"),
    [
        ({"metric": "log_loss"}, "guardrails.0..better is missing"),
        (SCORE | {"range": [1, 1]}, "range must rise"),
        (SCORE | {"range": [0]}, "range is .0.. Give the lowest and the highest"),
        (SCORE | {"range": [0, float("inf")]}, "Give the lowest and the highest"),
        (SCORE | {"range": [0, 2]}, r"it was \[0.0, 1.0\] before"),
        (SCORE | {"range": [0, 1], "over": 0.5}, "needs no range"),
        (SCORE | {"over": 2_000, "max_loss": 100}, "Give a share such as 0.02"),
        (SCORE | {"over": "2s"}, "Give a score"),
        (SCORE | {"slices": "veto"}, "needs `per`"),
        (SCORE | {"slices": "all", "per": "kind"}, '"hold" or "veto"'),
    ],
)
def test_criteria_that_would_check_the_wrong_thing_are_refused(table, named):
    with pytest.raises(BadInput, match=named):
        store({"goals": [SCORE | {"range": [0, 1]}], "guardrails": [{"max_loss": 0.1} | table]})


def test_a_goal_that_sounds_like_a_cost_must_say_which_way_is_better():
    with pytest.raises(BadInput, match="'latency_ms:lower'"):
        simulated().create(goal="latency_ms")
    world = simulated().create(goal="tokens_per_second:higher")
    assert evaluate(world, 1, outcomes(wins=8))


OLD = DATA / "criteria-of-1.1"


def as_in_1_1(better):
    guardrail = {"metric": "latency_ms", "better": better, "max_loss": "10%"}
    return {"goals": [SCORE], "guardrails": [guardrail]}


def world_in(folder):
    world = simulated()
    ensure_folder(world.disk, world.layout.journal.parent)
    world.put("/ledger.pem", key("ledger").to_pem())
    world.put(JOURNAL, (folder / "journal").read_bytes())
    world.put(WITNESS, (folder / "witness").read_bytes())
    return world


def test_a_pending_receipt_of_1_1_is_refused_if_it_gains_by_failing_fast():
    """Release 1.1 accepted two faster candidates. The first one's score fell from 0.9 to 0."""
    world = world_in(DATA / "failing-fast-of-1.1")
    failing, sound = (receipt.receipt_id for receipt in world.flywheel.receipts())
    refusal = world.promote(failing)
    assert codes(refusal) == ["outdated_receipt"] and "score is shown to be worse" in refusal.reason
    assert [*world.flywheel.status().promotable_receipts] == [sound]
    assert world.promote(sound).success and world.open().audit().findings == ()


@pytest.mark.parametrize("edit", [{"baseline": {}}, {"baseline": {"score": []}}])
def test_a_forged_receipt_of_1_1_fails_a_term_and_breaks_no_query(edit):
    world = world_in(DATA / "failing-fast-of-1.1")
    case = case_now(world.history(), world.flywheel.receipts()[0].receipt_id, world.now_ms)
    forged = replace(case.payload, scores=replace(case.payload.scores, **edit))
    assert not all(term.holds for term in terms_of(case._replace(payload=forged)))


@pytest.fixture
def old_store():
    """Release 1.1 made this store, and accepted a steady gain with ten times the latency."""
    world = world_in(OLD)
    [pending] = world.flywheel.receipts()
    return world, pending.receipt_id


def test_old_criteria_that_maximise_a_latency_are_refused_until_they_are_corrected(old_store):
    world, pending = old_store
    assert codes(world.promote(pending)) == ["direction_unstated"]
    with pytest.raises(BadInput, match=r"higher 'latency_ms'.*reconfigure --criteria"):
        evaluate(world, 2, None, tasks=[{"id": 1}], scorer=lambda *_: pytest.fail("It was called."))
    assert world.flywheel.reconfigure(allow_attestors=["ci"], **ORDER).success
    assert not world.promote(pending).success
    assert world.flywheel.reconfigure(criteria=as_in_1_1("lower"), **ORDER).success
    assert not evaluate(world, 2, timed(100, lambda n: 5_000 + n))
    assert evaluate(world, 3, timed(100, lambda n: 500 + n)) and world.open().audit().valid


def test_the_same_criteria_given_again_let_a_pending_receipt_of_1_1_be_promoted(old_store):
    world, pending = old_store
    answers = [world.flywheel.reconfigure(criteria=as_in_1_1("higher"), **ORDER) for _ in range(2)]
    assert [answer.code for answer in answers] == ["done", "unchanged"]
    assert world.open().show(pending).receipt.report.goals[0].verdict == "better"
    assert world.promote(pending).success and world.open().audit().valid


def test_a_receipt_of_1_1_can_no_longer_be_registered(old_store):
    world, data = old_store[0], (OLD / "unregistered.json").read_bytes()
    with pytest.raises(BadInput, match="Evaluate the candidate again") as refusal:
        world.flywheel.register_receipt(data)
    assert refusal.value.code == "outdated_receipt" and spent(world) == 1


@pytest.mark.parametrize(
    "edit",
    [
        lambda payload: payload["pValues"].update(worseGoals=[None]),
        lambda payload: payload["criteria"]["goals"][0].update(range=[0, 1]),
        lambda payload: payload["criteria"]["guardrails"][0].update(slices="veto"),
    ],
)
def test_a_receipt_of_1_1_has_no_later_member(old_store, edit):
    receipt = json.loads((OLD / "unregistered.json").read_bytes())
    edit(receipt["payload"])
    with pytest.raises(InvalidReceipt, match="has no member"):
        old_store[0].flywheel.register_receipt(json.dumps(receipt))
