"""Files of evaluation tools in which an outage, a cache or a merge could decide the result."""

import json
import zipfile

import pandas as pd
import pytest

from ruflo_flywheel import BadInput, ScoreTable
from ruflo_flywheel.evaluation.prompts import Policies
from ruflo_flywheel.evaluation.scores import gather_scores
from ruflo_flywheel.receipts.measurements import Needs
from tests.evaluation.test_doubtful_tables import code
from tests.evaluation.test_score_tools import (
    BOTH,
    TOOLS,
    as_lines,
    inspect_log,
    means,
    records,
    why,
)
from tests.support import DATA
from tests.support.disks import saved
from tests.support.refusals import refused


def result(test, prompt, score, value="yes", **more):
    case = {"vars": {"n": test}, "assert": [{"type": "contains", "value": value}]}
    row = {"testIdx": test, "promptIdx": prompt, "success": score == 1, "score": score}
    return row | {"failureReason": int(score < 1), "testCase": case, "latencyMs": 9} | more


def test_promptfoos_accuracy_is_its_rate_of_passes():
    file = as_lines([result(0, 0, 1), result(0, 1, 0.9)])
    assert means(file, metric="accuracy", **BOTH) == (1, 1, 0)


@pytest.mark.parametrize(
    "component",
    [
        {"reason": "judge is down", "metadata": {"graderError": True}},
        {"reason": "Custom function threw error: x is not defined"},
        {"reason": "Python code execution failed: KeyError"},
        {"reason": "a set", "componentResults": [{"pass": False, "reason": "API error: 500"}]},
    ],
    ids=["grader", "JavaScript", "Python", "in a set"],
)
@pytest.mark.parametrize("score", [0, 1])
def test_an_assertion_that_could_not_run_gives_no_score(component, score):
    grading = {"pass": bool(score), "componentResults": [{"pass": False, **component}]}
    file = as_lines([result(0, 0, score, gradingResult=grading), result(0, 1, 1)])
    assert code(file, **BOTH) == "unscored_sample"
    assert means(file, error_score=0.5, **BOTH) == (1, 0.5, 1)


def test_promptfoos_csv_shows_an_assertion_that_threw():
    head = "a,[p] Old,Status,Score,Named Scores,Grader Reason,Comment\n"
    file = saved(head + "1,out,FAIL,0.00,,Custom function threw error: x,\n", "o.csv")
    assert code(file, file) == "unscored_sample"


@pytest.mark.parametrize("metric", ["latency_ms", "cost", "response.tokenUsage.total"])
def test_a_cached_answer_has_a_score_but_no_latency_or_cost(metric):
    rows = [
        result(0, n, 1, cost=0, response={"cached": bool(n), "tokenUsage": {"total": 0}})
        for n in (0, 1)
    ]
    assert means(as_lines(rows), **BOTH) == (1, 1, 1)
    assert "--no-cache" in why(as_lines(rows), metric=metric, error_score=0, **BOTH)


def test_tests_with_other_assertions_are_other_tasks_in_any_order(caplog):
    rows = [
        result(0, prompt, int(prompt == (n == 0)), f"word {n}", testIdx=n)
        for n in range(4)
        for prompt in (0, 1)
    ]
    assert means(as_lines(rows), **BOTH) == (4, 0.75, 0.25) and not caplog.text
    assert means(as_lines(rows, "old"), as_lines(rows[::-1], "new"), **BOTH) == (4, 0.75, 0.25)
    again = [row | {"testIdx": row["testIdx"] + 4} for row in rows]
    assert means(as_lines(rows + again), **BOTH) == (4, 0.75, 0.25)
    assert "the baseline's 8 rows count as 4 tasks" in caplog.text


@pytest.mark.parametrize("rule", [("--goal", "score"), ("--rule", "ruflo")])
def test_a_merge_is_in_the_result(cli, rule):
    cli("init", "--policy", saved('{"k": 1}', "old.json"), *rule)
    old, new = TOOLS / "inspect/base.eval", TOOLS / "inspect/epochs3.csv"
    files = ("--baseline-scores", old, "--candidate-scores", new)
    ran = cli("evaluate", "--candidate", saved('{"k": 2}', "new.json"), *files, "--json")
    [caution] = ran.json["cautions"]
    assert caution["code"] == "merged_rows" and "48 rows count as 16 tasks" in caution["reason"]


def test_two_runs_that_assert_other_things_are_not_paired():
    old = saved(json.dumps([result(0, 0, 0)]), "old")
    new = saved(json.dumps([result(0, 0, 1, "")]), "new")
    assert code(old, new) == "unmatched_task"


