"""One metric on one set of tasks: what counts as evidence there, and which test judges it.

A unit is a task or, where tasks come in groups, a group. Its surplus is the candidate's gain on it
plus what the criterion allows to be lost, so every test asks whether the mean surplus is above 0.

    scores                        goal with no least gain    other goal     guardrail
    passes and failures by task   mean_p, the sign test      pass_fail_p    pass_fail_p
    any other                     mean_p                     mean_p         mean_p and unseen_loss_p
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import pairwise

from .model import Goal, Guardrail
from .significance import Moments, mean_p, moments_of, pass_fail_p, unseen_loss_p

# A gain this small beside the scores is the rounding of an average, and counts as a tie.
_ROUNDING = 1e-12


class Scale:
    """What one metric's scores, over all tasks and both policies, show of the way it is scored."""

    def __init__(self, baseline: Sequence[float], candidate: Sequence[float]) -> None:
        self._scores = {*baseline, *candidate}
        self.pass_fail = self._scores <= {0, 1}

    @cached_property
    def step(self) -> float:
        """The least that a task should be thought able to lose: one point, or one grade."""
        scores = sorted(self._scores)
        is_rate = scores[0] >= 0 and scores[-1] == 1
        point = 1 if is_rate or all(score == int(score) for score in scores) else 0
        return max(point, min((high - low for low, high in pairwise(scores)), default=0))


class Comparison:
    """Both policies' scores for one goal or guardrail. `groups` has each task's group, or is None.

    With fewer than `min_units` units, scores other than passes and failures are not tested.
    """

    def __init__(
        self,
        criterion: Goal | Guardrail,
        baseline: Sequence[float],
        candidate: Sequence[float],
        groups: Sequence[str] | None,
        scale: Scale,
        min_units: int,
    ) -> None:
        self.criterion, self.scale = criterion, scale
        self.baseline, self.candidate = baseline, candidate
        self.task_count = len(baseline)
        self.sign = 1 if criterion.better == "higher" else -1
        self.baseline_mean = math.fsum(baseline) / self.task_count
        self._members = _members_of(groups) if groups else None
        self.unit_count = len(self._members or baseline)
        self.exact = scale.pass_fail and self.unit_count == self.task_count
        self.min_units = 1 if self.exact else min_units
        self._absolute, relative = criterion.allowance
        self._relative = -relative if self.baseline_mean < 0 else relative
        self.mean_allowance = self._absolute + self._relative * self.baseline_mean

    def p_value(self) -> float | None:
        """Test the criterion. Returns None if there are too few units to test it."""
        if self.unit_count < self.min_units:
            return None
        if self.exact and any(self.criterion.allowance):
            return pass_fail_p(self.sample, self.worst_surplus)
        return self.projected_p_value(1.0)  # A float, since mixed arithmetic is slower.

    def projected_p_value(self, factor: float) -> float:
        """Return the p-value that `factor` times as many tasks would give, with like results."""
        if self.exact and any(self.criterion.allowance):
            return self._unseen_loss_p(factor)
        p_value = mean_p(self.moments.times(factor))
        if isinstance(self.criterion, Guardrail):
            return max(p_value, self._unseen_loss_p(factor))
        return p_value

    @cached_property
    def gains(self) -> list[float]:
        """How much better the candidate did on each task."""
        pairs = zip(self.baseline, self.candidate, strict=True)
        sign = self.sign
        return [
            sign * (new - old) if abs(new - old) > _ROUNDING * abs(old) else 0 for old, new in pairs
        ]

    @cached_property
    def sample(self) -> list[tuple[float, int]]:
        """Each surplus that a unit has, in rising order, with how many units have it."""
        surpluses = self.gains
        if any(self.criterion.allowance):
            surpluses = self._surpluses(zip(self.gains, self.baseline, strict=True))
        counts = Counter(self.by_unit(surpluses))
        return [(surplus, counts[surplus]) for surplus in sorted(counts)]

    @cached_property
    def moments(self) -> Moments:
        """The summary of `sample`."""
        return moments_of(self.sample)

    @cached_property
    def worst_loss(self) -> float:
        """The loss that a guardrail's test supposes the next unit to have."""
        return max(self.scale.step, *map(abs, self.by_unit(self.gains)))

    @cached_property
    def worst_surplus(self) -> float:
        """The surplus of a unit with the worst loss."""
        if self.exact:
            return self._surpluses([(-1, 1 if self.sign > 0 else 0)])[0]
        return self.mean_allowance - self.worst_loss

    def by_unit(self, values: list[float]) -> list[float]:
        """Turn a value for each task into one for each unit, with the same mean.

        A group weighs as much as its tasks, so that wins in many small groups cannot hide a loss
        in a large one.
        """
        if self._members is None:
            return values
        share = self.unit_count / self.task_count
        return [_total([values[task] for task in tasks]) * share for tasks in self._members]

    def _surpluses(self, tasks: Iterable[tuple[float, float]]) -> list[float]:
        """Return the surplus of each task, given as its gain and its baseline's score."""
        absolute, relative = self._absolute, self._relative
        return [
            surplus
            if abs(surplus := gain + absolute + relative * old) > _ROUNDING * abs(gain)
            else 0
            for gain, old in tasks
        ]

    def _unseen_loss_p(self, factor: float) -> float:
        return unseen_loss_p(self.sample, self.worst_surplus, factor)


def _members_of(groups: Sequence[str]) -> list[list[int]]:
    members = defaultdict(list)
    for task, group in enumerate(groups):
        members[group].append(task)
    return list(members.values())


def _total(values: list[float]) -> float:
    total = math.fsum(values)
    return total if abs(total) > _ROUNDING * max(map(abs, values)) else 0
