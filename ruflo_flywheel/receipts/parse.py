"""From bytes to the fields of a receipt of any schema."""

import re
from contextlib import suppress
from typing import TypeVar

import msgspec

from ..common.canonical import canonical
from ..common.times import read_time
from ..common.values import decode_text, parse_json
from ..errors import InvalidReceipt

R = TypeVar("R")


def read_receipt(data: bytes, source: str, kind: type[R]) -> tuple[R, bytes | None]:
    """Return a receipt, and its bytes if they are canonical already, as stored ones are.

    Those can hide no repeated key, so they are read the quick way.
    """
    stripped = data.removesuffix(b"\n")
    with suppress(msgspec.DecodeError, ValueError, RecursionError):
        receipt = msgspec.json.decode(stripped, type=kind)
        if canonical(receipt) == stripped:
            return receipt, stripped
    return _read_strictly(data, source, kind), None


def _read_strictly(data: bytes, source: str, kind: type[R]) -> R:
    try:
        return msgspec.convert(parse_json(decode_text(data, source), source), kind)
    except msgspec.ValidationError as error:
        raise _explain(str(error)) from None
    except UnicodeEncodeError:
        raise InvalidReceipt("invalid_text", "a field's name", "is not valid Unicode") from None


def check_times(issued_at: str, expires_at: str) -> None:
    """Refuse a receipt whose times cannot be read."""
    for name, text in (("issuedAt", issued_at), ("expiresAt", expires_at)):
        try:
            read_time(text)
        except ValueError:
            problem = f"is {text!r:.40}, not a time like 2030-01-31T12:00:00.000Z"
            raise InvalidReceipt("invalid_timestamp", f"payload.{name}", problem) from None


def _explain(message: str) -> InvalidReceipt:
    """Turn msgspec's `PROBLEM - at `$.PATH`` into a code and a field."""
    problem, _, place = message.partition(" - at `$.")
    field = place.removesuffix("`")
    named = re.fullmatch(r"Object (contains unknown|missing required) field `(.*)`", problem, re.S)
    if not named:
        return InvalidReceipt("invalid_field", field or "the file", f"is wrong ({problem:.200})")
    field = f"{field}.{named[2]:.200}".removeprefix(".")
    if named[1] == "contains unknown":
        return InvalidReceipt("unknown_field", field, "is not a field of a receipt")
    return InvalidReceipt("missing_field", field, "is missing")
