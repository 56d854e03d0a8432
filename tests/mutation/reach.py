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
SLOWEST_S = 3

_sources = [str(path.resolve()) for path in walk_mutatable_files()]
_known = json.loads(REACH.read_text()) if REACH.exists() else {}
_failed = set()


def pytest_collection_modifyitems(items):
    """Leave out the tests that need a server or Node, and those whose record is still good."""
    newest_source = max(map(os.path.getmtime, _sources))
    items[:] = [
        item
        for item in items
        if not {"minio", "stack"} & set(item.fixturenames)
        and _known.get(item.nodeid, {}).get("at", 0) < max(newest_source, item.path.stat().st_mtime)
    ]


def pytest_runtest_logreport(report):
    if not report.passed:
        _failed.add(report.nodeid)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    coverage = Coverage(data_file=None, include=_sources, config_file=False)
    coverage.set_option("run:disable_warnings", ["no-data-collected"])
    started = time.process_time() + os.times().children_user
    with coverage.collect():
        result = yield
    seconds = time.process_time() + os.times().children_user - started
    data = coverage.get_data()
    lines = {os.path.relpath(name, ROOT): data.lines(name) for name in data.measured_files()}
    usable = item.nodeid not in _failed and seconds <= SLOWEST_S
    _known[item.nodeid] = {"at": time.time(), "seconds": seconds, "lines": lines if usable else {}}
    return result


def pytest_sessionfinish():
    REACH.write_text(json.dumps(_known))
