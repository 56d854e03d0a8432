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
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from .distributions import fair_coin_tail, normal_tail, student_tail

Sample = Sequence[tuple[float, float]]

_SAME_SIZE = 1e-9
_NEAR_CENTRE = 0.05  # In standard deviations. The saddlepoint formula is 0/0 at the centre.
_AT_THE_SADDLEPOINT = 1e-9  # In standard deviations too.
_MOST_STEPS = 200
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

    def mirrored(self) -> "Moments":
        """Return the moments of this sample with every sign turned."""
        return self._replace(
            mean=-self.mean, skewness=-self.skewness, wins=self.losses, losses=self.wins
        )

    def times(self, factor: float) -> "Moments":
        """Return the moments of a sample like this one, `factor` times as large."""
        return self._replace(
            size=self.size * factor, wins=self.wins * factor, losses=self.losses * factor
        )


def moments_of(sample: Sample) -> Moments:
    """Summarize a sample."""
    size = sum([count for _, count in sample])
    distances = [abs(value) for value, _ in sample if value]
    if not distances:
        return Moments(size, 0.0, 0.0, 0.0, 0, 0, one_size=True)
    unit = max(distances)  # Working in this unit keeps cubes from overflowing or vanishing.
    mean = math.fsum([value * count for value, count in sample]) / size
    squares = cubes = wins = losses = 0.0
    for value, count in sample:
        gap = (value - mean) / unit
        square = gap * gap * count
        squares += square
        cubes += square * gap
        if value > 0.0:
            wins += count
        elif value < 0.0:
            losses += count
    variance = squares / size
    return Moments(
        size=size,
        mean=mean,
        deviation=math.sqrt(variance) * unit,
        skewness=cubes / size / (variance * math.sqrt(variance)) if variance else 0.0,
        wins=wins,
        losses=losses,
        one_size=unit - min(distances) <= _SAME_SIZE * unit,
    )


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


def unseen_loss_p(sample: Sample, worst: float, factor: float = 1.0) -> float:
    """Approximate Gaffke's test, by the saddlepoint formula of Lugannani and Rice.

    The sample is taken to be `factor` times as large.
    """
    values = [value for value, _ in sample]
    lowest = min([*values, worst])
    unit = max(-lowest, *values)
    if lowest >= -_NEGLIGIBLE * unit:
        return 0.0 if unit else 1.0
    scaled = [(value / unit, count * factor) for value, count in sample] + [(worst / unit, 1.0)]
    total, variance = _tilted(scaled, 0.0)
    if total < _NEAR_CENTRE * math.sqrt(variance):
        return normal_tail(total / math.sqrt(variance))
    tilt, variance = _saddlepoint(scaled, total, variance, pole=-unit / lowest)
    root = math.sqrt(2 * math.fsum([math.log1p(tilt * value) * count for value, count in scaled]))
    density = math.exp(-root * root / 2) / math.sqrt(2 * math.pi)
    return max(0.0, normal_tail(root) + density * (1 / (tilt * math.sqrt(variance)) - 1 / root))


def _tilted(sample: Sample, tilt: float) -> tuple[float, float]:
    """Return the mean and the variance of the weighted sum, with the weights tilted this far."""
    mean = variance = 0.0
    for value, count in sample:
        tilted = value / (1.0 + tilt * value)
        weighted = tilted * count
        mean += weighted
        variance += weighted * tilted
    return mean, variance


def _saddlepoint(sample: Sample, mean: float, variance: float, pole: float) -> tuple[float, float]:
    """Find the tilt at which the weighted sum has mean zero, and its variance there.

    `mean` and `variance` are those with no tilt. This is Newton's method on (pole - tilt) * mean,
    which is convex, so the steps rise to the answer and never pass it.
    """
    tilt = 0.0
    for _ in range(_MOST_STEPS):
        if mean <= _AT_THE_SADDLEPOINT * math.sqrt(variance):
            break
        tilt += mean / (variance + mean / (pole - tilt))
        mean, variance = _tilted(sample, tilt)
    return tilt, variance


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
