"""Whatever system calls a program makes, their replay gives the files that it really left."""

import ctypes
import fcntl
import os
import subprocess
import threading
from contextlib import suppress
from random import Random

import pytest

from faultsuite.crash.calls import parse
from faultsuite.crash.checking import new_folder
from faultsuite.crash.images import ignoring, image_of, scan
from faultsuite.crash.recorder import Recorder
from faultsuite.crash.recording import Recording
from faultsuite.crash.replay import Replay
from faultsuite.crash.tracing import Trace
from faultsuite.disk.fair import Cut
from tests.support.crashing import needs_strace

libc = ctypes.CDLL(None)
# Seed 109 copies between two descriptors that share a position.
SEEDS = {109, *range(int(os.environ.get("REPLAY_SEEDS", "11")))}
NOTHING = ignoring([])
NAMES = ["a", "b", "d", "e", 'q"(,>\n\udcff']
FLAGS = [os.O_CREAT] * 4 + [os.O_TRUNC, os.O_APPEND, os.O_EXCL, os.O_SYNC, os.O_DSYNC]
# A Python that was built against an old C library lacks these, and the calls that take them.
RWF_HIPRI, RWF_DSYNC, RWF_APPEND = 1, 2, 16


def random_calls(seed, top, count):
    """Make calls at random. Many fail, and the others go through links, children and threads."""
    rng, files, folders = Random(seed), [], [os.open(top, os.O_RDONLY)]
    pick = rng.choice

    def path():
        return pick(["", "", "", "./", "d/", "e/", "d/../", "d/e/", f"{top}/"]) + pick(NAMES)

    def at(*keys):
        return {key: pick([None, *folders]) for key in keys}

    def data():
        return rng.randbytes(pick([0, 1, 7, 600, 5000]))

    def offset():
        return pick([0, 3, 511, 4000, 9000])

    def place(number):
        return pick([None, ctypes.byref(ctypes.c_long(number))])

    def file():
        return pick(files[-6:])

    def flagged(call, content, start, flags):
        buffer = ctypes.create_string_buffer(content)
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(content))
        call(file(), vector, 1, ctypes.c_long(start), flags)

    def open_file():
        flags = os.O_RDWR | pick(FLAGS) | pick(FLAGS)
        files.append(os.open(path(), flags, pick([0o666, 0o700]), **at("dir_fd")))

    def in_child():
        if (child := os.fork()) == 0:
            step(pick(simple))
            os._exit(0)
        os.waitpid(child, 0)

    def in_thread():
        thread = threading.Thread(target=step, args=[pick(simple)])
        thread.start()
        thread.join()

    def step(call):
        with suppress(OSError, IndexError, ValueError):
            call()

    simple = [
        *[open_file, lambda: os.write(file(), data())] * 4,
        lambda: os.pwrite(file(), data(), offset()),
        lambda: os.writev(file(), [data(), data()]),
        lambda: flagged(libc.pwritev2, data(), pick([-1, 5]), pick([RWF_APPEND, RWF_DSYNC])),
        lambda: os.read(file(), offset()),
        lambda: os.readv(file(), [bytearray(5), bytearray(9)]),
        lambda: flagged(libc.preadv2, bytes(5), pick([-1, 2]), RWF_HIPRI),
        lambda: os.lseek(file(), offset(), pick([0, 1, 2])),
        lambda: os.ftruncate(file(), offset()),
        lambda: os.truncate(path(), offset()),
        lambda: libc.fallocate(file(), pick([0, 1, 3, 16]), *map(ctypes.c_long, (offset(), 700))),
        lambda: libc.copy_file_range(file(), place(2), file(), place(4000), 900, 0),
        lambda: os.sendfile(*rng.sample(files[-6:], 2), pick([None, 1]), 1),
        lambda: pick([os.fsync, os.fdatasync])(pick([*files[-3:], *folders])),
        lambda: files.append(os.dup(file())),
        lambda: os.dup2(file(), file(), pick([True, False])),
        lambda: os.close(files.pop(rng.randrange(len(files)))),
        lambda: fcntl.fcntl(file(), fcntl.F_SETFL, pick([0, os.O_APPEND])),
        lambda: files.append(os.open(".", os.O_TMPFILE | os.O_RDWR)),
        lambda: files.append(os.open(f"/proc/self/fd/{file()}", os.O_RDWR | pick(FLAGS))),
        lambda: os.link(f"/proc/self/fd/{file()}", path(), src_dir_fd=folders[0]),
        lambda: os.link(path(), path(), **at("src_dir_fd", "dst_dir_fd")),
        *[lambda: os.rename(path(), path(), **at("src_dir_fd", "dst_dir_fd"))] * 2,
        lambda: libc.renameat2(-100, os.fsencode(path()), -100, os.fsencode(path()), pick([1, 2])),
        lambda: os.symlink(pick(NAMES), path(), **at("dir_fd")),
        *[lambda: os.unlink(path(), **at("dir_fd"))] * 2,
        *[lambda: os.mkdir(path(), **at("dir_fd"))] * 2,
        lambda: os.rmdir(path()),
        lambda: folders.append(os.open(path(), os.O_DIRECTORY)),
        lambda: os.chdir(pick([top, path(), pick(folders)])),
        lambda: os.chmod(pick([path(), file()]), pick([0o700, 0o755])),
        lambda: os.umask(pick([0o022, 0o077])),
    ]

    def in_program():
        subprocess.run(["sh", "-c", "echo from a shell"], stdout=file(), stderr=subprocess.DEVNULL)

    for _ in range(count):
        step(pick([*simple, in_thread, pick([in_child, in_program, in_thread])]))


