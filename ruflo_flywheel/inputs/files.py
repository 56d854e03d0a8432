"""Reading a user's file."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from .. import limits
from ..common.values import decode_text
from ..errors import BadInput
from ..redaction import begins_with_private_key

FilePath = str | os.PathLike[str]


def name_of(path: FilePath) -> str:
    """Return what a message calls a file."""
    return "standard input" if path == "-" else os.fsdecode(path)


def can_be_a_path(text: str) -> bool:
    """Say whether the operating system can take this text as a path."""
    try:
        return b"\0" not in os.fsencode(text)
    except UnicodeEncodeError:
        return False


def misplaced_key(where: str) -> BadInput:
    """Make the error for a private key that was given where none belongs."""
    reason = f"{where} holds a private key, which does not belong there and is not shown."
    return BadInput("invalid_key", f"{reason} Check which argument is which.")


def read_file(path: FilePath) -> bytes:
    """Return the bytes of a file that must not be a private key, or of standard input for `-`."""
    data = read_any_file(path)
    if begins_with_private_key(data):
        raise misplaced_key(name_of(path))
    return data


def read_any_file(path: FilePath) -> bytes:
    """Return the bytes of a file, even a private key, or of standard input for `-`."""
    with open_input(path) as file:
        data = file.read(limits.INPUT_BYTES + 1)
    limits.enforce(len(data), limits.INPUT_BYTES, "bytes for an input file", name_of(path))
    return data


@contextmanager
def open_input(path: FilePath) -> Iterator[io.BufferedReader]:
    """Open a file, or standard input for `-`. Any failure to read it becomes BadInput."""
    name = name_of(path)
    if not can_be_a_path(name):
        raise BadInput("unreadable_file", f"{name!r:.300} is not a path. Check it.")
    if path == "-" and sys.stdin is None:
        raise BadInput("unreadable_file", "Standard input is closed. Give a file in place of `-`.")
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            yield file
    except OSError as error:
        reason = f"{name:.300} cannot be read: {error.strerror or error}. Check the path."
        raise BadInput("unreadable_file", reason) from None


def read_text(path: FilePath) -> str:
    """Return the text of a UTF-8 file, or of standard input for `-`."""
    return decode_text(read_file(path), name_of(path))
