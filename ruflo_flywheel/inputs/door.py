"""The API's door: every public function's arguments are held against its annotations here.

So the code behind it sees only the types that it declares. A value of another type is a BadInput
that names the argument and never quotes it. A number of another library, such as numpy, becomes
Python's. Text that holds a private key is refused, except where bytes are taken too: such an
argument is a key or a receipt, and has a reader of its own.

Each annotation is compiled into a function once, when an argument for it is first given.
"""

import functools
import os
import sys
from collections import abc
from collections.abc import Callable
from types import FunctionType, NoneType, UnionType
from typing import Annotated, Any, Literal, NamedTuple, TypeVar, Union
from typing import get_args as arguments_of
from typing import get_origin as origin_of

from msgspec import Struct
from msgspec.structs import fields, replace

from ..common.types import Strict
from ..common.values import plain_scalar
from ..errors import BadInput
from ..redaction import holds_private_key
from .files import can_be_a_path, misplaced_key

F = TypeVar("F", bound=Callable[..., Any])
C = TypeVar("C", bound=type)

_PACKAGE = __name__.partition(".")[0]
# A confirmation that is not True is a refusal, and no error. The last two are taken by their shape.
_UNCHECKED = ("self", "cls", "confirmation", "scorer", "executor")


class _WrongType(Exception):
    """A value is not of the type that one rule takes."""


class _Rule(NamedTuple):
    """What an annotation takes, in words, and a function of a value and its name that admits it."""

    words: str
    admit: Callable[[Any, str], Any]


def checks_arguments(function: F) -> F:
    """Decorate a public function, so that it gets only arguments of the types that it declares."""
    code, annotations = function.__code__, function.__annotations__
    positional = code.co_varnames[: code.co_argcount]

    @functools.cache
    def rule_for(name: str) -> _Rule:
        return _rule(Any if name in _UNCHECKED else annotations.get(name, Any))

    @functools.wraps(function)
    def checked(*given: Any, **named: Any) -> Any:
        admitted = [_admit(rule_for(n), v, n) for n, v in zip(positional, given, strict=False)]
        named = {name: _admit(rule_for(name), value, name) for name, value in named.items()}
        return function(*admitted, *given[len(positional) :], **named)

    return checked  # type: ignore[return-value]


def checks_methods(kind: C) -> C:
    """Decorate a public class, so that each of its public methods checks its arguments."""
    for name, member in list(vars(kind).items()):
        if isinstance(member, classmethod) and not name.startswith("_"):
            setattr(kind, name, classmethod(checks_arguments(member.__func__)))
        elif isinstance(member, FunctionType) and (name == "__init__" or name[0] != "_"):
            setattr(kind, name, checks_arguments(member))
    return kind


def _admit(rule: _Rule, value: Any, name: str) -> Any:
    try:
        return rule.admit(value, name)
    except _WrongType:
        given = "None" if value is None else f"of type {type(value).__name__}"
        raise BadInput("invalid_argument", f"{name} must be {rule.words}, not {given}.") from None


def _rule(annotation: Any) -> _Rule:
    """Compile an annotation."""
    if isinstance(annotation, str):
        annotation = _resolve(annotation)
    kind, parts = origin_of(annotation) or annotation, arguments_of(annotation)
    if kind is Annotated:
        return _rule(parts[0])
    if kind in (Union, UnionType):
        return _one_of(parts)
    if kind is Literal:
        words = " or ".join(map(repr, parts))
        return _passing(words, lambda value: isinstance(value, str | int) and value in parts)
    if kind in (abc.Mapping, dict):
        return _mapping(*parts)
    if kind in (abc.Iterable, abc.Collection, abc.Sequence, list, tuple):
        return _list(parts[0] if kind is not tuple or parts[-1] is ... else Any)
    if kind in _SIMPLE:
        return _SIMPLE[kind]
    if not isinstance(kind, type) or getattr(kind, "_is_protocol", False):
        return _SIMPLE[Any]
    if issubclass(kind, Struct) and not issubclass(kind, Strict):
        return _options(kind)
    return _passing(f"a {kind.__name__}", lambda value: isinstance(value, kind))


def _resolve(text: str) -> Any:
    """Look up an annotation in quotes, such as "AuditOptions | None", among the public names."""
    package = sys.modules[_PACKAGE]
    names = [name.strip() for name in text.split("|")]
    kinds = tuple(None if name == "None" else getattr(package, name, Any) for name in names)
    return Union[kinds]  # noqa: UP007 - `|` cannot take a tuple


