"""The commands that messages suggest, and the one place where they become command lines.

A message says only what to do: `Command("recover")`. Whoever took the call says how its store was
chosen, so the line acts on that store however deep in the product the message was made.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import NamedTuple

PROGRAM = "ruflo-flywheel"
FOR_RUFLO = {"import-ruflo", "adopt-ruflo", "exec"}  # These act only on the unnamed policy.
_READERS = {"audit", "diff", "head", "history", "journal", "receipts", "replay", "show", "status"}


class _Choice(NamedTuple):
    project_root: str | os.PathLike[str] | None = None
    name: str | None = None
    is_typed: bool = False  # The root is as on the command line, where it may have been left out.
    journal: str | os.PathLike[str] | None = None  # A bare one.


_NO_CHOICE = _Choice()
_choice = ContextVar("choice", default=_NO_CHOICE)


class Command:
    """A command to suggest. As text, it is a line for a shell that acts on the chosen store.

    Each `{}` in `words` stands for one of `values`, which is quoted. A command that is to be run
    `elsewhere`, such as in another copy of the store, takes the policy's name but not the root.
    """

    def __init__(self, words: str, *values: object, elsewhere: bool = False) -> None:
        self.words, self.values, self.elsewhere = words, values, elsewhere

    def __str__(self) -> str:
        import shlex

        root, name, is_typed, journal = _choice.get()
        verb = self.words.split()[0]
        line = f"{PROGRAM} {self.words.format(*(shlex.quote(str(v)) for v in self.values))}"
        if verb == "keygen":  # It acts on no store.
            return line
        if journal and verb in _READERS:
            return f"{line} --journal {shlex.quote(os.fspath(journal))}"
        if journal:  # Whoever has the store runs it, and the journal does not say where that is.
            return line
        if root and not self.elsewhere and (is_typed or not _is_here(root)):
            line += f" --project-root {shlex.quote(os.fspath(root))}"
        if name and verb not in FOR_RUFLO:
            line += f" --name {shlex.quote(name)}"
        return line


def store_options(project_root: str | None, name: str | None) -> AbstractContextManager[None]:
    """Give every command in the block the `--project-root` and `--name` that a user typed."""
    return _choosing(_Choice(project_root, name, is_typed=True))


def about_store(
    root: str | os.PathLike[str], name: str | None, journal: str | os.PathLike[str] | None = None
) -> AbstractContextManager[None]:
    """Have every command in the block act on this store. A root that a user typed stays so."""
    outer = _choice.get()
    choice = outer if outer.is_typed else _Choice(root)
    return _choosing(choice._replace(name=name, journal=journal))


@contextmanager
def _choosing(choice: _Choice) -> Iterator[None]:
    token = _choice.set(choice)
    try:
        yield
    finally:
        _choice.reset(token)


def _is_here(folder: str | os.PathLike[str]) -> bool:
    try:
        return os.path.samefile(folder, os.curdir)
    except OSError:
        return False
