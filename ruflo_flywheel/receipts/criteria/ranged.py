"""The tests of a receipt of v2: those of v1, made stricter by the range that scores can take.

A sample cannot show a failure that is too rare to be in it. So all but the exact tests of passes
and failures must also pass Gaffke's, which supposes one more unit that loses the whole range.
"""

from collections import Counter
from collections.abc import Sequence
from functools import cached_property

from .comparison import Comparison, Scale
from .model import Goal, Guardrail
from .significance import mean_p


class RangedScale(Scale):
    """A scale with the lowest and the highest score that a task is thought able to get.

    They are those of 0 and the scores, or of the `stated` range and the scores.
    """

    def __init__(
        self, baseline: Sequence[float], candidate: Sequence[float], stated: Sequence[float]
    ) -> None:
        super().__init__(baseline, candidate)
        ends = [*(stated or [0]), min(self._scores), max(self._scores)]
        self.low, self.high = min(ends), max(ends)
        self.widened = bool(stated) and (self.low, self.high) != (min(stated), max(stated))
        self.pass_fail = self.pass_fail and self.low >= 0 and self.high <= 1


class RangedComparison(Comparison):
    """A comparison whose p-value is never below that of v1, nor below Gaffke's over the range."""

    def __init__(
        self,
        criterion: Goal | Guardrail,
        baseline: Sequence[float],
        candidate: Sequence[float],
        groups: Sequence[str] | None,
        scale: RangedScale,
        min_units: int,
    ) -> None:
        super().__init__(criterion, baseline, candidate, groups, scale, min_units)
        self.scale: RangedScale = scale
        self._groups = groups

    def projected_p_value(self, factor: float) -> float:
        """Return the p-value that `factor` times as many tasks would give, with like results."""
        if self.exact:
            return super().projected_p_value(factor)
        p_value = max(mean_p(self.moments.times(factor)), self._unseen_loss_p(factor))
        if isinstance(self.criterion, Goal) and self.criterion.min_gain:
            # A least gain turns ties into small losses, which Student's t counts as evidence.
            return max(p_value, self._without_margin.projected_p_value(factor))
        return p_value

    def worse_p_value(self) -> float:
        """Test that the candidate is worse: with no margin, no unseen loss and no least size."""
        plain = self._without_margin if any(self.criterion.allowance) else self
        return mean_p(plain.moments.mirrored())

    @cached_property
    def worst_surplus(self) -> float:
        """The surplus of the largest unit, if each of its tasks lost all that it can."""
        if self.exact:
            return super().worst_surplus
        ends = self.scale.low, self.scale.high
        worst = min(self._surpluses((self.sign * (new - old), old) for old in ends for new in ends))
        if self._groups:
            worst *= max(Counter(self._groups).values()) * self.unit_count / self.task_count
        return worst if isinstance(self.criterion, Goal) else min(worst, super().worst_surplus)

    @cached_property
    def _without_margin(self) -> "RangedComparison":
        goal = Goal(self.criterion.metric, self.criterion.better)
        return RangedComparison(goal, self.baseline, self.candidate, self._groups, self.scale, 1)
