"""Reading YAML 1.2 by its core schema, in which `no` and a date are text and `1e-5` a number."""

import re
import warnings
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.constructor import SafeConstructor

from .. import limits
from ..common.values import Json
from ..errors import BadInput

_TAG = "tag:yaml.org,2002:"
# The library also takes YAML 1.1's 1_000 and 0b11 for numbers.
_OLDER_NUMBER = re.compile(r".*_|[-+]?0b|[-+]0[ox]")


class _CoreSchema(SafeConstructor):
    def construct_number(self, node: Any) -> Any:
        """Build a number, or the text of one that only YAML 1.1 has."""
        if _OLDER_NUMBER.match(node.value):
            return node.value
        return SafeConstructor.yaml_constructors[node.tag](self, node)


for _kind in ("timestamp", "value"):
    _CoreSchema.add_constructor(_TAG + _kind, SafeConstructor.construct_yaml_str)
for _kind in ("int", "float"):
    _CoreSchema.add_constructor(_TAG + _kind, _CoreSchema.construct_number)


def parse_yaml(text: str, source: str) -> Json:
    """Read one YAML document, or raise BadInput with the line at fault."""
    limits.enforce(len(text), limits.POLICY_BYTES, "bytes for a policy", source)
    yaml = YAML(typ="safe", pure=True)
    yaml.Constructor = _CoreSchema
    try:
        with warnings.catch_warnings(action="ignore"):
            document = yaml.load(text)
    except RecursionError:
        raise limits.exceeded(limits.NESTING_LEVELS, "levels of nesting", source) from None
    except Exception as error:  # For a bad tag or escape, the library raises almost any kind.
        mark = getattr(error, "problem_mark", None)
        place = f"{source}, line {mark.line + 1}" if mark else source
        problem = getattr(error, "problem", None) or str(error).partition("\n")[0]
        reason = f"{place}: not YAML ({problem:.200}). Correct the file there."
        raise BadInput("invalid_policy", reason) from None
    _limit_expansion(document, source)
    return document


def _limit_expansion(document: Json, source: str) -> None:
    """Count the policy as its aliases spell it out, since a few lines can stand for billions."""
    waiting, size = [document], 0
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict):
            waiting += [*value, *value.values()]
        elif isinstance(value, list | tuple):
            waiting += value
        size += len(value) + 1 if isinstance(value, str | dict | list | tuple) else 1
        limits.enforce(size, limits.POLICY_BYTES, "bytes for a policy", source)
