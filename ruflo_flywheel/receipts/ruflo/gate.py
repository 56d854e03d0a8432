"""The gate `ruflo.flywheel-gate/v1`: is the candidate better, by enough, and not by luck?"""

import hashlib
import math
from collections.abc import Mapping, Sequence
from typing import Literal

from ...common.once import once_per_job
from ...errors import BadInput
from .decimals import write_decimal
from .model import Statistics

GATE_VERSION = "ruflo.flywheel-gate/v1"
ITERATIONS = 10_000
MINIMUM_LIFT = 0.02
MINIMUM_PROBABILITY = 0.95
_LOWER_TAIL = 0.025
_SMALLEST_BASELINE = 1e-12


def bootstrap_seed(corpus_hash: str, candidate_id: str, baseline_ref: str, run_id: str) -> bytes:
    """Derive the bootstrap's seed from what identifies an evaluation."""
    parts = ("ruflo/bootstrap/v1", corpus_hash, candidate_id, baseline_ref, run_id)
    return hashlib.sha256("".join(parts).encode()).digest()


@once_per_job
def compute_statistics(
    baseline_score: str,
    candidate_score: str,
    deltas: Sequence[str],
    anchor_regression: str,
    seed: bytes,
    iterations: int,
) -> Statistics:
    """Compute the lift and the bootstrap from the written strings, as a verifier must."""
    from .bootstrap import resample  # numpy is slow to import, and most commands never need it.

    baseline, regression = float(baseline_score), float(anchor_regression)
    lift = (float(candidate_score) - baseline) / max(abs(baseline), _SMALLEST_BASELINE)
    positive, ci_low = resample(
        [float(delta) for delta in deltas],
        int.from_bytes(seed[:4]),
        iterations,
        rank=math.floor(_LOWER_TAIL * iterations),
    )
    if not all(map(math.isfinite, (lift, ci_low, regression))):
        raise BadInput("invalid_value", "The scores are too large for a double. Scale them down.")
    probability = positive / iterations
    significant = probability >= MINIMUM_PROBABILITY and ci_low > 0
    return Statistics(
        rule_version=GATE_VERSION,
        relative_lift=write_decimal(lift),
        probability=write_decimal(probability),
        ci_low=write_decimal(ci_low),
        frozen_anchor_regression=write_decimal(regression),
        iterations=iterations,
        seed_hex=seed.hex(),
        significant=significant,
        accepted=significant and lift >= MINIMUM_LIFT and regression <= 0,
    )


def decision(statistics: Statistics, gates: Mapping[str, bool]) -> Literal["accepted", "rejected"]:
    """Accept a candidate if its statistics do, and every gate passed."""
    return "accepted" if statistics.accepted and all(gates.values()) else "rejected"


def lacks_only_lift(statistics: Statistics) -> bool:
    """Say whether the statistics fall short in nothing but the size of a gain."""
    return (
        0 < float(statistics.relative_lift) < MINIMUM_LIFT and len(shortfalls(statistics, {})) == 1
    )


def shortfalls(statistics: Statistics, gates: Mapping[str, bool]) -> list[str]:
    """List, in words, why a receipt was rejected."""
    reasons = [f"the gate {name!r} failed" for name, passed in gates.items() if not passed]
    if float(statistics.relative_lift) < MINIMUM_LIFT:
        reasons.append(f"the lift is {statistics.relative_lift}, below {MINIMUM_LIFT}")
    if not statistics.significant:
        reasons.append(
            f"the gain is not significant (its lower bound, {statistics.ci_low}, must be above 0)"
        )
    if float(statistics.frozen_anchor_regression) > 0:
        reasons.append(f"the anchor regressed by {statistics.frozen_anchor_regression}")
    return reasons
