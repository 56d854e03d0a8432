"""Run every contender turn about, and print the figures and the targets as Markdown."""

import compileall
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click

import ruflo_flywheel

from . import growth, score_files
from .contenders import Arena, Contender, Sample
from .profile import profile_table
from .report import Figure, Name, plot, tables
from .stores import MLFLOW_PYTHON, RUFLO, STORES, build

SIZES = (0, 1_000, 10_000, 100_000)
AUDITED = 1_000  # The one size at which ruflo is audited too.
ROUNDS = 20


class Entry(NamedTuple):
    name: Name
    contender: Contender
    samples: int


def _ends(sizes: list[int]) -> list[int]:
    return sorted({0, sizes[-1]})


def _promotion(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for size in sizes:
        yield Entry(("promote", size, "ours"), arena.in_process("ours", "promote", size), 200)
        samples = {0: 200, 1_000: 100, 10_000: 20, 100_000: 3}[size]
        yield Entry(("promote", size, "ruflo"), arena.in_process("ruflo", "promote", size), samples)
    for size in _ends(sizes):
        fresh = arena.in_process("ours", "promote_fresh", size)
        yield Entry(("promote", size, "fresh handle"), fresh, 200)
        evaluated = arena.in_process("criteria", "evaluate", size)
        yield Entry(("promote", size, "criteria"), evaluated, 200)
    yield Entry(("promote", 0, "MLflow"), arena.mlflow(), 200)
    yield Entry(("promote", 0, "bare"), arena.storeless("ours", "bare_promote", 100), 200)


def _commit(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for size in _ends(sizes):
        yield Entry(("commit", size, "ours"), arena.in_process("ours", "commit", size), 400)
    for baseline in ("bare", "sqlite"):
        yield Entry(("commit", 0, baseline), arena.storeless("ours", baseline, 100), 400)


def _verification(arena: Arena, _: list[int]) -> Iterator[Entry]:
    for who in ("ours", "ruflo"):
        yield Entry(("verify", 100, who), arena.storeless(who, "verify", 100), 100)


def _inputs(arena: Arena, _: list[int]) -> Iterator[Entry]:
    for work in ("scores", "policy"):
        for size in (5_000, 50_000):
            yield Entry((work, size, "ours"), arena.storeless("ours", work, size), 3)


def _score_files(_: Arena, __: list[int]) -> Iterator[Entry]:
    for name, contender in score_files.contenders():
        yield Entry(name, contender, 5)


def _growth(_: Arena, __: list[int]) -> Iterator[Entry]:
    for name, contender in growth.contenders():
        yield Entry(name, contender, 5)


def _commands(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for verb in ("status", "promote"):
        for who in ("ours", "criteria", "ruflo"):
            for size in [0] if who == "ruflo" else _ends(sizes):
                yield Entry((f"{verb} command", size, who), arena.command(who, verb, size), 15)


def _audits(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    if AUDITED in sizes:
        for who in ("ours", "criteria", "ruflo"):
            samples = 3 if who == "ruflo" else 9
            yield Entry(("audit", AUDITED, who), arena.audit(who, AUDITED), samples)


GROUPS: dict[str, Callable[[Arena, list[int]], Iterator[Entry]]] = {
    "promote": _promotion,
    "commit": _commit,
    "verify": _verification,
    "commands": _commands,
    "audit": _audits,
    "inputs": _inputs,
    "score-files": _score_files,
    "growth": _growth,
}


def measure(entries: list[Entry]) -> dict[Name, Figure]:
    """Each round gives everyone a share of their samples, so a slow minute slows them all."""
    samples: dict[Name, list[Sample]] = {entry.name: [] for entry in entries}
    for entry in entries:
        for _ in range(entry.samples // 10):  # Imports, and Node's compiler.
            entry.contender()
    os.sync()
    for round_number in range(1, ROUNDS + 1):
        for name, contender, wanted in entries:
            while len(samples[name]) < wanted * round_number / ROUNDS:
                samples[name].append(contender())
    return {name: _figure(found) for name, found in samples.items()}


def _figure(samples: list[Sample]) -> Figure:
    times = [sample.ms for sample in samples]
    p99 = statistics.quantiles(times, n=100, method="inclusive")[-1] if len(times) >= 100 else None
    return Figure(statistics.median(times), p99, max(s.peak_mb for s in samples), len(times))


@click.command()
@click.option("--largest", default=SIZES[-1], show_default=True, help="Leave out larger stores.")
@click.option("--only", type=click.Choice(list(GROUPS)), multiple=True, help="Only this group.")
@click.option("--plot", "plot_file", type=click.Path(), help="Draw the promotion times as SVG.")
def main(largest: int, only: tuple[str, ...], plot_file: str | None) -> None:
    if not (RUFLO.exists() and MLFLOW_PYTHON.exists()):
        raise click.UsageError("ruflo or MLflow is missing. Install Node, and run `make bench`.")
    sizes = [size for size in SIZES if size <= largest]
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(Path(ruflo_flywheel.__file__).parent, quiet=1)
    for kind in ("ours", "criteria"):
        build(kind, sizes[1:])
    figures: dict[Name, Figure] = {}
    with tempfile.TemporaryDirectory(dir=STORES) as scratch, closing(Arena(Path(scratch))) as arena:
        try:
            for group in only or GROUPS:
                print(f"{time.strftime('%X')} Measuring {group}.", file=sys.stderr)
                figures |= measure(list(GROUPS[group](arena, sizes)))
        finally:  # A run that is stopped still gives the groups that it finished.
            print("\n".join(tables(figures)), flush=True)
            if plot_file:
                plot(figures, plot_file)
        if not only or "promote" in only:
            print("", *profile_table(Path(scratch)), sep="\n")


if __name__ == "__main__":
    main()
