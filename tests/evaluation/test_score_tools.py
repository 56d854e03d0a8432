"""The files of evaluation tools give the tasks and means that those tools report."""

import csv
import json
import sys
import zipfile
from pathlib import Path
from statistics import fmean

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ruflo_flywheel import BadInput, ScoreTable, limits, read_scores
from ruflo_flywheel.evaluation.scores import gather_scores
from ruflo_flywheel.receipts.measurements import Needs
from tests.support import DATA, ROOT
from tests.support.disks import saved
from tests.support.processes import execute
from tests.support.refusals import refused

TOOLS = ROOT / "examples" / "tools"
BOTH = {"baseline_variant": 0, "candidate_variant": 1}
MAP = {"metric_columns": {"score": "map"}}

# The files, the options that they need, and both means as the tool gives them.
REPORTED = {
    "promptfoo/out.json": (BOTH, 0.25, 1),
    "promptfoo/out.jsonl": (BOTH, 0.25, 1),
    "promptfoo/out.csv": (BOTH, 0.25, 1),
    "inspect/base.eval inspect/cand.eval": ({}, 0.25, 1),
    "inspect/base.json inspect/cand.json": ({}, 0.25, 1),
    "inspect/base.json inspect/cand.eval": ({}, 0.25, 1),
    "inspect/base.eval inspect/epochs3.csv": ({}, 0.25, 1),
    "lm-eval/base.jsonl lm-eval/cand.jsonl": ({}, 0.375, 0.625),
    "dspy/base.csv dspy/cand.csv": ({}, 0.25, 1),
    "dspy/base.json dspy/cand.json": ({}, 0.25, 1),
    "dspy/base.csv dspy/cand.json": ({}, 0.25, 1),
    "pytest/base.xml pytest/cand.xml": ({}, 0.25, 1),
    "trec_eval/base.txt trec_eval/cand.txt": (MAP, 0.4375, 1),
    "pandas/s.parquet": ({}, 0.25, 1),
    "pandas/index.csv": ({}, 0.25, 1),
}


def means(*sources, metric="score", **options):
    """The number of tasks and both means. A name with a slash is one of the examples."""
    paths = [TOOLS / s if isinstance(s, str) and "/" in s else s for s in sources]
    tasks = gather_scores(ScoreTable(*paths, **options), Needs((metric,)))
    old, new = [t.baseline[metric] for t in tasks], [t.candidate[metric] for t in tasks]
    return len(tasks), fmean(old), fmean(new)


def why(*sources, **options):
    return refused(BadInput, means, *sources, **options).reason


def text(name):
    return (TOOLS / name).read_text(encoding="utf-8")


def records(name):
    return [json.loads(line) for line in text(name).splitlines()]


def as_lines(rows, name="edited.jsonl"):
    return saved("\n".join(map(json.dumps, rows)), name)


@pytest.mark.parametrize("files", REPORTED)
def test_a_tools_file_gives_what_the_tool_reports(files):
    options, old, new = REPORTED[files]
    assert means(*files.split(), **options) == (16, old, new)


def test_every_example_is_among_them():
    examples = {path.relative_to(TOOLS).as_posix() for path in TOOLS.glob("*/*")}
    assert examples == {name for files in REPORTED for name in files.split()}


@pytest.mark.parametrize("name", ["out.json", "out.jsonl", "out.csv"])
def test_the_baseline_among_variants_is_never_guessed(name):
    file = f"promptfoo/{name}"
    listed = (
        "0 = '[echo] Old: {{a}}', 1 = '[echo] New: {{a}} {{b}}'. Choose with --baseline-variant"
    )
    assert listed in why(file) and listed in why(file, baseline_variant=0)
    assert listed in why(file, file)
    assert "no variant that --candidate-variant 2" in why(file, **BOTH | {"candidate_variant": 2})
    assert "several variants that" in why(file, baseline_variant="echo", candidate_variant=1)
    assert "with itself" in why(file, baseline_variant=0, candidate_variant="Old: {{a}}")
    swapped = {"baseline_variant": "New: {{a}} {{b}}", "candidate_variant": "[echo] Old: {{a}}"}
    assert means(file, **swapped) == (16, 1, 0.25)


