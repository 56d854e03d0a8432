"""An immutable map that is cheap to extend, so that `apply` stays pure at any length of history."""

from collections.abc import Mapping
from typing import Generic, Protocol, Self, TypeVar

K = TypeVar("K")
V = TypeVar("V")
K_contra = TypeVar("K_contra", contravariant=True)
V_co = TypeVar("V_co", covariant=True)


class StaleIndex(Exception):
    """The checkpoint was replaced or damaged. The store starts again from something sounder."""


class Base(Protocol[K_contra, V_co]):
    """Older rows that are kept elsewhere, such as in a checkpoint."""

    def get(self, key: K_contra, /) -> V_co | None:
        """Return the value of a key, or None."""


class Table(Generic[K, V]):
    """Layers of rows, newest first, each less than half the size of the next."""

    __slots__ = ("_layers", "base")

    def __init__(
        self, base: Base[K, V] | None = None, layers: tuple[Mapping[K, V], ...] = ()
    ) -> None:
        self.base = base
        self._layers = layers

    def get(self, key: K) -> V | None:
        """Return the value of a key, or None."""
        for layer in self._layers:
            if key in layer:
                return layer[key]
        return self.base.get(key) if self.base else None

    def put(self, key: K, value: V) -> Self:
        """Return a table in which a key has this value."""
        top, older = {key: value}, self._layers
        while older and 2 * len(top) >= len(older[0]):
            top, older = {**older[0], **top}, older[1:]
        return type(self)(self.base, (top, *older))

    def changes(self) -> dict[K, V]:
        """Return the rows that are not in the base, or differ from it."""
        merged: dict[K, V] = {}
        for layer in reversed(self._layers):
            merged.update(layer)
        return merged
