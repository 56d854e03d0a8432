"""Match an envelope's patterns as `re.search` does, but in steps that can be counted.

`re` backtracks, and only a clock could stop it, which a rule must not consult. So `re` only parses
a pattern and tests single characters here. The search follows every position at once: a set of
positions is an integer whose bit n stands for the position n characters before the text's end.
"""

import re
from collections.abc import Callable
from functools import reduce
from importlib import import_module
from operator import or_
from typing import Any

_parser, _compiler = import_module("re._parser"), import_module("re._compiler")

_MOST_LEVELS = 50
_SINGLE = ("LITERAL", "NOT_LITERAL", "ANY", "IN", "AT")  # One character, or a place between two.
# Each step takes about as long as one of these.
_BITS_IN_A_STEP = 5_000
_SCANNED_IN_A_STEP = 100
_FOUND_IN_A_STEP = 10
_STEPS_TO_COMPILE = 100

# From the positions where a part of a pattern may end, to those where it can then start.
_Part = Callable[[int], int]


class UnboundedPattern(Exception):
    """Names what a pattern has that cannot be matched here, such as what needs backtracking."""


class Pattern:
    """A pattern that gives `spend` the steps of each piece of its work."""

    def __init__(self, pattern: str, spend: Callable[[int], None]) -> None:
        spend(len(pattern) * 5)
        self._spend, self._text, self._everywhere = spend, "", 1
        self._found: dict[int, int] = {}
        self._singles: dict[tuple[str, int], _Part] = {}
        if r"\z" in re.findall(r"\\.", pattern):
            raise UnboundedPattern(r"\z, which Python reads only from 3.14 on (\Z is the same)")
        parsed = _parser.parse(pattern)
        self._whole = self._sequence(parsed, parsed.state.flags, 0)

    def is_in(self, text: str) -> bool:
        """Say whether the pattern matches anywhere in a text."""
        self._text, self._everywhere, self._found = text, (2 << len(text)) - 1, {}
        return self._whole(self._everywhere) != 0

    def _sequence(self, nodes: Any, flags: int, level: int) -> _Part:
        if level > _MOST_LEVELS:
            raise UnboundedPattern(f"over {_MOST_LEVELS} levels")
        parts = [self._part(node, flags, level + 1) for node in reversed(nodes.data)]

        def starts(positions: int) -> int:
            self._spend((1 + len(parts)) * (1 + len(self._text) // _BITS_IN_A_STEP))
            for part in parts:
                positions = positions and part(positions)
            return positions

        return starts

    def _part(self, node: Any, flags: int, level: int) -> _Part:
        match str(node[0]), node[1]:
            case kind, _ if kind in _SINGLE:
                if (key := (repr(node), flags)) not in self._singles:
                    self._singles[key] = self._single(node, flags)
                return self._singles[key]
            case "SUBPATTERN", (_, added, removed, nodes):
                return self._sequence(nodes, _compiler._combine_flags(flags, added, removed), level)
            case "BRANCH", (_, choices):
                parts = [self._sequence(nodes, flags, level) for nodes in choices]
                return lambda ends: reduce(or_, (part(ends) for part in parts))
            case "MAX_REPEAT" | "MIN_REPEAT", (least, most, nodes):
                body = self._sequence(nodes, flags, level)
                if most == _parser.MAXREPEAT and nodes.getwidth() == (1, 1):
                    return self._repeat(body, least, 0, self._run(body))
                return self._repeat(body, least, most - least)
            case "FAILURE", _:
                return lambda _: 0
            case "ASSERT_NOT", (_, nodes) if not nodes.data:  # Later Pythons parse it as a FAILURE.
                return lambda _: 0
            case "ASSERT" | "ASSERT_NOT" as kind, (direction, nodes):
                body = self._sequence(nodes, flags, level)
                behind = nodes.getwidth()[0] if direction < 0 else 0
                holds = self._once(lambda: body(self._everywhere) >> behind)
                return lambda ends: ends & (holds() if kind == "ASSERT" else ~holds())
        raise UnboundedPattern("a reference to a group, an atomic group or a possessive repeat")

    def _single(self, node: Any, flags: int) -> _Part:
        members = node[1] if str(node[0]) == "IN" else ()
        spans = [min(span[1] - span[0], 2**16) for kind, span in members if str(kind) == "RANGE"]
        self._spend(_STEPS_TO_COMPILE + sum(spans) // 4)
        alone = _parser.SubPattern(_parser.State(), [node])
        compiled, width = _compiler.compile(alone, flags), alone.getwidth()[0]

        def find_ends() -> int:
            self._spend(2 + len(self._text) // _SCANNED_IN_A_STEP)
            digits = bytearray(b"0") * (len(self._text) + 1)
            # \B matches an empty text only from Python 3.14 on. Here it never does.
            is_excluded = not self._text and str(node[1]) == "AT_NON_BOUNDARY"
            for found in () if is_excluded else compiled.finditer(self._text):
                digits[found.end()] = 49  # "1"
            self._spend(digits.count(b"1") // _FOUND_IN_A_STEP)
            return int(digits, 2)

        found_ends = self._once(find_ends)
        return lambda ends: (ends & found_ends()) << width

    def _once(self, find: Callable[[], int]) -> Callable[[], int]:
        """Keep a set of positions for as long as the text is the same."""

        def kept() -> int:
            if id(find) not in self._found:
                self._spend(len(self._text) // _SCANNED_IN_A_STEP)  # Which bounds the memory.
                self._found[id(find)] = find()
            return self._found[id(find)]

        return kept

    def _run(self, character: _Part) -> _Part:
        """Repeat one character without limit. An addition's carry crosses a whole run of them."""
        found_ends = self._once(lambda: character(self._everywhere) >> 1)
        return lambda ends: ends | (((ends & found_ends()) + found_ends()) ^ found_ends())

    @staticmethod
    def _repeat(body: _Part, least: int, more: int, first: _Part = lambda ends: ends) -> _Part:
        def starts(ends: int) -> int:
            reached = new = first(ends)
            for _ in range(more):
                if not (new := body(new) & ~reached):
                    break
                reached |= new
            for _ in range(least):
                before, reached = reached, body(reached)
                if reached == before:
                    break
            return reached

        return starts
