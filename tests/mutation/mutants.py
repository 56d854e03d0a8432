"""The mutants that mutmut made, with their places in the source and their verdicts."""

import ast
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from mutmut.mutation.data import SourceFileMutationData, SourceSpan
from mutmut.utils.file_utils import walk_mutatable_files

# Exit codes, as mutmut reads them.
SURVIVED, KILLED, UNREACHED, WORDING, ENDLESS = 0, 1, 33, 34, 36

_STRING = re.compile(r"""f?("[^"]*"|'[^']*')""")


class Mutant(NamedTuple):
    name: str
    file: SourceFileMutationData

    @property
    def function(self) -> str:
        return self.name.partition("__mutmut_")[0]

    @property
    def span(self) -> SourceSpan:
        return self.file.source_span_by_key[self.name]

    @property
    def verdict(self) -> int | None:
        return self.file.exit_code_by_key[self.name]

    def changes_only_wording(self) -> bool:
        """Say whether it respells a string literal that has a space in it, as no code has."""
        span = self.span
        if span.start_line != span.end_line:
            return False
        line = self.file.path.read_text().splitlines()[span.start_line - 1]
        text = line[span.start_column : span.end_column]
        return " " in text and bool(_STRING.fullmatch(text))

    def lines(self) -> range:
        """Return the lines of which a test must run one, to meet this mutant."""
        line = self.span.start_line
        around = [s for s in _statements(self.file.path) if s.lineno <= line <= s.end_lineno]
        innermost = max(around, key=lambda statement: statement.lineno)
        if isinstance(innermost, ast.FunctionDef):
            return range(innermost.lineno, innermost.end_lineno + 1)
        return range(innermost.lineno, line + 1)


@cache
def _statements(path: Path) -> list[ast.stmt]:
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.stmt)]


def mutants_by_file() -> dict[Path, list[Mutant]]:
    found = {}
    for path in sorted(walk_mutatable_files()):
        file = SourceFileMutationData(path=path)
        file.load()
        found[path] = [Mutant(name, file) for name in file.exit_code_by_key]
    return found
