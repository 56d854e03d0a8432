"""Plain tables in which a failure, a summary or another measure could pass for a score."""

import csv
import json
import random
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from ruflo_flywheel import BadInput, ScoreTable, read_scores
from ruflo_flywheel.evaluation.scores import gather_scores
from ruflo_flywheel.receipts.measurements import Needs
from tests.evaluation.test_score_tools import as_lines, means, why
from tests.support.disks import saved
from tests.support.refusals import refused


def code(*sources, **options):
    return refused(BadInput, means, *sources, **options).code


def sheet(rows, name="scores.csv"):
    return saved("".join(",".join(map(str, row)) + "\n" for row in rows), name)


@pytest.mark.parametrize("column", ["score", "scores.f1", "baseline_score"])
def test_no_named_column_stands_in_for_another_metric(column):
    file = sheet([("id", column), ("a", 1)])
    assert "--metric-column latency_ms=NAME" in why(file, file, metric="latency_ms")


def test_the_option_that_is_advised_can_name_each_policys_column():
    file = sheet([("id", "old", "new"), ("a", 0, 1)])
    assert "--baseline-column" in why(file, metric="f1")
    assert "--candidate-column" in why(file, metric="f1", baseline_column="old")
    assert means(file, metric="f1", baseline_column="old", candidate_column="new") == (1, 0, 1)


def test_only_unnamed_scores_serve_a_sole_metric():
    assert code(sheet([("id", "baseline_score", "candidate_score"), ("a", 0, 1)]), metric="f1")
    assert means(sheet([("id", "baseline", "candidate"), ("a", 0, 1)]), metric="f1") == (1, 0, 1)
    assert means(saved('{"a": 0}', "old"), saved('{"a": 1}', "new"), metric="f1") == (1, 0, 1)
    named = {"task_id": "a", "baseline_score": 0, "candidate_score": 1}
    assert means([named], metric="f1") == (1, 0, 1)


GRADES = [(f"q{n}", n % 4 / 4, n * n % 5 / 4) for n in range(14)]
OLD, NEW = (sum(row[column] for row in GRADES) for column in (1, 2))
HEADER = ("id", "baseline", "candidate")


@pytest.mark.parametrize(
    "ending",
    [
        [("Mean judge score", OLD / 14, NEW / 14)],
        [("Durchschnitt", round(OLD / 14, 2), round(NEW / 14, 2))],
        [("合计", OLD, NEW)],
        [("q14", round(OLD / 14, 4), round(NEW / 14, 4))],
        [("Moyenne", OLD / 14, NEW / 14), ("Écart type", 0.3, 0.4)],
    ],
    ids=lambda rows: ascii(rows[0][0]),
)
def test_a_summary_is_refused_whatever_its_label(ending):
    rows = [*GRADES, *ending]
    assert "is the mean or the sum" in why(sheet([HEADER, *rows]))
    old, new = ([("id", "score"), *((r[0], r[n]) for r in rows)] for n in (1, 2))
    assert code(sheet(old, "old"), sheet(new, "new")) == "invalid_row"


def test_a_summary_that_sorting_moved_is_refused():
    assert code(sheet([HEADER, ("Mittel", OLD / 14, NEW / 14), *GRADES])) == "invalid_row"


@pytest.mark.parametrize("scale", [1, 4, 100])
def test_real_tasks_are_not_taken_for_summaries(scale):
    draw = random.Random(scale).randint
    for _ in range(200):
        rows = [(f"q{n}", draw(0, scale) / scale, draw(0, scale) / scale) for n in range(10)]
        assert means([dict(zip(HEADER, row, strict=True)) for row in rows])[0] == 10


def runs(name, error, column="error"):
    rows = [
        {"id": f"{name}-{n}", "example_id": f"e{n}", "score": 1, column: None} for n in range(4)
    ]
    rows[0] |= {column: error, "score": 0} if error else {}
    pd.DataFrame(rows).to_csv(name, index=False)
    return name


