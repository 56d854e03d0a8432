"""One-sided tests that a mean is above zero. Each returns a p-value.

A sample is a list of (value, count). Two tests are used.

`mean_p` trusts the sample to show what can happen: it is the sign test, or Student's t.

`unseen_loss_p` does not. It adds one observation of the worst value, gives every observation an
independent exponential weight, and returns the chance that the weighted sum is not above zero.
This is Gaffke's test. With two possible values it is the Clopper-Pearson bound, and with wins,
ties and losses of one size it is the sign test. `pass_fail_p` is the same test, computed exactly.

Only `log`, `exp` and their kin may differ between platforms, so no choice of test rests on them.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from operator import mul
from typing import NamedTuple

from .distributions import fair_coin_tail, normal_tail, student_tail

Sample = Sequence[tuple[float, float]]

_SAME_SIZE = 1e-9
_NEAR_CENTRE = 0.05  # In standard deviations. The saddlepoint formula is 0/0 at the centre.
_NEGLIGIBLE = 1e-17
_RESCALE_ABOVE = 1e100


class Moments(NamedTuple):
    """What `mean_p` needs to know of a sample."""

    size: float
    mean: float
    deviation: float  # The root mean square distance from the mean.
    skewness: float
    wins: float
    losses: float
    one_size: bool  # Whether all values that are not zero are equally far from it.

    def times(self, factor: float) -> "Moments":
        """Return the moments of a sample like this one, `factor` times as large."""
        return self._replace(
            size=self.size * factor, wins=self.wins * factor, losses=self.losses * factor
        )


def moments_of(sample: Sample) -> Moments:
    """Summarize a sample. The result does not depend on its order."""
    values, counts = [value for value, _ in sample], [count for _, count in sample]
    size = sum(counts)
    distances = [abs(value) for value in values if value]
    if not distances:
        return Moments(size, 0.0, 0.0, 0.0, 0, 0, one_size=True)
    unit = max(distances)  # Working in this unit keeps cubes from overflowing or vanishing.
    mean = _total(values, counts) / size
    gaps = [(value - mean) / unit for value in values]
    variance = _total(_squares(gaps), counts) / size
    third = _total(map(mul, _squares(gaps), gaps), counts) / size
    return Moments(
        size=size,
        mean=mean,
        deviation=math.sqrt(variance) * unit,
        skewness=third / (variance * math.sqrt(variance)) if variance else 0.0,
        wins=sum([count for value, count in sample if value > 0]),
        losses=sum([count for value, count in sample if value < 0]),
        one_size=unit - min(distances) <= _SAME_SIZE * unit,
    )


def _total(values: Iterable[float], counts: Sequence[float]) -> float:
    """Add up values, each as many times as its count."""
    return math.fsum(map(mul, values, counts))


def _squares(values: Sequence[float]) -> Iterator[float]:
    return map(mul, values, values)


def mean_p(moments: Moments) -> float:
    """Test by signs where only they vary, and otherwise by the stricter of t and Hall's t."""
    if moments.one_size or not moments.deviation:
        return fair_coin_tail(moments.wins, moments.losses)
    t = moments.mean / moments.deviation * math.sqrt(moments.size - 1)
    skew = moments.skewness / math.sqrt(moments.size)
    hall = t + skew * t * t / 3 + skew * skew * t * t * t / 27 + skew / 6
    # However alike the wins are, a fair coin gives this many in a row with this chance.
    all_heads = math.pow(0.5, moments.wins + moments.losses)
    return max(student_tail(min(t, hall), moments.size - 1), all_heads)


def unseen_loss_p(sample: Sample, worst: float) -> float:
    """Approximate Gaffke's test, by the saddlepoint formula of Lugannani and Rice."""
    values = [value for value, _ in sample] + [worst]
    counts = [count for _, count in sample] + [1]
    lowest = min(values)
    unit = max(-lowest, *values[:-1])
    if lowest >= -_NEGLIGIBLE * unit:
        return 0.0 if unit else 1.0
    values = [value / unit for value in values]
    total, spread = _total(values, counts), math.sqrt(_total(_squares(values), counts))
    if total < _NEAR_CENTRE * spread:
        return normal_tail(total / spread)
    tilt, curvature = _saddlepoint(values, counts, limit=-unit / lowest)
    root = math.sqrt(2 * _total([math.log1p(tilt * value) for value in values], counts))
    density = math.exp(-root * root / 2) / math.sqrt(2 * math.pi)
    return max(0.0, normal_tail(root) + density * (1 / (tilt * math.sqrt(curvature)) - 1 / root))


def _saddlepoint(values: list[float], counts: list[float], limit: float) -> tuple[float, float]:
    """Find the tilt below `limit` at which the weighted sum has mean zero, and its variance there.

    This is Newton's method, which halves the bracket whenever a step would leave it.
    """
    low, high, tilt, curvature = 0.0, limit, 0.0, 0.0
    for _ in range(200):
        tilted = [value / (1 + tilt * value) for value in values]
        slope, curvature = _total(tilted, counts), _total(_squares(tilted), counts)
        if slope * slope <= 1e-16 * curvature:
            break
        low, high = (tilt, high) if slope > 0 else (low, tilt)
        tilt += slope / curvature
        if not low < tilt < high * (1 - 1e-12):
            tilt = (low + high) / 2
    return tilt, curvature


def pass_fail_p(sample: Sequence[tuple[float, int]], worst: float) -> float:
    """Compute Gaffke's test exactly, where the gains or the losses all have one size.

    Passes and failures always give such a sample, whatever the margin. The weights of the side
    with one size are then the waits between events of a Poisson process, and the question is how
    many events fit in the other side's weighted sum.
    """
    if worst >= 0:
        return 0.0
    gains = [(value, count) for value, count in sample if value > 0]
    losses = [(-value, count) for value, count in [*sample, (worst, 1)] if value < 0]
    if not gains:
        return 1.0
    if all(size == -worst for size, _ in losses):
        events = sum(count for _, count in losses)
        return min(1.0, math.fsum(islice(_event_chances(gains, -worst), events)))
    [(gain, events)] = gains
    chances = _event_chances(losses, gain)
    fewer = math.fsum(islice(chances, events))
    if fewer < 0.999:
        return 1 - fewer
    tail = next(chances)  # Subtracting from 1 would lose a small p-value's digits.
    for chance in chances:
        if chance <= _NEGLIGIBLE * tail:
            break
        tail += chance
    return tail


def _event_chances(sample: Sample, wait: float) -> Iterator[float]:
    """Yield the chance that 0, 1, 2... events, `wait` apart on average, fit in the weighted sum.

    The number is a sum of negative binomials, whose chances follow one from another.
    """
    odds = [value / (value + wait) for value, _ in sample]
    log_scale = -math.fsum([count * math.log1p(value / wait) for value, count in sample])
    chance, carried, events = 1.0, [0.0] * len(sample), 0
    while True:
        yield math.exp(math.log(chance) + log_scale) if chance else 0.0
        events += 1
        carried = [odd * (chance + held) for odd, held in zip(odds, carried, strict=True)]
        chance = sum([held * count for held, (_, count) in zip(carried, sample, strict=True)])
        chance /= events
        if chance > _RESCALE_ABOVE:
            log_scale += math.log(chance)
            chance, carried = 1.0, [held / chance for held in carried]
