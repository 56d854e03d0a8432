"""Trying the crash states of a recording, and shrinking those that fail."""

import errno
import itertools
import time
from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from random import Random

from ..disk.fair import Cut, Lost
from . import explaining
from .checking import Checker, State, Verdict
from .explaining import Explanation
from .images import image_of
from .injection import Injection
from .recorder import Recorder
from .recording import Recording
from .replay import Replay
from .report import Fault, Report, Violation

_MOST_VIOLATIONS = 10
_GRACE_S = 5  # For shrinking a failure that is found as the budget ends.

Progress = Callable[[int, int], None]


class Stop(Exception):
    """The search must end here. The message says why."""


def state_of(
    recording: Recording, replay: Replay, cut: Cut | None = None, lost: Lost = frozenset()
) -> State:
    """Return what a kill leaves where a replay has paused or, given a cut, one of its outcomes."""
    image = image_of(replay.tree.top, recording.ignored, cut, lost)
    for path, entry in image.items():  # A file that is as the run left it has that time too.
        real = recording.after.get(path)
        if entry.modified_ns is None and real and real.content == entry.content:
            image[path] = entry._replace(modified_ns=real.modified_ns)
    return State(image, replay.kernel.printed)


@dataclass
class Search:
    """Fills in a report. Each method goes once through the run."""

    recording: Recording
    moments: list[int]
    checker: Checker
    report: Report
    deadline: float
    keep: Path | None
    progress: Progress
    _by_likeness: dict[tuple[str, ...], Violation] = field(default_factory=dict)
    _by_cause: dict[frozenset[int], Violation] = field(default_factory=dict)
    _by_moment: dict[int, Violation] = field(default_factory=dict)  # Where a kill is enough.

    def stop_everywhere(self, fault: Fault) -> None:
        """Stop the program after each step, and lose nothing."""
        replay, window = Replay(self.recording), None
        for done, moment in enumerate(replay.moments()):
            self._pause(done)
            state = state_of(self.recording, replay)
            problem, is_new = self._count(state)
            if not problem:
                window = None
                continue
            if not window:  # Failures in a row have one cause, which is the first one's step.
                words = "a kill" if fault == "kill" else "a power cut"
                explanation = explaining.of_interruption(replay.tree.steps[moment], words)
                window = self._violation(fault, explanation, state, problem)
            window.states += is_new
            self._by_moment[moment] = window

    def cut_everywhere(self, first: int, last: int | None) -> None:
        """Cut the power after each step, and try the outcomes from `first` up to `last`."""
        replay = Replay(self.recording)
        for done, moment in enumerate(replay.moments()):
            cut = Cut(replay.tree.top, self.recording.ignored)
            self.report.sampled += cut.is_sampled and first == 0
            outcomes = cut.outcomes(Random(f"{self.report.seed} {moment}"))
            for lost in itertools.islice(outcomes, first, last):
                self._pause(done)
                problem, is_new = self._count(state_of(self.recording, replay, cut, lost))
                if problem and is_new:
                    steps = {step for step, _ in lost}
                    known = (v for cause, v in self._by_cause.items() if cause <= steps)
                    like = self._by_moment.get(moment) or next(known, None)
                    (like or self._shrink(replay, moment, cut, lost, problem)).states += 1

    def fail_everywhere(self, recorder: Recorder, whole: Replay, seconds: float) -> None:
        """Run the program again for each call and each error, and check what it then leaves."""
        # A failed sync shows only after a cut, so it is to blame only if a cut alone does no harm.
        worst = _worst_cuts(self.recording, whole)
        survives_a_cut = not any(self.checker.verdict(state).problem for state in worst)
        kinds = {call.number: call.original for call in whole.changes}
        for place in itertools.count():
            for error in (errno.EIO, errno.ENOSPC):
                self._pause(place)
                injection = Injection(kinds, place, error)
                recording, replay = recorder.record_failing(seconds, injection)
                if recording.trace.victim is None:
                    return
                if recording.trace.timed_out:
                    text = f"after {errno.errorcode[error]} from its call {place + 1}, `run` hangs"
                    state = State(recording.before, recording.trace.printed)
                    explanation = Explanation(text, ("hang",))
                    self.report.states += 1
                    self.report.failed += 1
                    self._violation("error", explanation, state, "it was not run").states += 1
                    break
                if not self._check_after_error(recording, replay, survives_a_cut):
                    break

    def _check_after_error(self, recording: Recording, replay: Replay, may_cut: bool) -> bool:
        """Check the end of a run that met an error. Say whether the error was in the folder."""
        step = next((s for s in replay.tree.steps if s.kind == "error" and s.inside), None)
        if not step or not recording.failed or recording.ignored(step.path):
            return False
        states = [state_of(recording, replay)]
        if may_cut and "sync" in recording.failed.name:
            states += _worst_cuts(recording, replay)
        for state in states:
            # It may be a kill's state too, but this is another way to come to it.
            problem = self.checker.verdict(state).problem
            self.report.states += 1
            if problem:
                self.report.failed += 1
                went_on, then_cut = not recording.trace.problem, state is not states[0]
                explanation = explaining.of_error(step, ignored=went_on, then_cut=then_cut)
                self._violation("error", explanation, state, problem).states += 1
                break
        return True

    def _shrink(self, replay: Replay, moment: int, cut: Cut, lost: Lost, problem: str) -> Violation:
        """Find the fewest steps that must be lost, and the first moment at which that fails."""
        state = state_of(self.recording, replay, cut, lost)

        def still_fails(smaller: State) -> bool:
            nonlocal state, problem
            is_late = time.monotonic() > self.deadline + _GRACE_S
            if is_late or not (said := self._count(smaller).problem):
                return False
            state, problem = smaller, said
            return True

        for power in reversed(range(len(_steps(lost)).bit_length())):  # Many at once, then fewer.
            steps, size = _steps(lost), 2**power
            for start in range(0, len(steps), size):
                fewer = cut.keeping(lost, steps[start : start + size])
                if fewer and fewer != lost:
                    smaller = state_of(self.recording, replay, cut, fewer)
                    lost = fewer if still_fails(smaller) else lost
        causes = cut.causes(lost)
        steps = _steps(causes)
        earlier = [m for m in self.moments if steps[-1] <= m < moment]
        found = bisect_left(earlier, True, key=lambda m: still_fails(self._state_at(m, causes)))
        trigger = replay.tree.steps[[*earlier, moment][found]]
        explanation = explaining.of_loss([replay.tree.steps[step] for step in steps], trigger)
        violation = self._violation("power", explanation, state, problem)
        if explanation.sync:  # A torn write must not hide that the same write is never synced.
            self._by_cause[frozenset(steps)] = violation
        return violation

    def _state_at(self, moment: int, causes: Lost) -> State:
        replay = Replay(self.recording)
        next(each for each in replay.moments() if each == moment)
        cut = Cut(replay.tree.top, self.recording.ignored)
        return state_of(self.recording, replay, cut, cut.losing(causes))

    def _count(self, state: State) -> Verdict:
        verdict = self.checker.verdict(state)
        self.report.states += verdict.is_new
        self.report.failed += verdict.is_new and bool(verdict.problem)
        return verdict

    def _violation(self, fault: Fault, why: Explanation, state: State, problem: str) -> Violation:
        """Return the violation that is like this one, which is new if there was none."""
        if why.likeness not in self._by_likeness:
            violation = Violation(fault, why.text, problem, list(why.lost), list(why.sync))
            if self.keep:
                violation.kept = str(self.checker.keep(state, self.keep))
            self._by_likeness[why.likeness] = violation
            self.report.violations.append(violation)
        return self._by_likeness[why.likeness]

    def _pause(self, done: int) -> None:
        self.progress(done, len(self.moments))
        if len(self.report.violations) >= _MOST_VIOLATIONS:
            raise Stop(f"the search ends at {_MOST_VIOLATIONS} kinds of failure")
        if time.monotonic() > self.deadline:
            raise Stop("the budget of time ran out")


def _steps(lost: Lost) -> list[int]:
    return sorted({step for step, _ in lost})


def _worst_cuts(recording: Recording, replay: Replay) -> list[State]:
    cut = Cut(replay.tree.top, recording.ignored)
    return [state_of(recording, replay, cut, lost) for lost in cut.worst()]
