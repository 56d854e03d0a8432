"""A pytest plugin that collects the tests once, and then forks for each mutant.

A mutant meets only tests that run its line, the likeliest killer first. One that outlasts its
budget of tests counts as a survivor, so the budget can only lower the score.
"""

import gc
import json
import math
import mmap
import os
import resource
import signal
import time
from collections import Counter, defaultdict
from contextlib import chdir, suppress
from fnmatch import fnmatch
from functools import lru_cache
from importlib import import_module
from itertools import accumulate
from pathlib import Path
from pkgutil import walk_packages

import pytest
from hypothesis import Phase, settings
from mutmut.mutation.trampoline import set_mutant_under_test

import ruflo_flywheel

from .mutants import ENDLESS, KILLED, SURVIVED, UNREACHED, WORDING, mutants_by_file

_ENDLESS_CPU_S = 3  # Past the budget. No test that is used takes half as long.
_STUCK_S = 120
_BUDGET_SHARES = (0.1, 1)  # The quick first pass learns which tests to try first in the second.
_MEMORY_BYTES = 4 * 2**30


def pytest_addoption(parser):
    parser.addoption("--project", type=Path)
    parser.addoption("--budget", type=float)
    parser.addoption("--mutants", action="append")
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


def pytest_report_teststatus():
    """Print no dot for each test that a mutant outlasts."""
    return "", "", ""


def pytest_runtestloop(session):
    if not Path(ruflo_flywheel.__file__).is_relative_to(Path.cwd()):
        pytest.exit(f"The tests import {ruflo_flywheel.__file__}, which has no mutants.", 1)
    options, hunter = session.config.option, Hunter(session)
    _import_the_product()
    gc.freeze()
    with chdir(options.project):
        files = _files_of(options.worker, options.of)
        for share in _BUDGET_SHARES:
            for path, mutants in files.items():
                chosen = [m for m in mutants if any(fnmatch(m.name, p) for p in options.mutants)]
                hunter.hunt_in(path, chosen, share * options.budget)
    return True


def _import_the_product():
    """Import what the product imports only when it is used, or each child would do so again."""
    for module in walk_packages(ruflo_flywheel.__path__, "ruflo_flywheel."):
        if module.name.split(".")[1] not in ("__main__", "cli", "mcp", "search"):
            import_module(module.name)


def _files_of(worker, workers):
    """Share the files out, so that each worker has about as many mutants."""
    shares = [{} for _ in range(workers)]
    for path, mutants in sorted(mutants_by_file().items(), key=lambda file: -len(file[1])):
        min(shares, key=lambda share: sum(map(len, share.values())))[path] = mutants
    return shares[worker]


class Hunter:
    def __init__(self, session):
        self._folder = Path.cwd()
        self._items = {item.nodeid: item for item in session.items}
        reach = json.loads(Path("reach.json").read_text())
        self._reach = {test: reach[test] for test in self._items if test in reach}
        self._tests_in = lru_cache(1)(self._list_tests_in)
        self._sound, self._unsound = set(), set()
        self._running = mmap.mmap(-1, 4)  # The child writes here which test it has come to.

    def hunt_in(self, path, mutants, budget_s):
        """Try each of a file's mutants that is not yet dead, and save the verdicts."""
        record = self._folder / f"{path}.killers"
        # For each function, each test's merit: a kill counts once more for each test that missed.
        merits = defaultdict(Counter)
        if record.exists():
            merits |= {name: Counter(n) for name, n in json.loads(record.read_text()).items()}
        for mutant in mutants:
            if mutant.verdict in (KILLED, ENDLESS):
                continue
            is_wording = mutant.changes_only_wording()
            verdict = WORDING if is_wording else self._hunt(mutant, merits, budget_s)
            mutant.file.exit_code_by_key[mutant.name] = verdict
        if mutants:
            mutants[0].file.save()
            record.write_text(json.dumps(merits))

    def _hunt(self, mutant, merits, budget_s):
        """Return a mutant's verdict, and credit the test that killed it."""
        while tests := self._tests_for(mutant, merits):
            verdict, missed = self._run(mutant.name, tests, budget_s)
            if verdict == SURVIVED:
                return verdict
            if self._is_sound(tests[missed]):
                merits[mutant.function][tests[missed]] += 1 + missed
                return verdict
        return UNREACHED

    def _tests_for(self, mutant, merits):
        """List the tests that run a mutant's line, giving equal time to two orders of them.

        One has the quickest first, and the other those that have killed most nearby. In both, a
        test comes later for each before it that runs the same lines or is a case of its function.
        """
        lines, here, in_file = set(mutant.lines()), merits[mutant.function], Counter()
        for counts in merits.values():
            in_file.update(counts)
        seen, seconds, speed = Counter(), {}, {}
        for test, run, time_s in self._tests_in(str(mutant.file.path)):
            if test not in self._unsound and not lines.isdisjoint(run):
                function = test.partition("[")[0]
                seen.update([function, run])
                seconds[test] = time_s
                speed[test] = 1 / time_s / seen[run] / seen[function] ** 0.5
        promise = {test: speed[test] * (1 + in_file[test] + 100 * here[test]) for test in speed}
        done_at = dict.fromkeys(speed, math.inf)
        for worth in (promise, speed):
            order = sorted(worth, key=worth.get, reverse=True)
            for test, end_s in zip(order, accumulate(map(seconds.get, order)), strict=True):
                done_at[test] = min(done_at[test], end_s)
        return sorted(done_at, key=done_at.get)

    def _list_tests_in(self, path):
        """List the tests that run a file, the quickest first, with their lines and their times."""
        return [
            (test, frozenset(record["lines"][path]), record["seconds"])
            for test, record in sorted(self._reach.items(), key=lambda row: row[1]["seconds"])
            if path in record["lines"]
        ]

    def _is_sound(self, test):
        """Say whether a test passes alone with no mutant. One that does not is used no more."""
        if test not in self._sound and self._run("", [test], 0)[0] != SURVIVED:
            print(f"{test} fails with no mutant, so it is left out.", flush=True)
            self._unsound.add(test)
            return False
        self._sound.add(test)
        return True

    def _run(self, name, tests, budget_s):
        """Run tests under a mutant, in a child. Return the verdict, and the last one's place."""
        if (child := os.fork()) == 0:
            try:
                self._run_in_child(name, tests, budget_s)
                os._exit(SURVIVED)
            finally:
                os._exit(KILLED)
        code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        with suppress(ProcessLookupError):
            os.killpg(child, signal.SIGKILL)  # Whatever a failed test left running.
        verdict = code if code in (SURVIVED, KILLED) else ENDLESS
        return verdict, int.from_bytes(self._running[:])

    def _run_in_child(self, name, tests, budget_s):
        os.setpgid(0, 0)
        os.chdir(self._folder)
        limit_s = int(budget_s) + _ENDLESS_CPU_S
        resource.setrlimit(resource.RLIMIT_CPU, (limit_s, limit_s))
        resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES, _MEMORY_BYTES))
        signal.alarm(_STUCK_S)
        set_mutant_under_test(name)
        items = [self._items[test] for test in tests]
        for number, (item, following) in enumerate(zip(items, [*items[1:], None], strict=True)):
            self._running[:] = number.to_bytes(4)
            item.ihook.pytest_runtest_protocol(item=item, nextitem=following)
            if time.process_time() > budget_s:
                return
