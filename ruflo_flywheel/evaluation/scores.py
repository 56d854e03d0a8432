"""Gather both policies' scores, and pair them by task. No row is ever dropped or guessed at.

A reader (readers/) turns a file into a stream of rows. Each row is dealt (dealing.py) to the tally
(tally.py) of the policy that it is about. The two tallies are checked against each other
(comparable.py), and joined by task ID. Where each row is about both policies, one tally takes all.
"""

import logging
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ..common.task_ids import hashed_task_id
from ..common.text import counted, visible
from ..common.values import Json
from ..errors import BadInput
from ..inputs.arguments import require
from ..receipts.measurements import SCORE, Needs, TaskScores
from .cells import DecimalMark
from .comparable import check_same_measure, check_same_runs, check_same_tasks, check_whose
from .dealing import Scored, deal_table, scores_in
from .labels import require_one_spelling
from .naming import to_sign
from .prompts import Policies
from .score_table import ScoreSource, ScoreTable
from .summaries import refuse_unnamed_summaries
from .tables import Arm, OnMerge
from .triples import plain_triples


class PairedScore(NamedTuple):
    """How the champion and the candidate did on one held-out task. Higher is better."""

    task_id: str
    baseline_score: float
    candidate_score: float


def _log_merge(message: str) -> None:
    logging.getLogger("ruflo_flywheel.scores").warning("%s", visible(message))


def gather_scores(
    given: ScoreTable | Iterable[Json],
    needs: Needs,
    policies: Policies | None = None,
    on_merge: OnMerge | None = None,
) -> list[TaskScores]:
    """Return what a gate needs from a ScoreTable, a data frame, a mapping of columns, or rows.

    A row is a mapping with a file's column names, or a triple of a task's ID and both scores.
    A score is a number, or a mapping from metric to number. With `policies`, a file that shows
    its prompts is checked against them. `on_merge` is told of rows that became one task, which
    are otherwise logged.
    """
    if not needs.slice_columns and (rows := plain_triples(given, needs.metrics)):
        return rows
    if isinstance(given, ScoreTable) or needs == Needs():
        return _by_task(_as_table(given), needs, policies, on_merge)
    with _pointing_to_score_table():
        return _by_task(_as_table(given), needs, policies, on_merge)


def read_scores(
    path: ScoreSource,
    candidate_path: ScoreSource | None = None,
    *,
    task_column: str | None = None,
    baseline_column: str | None = None,
    candidate_column: str | None = None,
    decimal_mark: DecimalMark | None = None,
) -> list[PairedScore]:
    """Read one score for each task and policy, now, from one file or from one for each policy.

    For several metrics, slices, groups and the other options, give a ScoreTable to the evaluation.
    """
    table = ScoreTable(
        path,
        candidate_path,
        task_column=task_column,
        baseline_column=baseline_column,
        candidate_column=candidate_column,
        decimal_mark=decimal_mark,
    )
    with _pointing_to_score_table():
        return check_scores(table)


def check_scores(
    given: ScoreTable | Iterable[Json],
    policies: Policies | None = None,
    on_merge: OnMerge | None = None,
) -> list[PairedScore]:
    """Return the one unnamed score that a store without criteria compares."""
    require(
        not isinstance(given, ScoreTable) or given.group_column is None,
        "Only a store with criteria can count groups. Leave out --group-column, or make a store "
        "with --criteria.",
    )
    if rows := plain_triples(given, (SCORE,)):
        return [PairedScore(row.task_id, row.baseline[SCORE], row.candidate[SCORE]) for row in rows]
    before, after = _gather(_as_table(given), Needs(), policies, on_merge)
    return [
        PairedScore(signed, before.means[task_id][before.start], after.means[task_id][after.start])
        for task_id, signed in _ids_to_sign(before, after)
    ]


def _as_table(given: ScoreTable | Iterable[Json]) -> ScoreTable:
    if isinstance(given, list) and given and all(isinstance(row, TaskScores) for row in given):
        # What `task_scores` returned.
        rows = [{**row.slices, **row._asdict()} for row in given]
        is_grouped = any(row.group is not None for row in given)
        return ScoreTable(rows, decimal_mark=".", group_column="group" if is_grouped else None)
    return given if isinstance(given, ScoreTable) else ScoreTable(given, decimal_mark=".")