@pytest.mark.parametrize(
    ("column", "error"),
    [
        ("error", "TimeoutError()"),
        ("Exception", "429 busy"),
        ("error", True),
        ("status", "timeout"),
        ("state", "Timed out"),
        ("status", "API_ERROR"),
        ("error_type", "RateLimitError"),
        ("failure_mode", "agent_timeout"),
        ("output.error", "overloaded"),
    ],
)
def test_a_run_that_failed_is_not_scored(column, error):
    files = runs("old", error, column), runs("new", None, column)
    assert "give --task-column example_id" in why(*files)
    assert code(*files, task_column="example_id") == "unscored_sample"
    assert means(*files, task_column="example_id", error_score=0.5) == (4, 0.875, 1)


def with_cells(column, name, *rows):
    lines = ({"id": f"t{n}", "score": score, column: cell} for n, (score, cell) in enumerate(rows))
    return saved("".join(f"{json.dumps(line)}\n" for line in lines), f"{name}.jsonl")


@pytest.mark.parametrize(
    ("column", "sound", "failed"),
    [
        ("status", (1, "completed"), "failed"),
        ("state", (0.5, "SUCCESS"), "FAILED"),
        ("status", (1, "success"), "failure"),
        ("status", (1, None), "failed"),
        ("failed", (1, False), True),
        ("output", (1, {"text": "4", "error": None}), {"error": "overloaded"}),
        ("output", (1, "4"), {"error": {"code": 529}}),
    ],
)
def test_a_failure_may_show_only_beside_the_other_rows_or_within_an_object(column, sound, failed):
    new = with_cells(column, "new", sound, sound)
    for first in (sound, (0, failed)):
        old = with_cells(column, "old", first, (0, failed))
        assert code(old, new) == "unscored_sample"
        assert means(old, new, error_score=sound[0]) == (2, sound[0], sound[0])


def test_failed_is_no_verdict_in_a_column_that_also_tells_of_runs():
    old = with_cells("status", "old", (1, "completed"), (0, "failed"))
    assert code(old, with_cells("status", "new", (1, "passed"), (1, "passed"))) == "unscored_sample"


def test_an_error_within_a_struct_of_parquet_is_seen():
    rows = [{"id": "a", "score": 0, "output": {"text": "", "error": "overloaded"}}]
    pq.write_table(pa.Table.from_pylist(rows), "run.parquet")
    assert code("run.parquet", "run.parquet") == "unscored_sample"


def test_a_failed_run_in_a_row_of_both_policies_must_say_whose_it_is():
    rows = [("a", 1, 0, "failed"), ("b", 1, 1, "completed")]
    assert "say whose" in why(sheet([(*HEADER, "status"), *rows]))
    assert means(sheet([(*HEADER, "candidate_status"), *rows]), error_score=0.5) == (2, 1, 0.75)


@pytest.mark.parametrize(
    ("column", "right", "wrong"),
    [
        ("status", "passed", "failed"),
        ("failed", False, 2),
        ("state", "Ohio", "Texas"),
        ("failure_mode", "unset", "wrong_answer"),
        ("error_type", None, "AssertionError"),
    ],
)
def test_a_test_that_ran_and_scored_nothing_is_scored(column, right, wrong):
    old = with_cells(column, "old", (0, wrong), (0, wrong))
    assert means(old, with_cells(column, "new", (1, right), (0, wrong))) == (2, 0, 0.5)


def test_prompts_may_differ_between_two_runs_but_may_not_change_places():
    def asked(name, *prompts):
        return with_cells("prompt", name, *((1, prompt) for prompt in prompts))

    old = asked("old", "Add 1 and 2", "Add 3 and 4")
    assert means(old, asked("new", "Please add 1 and 2", "Please add 3 and 4")) == (2, 1, 1)
    assert code(old, asked("new", "Add 3 and 4", "Add 1 and 2")) == "unmatched_task"
    assert means(asked("old", "A", "A", "B"), asked("new", "B", "B", "A")) == (3, 1, 1)


@pytest.mark.parametrize("cell", ["None", "false", "0.25", "[]"])
def test_a_column_called_error_may_tell_of_none(cell):
    file = sheet([("id", "score", "error"), ("a", 1, cell)])
    assert means(file, file) == (1, 1, 1)


