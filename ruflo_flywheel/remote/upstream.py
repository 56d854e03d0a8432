"""Keeping a store up to date with its remote, if it has one.

A store with no remote pays one look for `flywheel.toml` on each call, and imports nothing more.
"""

from contextlib import suppress
from typing import TYPE_CHECKING

from ..common.times import write_time
from ..core.history import JournalHistory
from ..core.state import State
from ..errors import FlywheelError, StoreBusy, StoreDamaged
from ..storage.disk import Disk
from ..storage.durable import replace_file
from ..storage.host import Host
from ..storage.layout import CONFIG_FILE, FILE_BITS, Layout
from ..storage.store import Store, Upstream

if TYPE_CHECKING:
    from ..storage.writer import Writer
    from .link import Link
    from .objects import Objects

_OFFLINE_PAUSE_MS = 10_000  # After a failure, reads do not wait for the remote again so soon.


def is_configured(disk: Disk, layout: Layout) -> bool:
    """Say whether `flywheel.toml` gives a store a remote."""
    if disk.info(layout.root / CONFIG_FILE) is None:
        return False
    from .config import read_origin

    return read_origin(disk, layout) is not None


def may_be_newer(damage: StoreDamaged) -> bool:
    """Say whether a newer release may have written what looks damaged, so that it must stay."""
    return damage.code in ("newer_format", "unknown_record")


class RemoteUpstream(Upstream):
    """Fetches before a read, commits at the remote, and mends the journal from there."""

    def __init__(self, layout: Layout, host: Host) -> None:
        self.layout, self.host = layout, host
        self._objects: dict[str, Objects] = {}
        self._failure: tuple[int, FlywheelError] | None = None

    def objects_at(self, url: str) -> "Objects":
        """Return the objects under a URL, through a client that is made once."""
        from .objects import Objects

        if url not in self._objects:
            self._objects[url] = Objects(self.host.open_bucket(url), url)
        return self._objects[url]

    def catch_up(self, writer: "Writer", *, may_upload: bool) -> None:
        """Append what others have committed, and refuse a copy from before there was a remote."""
        if writer.state.remote:
            if may_upload:
                writer.remote.catch_up(writer)
            else:
                self.link().fetch(writer)
            self._note_fetch()
        elif self.is_configured():
            raise self._left_behind(writer.state)

    def link(self) -> "Link":
        """Return the link through which one writer reaches the remote."""
        from .link import Link

        return Link(self.host, self.layout, self.objects_at)

    def is_configured(self) -> bool:
        """Say whether `flywheel.toml` gives this store a remote."""
        return is_configured(self.host.disk, self.layout)

    @property
    def failure(self) -> FlywheelError | None:
        """Return why the last read could not fetch, if it could not."""
        return self._failure[1] if self._failure else None

    def fetched_at(self) -> int | None:
        """Return when this copy was last known to be up to date, if that was recorded."""
        with suppress(OSError, ValueError):
            return int(self.host.disk.read(self.layout.fetched, 0, 14))
        return None

    def has_news(self, history: JournalHistory) -> bool:
        """Ask the remote whether its log ends where this history does."""
        if self._is_pausing():
            return False
        try:
            if history.state.remote is None:
                return self.is_configured()
            if self.link().has_news(history):
                return True
        except FlywheelError as error:
            self.go_on_without(error)
        else:
            self._note_fetch()
        return False

    def _is_pausing(self) -> bool:
        if self._failure is None or isinstance(self._failure[1], StoreBusy | StoreDamaged):
            return False
        return 0 <= self.host.clock() - self._failure[0] < _OFFLINE_PAUSE_MS

    def _note_fetch(self) -> None:
        disk, self._failure = self.host.disk, None
        with suppress(OSError):  # It only dates the copy, which may be on read-only media.
            access = self.layout.access(disk).masked(FILE_BITS)
            now = [b"%d" % self.host.clock()]
            replace_file(disk, self.layout.fetched, now, access, durably=False)

    def go_on_without(self, error: FlywheelError) -> None:
        """Warn that the copy answers as it is, and say how old that is."""
        from .objects import warn

        self._failure = self.host.clock(), error
        at_ms = self.fetched_at()
        age = f"was last up to date at {write_time(at_ms)}" if at_ms else "may be out of date"
        warn(f"This copy of the store {age}. {error.reason}")

    def _left_behind(self, state: State) -> StoreDamaged:
        """Return the error for a copy from before the store had a remote, such as a backup."""
        problem = f"{CONFIG_FILE} names a remote whose log does not continue this journal"
        remedy = f"Move {self.layout.folder} away, and the next command fetches the store."
        return StoreDamaged("journal_outdated", self.layout.journal, state.length, problem, remedy)

    def mend(self, store: Store, damage: StoreDamaged) -> bool:
        """Replace a journal that is damaged, or whose log a repair or a move superseded."""
        is_local = damage.code not in ("remote_damaged", "missed_move", "unpinned_key")
        if may_be_newer(damage):
            return False
        if is_local and not self.is_configured():
            return False
        from .download import replace_copy
        from .formats import require_no_newer_format

        own = None if is_local else store.read_copy(lambda survey: survey.state)
        if own and own.remote and damage.code == "remote_damaged":
            require_no_newer_format(self.objects_at(own.remote.url))
        return replace_copy(store, self.objects_at, own)
