"""Serving an earlier champion again, as a new epoch."""

from msgspec.structs import replace

from ...common.exact import exact_id
from ...core import requests as r
from ...core.history import Epoch, JournalHistory
from ...core.terms import Term, failed
from ...evidence.memory.recall import files_of_epoch
from ...inputs.arguments import checked, require
from ...results import OrderResult
from ...storage.store import Asked, Done
from ...storage.survey import check_epoch_head
from ...storage.writer import Writer
from ...suggestions import Command
from ..answers import new_pin_needed, order_result
from ..cautions import epoch_cautions, is_withdrawn
from ..changed_files import FileCheck
from ..project import Project
from .giving import Mandate


def rollback(
    project: Project,
    to_epoch: int | None,
    mandate: Mandate,
    files: FileCheck,
    expect_epoch: int | None = None,
) -> OrderResult:
    """Go back to the champion of an epoch, or with None to the previous one.

    With `expect_epoch`, only that epoch is replaced.
    """
    is_possible = to_epoch is None or 0 <= to_epoch < 2**53
    way_out = "Epochs count from 0. To go back to the previous champion, name none."
    require(is_possible, f"There is no epoch {to_epoch}. {way_out}")
    cautions = ""

    def request(writer: Writer) -> Asked:
        nonlocal cautions
        if expect_epoch is not None and expect_epoch != writer.state.active.serving_epoch:
            return _unless_done(writer.history, expect_epoch, to_epoch)
        target = previous_epoch(writer.history) if to_epoch is None else to_epoch
        if not isinstance(target, int):
            return target
        order = checked(r.Rollback(mandate.reason, mandate.actor, target))
        cautions = "".join(f" {found.reason}" for found in epoch_cautions(writer.history, target))
        return vetted(writer.history, order, files)

    def answer(done: Done) -> OrderResult:
        if not isinstance(done.asked, r.Rollback):
            message = "The last change was a rollback, so nothing changed."
            return order_result(done, f"{message} To go further back, name an epoch.")
        now = "back" if done.steps else "the champion already, so nothing changed"
        message = f"The champion of epoch {done.asked.to_epoch} is {now}.{cautions}{files.note}"
        return order_result(done, message + new_pin_needed(done.writer.history))

    return files.around(lambda: project.store.transact(request, answer, project.keyring.find))


def vetted(history: JournalHistory, order: r.Rollback, files: FileCheck) -> r.Rollback | Term:
    """Check the signature and the files of the epoch that a rollback would serve again."""
    state, target = history.state, history.champion_of(order.to_epoch)
    check_epoch_head(history, order.to_epoch)
    changes_policy = target is not None and exact_id(target.params) != state.policy_id
    files.need(files_of_epoch(history, order.to_epoch) if changes_policy else {})
    accepting = Command(
        "rollback --to-epoch {} --expect-epoch {} --accept-changed-files --reason TEXT --confirm",
        order.to_epoch,
        state.active.serving_epoch,
    )
    return files.refusal(accepting) or replace(order, changed_files=files.accepted)


def _unless_done(history: JournalHistory, expected: int, to_epoch: int | None) -> Term | None:
    """Refuse a rollback of an epoch that is gone, unless this very rollback came next, and last."""
    current, following = history.state.active.serving_epoch, history.epoch(expected + 1)
    order = following.transaction.intent.request if following else None
    was_done = isinstance(order, r.Rollback) and to_epoch in (None, order.to_epoch)
    if was_done and current == expected + 1:
        return None
    done = f" Epoch {expected} was rolled back already." if was_done else ""
    reason = (
        f"Epoch {current} is served now, and not {expected}, so nothing changed.{done} "
        f"`{Command('history')}` shows what has happened since."
    )
    return failed("servingEpoch", "epoch_not_current", reason, str(expected), str(current))


def previous_epoch(history: JournalHistory) -> int | Term | None:
    """Find the last other champion that was not itself rolled back.

    Returns None straight after a rollback, so that repeating one goes no further back.
    """
    current = history.state.active.active_champion_ref
    for age, epoch in enumerate(filter(_changed_the_champion, history.epochs())):
        request, head = epoch.transaction.intent.request, epoch.transaction.commit.state
        if age == 0 and isinstance(request, r.Rollback):
            return None
        if age == 0 and isinstance(request, r.Repair):
            reason = (
                "A repair lost what came before this champion, and with it any rollback. "
                f"`{Command('history')}` lists the epochs that are left: name one."
            )
            return failed("toEpoch", "epoch_not_found", reason, "an earlier epoch", None)
        if head and head.active_champion_ref != current and not is_withdrawn(history, epoch):
            return epoch.raised.serving_epoch
    reason = "There is no earlier champion to go back to."
    return failed("toEpoch", "epoch_not_found", reason, "an earlier epoch", None)


def _changed_the_champion(epoch: Epoch) -> bool:
    request = epoch.transaction.intent.request
    return not isinstance(request, r.Repair) or bool(request.kept)
