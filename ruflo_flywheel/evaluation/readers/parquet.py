"""Read Parquet, through pyarrow. Only the columns that are asked for are unpacked."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from typing import Any

from ... import limits
from ...common.values import Json
from ..columns import require_distinct
from ..tables import UNNAMED_INDEX, Cells, Headers, Row, Wanted
from .opening import Source, malformed, missing_extra

_BATCH_ROWS = 256
_PANDAS_INDEX = "__index_level_0__"


class _Columns:
    """Reads each column of a file forwards, a batch at a time, from when it is first wanted."""

    def __init__(self, parquet: Any, file: Source) -> None:
        self.names: list[str] = parquet.schema_arrow.names
        self._parquet, self._file = parquet, file
        self._values: dict[int, Iterator[tuple[int, Json]]] = {}
        self._current: dict[int, tuple[int, Json]] = {}
        self._unpacked_bytes = 0

    def cell(self, row: int, position: int) -> Json:
        if position not in self._values:
            self._values[position] = enumerate(self._read(self.names[position]))
            self._current[position] = (-1, None)
        while self._current[position][0] < row:
            following = next(self._values[position], None)
            if following is None:
                raise malformed(self._file.name, "Parquet", "a column ends early")
            self._current[position] = following
        return self._current[position][1]

    def _read(self, name: str) -> Iterator[Json]:
        with _reading(self._file.name):
            self._enforce(self._unpacked_bytes + self._stated_bytes(name))
            for batch in self._parquet.iter_batches(_BATCH_ROWS, columns=[name], use_threads=False):
                self._unpacked_bytes += batch.nbytes  # Repeated values are stated only once.
                self._enforce(self._unpacked_bytes)
                yield from batch.column(name).to_pylist()

    def _stated_bytes(self, name: str) -> int:
        metadata = self._parquet.metadata
        groups = (metadata.row_group(n) for n in range(metadata.num_row_groups))
        chunks = (group.column(n) for group in groups for n in range(group.num_columns))
        return sum(
            chunk.total_uncompressed_size
            for chunk in chunks
            if chunk.path_in_schema == name or chunk.path_in_schema.startswith(f"{name}.")
        )

    def _enforce(self, size: int) -> None:
        limits.enforce(size, self._file.byte_limit, "bytes when unpacked", self._file.name)


def read_parquet(file: Source, wanted: Wanted) -> Iterator[Row]:
    """Yield the rows of a Parquet file."""
    try:
        library = import_module("pyarrow.parquet")
    except ImportError:
        raise missing_extra(file.name, "a Parquet file", "parquet") from None
    with _reading(file.name):
        parquet = library.ParquetFile(file.seekable(), pre_buffer=False)
        columns, count = _Columns(parquet, file), parquet.metadata.num_rows
        groups = (parquet.metadata.row_group(n) for n in range(parquet.metadata.num_row_groups))
        if count != sum(group.num_rows for group in groups):
            raise malformed(file.name, "Parquet", "its counts of rows disagree")
    limits.enforce(count, limits.TABLE_ROWS, "rows", file.name)
    require_distinct(columns.names, file.name)
    index = UNNAMED_INDEX if wanted.scores else _PANDAS_INDEX
    headers = Headers([index if name == _PANDAS_INDEX else name for name in columns.names])
    for row in range(count):
        yield Row(f"{file.name}, row {row + 1}", Cells(headers, partial(columns.cell, row)))


@contextmanager
def _reading(source: str) -> Iterator[None]:
    arrow_error = import_module("pyarrow").ArrowException
    try:
        yield
    except (arrow_error, OSError, ValueError, KeyError, OverflowError) as error:
        raise malformed(source, "Parquet", error) from None
