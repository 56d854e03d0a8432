"""The reference of the Python API.

Annotations are read from the source, since Pythons differ in how they print a type. A field's
meaning is the comment on its line, or the string below it.
"""

import ast
import copy
import functools
import inspect
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Annotated, Literal, get_args, get_origin

import faultsuite
import ruflo_flywheel
from ruflo_flywheel import legacy

_PRIVATE_ARGUMENTS = {"self", "cls", "host"}
_PRIVATE_CLASSES = {"Bucket"}
# Of any other class, only the fields are public.
_WITH_PUBLIC_METHODS = {"Flywheel", "Follower", "Refusable", "Report", "Review", "Search"}
_LINE_WIDTH = 100

_INTRODUCTION = """\
Every public name, with its signature or its fields. [Python](python.md) explains what they have in
common: keys, refusals, errors and the names of types."""


def paragraphs() -> Iterator[str]:
    """Give the page, a paragraph at a time."""
    yield from ("# API", _INTRODUCTION)
    ours = _public(ruflo_flywheel)
    sections = {
        "The store": [ruflo_flywheel.Flywheel],
        "Functions": [each for each in ours if not inspect.isclass(each)],
        "Errors": [each for each in ours if inspect.isclass(each) and issubclass(each, Exception)],
    }
    placed = [each for members in sections.values() for each in members]
    sections["Types"] = [each for each in ours if each not in placed]
    sections["In `ruflo_flywheel.legacy`"] = _public(legacy)
    sections["In `faultsuite`"] = _public(faultsuite)
    everything = {each for members in sections.values() for each in members}
    for title, members in sections.items():
        yield f"## {title}"
        for member in members:
            yield f"### {member.__name__}"
            if inspect.isclass(member):
                yield from _class(member, everything)
            else:
                yield from _function(_definition(member), sys.modules[member.__module__])


def _public(package: ModuleType) -> list[type]:
    names = sorted({*package.__all__} - _PRIVATE_CLASSES)
    return [inspect.unwrap(getattr(package, name)) for name in names]


@functools.cache
def _source(module: str) -> tuple[list[str], ast.Module]:
    text = Path(inspect.getfile(sys.modules[module])).read_text(encoding="utf-8")
    return text.split("\n"), ast.parse(text)


def _definition(member: type) -> ast.ClassDef | ast.FunctionDef:
    _, tree = _source(member.__module__)
    return next(node for node in tree.body if getattr(node, "name", None) == member.__name__)


def _class(kind: type, public: set[type]) -> Iterator[str]:
    """Describe a class. What it inherits from a private class counts as its own."""
    yield _docstring(_definition(kind))
    parent = next((base for base in kind.__mro__[1:] if base in public), object)
    if parent is not object:
        yield f"It extends [`{parent.__name__}`](#{parent.__name__.lower()})."
    owners = [
        base
        for base in kind.__mro__
        if base not in parent.__mro__ and base.__module__.startswith(("ruflo_", "faultsuite"))
    ]
    yield "\n".join(line for owner in owners for line in _fields(owner))
    for owner in owners:
        for node in _definition(owner).body:
            if _is_public_method(node, owner) and not _is_property(node):
                yield f"#### {kind.__name__}.{node.name}"
                yield from _function(node, sys.modules[owner.__module__])


def _is_public_method(node: ast.stmt, owner: type) -> bool:
    is_method = isinstance(node, ast.FunctionDef) and not node.name.startswith("_")
    return is_method and owner.__name__ in _WITH_PUBLIC_METHODS


def _is_property(node: ast.FunctionDef) -> bool:
    return any(ast.unparse(each).endswith("property") for each in node.decorator_list)


