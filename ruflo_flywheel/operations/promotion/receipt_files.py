"""Writing a new receipt to a file: on request, or because the store could not take it."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ... import limits
from ...errors import BadInput, FlywheelError, StorageFailed
from ...storage.access import for_output
from ...storage.disk import Access
from ...storage.durable import draft, replace_file, reporting
from ...storage.host import SYSTEM
from ...suggestions import Command

_disk = SYSTEM.disk
_PRIVATE = Access(0o600)


def check_receipt_file(name: str) -> None:
    """Raise BadInput unless a receipt can be written here and would replace only a receipt."""
    path = Path(os.path.realpath(name))
    try:
        if path.exists() and not (path.is_file() and _is_empty_or_a_receipt(path)):
            reason = f"{name} exists and is not a receipt, so it was left alone. Name another file."
            raise BadInput("file_exists", reason)
        with draft(_disk, path, [], _PRIVATE, durably=False) as temporary:
            _disk.unlink(temporary)
    except OSError as error:
        reason = f"{name} cannot be written: {error.strerror}. Name another file."
        raise BadInput("invalid_argument", reason) from None


def write_receipt_file(name: str, receipt: bytes, journal: Path) -> None:
    """Write a receipt, whole or not at all, and no more readable than its store's journal."""
    path = Path(os.path.realpath(name))
    with reporting(path, writing=True):
        replace_file(_disk, path, [receipt], for_output(_disk, path, journal))


@contextmanager
def saving_a_stranded_receipt(name: str | None = None) -> Iterator[None]:
    """If an evaluation in the block fails with a finished receipt, save it and say where.

    It goes to the file `name`, or else to the system's temporary folder, for its owner alone.
    """
    try:
        yield
    except FlywheelError as error:
        if error.receipt is not None:
            with suppress(OSError, StorageFailed):  # Then the first failure is the one to report.
                if name is None:
                    descriptor, name = tempfile.mkstemp(prefix="receipt-", suffix=".json")
                    os.close(descriptor)
                replace_file(_disk, Path(os.path.realpath(name)), [error.receipt], _PRIVATE)
                error.reason += (
                    " The finished receipt was saved, so nothing need be scored again: "
                    f"`{Command('register {}', name)}`."
                )
        raise


def _is_empty_or_a_receipt(path: Path) -> bool:
    data = _disk.read(path, 0, limits.INPUT_BYTES)
    return not data or (data.startswith(b'{"payload":') and b'"receiptId":' in data)
