"""Reading a key that a user gives."""

import re
from collections.abc import Iterable

from ..common.keys import KEY_ID_PATTERN, SigningKey, key_id_from_pem
from ..common.values import decode_text
from .arguments import listed
from .files import FilePath, name_of, read_text

KeySource = bytes | FilePath  # PEM itself, or the path of a PEM file.


def read_public_key(source: KeySource) -> str:
    """The ID of a public key. An ID stands for itself."""
    if isinstance(source, str) and re.match(KEY_ID_PATTERN, source):
        return source
    return key_id_from_pem(*_pem(source))


def read_public_keys(sources: Iterable[KeySource]) -> tuple[str, ...]:
    return tuple(map(read_public_key, listed(sources, "keys")))


def read_signing_key(source: KeySource) -> SigningKey:
    return SigningKey.from_pem(*_pem(source))


def _pem(source: KeySource) -> tuple[bytes, str]:
    if isinstance(source, bytes):
        return decode_text(source, "The key").encode(), "The key"
    if isinstance(source, str) and "-----BEGIN" in source:
        return source.encode(errors="replace"), "The key"
    return read_text(source).encode(), name_of(source)
