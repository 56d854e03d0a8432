"""Rows with named columns, from CSV, JSON or JSON Lines."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from .. import limits
from ..common.values import Json, parse_json
from ..errors import BadInput
from ..inputs.files import FilePath, name_of, read_text

_SEPARATORS = ",;\t|"
_TITLE_LINES = 50


class Column(NamedTuple):
    """`names` in order of preference, and the option that gives another."""

    names: Sequence[str]
    option: str

    def named(self, name: str | None) -> "Column":
        return self._replace(names=[name]) if name is not None else self


class Row(NamedTuple):
    place: str
    cells: Mapping[str, Json]


class Rows(NamedTuple):
    rows: Iterator[Row]
    separator: str | None = None


TASK = Column(["taskId", "id", "task"], "--task-column")


def read_rows(path: FilePath, columns: Sequence[Column]) -> Rows:
    text, source = read_text(path), name_of(path)
    if not text.strip():
        raise BadInput("empty_file", f"{source} is empty. It needs one row for each task.")
    suffix = source.lower().rpartition(".")[2]
    if suffix in ("json", "jsonl") or (text.lstrip()[0] in "[{" and suffix not in ("csv", "tsv")):
        return Rows(_json_rows(io.StringIO(text, newline=None).read(), source))
    return _delimited_rows(text, source, columns)


def object_row(value: Json, place: str) -> Row:
    if not isinstance(value, Mapping):
        reason = f"{place} must be an object with named fields, not {value!r:.40}."
        raise BadInput("invalid_row", reason)
    return Row(place, value)


def pick(rows: Iterable[Row], columns: Sequence[Column]) -> Iterator[tuple[Row, list[Json]]]:
    """Each row with its cells in the wanted columns."""
    headers, chosen = None, []
    for count, row in enumerate(rows, 1):
        limits.enforce(count, limits.PAIRED_TASKS, "paired tasks", row.place)
        if row.cells.keys() != headers:
            headers = row.cells.keys()
            chosen = [_header_for(column, list(headers), row.place) for column in columns]
        yield row, [row.cells[header] for header in chosen]


def _fold(header: object) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", str(header)).casefold()))


def _matches(column: Column, headers: Sequence[str]) -> list[str]:
    found = ([h for h in headers if _fold(h) == wanted] for wanted in map(_fold, column.names))
    return next(filter(None, found), [])


def _header_for(column: Column, headers: Sequence[str], place: str) -> str:
    found = _matches(column, headers)
    if len(found) == 1:
        return found[0]
    if found:
        reason = f"{place}: both {found[0]!r} and {found[1]!r} could be meant. Rename one."
        raise BadInput("repeated_column", reason)
    raise BadInput(
        "missing_column",
        f"{place}: there is no {column.names[0]!r} among {headers[:20]!r:.300}. "
        f"Add it, or name the right column with {column.option}.",
    )


def _json_rows(text: str, source: str) -> Iterator[Row]:
    first, _, rest = text.strip().partition("\n")
    if first.rstrip().endswith("}") and rest.lstrip().startswith("{") and first[0] == "{":
        for number, line in enumerate(io.StringIO(text), 1):
            if line.strip():
                value = parse_json(line.rstrip(), source, number)
                yield object_row(value, f"{source}, line {number}")
    else:
        for number, value in enumerate(_items(parse_json(text, source)), 1):
            yield object_row(value, f"{source}, item {number}")


def _items(document: Json) -> Iterable[Json]:
    if isinstance(document, list):
        return document
    if not isinstance(document, dict):
        return [document]
    members = list(document.values())
    if members and all(isinstance(member, dict) for member in members):  # pandas' to_json()
        labels = dict.fromkeys(label for member in members for label in member)
        return ({name: column.get(label) for name, column in document.items()} for label in labels)
    lists = [m for m in members if isinstance(m, list) and m and isinstance(m[0], dict)]
    return lists[0] if len(lists) == 1 and not _matches(TASK, list(document)) else [document]


def _delimited_rows(text: str, source: str, columns: Sequence[Column]) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), limits.INPUT_BYTES))
    lines = io.StringIO(text, newline="")
    best: tuple[int, int, list[str]] = (-1, 0, [])
    for number, line in enumerate(islice(lines, _TITLE_LINES), 1):
        for separator in _SEPARATORS:
            headers = next(csv.reader([line[:65_536]], delimiter=separator, skipinitialspace=True))
            known = sum(bool(_matches(column, headers)) for column in columns)
            if known == len(columns) and (len(headers) > 1 or separator == _SEPARATORS[-1]):
                for column in columns:
                    _header_for(column, headers, f"{source}, row {number}")
                return Rows(_body(lines, separator, headers, source, number), separator)
            if headers and (known, len(headers)) > (best[0], len(best[2])):
                best = known, number, headers
    for column in columns:
        _header_for(column, best[2], f"{source}, row {best[1]}")
    raise BadInput("missing_column", f"{source} has no header row. Add one.")


def _body(
    lines: Iterable[str], separator: str, headers: list[str], source: str, number: int
) -> Iterator[Row]:
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        for cells in reader:
            number += 1
            if not any(map(str.strip, cells)):
                continue
            place = f"{source}, row {number}"
            if any(map(str.strip, cells[len(headers) :])):
                raise BadInput(
                    "invalid_row",
                    f"{place} has {len(cells)} cells under {len(headers)} headers. "
                    f"Put quotes around any cell that holds {separator!r}.",
                )
            cells += [""] * (len(headers) - len(cells))
            yield Row(place, dict(zip(headers, cells, strict=False)))
    except csv.Error as error:
        reason = f"{source}, row {number + 1}: {error}. Check the quotes in that row."
        raise BadInput("invalid_row", reason) from None
