"""`python -m tests.mutation`: make the mutants, try them, and print the score of each area."""

import io
import os
import subprocess
import sys
import tempfile
from collections import Counter
from contextlib import redirect_stdout

import click
from mutmut.__main__ import create_mutants
from mutmut.configuration import config, get_mutants_dir
from mutmut.utils.file_utils import copy_also_copy_files, copy_src_dir

from ruflo_flywheel.common.text import table

from .mutants import ENDLESS, KILLED, SURVIVED, UNREACHED, WORDING, mutants_by_file

TARGET = 0.95
AREAS = {
    "core": "Rules and replay",
    "receipts": "Gates",
    "storage": "Commit and recovery",
    "remote": "Remote",
}
PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


@click.command()
@click.option("--budget", default=1.0, help="CPU seconds of tests that a mutant must outlast.")
@click.option("--only", multiple=True, help="A pattern of mutants' names, such as '*.replay.*'.")
@click.option("--workers", default=os.cpu_count())
def main(budget, only, workers):
    """Try every mutant that an earlier run has not killed."""
    get_mutants_dir().mkdir(parents=True, exist_ok=True)
    with redirect_stdout(io.StringIO()):  # mutmut names every file.
        copy_src_dir()
        copy_also_copy_files()
        create_mutants(workers)
    tests = config().pytest_add_cli_args_test_selection
    reach = subprocess.run([*PYTEST, "-p", "tests.mutation.reach", "--quick", *tests])
    # 1: a test failed, and so is not used. 5: no test has changed since the last run.
    if reach.returncode not in (0, 1, 5):
        sys.exit("The tests could not be run.")
    hunt = [*PYTEST, "-p", "tests.mutation.hunt", "-q", "--assert=plain", *tests]
    hunt += [f"--of={workers}"]
    hunt += [f"--project={os.getcwd()}", f"--budget={budget}"]
    hunt += [f"--mutants={pattern}" for pattern in only or ["*"]]
    print("Trying the mutants, which takes some minutes.", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        hunters = [
            subprocess.Popen(
                [*hunt, f"--worker={number}", f"--basetemp={scratch}/{number}"],
                cwd=get_mutants_dir(),
            )
            for number in range(workers)
        ]
        codes = [hunter.wait() for hunter in hunters]
    score = print_scores()
    sys.exit(1 if any(codes) or score < TARGET else 0)


def print_scores() -> float:
    """Print the verdicts of each area, and return the share of the tried mutants that died."""
    areas = {area: Counter() for area in AREAS.values()}
    for path, mutants in mutants_by_file().items():
        areas[AREAS[path.parts[1]]].update(mutant.verdict for mutant in mutants)
    areas["All"] = sum(areas.values(), Counter())
    columns = (KILLED, ENDLESS, SURVIVED, UNREACHED, None, WORDING)
    rows = [
        (area, *(counts[verdict] for verdict in columns), f"{_score(counts):.1%}")
        for area, counts in areas.items()
        if counts
    ]
    heads = ("AREA", "KILLED", "ENDLESS", "SURVIVED", "UNREACHED", "NOT RUN", "WORDING", "SCORE")
    print(*table([heads, *rows]), sep="\n")
    print("`mutmut results` lists the survivors, and `mutmut show NAME` shows one.")
    return _score(areas["All"])


def _score(counts: Counter) -> float:
    tried = counts.total() - counts[WORDING] - counts[None]
    return (counts[KILLED] + counts[ENDLESS]) / max(tried, 1)


if __name__ == "__main__":
    main()
