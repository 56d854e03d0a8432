"""Recognising a private key in text, so that one given in the wrong place is never shown."""

import re

_BODIES = (
    # The bodies of PEM blocks, which also travel alone: Ed25519 in PKCS #8, then OpenSSH's.
    "MC4CAQAwBQYDK2Vw",
    "MFECAQEwBQYDK2Vw",
    "b3BlbnNzaC1rZXktdjE",
    # Whole blocks in base64, as secret stores hold them: BEGIN PRIVATE, OPENSSH, RSA and EC.
    "LS0tLS1CRUdJTiBQUklWQVRF",
    "LS0tLS1CRUdJTiBPUEVOU1NI",
    "LS0tLS1CRUdJTiBSU0EgUFJJ",
    "LS0tLS1CRUdJTiBFQyBQUklW",
)
_BEGINNINGS = (
    r"-----BEGIN[ A-Z]* PRIVATE KEY-----(?=(?:\s|\\[nr])*[\w+/=]{16})",
    "(?i:302e020100300506032b6570)",  # Ed25519 in PKCS #8, in hexadecimal.
    *_BODIES,
)
# Each beginning holds one of these. Plain text is far quicker to search for than a pattern.
_MARKS = (" PRIVATE KEY-----", "020100300506032", *_BODIES)
# The end is optional, since a message may hold only the start of what it quotes.
_PRIVATE_KEY = (
    f"(?:{'|'.join(_BEGINNINGS)})"
    r"[\w+/=]*(?:(?:\s|\\[nr])*[\w+/=]{16,})*(?:(?:\s|\\[nr])*[\w+/=]*\s*-----END[ A-Z]*-----)?"
)


def holds_private_key(text: str) -> bool:
    """Say whether a private key, in any spelling that can be recognised, is in the text."""
    return bool(private_keys_in(text))


def begins_with_private_key(data: bytes) -> bool:
    """Say whether a file that starts with these bytes is a private key."""
    start = data[:1024].decode("utf-8-sig", "replace").lstrip(" \t\r\n\"'")
    return re.match("|".join(_BEGINNINGS), start) is not None


def private_keys_in(text: str) -> list[str]:
    """List the private keys in a text."""
    return re.findall(_PRIVATE_KEY, text) if any(mark in text for mark in _MARKS) else []


def without_private_keys(text: str) -> str:
    """Return the text with a remark in place of each private key."""
    return re.sub(_PRIVATE_KEY, "[a private key, not shown]", text)
