"""The list of jobs, and running one."""

import functools
import hashlib
import os
import re
import tempfile
from contextlib import suppress
from pathlib import Path

from .bugs.planted import bugs, planted
from .checker import scenario
from .families import (
    approvals,
    criteria_runs,
    criteria_terms,
    damage,
    errors,
    kills,
    power,
    races,
    remote_faults,
    remote_followers,
    remote_operators,
    soak,
    terms,
    traced,
)
from .memo import remembering
from .stage.world import write_image
from .tally import Enough, Job, Settings, Tally

FAMILIES = {
    "kills": kills.JOBS,
    "strace": traced.JOBS,
    "power": power.JOBS,
    "errors": errors.JOBS,
    "damage": damage.JOBS,
    "races": races.JOBS,
    "terms": terms.JOBS,
    "soak": soak.JOBS,
    "criteria": criteria_terms.JOBS | criteria_runs.JOBS | approvals.JOBS,
    # The longest job comes first, or one core would wait for it at the end.
    "remote": remote_operators.JOBS | remote_faults.JOBS | remote_followers.JOBS,
}


def all_jobs() -> dict[str, Job]:
    """Return every job by its name, with one that hunts for each planted bug."""
    jobs = {f"{family}/{name}": job for family, js in FAMILIES.items() for name, job in js.items()}
    return jobs | {f"planted/{name}": functools.partial(hunt, name) for name in bugs()}


def run_job(name: str, settings: Settings) -> Tally:
    """Run one job up to its first violation, whose files stay in a folder of the job's own."""
    tally, started = Tally(), _cpu_s()
    own = Path(tempfile.mkdtemp(prefix=re.sub(r"\W+", "-", name)[:40] + "-", dir=settings.folder))
    with remembering(), suppress(Enough), tally.case("setting up"):
        tally.cases -= 1  # Setting up can fail as a case does, but does not count as one.
        all_jobs()[name](
            settings if name.startswith("planted/") else settings._replace(folder=own), tally
        )
    if tally.image:
        write_image(tally.image, Path(tempfile.mkdtemp(dir=own)))
    if tally.violations and any(own.iterdir()):
        tally.kept = own
    tally.cpu_s = _cpu_s() - started
    if not (tally.violations or tally.skipped or settings.planted or settings.long):
        _mark_of_passing(name, settings).touch()
    return tally


def _cpu_s() -> float:
    times = os.times()
    return times.user + times.system + times.children_user + times.children_system


def hunt(name: str, settings: Settings, tally: Tally) -> None:
    """Count a bug as caught if a job that passes without it fails with it, as the bug expects."""
    tally.cases += 1
    bug, sound = bugs()[name], settings._replace(long=False)
    for job in bug.hunt_in:
        if not _mark_of_passing(job, sound).exists():
            control = run_job(job, sound)
            tally.skipped = control.skipped
            if control.violations:
                tally.violations.append(f"{job} fails without the bug: {control.violations[0]}")
            if control.violations or control.skipped:
                return
        found = _run_with_bug(job, sound._replace(planted=name))
        if not found.violations:
            continue
        if found.crashed or not re.search(bug.expects, found.violations[0]):
            tally.violations.append(f"{job} fails for another reason: {found.violations[0]}")
        else:
            tally.caught_by = f"{job}: {found.violations[0]}"
        return
    tally.violations.append("the suite did not catch this bug")


def _run_with_bug(job: str, settings: Settings) -> Tally:
    # What was learned of a sound product must not excuse a broken one, nor the reverse.
    scenario.cache_clear()
    # strace's job plants the bug itself, in the process that it traces.
    with planted(None if job.startswith("strace/") else settings.planted):
        found = run_job(job, settings)
    scenario.cache_clear()
    return found


def _mark_of_passing(job: str, settings: Settings) -> Path:
    """Return the file by which workers share that a job passed, so that none runs it twice."""
    return settings.folder / f"passed-{hashlib.sha256(job.encode()).hexdigest()}"
