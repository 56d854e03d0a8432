"""Routing ruflo's entry in a project's `.mcp.json` through `ruflo-flywheel exec`, and back.

A team shares that file, so the entry names our command and no path.
"""

import copy
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path

from .. import limits
from ..common.values import Json, JsonObject, check_value, decode_text, parse_json
from ..errors import BadInput
from ..storage.disk import Disk
from ..storage.durable import replace_file
from ..suggestions import PROGRAM

_EXEC = ["exec", "--"]
# A word that starts ruflo: a package as npx takes it, an installed command, or its script.
_RUFLO = re.compile(
    r"(.*[/\\])?(ruflo|claude-flow|claude-flow-mcp|@claude-flow[/\\]cli)"
    r"(@[^/\\]*|\.cmd|[/\\]bin[/\\][\w-]+\.js)?"
)
# A word that may come before that: a program that starts another, or its option.
_LAUNCHER = re.compile(
    rf"(.*[/\\])?(npx|npm|pnpm|yarn|bunx|node|cmd|{PROGRAM})(\.cmd|\.exe)?|exec|dlx|/c|-.*"
)
_FETCHER = re.compile(r"(.*[/\\])?(npx|npm|pnpm|yarn|bunx)(\.cmd|\.exe)?")


class McpConfig:
    """A project's `.mcp.json` as it was read. A project without one has no entries."""

    def __init__(self, disk: Disk, root: Path) -> None:
        # Path.resolve would raise RuntimeError at a loop of links.
        self._disk, self.path = disk, Path(os.path.realpath(root / ".mcp.json"))
        self._info = disk.info(self.path)
        self.data = disk.read(self.path, 0, limits.INPUT_BYTES + 1) if self._info else b"{}"
        self._document = _parse(self.data, self.path)
        try:
            self._encode(self._document)
        except UnicodeEncodeError:
            reason = f"{self.path} has a \\u escape that is half a character. Correct it."
            raise BadInput("invalid_text", reason) from None

    def unrouted(self) -> list[str]:
        """Name the entries that start ruflo without the hook."""
        return [name for name, entry in _ruflo_entries(self._document) if not _is_routed(entry)]

    def routed(self) -> list[str]:
        """Name the entries that start ruflo through us."""
        return [name for name, entry in _ruflo_entries(self._document) if _is_routed(entry)]

    def ruflos(self) -> Iterator[tuple[str, bool]]:
        """Yield the word that names ruflo in each entry, and whether a launcher fetches it."""
        for _, entry in _ruflo_entries(self._document):
            words = _command_line(entry)
            word = next(filter(_RUFLO.fullmatch, words))
            yield word, any(map(_FETCHER.fullmatch, words[: words.index(word)]))

    def route(self) -> None:
        """Put `ruflo-flywheel exec --` before the command of each entry that lacks it."""
        document = copy.deepcopy(self._document)
        for _, entry in _ruflo_entries(document):
            if not _is_routed(entry):
                words = [*_EXEC, entry["command"], *entry.get("args", [])]
                entry.update(command=PROGRAM, args=words)
        self._write(self._encode(document))

    def unroute(self, original: bytes | None) -> None:
        """Undo `route`. If nothing else has changed since, the `original` bytes come back."""
        document = copy.deepcopy(self._document)
        for _, entry in _ruflo_entries(document):
            if _is_routed(entry):
                command, *words = entry["args"][entry["args"].index("--") + 1 :]
                entry.update(command=command, args=words)
        if original is not None and _parse(original, self.path) == document:
            self._write(original)
        else:
            self._write(self._encode(document))

    def _encode(self, document: JsonObject) -> bytes:
        """Write the layout that `ruflo init` and Claude Code do, so that a diff stays small."""
        text = json.dumps(document, indent=2, ensure_ascii=False)
        return (text + "\n" if self.data.endswith(b"\n") else text).encode()

    def _write(self, data: bytes) -> None:
        if self._info:
            replace_file(self._disk, self.path, [data], self._info.access)


def _parse(data: bytes, path: Path) -> JsonObject:
    limits.enforce(len(data), limits.INPUT_BYTES, "bytes", str(path))
    document = parse_json(decode_text(data, str(path)), str(path))
    check_value(document, str(path), exact=True)  # Or it could not be written back as JSON.
    if not (isinstance(document, dict) and isinstance(document.get("mcpServers", {}), dict)):
        reason = f"{path} must be an object whose mcpServers is an object. Correct it."
        raise BadInput("invalid_json", reason)
    return document


def _ruflo_entries(document: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    for name, entry in document.get("mcpServers", {}).items():
        if _starts_ruflo(_command_line(entry)):
            yield name, entry


def _starts_ruflo(words: list[str]) -> bool:
    """Say whether a command starts ruflo's server. Another may be given a folder named ruflo."""
    if any(word == "mcp" or word.endswith(("-mcp", "mcp-server.js")) for word in words):
        return any(map(_RUFLO.fullmatch, words))
    # With no arguments, ruflo is an MCP server too.
    rest = [word for word in words if not _LAUNCHER.fullmatch(word)]
    return rest == words[-1:] and any(map(_RUFLO.fullmatch, rest))


def _command_line(entry: Json) -> list[str]:
    """Return an entry's command and arguments, or nothing if it is not started as a command."""
    if not (isinstance(entry, dict) and isinstance(entry.get("args", []), list)):
        return []
    words: list[Json] = [entry.get("command"), *entry.get("args", [])]
    return words if all(isinstance(word, str) for word in words) else []


def _is_routed(entry: JsonObject) -> bool:
    words = entry.get("args", [])
    return Path(entry["command"]).stem == PROGRAM and words[:1] == ["exec"] and "--" in words[:-1]
