"""How two policies differ."""

import json
from collections.abc import Iterator
from typing import Literal

from ..common.types import Strict
from ..common.values import Json, Trail, spell


class Change(Strict, frozen=True):
    """One difference between two policies."""

    path: str
    change: Literal["added", "removed", "changed"]
    before: Json
    after: Json


def changes(before: Json, after: Json, trail: Trail = ()) -> Iterator[Change]:
    if isinstance(before, list) and isinstance(after, list):
        before, after = dict(enumerate(before)), dict(enumerate(after))
    elif not (isinstance(before, dict) and isinstance(after, dict)):
        if before != after or isinstance(before, bool) != isinstance(after, bool):
            yield Change(spell(trail), "changed", before, after)
        return
    for key in sorted(before.keys() | after.keys()):
        if key not in before:
            yield Change(spell((*trail, key)), "added", None, after[key])
        elif key not in after:
            yield Change(spell((*trail, key)), "removed", before[key], None)
        else:
            yield from changes(before[key], after[key], (*trail, key))


def describe(change: Change) -> str:
    before, after = (json.dumps(v, ensure_ascii=False) for v in (change.before, change.after))
    if change.change == "changed":
        return f"~ {change.path}: {before} -> {after}"
    return f"+ {change.path}: {after}" if change.change == "added" else f"- {change.path}: {before}"
