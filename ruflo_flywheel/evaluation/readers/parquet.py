"""Read Parquet, through pyarrow. Only the columns that are asked for are unpacked."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Any, NamedTuple

from ... import limits
from ...common.values import Json
from ...errors import missing_extra
from ..columns import require_distinct
from ..tables import UNNAMED_INDEX, Cells, Headers, Row, Wanted
from .opening import Source, malformed
from .parquet_pages import Place, pages_at, places_in

_BATCH_ROWS = 256
_PANDAS_INDEX = "__index_level_0__"
_VALUE_BYTES = 16  # The least that one value in a list costs once it is read.
_OBJECT_BYTES = 256


class _Chunk(NamedTuple):
    """One stored part of a column, as its pages describe it."""

    leaf: Any  # Its description in the schema.
    size: int
    values: int
    encodings: set[str]

    @property
    def repeats(self) -> bool:
        """Whether it holds texts in a way that stores a repeated one only once."""
        is_short = not self.encodings.isdisjoint(("DICTIONARY", "DELTA_BYTE_ARRAY"))
        return is_short and "BYTE_ARRAY" in self.leaf.physical_type


class _Columns:
    """Reads each column of a file forwards, a batch at a time, from when it is first wanted."""

    def __init__(self, library: Any, file: Source) -> None:
        self._file, self._data = file, file.seekable()
        metadata = library.read_metadata(self._data)
        self._places = places_in(self._data)
        self._kept_short = _listed_texts(metadata.schema, self._places)
        self.parquet = library.ParquetFile(
            self._data,
            metadata=metadata,
            read_dictionary=self._kept_short,
            pre_buffer=False,
            page_checksum_verification=True,
        )
        self.names: list[str] = self.parquet.schema_arrow.names
        self._values: dict[int, Iterator[tuple[int, Json]]] = {}
        self._current: dict[int, tuple[int, Json]] = {}
        self._stated_bytes = self._unpacked_bytes = 0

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
            chunks = list(self._chunks(name))
            for chunk in chunks:
                self._count(self._bytes_in_lists(chunk))
            # A value that is stored once may be in every row, and as large as its chunk.
            largest = max((chunk.size for chunk in chunks if chunk.repeats), default=1)
            rows = max(1, min(_BATCH_ROWS, limits.DOCUMENT_BYTES // max(1, largest)))
            # pyarrow 17 cannot join the nested dictionaries of two row groups in one batch.
            batches = (
                self.parquet.iter_batches(rows, [group], [name], use_threads=False)
                for group in range(self.parquet.num_row_groups)
            )
            for batch in chain.from_iterable(batches):
                size = _bytes_in_python(batch.column(name))
                self._unpacked_bytes += size
                self._enforce(size, 2 * limits.DOCUMENT_BYTES)
                self._enforce(self._unpacked_bytes, self._file.byte_limit)
                yield from batch.column(name).to_pylist()

    def _chunks(self, name: str) -> Iterator[_Chunk]:
        for position, leaf in enumerate(self.parquet.schema):
            if leaf.path == name or leaf.path.startswith(f"{name}."):
                yield from (self._measured(leaf, group[position]) for group in self._places)

    def _measured(self, leaf: Any, place: Place) -> _Chunk:
        size, values, encodings = 0, 0, set()
        for page in pages_at(place, self._data):
            self._count(page.size)
            size, values = size + page.size, values + page.values
            encodings.add(page.encoding)
        return _Chunk(leaf, size, values, encodings)

    def _bytes_in_lists(self, chunk: _Chunk) -> int:
        """Return what a chunk's values may cost if they are in lists. One row may hold them all."""
        if not chunk.leaf.max_repetition_level:
            return 0
        is_text = chunk.leaf.physical_type == "BYTE_ARRAY"
        is_spelled_out = is_text and chunk.repeats and chunk.leaf.path not in self._kept_short
        each = chunk.size if is_spelled_out else max(_VALUE_BYTES, chunk.leaf.length)
        return int(chunk.values * each)

    def _count(self, size: int) -> None:
        self._stated_bytes += size
        self._enforce(self._stated_bytes, self._file.most_unpacked)

    def _enforce(self, size: int, limit: int) -> None:
        limits.enforce(size, limit, "bytes when unpacked", self._file.name)


