"""`python -m faultsuite` with no subcommand: run the jobs on every core, and count."""

import gc
import multiprocessing
import os
import shlex
import shutil
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path
from typing import Any

import click

from ruflo_flywheel.cli.output import print_json, progress_bar, say
from ruflo_flywheel.common.text import table

from ..invocation import this_program
from .tally import Settings, Tally

_ON_REAL_FILES = ("kills", "strace", "races")


@click.group(
    invoke_without_command=True,
    subcommand_metavar="[COMMAND]",
    context_settings={"help_option_names": ["-h", "--help"]},
    epilog="\b\nExample:\n  python -m faultsuite --dir /srv/project",
)
@click.option(
    "--dir",
    "folder",
    type=click.Path(exists=True, file_okay=False, writable=True, resolve_path=True),
    help="Run kills and races on this folder's file system. Only a new subfolder is touched.",
)
@click.option("--seed", default=1, show_default=True, help="Chooses the random faults.")
@click.option("--long", is_flag=True, help="Try far more of each.")
@click.option("--only", default="", metavar="JOB", help="One job, or one family such as `power`.")
@click.option("--list", "listing", is_flag=True, help="Name the jobs, and run none.")
@click.option(
    "--workers",
    type=click.IntRange(1),
    help="How many processes to use. By default, one for each core.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON value.")
@click.pass_context
def self_test(
    context: click.Context,
    folder: str | None,
    seed: int,
    long: bool,
    only: str,
    listing: bool,
    workers: int | None,
    as_json: bool,
) -> None:
    """With no command: kill, starve and damage scratch stores, and check every promise."""
    if command := context.invoked_subcommand:
        if any(
            context.params[str(p.name)] not in (p.default, None, False)
            for p in context.command.params
        ):
            raise click.UsageError(f"Put the options after `{command}`.")
        return
    if sys.platform == "win32":
        raise click.UsageError("The suite needs fork and SIGKILL, which Windows lacks.")
    from .runner import all_jobs

    started = time.monotonic()
    names = [name for name in all_jobs() if only in ("", name, name.partition("/")[0])]
    if not names:
        raise click.UsageError(f"No job or family is called {only!r}. `--list` names them.")
    if listing:
        (print_json if as_json else _say_all)(names)
        return
    replay = [*this_program(), "--seed", str(seed)]
    if long:
        replay.append("--long")
    if folder:
        replay += ["--dir", folder]
    scratch = Path(tempfile.mkdtemp(prefix="faultsuite-", dir=folder))
    tallies: dict[str, Tally] = {}
    try:
        tallies = _run(names, Settings(scratch, seed, long), workers)
    finally:
        _remove_all_but({tally.kept for tally in tallies.values() if tally.kept}, scratch)
    report = _report(tallies, replay)
    simulated = [name for name in report["families"] if name not in (*_ON_REAL_FILES, "planted")]
    report |= {
        "notOnDir": simulated if folder else [],
        "seed": seed,
        "seconds": round(time.monotonic() - started),
    }
    if as_json:
        print_json(report)
    else:
        _say_all(_lines(report))
    sys.exit(0 if report["success"] else 1)


def _run(names: list[str], settings: Settings, workers: int | None) -> dict[str, Tally]:
    from .runner import run_job

    gc.freeze()  # Or each worker and each victim would copy every page that it inherits.
    gc.set_threshold(20_000)
    tallies: dict[str, Tally] = {}
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        _leave_the_users_keys_alone(str(settings.folder))
        futures = {pool.submit(run_job, name, settings): name for name in names}
        try:
            with progress_bar("Breaking things") as progress:
                for future in as_completed(futures):
                    tallies[futures[future]] = future.result()
                    if progress:
                        progress(len(tallies), len(names))
        finally:
            pool.shutdown(cancel_futures=True)
    return {name: tallies[name] for name in names}


def _remove_all_but(kept: set[Path], scratch: Path) -> None:
    if not kept:
        shutil.rmtree(scratch)
        return
    for path in set(scratch.iterdir()) - kept:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def _say_all(lines: Iterable[str]) -> None:
    for line in lines:
        say(line)


def _leave_the_users_keys_alone(scratch: str) -> None:
    for name in [name for name in os.environ if name.startswith("RUFLO_FLYWHEEL_")]:
        del os.environ[name]
    os.environ["XDG_CONFIG_HOME"] = scratch


def _report(tallies: dict[str, Tally], replay: list[str]) -> dict[str, Any]:
    families: dict[str, dict[str, float]] = {}
    for name, tally in tallies.items():
        family = name.partition("/")[0]
        row = families.setdefault(family, {"cases": 0, "violations": 0, "cpuSeconds": 0})
        row["cpuSeconds"] = round(row["cpuSeconds"] + tally.cpu_s, 2)
        row["cases"] += 0 if tally.skipped else tally.cases
        row["violations"] += len(tally.violations)
    violations = [
        {
            "job": name,
            "problem": problem,
            "kept": tally.kept and str(tally.kept),
            "replay": shlex.join([*replay, "--only", name]),
        }
        for name, tally in tallies.items()
        for problem in tally.violations
    ]
    states = len(set[int]().union(*(tally.crash_states for tally in tallies.values())))
    largest = max(tallies, key=lambda name: len(tallies[name].crash_states))
    share = len(tallies[largest].crash_states) / states if states else None
    return {
        "success": not violations,
        "families": families,
        "realKills": sum(tally.kills for tally in tallies.values()),
        "distinctCrashStates": states,
        "largestShare": {"job": largest, "share": share} if share else None,
        "caught": {name: tally.caught_by for name, tally in tallies.items() if tally.caught_by},
        "skipped": {name: tally.skipped for name, tally in tallies.items() if tally.skipped},
        "violations": violations,
    }


def _lines(report: dict[str, Any]) -> Iterator[str]:
    rows = [
        (name, f"{row['cases']:,}", row["violations"], f"{row['cpuSeconds']:.0f} s")
        for name, row in report["families"].items()
    ]
    yield from table([("FAMILY", "CASES", "VIOLATIONS", "CPU"), *rows])
    yield (
        f"{report['realKills']:,} real kills, {report['distinctCrashStates']:,} distinct crash "
        f"states, {len(report['caught'])} planted bugs caught, in {report['seconds']} s."
    )
    if largest := report["largestShare"]:
        yield f"The largest share of crash states is {largest['share']:.1%}, from {largest['job']}."
    if families := report["notOnDir"]:
        yield f"--dir did not reach {', '.join(families)}: they run on a simulated disk."
    for name, why in report["skipped"].items():
        yield f"Skipped {name}: {why}."
    for violation in report["violations"]:
        yield f"VIOLATION in {violation['job']}: {violation['problem']}"
        if violation["kept"]:
            yield f"  Its folder is kept in {violation['kept']}"
        yield f"  Replay it with: {violation['replay']}"