def without_times(image):
    return {path: entry._replace(modified_ns=None) for path, entry in image.items()}


@needs_strace
@pytest.mark.parametrize("seed", SEEDS)
def test_the_replay_of_random_calls_equals_the_real_files(seed):
    with new_folder() as folder:
        (folder / "d").mkdir()
        (folder / "a").write_text("from before")
        os.link(folder / "a", folder / "d" / "a")
        recorder = Recorder(lambda top: random_calls(seed, top, 400), folder, scan(folder), NOTHING)
        _, replay = recorder.record(60)
        real, top = without_times(scan(folder)), replay.tree.top
    assert len(replay.tree.steps) > 30
    assert without_times(image_of(top, NOTHING)) == real
    # A cut that loses nothing leaves the same, and after a sync no cut can lose anything.
    assert without_times(image_of(top, NOTHING, Cut(top, NOTHING))) == real
    replay.tree.sync(None, len(replay.tree.steps))
    assert set(Cut(top, NOTHING).outcomes(Random(0))) == {frozenset()}
    assert without_times(image_of(top, NOTHING, Cut(top, NOTHING))) == real


def replayed(tmp_path, log):
    """Replay a log in which `F` is a descriptor of the file f, and strings are not yet in hex."""

    def spelled(text):
        return "".join(f"\\x{byte:02x}" for byte in text.encode())

    parts = log.replace("F>", f"{spelled(f'{tmp_path}/f')}>").split('"')
    parts[1::2] = map(spelled, parts[1::2])
    calls = parse('"'.join(parts).splitlines(keepends=True))
    trace = Trace(tmp_path, 1, 0o022, "/dev/pts/0", b"", False, None, False, None)
    recording = Recording(tmp_path, {}, {}, NOTHING, trace, calls)
    return recording, finished(recording)


def finished(recording):
    replay = Replay(recording)
    list(replay.moments())
    return replay.tree.top


TWO_THREADS = """\
1 openat(AT_FDCWD, "f", O_WRONLY|O_CREAT|O_APPEND, 0666) = 3<F>
1 clone3({flags=CLONE_VM|CLONE_FS|CLONE_FILES}, 88) = 2
"""


def test_a_sync_covers_no_write_that_ended_after_it_began(tmp_path):
    _, top = replayed(
        tmp_path,
        TWO_THREADS + '1 write(3<F>, "a", 1) = 1\n'
        "1 fsync(3<F> <unfinished ...>\n"
        '2 write(3<F>, "b", 1) = 1\n'
        "1 <... fsync resumed>) = 0\n",
    )
    assert (top.entries["f"].stored, top.entries["f"].data) == (b"a", b"ab")


def test_appends_that_overlap_take_the_order_of_the_real_file(tmp_path):
    recording, top = replayed(
        tmp_path,
        TWO_THREADS + '1 write(3<F>, "a", 1 <unfinished ...>\n'
        '2 write(3<F>, "b", 1) = 1\n'
        "1 <... write resumed>) = 1\n",
    )
    assert top.entries["f"].data == b"ba"
    recording.outcomes = dict.fromkeys(recording.calls, b"ab")
    assert finished(recording).entries["f"].data == b"ab"


def test_a_call_that_needs_an_overlapping_one_comes_after_it(tmp_path):
    _, top = replayed(
        tmp_path,
        TWO_THREADS + '1 rename("f", "g" <unfinished ...>\n'
        '2 rename("g", "h") = 0\n'
        "1 <... rename resumed>) = 0\n",
    )
    assert list(top.entries) == ["h"]
