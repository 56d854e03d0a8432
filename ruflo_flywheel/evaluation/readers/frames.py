"""Read a data frame of pandas, Polars or Arrow, without importing any of them."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

from ... import limits
from ...common.values import Json
from ..columns import require_distinct
from ..tables import UNNAMED_INDEX, Cells, Headers, Row, Wanted


def read_frame(frame: Any, source: str, wanted: Wanted) -> Iterator[Row]:
    """Yield a frame's rows. A column is converted when its first cell is asked for."""
    limits.enforce(frame.shape[0], limits.TABLE_ROWS, "rows", source)
    names = list(frame.column_names if hasattr(frame, "column_names") else frame.columns)
    require_distinct(names, source)
    levels = {}
    if hasattr(frame, "iloc"):  # pandas keeps its index apart from its columns.
        for level, name in enumerate(frame.index.names):
            if name not in names and (name is not None or wanted.scores):
                levels[UNNAMED_INDEX if name is None else name] = level
    names = [*levels, *names]

    @cache
    def column(position: int) -> list[Json]:
        name = names[position]
        if name in levels:
            return _values(frame.index.get_level_values(levels[name]).to_series())
        return _values(frame[name])

    def cell(row: int, position: int) -> Json:
        return column(position)[row]

    headers = Headers([str(name) for name in names])
    for row in range(frame.shape[0]):
        yield Row(f"{source}, row {row + 1}", Cells(headers, partial(cell, row)))


def _values(column: Any) -> list[Json]:
    """Return a column as Python's own values, with None for each that is missing."""
    if hasattr(column, "to_pylist"):
        return list(column.to_pylist())
    if hasattr(column, "isna"):
        pairs = zip(column.to_list(), column.isna().to_list(), strict=True)
        return [None if is_missing else value for value, is_missing in pairs]
    return list(column.to_list())