def test_an_error_in_a_row_of_both_policies_must_say_whose_it_is():
    rows = [("a", 0, 1, "timed out"), ("b", 1, 1, "")]
    assert "baseline_error and candidate_error" in why(
        sheet([(*HEADER, "error"), *rows]), error_score=0
    )
    file = sheet([(*HEADER, "baseline_error"), *rows])
    assert code(file) == "unscored_sample" and means(file, error_score=0.5) == (2, 0.75, 1)


EMPTY = {
    "JSON": lambda: saved('[{"id": "a", "score": null}, {"id": "b", "score": true}]'),
    "NaN": lambda: saved('{"id": "a", "score": NaN}\n{"id": "b", "score": 1}'),
    "by ID": lambda: saved('{"a": null, "b": 1}'),
    "CSV": lambda: saved("id,score\na,\nb,1\n"),
    "n/a": lambda: saved("id,score\na,N/A\nb,1\n"),
    "a frame": lambda: pd.DataFrame({"id": ["a", "b"], "score": [None, 1]}),
}


@pytest.mark.parametrize("form", EMPTY)
def test_an_empty_score_takes_the_error_score_and_its_task_is_never_to_be_dropped(form):
    source = EMPTY[form]()
    reason = why(source, source)
    assert "--error-score" in reason and "remove" not in reason
    assert means(source, source, error_score=0) == (2, 0.5, 0.5)


def test_the_error_score_never_fills_a_whole_column():
    assert "no score in any row" in why(sheet([HEADER, ("a", "", 1), ("b", "", 1)]), error_score=0)


def test_the_error_score_makes_no_task_of_a_note():
    file = sheet([HEADER, ("a", 0, 1), ("Exported on Monday",)])
    assert "row 3 has only the cell 'Exported on Monday'" in why(file, error_score=0)


@pytest.mark.parametrize(
    ("ids", "note"),
    [("t1 t2", "Exported on Monday"), ("t1 t2", "Confidential"), ("Who_won? Why?", "Page 1 of 1")],
)
def test_nor_of_a_note_that_a_spreadsheet_has_padded(ids, note):
    rows = [HEADER, *((task.replace("_", " "), 0, 1) for task in ids.split())]
    assert "looks like a note" in why(sheet([*rows, (note, "", "")]), error_score=0)
    assert means(sheet([*rows, (note, "error", "error")]), error_score=0) == (3, 0, 2 / 3)


@pytest.mark.parametrize("ids", ["t1 t2 t3", "fix-git sort-csv hello"])
def test_a_task_that_both_policies_failed_is_no_note(ids):
    *scored, failed = ids.split()
    file = sheet([HEADER, *((task, 0, 1) for task in scored), (failed, "", "")])
    assert means(file, error_score=0) == (3, 0, 2 / 3)


def measured(rr, recall):
    return [(q, name, value) for q in (1, 2) for name, value in (("RR", rr), ("R@100", recall))]


LONG = {
    "ir_measures": lambda rows, name: saved(
        "".join(f"{q}\t{m}\t{v:.4f}\n" for q, m, v in rows), name
    ),
    "JSON Lines": lambda rows, name: as_lines(
        [{"id": q, "measure": m, "value": v} for q, m, v in rows], name
    ),
    "CSV": lambda rows, name: sheet([("id", "metric", "score"), *rows], name),
    "melted": lambda rows, name: sheet([("id", "variable", "value"), *rows], name),
}


@pytest.mark.parametrize("form", LONG)
def test_a_row_for_each_measure_gives_each_metric_its_own_rows(form):
    files = LONG[form](measured(1, 0.25), "old"), LONG[form](measured(0.5, 1), "new")
    assert means(*files, metric="RR") == (2, 1, 0.5)
    assert means(*files, metric_columns={"score": "R@100"}) == (2, 0.25, 1)
    [first, _] = gather_scores(ScoreTable(*files), Needs(("R@100", "RR")))
    assert first.candidate == {"RR": 0.5, "R@100": 1}
    for metric in ("score", "nDCG"):
        reason = why(*files, metric=metric)
        assert "'RR', 'R@100'" in reason and "--repeat-column" not in reason


