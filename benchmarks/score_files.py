"""Time and memory for reading large files of scores. Each sample has a process of its own."""

import json
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from .contenders import Contender, Sample
from .report import Name
from .stores import STORES

_LINE_BYTES = 10_000


def _write_log(path: Path, megabytes: int) -> None:
    """Write JSON Lines in which a model's output takes up nearly all of each line."""
    row = {"id": 10_000, "output": "", "baseline": 0.25, "candidate": 0.75}
    output = ("A long answer. " * _LINE_BYTES)[: _LINE_BYTES - len(json.dumps(row)) - 1]
    with path.open("w") as file:
        for task in range(megabytes * 10**6 // _LINE_BYTES):
            print(json.dumps(row | {"id": 10_000 + task, "output": output}), file=file)


def _write_wide_sheet(path: Path, rows: int) -> None:
    """Write a CSV whose rows stop short of its headers, of which it has nine to five rows."""
    unused = [f"c{number}" for number in range(rows * 9 // 5)]
    lines = [",".join(["id", "baseline", "candidate", *unused])]
    path.write_text("\n".join(lines + [f"t{task},0,1" for task in range(rows)]))


def _reading(write: Callable[[Path, int], None], size: int) -> Contender:
    def sample() -> Sample:
        with tempfile.TemporaryDirectory(dir=STORES) as folder:
            write(Path(folder, "scores"), size)
            # A child's peak memory starts from its parent's, so a small shell is the parent.
            worker = [sys.executable, "-m", "benchmarks.ours", "score_file"]
            answer = subprocess.run(
                ["sh", "-c", '"$@"; exit', "sh", *worker],
                input=json.dumps({"root": folder, "receipt": ""}),
                stdout=subprocess.PIPE,
                text=True,
                check=True,
            )
        figures = json.loads(answer.stdout)
        return Sample(figures["ms"], figures["peakMb"])

    return sample


def contenders() -> Iterator[tuple[Name, Contender]]:
    """Yield each kind of file at two sizes, one ten times the other."""
    for megabytes in (50, 500):
        yield ("long log", megabytes, "ours"), _reading(_write_log, megabytes)
    for rows in (500, 5_000):
        yield ("wide sheet", rows, "ours"), _reading(_write_wide_sheet, rows)
