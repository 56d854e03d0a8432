"""Running a scorer over both policies and every held-out task."""

import copy
import json
import os
import queue
import signal
import subprocess
import tempfile
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import IO

from .. import limits
from ..common.values import Json, JsonObject, parse_json
from ..errors import BadInput, ScorerFailed
from .scores import PairedScore, to_score

Scorer = Callable[[JsonObject, Json], object]
Progress = Callable[[int, int], None]

_Job = tuple[str, str]  # A task's ID, and "baseline" or "candidate".


def score_tasks(
    scorer: Scorer | Sequence[str],
    policies: Mapping[str, JsonObject],
    tasks: Mapping[str, Json],
    concurrency: int,
    timeout_s: float,
    progress: Progress | None,
) -> list[PairedScore]:
    """The first failure ends the run. A function that hangs is abandoned; a program is killed."""
    call = scorer if callable(scorer) else _Program(scorer)
    jobs = [(task_id, arm) for task_id in tasks for arm in policies]
    waiting, started = jobs[::-1], dict[_Job, float]()
    finished = queue.SimpleQueue[tuple[_Job, float | BaseException]]()

    def run(job: _Job) -> None:
        try:
            # Copies, so that a scorer cannot change what is signed or what the other arm sees.
            answer = call(*copy.deepcopy((policies[job[1]], tasks[job[0]])))
            try:
                finished.put((job, to_score(answer)))
            except ValueError as error:
                raise _Failure(f"its score {error}") from None
        except BaseException as error:
            finished.put((job, error))

    scores: dict[_Job, float] = {}
    try:
        while waiting or started:
            while waiting and len(started) < concurrency:
                job = waiting.pop()
                started[job] = time.monotonic()
                threading.Thread(target=run, args=(job,), daemon=True).start()
            oldest, since = next(iter(started.items()))
            try:
                job, outcome = finished.get(timeout=max(0, since + timeout_s - time.monotonic()))
            except queue.Empty:
                raise ScorerFailed(*oldest, f"no answer within {timeout_s:g} s") from None
            if isinstance(outcome, BaseException):
                problem = str(outcome) if isinstance(outcome, _Failure) else repr(outcome)
                raise ScorerFailed(*job, problem) from outcome
            scores[job] = outcome
            del started[job]
            if progress:
                progress(len(scores), len(jobs))
    finally:
        if isinstance(call, _Program):
            call.kill_all()
    return [PairedScore(t, scores[t, "baseline"], scores[t, "candidate"]) for t in tasks]


class _Failure(Exception):
    pass


class _Program:
    """Gets `{"policy", "task"}` on standard input, and prints its score as the last line."""

    def __init__(self, command: Sequence[str]) -> None:
        if isinstance(command, str) or not command:
            reason = 'The scorer must be a function, or a command such as ["python", "score.py"].'
            raise BadInput("invalid_argument", reason)
        self._command = command
        self._running: set[subprocess.Popen[bytes]] = set()
        self._guard = threading.Lock()
        self._stopped = False

    def __call__(self, policy: JsonObject, task: Json) -> object:
        # Files, not pipes: a talkative scorer then costs no memory.
        with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
            process = self._start(out.fileno(), err.fileno())
            process.communicate(json.dumps({"policy": policy, "task": task}).encode())
            with self._guard:
                self._running.discard(process)
            if process.returncode:
                raise _Failure(
                    f"exit code {process.returncode} ({_last_line(err)[-1000:] or 'no message'})"
                )
            line = _last_line(out)
        if len(line.encode()) > limits.SCORE_LINE_BYTES:
            raise _Failure(f"its last line is past the limit of {limits.SCORE_LINE_BYTES:,} bytes")
        if not line.startswith("{"):
            return line
        try:
            return parse_json(line, "its output").get("score")
        except BadInput:
            raise _Failure(f"its last line, {line:.80}, is not JSON with one score") from None

    def kill_all(self) -> None:
        with self._guard:
            self._stopped = True
            for process in self._running:
                with suppress(OSError):
                    if hasattr(os, "killpg"):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()

    def _start(self, out: int, err: int) -> "subprocess.Popen[bytes]":
        # A scorer has no business knowing where the ledger key is.
        env = {k: v for k, v in os.environ.items() if k != "RUFLO_FLYWHEEL_LEDGER_KEY"}
        with self._guard:
            if self._stopped:
                raise _Failure("the run was stopped")
            try:
                process = subprocess.Popen(
                    self._command,
                    stdin=subprocess.PIPE,
                    stdout=out,
                    stderr=err,
                    env=env,
                    start_new_session=True,
                )
            except OSError as error:
                hint = "a script needs its interpreter, as in `python3 score.py`"
                problem = f"{self._command[0]} cannot be run ({error.strerror}; {hint})"
                raise _Failure(problem) from None
            self._running.add(process)
            return process


def _last_line(file: IO[bytes]) -> str:
    file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * limits.SCORE_LINE_BYTES))
    return file.read().decode(errors="replace").strip().rpartition("\n")[2].strip()