def _one_of(annotations: tuple[Any, ...]) -> _Rule:
    rules = [_rule(annotation) for annotation in annotations]
    if bytes in annotations:
        rules = [_CONTENT.get(rule, rule) for rule in rules]
    elif _SIMPLE[os.PathLike] in rules:
        rules = [_SIMPLE[os.PathLike] if rule is _SIMPLE[str] else rule for rule in rules]

    def admit(value: Any, name: str) -> Any:
        if value is None and NoneType in annotations:
            return None
        for rule in rules:
            try:
                return rule.admit(value, name)
            except _WrongType:
                continue
        raise _WrongType

    return _Rule(" or ".join(dict.fromkeys(rule.words for rule in rules)), admit)


def _list(item_annotation: Any) -> _Rule:
    item_rule = _rule(item_annotation)

    def admit(value: Any, name: str) -> Any:
        if item_annotation is Any:  # A data frame or rows, whose reader checks them as they come.
            return _text(value, name) if isinstance(value, str) else value
        if isinstance(value, str | bytes):  # It would be taken letter by letter.
            raise _WrongType
        try:
            items = iter(value)
        except TypeError:
            raise _WrongType from None
        return tuple(_admit(item_rule, item, f"Each of {name}") for item in items)

    return _Rule("given as a list, even if only one", admit)


def _mapping(key_annotation: Any = Any, value_annotation: Any = Any) -> _Rule:
    key_rule, value_rule = _rule(key_annotation), _rule(value_annotation)

    def admit(value: Any, name: str) -> Any:
        if not isinstance(value, abc.Mapping):
            raise _WrongType
        if value_annotation is Any:  # JSON, whose own reader names the member at fault.
            return value
        keys = [_admit(key_rule, key, f"Each key of {name}") for key in value]
        values = [_admit(value_rule, item, f"Each value of {name}") for item in value.values()]
        return dict(zip(keys, values, strict=True))

    return _Rule("a mapping", admit)


def _options(kind: type[Struct]) -> _Rule:
    """Make the rule for a struct that a caller fills in, such as EvaluationInput."""
    rules = {f.name: _rule(f.type) for f in fields(kind) if f.name not in _UNCHECKED}

    def admit(value: Any, _name: str) -> Any:
        if not isinstance(value, kind):
            raise _WrongType
        return replace(value, **{n: _admit(r, getattr(value, n), n) for n, r in rules.items()})

    return _Rule(f"an instance of {kind.__name__}", admit)


def _passing(words: str, test: Callable[[Any], bool]) -> _Rule:
    def admit(value: Any, _name: str) -> Any:
        if not test(value):
            raise _WrongType
        return value

    return _Rule(words, admit)


def _boolean(value: Any, _name: str) -> Any:
    value = plain_scalar(value)
    if value is None or (isinstance(value, int) and value in (0, 1)):
        return value
    raise _WrongType


def _number(value: Any, name: str) -> Any:
    value = plain_scalar(value)
    if isinstance(value, int) and abs(value) > sys.maxsize:
        raise BadInput("invalid_argument", f"{name} is too large.")
    if isinstance(value, int | float):
        return value
    raise _WrongType


def _integer(value: Any, name: str) -> Any:
    number = _number(value, name)
    if isinstance(number, float) and not number.is_integer():
        raise _WrongType
    return _number(int(number), name) if isinstance(number, float) else number


def _bytes(value: Any, _name: str) -> bytes:
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value)
    raise _WrongType


def _as_text(value: Any) -> str:
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, os.PathLike) and isinstance(text := value.__fspath__(), str):
        return text
    raise _WrongType


def _text(value: Any, name: str) -> str:
    text = _as_text(value)
    if holds_private_key(text):
        raise misplaced_key(name)
    return text


def _content(value: Any, _name: str) -> str:
    return _as_text(value)


def _path(value: Any, name: str) -> Any:
    if not can_be_a_path(_text(value, name)):
        raise BadInput("unreadable_file", f"{name} has a character that no path can have.")
    return value


_SIMPLE: dict[Any, _Rule] = {
    Any: _Rule("anything", lambda value, _name: value),
    NoneType: _passing("None", lambda value: value is None),
    bool: _Rule("True or False", _boolean),
    int: _Rule("a whole number", _integer),
    float: _Rule("a number", _number),
    str: _Rule("text", _text),
    bytes: _Rule("bytes", _bytes),
    os.PathLike: _Rule("a path", _path),
    abc.Callable: _passing("a function", callable),
}
_CONTENT = {_SIMPLE[str]: _Rule("text", _content), _SIMPLE[os.PathLike]: _Rule("a path", _content)}
