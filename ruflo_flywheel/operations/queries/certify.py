"""Writing the certificate of one promotion."""

from pathlib import Path

from ... import limits
from ...certificates.answers import Certification
from ...certificates.disclosure import disclosures
from ...certificates.ledger import Unproven
from ...certificates.making import make_certificate, why_not_certifiable
from ...certificates.model import OPENING, Certificate, encode_certificate
from ...certificates.verifying import proven
from ...storage.outputs import check_output, write_output
from ...storage.survey import Survey
from ...suggestions import Command
from ..project import Project
from .epoch_times import require_epoch


def certify(project: Project, epoch: int, out: Path) -> Certification:
    """Write an epoch's certificate, but only one that its reader could verify."""
    layout, journal = project.layout, project.store.journal
    check_output(out, [layout.folder, layout.pointer, journal.path], replaces=OPENING)

    def refusal(code: str, why: str) -> Certification:
        reason = f"Epoch {epoch} {why}."
        return Certification(success=False, code=code, reason=reason, serving_epoch=epoch)

    def gather(survey: Survey) -> tuple[Certificate, str] | Certification:
        found = require_epoch(survey.history, epoch)
        if why := why_not_certifiable(found.transaction):
            return refusal("not_certifiable", why)
        return make_certificate(journal, survey.state, found.transaction), survey.state.ledger_key

    made = project.store.read(gather)
    if isinstance(made, Certification):
        return made
    certificate, ledger_key = made
    try:
        vouched, judged = proven(certificate, [ledger_key])
    except Unproven as error:
        why = f"gives a certificate that does not verify: {error.problem}"
        return refusal(error.code, f"{why}. Run `{Command('audit')}`")
    data = encode_certificate(certificate)
    limits.enforce(len(data), limits.DOCUMENT_BYTES, "bytes for a certificate", str(out))
    write_output(out, data.decode(), journal.path)
    return Certification(
        success=True,
        code="certified",
        reason=f"Wrote the certificate of epoch {epoch} to {out}.",
        serving_epoch=epoch,
        receipt_id=vouched.request.receipt_id,
        ledger_key=ledger_key,
        discloses=tuple(disclosures(certificate, vouched, judged)),
    )
