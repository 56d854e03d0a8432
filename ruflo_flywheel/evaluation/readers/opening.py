"""Open a user's file for streaming, and hold it to its limits."""

import io
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

import msgspec

from ... import limits
from ...common.values import not_utf8
from ...errors import BadInput
from ...inputs.files import FilePath, misplaced_key, name_of, open_input
from ...redaction import begins_with_private_key

T = TypeVar("T")

_ALWAYS_UNPACKED = 32 * 2**20
_PACKING_RATIO = 100


class Source:
    """An open file that may hold at most `byte_limit` bytes."""

    def __init__(self, file: io.BufferedReader, name: str, byte_limit: int) -> None:
        self.name = name
        self.byte_limit = byte_limit
        self._file = file
        self._size = os.fstat(file.fileno()).st_size
        self._enforce(self._size)

    @property
    def most_unpacked(self) -> int:
        """How many bytes the file may unpack to, so that a small one cannot cost much."""
        return min(self.byte_limit, _ALWAYS_UNPACKED + _PACKING_RATIO * self._size)

    def starts_with(self, magic: bytes) -> bool:
        """Say whether the file begins with these bytes, without consuming them."""
        return self._file.peek(len(magic)).startswith(magic)

    def seekable(self) -> io.BufferedIOBase:
        """Return the file for random access. A pipe has to be held in memory for that."""
        if self._file.seekable():
            return self._file
        data = self._file.read(limits.DOCUMENT_BYTES + 1)
        limits.enforce(len(data), limits.DOCUMENT_BYTES, "bytes from a pipe", self.name)
        self._size = len(data)
        return io.BytesIO(data)

    def lines(self) -> Iterator[str]:
        """Yield the file's lines, each with its own line end."""
        text = io.TextIOWrapper(self._file, "utf-8-sig", newline="")
        number = size = 0
        try:
            while line := text.readline(limits.DOCUMENT_BYTES + 1):
                number += 1
                length = len(line.encode())
                size += length
                self._enforce(size)
                if length > limits.DOCUMENT_BYTES:
                    place = f"{self.name}, line {number}"
                    raise limits.exceeded(limits.DOCUMENT_BYTES, "bytes for a line", place)
                yield line
        except UnicodeDecodeError as error:
            advice = 'Save it as UTF-8 (in a spreadsheet, "CSV UTF-8").'
            raise not_utf8(error, self.name, number, advice) from None
        finally:
            if not text.closed:
                text.detach()

    def _enforce(self, size: int) -> None:
        limits.enforce(size, self.byte_limit, "bytes for an input file", self.name)


@contextmanager
def open_source(path: FilePath, byte_limit: int) -> Iterator[Source]:
    """Open a file that must not be a private key, or standard input for `-`."""
    with open_input(path) as file:
        if begins_with_private_key(file.peek()):
            raise misplaced_key(name_of(path))
        yield Source(file, name_of(path), byte_limit)


def whole_text(lines: Iterable[str], source: str) -> str:
    """Join the lines of a document that can only be parsed whole, such as JSON."""
    text = io.StringIO(newline=None)
    size = 0
    for line in lines:
        size += len(line)
        limits.enforce(size, limits.DOCUMENT_BYTES, "bytes for a JSON or XML document", source)
        text.write(line)
    return text.getvalue()


def as_shape(value: object, shape: type[T], place: str, what: str) -> T:
    """Check a parsed value against the shape in which a tool writes it."""
    try:
        return msgspec.convert(value, shape)
    except (msgspec.ValidationError, UnicodeError, RecursionError) as error:
        raise malformed(place, what, error) from None


def malformed(place: str, what: str, problem: object) -> BadInput:
    """Make the error for a file that is not as its tool writes it."""
    reason = f"{place} cannot be read as {what}: {problem!s:.200}. Have the tool write it again."
    return BadInput("invalid_file", reason)