@contextmanager
def _pointing_to_score_table() -> Iterator[None]:
    try:
        yield
    except BadInput as error:
        if error.code not in ("missing_column", "variant_needed", "unscored_sample"):
            raise
        advice = "In Python, scores=ScoreTable(path) finds a store's metrics and takes any option."
        raise BadInput(error.code, f"{error.reason} {advice}") from None


def _by_task(
    options: ScoreTable, needs: Needs, policies: Policies | None, on_merge: OnMerge | None
) -> list[TaskScores]:
    before, after = _gather(options, needs, policies, on_merge)
    tasks, groups = before.tally.tasks, options.group_column
    return [
        TaskScores(
            signed,
            dict(zip(needs.metrics, before.means[task_id][before.start :], strict=False)),
            dict(zip(needs.metrics, after.means[task_id][after.start :], strict=True)),
            None if groups is None else to_sign(groups, tasks[task_id].labels[groups]),
            {name: tasks[task_id].labels[name] for name in needs.slice_columns},
        )
        for task_id, signed in _ids_to_sign(before, after)
    ]


def _ids_to_sign(before: Scored, after: Scored) -> Iterator[tuple[str, str]]:
    """Yield each task's ID, and what a receipt may hold in its place."""
    twins = after.tally.tasks
    for task_id, task in before.tally.tasks.items():
        is_content = task.id_is_content or twins[task_id].id_is_content
        yield task_id, hashed_task_id(task_id) if is_content else task_id


def _gather(
    options: ScoreTable, needs: Needs, policies: Policies | None, on_merge: OnMerge | None
) -> tuple[Scored, Scored]:
    """Read the baseline's scores and the candidate's, and check that they can be compared."""
    baseline = Arm("baseline", options.baseline_column, options.baseline_variant)
    candidate = Arm("candidate", options.candidate_column, options.candidate_variant)
    _check_options(options, needs)
    if options.candidate_source is None:
        sources = [(options.source, [baseline, candidate])]
    else:
        sources = [(options.source, [baseline]), (options.candidate_source, [candidate])]
    tables = [deal_table(source, arms, options, needs) for source, arms in sources]
    # One file may hold nothing but failures, so the other says what its statuses mean too.
    tallies = [tally for table in tables for tally in table.tallies]
    statuses = {status for tally in tallies for status in tally.statuses}
    for tally in tallies:
        tally.settle_statuses(statuses)
    before, after = (scored for table in tables for scored in scores_in(table, options, needs))
    if before.tally is not after.tally:
        check_same_tasks(before, after)
    if unscored := before.tally.unscored or after.tally.unscored:
        raise unscored
    check_same_runs(before, after)
    for position in range(len(needs.metrics)):
        check_same_measure(before, after, position)
    tasks = before.tally.tasks
    if not (before.tally.sample or after.tally.sample):
        both = before.means
        if before.tally is not after.tally:
            both = {task_id: (*row, *after.means[task_id]) for task_id, row in both.items()}
        refuse_unnamed_summaries(both, tasks)
    require_one_spelling(
        needs.slice_columns, ((task.place, task.labels) for task in tasks.values())
    )
    if policies:
        check_whose(before, after, policies)
    for scored in (before, after):
        _report_merge(scored, on_merge or _log_merge)
    return before, after


def _check_options(options: ScoreTable, needs: Needs) -> None:
    metrics = ", ".join(needs.metrics)
    names_columns = options.baseline_column is not None or options.candidate_column is not None
    require(
        not names_columns or (len(needs.metrics) == 1 and not options.metric_columns),
        "--baseline-column and --candidate-column are for one metric, without --metric-column. "
        f"This store judges {metrics}: give --metric-column METRIC=NAME.",
    )
    for metric in options.metric_columns:
        reason = f"--metric-column names {metric!r:.60}, but this store judges only {metrics}."
        require(metric in needs.metrics, reason)


def _report_merge(scored: Scored, on_merge: OnMerge) -> None:
    """Say so if a tool's file has several rows for a task."""
    rows, tasks = scored.tally.entries, len(scored.means)
    if rows > tasks:
        on_merge(
            f"{scored.source}: the {scored.arm.name}'s {rows:,} rows count as "
            f"{counted(tasks, 'task')}, since some repeat a task."
        )
