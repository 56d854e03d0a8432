"""The words and figures of a review, which the terminal, Markdown and the page all share."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ..common.text import clipped, counted, labelled, short
from ..common.times import write_time
from ..core.terms import Term
from ..display.facts import criteria_in_words
from ..evidence.findings import TaskDifference, TaskDifferences
from ..evidence.verdicts import mean_text, signed
from ..results import EpochView
from .model import ReviewedReceipt, ReviewFacts

_IDENTIFIER = re.compile("(?:sha256|ed25519):[0-9a-f]{64}")
_LONGEST_NOTE = 500
_BEGINNINGS = {
    "genesis": "is the store's first",
    "import": "was imported from ruflo",
    "rollback": "is a rollback",
    "repair": "is a repair",
}


class TaskCells(NamedTuple):
    """A task's figures."""

    baseline: str
    candidate: str
    difference: str


def headline(review: ReviewFacts) -> str:
    """Say in one sentence how the receipt or epoch stands."""
    receipt, epoch = review.receipt, review.epoch
    if epoch and (receipt is None or epoch.kind != "promote"):
        return f"Epoch {epoch.serving_epoch} {_BEGINNINGS.get(epoch.kind, 'has no receipt')}."
    assert receipt is not None
    subject = f"Receipt {short(receipt.receipt_id)}"
    if epoch:
        return f"{subject} was promoted as epoch {epoch.serving_epoch}."
    if review.awaits_approval:
        return f"{subject} is waiting for approval."
    return f"{subject} {'can' if review.promotable else 'cannot'} be promoted."


def standing(review: ReviewFacts) -> str:
    """Say what the headline rests on, or what has happened since."""
    if review.epoch is None:
        if review.promotable:
            return f"All {len(review.terms)} terms of eligibility hold."
        if review.awaits_approval:
            return "Every other term of eligibility holds."
        return f"It fails {counted(len(review.obstacles), 'term')} of eligibility."
    if review.epoch.serving_epoch == review.current_epoch:
        return "This is the current epoch."
    return f"The store has since moved on to epoch {review.current_epoch}."


def facts(review: ReviewFacts) -> Iterator[tuple[str, str]]:
    """List who did what and when, each as a label and a text that may hold a user's words."""
    if review.epoch:
        yield from _epoch_facts(review.epoch)
    if review.receipt:
        yield from _receipt_facts(review.receipt, pending=review.epoch is None)


def _epoch_facts(epoch: EpochView) -> Iterator[tuple[str, str]]:
    by = f" by {epoch.actor} (the writer's word)" if epoch.actor else ""
    yield "Epoch", f"{epoch.serving_epoch}: {epoch.kind}{by}"
    until = "the journal's end" if epoch.until is None else write_time(epoch.until)
    yield "Committed", f"from {write_time(epoch.at)} until {until}"
    if epoch.reason:
        yield "Reason", epoch.reason
    yield "Champion", epoch.champion_ref or "none"
    if epoch.origin_epoch != epoch.serving_epoch:
        yield "Origin", f"the policy came in with epoch {epoch.origin_epoch}"
    if asked := criteria_in_words(epoch.criteria):
        yield "Criteria", clipped(asked, _LONGEST_NOTE)


def _receipt_facts(receipt: ReviewedReceipt, *, pending: bool) -> Iterator[tuple[str, str]]:
    yield "Receipt", f"{receipt.receipt_id} ({receipt.decision}, {receipt.status})"
    if pending:
        yield "Candidate", receipt.candidate_id
    if receipt.label:
        yield "Label", clipped(receipt.label, _LONGEST_NOTE)
    if notes := [f"{name}={value}" for name, value in receipt.meta.items()]:
        yield "Meta", clipped(", ".join(notes), _LONGEST_NOTE)
    signers = (labelled(key, receipt.signer_labels.get(key)) for key in receipt.signers)
    yield "Signed by", ", ".join(signers) or "nobody"
    if receipt.approvals:
        yield "Approvals", receipt.approvals.in_words()
    yield "Issued", receipt.issued_at + (f", expires {receipt.expires_at}" if pending else "")
    yield "Rule", receipt.rule
    for label, wanted in (("Gates failed", False), ("Gates passed", True)):
        if names := [name for name, passed in receipt.gates.items() if passed is wanted]:
            yield label, ", ".join(names)


def change_title(review: ReviewFacts) -> str:
    """Say what the policy is compared with."""
    if review.baseline_epoch is not None:
        return f"Change from epoch {review.baseline_epoch}"
    if review.receipt:
        return "The policy (its baseline was not found in this store)"
    return "The policy"


def change_note(
    review: ReviewFacts, *, cut: bool, code: Callable[[str], str] = "`{}`".format
) -> str | None:
    """Say why there is no change to show, or where the rest is of one that was `cut`.

    `code` marks the command that shows it.
    """
    if review.changes is None:
        return "The journal does not hold this policy."
    if not review.changes:
        return "The policy is empty." if review.baseline_epoch is None else "Nothing changes."
    return f"This is only a part. {code(review.change_command)} shows all of it." if cut else None


def tally(tasks: TaskDifferences) -> str:
    """Count the tasks that got better, got worse and stayed the same."""
    return f"{tasks.wins:,} better, {tasks.losses:,} worse, {tasks.ties:,} the same"


def task_name(task: TaskDifference) -> str:
    """Name a task, with the slices that it is in."""
    return f"{task.task_id} ({task_slices(task)})" if task.slices else task.task_id


def task_slices(task: TaskDifference) -> str:
    """List the slices that a task is in."""
    return ", ".join(f"{column} = {value}" for column, value in task.slices.items())


def task_cells(task: TaskDifference) -> TaskCells:
    """Write a task's figures."""
    difference = signed(task.candidate - task.baseline)
    return TaskCells(mean_text(task.baseline), mean_text(task.candidate), difference)


def term_values(term: Term) -> tuple[str, str]:
    """Write what a term expected and what it found, with IDs shortened."""
    expected, actual = (
        "none" if text is None else _IDENTIFIER.sub(lambda found: short(found[0]), text)
        for text in (term.expected, term.actual)
    )
    if term.holds and term.expected is None and term.actual is not None:
        expected = "any: none is set yet"  # The store adopts the receipt's at its promotion.
    return expected, actual
