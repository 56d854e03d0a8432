"""Finding secrets of well-known shapes, which a journal would keep and share for ever.

Only shapes that their issuers made recognisable are known. A password with none passes.
"""

import hashlib
import json
import re
from collections.abc import Iterator
from typing import NamedTuple

from ..common.values import Json, Trail, map_leaves, path_text
from ..errors import BadInput
from ..redaction import private_keys_in

# Each has the text that it begins with, which is quick to search for, and a pattern for the rest.
_SHAPES = (
    ("a model provider's API key", "sk-", r"(?=[\w-]{0,99}[A-Za-z0-9]{16})[\w-]{32,}"),
    ("a Stripe key", "sk_live_", r"\w{24,}"),
    ("a Stripe key", "rk_live_", r"\w{24,}"),
    ("a GitHub token", "gh", r"[pousr]_[A-Za-z0-9]{36,}"),
    ("a GitHub token", "github_pat_", r"\w{50,}"),
    ("a GitLab token", "glpat-", r"[\w-]{20,}"),
    ("an AWS access key", "AKIA", r"[A-Z0-9]{16}\b"),
    ("an AWS access key", "ASIA", r"[A-Z0-9]{16}\b"),
    ("a Google API key", "AIza", r"[\w-]{35}(?![\w-])"),
    ("a Slack token", "xox", r"[abeprs]-[0-9][\w-]{20,}"),
    ("a Slack webhook", "hooks.slack.com/services/", r"T\w+/B\w+/\w{24}"),
    ("a Hugging Face token", "hf_", r"[A-Za-z0-9]{34,}"),
    ("a Groq key", "gsk_", r"[A-Za-z0-9]{48,}"),
    ("an xAI key", "xai-", r"[A-Za-z0-9]{60,}"),
    ("a LangSmith key", "lsv2_", r"(?:pt|sk)_[0-9a-f]{32}\w*"),
    ("an npm token", "npm_", r"[A-Za-z0-9]{36}\b"),
    ("a PyPI token", "pypi-AgE", r"[\w-]{50,}"),
    ("a signed web token", "eyJ", r"[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,}"),
)
_PLACEHOLDER = "(?i)example|x{8}"


class Token(NamedTuple):
    """What kind of secret was found, and a name for it that gives nothing away."""

    kind: str
    fingerprint: str


def tokens_in(text: str) -> Iterator[Token]:
    """Yield each secret in a text, which may be JSON. A plain placeholder is left out."""
    text = re.sub(r"\\\\{0,3}[nrt]", "\n", text)  # A plain first character is quick to find.
    for kind, start, rest in _SHAPES:
        if start in text:
            beginning = re.escape(start)
            for found in re.findall(rf"(?a){beginning}(?<![\w-]{beginning}){rest}", text):
                if not re.search(_PLACEHOLDER, found):
                    yield _token(kind, found)
    yield from (_token("a private key", found) for found in private_keys_in(text))


def require_no_token(value: Json, source: str) -> None:
    """Raise BadInput if a checked JSON value holds a secret. The error does not quote it."""
    token = next(tokens_in(json.dumps(value, ensure_ascii=False)), None)
    if token is None:
        return
    places = []

    def note(leaf: Json, trail: Trail) -> None:
        if trail and isinstance(leaf, str) and token in tokens_in(leaf):
            places.append(path_text(trail))

    map_leaves(value, note, source)
    place = f", at {places[0]:.200}" if places and not any(tokens_in(places[0])) else ""
    raise BadInput(
        "secret_found",
        f"{source} holds what looks like {token.kind}{place}. The journal would keep it for ever, "
        "and show it in reviews and backups. Take it out: a program can read it from its "
        "environment. If it is only an example, cut it short or fill it with x's.",
    )


def _token(kind: str, secret: str) -> Token:
    return Token(kind, hashlib.sha256(secret.encode()).hexdigest()[:8])
