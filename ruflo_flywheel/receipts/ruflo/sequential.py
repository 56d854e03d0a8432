"""The sequential test, which keeps repeated attempts from promoting a lucky candidate.

A win multiplies the e-value by 3/2 and a loss by 1/2. The k-th receipt tested must reach
pi^2 k^2 / (6 * 0.05), so that all tests together give a false promotion at most 5% of the time.
The comparison is in integers, and so gives the same answer on every platform.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from typing import NamedTuple

from .model import PairedOutcome

TIE_MARGIN = 1e-9
_PI_SQUARED_E30 = 9_869604401_089358618_834490999_876


class Tally(NamedTuple):
    """How many pairs the candidate won and lost, of how many."""

    wins: int
    losses: int
    pairs: int


def tally(outcomes: Sequence[PairedOutcome]) -> Tally:
    """Count the wins and the losses. A difference within the margin is neither."""
    gains = [float(o.candidate_score) - float(o.baseline_score) for o in outcomes]
    wins = len([gain for gain in gains if gain > TIE_MARGIN])
    return Tally(wins, len([gain for gain in gains if gain < -TIE_MARGIN]), len(gains))


def passes(wins: int, losses: int, test_index: int) -> bool:
    """Say whether these wins and losses pass the test with this number."""
    evidence: int = 3 ** (wins + 1) * 10**29
    return evidence >= (_PI_SQUARED_E30 * test_index**2) << (wins + losses)


def wins_needed(losses: int, test_index: int) -> int:
    """Return the fewest wins that pass a test despite these losses."""
    enough = 2 * losses + 4 * test_index.bit_length() + 9
    return bisect_left(range(enough), True, key=lambda wins: passes(wins, losses, test_index))


def threshold(test_index: int) -> float:
    """Return the e-value that a test must reach, for display. Decisions use `passes`."""
    return math.pi**2 * test_index**2 / 0.3


def tasks_needed(counts: Tally, test_index: int) -> int | None:
    """Estimate how many tasks would pass at this rate, or return None if none would."""
    growth = counts.wins * math.log(1.5) + counts.losses * math.log(0.5)
    if growth <= 0:
        return None
    return math.ceil(counts.pairs * math.log(threshold(test_index)) / growth)
