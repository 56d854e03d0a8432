"""Buckets that are real: a provider's through obstore, and a web server's for followers."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from functools import partial
from typing import ClassVar
from urllib.parse import urlsplit

from ..errors import BadInput, StorageFailed
from .bucket import Bucket

_CONNECT_TIMEOUT_S = 5
_SILENCE_TIMEOUT_S = 30
_REQUEST_TIMEOUT_S = 300
_RETRIES = 3
_LONGEST_CAUSE = 300


def client_for(url: str) -> Bucket:
    """Choose a client by the URL's scheme."""
    return WebFolder(url) if urlsplit(url).scheme in ("http", "https") else ProviderBucket(url)


class ProviderBucket:
    """S3 and its kin, Google Cloud Storage or Azure, with credentials from the environment."""

    # obstore starts its threads with a process's first request. A fork has none, and would hang.
    _pid_with_threads: ClassVar[int | None] = None

    def __init__(self, url: str) -> None:
        try:
            from obstore.store import from_url
        except ImportError:
            reason = f'{url} needs an extra. In the source folder, run `pip install ".[remote]"`.'
            raise BadInput("missing_extra", reason) from None
        self._url = url
        self._refuse_a_fork()
        with self._reporting():
            self._store = from_url(
                url,
                client_options={
                    # Given any options, obstore no longer reads this one itself.
                    "allow_http": os.environ.get("AWS_ALLOW_HTTP", "").lower() in ("true", "1"),
                    "connect_timeout": timedelta(seconds=_CONNECT_TIMEOUT_S),
                    "read_timeout": timedelta(seconds=_SILENCE_TIMEOUT_S),
                    "timeout": timedelta(seconds=_REQUEST_TIMEOUT_S),
                },
                retry_config={
                    "max_retries": _RETRIES,
                    "retry_timeout": timedelta(seconds=2 * _CONNECT_TIMEOUT_S),
                },
            )

    def get(self, name: str, max_bytes: int) -> bytes | None:
        """Return an object's bytes, or None if there is none. One that is too large is empty."""
        with self._requesting(), suppress(FileNotFoundError):
            found = self._store.get(name)
            return bytes(found.bytes()) if found.meta["size"] <= max_bytes else b""
        return None

    def create(self, name: str, data: bytes) -> bool:
        """Write an object unless its name is taken, or is being taken. Say whether it was free."""
        from obstore.exceptions import AlreadyExistsError, GenericError

        put = partial(self._store.put, name, data, mode="create", use_multipart=False)
        with self._requesting(), suppress(AlreadyExistsError):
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
        with self._requesting():
            self._store.put(name, data, use_multipart=False)

    def names(self, folder: str, after: str) -> Iterator[str]:
        """List the names in a folder that sort after `after`, in order."""
        with self._requesting():
            for found in self._store.list(folder, offset=f"{folder}/{after}"):
                yield from (entry["path"].removeprefix(f"{folder}/") for entry in found)

    def _refuse_a_fork(self) -> None:
        if self._pid_with_threads not in (None, os.getpid()):
            raise StorageFailed(
                "remote_failed",
                f"{self._url} cannot be reached from a fork of a process that has used object "
                "storage. Use the remote only after the fork, or start workers with `spawn`.",
            )

    @contextmanager
    def _requesting(self) -> Iterator[None]:
        self._refuse_a_fork()
        ProviderBucket._pid_with_threads = os.getpid()
        with self._reporting():
            yield

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        from obstore.exceptions import BaseError

        try:
            yield
        except (BaseError, OSError, ValueError) as error:
            raise _failure(self._url, _cause(str(error))) from None


class WebFolder:
    """A bucket's objects as a web server or a CDN gives them: to be read, and never listed."""

    def __init__(self, url: str) -> None:
        self._url = url

    def get(self, name: str, max_bytes: int) -> bytes | None:
        """Return an object's bytes, or None if there is none. One that is too large is empty."""
        from http.client import HTTPException
        from urllib.error import HTTPError
        from urllib.request import urlopen

        try:
            with urlopen(f"{self._url}/{name}", timeout=_SILENCE_TIMEOUT_S) as answer:
                data: bytes = answer.read(max_bytes + 1)
                if answer.length and len(data) <= max_bytes:  # `read` takes a cut for the end.
                    raise _failure(self._url, "the answer was cut short")
        except HTTPError as error:
            error.close()
            # To someone who may not list a bucket, S3 says 403 of an object that is not there.
            if error.code in (403, 404):
                return None
            raise _failure(self._url, f"the server answered {error.code}") from None
        except (OSError, HTTPException, ValueError) as error:
            raise _failure(self._url, _cause(str(error))) from None
        return data if len(data) <= max_bytes else b""

    def create(self, name: str, data: bytes) -> bool:
        """Refuse to write."""
        raise self._read_only()

    def overwrite(self, name: str, data: bytes) -> None:
        """Refuse to write."""
        raise self._read_only()

    def names(self, folder: str, after: str) -> Iterator[str]:
        """Refuse to list."""
        raise self._read_only()

    def _read_only(self) -> StorageFailed:
        return _failure(self._url, "a web address can only be followed")


def _cause(message: str) -> str:
    """Shorten a client's error. A server's own words can quote a token, so only its code stays."""
    summary = re.split(r"\n|<|\{", message)[0].strip(" :.")[:_LONGEST_CAUSE]
    code = re.search(r"<Code>(\w+)</Code>", message)
    if summary.endswith("builder error"):
        return f"{summary} (an endpoint without TLS needs AWS_ALLOW_HTTP=true)"
    return f"{summary} ({code[1]})" if code else summary


def _failure(url: str, cause: str) -> StorageFailed:
    return StorageFailed(
        "remote_failed",
        f"{url} did not answer as it should: {cause}. Check the network, the bucket and your "
        "credentials. Repeating the command is safe.",
    )
