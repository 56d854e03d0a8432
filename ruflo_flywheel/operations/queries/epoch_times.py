"""Finding an epoch by its number, or by when its writer's clock says that it was committed."""

from ...common.times import write_time
from ...core.history import Epoch, JournalHistory
from ...core.steps import RecordCommit
from ...errors import BadInput
from ...suggestions import Command


def require_epoch(history: JournalHistory, number: int) -> Epoch:
    """Read the epoch with this number, or raise BadInput."""
    if epoch := history.epoch(number):
        return epoch
    reason = f"There is no epoch {number}. `{Command('history')}` lists them."
    raise BadInput("epoch_not_found", reason)


def began_at(epoch: Epoch) -> int:
    """Return when an epoch was committed. For an imported one, that is when ruflo did it."""
    recorded = epoch.transaction.step(RecordCommit)
    return recorded.commit.promoted_at if recorded else epoch.transaction.intent.at


def successor_of(history: JournalHistory, serving_epoch: int) -> Epoch | None:
    """Read the epoch that came next. A repair skips the numbers of those that were lost."""
    later = range(serving_epoch + 1, history.state.active.serving_epoch + 1)
    return next(filter(None, map(history.epoch, later)), None)


def epoch_at(history: JournalHistory, at_ms: int) -> Epoch:
    """Find the epoch that was committed at a time, or raise BadInput."""
    found, oldest = None, None
    for oldest in history.epochs():
        if began_at(oldest) <= at_ms:
            found = found or oldest
        elif found:
            dates = (f"{e.raised.serving_epoch} {write_time(began_at(e))}" for e in (oldest, found))
            reason = "The writer's clock stepped back across that time. These epochs are dated: "
            raise BadInput("ambiguous_time", f"{reason}{', '.join(dates)}. Give an epoch instead.")
    if found is None:
        first = f" The first began at {write_time(began_at(oldest))}." if oldest else ""
        raise BadInput("epoch_not_found", f"The journal has no epoch at that time.{first}")
    return found