def test_measures_are_never_averaged():
    files = (
        LONG["JSON Lines"](measured(1, 0.25), "old"),
        LONG["JSON Lines"](measured(0.5, 1), "new"),
    )
    options = {"metric": "RR", "metric_columns": {"RR": "value"}}
    assert means(*files, **options) == (2, 1, 0.5)
    assert "cannot be averaged" in why(*files, repeat_column="measure", **options)
    odd = sheet([("id", "what", "value"), *measured(1, 0)])
    assert "cannot be averaged" in why(odd, odd, repeat_column="what", **options)


def deepeval(name, grounded, asked="easy"):
    cases = [
        {
            "name": f"test_case_{n}",
            "input": f"{asked} question {n}",
            "metricsData": [{"name": "Tone", "score": 0.5}, {"name": "Grounded", "score": score}][
                :: -1 if n else 1
            ],
        }
        for n, score in enumerate(grounded)
    ]
    return saved(json.dumps({"testCases": cases}), name)


def test_a_list_of_named_scores_is_read_by_name():
    files = deepeval("old", [0, None]), deepeval("new", [1, 1])
    options = {"metric": "Grounded", "task_column": "name"}
    assert "is empty" in why(*files, **options)
    assert means(*files, error_score=0.5, **options) == (2, 0.25, 1)
    twice = saved(Path("new").read_text().replace("Tone", "Grounded"))
    assert code(twice, twice, **options) == "repeated_column"


def test_numbered_tasks_with_other_inputs_are_not_paired():
    files = deepeval("old", [0, 0], "hard"), deepeval("new", [1, 1])
    assert code(*files, metric="Grounded", task_column="name") == "unmatched_task"


def test_a_logs_other_lines_need_no_columns_unless_they_are_about_a_task():
    events = [
        {"spec": {"name": "sums"}},
        {"id": "a", "type": "sampling", "data": {"prompt": "1+1"}},
        {"id": "a", "type": "match", "data": {"correct": True}},
    ]
    options = {"variant_column": "type", "metric_columns": {"score": "data.correct"}}
    options |= {"baseline_variant": "match", "candidate_variant": "match"}
    log = as_lines(events)
    assert means(log, log, **options) == (1, 1, 1)
    log = as_lines([*events, {"id": "b", "data": {"correct": False}}])
    assert "line 4: there is no 'type'" in why(log, log, **options)


@pytest.mark.parametrize("other", ["Open question", "open_question", "open question\u200b"])
def test_a_slice_that_is_spelled_in_two_ways_is_refused(other):
    file = sheet([(*HEADER, "style"), ("a", 0, 1, "open question"), ("b", 0, 1, other)])
    reason = refused(
        BadInput, gather_scores, ScoreTable(file), Needs(slice_columns=("style",))
    ).reason
    assert f"row 3: style is {other!r}, but 'open question' in scores.csv, row 2" in reason


def test_reading_a_long_cell_leaves_the_csv_modules_limit_alone():
    before = csv.field_size_limit(1_000)
    try:
        assert len(read_scores(sheet([(*HEADER, "output"), ("a", 0, 1, "x" * 200_000)]))) == 1
        assert csv.field_size_limit() == 1_000
    finally:
        csv.field_size_limit(before)


def parquet(columns, **options):
    pq.write_table(pa.table(columns), "s.parquet", **options)
    return "s.parquet"


def test_a_page_that_fails_its_checksum_is_refused():
    columns = {"id": ["a", "b"], "baseline": [0.0, 0.0], "candidate": [0.3, 1.0]}
    file = Path(
        parquet(columns, write_page_checksum=True, compression="none", write_statistics=False)
    )
    assert means(file) == (2, 0, 0.65)
    file.write_bytes(file.read_bytes().replace(b"\x33\x33\xd3\x3f", b"\x33\x33\xe3\x3f"))
    assert code(file) == "invalid_file"


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("use_dictionary", [True, False])
def test_a_column_of_many_pages_is_read(version, use_dictionary):
    scores = [{"name": "score", "score": 1}]
    columns = {"id": [f"t{n}" for n in range(300)], "metrics": [scores] * 300}
    paging = {"data_page_size": 64, "write_batch_size": 16, "row_group_size": 128}
    options = {"data_page_version": version, "use_dictionary": use_dictionary, **paging}
    file = parquet(columns, write_page_checksum=True, **options)
    assert means(file, file) == (300, 1, 1)


