"""What Inspect's samples mean, in a log or in a frame: their grades, costs and failures."""

import math
from collections.abc import Mapping

from ....common.values import Json, JsonObject
from ....errors import BadInput
from ...columns import Unusable

_GRADES = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_ANSWERS = {"yes": 1.0, "true": 1.0, "no": 0.0, "false": 0.0}
MEAN = ["mean"]
_REMOVED = "Key removed from summary (> 1k)"
_SHORTENED = Unusable(
    "invalid_row",
    "was cut short in Inspect's summary of the sample. Give the log as JSON, which "
    "`inspect log convert --to json` writes.",
)
COSTS = ("latency_ms", "total_time", "working_time", "total_tokens", "cost")


def not_reduced(place: str, reducer: Json) -> BadInput:
    """Return the error for a task whose epochs should have one reduced score, and have none."""
    return BadInput(
        "invalid_file",
        f"{place}: the run's reducer is {reducer!r:.60}, but what it makes of all of this task's "
        "epochs is not here. Give the log of a run in which every epoch was scored.",
    )


def unless_shortened(value: Json) -> Json:
    """Mark a value of which a summary keeps nothing, or only the start."""
    is_shortened = isinstance(value, str) and (value == _REMOVED or value.endswith("..."))
    return _SHORTENED if is_shortened else value


def named_scores(scorer: str, value: Json) -> JsonObject:
    """Return a scorer's one score, or each of its several, by name."""
    if isinstance(value, dict):
        return {f"{scorer}.{key}": _graded(member) for key, member in value.items()}
    return {scorer: _graded(value)}


def _graded(value: Json) -> Json:
    """Map a grade to a number as Inspect does. What Inspect would count as 0 is left to refuse."""
    if not isinstance(value, str):
        return value
    return _GRADES[value] if value in _GRADES else _ANSWERS.get(value.lower(), value)


def failure_of(error: Json, scores: Mapping[str, Json]) -> str | None:
    """Say why a sample has no usable score, if it has none."""
    if error:
        message = error.get("message") if isinstance(error, dict) else error
        return f"ended in an error ({message!r:.200})"
    if all(s is None or (isinstance(s, float) and math.isnan(s)) for s in scores.values()):
        return "was not scored"
    return None


def incomplete(source: str, problem: str) -> BadInput:
    """Return the error for a run that may lack tasks."""
    reason = f"{source} {problem}, so tasks could be missing. Finish the run, or run it again."
    return BadInput("invalid_file", reason)
