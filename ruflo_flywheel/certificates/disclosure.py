"""Listing what the reader of a certificate learns."""

from collections.abc import Iterator

from ..common.text import counted
from ..core.state import RECEIPT_ROWS
from .judging import Judged
from .ledger import Vouched
from .model import Certificate


def disclosures(certificate: Certificate, vouched: Vouched, judged: Judged) -> Iterator[str]:
    """Yield a line for each thing in a certificate that its owner might have kept private."""
    epoch = vouched.then.active.serving_epoch
    yield f"The policy of epoch {epoch}, in full"
    yield from _of_the_receipt(judged)
    yield f"Who promoted it ({vouched.request.actor})" + (
        ", and why" if vouched.request.reason else ""
    )
    if names := [approval.actor for approval in certificate.approvals]:
        yield f"Who approved it ({', '.join(names)})"
    if rotations := len(vouched.rotations):
        yield f"{counted(rotations, 'rotation')} of the ledger key: when, by whom and why"
    yield from _of_the_summaries(vouched)
    rows = len(certificate.receipt_path.rows) // 2 // RECEIPT_ROWS.shape.row_bytes
    if rows > 1:
        yield f"The ID, status and times of {counted(rows - 1, 'other receipt')}, with no scores"


def _of_the_receipt(judged: Judged) -> Iterator[str]:
    evidence = judged.evidence
    look = evidence.look()
    tasks = counted(len(look.planned), "task")
    if look.planned:
        yield f"Its whole receipt, with the IDs of {tasks}, and its own and its baseline's scores"
    else:
        yield "Its whole receipt, which has no scores"
    if evidence.waiver:
        yield f"What was not judged ({evidence.waiver.brief}), and why"
    if any(row.group or row.slices for row in evidence.task_scores()):
        yield "Each task's group or slices"
    if look.tuning:
        yield f"The IDs of {counted(len(look.tuning), 'tuning task')}"
    if evidence.label or evidence.meta:
        yield "The receipt's label and meta"
    if files := len(evidence.files):
        yield f"The path and digest of {counted(files, 'file')} that the policy names"


def _of_the_summaries(vouched: Vouched) -> Iterator[str]:
    both = vouched.then, vouched.now
    if any(summary.criteria for summary in both):
        yield "The criteria, then and now"
    if any(summary.envelope for summary in both):
        yield "The envelope, then and now, with any values that it lists"
    labelled = ", with their labels" if vouched.now.key_labels else ""
    yield f"The public keys that the store trusts or distrusts{labelled}, and its other settings"
    if any(summary.evidence.reason for summary in both):
        yield "The reason for the last evidence reset, then and now"
    if urls := dict.fromkeys(summary.remote.url for summary in both if summary.remote):
        yield f"Where the remote is ({', '.join(urls)})"
    yield (
        "How many epochs, receipts and tests there were, then and now, and the hashes of the "
        "champions and of those before them"
    )
