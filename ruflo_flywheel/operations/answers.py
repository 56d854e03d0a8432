"""What the operations share in giving an answer."""

from collections.abc import Iterable
from typing import TypeVar

from ..core.terms import Term, failed
from ..errors import StorageFailed
from ..results import OrderResult, Outcome
from ..storage.writer import Writer
from .advice import with_advice

R = TypeVar("R", bound=Outcome)
UNCONFIRMED = failed(
    "confirmation",
    "confirmation_required",
    "This needs explicit confirmation: add --confirm, or pass confirmation=True.",
    "true",
    "false",
)


def refusal(kind: type[R], failures: Iterable[Term], **fields: object) -> R:
    """Build a result that refuses, with the first failure's code and the way out of each."""
    first, *rest = map(with_advice, failures)
    also = f" Also failed: {', '.join(term.term for term in rest)}." if rest else ""
    return kind(
        success=False,
        code=str(first.code),
        reason=f"{first.reason}{also}",
        failures=(first, *rest),
        **fields,  # type: ignore[arg-type]
    )


def try_to_serve(writer: Writer, *, promised: bool) -> str:
    """Switch the pointer and publish the epoch. Return a sentence on what went wrong, or nothing.

    A commit stands whether or not it can be served.
    """
    return _try_to_switch(writer, promised) + _try_to_publish(writer, promised)


def _try_to_publish(writer: Writer, promised: bool) -> str:
    try:
        writer.publish(promised=promised)
    except StorageFailed as error:
        return (
            " But followers may not have this epoch yet. `ruflo-flywheel recover` publishes it. "
            f"{error.reason}"
        )
    return ""


def _try_to_switch(writer: Writer, promised: bool) -> str:
    try:
        writer.serve(promised=promised)
    except OSError as error:
        return (
            f" But the pointer could not be switched ({error.filename or 'pointer'}: "
            f"{error.strerror}). Fix that, then run `ruflo-flywheel recover`."
        )
    return ""


def order_done(
    writer: Writer, message: str, *, changed: bool, promised: bool = True
) -> OrderResult:
    """Serve the committed epoch, and build the result of an order that succeeded."""
    trouble = try_to_serve(writer, promised=promised)
    return OrderResult(
        success=True,
        code="done" if changed else "unchanged",
        reason=message + trouble,
        idempotent=not changed,
        transaction_id=writer.transaction_id,
        state=writer.state.active,
        materialized=None if writer.state.params is None else not trouble,
    )
