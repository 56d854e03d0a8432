"""Where a project's files are."""

import os
from pathlib import Path

from ..errors import BadInput
from .disk import Access, Disk

STORE_FOLDER = ".ruflo-flywheel"
FOLDER_BITS = 0o2775  # A new folder takes these bits from its parent, and a new file the next.
FILE_BITS = 0o664


class Layout:
    def __init__(self, project_root: str | os.PathLike[str]) -> None:
        self.root = Path(project_root).absolute()
        self.folder = self.root / STORE_FOLDER
        self.journal = self.folder / "journal"
        self.witness = self.folder / "witness"
        self.checkpoint = self.folder / "checkpoint"
        self.recent = self.folder / "checkpoint.recent"
        self.quarantine = self.folder / "quarantine"
        self.scores = self.folder / "scores"
        self.pointer = self.root / ".claude-flow" / "harness-active-policy.json"
        self.proof = self.pointer.with_suffix(".proof.json")

    def access(self, disk: Disk) -> Access:
        """The store folder's group and mode, which everything in it inherits."""
        found = disk.info(self.folder)
        if found is None:
            raise BadInput(
                "no_store",
                f"There is no store in {self.root}. Check --project-root, or make one with "
                "`ruflo-flywheel init` (beside ruflo's own store: `ruflo-flywheel import-ruflo`). "
                "To put a lost store back, run `ruflo-flywheel backup . --project-root BACKUP`.",
            )
        return found.access.masked(FOLDER_BITS)


def find_project(start: Path, disk: Disk) -> Path:
    """The nearest folder, from `start` upwards, that holds a store; else `start`."""
    return next((f for f in (start, *start.parents) if disk.info(f / STORE_FOLDER)), start)
