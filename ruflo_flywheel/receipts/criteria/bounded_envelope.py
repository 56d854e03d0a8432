"""The envelope's check under rules 3, which always ends, and takes decimals as they are written.

It is jsonschema's, but for the keywords here. Its work is counted in steps and in depth, so that
every machine gives up at the same point.
"""

from collections.abc import Callable, Hashable, Iterator
from typing import Any

from ...common.values import Json, JsonObject
from .envelope import dialect_of, violation_text
from .patterns import Pattern, UnboundedPattern

MOST_STEPS = 250_000
MOST_PATTERN_STEPS = 2_000_000
MOST_DEPTH = 150  # Met before the end of Python's stack, which depends on the caller.
CANNOT_BE_APPLIED = "the envelope cannot be applied to it"
_CHARACTERS_IN_A_STEP = 1_000

_Keyword = Callable[[Any, Json, Json, JsonObject], Iterator[Any] | None]


class _TooCostly(Exception):
    """Says which limit a check met."""


def envelope_violation(envelope: JsonObject | None, policy: JsonObject) -> str | None:
    """Say where a policy leaves the envelope, or return None if it is inside."""
    if envelope is None:
        return None
    from jsonschema import validators
    from jsonschema.exceptions import best_match
    from referencing import Registry

    try:
        dialect = dialect_of(envelope)
        bounded = validators.extend(dialect, _Keywords(dialect.VALIDATORS).all())  # type: ignore[no-untyped-call]
        schema = _in_one_draft(envelope, dialect)
        if {"unevaluatedProperties", "patternProperties"} <= set(_names(schema)):
            # The library would match these patterns itself.
            raise _TooCostly("it has both unevaluatedProperties and patternProperties")
        error = best_match(bounded(schema, registry=Registry()).iter_errors(policy))
    except _TooCostly as limit:
        return f"{CANNOT_BE_APPLIED}, since {limit}"
    except Exception as failure:  # A check that cannot finish has not passed.
        return f"{CANNOT_BE_APPLIED} ({type(failure).__name__})"
    return None if error is None else violation_text(error)


def _in_one_draft(schema: Json, dialect: Any) -> Json:
    """Leave out each `$schema`, at which the library would bring its own validator back."""
    if isinstance(schema, list):
        return [_in_one_draft(part, dialect) for part in schema]
    if not isinstance(schema, dict):
        return schema
    if isinstance(schema.get("$schema"), str):
        if dialect_of(schema) is not dialect:
            raise _TooCostly("a part of it names another draft")
        schema = {key: part for key, part in schema.items() if key != "$schema"}
    return {
        key: part if _is_data(key, part) else _in_one_draft(part, dialect)
        for key, part in schema.items()
    }


def _is_data(key: str, value: Json) -> bool:
    """Say whether a member holds values of a policy, which may have a `$schema` of their own."""
    return key == "const" or (key in ("enum", "examples") and isinstance(value, list))


def _names(value: Json) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _names(member)


class _Keywords:
    """The keywords of one check, which share its steps."""

    def __init__(self, theirs: dict[str, _Keyword]) -> None:
        self._theirs = theirs
        self._steps = self._pattern_steps = self._depth = 0
        self._patterns: dict[str, Pattern] = {}

    def all(self) -> dict[str, _Keyword]:
        """Return each keyword of the draft, by name."""
        ours: dict[str, _Keyword] = {
            "pattern": self._pattern,
            "patternProperties": self._pattern_properties,
            "additionalProperties": self._additional_properties,
            "multipleOf": self._multiple_of,
            "uniqueItems": self._unique_items,
        }
        return {name: self._counted(ours.get(name, one)) for name, one in self._theirs.items()}

    def _spend(self, steps: int) -> None:
        self._steps += steps
        if self._steps > MOST_STEPS:
            raise _TooCostly(f"that takes over {MOST_STEPS:,} steps")

    def _counted(self, keyword: _Keyword) -> _Keyword:
        def counted(
            validator: Any, value: Json, instance: Json, schema: JsonObject
        ) -> Iterator[Any]:
            self._spend(1 + (len(value) // 20 if isinstance(value, list | dict) else 0))
            if (depth := self._depth) >= MOST_DEPTH:
                raise _TooCostly(f"that takes over {MOST_DEPTH} keywords, one inside another")
            self._depth = depth + 1
            for error in keyword(validator, value, instance, schema) or ():
                self._spend(1 + len(error.message) // _CHARACTERS_IN_A_STEP)
                self._depth = depth  # The caller may ask for no more errors.
                yield error
                self._depth = depth + 1
            self._depth = depth

        return counted

    def _spend_on_patterns(self, steps: int) -> None:
        self._pattern_steps += steps
        if self._pattern_steps > MOST_PATTERN_STEPS:
            raise _TooCostly(f"its patterns take over {MOST_PATTERN_STEPS:,} steps")

    def _matches(self, pattern: str, text: str) -> bool:
        if pattern not in self._patterns:
            try:
                self._patterns[pattern] = Pattern(pattern, self._spend_on_patterns)
            except UnboundedPattern as part:
                raise _TooCostly(f"the pattern {pattern!r:.80} has {part}") from None
        return self._patterns[pattern].is_in(text)

    def _matching_names(self, pattern: str, instance: Json) -> list[str]:
        names = instance if isinstance(instance, dict) else {}
        self._spend(len(names) // 4)
        return [name for name in names if self._matches(pattern, name)]

    def _pattern(self, _: Any, pattern: str, instance: Json, __: JsonObject) -> Iterator[Any]:
        if isinstance(instance, str) and not self._matches(pattern, instance):
            yield _error(f"{instance!r} does not match {pattern!r}")

    def _pattern_properties(
        self, validator: Any, schemas: JsonObject, instance: Json, _: JsonObject
    ) -> Iterator[Any]:
        for pattern, schema in schemas.items():
            for name in self._matching_names(pattern, instance):
                yield from validator.descend(instance[name], schema, path=name, schema_path=pattern)

    def _additional_properties(
        self, validator: Any, value: Json, instance: Json, schema: JsonObject
    ) -> Iterator[Any] | None:
        named = dict(schema.get("properties", {}))
        for pattern in schema.get("patternProperties", ()):
            named |= dict.fromkeys(self._matching_names(pattern, instance))
        theirs = self._theirs["additionalProperties"]
        return theirs(validator, value, instance, {"properties": named})

    def _multiple_of(
        self, validator: Any, step: Json, instance: Json, _: JsonObject
    ) -> Iterator[Any]:
        from fractions import Fraction

        if validator.is_type(instance, "number") and Fraction(str(instance)) % Fraction(str(step)):
            yield _error(f"{instance!r} is not a multiple of {step}")

    def _unique_items(self, _: Any, wanted: Json, instance: Json, __: JsonObject) -> Iterator[Any]:
        if wanted and isinstance(instance, list):
            self._spend(len(instance) // 10)
            if len(set(map(_hashable, instance))) < len(instance):
                yield _error(f"{instance!r} has non-unique elements")


def _hashable(value: Json) -> Hashable:
    """Return what is equal where JSON's values are: 1 is 1.0, but is not true."""
    if isinstance(value, dict):
        return frozenset((key, _hashable(member)) for key, member in value.items())
    if isinstance(value, list):
        return ("list", *map(_hashable, value))
    return ("boolean", value) if isinstance(value, bool) else value


def _error(message: str) -> Exception:
    from jsonschema import ValidationError

    return ValidationError(message)
