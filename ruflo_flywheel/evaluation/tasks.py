"""Read the held-out tasks that a scorer is given."""

import json
from collections.abc import Iterable, Mapping
from unicodedata import normalize

from .. import limits
from ..common.task_ids import hashed_task_id, is_hashed
from ..common.values import Json, JsonObject, check_value
from .cells import to_task_id
from .columns import TASK, Column, Picker
from .labels import label_pickers, pick_labels, require_one_spelling
from .naming import to_sign
from .readers import name_source, open_table
from .score_table import ScoreSource, check_source
from .tables import Row, Wanted, no_tasks, object_row, repeated_task

_ID = TASK._replace(option="--task-column (in Python, read_tasks(tasks, task_column=NAME))")


def read_tasks(
    path: ScoreSource, *, task_column: str | None = None, rows_at: str | None = None
) -> dict[str, JsonObject]:
    """Read held-out tasks by their IDs, from CSV, JSON, JSON Lines, Parquet or a data frame."""
    return _read(path, task_column, rows_at, ids_optional=False)


def read_any_tasks(
    path: ScoreSource, task_column: str | None = None, rows_at: str | None = None
) -> dict[str, JsonObject]:
    """Read tasks as `read_tasks` does, but name one that has no ID by a hash of its content."""
    return _read(path, task_column, rows_at, ids_optional=task_column is None)


def _read(
    path: ScoreSource, task_column: str | None, rows_at: str | None, *, ids_optional: bool
) -> dict[str, JsonObject]:
    check_source(path, "the tasks")
    column, source = _ID.named(task_column), name_source(path, "tasks")
    with open_table(path, source, Wanted(column, rows_at=rows_at)) as table:
        return _by_id(table.rows, column, source, ids_optional=ids_optional)


def check_tasks(tasks: Mapping[str, Json] | Iterable[Json]) -> dict[str, Json]:
    """Check a program's tasks: a mapping from IDs, objects that hold their own, or a data frame."""
    if not isinstance(tasks, Mapping):
        return read_tasks(tasks)
    rows = (Row(f"tasks[{key!r}]", {"id": key, "body": task}) for key, task in tasks.items())
    return {task_id: task["body"] for task_id, task in _by_id(rows, TASK, "tasks").items()}


def label_tasks(
    tasks: Mapping[str, Json], slice_columns: tuple[str, ...], group_column: str | None = None
) -> dict[str, tuple[str | None, dict[str, str]]]:
    """Return each task's group and slices, from its own fields, by its ID.

    A `group_column` that names the ID puts no task in a group.
    """
    if group_column is not None and _names_the_id(group_column, tasks):
        group_column = None
    pickers = label_pickers(slice_columns, group_column)
    labelled = {}
    for task_id, task in tasks.items():
        labels = pick_labels(pickers, _as_row(task_id, task)) if pickers else {}
        group = None if group_column is None else to_sign(group_column, labels[group_column])
        labelled[task_id] = (group, {name: labels[name] for name in slice_columns})
    slices = ((f"the task {task_id!r:.80}", labels) for task_id, (_, labels) in labelled.items())
    require_one_spelling(slice_columns, slices)
    return labelled


def is_own_id(value: Json, task_id: str) -> bool:
    """Say whether one of a task's values is its ID."""
    if not isinstance(value, str | int):
        return False
    text = normalize("NFC", str(value)).strip()
    return text == task_id or (is_hashed(task_id) and hashed_task_id(text) == task_id)


def _names_the_id(name: str, tasks: Mapping[str, Json]) -> bool:
    """Say whether a column holds each task's ID. `id` also stands for the keys of a mapping."""
    picker = label_pickers((), name)[name]
    if not any(isinstance(task, Mapping) and picker.column.is_in(task) for task in tasks.values()):
        return bool(TASK.matches([name]))
    rows = ((task_id, _as_row(task_id, task)) for task_id, task in tasks.items())
    return all(is_own_id(picker.pick(row.cells, row.place), task_id) for task_id, row in rows)


def _as_row(task_id: str, task: Json) -> Row:
    return object_row(task, f"The task {task_id!r:.80}")


def _by_id(
    rows: Iterable[Row], column: Column, source: str, *, ids_optional: bool = False
) -> dict[str, JsonObject]:
    picker = Picker(column)
    tasks: dict[str, JsonObject] = {}
    places: dict[str, str] = {}
    for place, cells, _ in rows:
        if ids_optional and not column.is_in(cells):
            task_id = hashed_task_id(json.dumps(check_value(cells, place), sort_keys=True))
        else:
            task_id = to_task_id(picker.pick(cells, place), place)
        if task_id in places:
            raise repeated_task(task_id, place, places[task_id])
        places[task_id] = place
        limits.enforce(len(places), limits.PAIRED_TASKS, "paired tasks", place)
        tasks[to_sign(picker.header, task_id)] = check_value(cells, place)
    if not tasks:
        raise no_tasks(source)
    return tasks
