"""RFC 8785 canonical JSON, and the content IDs made from it."""

import hashlib
import re

import msgspec

from ..errors import BadInput

MAX_INTEGER = 2**53 - 1
ZERO_ID = "sha256:" + "0" * 64


class _OtherSpelling(Exception):
    pass


def _check_float(text: str) -> None:
    if "e" in text or text.endswith(".0"):
        raise _OtherSpelling


_encode_sorted = msgspec.json.Encoder(order="sorted").encode
_scan_for_floats = msgspec.json.Decoder(float_hook=_check_float).decode
_split = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_ASTRAL_LEAD_BYTE = re.compile(rb"[\xf0-\xf4]")


def canonical(value: object) -> bytes:
    """Encode a Struct, or a value that has passed `values.check_value`.

    msgspec's sorted output is canonical, and far quicker than rfc8785, except that it spells
    exponents and whole floats differently, and sorts keys beyond U+FFFF by code point.
    """
    try:
        encoded = _encode_sorted(value)
    except UnicodeEncodeError as error:
        raise BadInput(
            "invalid_text", f"{error.object[:60]!a} is not valid Unicode. Save the text as UTF-8."
        ) from None
    try:
        _scan_for_floats(encoded)
        if encoded.isascii() or not _ASTRAL_LEAD_BYTE.search(encoded):
            return encoded
    except _OtherSpelling:
        pass
    import rfc8785

    return rfc8785.dumps(msgspec.json.decode(encoded))


def members(encoded: bytes) -> dict[str, msgspec.Raw]:
    """Split a canonical object. Each member is canonical too, and so is `joined` of any of them."""
    return _split(encoded)


def joined(parts: dict[str, msgspec.Raw]) -> bytes:
    """Put the members of a canonical object together again."""
    return msgspec.json.encode(parts)


def digest_id(data: bytes) -> str:
    """Return the ID of some bytes."""
    return "sha256:" + hashlib.sha256(data).hexdigest()


def content_id(value: object) -> str:
    """Return the ID of a value's canonical bytes."""
    return digest_id(canonical(value))
