"""The files in which a scorer's answers are kept. They are a cache, and are never synced.

A shelf is all the files whose names begin with its own. Each run appends to a file that it made
itself, so runs need no lock, and a run that is killed can tear only the end of its own file.
"""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from .disk import Access
from .durable import ensure_folder, read_chunks, reporting
from .host import Host
from .layout import FILE_BITS


class ScoreFiles:
    """One run's access to the shelves in a folder, which is made if it is missing."""

    def __init__(self, host: Host, folder: Path, access: Access | None) -> None:
        self._disk, self._folder, self._access = host.disk, folder, access
        self._run_id = host.new_id(host.clock())  # These sort by time.
        self._lengths: dict[Path, int] = {}

    def lines(self, shelf: str) -> Iterator[bytes]:
        """Give a shelf's lines, oldest first."""
        with reporting(self._folder, writing=False):
            for path in self._files(shelf):
                with suppress(FileNotFoundError):
                    size = found.size if (found := self._disk.info(path)) else 0
                    yield from b"".join(read_chunks(self._disk, path, 0, size)).splitlines()

    def add(self, shelf: str, line: bytes) -> None:
        """Append a line to this run's file of a shelf."""
        path, data = self._folder / f"{shelf}.{self._run_id}", line + b"\n"
        with reporting(self._folder, writing=False):
            descriptor = self._open(path)
            try:
                while data and (written := self._disk.write(descriptor, self._lengths[path], data)):
                    self._lengths[path] += written
                    data = data[written:]
            finally:
                self._disk.close(descriptor)

    def clear(self, shelf: str) -> None:
        """Remove every run's file of a shelf."""
        with reporting(self._folder, writing=False):
            for path in self._files(shelf):
                with suppress(FileNotFoundError):
                    self._disk.unlink(path)

    def _files(self, shelf: str) -> list[Path]:
        ensure_folder(self._disk, self._folder, self._access)
        names = self._disk.names(self._folder)
        return [self._folder / name for name in names if name.startswith(f"{shelf}.")]

    def _open(self, path: Path) -> int:
        """Open this run's file, or make it. Anyone may delete it, or the folder, at any time."""
        with suppress(FileNotFoundError):
            if path in self._lengths:
                return self._disk.open(path)
        ensure_folder(self._disk, self._folder, self._access)
        folder = self._disk.info(self._folder)
        self._lengths[path] = 0
        return self._disk.create(path, folder.access.masked(FILE_BITS) if folder else Access(0o600))