def test_promptfoos_csv_cannot_merge_only_some_tests():
    lines = (DATA / "scores" / "promptfoo-0.126.csv").read_text(encoding="utf-8")
    assert "does not show whether they are one test" in why(
        saved(lines.replace("\nthree,", "\nother,", 1), "o.csv"), error_score=0, **BOTH
    )


PROMPTS = Policies({"text": "Old: {{a}}\n"}, {"text": "New: {{a}} {{b}}\n"})
SWAPPED = {"baseline_variant": 1, "candidate_variant": 0}


def labelled():
    rows = records("promptfoo/out.jsonl")
    return as_lines(r | {"prompt": r["prompt"] | {"label": f"v{r['promptIdx']}"}} for r in rows)


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.csv", None])
def test_variants_that_are_the_wrong_way_round_are_refused(name):
    file = TOOLS / "promptfoo" / name if name else labelled()
    error = refused(BadInput, gather_scores, ScoreTable(file, **SWAPPED), Needs(), PROMPTS)
    assert error.code == "swapped_variants" and "Swap --baseline-variant" in error.reason
    assert len(gather_scores(ScoreTable(file, **BOTH), Needs(), PROMPTS)) == 16
    unrelated = Policies({"k": 1}, {"k": 2})
    assert len(gather_scores(ScoreTable(file, **SWAPPED), Needs(), unrelated)) == 16


def test_the_command_refuses_swapped_variants_and_spends_nothing(cli):
    cli("init", "--policy", saved(PROMPTS.baseline["text"], "old.md"), "--goal", "score")
    new, file = saved(PROMPTS.candidate["text"], "new.md"), TOOLS / "promptfoo/out.json"
    variants = ("--baseline-variant", 1, "--candidate-variant", 0)
    ran = cli("evaluate", "--candidate", new, "--scores", file, *variants)
    assert ran.code == 2 and "Swap --baseline-variant and --candidate-variant" in ran.err


def test_models_that_are_the_wrong_way_round_are_refused():
    rows = [result(0, n, 1, provider={"id": f"vendor:m{n}"}) for n in (0, 1)]
    models = Policies({"model": "m0"}, {"model": "m1"})
    assert refused(BadInput, gather_scores, ScoreTable(as_lines(rows), **SWAPPED), Needs(), models)


def test_accuracy_is_only_a_score_that_says_right_or_wrong():
    for files in ("inspect/base.eval inspect/epochs3.csv", "dspy/base.csv dspy/cand.json"):
        assert means(*files.split(), metric="accuracy") == (16, 0.25, 1)
    assert means("pytest/base.xml", "pytest/cand.xml", metric="accuracy") == (16, 0.25, 1)
    rated = inspect_log(lambda log: log["results"]["scores"][0].update(metrics={"mean": {}}))
    assert "--metric-column accuracy=NAME" in why(rated, rated, metric="accuracy")
    rows = records("lm-eval/base.jsonl")
    file = as_lines(row | {"metrics": ["word_perplexity"], "word_perplexity": 9} for row in rows)
    assert code(file, file, metric="accuracy") == code(file, file) == "missing_column"


def test_an_answer_that_inspects_grader_did_not_grade_has_no_score():
    ungraded = {"value": "I", "explanation": "Grade not found in model output: Sorry"}
    log = inspect_log(lambda log: log["samples"][0]["scores"].update(includes=ungraded))
    assert code("inspect/base.json", log) == "unscored_sample"


def reduced(name, reducers, **more):
    """A log of one task, which was right in one epoch of two."""
    samples = [
        {"id": 1, "epoch": epoch, "scores": {"s": {"value": grade}}, **more}
        for epoch, grade in ((1, "C"), (2, "I"))
    ]
    config = {"epochs": 2, "epochs_reducer": reducers}
    header = {"eval": {"config": config}, "plan": {}, "status": "success"}
    reductions = [
        {"scorer": "s", "reducer": reducer, "samples": [{"sample_id": 1, "value": value}]}
        for reducer, value in (("max", "C"), ("at_least_2", 0))
    ]
    if name.endswith(".json"):
        return saved(json.dumps(header | {"samples": samples, "reductions": reductions}), name)
    with zipfile.ZipFile(name, "w") as archive:
        for member, value in (
            ("header", header),
            ("summaries", samples),
            ("reductions", reductions),
        ):
            archive.writestr(f"{member}.json", json.dumps(value))
    return name


