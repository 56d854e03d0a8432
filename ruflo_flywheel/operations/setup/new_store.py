"""Writing a new store: nothing takes it for one until it is whole."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from ... import limits
from ...core.history import JournalHistory
from ...core.records import HEADER_LINE, Malformed, Transaction
from ...core.replay import EMPTY
from ...core.requests import Request
from ...core.rules import NEWEST_RULES
from ...core.signing import KeyFinder, seal
from ...core.state import State
from ...errors import BadInput, StorageFailed
from ...remote.upstream import is_configured
from ...storage.access import inherited
from ...storage.disk import Access
from ...storage.durable import ensure_folder, new_folder, replace_file, reporting, sync_name
from ...storage.gitignore import ignore_serving_files
from ...storage.host import Host
from ...storage.journal import Journal
from ...storage.layout import CONFIG_FILE, FILE_BITS, FOLDER_BITS, Layout, is_store_folder
from ...storage.pointer import read_pointer, require_replaceable_pointer
from ...storage.witness import write_witness
from ...suggestions import Command
from ..project import Project


class Draft:
    """Transactions decided and sealed outside a live store, to be written in one piece."""

    def __init__(self, state: State, host: Host, find_key: KeyFinder) -> None:
        self.state, self._host, self._find_key = state, host, find_key

    def chunks(self, requests: Iterable[Request]) -> Iterator[bytes]:
        """Decide and seal each request in turn, and yield the bytes."""
        if self.state is EMPTY:
            yield HEADER_LINE
        for request in requests:
            moment = self._host.moment()
            decision = NEWEST_RULES.decide(JournalHistory(self.state, _unwritten), request, moment)
            if decision.failures:
                raise Malformed(str(decision.failures[0].reason))
            data, self.state = seal(self.state, request, decision.steps, moment, self._find_key)
            yield data


def create_store(
    layout: Layout, host: Host, requests: Iterable[Request], find_key: KeyFinder
) -> None:
    """Write a store whose journal holds these requests, whole or not at all."""
    require_no_origin(layout, host)
    draft = Draft(EMPTY, host, find_key)
    with new_store(layout, host) as (folder, access):
        Journal(host.disk, folder / layout.journal.name).replace(draft.chunks(requests), access)
        write_witness(host.disk, folder / layout.witness.name, draft.state, access)


@contextmanager
def new_store(layout: Layout, host: Host, mask: int = FOLDER_BITS) -> Iterator[tuple[Path, Access]]:
    """Give a folder to fill, which becomes the project's store when the block ends."""
    ensure_folder(host.disk, layout.root)
    make = _in_place if host.disk.info(layout.folder) else _under_another_name
    with make(layout, host, mask) as (folder, access):
        with suppress(FileExistsError):
            host.disk.make_folder(folder / layout.quarantine.name, access)
        # Two branches of a journal cannot merge, so git must never see one.
        replace_file(host.disk, folder / ".gitignore", [b"*\n"], access.masked(FILE_BITS))
        yield folder, access


@contextmanager
def _under_another_name(layout: Layout, host: Host, mask: int) -> Iterator[tuple[Path, Access]]:
    disk = host.disk
    access = inherited(disk, layout.root).masked(mask)
    try:
        with new_folder(disk, layout.folder, access, host.new_id(host.clock())) as folder:
            with disk.lock(folder, 0):  # Where nothing can be locked, no store must be left.
                yield folder, access
            require_no_store(layout, host)
    except OSError as error:
        if error.errno in (errno.ENOENT, errno.ENOTEMPTY):  # A rival may have won, and swept up.
            require_no_store(layout, host)
        raise


@contextmanager
def _in_place(layout: Layout, host: Host, mask: int) -> Iterator[tuple[Path, Access]]:
    """Fill a bare folder. It may be a mounted volume, which no rename can replace."""
    disk = host.disk
    access = inherited(disk, layout.folder).masked(mask)
    with disk.lock(layout.folder, limits.LOCK_TIMEOUT_S):
        require_no_store(layout, host)
        replace_file(disk, layout.unfinished, [], access.masked(FILE_BITS))
        yield layout.folder, access
        disk.unlink(layout.unfinished)
        sync_name(disk, layout.unfinished)


def require_a_free_pointer(project: Project, imported_epoch: int | None = None) -> None:
    """Refuse to take serving back, as a new store would in a project that has lost its own.

    An import may replace a pointer as far as its own history goes, since an export leaves one.
    """
    path = project.layout.pointer
    require_replaceable_pointer(project.host.disk, project.layout)
    pointer = read_pointer(project.host.disk, path).pointer
    if pointer and (imported_epoch is None or pointer.serving_epoch > imported_epoch):
        raise BadInput(
            "pointer_exists",
            f"{path} serves epoch {pointer.serving_epoch} of a store that is not here, and a new "
            "store would replace it. To bring that store back, run "
            f"`{project.layout.put_back}`. To start afresh, move "
            "the file away; give it to `init` as --policy to keep its policy.",
        )


def start_serving(project: Project) -> None:
    """Prepare to serve, and write the first pointer."""
    prepare_to_serve(project)
    if trouble := project.store.transact(None, lambda done: done.trouble):
        raise StorageFailed("not_served", f"The store was made.{trouble}")


def prepare_to_serve(project: Project) -> None:
    """Fence ruflo's own store, and keep git away from what is served."""
    project.neighbour.raise_fence()
    with reporting(project.layout.pointer.parent, writing=True):
        ignore_serving_files(project.host.disk, project.layout)


def require_no_store(layout: Layout, host: Host, advice: str = "") -> None:
    """Raise BadInput if the project has a store. `advice` says how to go on with that one."""
    if layout.has_store(host.disk):
        raise BadInput(
            "store_exists",
            f"{layout.root} already has a {layout.called}, which was left as it is. "
            f"`{Command('status')}` shows it. For a new one, choose another folder, or "
            f"another --name. {advice}".rstrip(),
        )


def require_no_origin(layout: Layout, host: Host) -> None:
    """Refuse to begin a second history in a checkout whose store only has to be fetched."""
    if is_configured(host.disk, layout):
        raise BadInput(
            "store_exists",
            f"{CONFIG_FILE} already names a {layout.called}, which `{Command('status')}` "
            "fetches. For a new one, choose another folder, or another --name.",
        )


def require_elsewhere(source: Layout, target: Layout) -> None:
    """Raise BadInput if a copy's target is the project itself, or within its store."""
    # Path.resolve would raise RuntimeError at a loop of links.
    ours, theirs = (Path(os.path.realpath(layout.root)) for layout in (source, target))
    is_in_ours = theirs.is_relative_to(os.path.realpath(source.folder))
    if theirs == ours or is_in_ours or any(map(is_store_folder, theirs.parts)):
        reason = f"{target.root} is this project, or inside a store. Choose another folder."
        raise BadInput("invalid_argument", reason)


def _unwritten(offset: int) -> Transaction:
    raise Malformed("a draft cannot read its own transactions", offset)
