"""Run every contender turn about, and print the figures and the targets as Markdown."""

import compileall
import os
import statistics
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import click

import ruflo_flywheel

from . import growth, score_files
from .contenders import Arena, Contender, Sample
from .report import Figure, Name, plot, tables
from .stores import RUFLO, STORES, build

SIZES = (0, 1_000, 10_000, 100_000)
ROUNDS = 20


class Entry(NamedTuple):
    name: Name
    contender: Contender
    samples: int


def _promotion(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for size in sizes:
        for who, work in (("ours", "promote"), ("fresh handle", "promote_fresh")):
            yield Entry(("promote", size, who), arena.in_process("ours", work, size), 200)
        samples = {0: 200, 1_000: 100, 10_000: 20, 100_000: 3}[size]
        yield Entry(("promote", size, "ruflo"), arena.in_process("ruflo", "promote", size), samples)


def _commit(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for size in sizes[1:]:
        yield Entry(("commit", size, "ours"), arena.in_process("ours", "commit", size), 400)
    for baseline in ("bare", "sqlite"):
        yield Entry(("commit", 0, baseline), arena.storeless("ours", baseline, 100), 400)


def _verification(arena: Arena, _: list[int]) -> Iterator[Entry]:
    for pairs in (20, 100, 1_000):
        for who in ("ours", "ruflo"):
            yield Entry(("verify", pairs, who), arena.storeless(who, "verify", pairs), 100)
    yield Entry(("verify", 10_000, "ours"), arena.storeless("ours", "verify", 10_000), 10)


def _inputs(arena: Arena, _: list[int]) -> Iterator[Entry]:
    for work in ("scores", "policy"):
        for size in (500, 5_000, 50_000):
            yield Entry((work, size, "ours"), arena.storeless("ours", work, size), 10)


def _score_files(_: Arena, __: list[int]) -> Iterator[Entry]:
    for name, contender in score_files.contenders():
        yield Entry(name, contender, 3)


def _growth(_: Arena, __: list[int]) -> Iterator[Entry]:
    for name, contender in growth.contenders():
        yield Entry(name, contender, 5)


def _commands(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    wanted = {"ours": (0, 100_000), "ruflo": (0, 10_000), "hooked": (0, 10_000), "idle hook": (0,)}
    for verb in ("status", "promote"):
        for who, at in wanted.items():
            for size in sorted({*at} & {*sizes}):
                yield Entry((f"{verb} command", size, who), arena.command(who, verb, size), 15)


def _audits(arena: Arena, sizes: list[int]) -> Iterator[Entry]:
    for size in sizes[1:]:
        for who in ("ours", "ruflo") if size <= 10_000 else ("ours",):
            yield Entry(("audit", size, who), arena.audit(who, size), 3 if size == 1_000 else 1)


GROUPS: dict[str, Callable[[Arena, list[int]], Iterator[Entry]]] = {
    "promote": _promotion,
    "commit": _commit,
    "verify": _verification,
    "inputs": _inputs,
    "score-files": _score_files,
    "growth": _growth,
    "commands": _commands,
    "audit": _audits,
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
    if not RUFLO.exists():
        raise click.UsageError("ruflo is not installed. Install Node, and run `make bench`.")
    sizes = [size for size in SIZES if size <= largest]
    # An installed package has its bytecode, and a checkout may not.
    compileall.compile_dir(Path(ruflo_flywheel.__file__).parent, quiet=1)
    build(sizes[1:])
    figures: dict[Name, Figure] = {}
    with tempfile.TemporaryDirectory(dir=STORES) as scratch, closing(Arena(Path(scratch))) as arena:
        for group in only or GROUPS:
            print(f"Measuring {group}.", file=sys.stderr)
            figures |= measure(list(GROUPS[group](arena, sizes)))
    print("\n".join(tables(figures)))
    if plot_file:
        plot(figures, plot_file)


if __name__ == "__main__":
    main()
