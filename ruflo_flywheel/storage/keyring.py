"""Private key files, and where the ledger's are kept."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..common.ed25519 import KEY_PREFIX, SigningKey, public_pem
from ..common.values import decode_text
from ..errors import BadInput
from ..inputs.key_sources import KeySource, is_pipe, key_path, read_signing_key
from ..inputs.key_text import parse_signing_key
from ..suggestions import Command
from .access import SECRET, public_in
from .disk import Disk
from .durable import ensure_folder, replace_file, sync_name

LEDGER_KEY_VARIABLE = "RUFLO_FLYWHEEL_LEDGER_KEY"
MAX_KEY_BYTES = 2**16
_UNREADABLE = (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError)
_SIGNERS = "signers"  # The folder of the keys that new stores made. No ledger key is among them.


def public_path(path: Path) -> Path:
    """Return where the public half of the key in `path` is kept."""
    return path.with_name(path.name + ".pub")


def write_key_pair(disk: Disk, path: Path, key: SigningKey) -> None:
    """Write a key and its public half durably, the secret last and where git will not take it."""
    from .gitignore import ignore_key

    ensure_folder(disk, path.parent)
    ignore_key(disk, path)
    public = public_pem(key.key_id).encode()
    replace_file(disk, public_path(path), [public], public_in(disk, path.parent))
    replace_file(disk, path, [key.to_pem()], SECRET)


def generate_key() -> SigningKey:
    """Make a new key from the operating system's randomness."""
    return SigningKey.from_seed(os.urandom(32))


class KeyFile:
    """A key in a file. The file is read every time, so taking it away stops an open handle too."""

    def __init__(self, disk: Disk, path: Path) -> None:
        self._disk, self.path = disk, path

    def __str__(self) -> str:
        return str(self.path)

    def exists(self) -> bool:
        """Say whether there is a key here to read."""
        return self._disk.info(self.path) is not None

    def read(self) -> SigningKey:
        """Read the key, or raise BadInput or OSError."""
        text = decode_text(self._disk.read(self.path, 0, MAX_KEY_BYTES), str(self.path))
        return parse_signing_key(text, str(self.path))

    def keep(self, key: SigningKey) -> None:
        """Make sure that the key is here for good, so that a record may name it."""
        if self.exists():
            with suppress(PermissionError):
                sync_name(self._disk, self.path)
        else:
            write_key_pair(self._disk, self.path, key)


class SuppliedKey:
    """A key given as text or through a pipe. It is read once, and never written anywhere."""

    path = None

    def __init__(self, source: KeySource, called: str) -> None:
        self._source, self._called = source, called
        self._key: SigningKey | None = None

    def __str__(self) -> str:
        return self._called

    def exists(self) -> bool:
        """Say whether there is a key here to read."""
        return True

    def read(self) -> SigningKey:
        """Read the key, or raise BadInput."""
        if self._key is None:
            self._key = read_signing_key(self._source, f"The value of {self._called}")
        return self._key

    def keep(self, key: SigningKey) -> None:
        """Do nothing: whoever supplied the key keeps it."""


KeyPlace = KeyFile | SuppliedKey


