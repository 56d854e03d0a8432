"""Checking the arguments that a program passes."""

import os
from collections.abc import Iterable
from typing import TypeVar

from ..errors import BadInput

T = TypeVar("T")


def listed(values: Iterable[T], what: str) -> tuple[T, ...]:
    """A lone string is iterable too, and would be taken letter by letter."""
    if isinstance(values, str | bytes | os.PathLike):
        raise BadInput("invalid_argument", f"Give {what} as a list, even if only one.")
    return tuple(values)
