"""Read JSON Lines: one object on each line."""

from collections.abc import Iterable, Iterator

from ...common.values import parse_json
from ..tables import Row, object_row


def is_json_lines(first: str, second: str) -> bool:
    """Say whether a file's first two lines that are not blank each begin an object."""
    first = first.strip()
    return first.startswith("{") and first.endswith("}") and second.lstrip().startswith("{")


def read_json_lines(lines: Iterable[str], source: str) -> Iterator[Row]:
    """Yield a row for each line that is not blank."""
    for number, line in enumerate(lines, 1):
        if not line.isspace():
            value = parse_json(line.rstrip(), source, number)
            yield object_row(value, f"{source}, line {number}")
