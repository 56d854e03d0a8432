"""Whether one set of criteria, or one envelope, may let a candidate pass that another refuses.

Where two cannot be compared, as with margins of 5% and 0.1, the newer counts as looser.
"""

import math
from collections.abc import Iterator

from ...common.values import Json
from .model import Criteria, Goal, Guardrail

STATISTICAL = {"false_promotion_rate", "goals", "guardrails", "min_tasks"}

_NOTES = {"title", "description", "$comment", "default", "examples", "deprecated"}
_UPPER_BOUNDS = {"maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties"}
_LOWER_BOUNDS = {"minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties"}
# Each of these only ever refuses more. Another keyword may change what the old ones mean.
_ONLY_REFUSING = _NOTES | _UPPER_BOUNDS | _LOWER_BOUNDS | {"type", "enum", "const", "pattern"}
_ONLY_REFUSING |= {"required", "multipleOf", "uniqueItems", "additionalProperties", "items"}
# Each of these evaluates every member, which leaves none for the other to refuse.
_DISARMS = {"additionalProperties": "unevaluatedProperties", "items": "unevaluatedItems"}


def looser_members(old: Criteria, new: Criteria) -> set[str]:
    """Name the members of the criteria that have become looser."""
    is_looser = {
        "false_promotion_rate": new.false_promotion_rate > old.false_promotion_rate,
        "goals": _goals_are_looser(old, new),
        "guardrails": bool(lost_guardrails(old, new)),
        "required_gates": not {*old.required_gates} <= {*new.required_gates},
        "min_tasks": new.min_tasks < old.min_tasks,
        "approvals": new.approvals < old.approvals,
        "expires_in_s": (new.expires_in_s or math.inf) > (old.expires_in_s or math.inf),
    }
    for name in Criteria.__struct_fields__:
        if name.startswith("allow_"):
            is_looser[name] = getattr(new, name) > getattr(old, name)
    return {name for name, looser in is_looser.items() if looser}


def lost_guardrails(old: Criteria, new: Criteria) -> tuple[Guardrail, ...]:
    """List the old guardrails for which no new one asks as much."""

    def is_kept(was: Guardrail, now: Guardrail) -> bool:
        keeps_slices = was.per is None or (
            now.per == was.per
            and (now.min_slice_size or 0) <= (was.min_slice_size or 0)
            and now.slices in (was.slices, "hold")
        )
        return keeps_slices and _asks_as_much(old, was, new, now)

    return tuple(a for a in old.guardrails if not any(is_kept(a, b) for b in new.guardrails))


def envelope_is_looser(old: Json, new: Json) -> bool:
    """Say whether a schema may admit what an older one refuses. None stands for no envelope."""
    if old == new or old in (None, True, {}) or new is False:
        return False
    return not isinstance(old, dict) or not isinstance(new, dict) or any(_slack(old, new))


def _goals_are_looser(old: Criteria, new: Criteria) -> bool:
    """A new goal is another way to pass, and a dropped one can no longer be shown worse."""
    kept = [[_asks_as_much(old, was, new, now) for now in new.goals] for was in old.goals]
    return not all(map(any, kept)) or not all(map(any, zip(*kept, strict=True)))


def _asks_as_much(
    old: Criteria, was: Goal | Guardrail, new: Criteria, now: Goal | Guardrail
) -> bool:
    if (was.metric, was.better, was.over) != (now.metric, now.better, now.over):
        return False
    # A narrower range assumes that a rare failure is smaller. With none stated, it reaches 0.
    ends, new_ends = (each.stated_range(was.metric) or [0] for each in (old, new))
    is_as_wide = min(new_ends) <= min(ends) and max(ends) <= max(new_ends)
    margins = zip(was.allowance, now.allowance, strict=True)
    return (is_as_wide or was.over is not None) and all(b <= a for a, b in margins)


def _slack(old: dict[str, Json], new: dict[str, Json]) -> Iterator[bool]:
    """Say of each keyword in either of two schemas whether it may have loosened the newer."""
    is_closed = bool({"additionalProperties", "unevaluatedProperties"} & old.keys())
    for keyword in (old.keys() | new.keys()) - _NOTES:
        was, now = old.get(keyword), new.get(keyword)
        if keyword == "properties" and isinstance(was or {}, dict) and isinstance(now, dict):
            was = was or {}
            yield is_closed and not now.keys() <= was.keys()
            yield from (name not in now or envelope_is_looser(was[name], now[name]) for name in was)
        elif keyword not in old:
            yield keyword not in _ONLY_REFUSING or _DISARMS.get(keyword) in old
        elif keyword in ("items", "additionalProperties"):
            yield envelope_is_looser(was, now)
        elif isinstance(was, int | float) and isinstance(now, int | float) and was != now:
            yield keyword not in (_UPPER_BOUNDS if now < was else _LOWER_BOUNDS)
        elif keyword in ("enum", "required") and isinstance(was, list) and isinstance(now, list):
            fewer, more = (now, was) if keyword == "enum" else (was, now)
            yield any(value not in more for value in fewer)
        else:
            yield was != now
