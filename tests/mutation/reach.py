"""A pytest plugin that records which lines each test runs, and its CPU time, with no mutant."""

import json
import os
import time
from pathlib import Path

import pytest
from coverage import Coverage
from mutmut.configuration import get_mutants_dir
from mutmut.utils.file_utils import walk_mutatable_files

ROOT = Path.cwd()
REACH = (get_mutants_dir() / "reach.json").resolve()
SLOWEST_S = 1

_sources = [str(path.resolve()) for path in walk_mutatable_files()]
_known = json.loads(REACH.read_text()) if REACH.exists() else {}
_fresh, _failed = {}, set()
_coverage = Coverage(data_file=None, include=_sources, config_file=False)
_coverage.set_option("run:disable_warnings", ["no-data-collected"])


def pytest_collection_modifyitems(items):
    """Keep the tests that can be quick, and that have no record or an outdated one."""
    newest_source = max(map(os.path.getmtime, _sources))

    def is_due(item):
        record = _known.get(item.nodeid, {"at": 0, "seconds": 0})
        is_outdated = record["at"] < max(newest_source, item.path.stat().st_mtime)
        return is_outdated and record["seconds"] <= SLOWEST_S

    items[:] = [item for item in items if is_due(item) and not _shares_a_fixture(item)]


def _shares_a_fixture(item):
    """A server or a large store that tests share would have to be made for every mutant."""
    fixtures = item._fixtureinfo.name2fixturedefs
    return any(
        fixtures[name][-1].scope != "function" for name in {*fixtures} - {"tmp_path_factory"}
    )


def pytest_runtest_logreport(report):
    if not report.passed:
        _failed.add(report.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    _coverage.switch_context(item.nodeid)
    started = _cpu_s()
    result = yield
    _fresh[item.nodeid] = {"at": time.time(), "seconds": _cpu_s() - started, "lines": {}}
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtestloop():
    try:
        with _coverage.collect():
            return (yield)
    finally:
        _save()


def _cpu_s():
    return time.process_time() + os.times().children_user


def _save():
    data = _coverage.get_data()
    usable = {test for test, r in _fresh.items() if r["seconds"] <= SLOWEST_S} - _failed
    for name in data.measured_files():
        path = os.path.relpath(name, ROOT)
        for line, tests in data.contexts_by_lineno(name).items():
            for test in usable.intersection(tests):
                _fresh[test]["lines"].setdefault(path, []).append(line)
    REACH.write_text(json.dumps(_known | _fresh))
