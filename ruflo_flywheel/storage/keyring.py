"""Private key files, and where the ledger's are kept."""

import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from ..common.keys import KEY_PREFIX, SigningKey, public_pem
from ..common.values import decode_text
from ..errors import BadInput
from .disk import Access, Disk
from .durable import ensure_folder, replace_file, sync_name

LEDGER_KEY_VARIABLE = "RUFLO_FLYWHEEL_LEDGER_KEY"
_MAX_KEY_BYTES = 2**16


def public_path(path: Path) -> Path:
    return path.with_name(path.name + ".pub")


def write_key_pair(disk: Disk, path: Path, key: SigningKey) -> None:
    ensure_folder(disk, path.parent)
    replace_file(disk, public_path(path), [public_pem(key.key_id).encode()], Access(0o644))
    replace_file(disk, path, [key.to_pem()], Access(0o600))


def generate_key() -> SigningKey:
    return SigningKey(os.urandom(32))


class Keyring:
    """Finds the ledger key when, and only when, a head must be signed."""

    def __init__(self, disk: Disk, named: str | os.PathLike[str] | None) -> None:
        self._disk, self._parse = disk, lru_cache(maxsize=1)(SigningKey.from_pem)
        named = named or os.environ.get(LEDGER_KEY_VARIABLE)
        self.named = Path(named).absolute() if named else None

    def find(self, key_id: str) -> SigningKey:
        path = self.named or default_path(key_id)
        try:
            key = self._read(path)
        except (FileNotFoundError, NotADirectoryError, IsADirectoryError, PermissionError) as error:
            problem = f"cannot be read ({error.strerror})"
        else:
            if key.key_id == key_id:
                return key
            problem = f"holds another key, {key.key_id}"
        raise BadInput(
            "no_ledger_key",
            f"This needs the ledger key {key_id}, but {path} {problem}. Name the right file with "
            f"--ledger-key or {LEDGER_KEY_VARIABLE}. If the key is lost, run "
            "`ruflo-flywheel keys rotate --old-key-lost` (on a damaged store: "
            "`ruflo-flywheel repair --accept-loss --old-key-lost`).",
        )

    def provide(self, path: Path | None) -> tuple[SigningKey, Path]:
        """The key in `path`, or a new one saved there or in the config folder.

        It is durable on return, so no record can name a key that a power cut might take.
        """
        if path and self._disk.info(path):
            key = self._read(path)
            with suppress(PermissionError):
                sync_name(self._disk, path)
            return key, path
        key = generate_key()
        path = path or default_path(key.key_id)
        write_key_pair(self._disk, path, key)
        return key, path

    def _read(self, path: Path) -> SigningKey:
        """The file is read every time, so taking it away stops even an open handle."""
        text = decode_text(self._disk.read(path, 0, _MAX_KEY_BYTES), str(path))
        return self._parse(text.encode(), str(path))


def default_path(key_id: str) -> Path:
    from platformdirs import user_config_path

    folder = user_config_path("ruflo-flywheel", appauthor=False)
    return folder / "keys" / f"{key_id.removeprefix(KEY_PREFIX)}.pem"
