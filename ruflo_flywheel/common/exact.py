"""A policy's exact text and ID. Unlike canonical JSON, they keep the order of keys, and 1.0."""

import json

import msgspec

from .canonical import canonical, digest_id
from .values import Json, JsonObject

_encode = json.JSONEncoder(ensure_ascii=False, allow_nan=False, separators=(",", ":")).encode


def exact_json(value: Json) -> str:
    """Write a value with no white space, its keys in order, and each float as `repr` does."""
    return _encode(value)


def exact_id(value: Json) -> str:
    """Return the ID of a value's exact text."""
    return digest_id(exact_json(value).encode())


def as_served(params: JsonObject, rules_version: int) -> JsonObject:
    """Return what an epoch's `params` are served as. Rules 1 serve their canonical form."""
    if rules_version > 1:
        return params
    served: JsonObject = msgspec.json.decode(canonical(params))
    return served
