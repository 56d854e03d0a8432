"""What is refused before a scorer is paid, and the order in which it is called."""

from functools import partial

import pytest

from faultsuite.selftest.stage.fixtures import key, policy
from faultsuite.selftest.stage.world import simulated
from ruflo_flywheel import BadInput, ScorerFailed, limits, read_tasks
from tests.support.refusals import refused

QUESTIONS = [{"id": f"t{n}", "question": f"q{n}"} for n in range(40)]
REPEATS = [{"id": f"t{n}", "question": f"q{n % 10}"} for n in range(100)]
SLICED = {
    "goals": [{"metric": "score"}],
    "guardrails": [{"metric": "score", "max_loss": 1, "per": "language"}],
}


class Counting:
    def __init__(self):
        self.calls = []

    def __call__(self, policy, task):
        self.calls.append(policy["weight"])
        return policy["weight"] > 1


def store(**options):
    return simulated().create(**options).flywheel


@pytest.fixture(params=[{"goal": "score"}, {"gate_version": "gate"}], ids=["criteria", "ruflo"])
def flywheel(request):
    return store(**request.param)


def evaluate(flywheel, tasks, scorer=None, **options):
    options = {"private_key": key("signer").to_pem(), "concurrency": 1} | options
    return flywheel.evaluate(policy(1), tasks=tasks, scorer=scorer or Counting(), **options)


def refused_unpaid(flywheel, tasks, **options):
    scorer = Counting()
    error = refused(BadInput, evaluate, flywheel, tasks, scorer, **options)
    assert (scorer.calls, flywheel.receipts()) == ([], [])
    return error


def test_a_cache_that_the_first_call_warms_favours_neither_policy():
    flywheel, seen = store(goal="latency_ms:lower"), set()

    def latency(policy, task):
        is_warm = task["id"] in seen
        seen.add(task["id"])
        return (1.2 if policy["weight"] > 1 else 1) * (50 if is_warm else 100)

    tasks = [{"id": n} for n in range(400)]
    assert evaluate(flywheel, tasks, latency).decision == "rejected"


def test_the_coin_is_fair_and_the_same_in_every_run():
    first, second = Counting(), Counting()
    for scorer in (first, second):
        evaluate(store(goal="score"), [{"id": n} for n in range(200)], scorer)
    assert first.calls == second.calls and 80 < first.calls[::2].count(0.5) < 120
    assert all(a != b for a, b in zip(first.calls[::2], first.calls[1::2], strict=True))


@pytest.mark.parametrize(
    ("tasks", "id_field"),
    [
        (REPEATS, "id"),
        ({task["id"]: task["question"] for task in REPEATS}, "id"),
        ({task["id"]: {"question": task["question"]} for task in REPEATS}, "id"),
        ({t["id"]: {"meta": {"row": t["id"]}, "q": t["question"]} for t in REPEATS}, "meta.row"),
    ],
)
def test_one_question_under_many_ids_is_refused_until_the_id_is_named(flywheel, tasks, id_field):
    error = refused_unpaid(flywheel, tasks)
    assert error.code == "repeated_task" and "'t0' and 't10'" in error.reason
    assert error.reason.endswith(f"--group-column {id_field}.")
    assert evaluate(flywheel, tasks, group_column=id_field)


def test_repeats_that_are_grouped_count_once():
    result = evaluate(store(goal="score"), REPEATS, group_column="question")
    assert result.report.goals[0].group_count == 10


def test_ruflos_rule_cannot_count_groups():
    error = refused_unpaid(store(gate_version="gate"), REPEATS, group_column="question")
    assert "Only a store with criteria" in error.reason


@pytest.mark.parametrize(
    "tasks",
    [
        [{"id": n} for n in range(40)],
        dict.fromkeys(map(str, range(40))),
        [{"id": n, "length": n, "kind": "same"} for n in range(40)],
    ],
)
def test_tasks_that_differ_or_hold_only_an_id_are_scored(flywheel, tasks):
    assert evaluate(flywheel, tasks)


def test_questions_that_are_their_own_ids_may_share_an_answer(flywheel):
    rows = [{"question": f"Is {n} a number?", "answer": "yes"} for n in range(40)]
    assert "read_tasks(tasks, task_column=" in refused(BadInput, evaluate, flywheel, rows).reason
    assert evaluate(flywheel, read_tasks(rows, task_column="question"))


def test_tasks_that_hold_only_an_id_and_a_slice_are_scored():
    tasks = [{"id": n, "metadata": {"language": "de" if n % 2 else "en"}} for n in range(80)]
    assert evaluate(store(criteria=SLICED), tasks).decision == "accepted"


def test_a_task_that_chose_the_candidate_is_refused_before_the_first_call(flywheel):
    error = refused_unpaid(flywheel, QUESTIONS, selection_task_ids=["x", "t3", "t4"])
    assert error.code == "holdout_reused" and "2 tasks" in error.reason
    assert evaluate(flywheel, QUESTIONS[5:], selection_task_ids=["x", "t3", "t4"])


def test_a_score_that_no_receipt_holds_ends_the_run_at_that_answer(flywheel):
    asked = []
    error = refused(
        ScorerFailed, evaluate, flywheel, QUESTIONS, lambda _, task: asked.append(task) or 1e17
    )
    assert (error.task_id, len(asked)) == ("t0", 1) and "past the limit" in error.reason


def test_ids_that_no_receipt_holds_are_refused_before_the_first_call(flywheel):
    error = refused_unpaid(flywheel, [{"id": f"{n:04000}"} for n in range(4_300)])
    assert error.code == "limit_exceeded" and "shorter IDs" in error.reason


def test_scores_that_no_receipt_holds_are_refused_with_the_cause(monkeypatch):
    monkeypatch.setattr(limits, "INPUT_BYTES", 20_000)
    scores = [(f"{n:01000}", 0, 1) for n in range(40)]
    error = refused(BadInput, store(goal="score").evaluate, policy(1), scores=scores)
    assert error.code == "limit_exceeded" and "each task's ID" in error.reason


def lenient(policy, task, *, judge=None, mark=1):
    if task["id"] in DOWN:
        raise ConnectionError("429")
    return mark


def strict(policy, task):
    return 0


DOWN = set()


@pytest.mark.parametrize(
    ("first", "second", "reused"),
    [
        (partial(lenient), partial(strict), 0),
        (partial(lenient, mark=1), partial(lenient, mark=0), 0),
        (partial(lenient, judge=strict), partial(lenient, judge=lenient), 0),
        (lambda *call: lenient(*call), lambda *call: strict(*call), 0),
        (partial(lenient, mark=1), partial(lenient, mark=1), 78),
    ],
)
def test_only_the_same_scorer_is_resumed(first, second, reused):
    flywheel = store(goal="score")
    DOWN.add("t39")
    refused(ScorerFailed, evaluate, flywheel, QUESTIONS, first)
    DOWN.clear()
    assert evaluate(flywheel, QUESTIONS, second, resume=True).scorer_calls.reused == reused
