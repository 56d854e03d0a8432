"""Find a column among a table's headers, however its name is spelled."""

import re
import unicodedata
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import islice
from typing import NamedTuple

from ..common.values import Json
from ..errors import BadInput

# The keys that lead to a cell: one, or more where a row holds objects.
Path = tuple[str, ...]

_PUNCTUATION = re.compile(r'[\s_\-./:()\[\]%@"]+')
_BETWEEN_DIGITS = re.compile(r"(?<=\d)[\s_\-./:]+(?=\d)")
_DEEPEST_PATH = 8


class Column(NamedTuple):
    """A column that is wanted, by its names in order of preference."""

    names: Sequence[str]  # The user's. Only case, spacing and punctuation may differ from these.
    defaults: Sequence[str]  # Ours. Only their letters and digits count.
    option: str  # The option that names another column.

    @property
    def title(self) -> str:
        """The name that messages use."""
        return self.names[0] if self.names else self.defaults[0]

    def named(self, name: str | None) -> "Column":
        """Return the column that the user named in place of this one, if they did."""
        return self if name is None else Column([name], (), self.option)

    def matches(self, headers: Collection[str]) -> list[str]:
        """Return the headers that fit the first name that any header fits."""
        for name in self.names:
            if name in headers:
                return [header for header in headers if header == name]
            if found := _alike(name, headers, _without_punctuation):
                return found
        for name in self.defaults:
            if found := _alike(name, headers, _letters_and_digits):
                return found
        return []

    def is_named_among(self, headers: Collection[str]) -> bool:
        """Say whether a header fits one of the user's names, as opposed to a default."""
        return bool(self._replace(defaults=()).matches(headers))

    def header_in(self, headers: Collection[str], place: str) -> str:
        """Return the one header that is meant, or refuse and list those that are there."""
        found = self.matches(headers)
        if len(found) == 1:
            return found[0]
        if found:
            reason = f"{place}: both {found[0]!r} and {found[1]!r} could be meant. Rename one."
            raise BadInput("repeated_column", reason)
        raise BadInput(
            "missing_column",
            f"{place}: there is no {self.title!r} among {list(islice(headers, 40))!r:.600}. "
            f"Add it, or name the right column with {self.option}.",
        )

    def is_in(self, cells: Mapping[str, Json]) -> bool:
        """Say whether a row has this column, at any depth."""
        return bool(self.matches(cells.keys()) or self.matches(_dotted_paths(cells).keys()))

    def path_in(self, cells: Mapping[str, Json], place: str) -> Path:
        """Return the way to this column's cell. A row's own cells come before nested ones."""
        found = self.matches(cells.keys())
        is_preferred = not self.names or self.is_named_among(found)
        if len(found) == 1 and is_preferred and not isinstance(cells[found[0]], Mapping):
            return (found[0],)
        paths = _dotted_paths(cells)
        return paths[self.header_in(paths.keys(), place)]


TASK = Column((), ["taskId", "id", "task"], "--task-column")


class Picker:
    """Takes one column's cell from each row, and searches again only when the headers change."""

    def __init__(self, column: Column) -> None:
        self.column = column
        self._headers: Collection[str] | None = None
        self._path: Path = ()

    @property
    def header(self) -> str:
        """The header of the last cell that was picked, or nothing if none was."""
        return ".".join(map(str, self._path))

    def pick(self, cells: Mapping[str, Json], place: str) -> Json:
        """Return the row's cell in this column."""
        headers = cells.keys()
        if headers is self._headers or headers == self._headers:
            try:
                return _follow(self._path, cells)
            except (KeyError, TypeError, IndexError):
                pass  # The objects within this row differ from the last row's.
        self._headers, self._path = headers, self.column.path_in(cells, place)
        return _follow(self._path, cells)


def require_distinct(headers: Sequence[object], source: str) -> None:
    """Refuse a table whose columns are fetched by name, if two have the same one."""
    if len(set(headers)) < len(headers):
        raise BadInput("repeated_column", f"{source} has two columns of one name. Rename one.")


def _follow(path: Path, value: Json) -> Json:
    for key in path:
        value = value[key]
    return value


def _dotted_paths(cells: Mapping[str, Json]) -> dict[str, Path]:
    def walk(holder: Mapping[str, Json], above: Path) -> Iterator[Path]:
        for key, value in holder.items():
            if isinstance(value, Mapping) and value and len(above) < _DEEPEST_PATH:
                yield from walk(value, (*above, key))
            else:
                yield (*above, key)

    return {".".join(map(str, path)): path for path in sorted(walk(cells, ()), key=len)}


def _alike(name: str, headers: Iterable[str], fold: Callable[[str], str]) -> list[str]:
    wanted = fold(name)
    if not wanted:  # Or a blank name would fit every header that is only a symbol.
        return [header for header in headers if header == name]
    return [header for header in headers if fold(str(header)) == wanted]


@lru_cache(maxsize=64)
def _without_punctuation(header: str) -> str:
    """Fold a name so that `new chrf++` stays apart from `new chrf`, and `v1.1` from `v11`."""
    text = unicodedata.normalize("NFKC", header).casefold()
    return _PUNCTUATION.sub("", _BETWEEN_DIGITS.sub("\0", text))


def _letters_and_digits(header: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", header).casefold()))
