"""Showing other people's text so that it stays text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

_UNSAFE = (
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff"  # Controls, line separators, lone surrogates.
    # Unicode's default-ignorable code points, which include the direction overrides.
    "\xad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f"
    "\u3164\ufe00-\ufe0f\ufeff\uffa0\ufff0-\ufff8\U0001bca0-\U0001bca3\U0001d173-\U0001d17a"
    "\U000e0000-\U000e0fff"
    "\u2800]"  # Braille's blank.
)


def visible(text: str) -> str:
    """Escape text into one line, in which nothing hides, moves a cursor or reorders the rest."""
    if text.isascii() and text.isprintable():
        return text
    return re.sub(_UNSAFE, lambda match: ascii(match[0])[1:-1], text)


def spelled_out(text: str) -> str:
    """Escape unusual spaces and characters with no shape too. To a model, each is different."""
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)
    return visible(text)


def short(identifier: str | None) -> str:
    """Cut an ID to enough to recognise it, and nearly always enough to give as a prefix."""
    return identifier.rpartition(":")[2][:12] if identifier else "none"


def labelled(text: str, label: str | None) -> str:
    """Put a label, if there is one, after the key or receipt that it names."""
    return f"{text} [{label}]" if label else text


def key_name(key_id: str, label: str | None) -> str:
    """Write a key in short, with the name that the ledger key gave it."""
    return labelled(short(key_id), label)


def counted(number: int, noun: str) -> str:
    """Write a number with its noun, as in `1 task` or `1,200 tasks`."""
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def in_runs(numbers: Iterable[int]) -> str:
    """Write rising numbers as runs, such as `1 to 4, 7`."""
    groups = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ", ".join(f"{run[0]} to {run[-1]}" if run[1:] else str(run[0]) for run in runs)


def clipped(text: str, most_characters: int) -> str:
    """Cut a text that is too long, and end it with three dots."""
    return text if len(text) <= most_characters else f"{text[: most_characters - 3]}..."


def table(rows: Iterable[Sequence[object]]) -> Iterator[str]:
    """Lay rows out in columns. A very long cell does not widen its whole column."""
    cells = [[visible(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        yield "  ".join(c.ljust(min(w, 40)) for c, w in zip(row, widths, strict=True)).rstrip()
