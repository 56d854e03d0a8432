"""The writers' lock: turns, time limits, its holder's name, Ctrl-C, and other hosts."""

import fcntl
import itertools
import os
import shutil
import stat
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from ruflo_flywheel import StoreBusy
from ruflo_flywheel.storage.disk import Disk
from tests.support.processes import COMMAND, eventually, execute
from tests.support.refusals import refused


@pytest.fixture
def folder(project):
    return project.layout.folder


def take(folder, timeout_s=0):
    with Disk().lock(folder, timeout_s):
        return True


def tickets(folder):
    return list(folder.glob("waiting.*"))


def test_waiters_take_turns_and_a_busy_writer_goes_to_the_back(folder, monkeypatch):
    monkeypatch.setattr("ruflo_flywheel.storage.lock_queue._ABANDONED_AFTER_S", 60)
    order = []

    def write(name):
        with Disk().lock(folder, 60):
            order.append(name)

    with ThreadPoolExecutor(8) as pool:
        with Disk().lock(folder, 0):
            for number in range(8):
                pool.submit(write, number)
                eventually(lambda number=number: len(tickets(folder)) == number + 1)
        write("again")
    assert order == [*range(8), "again"] and not tickets(folder)


def test_nobody_times_out_while_the_queue_moves(folder):
    def write(_):
        with Disk().lock(folder, 1):
            time.sleep(0.1)

    with ThreadPoolExecutor(20) as pool:  # The last waits for twice its limit.
        assert len(list(pool.map(write, range(20)))) == 20


@pytest.mark.parametrize("timeout_s", [0, 60])
def test_a_waiter_that_died_keeps_nobody_out(folder, timeout_s):
    (folder / "waiting.000000000001.dead").touch()
    assert take(folder, timeout_s)
    assert len(tickets(folder)) == (1 if timeout_s == 0 else 0)


def test_busy_names_the_holder(folder):
    with Disk().lock(folder, 0):
        ran = execute(*COMMAND, "recover", "--lock-timeout", 0.05)
    assert ran.code == 4 and f"by process {os.getpid()} on {os.uname().nodename} " in ran.err


def test_the_folder_is_locked_too_and_a_holder_that_left_no_note_is_not_named(folder):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with Disk().lock(folder, 0), pytest.raises(BlockingIOError):
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        assert "by another writer" in refused(StoreBusy, take, folder).reason
    finally:
        os.close(descriptor)


def test_ctrl_c_at_any_step_of_taking_the_lock_leaves_it_free(folder):
    """Python raises it on entering one of its own functions, or on return from one in C.

    It never does between a lock's `__enter__` and the block, where newer Pythons report a return.
    """
    for step in itertools.count():
        events = itertools.count()

        def interrupt(frame, event, called, step=step, events=events):
            has_returned = event == "c_return" and called.__name__ != "__enter__"
            if (event == "call" or has_returned) and next(events) == step:
                raise KeyboardInterrupt

        try:
            sys.setprofile(interrupt)
            with Disk().lock(folder, 0):
                sys.setprofile(None)
            break
        except KeyboardInterrupt as error:
            sys.setprofile(None)
            assert error.__traceback__ and take(folder)
    assert step > 10


@pytest.fixture
def nfs(monkeypatch):
    """Each claim is another host's: a lock on a folder does not reach the others."""
    real = fcntl.flock

    def flock(descriptor, operation):
        if not stat.S_ISDIR(os.fstat(descriptor).st_mode):
            real(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", flock)


@pytest.mark.parametrize("gone", [None, "journal", *(["lock"] if sys.platform == "linux" else [])])
def test_of_two_hosts_on_nfs_one_holds_the_lock(folder, nfs, gone):
    with Disk().lock(folder, 0):
        if gone:
            (folder / gone).unlink()
        refused(StoreBusy, take, folder)
    assert take(folder)


def test_deleting_every_file_lets_no_second_writer_in(folder):
    with Disk().lock(folder, 0):
        for path in [path for path in folder.iterdir() if path.is_file()]:
            path.unlink()
        refused(StoreBusy, take, folder, 0.01)


def test_a_store_that_is_replaced_while_a_writer_waits_is_not_written(project, folder, monkeypatch):
    real, replaced = fcntl.flock, threading.Event()

    def replace_then_lock(descriptor, operation):
        if not replaced.is_set():
            replaced.set()
            shutil.copytree(folder.rename(folder.with_name("old")), folder)
        real(descriptor, operation)

    monkeypatch.setattr(fcntl, "flock", replace_then_lock)
    assert "was replaced" in refused(StoreBusy, project.submit).reason


def test_a_writer_does_not_import_filelock(project):
    ran = execute(sys.executable, "-X", "importtime", *COMMAND[1:], "recover")
    assert ran.code == 0 and "click" in ran.err and "filelock" not in ran.err
