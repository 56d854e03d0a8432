"""Reading a user's file."""

import os
import sys

from .. import limits
from ..common.values import decode_text
from ..errors import BadInput

FilePath = str | os.PathLike[str]


def name_of(path: FilePath) -> str:
    return "standard input" if path == "-" else os.fspath(path)


def read_file(path: FilePath) -> bytes:
    """The bytes of a file, or of standard input for `-`."""
    try:
        with open(sys.stdin.fileno() if path == "-" else path, "rb", closefd=path != "-") as file:
            data = file.read(limits.INPUT_BYTES + 1)
    except OSError as error:
        reason = f"{name_of(path):.300} cannot be read: {error.strerror}. Check the path."
        raise BadInput("unreadable_file", reason) from None
    limits.enforce(len(data), limits.INPUT_BYTES, "bytes for an input file", name_of(path))
    return data


def read_text(path: FilePath) -> str:
    return decode_text(read_file(path), name_of(path))
