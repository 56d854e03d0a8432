"""A provider's bucket, through obstore."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import Any

from ..errors import StorageFailed, missing_extra

_CONNECT_TIMEOUT_S = 5
_SILENCE_TIMEOUT_S = 30
_REQUEST_TIMEOUT_S = 300
_RETRIES = 3
_LONGEST_CAUSE = 300
_VARIABLE_PREFIXES = {"s3": "AWS", "gs": "GOOGLE"}  # The other schemes are Azure's.
_PROXY_OPTIONS = ("proxy_url", "proxy_ca_certificate", "proxy_excludes")
_NO_BUCKET = re.compile("<Code>(NoSuchBucket|ContainerNotFound)</Code>")


class ProviderBucket:
    """S3 and its kin, Google Cloud Storage or Azure, with credentials from the environment."""

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import from_url
        except ImportError:
            raise missing_extra(url, "remote") from None
        self._url = url
        with self._reporting():
            self._store = from_url(
                url,
                **_aws_profile(url),
                client_options=_client_options(url),
                retry_config={
                    "max_retries": _RETRIES,
                    "retry_timeout": timedelta(seconds=2 * _CONNECT_TIMEOUT_S),
                },
            )

    def get(self, name: str, max_bytes: int) -> bytes | None:
        """Return an object's bytes, or None if there is none. One that is too large is empty."""
        with self._reporting():
            try:
                found = self._store.get(name)
            except FileNotFoundError as error:
                if _NO_BUCKET.search(str(error)):
                    raise
                return None
            return bytes(found.bytes()) if found.meta["size"] <= max_bytes else b""

    def create(self, name: str, data: bytes) -> bool:
        """Write an object unless its name is taken, or is being taken. Say whether it was free."""
        from obstore.exceptions import AlreadyExistsError, GenericError

        put = partial(self._store.put, name, data, mode="create", use_multipart=False)
        with self._reporting(), suppress(AlreadyExistsError):
            try:
                put()
            except GenericError:
                # A server may hang up after a refusal, which fails the next request on that
                # connection. obstore never sends a create twice, but our callers allow for it.
                put()
            return True
        return False

    def overwrite(self, name: str, data: bytes) -> None:
        """Write an object, whether or not it exists."""
        with self._reporting():
            self._store.put(name, data, use_multipart=False)

    def names(self, folder: str, after: str) -> Iterator[str]:
        """List the names in a folder that sort after `after`, at any depth and in any order."""
        with self._reporting():
            for found in self._store.list(folder, offset=f"{folder}/{after}"):
                yield from (entry["path"].removeprefix(f"{folder}/") for entry in found)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise _failure(self._url, _cause(str(error))) from None


def _client_options(url: str) -> Any:
    """Set the timeouts. Given any option, obstore no longer reads the others from variables."""
    prefix = _VARIABLE_PREFIXES.get(url.partition(":")[0], "AZURE")
    proxy = {name: os.environ.get(f"{prefix}_{name.upper()}") for name in _PROXY_OPTIONS}
    return {
        **{name: value for name, value in proxy.items() if value},
        "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
        "connect_timeout": timedelta(seconds=_CONNECT_TIMEOUT_S),
        "read_timeout": timedelta(seconds=_SILENCE_TIMEOUT_S),
        "timeout": timedelta(seconds=_REQUEST_TIMEOUT_S),
    }


def _aws_profile(url: str) -> dict[str, Any]:
    """Return obstore's arguments for the user's AWS profile, which it does not read itself."""
    get = os.environ.get
    files = (
        get("AWS_CONFIG_FILE", "~/.aws/config"),
        get("AWS_SHARED_CREDENTIALS_FILE", "~/.aws/credentials"),
    )
    has_profile = get("AWS_PROFILE") or any(os.path.exists(os.path.expanduser(f)) for f in files)
    # As in AWS's own tools, a key in the environment beats a profile.
    if not url.startswith("s3:") or get("AWS_ACCESS_KEY_ID") or not has_profile:
        return {}
    try:
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError
        from botocore.session import Session
        from obstore.auth.boto3 import Boto3CredentialProvider
    except ImportError:
        raise missing_extra("An AWS profile", "remote") from None
    try:
        settings = Session()
        session = boto3.Session(botocore_session=settings, region_name=get("AWS_REGION"))
        provider = Boto3CredentialProvider(session)
        provider()  # Here an expired sign-in gives its own message.
        endpoint = settings.get_scoped_config().get("endpoint_url")
    except (BotoCoreError, ClientError, ValueError) as error:
        problem = "it has no credentials" if isinstance(error, ValueError) else _cause(str(error))
        raise StorageFailed(
            "remote_failed",
            f"{url} cannot be reached with the AWS profile {get('AWS_PROFILE', 'default')}: "
            f"{problem}. Correct the profile, or sign in again.",
        ) from None
    is_overridden = any(name.startswith("AWS_ENDPOINT") for name in os.environ)
    config = {"endpoint": endpoint} if endpoint and not is_overridden else {}
    return {"credential_provider": provider, "config": config}


def _cause(message: str) -> str:
    """Shorten a client's error. A server's own words can quote a token, so only its code stays."""
    if found := _NO_BUCKET.search(message):
        return f"the bucket does not exist ({found[1]})"
    summary = re.split(r"\n|<|\{", message)[0].strip(" :.")[:_LONGEST_CAUSE]
    code = re.search(r"<Code>(\w+)</Code>", message)
    if summary.endswith("error sending request"):  # Why is only in the dump that follows.
        why = re.search(r'(?:message|error): "([^"\n]{1,100})"|(TimedOut)', message)
        return f"{summary} ({why[1] or why[2]})" if why else summary
    if summary.endswith("builder error"):
        return f"{summary} (an endpoint without TLS needs AWS_ALLOW_HTTP=true)"
    return f"{summary} ({code[1]})" if code else summary


def _failure(url: str, cause: str) -> StorageFailed:
    return StorageFailed(
        "remote_failed",
        f"{url} did not answer as it should: {cause}. Check the network, the bucket and your "
        "credentials. Repeating the command is safe.",
    )
