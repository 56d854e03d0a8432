"""Keeping releases apart at a remote, where each would take a later format for damage."""

from ..core.records import FORMAT_VERSION, format_claimed_by
from ..core.state import State
from ..errors import BadInput, newer_format
from ..storage.disk import Disk
from ..storage.layout import CONFIG_FILE, Layout
from .config import FORMAT_LINE, read_config
from .objects import Objects


def require_writable(disk: Disk, layout: Layout, state: State) -> None:
    """Refuse to move a store with a remote to the newest format while 1.1 may still use it."""
    is_older = state.rules_version < FORMAT_VERSION
    if is_older and read_config(disk, layout.root).format < FORMAT_VERSION:
        raise _older_format(layout, f"The {layout.called} has format {state.rules_version}")


def require_no_older_neighbour(disk: Disk, layout: Layout) -> None:
    """Refuse to name a store of the newest format in a `flywheel.toml` that 1.1 still reads."""
    config = read_config(disk, layout.root)
    if config.format < FORMAT_VERSION and config.origins.keys() - {layout.name}:
        raise _older_format(layout, f"{CONFIG_FILE} names a store of an older format")


def _older_format(layout: Layout, what: str) -> BadInput:
    return BadInput(
        "older_format",
        f"{what}. This release writes only format {FORMAT_VERSION}, which release 1.1 would take "
        f"for damage in a bucket. Upgrade everything that writes or audits it. Then add the line "
        f"`{FORMAT_LINE}` at the top of {layout.root / CONFIG_FILE}, and commit that. Followers "
        "need no upgrade.",
    )


def require_no_newer_format(objects: Objects) -> None:
    """Raise StoreDamaged if a later release has written any generation of the log."""
    for generation in objects.all_generations():
        log = objects.log(generation)
        # A log never goes back to an older format, so its last transaction tells.
        for number in reversed(log.after(0)):
            version = format_claimed_by(log.get(number) or b"")
            if version > FORMAT_VERSION:
                raise newer_format(log.place(number), "the object", version, FORMAT_VERSION)
            if version:
                break
