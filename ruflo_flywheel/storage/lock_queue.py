"""The order in which waiters try the writers' lock. The kernel's own locks keep no order.

A waiter holds a ticket: an empty file in the store's folder, whose name sorts after those that
were there. It touches the ticket each time it looks. A ticket that nobody touches belongs to a
waiter that is dead or suspended, and whoever is behind it removes it.
"""

import os
from contextlib import suppress
from pathlib import Path

_PREFIX = "waiting."
_ABANDONED_AFTER_S = 1.0


def anyone_waits(folder: Path) -> bool:
    """Say whether a writer that arrives now must queue."""
    return bool(_tickets(folder))


class Ticket:
    """A place at the back of the queue. Its file is made by the first `waiters_ahead`."""

    def __init__(self, folder: Path) -> None:
        numbers = [name.split(".")[1] for name in _tickets(folder)]
        last = max((int(number) for number in numbers if number.isdecimal()), default=0)
        self._path = folder / f"{_PREFIX}{last + 1:012}.{os.urandom(6).hex()}"

    def waiters_ahead(self) -> int:
        """Renew the ticket, and count those before it. One that was removed regains its place."""
        folder = self._path.parent
        self._path.touch()
        ahead = sorted(name for name in _tickets(folder) if name < self._path.name)
        for position, name in enumerate(ahead):
            with suppress(FileNotFoundError):
                # Two files' times, since on a network the file server's clock is not ours.
                idle_s = self._path.stat().st_mtime - (folder / name).stat().st_mtime
                if abs(idle_s) <= _ABANDONED_AFTER_S:
                    return len(ahead) - position
            _remove(folder / name)
        return 0

    def discard(self) -> None:
        """Leave the queue."""
        _remove(self._path)


def _tickets(folder: Path) -> list[str]:
    return [name for name in os.listdir(folder) if name.startswith(_PREFIX)]


def _remove(ticket: Path) -> None:
    with suppress(OSError):  # If it stays, others pass over it once it is old.
        ticket.unlink()
