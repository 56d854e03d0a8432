"""Making keys, and the orders about them."""

from pathlib import Path

from msgspec.structs import replace

from ..common.keys import KEY_PREFIX, public_pem
from ..core import requests as r
from ..core.history import JournalHistory
from ..core.steps import RecordCommit
from ..errors import BadInput
from ..inputs.files import FilePath
from ..inputs.keys import KeySource, read_public_key
from ..results import BackedPromotion, Keys, OrderResult
from ..storage.durable import reporting
from ..storage.host import SYSTEM
from ..storage.keyring import default_path, generate_key, public_path, write_key_pair
from .answers import UNCONFIRMED, refusal
from .orders import Mandate, give_order
from .project import Project

_SHORTEST_PREFIX = 4


def make_key_pair(path: FilePath) -> str:
    """Write a new signing key to `path` and its public key to `path.pub`. Returns the key's ID."""
    target = Path(path).absolute()
    with reporting(target, writing=True):
        for file in (target, public_path(target)):
            if SYSTEM.disk.info(file):
                reason = f"{file} exists. Choose another path for the new key."
                raise BadInput("file_exists", reason)
        key = generate_key()
        write_key_pair(SYSTEM.disk, target, key)
    return key.key_id


def list_keys(project: Project) -> Keys:
    """Return the ledger key, where it is looked for, and whose word counts."""
    state = project.store.read(lambda survey: survey.state)
    path = project.keyring.named or default_path(state.ledger_key)
    return Keys(state.ledger_key, public_pem(state.ledger_key), str(path), state.trust)


def trust_key(project: Project, key: KeySource, mandate: Mandate) -> OrderResult:
    """Accept receipts that a key signs."""
    order = r.TrustKey(mandate.reason, mandate.actor, _key_id(project, key))
    return give_order(project, order, mandate, f"{order.key} is trusted.")


def distrust_key(project: Project, key: KeySource, mandate: Mandate) -> OrderResult:
    """Refuse receipts that a key signs, and list the promotions that it backed."""
    order = r.DistrustKey(mandate.reason, mandate.actor, _key_id(project, key))
    result = give_order(project, order, mandate, f"{order.key} is distrusted.")
    if not result.success:
        return result
    backed = project.store.read(lambda survey: _backed_by(survey.history, order.key))
    return replace(result, backed_promotions=backed)


def rotate_ledger_key(
    project: Project, new_key: FilePath | None, old_key_lost: bool, mandate: Mandate
) -> OrderResult:
    """Replace the ledger key with the one in `new_key`, which is made if it is not there."""
    if not mandate.confirmed:
        return refusal(OrderResult, [UNCONFIRMED])
    project.require_store()
    with reporting(project.layout.folder, writing=True):
        key, path = project.keyring.provide(Path(new_key).absolute() if new_key else None)
    result = give_order(
        project,
        r.RotateLedgerKey(mandate.reason, mandate.actor, key.key_id, old_key_lost),
        mandate,
        f"The ledger key is now {key.key_id}, in {path}. Back it up.",
        lambda key_id: key if key_id == key.key_id else project.keyring.find(key_id),
    )
    if not result.success:
        return result
    project.keyring.named = path
    return replace(result, ledger_key=key.key_id, ledger_key_file=str(path))


def _key_id(project: Project, key: KeySource) -> str:
    """Return a key's ID. A prefix of one that the store knows will do, since files get lost."""
    trust = project.store.read(lambda survey: survey.state.trust)
    digits = str(key).removeprefix(KEY_PREFIX)
    known = trust.trusted_keys + trust.distrusted_keys
    matches = [key_id for key_id in known if key_id.startswith(KEY_PREFIX + digits)]
    if len(matches) == 1 and len(digits) >= _SHORTEST_PREFIX:
        return matches[0]
    return read_public_key(key)


def _backed_by(history: JournalHistory, key_id: str) -> tuple[BackedPromotion, ...]:
    backed = []
    for transaction, raised in history.epochs():
        request, recorded = transaction.intent.request, transaction.step(RecordCommit)
        if recorded is None:
            continue
        receipt_id = recorded.commit.receipt_id
        signed = [request] if isinstance(request, r.Promote) else history.copies(receipt_id)
        if any(copy.signer == key_id for copy in signed):
            backed.append(BackedPromotion(raised.serving_epoch, receipt_id))
    return tuple(reversed(backed))
