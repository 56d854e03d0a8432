"""The names of a remote's objects, as `remote_format.md` lists them, and writing one for good."""

import logging
import math
import re
import time

from ..common.text import visible
from ..core.state import Remote, State
from ..errors import BadInput, StorageFailed, StoreDamaged
from ..storage.bucket import Bucket
from ..suggestions import Command

PACK_TRANSACTIONS = 128
MAX_OBJECT_BYTES = 2**27
LATEST = "published/latest"
CLOSED = b"A repair closed this generation of the log.\n"
MISSING = "the object is missing, though this copy has it"
NOT_OURS = "the object is not the transaction that this copy has"

_PROBE = "probe"
_CREATE_TRIES = 4
_CONFLICT_WAIT_S = 0.05
_DIGITS = 12


def remote_of(state: State) -> Remote:
    """Return the remote of a store that has one. No transaction takes it away again."""
    assert state.remote
    return state.remote


def repair_the_remote() -> str:
    """Return the remedy for damage to a remote."""
    return (
        f"Take the newest flywheel.toml from git, and run "
        f"`{Command('repair --confirm', elsewhere=True)}` in the newest copy of the store, "
        "which puts back what the remote lacks. If that is not enough, add --accept-loss."
    )


def warn(message: str) -> None:
    """Log a warning. With no handler set up, logging prints it on standard error."""
    logging.getLogger("ruflo_flywheel.remote").warning("%s", visible(message))


class Numbered:
    """A folder of objects that are named by number, and are never changed or deleted."""

    def __init__(self, bucket: Bucket, url: str, folder: str) -> None:
        self._bucket, self._url, self._folder = bucket, url, folder

    def get(self, number: int, max_bytes: int = MAX_OBJECT_BYTES) -> bytes | None:
        """Return an object's bytes, or None if there is none."""
        return self._bucket.get(self._name(number), max_bytes)

    def after(self, number: int) -> list[int]:
        """List the numbers above this one that are taken, in order."""
        names = self._bucket.names(self._folder, f"{number:0{_DIGITS}}")
        return sorted(int(name) for name in names if re.fullmatch(f"[0-9]{{{_DIGITS}}}", name))

    def create(self, number: int, data: bytes) -> bytes:
        """Write an object unless there is one, and return the bytes that it now has.

        Only reading can tell who won: a refusal may answer our own request, sent twice, and a
        request that failed may have been carried out.
        """
        failure = None
        for attempt in range(_CREATE_TRIES):
            try:
                if self._bucket.create(self._name(number), data):
                    return data
            except StorageFailed as error:
                if failure:
                    raise
                failure = error
            if (found := self.get(number)) is not None:
                return found
            time.sleep(_CONFLICT_WAIT_S * attempt)  # S3 may refuse both of two racing writers.
        raise StorageFailed(
            "remote_failed",
            f"{self.place(number)} can be neither written nor read. Repeating the command is safe.",
        )

    def take(self, number: int) -> bool:
        """Say whether a number was free, and is now surely the caller's alone."""
        return self._bucket.create(self._name(number), b"taken\n")

    def close(self, end: int = 0) -> None:
        """Stop every writer of a log, with an object past its last one and past `end`."""
        end = max([end, *self.after(0)])
        while self.get(end) != CLOSED:
            end += 1
            self.create(end, CLOSED)

    def place(self, number: int) -> str:
        """Return an object's URL."""
        return f"{self._url}/{self._name(number)}"

    def damaged(self, number: int, problem: str, remedy: str = "") -> StoreDamaged:
        """Return the error for an object that is missing or wrong."""
        remedy = remedy or repair_the_remote()
        return StoreDamaged("remote_damaged", self.place(number), 0, problem, remedy)

    def _name(self, number: int) -> str:
        return f"{self._folder}/{number:0{_DIGITS}}"


class Objects:
    """Everything under one URL."""

    def __init__(self, bucket: Bucket, url: str) -> None:
        self.bucket, self.url = bucket, url
        self.generations = Numbered(bucket, url, "generations")
        self.publications = Numbered(bucket, url, "published")

    def log(self, generation: int) -> Numbered:
        """Return a generation's transactions, by their own numbers."""
        return Numbered(self.bucket, self.url, f"log/{generation}")

    def packs(self, generation: int) -> Numbered:
        """Return a generation's packs. Each is named for its last transaction."""
        return Numbered(self.bucket, self.url, f"packs/{generation}")

    def beyond(self, generation: int, number: int) -> tuple[list[int], set[int]]:
        """List a log's numbers above this one, and the later logs there are."""
        names = self.bucket.names("log", f"{generation}/{number:0{_DIGITS}}")
        matches = (re.fullmatch(f"([0-9]{{1,{_DIGITS}}})/([0-9]{{{_DIGITS}}})", n) for n in names)
        found = sorted((int(match[1]), int(match[2])) for match in matches if match)
        later = {g for g, _ in found if g > generation}
        if generation > 1:  # A later one may sort first, as 10 does before 9.
            claimed = {generation + 1, *self.generations.after(generation)}
            later |= {g for g in claimed if str(g) < str(generation) and self.log(g).after(0)}
        return [n for g, n in found if g == generation], later

    def all_generations(self) -> list[int]:
        """List the first generation, and each that a repair has claimed, in order."""
        return [0, *self.generations.after(0)]

    def generations_below(self, end: int) -> list[int]:
        """List the generations before one."""
        return [number for number in self.all_generations() if number < end]

    def require_create_only(self) -> None:
        """Prove that the server refuses to create an object twice, or raise BadInput."""
        self.bucket.create(_PROBE, b"first\n")
        refused = not self.bucket.create(_PROBE, b"second\n")
        if not refused or self.bucket.get(_PROBE, MAX_OBJECT_BYTES) != b"first\n":
            raise BadInput(
                "unsafe_remote",
                f"{self.url} let an object be created twice, so two writers could both commit "
                "there. Use a service, or a release of it, that honours `If-None-Match: *`.",
            )


def pack_of(number: int) -> int:
    """Return the number of the pack that holds a transaction."""
    return math.ceil(number / PACK_TRANSACTIONS) * PACK_TRANSACTIONS