def _bytes_in_python(array: Any) -> int:
    """Estimate what an array costs as Python's values, in which nothing is stored only once."""
    types = import_module("pyarrow").types
    if types.is_struct(array.type):
        return _OBJECT_BYTES * len(array) + sum(map(_bytes_in_python, array.flatten()))
    if types.is_nested(array.type):
        return _OBJECT_BYTES * len(array) + _bytes_in_python(array.values)
    if types.is_dictionary(array.type) and not types.is_primitive(array.type.value_type):
        lengths = import_module("pyarrow.compute").binary_length(array.dictionary)
        return _VALUE_BYTES * len(array) + int(lengths.take(array.indices).sum().as_py() or 0)
    return _VALUE_BYTES * len(array) + int(array.nbytes)


def read_parquet(file: Source, wanted: Wanted) -> Iterator[Row]:
    """Yield the rows of a Parquet file."""
    try:
        library = import_module("pyarrow.parquet")
    except ImportError:
        raise missing_extra(f"{file.name} is a Parquet file, which", "parquet") from None
    with _reading(file.name):
        columns = _Columns(library, file)
        parquet, count = columns.parquet, columns.parquet.metadata.num_rows
        groups = (parquet.metadata.row_group(n) for n in range(parquet.metadata.num_row_groups))
        if count != sum(group.num_rows for group in groups):
            raise malformed(file.name, "Parquet", "its counts of rows disagree")
        counting = _counting_index(parquet, wanted)
    limits.enforce(count, limits.TABLE_ROWS, "rows", file.name)
    require_distinct(columns.names, file.name)
    index = UNNAMED_INDEX if wanted.scores else _PANDAS_INDEX
    names = [index if name == _PANDAS_INDEX else name for name in columns.names]
    is_struct = import_module("pyarrow").types.is_struct
    flat = {field.name for field in parquet.schema_arrow if not is_struct(field.type)}
    headers = Headers([*names, *counting], flat)
    ranges = list(counting.values())

    def cell(row: int, position: int) -> Json:
        return columns.cell(row, position) if position < len(names) else ranges[0][row]

    for row in range(count):
        yield Row(f"{file.name}, row {row + 1}", Cells(headers, partial(cell, row)))


def _listed_texts(schema: Any, places: list[list[Place]]) -> list[str]:
    """Name the columns of texts in lists that Arrow can read without spelling each one out."""
    return [
        leaf.path
        for position, leaf in enumerate(schema)
        if leaf.max_repetition_level
        and leaf.physical_type == "BYTE_ARRAY"
        and not any(group[position].has_deltas for group in places)
    ]


def _counting_index(parquet: Any, wanted: Wanted) -> dict[str, range]:
    """Return an index that counts, by its name. pandas describes one, and does not store it."""
    described = parquet.schema_arrow.pandas_metadata
    try:
        [index] = described["index_columns"]
        values, name = range(index["start"], index["stop"], index["step"]), index["name"]
    except (TypeError, KeyError, ValueError):
        return {}
    is_wanted = name not in parquet.schema_arrow.names and (name is not None or wanted.scores)
    if not is_wanted or len(values) != parquet.metadata.num_rows:
        return {}
    return {UNNAMED_INDEX if name is None else str(name): values}


@contextmanager
def _reading(source: str) -> Iterator[None]:
    arrow_error = import_module("pyarrow").ArrowException
    try:
        yield
    except (arrow_error, OSError, ValueError, LookupError, TypeError, OverflowError) as error:
        raise malformed(source, "Parquet", error) from None
