"""Checking the URL of a remote. It goes into git and into the journal, so it holds no secret."""

import re

from ..errors import BadInput

_PROVIDERS = ("s3", "gs", "az", "abfs", "abfss")
_WEB = ("https", "http")
_PART = r"(?!\.\.?(?:/|\Z))[A-Za-z0-9_.=+-]+"
_URL = rf"([a-z0-9]+)://([A-Za-z0-9_.-]+(?:@[a-z0-9.]+\.net|:\d+)?)((?:/{_PART})*)"
_LONGEST_URL = 900


def checked_url(url: str, source: str = "The remote", *, may_be_web: bool = False) -> str:
    """Return a URL in its one spelling, or raise BadInput without quoting it."""
    scheme, separator, rest = url.strip().rstrip("/").partition("://")
    url = scheme.lower() + separator + rest
    found = re.fullmatch(_URL, url) if len(url) <= _LONGEST_URL else None
    if found and (found[1] in _PROVIDERS or (may_be_web and found[1] in _WEB)):
        return url
    web = ", or https://HOST/PATH" if may_be_web else ""
    raise BadInput(
        "invalid_remote",
        f"{source} must be s3://BUCKET/PATH, gs://BUCKET/PATH or az://CONTAINER/PATH{web}, made of "
        "letters, digits and _ . = + -, with no password or query. Credentials, and the endpoint "
        "of a service that works like S3, come from the environment, such as AWS_ENDPOINT.",
    )


def store_url(url: str, name: str | None, *, may_be_web: bool = False) -> str:
    """Return where a store lives, given its project's URL or its own."""
    url, ending = checked_url(url, may_be_web=may_be_web), f"/policies/{name}" if name else ""
    return url.removesuffix(ending) + ending


def is_web(url: str) -> bool:
    """Say whether a URL is a web server's, which may stand in front of any bucket."""
    return url.partition(":")[0] in _WEB