@pytest.mark.parametrize("name", ["log.json", "log.eval"])
def test_inspects_own_reducer_is_used_or_the_log_is_refused(name):
    for reducers, score in ((None, 0.5), (["mean"], 0.5), (["max"], 1), (["at_least_2"], 0)):
        assert means(reduced(name, reducers), name) == (1, score, score)
    assert "reducer is 'median'" in why(reduced(name, ["median"]), name)
    assert "Run both alike" in why(reduced(name, ["max"]), reduced("other.json", None))
    assert "0 = 'mean', 1 = 'max'" in why(reduced(name, ["mean", "max"]), name)
    assert means(name, name, baseline_variant="max", candidate_variant="max") == (1, 1, 1)


@pytest.mark.parametrize("kept", ["...", "The start of a...", "Key removed from summary (> 1k)"])
def test_what_a_summary_cut_short_names_no_group(kept):
    log = reduced("log.eval", None, metadata={"document": kept})
    assert means(log, log) == (1, 0.5, 0.5)
    assert "Give the log as JSON" in why(log, log, group_column="document")


@pytest.mark.parametrize("name", ["log.json", "log.eval"])
def test_an_answer_from_inspects_cache_has_a_score_but_no_latency(name):
    def logged(cache):
        events = [{"event": "model", "cache": cache}]
        if name.endswith(".json"):
            return reduced(name, None, total_time=1, events=events)
        with zipfile.ZipFile(reduced(name, None, total_time=1), "a") as archive:
            archive.writestr("samples/1_epoch_2.json", json.dumps({"events": events}))
        return name

    assert means(logged("write"), name, metric="latency_ms") == (1, 1_000, 1_000)
    assert means(logged("read"), name) == (1, 0.5, 0.5)
    assert "Inspect's cache" in why(name, name, metric="latency_ms")


@pytest.mark.parametrize("metric", ["latency_ms", "total_tokens"])
def test_a_frame_cannot_show_that_no_call_came_from_the_cache(metric):
    frame = pd.read_csv(TOOLS / "inspect/epochs3.csv")
    frame = frame.assign(turn_count=2, model_usage='{"model": {"total_tokens": 9}}')
    assert means("inspect/base.eval", frame)[0] == 16
    assert "Give the runs' logs" in why("inspect/base.eval", frame, metric=metric)


def test_frames_of_runs_that_may_both_have_crashed_are_refused():
    frame = pd.read_csv(TOOLS / "inspect/epochs3.csv").query("id <= 14")
    frame = frame.assign(error=["RuntimeError()" if n == 14 else None for n in frame["id"]])
    assert "tasks could be missing" in why(frame, frame, error_score=0)
    assert "status 'error'" in why(frame.assign(status="error"), frame, error_score=0)
    whole = frame.assign(status="success")
    assert means(whole, whole, error_score=0) == (14, 13 / 14, 13 / 14)
    assert "reducer" in why(whole.assign(epochs_reducer='["max"]'), whole, error_score=0)


def predicted(name, confidence, metric):
    row = {"question": "q", "example_a": 1, "pred_a": 1, "confidence": confidence, "m": metric}
    pd.DataFrame([row]).to_csv(name, index=False)
    return name


def test_dspys_metric_may_be_a_prediction_and_no_other_column_stands_in():
    old = predicted("old", 0.6, "Prediction(\n    feedback='score=0',\n    score=1.0\n)")
    new = predicted("new", 0.95, "Prediction(\n    score=np.float64(0.0),\n    feedback='x'\n)")
    assert means(old, new) == (1, 1, 0)
    assert "['confidence', 'm']" in why(predicted("old", 0.6, "<Verdict object>"), new)


def report(*outcomes, suite="pytest"):
    cases = "".join(f'<testcase classname="m" name="t">{one}</testcase>' for one in outcomes)
    return saved(f'<testsuites><testsuite name="{suite}">{cases}</testsuite></testsuites>')


def test_a_test_that_pytest_lists_again_is_one_task_with_its_verdict(caplog):
    for outcomes, score in (
        (["", ""], 1),
        (["", "", "<failure/>"], 0),
        (["<failure/>", "<error/>"], 0),
    ):
        assert means(file := report(*outcomes), file) == (1, score, score)
    assert "3 rows count as 1 task" in caplog.text
    for outcomes, suite in ((["<failure/>", ""], "pytest"), (["", ""], "jest")):
        assert "its own name" in why(file := report(*outcomes, suite=suite), file)