def test_one_run_alone_asks_for_the_other():
    for file in ("inspect/base.eval", "pytest/base.xml", "lm-eval/base.jsonl", "dspy/base.csv"):
        assert "holds the results of one policy" in why(file)


def test_promptfoos_latency_cost_and_named_scores_are_metrics():
    prompts = json.loads(text("promptfoo/out.json"))["results"]["prompts"]
    totals = [prompt["metrics"]["totalLatencyMs"] / 16 for prompt in prompts]
    assert means("promptfoo/out.json", metric="latency_ms", **BOTH) == (16, *totals)
    assert means("promptfoo/out.json", metric="cost", **BOTH) == (16, 0, 0)
    rows = [
        r | {"namedScores": {"tone": r["promptIdx"] / 2}} for r in records("promptfoo/out.jsonl")
    ]
    assert means(as_lines(rows), metric="tone", **BOTH) == (16, 0, 0.5)
    sheet = saved(
        text("promptfoo/out.csv").replace(".00)", ".00, a, b: 0.10, tone: 0.50)"), "o.csv"
    )
    assert means(sheet, metric="tone", **BOTH) == (16, 0.5, 0.5)


def test_the_csv_of_a_newer_promptfoo_has_columns_for_each_verdict():
    """promptfoo 0.126.0 wrote it with --repeat 2. Its JSON has these means, before rounding."""
    file = DATA / "scores" / "promptfoo-0.126.csv"
    assert "'three, a=boom, b=w3' ended in an error" in why(file, **BOTH)
    for metric, old, new in (
        ("score", 0.479, 0.542),
        ("tone", 0.625, 0.417),
        ("pass", 1 / 3, 2 / 3),
    ):
        found = means(file, metric=metric, error_score=0, **BOTH)
        assert found == pytest.approx((3, old, new), abs=0.0051)


def test_an_error_score_is_never_given_to_what_promptfoo_did_not_write():
    sheet = (DATA / "scores" / "promptfoo-0.126.csv").read_text(encoding="utf-8")
    options = BOTH | {"error_score": 0}
    assert "has no verdict" in why(saved(sheet + "Total,,\n", "o.csv"), **options)
    assert "'FAIL.'" in why(saved(sheet.replace("FAIL", "FAIL."), "o.csv"), **options)
    retyped = sheet.replace("FAIL", " fail ").replace("Status", "STATUS ")
    assert means(saved(retyped, "o.csv"), **options) == means(saved(sheet, "p.csv"), **options)


def test_a_column_added_to_dspys_file_is_not_taken_for_its_metric():
    frame = pd.read_csv(TOOLS / "dspy/cand.csv")
    noted = frame.assign(note="checked")
    assert "has the scores ['exact', 'note']" in why("dspy/base.csv", noted)
    assert means("dspy/base.csv", noted, metric_columns={"score": "exact"}) == (16, 0.25, 1)
    assert "has the scores ['exact', 'seconds']" in why("dspy/base.csv", frame.assign(seconds=3))
    backwards = frame[frame.columns[::-1]]
    assert "there is no 'taskId'" in why(backwards, backwards)


def test_the_score_never_stands_in_for_another_metric():
    assert means("promptfoo/out.json", metric="accuracy", **BOTH) == (16, 0.25, 1)
    reason = why("promptfoo/out.json", metric="latency", **BOTH)
    assert "there is no 'latency'" in reason and "latencyMs" in reason


def test_promptfoos_repeats_are_one_task():
    rows = records("promptfoo/out.jsonl")
    again = [row | {"testIdx": row["testIdx"] + 16, "score": 0} for row in rows]
    assert means(as_lines(rows + again), **BOTH) == (16, 0.125, 0.5)
    assert "repeats the task" in why(as_lines(rows + rows), **BOTH)
    assert "is not in the baseline's rows" in why(as_lines(rows[1:]), **BOTH)


def test_a_slice_is_found_among_a_tools_variables():
    for name in ("out.json", "out.csv"):
        tasks = gather_scores(
            ScoreTable(TOOLS / "promptfoo" / name, **BOTH), Needs(("score",), ("a",))
        )
        assert {task.slices["a"] for task in tasks} == {f"x{n}y" for n in range(16)}


def inspect_log(edit):
    log = json.loads(text("inspect/cand.json"))
    edit(log)
    return saved(json.dumps(log), "edited.json")


