"""A project, its keys and its clock, on a simulated disk or in a real folder."""

import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from ruflo_flywheel import Flywheel, PromotionResult
from ruflo_flywheel.core.history import JournalHistory
from ruflo_flywheel.core.replay import EMPTY
from ruflo_flywheel.storage.disk import Access, Disk, system_disk
from ruflo_flywheel.storage.durable import replace_file
from ruflo_flywheel.storage.host import Host
from ruflo_flywheel.storage.journal import Journal
from ruflo_flywheel.storage.layout import Layout

from ...disk.simulated import Image, SimDisk
from .fixtures import START_MS, counting_ids, key, make_receipt, policy
from .watched import Watched

JOURNAL = "/project/.ruflo-flywheel/journal"
WITNESS = "/project/.ruflo-flywheel/witness"
POINTER = "/project/.claude-flow/harness-active-policy.json"
PROOF = "/project/.claude-flow/harness-active-policy.proof.json"
ORDER: dict[str, Any] = {"reason": "test", "actor": "suite", "confirmation": True}


class World:
    """A project, and shorthands for acting on it. A file's name is its path from `base`.

    `stream` keeps this world's identifiers apart from those of the world that it came from.
    """

    def __init__(self, disk: Disk, base: Path = Path("/"), stream: int = 0) -> None:
        self.disk, self.base, self.now_ms = Watched(disk), base, START_MS
        self.host = Host(self.disk, lambda: self.now_ms, counting_ids(stream))
        self.root = base / "project"
        self.layout = Layout(self.root)
        self.options: dict[str, Any] = {"ledger_key": base / "ledger.pem", "host": self.host}

    @property
    def simulated(self) -> SimDisk:
        """The disk, which must be one in memory."""
        assert isinstance(self.disk.inner, SimDisk)
        return self.disk.inner

    @cached_property
    def flywheel(self) -> Flywheel:
        """A handle on the store, which is kept until `forget_handle`."""
        return self.open()

    def open(self, name: str = "project", **options: Any) -> Flywheel:
        """Open a new handle on the store in the folder of this name."""
        return Flywheel.open(self.base / name, **self.options | options)

    def forget_handle(self) -> None:
        """Drop the kept handle, as a new process would have none."""
        vars(self).pop("flywheel", None)

    def create(self, **options: Any) -> "World":
        """Make the store. By default it has ruflo's rule, `policy(0)` and the key `signer`."""
        self.put("/ledger.pem", key("ledger").to_pem())
        options = {"policy": policy(0), "trust": [key("signer").key_id]} | options
        if not (options.get("criteria") or options.get("goal")):
            options.setdefault("rule", "ruflo")
        Flywheel.create(self.root, **self.options | options)
        return self

    def receipt(self, number: int = 1, **options: Any) -> bytes:
        """Make a receipt for `policy(number)` against the champion."""
        options = {"now_ms": self.now_ms} | options
        # Not `status`, which judges every pending receipt: n of them would cost n squared.
        state = self.flywheel._project.store.read(lambda survey: survey.state.active)
        return make_receipt(state, number, **options)

    def submit(self, number: int = 1, **options: Any) -> str:
        """Register a new receipt for `policy(number)`, and return its ID."""
        return self.flywheel.register_receipt(self.receipt(number, **options)).receipt_id

    def promote(self, receipt_id: str, **options: Any) -> PromotionResult:
        """Promote a receipt, with confirmation."""
        return self.flywheel.promote_flywheel_candidate(receipt_id, True, actor="suite", **options)

    def advance(self, number: int, **options: Any) -> str:
        """Make `policy(number)` the champion, and return its receipt's ID."""
        receipt_id = self.submit(number, **options)
        result = self.promote(receipt_id)
        assert result.success, result.reason
        return receipt_id

    def history(self) -> JournalHistory:
        """Replay the whole journal."""
        journal = Journal(self.disk, self.layout.journal)
        *_, (_, state) = journal.replay(EMPTY, journal.size())
        return JournalHistory(state, journal.transaction_at)

    def get(self, name: str) -> bytes | None:
        """Return a file's bytes, or None if it is missing. No hook sees this."""
        try:
            return self.disk.inner.read(self.base / name[1:], 0, 2**31)
        except FileNotFoundError:
            return None

    def put(self, name: str, data: bytes | None) -> None:
        """Replace a file durably, or with None delete it. No hook sees this."""
        if data is None:
            self.disk.inner.unlink(self.base / name[1:])
        else:
            replace_file(self.disk.inner, self.base / name[1:], [data], Access(0o644))

    def image(self) -> Image:
        """Return every file, link and folder."""
        if isinstance(self.disk.inner, SimDisk):
            return self.disk.inner.image()
        return dict(_real_files(str(self.base)))


def simulated(image: Image | None = None, stream: int = 0) -> World:
    """Return a world in memory, which is empty or holds `image`."""
    return World(SimDisk.holding(image or {}), stream=stream)


@contextmanager
def on_disk(image: Image, folder: Path, stream: int = 0) -> Iterator[World]:
    """Give a world that holds `image`, in a new real folder that is kept if the block fails."""
    base = Path(tempfile.mkdtemp(dir=folder))
    write_image(image, base)
    yield World(system_disk(), base, stream)
    shutil.rmtree(base)


def write_image(image: Image, base: Path) -> None:
    """Put the files of a simulated disk in a real folder."""
    for name, content in sorted(image.items()):
        path = base / name[1:]
        if content is None:
            path.mkdir()
        elif isinstance(content, str):
            path.symlink_to(content)
        else:
            path.write_bytes(content)


def _real_files(folder: str, prefix: str = "") -> Iterator[tuple[str, bytes | str | None]]:
    for entry in list(os.scandir(folder)):
        name = f"{prefix}/{entry.name}"
        if entry.is_symlink():
            yield name, os.readlink(entry)
        elif entry.is_dir():
            yield name, None
            yield from _real_files(entry.path, name)
        else:
            with open(entry, "rb", buffering=0) as file:
                yield name, file.read()
