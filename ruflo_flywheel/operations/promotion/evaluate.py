"""Evaluating a candidate against a store's champion, and registering the receipt."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from ...common.ed25519 import SigningKey
from ...common.once import one_job
from ...core.requests import Allowances
from ...core.rules.v3.criteria_terms import unstated_direction
from ...errors import BadInput, FlywheelError, StorageFailed
from ...evaluation.given import Evaluation, EvaluationInput
from ...evaluation.scorers.kept import KeptScores
from ...evaluation.scorers.options import check_scorer_options
from ...evidence.kinds import admit_receipt
from ...evidence.making import evaluate
from ...inputs.named_files import named_files
from ...receipts.exact_policy import check_policy
from ...results import Caution, EvaluationReceipt, ScorerCalls
from ...storage.durable import reporting
from ...storage.keyring import signer_file
from ...storage.score_files import ScoreFiles
from ...storage.store import Done
from ...storage.survey import Survey
from ..advice import with_advice
from ..cautions import receipt_cautions
from ..project import Project
from .promote import outlook_for
from .register import register_verified
from .vetting import Vetting, require_own_policy


@one_job()
def evaluate_candidate(project: Project, given: EvaluationInput) -> EvaluationReceipt:
    """Make a receipt, register it, and say whether it could be promoted now."""
    kept = None if given.scorer is None else prepare_for_a_scorer(project, given)()
    candidate = check_policy(given.candidate, "The candidate")
    vetting = project.store.read(lambda survey: Vetting(survey.history, given, candidate))
    state, host = vetting.state, project.host
    if state.serving and not vetting.names_the_champion:
        require_own_policy(project, state.serving.params, candidate)
    project.neighbour.require_usable(state.active.active_policy_schema_version, given.candidate)
    if term := unstated_direction(state):
        raise BadInput(str(term.code), str(with_advice(term).reason))

    def own_key() -> SigningKey | None:
        with reporting(project.layout.root, writing=False):
            file = signer_file(project.host.disk, state.trust.trusted_keys)
            return file.read() if file else None

    files = named_files(project.layout.root, candidate)
    merges: list[str] = []
    evaluation = Evaluation(
        given, state, host.clock, host.new_id, kept, files, vetting.check_plan, merges.append
    )
    data = evaluate(evaluation, own_key)
    verified = admit_receipt(data, "The new receipt")
    vetting.check(verified.evidence.look())
    try:
        receipt_id = register_verified(project, verified).receipt_id
    except FlywheelError as error:
        if error.code != "secret_found":  # No store would take that one.
            error.receipt = data
        raise
    if kept:
        with suppress(StorageFailed):  # The receipt is safe, and what stays is only a cache.
            kept.finish()
    payload = verified.receipt.payload

    def assess(survey: Survey) -> EvaluationReceipt:
        outlook = outlook_for(project, survey.history, receipt_id, Allowances())
        return EvaluationReceipt(
            success=True,
            receipt_id=receipt_id,
            decision=payload.decision,
            promotable=outlook.success,
            code=outlook.code,
            reason=outlook.reason,
            failures=outlook.failures,
            receipt=verified.receipt,
            scorer_calls=ScorerCalls(kept.made, kept.reused, kept.retried) if kept else None,
            report=verified.evidence.report(survey.history),
            cautions=(
                *receipt_cautions(survey.history, verified.evidence),
                *(Caution("merged_rows", merge) for merge in merges),
            ),
        )

    return project.store.read(assess)


def prepare_for_a_scorer(project: Project, given: EvaluationInput) -> Callable[[], KeptScores]:
    """Prove that the store can be written before any call is paid for.

    Returns a function that opens the kept scores, for one run.
    """
    check_scorer_options(given)
    disk, layout = project.host.disk, project.layout

    def try_writing(done: Done) -> Callable[[], KeptScores]:
        disk.close(disk.open(layout.journal))
        done.writer.require_writable()
        done.writer.rewrite_witness()
        if given.score_cache is None:
            folder, access = layout.scores, layout.access(disk)
        else:
            folder, access = Path(os.fsdecode(given.score_cache)).absolute(), None
        files_of = partial(named_files, layout.root)
        return lambda: KeptScores(ScoreFiles(project.host, folder, access), given, files_of)

    return project.store.transact(None, try_writing, keyless=True)