def errored_promptfoo():
    rows = records("promptfoo/out.jsonl")
    row = next(row for row in rows if row["promptIdx"] == 1)
    row |= {"success": False, "failureReason": 2, "error": "429", "score": 0}
    return [as_lines(rows)]


def errored_promptfoo_sheet():
    edited = text("promptfoo/out.csv").replace("[PASS] (1.00)\n\nNew", "[ERROR] (0.00)\n\nNew", 1)
    return [saved(edited, "edited.csv")]


def errored_inspect():
    error = {"error": {"message": "429"}, "scores": {}}
    return ["inspect/base.json", inspect_log(lambda log: log["samples"][0].update(error))]


def unscored_inspect():
    return ["inspect/base.json", inspect_log(lambda log: log["samples"][0].pop("scores"))]


def errored_inspect_frame():
    frame = pd.read_csv(TOOLS / "inspect/epochs3.csv")
    frame["error"] = ["429" if task == 1 else None for task in frame["id"]]
    return ["inspect/base.eval", frame]


def errored_dspy(position, suffix):
    rows = json.loads(text("dspy/cand.json"))
    rows[position] = {"question": rows[position]["question"], "answer": "0", "exact": 0.0}
    if suffix == "json":
        return ["dspy/base.json", saved(json.dumps(rows), "edited.json")]
    with open("edited.csv", "w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return ["dspy/base.csv", "edited.csv"]


def junit_with(child):
    edited = text("pytest/cand.xml").replace(" />", f">{child}</testcase>", 1)
    return ["pytest/base.xml", saved(edited, "edited.xml")]


UNSCORED = {
    "promptfoo": (errored_promptfoo, "ended in an error ('429')"),
    "promptfoo's CSV": (errored_promptfoo_sheet, "'a=x0y, b=w0z' ended in an error"),
    "Inspect": (errored_inspect, "'1' ended in an error ('429')"),
    "Inspect, no score": (unscored_inspect, "'1' was not scored"),
    "Inspect's frame": (errored_inspect_frame, "'1' ended in an error ('429')"),
    "DSPy, first in JSON": (lambda: errored_dspy(0, "json"), "'0' has no prediction"),
    "DSPy, later in JSON": (lambda: errored_dspy(5, "json"), "'5' has no prediction"),
    "DSPy, first in CSV": (lambda: errored_dspy(0, "csv"), "'0' has no prediction"),
    "DSPy, later in CSV": (lambda: errored_dspy(5, "csv"), "'5' has no prediction"),
    "JUnit, skipped": (
        lambda: junit_with('<skipped message="slow"/>'),
        "[0]' was skipped ('slow')",
    ),
    "JUnit, error": (lambda: junit_with("<error/>"), "[0]' ended in an error"),
}


@pytest.mark.parametrize("case", UNSCORED)
def test_an_errored_or_skipped_sample_is_refused_unless_it_is_given_a_score(case):
    make, problem = UNSCORED[case]
    options = BOTH if case.startswith("promptfoo") else {}
    reason = why(*make(), **options)
    assert problem in reason and "--error-score" in reason
    assert means(*make(), error_score=0.5, **options) == (16, 0.25, 15.5 / 16)


def test_with_several_metrics_an_error_needs_a_score_for_each():
    needs, [file] = Needs(("score", "latency_ms")), errored_promptfoo()
    error = refused(BadInput, gather_scores, ScoreTable(file, error_score=0, **BOTH), needs)
    assert "once for each of score, latency_ms" in error.reason
    worst = {"score": 0, "latency_ms": 60_000}
    tasks = gather_scores(ScoreTable(file, error_score=worst, **BOTH), needs)
    assert [task.candidate for task in tasks].count(worst) == 1


@pytest.mark.parametrize(
    ("grade", "score"),
    [("C", 1), ("I", 0), ("P", 0.5), ("N", 0), ("Yes", 1), ("no", 0), (True, 1), ("0.25", 0.25)],
)
def test_inspects_grades_score_as_in_inspect(grade, score):
    log = inspect_log(lambda log: log["samples"][0]["scores"]["includes"].update(value=grade))
    assert means("inspect/base.json", log) == (16, 0.25, (15 + score) / 16)


@pytest.mark.parametrize(
    ("edit", "problem"),
    [
        (lambda log: log.update(status="cancelled"), "has the status 'cancelled'"),
        (lambda log: log.update(invalidated=True), "marked invalid"),
        (lambda log: log["samples"].pop(), "holds 15 of its 16 samples"),
        (lambda log: log["samples"][0].update(target="3"), "is another task than"),
        (lambda log: log["samples"][0].update(epoch=None), "cannot be read as a log of Inspect"),
        (lambda log: log["samples"][0]["scores"]["includes"].update(value="B"), "includes is 'B'"),
        (lambda log: log["samples"][0]["scores"].update(f1={"value": 1}), "['includes', 'f1']"),
    ],
    ids=["cancelled", "invalidated", "short", "other task", "malformed", "grade", "two scorers"],
)
def test_a_doubtful_log_of_inspect_is_refused(edit, problem):
    assert problem in why("inspect/base.json", inspect_log(edit))


def test_an_option_names_one_of_inspects_scores():
    def add_judge(log):
        for sample in log["samples"]:
            sample["scores"]["judge"] = {"value": {"tone": "P", "facts": 1}}

    log = inspect_log(add_judge)
    frame = pd.read_csv(TOOLS / "inspect/epochs3.csv").assign(score_judge='{"tone": "C"}')
    assert means(log, frame, metric="tone") == (16, 0.5, 1)
    assert means(log, log, metric_columns={"score": "judge.facts"}) == (16, 1, 1)
    assert "scored by 'includes', but the candidate by 'judge.tone'" in why(
        "inspect/base.json", log, candidate_column="tone"
    )


def test_a_frames_epochs_are_averaged_only_if_that_is_the_reducer_and_its_logs_are_variants():
    new = pd.read_csv(TOOLS / "inspect/epochs3.csv")
    old = new.assign(
        eval_id="old", log="old.eval", score_includes=new["epoch"].map(" CPI".__getitem__)
    )
    both = pd.concat([old, new])
    variants = {"baseline_variant": "old.eval", "candidate_variant": 1}
    assert "--repeat-column epoch" in why(both, **variants)
    assert means(both, repeat_column="epoch", **variants) == (16, 0.5, 1)
    assert means(both.assign(epochs_reducer='["mean"]'), **variants) == (16, 0.5, 1)


def test_lm_evals_filters_are_variants_and_its_documents_must_match():
    rows = records("lm-eval/cand.jsonl")
    filtered = as_lines(rows + [row | {"filter": "strict", "acc": 0} for row in rows])
    assert "0 = 'none', 1 = 'strict'" in why("lm-eval/base.jsonl", filtered)
    assert means("lm-eval/base.jsonl", filtered, candidate_variant="strict") == (16, 0.375, 0)
    shuffled = as_lines(row | {"doc_id": 15 - row["doc_id"]} for row in rows)
    assert "is another task than" in why("lm-eval/base.jsonl", shuffled)


def test_dspys_examples_must_come_in_one_order_unless_a_column_names_them():
    backwards = saved(json.dumps(json.loads(text("dspy/cand.json"))[::-1]), "edited.json")
    assert "is another task than" in why("dspy/base.json", backwards)
    assert means("dspy/base.json", backwards, task_column="question") == (16, 0.25, 1)


def test_what_pytest_writes_today_is_read():
    Path("test_it.py").write_text(
        "import pytest\n"
        "def test_a(record_property): record_property('f1', 0.5)\n"
        "def test_b(record_property): record_property('f1', 0); assert False\n"
        "@pytest.mark.xfail\n"
        "def test_c(): assert False\n"
    )
    execute(sys.executable, "-m", "pytest", "--junitxml=run.xml", "test_it.py")
    assert "'test_it::test_c' was skipped" in why("run.xml", "run.xml")
    assert means("run.xml", "run.xml", error_score=0.5) == (3, 0.5, 0.5)
    assert means("run.xml", "run.xml", metric="f1", error_score=1) == (3, 0.5, 0.5)


@pytest.mark.parametrize(
    ("report", "problem"),
    [
        ('<!DOCTYPE a [<!ENTITY b "c">]><testsuites/>', "has a DOCTYPE"),
        ('<?xml version="1.0"?><html/>', "begins with <html>"),
        ('<testsuite name="s"><testcase name="a"/><error/></testsuite>', "outside any test"),
        ('<testsuite><testcase name="a"/>', "no element found"),
        ("<testsuites/>", "has no tasks"),
    ],
)
def test_a_doubtful_report_is_refused(report, problem):
    assert problem in why(saved(report), "pytest/cand.xml")


def test_trec_evals_measures_are_named_and_its_queries_are_all_there():
    old, new = "trec_eval/base.txt", text("trec_eval/cand.txt")
    assert "has the scores ['map', 'P_5']" in why(old, saved(new))
    assert means(old, saved(new), metric="P@5") == (16, pytest.approx(0.2), pytest.approx(0.2))
    assert means(old, saved("".join(sorted(new.splitlines(True)))), **MAP) == (16, 0.4375, 1)
    assert "its summary counts 17" in why(old, saved(new.replace("all\t16\n", "all\t17\n")), **MAP)
    assert "Run it with -q" in why(old, saved(new[new.index("runid") :]), **MAP)


@pytest.mark.parametrize(
    ("modules", "file", "extra"),
    [
        (["pyarrow.parquet"], "pandas/s.parquet", "parquet"),
        # From 3.14 on, Python unpacks Zstandard itself.
        *[(["backports.zstd"], "inspect/base.eval", "inspect")] * (sys.version_info < (3, 14)),
    ],
)
def test_a_missing_library_says_what_to_install(monkeypatch, modules, file, extra):
    for module in modules:
        monkeypatch.setitem(sys.modules, module, None)
    assert f'pip install ".[{extra}]"' in why(file)


def test_what_an_archive_or_parquet_unpacks_to_is_limited(monkeypatch):
    monkeypatch.setattr(limits, "DOCUMENT_BYTES", 100_000)
    monkeypatch.setattr(limits, "SCORE_FILE_BYTES", 100_000)
    with zipfile.ZipFile("bomb.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("header.json", " " * 10**6)
        archive.writestr("summaries.json", "[]")
    assert "100,000 bytes when unpacked" in why("bomb.eval")
    outputs = [f"{n:x>1000}" for n in range(999)]
    frame = pd.DataFrame({"id": range(999), "baseline": 0, "candidate": 1, "output": outputs})
    frame.to_parquet("long.parquet")
    assert len(read_scores("long.parquet")) == 999  # The long column is never unpacked.
    assert "100,000 bytes when unpacked" in why("long.parquet", task_column="output")


def test_a_spreadsheet_is_named_for_what_it_is():
    with zipfile.ZipFile("scores.xlsx", "w") as archive:
        archive.writestr("xl/workbook.xml", "")
    assert 'if it is a spreadsheet, save it as "CSV UTF-8"' in why("scores.xlsx")


@settings(max_examples=300)
@given(st.sampled_from(list(REPORTED)), st.floats(0, 1), st.integers(0, 40), st.binary(max_size=3))
def test_a_damaged_file_gives_every_task_or_is_refused(files, where, removed, inserted):
    first, *others = files.split()
    data = (TOOLS / first).read_bytes()
    start = int(where * len(data))
    damaged = Path(Path(first).name)
    damaged.write_bytes(data[:start] + inserted + data[start + removed :])
    try:
        count, _, _ = means(damaged, *others, **REPORTED[files][0])
    except BadInput:
        return
    assert count == 16 or first.endswith(".csv")  # Nothing shows that a CSV has lost a whole row.


def test_a_row_of_inspects_frame_without_an_id_is_refused():
    rows = list(csv.DictReader(text("inspect/epochs3.csv").splitlines(True)))
    del rows[1]["id"], rows[1]["epoch"]
    assert "line 2 has no task ID" in why("inspect/base.eval", as_lines(rows))


@pytest.mark.parametrize(
    "missing", [None, float("nan"), np.float32("nan"), pd.NA, pd.NaT], ids=repr
)
@pytest.mark.parametrize("column", ["id", "document"])
def test_a_missing_value_in_a_programs_row_names_no_task_and_no_group(column, missing):
    row = {"id": "None", "document": "nan", "baseline": 0, "candidate": 1}
    assert means([row], group_column="document") == (1, 0, 1)
    error = refused(BadInput, means, [row | {column: missing}], group_column="document")
    assert error.code == "invalid_row"
