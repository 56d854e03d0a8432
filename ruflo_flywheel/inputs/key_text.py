"""Bringing the spellings in which keys travel to the one that `common.ed25519` reads.

A key that went through a CI secret, an `.env` file or YAML may have lost its line ends, gained
quotes or a literal `\\n`, or been put in base64. `ssh-keygen` has a format of its own.
"""

import base64
import re
from functools import lru_cache

from ..common.ed25519 import KEY_PREFIX, SigningKey, key_id_from_pem
from ..errors import BadInput

_BLOCK = r"(?s)-----BEGIN ([A-Z0-9 ]+)-----(.*?)-----END \1-----"
_SSH_PUBLIC = r"(?:ssh|ecdsa)-[a-z0-9-]+ AAAA\S"
# How a block's bytes begin, and its label.
_LABELS = {
    b"openssh-key-v1\0": "OPENSSH PRIVATE KEY",
    bytes.fromhex("302e020100300506032b6570"): "PRIVATE KEY",
    bytes.fromhex("302a300506032b6570"): "PUBLIC KEY",
}


def is_key_text(text: str) -> bool:
    """Say whether the text is a key itself, public or private, and not the name of a file."""
    tidy = _tidy(text)
    return "-----BEGIN" in tidy or re.match(_SSH_PUBLIC, tidy) is not None


@lru_cache(maxsize=2)  # A program gives its signer's key and the ledger's again and again.
def parse_signing_key(text: str, source: str) -> SigningKey:
    """Read a private key. `source` names it in an error, which never quotes the text."""
    tidy = _tidy(text)
    if re.match(_SSH_PUBLIC, tidy):
        raise BadInput("invalid_key", f"{source} is a public key. Give the private one.")
    _require_one("-----BEGIN [A-Z ]*PRIVATE KEY", tidy, source)
    if "BEGIN OPENSSH PRIVATE KEY" in tidy:
        return _openssh_private_key(tidy, source)
    return SigningKey.from_pem(tidy.encode(errors="replace"), source)


def parse_public_key(text: str, source: str) -> str:
    """Read a public key, and return its ID."""
    tidy = _tidy(text)
    _require_one(f"-----BEGIN [A-Z ]*PUBLIC KEY|{_SSH_PUBLIC}", tidy, source)
    if re.match(_SSH_PUBLIC, tidy):
        return _openssh_public_key(tidy, source)
    return key_id_from_pem(tidy.encode(errors="replace"), source)


def _require_one(beginning: str, text: str, source: str) -> None:
    """Refuse several keys, of which a parser would read only the first."""
    if (count := len(re.findall(beginning, text))) > 1:
        raise BadInput("invalid_key", f"{source} holds {count} keys. Give each in its own file.")


def _tidy(text: str) -> str:
    """Return the text with its keys as well-formed PEM blocks."""
    text = re.sub(r"\\[nr]", "\n", text).strip(" \t\r\n\"'")
    packed = "".join(text.split()).rstrip("=")
    try:  # Decoding stops at padding, and would drop a second key.
        data = b"" if "=" in packed else base64.b64decode(packed + "==")
    except ValueError:
        data = b""
    if data.lstrip().startswith(b"-----BEGIN"):
        text = data.decode(errors="replace")
    for beginning, label in _LABELS.items():
        if data.startswith(beginning):
            return _block(label, base64.b64encode(data).decode())
    return re.sub(_BLOCK, lambda found: _block(found[1], found[2]), text)


def _block(label: str, body: str) -> str:
    lines = re.findall(".{1,64}", "".join(body.split()))
    return "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])


def _openssh_private_key(pem: str, source: str) -> SigningKey:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
    from cryptography.hazmat.primitives.serialization import load_ssh_private_key

    try:
        key = load_ssh_private_key(pem.encode(), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        reason = (
            f"{source} is an OpenSSH key that has a passphrase or is damaged. "
            "`ssh-keygen -p -N '' -f COPY` takes the passphrase off a copy."
        )
        raise BadInput("invalid_key", reason) from None
    if not isinstance(key, Ed25519PrivateKey):
        raise _not_ed25519(source)
    return SigningKey(key)


def _openssh_public_key(line: str, source: str) -> str:
    from cryptography.exceptions import UnsupportedAlgorithm
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
    from cryptography.hazmat.primitives.serialization import load_ssh_public_key

    try:
        key = load_ssh_public_key(line.encode(errors="replace"))
    except (ValueError, UnsupportedAlgorithm):
        raise _not_ed25519(source) from None
    if not isinstance(key, Ed25519PublicKey):
        raise _not_ed25519(source)
    return KEY_PREFIX + key.public_bytes_raw().hex()


def _not_ed25519(source: str) -> BadInput:
    reason = f"{source} is not an Ed25519 key. `ssh-keygen -t ed25519` makes one."
    return BadInput("invalid_key", reason)
