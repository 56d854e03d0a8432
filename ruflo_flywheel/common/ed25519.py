"""Ed25519 keys and signatures. A key's ID is its public bytes, so PEM spelling never matters.

cryptography is imported where it is used, because commands that only read do not need it.
"""

import base64
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Self

from msgspec import Meta

from ..errors import BadInput
from ..suggestions import Command

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

KEY_PREFIX = "ed25519:"
KEY_ID_PATTERN = r"^ed25519:[0-9a-f]{64}\Z"
KeyId = Annotated[str, Meta(pattern=KEY_ID_PATTERN)]


class SigningKey:
    """A private key."""

    def __init__(self, key: "Ed25519PrivateKey") -> None:
        self._key = key
        self.key_id = KEY_PREFIX + key.public_key().public_bytes_raw().hex()

    @classmethod
    def from_seed(cls, seed: bytes) -> Self:
        """Make the key that 32 secret bytes stand for."""
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

        return cls(Ed25519PrivateKey.from_private_bytes(seed))

    @classmethod
    def from_pem(cls, pem: bytes, source: str) -> Self:
        """Read a private key, or raise BadInput that names `source` and never the key."""
        from cryptography.exceptions import UnsupportedAlgorithm
        from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
        from cryptography.hazmat.primitives.serialization import load_pem_private_key

        if b"PUBLIC KEY-----" in pem and b"PRIVATE KEY-----" not in pem:
            raise _bad_key(source, "is a public key. Give the private one.")
        try:
            key = load_pem_private_key(_unindent(pem), None)
        except TypeError:
            raise _bad_key(
                source, "is encrypted. `openssl pkey -in FILE -out NEW` writes a plain copy."
            ) from None
        except (ValueError, UnsupportedAlgorithm):
            raise _bad_key(source, f"is not a private key in PKCS #8 PEM. {_make_one()}") from None
        if not isinstance(key, Ed25519PrivateKey):
            raise _other_algorithm(key, source)
        return cls(key)

    def to_pem(self) -> bytes:
        """Write the key as unencrypted PKCS #8."""
        from cryptography.hazmat.primitives import serialization as s

        return self._key.private_bytes(s.Encoding.PEM, s.PrivateFormat.PKCS8, s.NoEncryption())

    def sign(self, domain: str, body: bytes) -> str:
        """Sign `body` for one purpose, its `domain`, and return the signature in base64."""
        return base64.b64encode(self._key.sign(_message(domain, body))).decode()


def signature_holds(key_id: str, domain: str, body: bytes, signature: str) -> bool:
    """Say whether a key signed `body` for this `domain`."""
    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    key = Ed25519PublicKey.from_public_bytes(_public_bytes(key_id))
    try:
        key.verify(base64.b64decode(signature), _message(domain, body))
    except (InvalidSignature, ValueError):
        return False
    return True


@lru_cache(maxsize=16)
def key_id_from_pem(pem: bytes, source: str) -> str:
    """Return the ID of a public key, or raise BadInput that names `source`."""
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_pem_public_key

    if b"PRIVATE KEY-----" in pem:
        raise _bad_key(source, "is a private key. Give the public one, usually the .pub file.")
    try:
        key = load_pem_public_key(_unindent(pem))
    except (ValueError, UnsupportedAlgorithm):
        raise _bad_key(source, f"is not a public key in PEM. {_make_one()}") from None
    if not isinstance(key, Ed25519PublicKey):
        raise _other_algorithm(key, source)
    return KEY_PREFIX + key.public_bytes_raw().hex()


def public_pem(key_id: str) -> str:
    """Write the public key that an ID stands for."""
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat

    key = Ed25519PublicKey.from_public_bytes(_public_bytes(key_id))
    return key.public_bytes(Encoding.PEM, PublicFormat.SubjectPublicKeyInfo).decode()


def _public_bytes(key_id: str) -> bytes:
    return bytes.fromhex(key_id.removeprefix(KEY_PREFIX))


def _message(domain: str, body: bytes) -> bytes:
    return domain.encode() + b"\0" + body


def _unindent(pem: bytes) -> bytes:
    """Strip each line, since keys pasted through YAML or a chat arrive indented."""
    return b"\n".join(line.strip() for line in pem.splitlines() if line.strip())


def _bad_key(source: str, problem: str) -> BadInput:
    return BadInput("invalid_key", f"{source} {problem}")


def _make_one() -> str:
    return f"`{Command('keygen PATH')}` makes a pair."


def _other_algorithm(key: object, source: str) -> BadInput:
    algorithm = type(key).__name__.removesuffix("PrivateKey").removesuffix("PublicKey")
    return _bad_key(source, f"is a key for {algorithm}, not for Ed25519. {_make_one()}")
