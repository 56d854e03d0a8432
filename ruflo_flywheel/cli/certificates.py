"""The commands `certify` and `verify`."""

from collections.abc import Iterator

import click

from ..certificates.answers import Certification, CertifiedPromotion, Verification
from ..certificates.verifying import verify_certificate
from ..common.text import clipped, labelled, table
from ..evidence.verdicts import metrics_table
from .frame import Call, Reply, command, outcome
from .options import COUNT, FILE, PLACE, file_option

_LONGEST_NOTE = 500


@command("certify", "certify 8 --out epoch-8.json", reads=True)
@click.argument("epoch", type=COUNT)
@click.option("--out", type=PLACE, required=True, metavar="FILE", help="Where to write it.")
def certify(call: Call, epoch: int, out: str) -> Reply:
    """Write a certificate, which proves one promotion to someone who has no journal."""
    result = call.open().certify(epoch, out)
    return outcome(result, _disclosed(result))


def _disclosed(result: Certification) -> Iterator[str]:
    yield "It discloses:"
    yield from (f"  {line}" for line in result.discloses)
    yield "Its reader needs the ledger's public key, from a source that they trust:"
    yield f"  {result.ledger_key}"


@command("verify", "verify epoch-8.json --ledger-public-key ledger.pem.pub --policy prompt.txt")
@click.argument("certificate", type=FILE, metavar="FILE")
@file_option(
    "--ledger-public-key",
    "ledger_public_keys",
    multiple=True,
    required=True,
    help="One of the store's ledger keys: at best the newest. Each that you give must be one.",
)
@file_option("--policy", help="Also check that this is the policy that was promoted.")
def verify(
    _: Call, certificate: str, ledger_public_keys: tuple[str, ...], policy: str | None
) -> Reply:
    """Check a certificate's signatures, trust, approvals and statistics, with no store."""
    result = verify_certificate(certificate, ledger_public_keys, policy=policy)
    return outcome(result, _shown(result))


def _shown(result: Verification) -> Iterator[str]:
    if shown := result.promotion:
        yield from table(
            (name, clipped(text, _LONGEST_NOTE)) for name, text in _rows(shown) if text
        )
        if shown.metrics:
            yield from metrics_table(shown.metrics)
    yield from (f"Note: {note}" for note in result.notes)


def _rows(shown: CertifiedPromotion) -> Iterator[tuple[str, str | None]]:
    yield "Store", shown.lineage_id
    yield "Policy", shown.policy_id
    yield from (("File", f"{digest} {path}") for path, digest in shown.files.items())
    yield "Receipt", labelled(shown.receipt_id, shown.label)
    yield "Meta", ", ".join(f"{name}={value}" for name, value in shown.meta.items())
    yield "Judged by", shown.rule
    gates = shown.gates.items()
    yield "Gates", ", ".join(f"{name} {'passed' if held else 'failed'}" for name, held in gates)
    yield "Signed by", labelled(shown.signer, shown.key_labels.get(shown.signer))
    yield from (("Approved by", labelled(k, shown.key_labels.get(k))) for k in shown.approvers)
    yield "Promoted by", f"{shown.actor} (the writer's word)"
    yield "Reason", shown.reason
