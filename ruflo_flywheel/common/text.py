"""Showing other people's text so that it stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence

# Controls, line separators, direction overrides and lone surrogates.
_UNSAFE = re.compile(
    "[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def visible(text: str) -> str:
    """Escape text into one line, in which nothing can move a cursor or reorder its neighbours."""
    return _UNSAFE.sub(lambda match: ascii(match[0])[1:-1], text)


def short(identifier: str | None) -> str:
    """Cut an ID to enough to recognise it, and nearly always enough to give as a prefix."""
    return identifier.rpartition(":")[2][:12] if identifier else "none"


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 task` or `1,200 tasks`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def clipped(text: str, most_characters: int) -> str:
    """Cut a text that is too long, and end it with three dots."""
    return text if len(text) <= most_characters else f"{text[: most_characters - 3]}..."


def table(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Lay rows out in columns. A very long cell does not widen its whole column."""
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(c.ljust(min(w, 40)) for c, w in zip(row, widths, strict=True)).rstrip()
