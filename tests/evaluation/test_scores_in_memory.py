"""Scores that a program holds mean what the same scores in a table do."""

import numpy
import pandas
import pytest

from ruflo_flywheel import BadInput, EvaluationInput, ScoreTable
from ruflo_flywheel.evaluation.scores import check_scores, gather_scores
from ruflo_flywheel.receipts.measurements import Needs
from tests.support.refusals import refused


def outcome(read, *arguments):
    try:
        return repr(read(*arguments))
    except BadInput as error:
        return error.code


@pytest.mark.parametrize(
    "row",
    [
        ("b", 0, 1),
        [7, -0.0, 0.1],
        (" e\u0301 ", numpy.float64(0.5), True),
        ("b", "50%", "pass"),
        ("a ", 0, 1),
        ("mean", 0.25, 0.5),
        ("sum", 3, 4),
        ("", 0, 1),
        (True, 0, 1),
        ("b", float("nan"), 1),
        ("b", 0, 1e300),
        {1, 2, 3},
    ],
)
def test_triples_are_converted_as_the_readers_would(row):
    rows, needs = [("a", 0.25, 0.5), row], Needs(("accuracy",))
    assert outcome(check_scores, rows) == outcome(check_scores, ScoreTable(rows))
    assert outcome(gather_scores, rows, needs) == outcome(gather_scores, ScoreTable(rows), needs)


@pytest.mark.parametrize("metrics", [("quality",), ("quality", "cost"), ("cost", "quality")])
@pytest.mark.parametrize(
    "scores",
    [
        {"quality": 0.5, "cost": 9},
        {"cost": 9, "tokens": 70, "quality": 1},
        {"quality": True, "cost": "9"},
        {"Quality": 0.5, "cost": 9},
        {"quality": 0.5},
        {"quality": float("nan"), "cost": 9},
        {"quality": 0.5, "cost": None},
        {"quality": 0.4, "cost": 6.2},  # The others' mean.
        {},
        0.4,
        0.5,
    ],
)
def test_triples_of_metrics_are_converted_as_the_readers_would(metrics, scores):
    others = [{"quality": n % 2, "cost": 2**n} for n in range(5)]
    rows = [(f"q{n}", each, each) for n, each in enumerate([*others, scores])]
    needs = Needs(metrics)
    assert outcome(gather_scores, rows, needs) == outcome(gather_scores, ScoreTable(rows), needs)


def test_a_triple_that_is_the_mean_of_the_others_is_refused():
    rows = [*((f"q{n}", n % 2, 1) for n in range(5)), ("Mean judge score", 0.4, 1)]
    assert "item 6" in refused(BadInput, check_scores, rows).reason


def test_a_mapping_of_columns_is_evaluated_and_its_rows_are_numbered(world):
    columns = {"baseline": numpy.zeros(3), "candidate": numpy.array([True, False, True])}
    given = EvaluationInput(candidate={"k": 1}, scores=columns, iterations=100)
    receipt_id = world.flywheel.evaluate_flywheel_candidate(given).receipt_id
    found = [(t.task_id, t.candidate["score"]) for t in world.flywheel.task_scores(receipt_id)]
    assert found == [("0", 1), ("1", 0), ("2", 1)]


def test_columns_may_hold_ids_metrics_and_slices():
    columns = {
        "id": numpy.array(["a", "b"]),
        "language": ("en", "fr"),
        "baseline_cost": pandas.Series([3, 4]),
        "candidate_cost": [1, 2],
    }
    needs = Needs(("cost",), ("language",))
    assert gather_scores(columns, needs) == gather_scores(pandas.DataFrame(columns), needs)


@pytest.mark.parametrize(
    ("candidate", "named"),
    [
        (numpy.ones(3), "lengths are {'baseline': 2, 'candidate': 3}"),
        ("11", "'candidate' must be a list"),
        (numpy.float64(1), "'candidate' must be a list"),
        (numpy.ones((2, 2)), "row 1"),
        (numpy.array([1, numpy.nan]), "row 2"),
        (pandas.Series([1, 0], index=[1, 0]), "indexes differ"),
    ],
)
def test_columns_that_cannot_be_paired_are_refused(candidate, named):
    columns = {"baseline": pandas.Series([0, 1]), "candidate": candidate}
    assert named in refused(BadInput, check_scores, columns).reason
