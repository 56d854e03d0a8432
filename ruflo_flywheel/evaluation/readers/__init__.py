"""Read any source of scores or tasks into the one table. Each format has a module here."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain

from ... import limits
from ...common.values import Json, parse_json
from ...errors import BadInput
from ...inputs.files import name_of
from ..layout import ScoreSource
from ..tables import Row, Table, Wanted, object_row
from .delimited import read_delimited
from .frames import is_frame, read_frame
from .json_document import read_document
from .json_lines import is_json_lines, read_json_lines
from .opening import Source, open_source, whole_text

_TRIPLE = ("task_id", "baseline_score", "candidate_score")


def name_source(source: ScoreSource, otherwise: str) -> str:
    """Return what messages call a source: its path, if it has one."""
    return name_of(source) if isinstance(source, str | os.PathLike) else otherwise


@contextmanager
def open_table(source: ScoreSource, name: str, wanted: Wanted) -> Iterator[Table]:
    """Open a file, a data frame or a program's rows. The rows can be read inside the block."""
    if isinstance(source, str | os.PathLike):
        # Every field of a task is kept, so tasks cannot be streamed.
        byte_limit = limits.SCORE_FILE_BYTES if wanted.scores else limits.INPUT_BYTES
        with open_source(source, byte_limit) as file:
            yield _read_text(file, wanted)
    elif is_frame(source):
        yield Table(read_frame(source, name, wanted))
    else:
        yield Table(_program_rows(source, name, wanted))


def _program_rows(rows: Iterable[Json], name: str, wanted: Wanted) -> Iterator[Row]:
    for number, row in enumerate(rows, 1):
        if wanted.paired and isinstance(row, tuple | list) and len(row) == len(_TRIPLE):
            row = dict(zip(_TRIPLE, row, strict=True))
        yield object_row(row, f"{name}, item {number}")


def _read_text(file: Source, wanted: Wanted) -> Table:
    first, second, lines = _peek(file.lines(), file.name)
    suffix = file.name.lower().rpartition(".")[2]
    opening = "" if suffix in ("csv", "tsv") else first.lstrip()[0]
    if suffix in ("json", "jsonl") or opening in ("[", "{"):
        if is_json_lines(first, second):
            return Table(read_json_lines(lines, file.name))
        document = parse_json(whole_text(lines, file.name), file.name)
        return Table(read_document(document, file.name, wanted))
    return read_delimited(lines, file.name, wanted, lambda _: False)


def _peek(lines: Iterator[str], source: str) -> tuple[str, str, Iterator[str]]:
    """Return the first two lines that are not blank, and all of the lines again."""
    seen: list[str] = []
    filled: list[str] = []
    for line in lines:
        seen.append("\n" if line.isspace() and not filled else line)
        limits.enforce(len(seen), limits.TABLE_ROWS, "blank lines", source)
        if not line.isspace():
            filled.append(line)
            if len(filled) == 2:
                return filled[0], filled[1], chain(seen, lines)
    if not filled:
        raise BadInput("empty_file", f"{source} is empty. It needs one row for each task.")
    return filled[0], "", iter(seen)
