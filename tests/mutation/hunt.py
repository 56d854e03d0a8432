"""A pytest plugin that collects the tests once, and then forks for each mutant.

A mutant meets only tests that run its line, the likeliest killer first. One that outlasts its
budget of tests counts as a survivor, so the budget can only lower the score.
"""

import gc
import json
import mmap
import os
import resource
import signal
import time
import zlib
from collections import Counter, defaultdict
from contextlib import chdir, suppress
from fnmatch import fnmatch
from pathlib import Path

import pytest
from hypothesis import Phase, settings
from mutmut.mutation.trampoline import set_mutant_under_test

from .mutants import ENDLESS, KILLED, SURVIVED, UNREACHED, WORDING, mutants_by_file

_ENDLESS_CPU_S = 3  # Past the budget. No test that is used takes half as long.
_STUCK_S = 120
_ROUNDS = 8  # Each visits every file, so a run that is stopped early has tried a fair sample.
_MEMORY_BYTES = 4 * 2**30


def pytest_addoption(parser):
    parser.addoption("--project", type=Path)
    parser.addoption("--budget", type=float)
    parser.addoption("--mutants")
    parser.addoption("--worker", type=int)
    parser.addoption("--of", type=int)


@pytest.hookimpl(tryfirst=True)
def pytest_collection():
    """Stop at the first failing example: how small it is does not matter here."""
    phases = [Phase.explicit, Phase.generate]
    settings.register_profile("unshrunk", settings.get_profile("seeded"), phases=phases)
    settings.load_profile("unshrunk")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call):
    if call.excinfo and not call.excinfo.errisinstance(pytest.skip.Exception):
        os._exit(KILLED)


def pytest_runtestloop(session):
    options, hunter = session.config.option, Hunter(session)
    gc.freeze()
    with chdir(options.project):
        files = list(mutants_by_file().items())[options.worker :: options.of]
        for number in range(_ROUNDS):
            for path, mutants in files:
                due = [m for m in mutants if zlib.crc32(m.name.encode()) % _ROUNDS == number]
                hunter.hunt_in(path, [m for m in due if fnmatch(m.name, options.mutants)])
    return True


class Hunter:
    def __init__(self, session):
        self._folder, self._budget_s = Path.cwd(), session.config.option.budget
        self._items = {item.nodeid: item for item in session.items}
        reach = json.loads(Path("reach.json").read_text())
        self._reach = {test: reach[test] for test in self._items if test in reach}
        self._pass_alone = set()
        self._running = mmap.mmap(-1, 4)  # The child writes here which test it has come to.

    def hunt_in(self, path, mutants):
        """Try each of a file's mutants that is not yet dead, and save the verdicts."""
        record = self._folder / f"{path}.killers"
        killers = defaultdict(Counter)  # For each function, how many mutants each test killed.
        if record.exists():
            killers |= {name: Counter(n) for name, n in json.loads(record.read_text()).items()}
        for mutant in mutants:
            if mutant.verdict in (KILLED, ENDLESS):
                continue
            if mutant.changes_only_wording():
                verdict = WORDING
            elif tests := self._tests_for(mutant, killers):
                verdict, test = self._run(mutant.name, tests)
                if verdict != SURVIVED:
                    self._require_that_it_passes_alone(test)
                    killers[mutant.function][test] += 1
            else:
                verdict = UNREACHED
            mutant.file.exit_code_by_key[mutant.name] = verdict
        if mutants:
            mutants[0].file.save()
            record.write_text(json.dumps(killers))

    def _tests_for(self, mutant, killers):
        """List the tests that run a mutant's line: this function's killers, then the promising."""
        lines, path = set(mutant.lines()), str(mutant.file.path)
        here, in_file = killers[mutant.function], sum(killers.values(), Counter())
        reached = {t: r["lines"].get(path, ()) for t, r in self._reach.items()}

        def promise(test):
            return test in here, (1 + in_file[test]) ** 0.5 / self._reach[test]["seconds"]

        tests = [test for test, run in reached.items() if not lines.isdisjoint(run)]
        return sorted(tests, key=promise, reverse=True)

    def _require_that_it_passes_alone(self, test):
        if test not in self._pass_alone and self._run("", [test])[0] != SURVIVED:
            pytest.exit(f"{test} fails with no mutant, so it proves nothing.", 1)
        self._pass_alone.add(test)

    def _run(self, name, tests):
        """Run tests under a mutant, in a child. Return the verdict, and the last test begun."""
        if (child := os.fork()) == 0:
            try:
                self._run_in_child(name, tests)
                os._exit(SURVIVED)
            finally:
                os._exit(KILLED)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # Whatever a failed test left running.
        verdict = code if code in (SURVIVED, KILLED) else ENDLESS
        return verdict, tests[int.from_bytes(self._running[:])]

    def _run_in_child(self, name, tests):
        os.setpgid(0, 0)
        os.chdir(self._folder)
        limit_s = int(self._budget_s) + _ENDLESS_CPU_S
        resource.setrlimit(resource.RLIMIT_CPU, (limit_s, limit_s))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
        signal.alarm(_STUCK_S)
        set_mutant_under_test(name)
        items = [self._items[test] for test in tests]
        for number, (item, following) in enumerate(zip(items, [*items[1:], None], strict=True)):
            self._running[:] = number.to_bytes(4)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            if time.process_time() > self._budget_s:
                return
