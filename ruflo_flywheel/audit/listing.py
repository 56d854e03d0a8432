"""A journal line by line, damage and all."""

from collections.abc import Iterator
from pathlib import Path

import msgspec

from ..common.types import Strict
from ..common.values import JsonObject
from ..core.records import Malformed, decode_line
from ..storage.disk import Disk
from ..storage.durable import reporting
from ..storage.journal import read_lines

_OBJECT = msgspec.json.Decoder(JsonObject)


class JournalLine(Strict, frozen=True):
    """A record, or the `problem` with bytes that are none. `transaction` is the last begun."""

    offset: int
    transaction: int
    kind: str | None
    record: JsonObject | None
    problem: str | None = None


def list_lines(disk: Disk, path: Path) -> Iterator[JournalLine]:
    """List a journal's lines, checking only their checksums, so as to read past any damage."""
    offset, number, kind = 0, 0, None
    with reporting(path, writing=False):
        for line in read_lines(disk, path, 0):
            try:
                record = decode_line(line, _OBJECT)
            except Malformed as error:
                yield JournalLine(offset, number, None, None, error.problem)
            else:
                if isinstance(record.get("number"), int) and record["number"] != number:
                    number, kind = record["number"], None
                if isinstance(request := record.get("request"), dict):
                    kind = str(request.get("kind"))
                yield JournalLine(offset, number, kind, record)
            offset += len(line)
