"""The rules that the Node hook asks about, so that it holds none of its own."""

from ..common.canonical import content_id
from ..common.values import Json, JsonObject, check_value
from ..receipts.policy import encode_fractions


def is_baseline(baseline_ref: str, params: JsonObject, defaults: JsonObject) -> bool:
    """ruflo names its baseline by the floats that it ran, which is not the champion's ID."""
    return baseline_ref == content_id({**defaults, **params})


def signable(evidence: Json) -> Json:
    """ruflo's evaluator leaves floats in its evidence, and its own signer refuses them."""
    return encode_fractions(check_value(evidence, "The evidence"), "The evidence")