class Keyring:
    """Finds the ledger key when, and only when, a head must be signed."""

    def __init__(self, disk: Disk, given: KeySource | None) -> None:
        self._disk = disk
        source = given or os.environ.get(LEDGER_KEY_VARIABLE)
        called = "--ledger-key" if given else LEDGER_KEY_VARIABLE
        self.named = self.place_of(source, called) if source else None
        self._rotated_to: dict[str, KeyPlace] = {}
        self._in_config_folder = lru_cache(maxsize=1)(self._config_file)

    def place_of(self, source: KeySource, called: str) -> KeyPlace:
        """Tell a file from a pipe or a key's text. `called` names the last two in messages."""
        path = key_path(source)
        if path is None or is_pipe(path):
            return SuppliedKey(source, called)
        return KeyFile(self._disk, Path(path).absolute())

    def expected_place(self, key_id: str) -> KeyPlace:
        """Return where a key is looked for first."""
        return self._rotated_to.get(key_id) or self.named or self._in_config_folder(key_id)

    def note_rotation(self, key_id: str, place: KeyPlace) -> None:
        """Remember where this handle's own rotation put a key."""
        self._rotated_to[key_id] = place

    def find(self, key_id: str) -> SigningKey:
        """Return the key with this ID, or raise BadInput."""
        place = self.expected_place(key_id)
        found = _look(place, key_id)
        if isinstance(found, SigningKey):
            return found
        way_out = (
            "If someone has rotated the key, ask them for the new one. Only if it is lost, run "
            f"`{Command('keys rotate --old-key-lost')}` (on a damaged store: "
            f"`{Command('repair --accept-loss --old-key-lost')}`). Followers then refuse every "
            "new epoch until they have the new pin."
        )
        with suppress(BadInput):  # There may be no config folder.
            usual = self._in_config_folder(key_id)
            if isinstance(key := _look(usual, key_id), SigningKey):
                if self._rotated_to:  # What this handle was opened with names a retired key.
                    return key
                way_out = f"It is in {usual}."
        raise BadInput(
            "no_ledger_key",
            f"This needs the ledger key {key_id}, but {place} {found}. Give the right key with "
            f"--ledger-key or {LEDGER_KEY_VARIABLE}. {way_out}",
        )

    def where_known(self, key_id: str) -> str | None:
        """Say where this user keeps a ledger key, or its public half, if they do."""
        for place in filter(None, [self.named, self._rotated_to.get(key_id)]):
            with suppress(BadInput):  # What is no key makes none known.
                if isinstance(_look(place, key_id), SigningKey):
                    return str(place)
        with suppress(BadInput, *_UNREADABLE):  # There may be no config folder to look in.
            path = default_path(key_id)
            if self._disk.info(path) or self._disk.info(public_path(path)):
                return "your config folder"
        return None

    def choose(self, place: KeyPlace | None) -> tuple[SigningKey, KeyPlace]:
        """Return the key in `place`, or a new one and where it is to go. Nothing is written."""
        if place and place.exists():
            return place.read(), place
        key = generate_key()
        return key, place or self._in_config_folder(key.key_id)

    def provide(self, place: KeyPlace | None) -> tuple[SigningKey, KeyPlace]:
        """Choose a key and keep it, so that no record can name one that a power cut might take."""
        key, place = self.choose(place)
        place.keep(key)
        return key, place

    def _config_file(self, key_id: str) -> KeyFile:
        return KeyFile(self._disk, default_path(key_id))


def _look(place: KeyPlace, key_id: str) -> SigningKey | str:
    """Return the key in a place if it is the one wanted, or else what is wrong."""
    try:
        key = place.read()
    except _UNREADABLE as error:
        return f"cannot be read ({error.strerror})"
    return key if key.key_id == key_id else f"holds another key, {key.key_id}"


def default_path(key_id: str, kind: str = "keys") -> Path:
    """Return the file for a key in the user's config folder, by default for a ledger key."""
    from platformdirs import user_config_path

    try:
        folder = user_config_path("ruflo-flywheel", appauthor=False)
    except RuntimeError:
        folder = Path()
    if not folder.is_absolute():
        raise BadInput(
            "no_ledger_key",
            "This user has no home folder, so there is no usual place for the ledger key. "
            f"Name one with --ledger-key or {LEDGER_KEY_VARIABLE}, or set HOME.",
        )
    return folder / kind / f"{key_id.removeprefix(KEY_PREFIX)}.pem"


def make_signer(disk: Disk) -> str:
    """Write a new signer's key for this user durably, and return its ID."""
    key = generate_key()
    KeyFile(disk, default_path(key.key_id, _SIGNERS)).keep(key)
    return key.key_id


def signer_file(disk: Disk, trusted_keys: Iterable[str]) -> KeyFile | None:
    """Return this user's file of one of these keys, if there is one."""
    with suppress(BadInput, PermissionError):  # There may be no config folder to look in.
        files = (KeyFile(disk, default_path(key_id, _SIGNERS)) for key_id in trusted_keys)
        return next((file for file in files if file.exists()), None)
    return None
