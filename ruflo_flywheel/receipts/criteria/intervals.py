"""How large a gain may be, and how many tasks would show it. These advise, and never decide."""

import math

from ... import limits
from .comparison import Comparison
from .distributions import student_quantile
from .model import Guardrail
from .significance import Moments, moments_of, unseen_loss_p

_HALVINGS = 11


def gain_interval(comparison: Comparison, level: float) -> tuple[float, float] | None:
    """Bound the mean gain, each end at the one-sided `level`. One unit gives no interval."""
    if comparison.unit_count < 2:
        return None
    gains = comparison.gains
    if comparison.exact:
        wins, losses, tasks = gains.count(1), gains.count(-1), len(gains)
        return (
            _least_pass_fail_gain(wins, losses, tasks, level),
            -_least_pass_fail_gain(losses, wins, tasks, level),
        )
    mean = math.fsum(gains) / len(gains)
    residuals = comparison.by_unit([gain - mean for gain in gains])
    sample = [(residual, 1.0) for residual in residuals]
    moments = moments_of(sample)
    low, high = _least_mean(moments, level), -_least_mean(moments.mirrored(), level)
    if isinstance(comparison.criterion, Guardrail):  # Like its test, suppose one more loss.
        with_a_loss = moments_of([*sample, (-comparison.worst_loss - mean, 1)])
        low = min(low, _least_mean(with_a_loss._replace(skewness=0.0), level))
    return mean + low, mean + high


def _least_mean(moments: Moments, level: float) -> float:
    """Return the lower bound of a mean, by the stricter of Student's t and Hall's correction."""
    t = student_quantile(level, int(moments.size) - 1)
    skew = moments.skewness / math.sqrt(moments.size)
    if skew < -1e-9:
        t = max(t, 3 * (math.cbrt(1 + skew * (t - skew / 6)) - 1) / skew)
    return moments.mean - t * moments.deviation / math.sqrt(moments.size - 1)


def _least_pass_fail_gain(wins: int, losses: int, tasks: int, level: float) -> float:
    """Find the greatest gain that the test of passes and failures would still rule out."""
    counts = [(1, wins), (0, tasks - wins - losses), (-1, losses)]
    high = (wins - losses) / tasks
    reach = -math.log(level)  # Bernstein's inequality, a little widened, brackets the answer.
    low = max(-1.0, high - (math.sqrt(2 * reach * (wins + losses + 1)) + 2 * reach) / tasks)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        sample = [(gain - middle, count) for gain, count in counts if count]
        if middle > -1 and unseen_loss_p(sample, -1 - middle) <= level:
            low = middle
        else:
            high = middle
    return low


def tasks_needed(comparison: Comparison, level: float) -> int | None:
    """Estimate how many tasks with results like these would reach `level`.

    Returns None if no number within the limit on tasks would.
    """
    if comparison.moments.mean <= 0:
        return None
    low = max(1.0, comparison.min_units / comparison.unit_count, 2 / comparison.unit_count)
    high = limits.PAIRED_TASKS / comparison.task_count
    if low > high or comparison.projected_p_value(high) > level:
        return None
    if comparison.projected_p_value(low) <= level:
        return max(comparison.task_count + 1, round(low * comparison.task_count))
    for _ in range(_HALVINGS):
        middle = math.sqrt(low * high)
        if comparison.projected_p_value(middle) <= level:
            high = middle
        else:
            low = middle
    tasks = math.ceil(high * comparison.task_count)
    step: int = 10 ** max(0, len(str(tasks)) - 2)  # Two digits are all that the estimate deserves.
    return math.ceil(tasks / step) * step