def _fields(kind: type) -> Iterator[str]:
    """List a class's own fields and properties."""
    body, module = _definition(kind).body, sys.modules[kind.__module__]
    lines, _ = _source(kind.__module__)
    for node, below in zip(body, [*body[1:], None], strict=True):
        if isinstance(node, ast.AnnAssign) and not node.target.id.startswith("_"):
            declared = _declaration(node.target.id, node.annotation, node.value, module)
            comment = lines[node.end_lineno - 1].partition("  # ")[2]
            meaning = below.value.value if isinstance(below, ast.Expr) else comment
        elif _is_public_method(node, kind) and _is_property(node):
            declared = _declaration(node.name, node.returns, None, module)
            meaning = _docstring(node)
        else:
            continue
        yield " ".join([f"- `{declared}`{'.' if meaning else ''}", *meaning.split()])


def _function(node: ast.FunctionDef, module: ModuleType) -> Iterator[str]:
    given = node.args
    unset = [None] * (len(given.args) - len(given.defaults))

    def declared(arguments: list[ast.arg], defaults: list[ast.expr | None]) -> list[str]:
        return [
            _declaration(argument.arg, argument.annotation, default, module)
            for argument, default in zip(arguments, defaults, strict=True)
            if argument.arg not in _PRIVATE_ARGUMENTS
        ]

    parts = declared(given.args, unset + given.defaults)
    named = declared(given.kwonlyargs, given.kw_defaults)
    if given.vararg or named:
        parts.append(f"*{given.vararg.arg if given.vararg else ''}")
    parts += named + ([f"**{given.kwarg.arg}"] if given.kwarg else [])
    start, end = f"def {node.name}(", f") -> {_type(node.returns, module)}"
    signature = start + ", ".join(parts) + end
    if len(signature) > _LINE_WIDTH:
        signature = "\n".join([start, *(f"    {part}," for part in parts), end])
    if "classmethod" in map(ast.unparse, node.decorator_list):
        signature = f"@classmethod\n{signature}"
    yield from (f"```pyi\n{signature}\n```", _docstring(node))


def _docstring(node: ast.ClassDef | ast.FunctionDef) -> str:
    if text := ast.get_docstring(node):
        return text
    raise ValueError(f"{node.name} is public, so it needs a docstring.")


def _declaration(name: str, kind: ast.expr, default: ast.expr | None, module: ModuleType) -> str:
    return " = ".join(filter(None, [f"{name}: {_type(kind, module)}", _default(default, module)]))


def _default(node: ast.expr | None, module: ModuleType) -> str | None:
    """Give a default by its value, since a reader cannot look up our constants."""
    match node:
        case ast.Name() | ast.Attribute():
            return repr(functools.reduce(getattr, ast.unparse(node).split("."), module))
        case ast.Tuple(elts=[only]):
            return f"({_default(only, module)},)"
        case ast.Call(func=ast.Name("field"), keywords=keywords):
            factory = next((each.value for each in keywords if each.arg == "default_factory"), None)
            return factory and f"{ast.unparse(factory)}()"
    return node and ast.unparse(node)


def _type(annotation: ast.expr, module: ModuleType) -> str:
    return ast.unparse(_PlainType(module).visit(copy.deepcopy(annotation)))


def _expression(text: str) -> ast.expr:
    return ast.parse(text, mode="eval").body


class _PlainType(ast.NodeTransformer):
    """Drops the constraints of `Annotated` and the quotes around a name, and spells out choices."""

    def __init__(self, module: ModuleType) -> None:
        self._module = module

    def visit_Name(self, node: ast.Name) -> ast.AST:
        alias = getattr(self._module, node.id, None)
        if get_origin(alias) is Annotated:
            return ast.Name(get_args(alias)[0].__name__)
        if get_origin(alias) is Literal:
            return _expression(f"Literal{[*get_args(alias)]}")
        return node

    def visit_Subscript(self, node: ast.Subscript) -> ast.AST:
        match ast.unparse(node.value):
            case "Annotated":
                return self.visit(node.slice.elts[0])
            case "Literal":
                return node
        return self.generic_visit(node)

    def visit_Constant(self, node: ast.Constant) -> ast.AST:
        return _expression(node.value) if isinstance(node.value, str) else node
