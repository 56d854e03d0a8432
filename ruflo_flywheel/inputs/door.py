"""The API's door: every public function's arguments are held against its annotations here.

So the code behind it sees only the types that it declares, within any bounds of `msgspec.Meta`.
An `Annotated` type ends with the words for what it takes. Any other value is a BadInput that names
the argument and never quotes it. A number of another library, such as numpy, becomes Python's.
"""

import functools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, Literal, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Struct, ValidationError
from msgspec.structs import fields, replace

from ..common.types import Strict
from ..common.values import plain_scalar
from ..errors import BadInput
from ..redaction import holds_private_key
from .arguments import require
from .files import can_be_a_path, misplaced_key

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

# A confirmation that is not True is a refusal, and no error. An executor is taken by its shape.
_UNCHECKED = ("confirmation", "executor")
_LISTS = (Iterable, Collection, Sequence, list, tuple)
_SCALARS = {bool: "True or False", int: "a whole number", float: "a number", str: "text"}
_WORDS: dict[Any, str] = {
    **_SCALARS,
    **dict.fromkeys(_LISTS, "given as a list, even if only one"),
    NoneType: "None",
    bytes: "bytes",
    os.PathLike: "a path",
    Mapping: "a mapping",
    Callable: "a function",
}
_fields = functools.cache(fields)


def checks_arguments(function: F) -> F:
    """Decorate a public function, so that it gets only arguments of the types that it declares."""
    positional = function.__code__.co_varnames[: function.__code__.co_argcount]

    def admit(name: str, value: Any) -> Any:
        return admitted(value, function.__annotations__.get(name, Any), name)

    @functools.wraps(function)
    def checked(*given: Any, **named: Any) -> Any:
        named = {name: admit(name, value) for name, value in named.items()}
        return function(*map(admit, positional, given), *given[len(positional) :], **named)

    return checked  # type: ignore[return-value]


def checks_methods(kind: C) -> C:
    """Decorate a public class, so that each of its public methods checks its arguments."""
    for name, member in list(vars(kind).items()):
        if isinstance(member, classmethod) and not name.startswith("_"):
            setattr(kind, name, classmethod(checks_arguments(member.__func__)))
        elif isinstance(member, FunctionType) and (name == "__init__" or name[0] != "_"):
            setattr(kind, name, checks_arguments(member))
    return kind


def admitted(given: Any, annotation: Any, name: str) -> Any:
    """Return an argument as the first type of its annotation that takes it, or raise BadInput."""
    choices = _choices(annotation)
    if Any in choices or name in _UNCHECKED or (given is None and NoneType in choices):
        return given
    value = _plain(given, choices, name)
    for choice, kind in choices.items():
        with suppress(ValidationError, UnicodeError):
            return _convert(value, choice, kind, name)
    reason = f"{name} must be {' or '.join(_words(*choice) for choice in choices.items())}"
    if not {Annotated, Literal} & {*choices.values()}:
        reason += ", not None" if given is None else f", not of type {type(given).__name__}"
    raise BadInput("invalid_argument", f"{reason}.")


@functools.cache
def _choices(annotation: Any) -> dict[Any, Any]:
    """Map each member of a union to its bare kind. Names in quotes are among the public ones."""
    if isinstance(annotation, str):
        package = sys.modules[__name__.partition(".")[0]]
        names = annotation.split(" | ")
        members = tuple(NoneType if n == "None" else getattr(package, n, Any) for n in names)
    else:
        is_union = get_origin(annotation) in (Union, UnionType)
        members = get_args(annotation) if is_union else (annotation,)
    return {member: get_origin(member) or member for member in members}


def _plain(given: Any, choices: dict[Any, Any], name: str) -> Any:
    """Return a scalar as Python's own. Refuse a huge number, a stray key or an impossible path."""
    value = os.fspath(given) if isinstance(given, os.PathLike) else plain_scalar(given)
    require(not isinstance(value, int) or abs(value) <= sys.maxsize, f"{name} is too large.")
    if not isinstance(value, str):
        return value
    if bytes not in choices:  # Or else it is a key or a receipt, and has a reader of its own.
        if holds_private_key(value):
            raise misplaced_key(name)
        if os.PathLike in choices.values() and not can_be_a_path(value):
            raise BadInput("unreadable_file", f"{name} has a character that no path can have.")
        if os.PathLike in choices.values() and value is not given:
            return given  # Path("-") is a file, and "-" is standard input.
    return str.__str__(value)


def _convert(value: Any, choice: Any, kind: Any, name: str) -> Any:
    """Convert a value to one type, or raise ValidationError."""
    parts = get_args(choice)
    if kind in (*_SCALARS, bytes, Annotated, Literal):
        is_small_float = isinstance(value, float) and abs(value) <= sys.maxsize
        may_be_whole = is_small_float and int in (kind, *parts)  # Such as 1e4.
        return msgspec.convert(value, choice, strict=not may_be_whole, builtin_types=[bytes])
    if kind in _LISTS and parts[0] is Any:
        return value  # A data frame or rows, whose reader checks them as they come.
    if kind in _LISTS:
        if isinstance(value, str | bytes) or not isinstance(value, Iterable):
            raise ValidationError  # Text would be taken letter by letter.
        return tuple(admitted(item, parts[0], f"Each of {name}") for item in value)
    if not isinstance(value, kind):
        raise ValidationError
    if kind is Mapping and parts[1] is not Any:  # JSON's own reader names the member at fault.
        keys = [admitted(key, parts[0], f"Each key of {name}") for key in value]
        items = [admitted(item, parts[1], f"Each value of {name}") for item in value.values()]
        return dict(zip(keys, items, strict=True))
    if isinstance(value, Struct) and not isinstance(value, Strict):  # Such as EvaluationInput.
        given = [f for f in _fields(kind) if getattr(value, f.name) is not f.default]
        members = {f.name: admitted(getattr(value, f.name), f.type, f.name) for f in given}
        return replace(value, **members)
    return value


def _words(choice: Any, kind: Any) -> str:
    if kind is Annotated:
        return str(get_args(choice)[-1])
    if kind is Literal:
        return " or ".join(map(repr, get_args(choice)))
    return _WORDS.get(kind, f"{'an' if kind.__name__[0] in 'AEIOU' else 'a'} {kind.__name__}")