def test_no_damaged_byte_of_a_footer_ends_the_process():
    file = Path(parquet({"id": ["a"], "baseline": [0], "candidate": [1]}, store_schema=False))
    whole, refusals = file.read_bytes(), 0
    for at in range(len(whole) - 8 - pq.read_metadata(file).serialized_size, len(whole) - 8):
        file.write_bytes(whole[:at] + b"\0" + whole[at + 1 :])
        try:
            read_scores(file)  # A footer has no checksum, so not all damage can show.
        except BadInput:
            refusals += 1
    assert refusals > 100


def test_a_footer_that_understates_a_size_does_not_lift_the_limit(monkeypatch):
    def zigzag(number):  # As Thrift writes it in four bytes.
        return bytes((2 * number >> 7 * n) & 127 | (128 if n < 3 else 0) for n in range(4))

    columns = {"id": ["x" * 2**22], "baseline": [0], "candidate": [1]}
    file = Path(parquet(columns, compression="zstd", write_statistics=False))
    size = pq.read_metadata(file).row_group(0).column(0).total_uncompressed_size
    file.write_bytes(file.read_bytes().replace(zigzag(size), zigzag(99)))
    assert pq.read_metadata(file).row_group(0).column(0).total_uncompressed_size == 99
    monkeypatch.setattr("ruflo_flywheel.evaluation.readers.opening._ALWAYS_UNPACKED", 0)
    assert "bytes when unpacked" in why(file)


@pytest.mark.parametrize("name", ["id", None])
def test_an_index_that_pandas_only_describes_names_the_tasks(name):
    index = pd.RangeIndex(1, 3, name=name)
    pd.DataFrame({"baseline": 0, "candidate": 1}, index=index).to_parquet("s.parquet")
    assert read_scores("s.parquet") == [("1", 0, 1), ("2", 0, 1)]


def test_a_map_is_an_object_and_an_unused_column_is_not_read():
    scores = pa.array([[("em", 0), ("f1", 0.5)]], pa.map_(pa.string(), pa.float64()))
    file = parquet({"id": ["a"], "when": pa.array([2**62], pa.timestamp("ms")), "scores": scores})
    assert means(file, file, metric_columns={"score": "scores.f1"}) == (1, 0.5, 0.5)


@pytest.mark.parametrize(
    ("column", "cell"),
    [("error", 429), ("is_error", True), ("outputs.error", "x"), ("exception_type", "Timeout")],
)
def test_a_failure_has_other_spellings(column, cell):
    file = sheet([("id", "score", column), ("a", 0, cell), ("b", 1, "")])
    assert code(file, file) == "unscored_sample"


def test_only_the_judged_scorers_error_message_is_a_failure():
    header = ("id", "tone/value", "tone/error_message", "facts/value", "facts/error_message")
    file = sheet([header, ("a", 0, "429 from the judge", 1, "")])
    assert code(file, file, metric_columns={"score": "tone/value"}) == "unscored_sample"
    assert means(file, file, metric_columns={"score": "facts/value"}) == (1, 1, 1)


@pytest.mark.parametrize("column", ["query", "inputs.question", "inputs"])
def test_an_input_has_other_spellings(column):
    def run(name, asked):
        cell = {"question": asked} if column == "inputs" else asked
        return as_lines([{"id": "test_case_0", "score": 1, column: cell}], name)

    assert means(run("old", "Why?"), run("new", "Why?")) == (1, 1, 1)
    assert code(run("old", "Why?"), run("new", "When?")) == "unmatched_task"


def test_a_mean_with_a_spread_below_it_is_refused_among_tasks_that_are_named_in_words():
    rows = [(f"Why {'o' * n}?", int(n % 3 == 0), n % 2) for n in range(11)]
    summaries = [("Mittelwert", 0.364, 0.455), ("Streuung", 0.505, 0.522)]
    assert "'Mittelwert' is the mean" in why(sheet([HEADER, *rows, *summaries]))
