"""What every group of a Flywheel's methods shares."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

import msgspec

from .. import limits
from ..common.canonical import canonical
from ..core.eligibility import Term, failed
from ..core.state import State
from ..core.table import keys_starting_with
from ..errors import BadInput
from ..inputs.files import FilePath
from ..results import Outcome
from ..storage.durable import reporting
from ..storage.host import Host
from ..storage.keyring import Keyring
from ..storage.layout import Layout
from ..storage.session import Session
from ..storage.store import Store

T = TypeVar("T")
R = TypeVar("R", bound=Outcome)

UNCONFIRMED = failed(
    "confirmation",
    "confirmation_required",
    "This needs explicit confirmation: add --confirm, or pass confirmation=True.",
    "true",
    "false",
)


class Handle:
    def __init__(
        self, project_root: FilePath, ledger_key: FilePath | None, lock_timeout_s: float, host: Host
    ) -> None:
        if not lock_timeout_s >= 0:
            raise BadInput("invalid_argument", "The lock timeout must be 0 or more seconds.")
        self._layout, self._host = Layout(project_root), host
        self._store = Store(self._layout, host, lock_timeout_s)
        self._keyring = Keyring(host.disk, ledger_key)

    @property
    def project_root(self) -> Path:
        return self._layout.root

    def _require_store(self) -> None:
        with reporting(self._layout.folder, writing=False):
            self._layout.access(self._host.disk)


def resolve_receipt_id(state: State, given: str) -> str:
    """The ID that a prefix stands for. One that matches nothing comes back, to be refused."""
    match = re.fullmatch(r"(?:sha256:)?([0-9a-f]{4,64})", str(given).strip().lower())
    if not match:
        raise BadInput(
            "invalid_id",
            f"{given!r:.100} is not a receipt ID. Give sha256: and 64 hex digits, or at least the "
            "first four. `ruflo-flywheel receipts` lists them.",
        )
    prefix = "sha256:" + match[1]
    lowest = "sha256:" + match[1].ljust(64, "0")
    found = {prefix} if prefix == lowest else keys_starting_with(state.receipts, prefix, lowest)
    if len(found) > 1:
        raise BadInput("ambiguous_id", f"Several receipts begin with {prefix}. Give more digits.")
    return found.pop() if found else prefix


def is_whole_id(receipt_id: str) -> bool:
    return len(receipt_id) == len("sha256:") + 64


def refusal(kind: type[R], failures: Iterable[Term], **fields: object) -> R:
    first, *rest = failures
    also = f" Also failed: {', '.join(term.term for term in rest)}." if rest else ""
    return kind(
        success=False,
        code=str(first.code),
        reason=f"{first.reason}{also}",
        failures=(first, *rest),
        **fields,  # type: ignore[arg-type]
    )


def serve(session: Session, *, promised: bool) -> str:
    """Returns what went wrong, if anything. A commit stands whether or not it can be served."""
    try:
        session.serve(promised=promised)
    except OSError as error:
        return (
            f" But the pointer could not be switched ({error.filename or 'pointer'}: "
            f"{error.strerror}). Fix that, then run `ruflo-flywheel recover`."
        )
    return ""


def checked(value: T) -> T:
    """Refuse a caller's argument that the journal's own reader would."""
    try:
        return msgspec.json.decode(canonical(value), type=type(value))
    except (msgspec.ValidationError, TypeError) as error:
        raise BadInput("invalid_argument", f"An argument is not valid: {error}.") from None


def note(text: str, what: str) -> str:
    if not isinstance(text, str) or not text.strip():
        raise BadInput("invalid_argument", f"Give the {what} (--{what}): the journal keeps it.")
    limits.enforce(len(text), limits.NOTE_CHARACTERS, "characters", f"The {what}")
    return text.strip()


def actor_name(actor: str | None) -> str:
    if actor is not None:
        return note(actor, "actor")
    import getpass

    try:
        return getpass.getuser()
    except (OSError, KeyError):  # A container's user may have no name.
        return "unknown"
