"""A policy has two forms: signed, with fractions as strings, and served, with its types."""

import copy
import re
from contextlib import suppress
from typing import NamedTuple

import msgspec

from .. import limits
from ..common.canonical import MAX_INTEGER, content_id
from ..common.types import Count
from ..common.values import Json, JsonObject, Trail, check_value, map_leaves, parse_number, spell
from ..errors import BadInput, InvalidReceipt
from .decimals import DECIMAL_PATTERN, write_decimal
from .model import Payload, Synopsis

DECIMAL_PATHS = "policyDecimalPaths"
_ALL_NUMBERS_SCHEMA = "ruflo.retrieval-policy/"
_ROUNDING_TOLERANCE = 1e-9


class Policy(NamedTuple):
    policy_id: str
    signed: JsonObject
    params: JsonObject
    decimal_paths: list[list[str | int]]


def encode_policy(policy: Json, source: str) -> Policy:
    """Round a policy's numbers, so that what is scored, signed and served is the same."""
    check_size(policy, source)
    checked = check_value(policy, source)
    if not isinstance(checked, dict):
        raise BadInput("invalid_policy", f'{source} must be a JSON object, such as {{"k": 5}}.')
    paths: list[list[str | int]] = []
    path_bytes = 0

    def rounded(leaf: Json, trail: Trail) -> Json:
        nonlocal path_bytes
        if not isinstance(leaf, float):
            return leaf
        number = parse_number(write_decimal(leaf))
        if abs(number - leaf) > _ROUNDING_TOLERANCE * abs(leaf):
            raise BadInput(
                "imprecise_number",
                f"{source}: {spell(trail)} is {leaf!r}, but receipts keep 12 decimals, which "
                f"would make it {number!r}. Round it, scale it up, or give it as a string.",
            )
        if isinstance(number, float):
            paths.append(list(trail))
            # Long keys above many numbers make the paths far larger than the policy.
            path_bytes += sum(len(str(step)) + 1 for step in trail)
            limits.enforce(path_bytes, limits.INPUT_BYTES, "bytes of paths to fractions", source)
        return number

    params = map_leaves(checked, rounded, source)
    signed = encode_fractions(params, source)
    check_size(signed, source)
    return Policy(content_id(signed), signed, params, sorted(paths))


def check_size(policy: Json, source: str) -> None:
    """Far quicker than walking the policy, which is what names a value that cannot be encoded."""
    with suppress(TypeError, ValueError, OverflowError, RecursionError):
        size = len(msgspec.json.encode(policy))
        limits.enforce(size, limits.POLICY_BYTES, "bytes for a policy", source)


def encode_fractions(value: Json, source: str) -> Json:
    return map_leaves(
        value, lambda leaf, _: write_decimal(leaf) if isinstance(leaf, float) else leaf, source
    )


def served_params(payload: Payload | Synopsis) -> JsonObject:
    """The candidate with its numbers back. A string that was always a string stays one."""
    paths = payload.evidence.verification.get(DECIMAL_PATHS)
    if paths is None:
        return restore_numbers(payload.candidate_policy, payload.policy_schema_version)
    params = copy.deepcopy(payload.candidate_policy)
    try:
        for *parents, last in msgspec.convert(paths, list[list[str | Count]]):
            holder: Json = params
            for step in parents:
                holder = holder[step]
            if not _is_decimal(holder[last]):
                raise ValueError(last)
            holder[last] = parse_number(holder[last])
    except (msgspec.ValidationError, LookupError, TypeError, ValueError):
        raise InvalidReceipt(
            "invalid_field",
            f"payload.evidence.verification.{DECIMAL_PATHS}",
            "must list paths to decimal strings in the policy",
        ) from None
    return params


def restore_numbers(signed: JsonObject, schema_version: str) -> JsonObject:
    """With no list of paths, only a schema that holds nothing but numbers can be restored."""
    if not schema_version.startswith(_ALL_NUMBERS_SCHEMA):
        return signed
    params: JsonObject = map_leaves(
        signed, lambda leaf, _: parse_number(leaf) if _is_decimal(leaf) else leaf, "", float("inf")
    )
    return params


def _is_decimal(leaf: Json) -> bool:
    return (
        isinstance(leaf, str)
        and re.match(DECIMAL_PATTERN, leaf) is not None
        and abs(float(leaf)) <= MAX_INTEGER
    )


def names_policy(champion_ref: str | None, params: JsonObject) -> bool:
    """Older ruflo releases name a policy by its floats, and newer ones by its decimal strings."""
    return champion_ref in (content_id(params), content_id(encode_fractions(params, "The policy")))
