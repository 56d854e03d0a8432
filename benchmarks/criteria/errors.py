"""Candidates that should not be promoted: those at a guardrail's margin, and equal ones."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial

import numpy as np
from numpy.random import Generator

from .trials import RATE, Array, Draw, Row, Share, Store, level, promotes, t_test

CANDIDATES = 100
TASKS = 50
CAMPAIGNS = 30
RUFLO_CAMPAIGNS = 10
GUARDRAIL_RUNS = 700

Noise = Callable[[Generator, tuple[int, ...]], Array]


def _pass_fail_at_margin(rng: Generator) -> tuple[Array, Array, Array]:
    """Of 200 tasks, 2% are won and 7% lost. Returns both policies' scores, and the bar to beat."""
    outcome = rng.choice(3, 200, p=[0.02, 0.07, 0.91])
    baseline = (outcome != 0).astype(float)
    return baseline, (outcome != 1).astype(float), baseline - 0.05


def _normal_at_margin(rng: Generator) -> tuple[Array, Array, Array]:
    baseline = rng.normal(0, 1, 100)
    return baseline, baseline + rng.normal(-0.2, 1, 100), baseline - 0.2


def _latency_at_margin(rng: Generator) -> tuple[Array, Array, Array]:
    task = rng.lognormal(5, 0.8, 100)
    baseline, other = task * rng.lognormal(0, 0.3, (2, 100))
    return baseline, 1.1 * other, 1.1 * baseline


_GUARDRAILS = (
    ("Pass/fail, 200 tasks, margin 0.05", "higher", 0.05, _pass_fail_at_margin),
    ("Normal, 100 tasks, margin 0.2", "higher", 0.2, _normal_at_margin),
    ("Log-normal latency, 100 tasks, margin 10%", "lower", "10%", _latency_at_margin),
)


def guardrails(scale: float) -> Iterator[Row]:
    """Evaluate candidates that surely meet their goal, and whose true loss is the margin."""
    runs = max(2, round(GUARDRAIL_RUNS * scale))
    for seed, (label, better, max_loss, draw_scores) in enumerate(_GUARDRAILS):
        rng = np.random.default_rng([1, seed])
        guardrail = {"metric": "m1", "better": better, "max_loss": max_loss}
        criteria = {"goals": [{"metric": "m0"}], "guardrails": [guardrail]}
        ours, plain = [], []
        for _ in range(runs):
            baseline, candidate, bar = draw_scores(rng)
            failed, passed = np.zeros_like(baseline), np.ones_like(baseline)
            draw = Draw(np.stack([failed, baseline]), np.stack([passed, candidate]))
            ours.append(promotes(criteria, draw))
            p_value = t_test(bar, candidate) if better == "higher" else t_test(candidate, bar)
            plain.append(p_value <= RATE)
        yield Row(label, runs, Share.of(ours), Share.of(plain), None)


def _normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.normal(1, 1, shape)


def _heavy_tailed(rng: Generator, shape: tuple[int, ...]) -> Array:
    return 1 + rng.standard_t(2.5, shape)


def _pass_fail(rng: Generator, shape: tuple[int, ...]) -> Array:
    return (rng.random(shape) < 0.6).astype(float)


def _grades(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.choice([1.0, 2, 3, 4, 5], shape, p=[0.05, 0.1, 0.2, 0.4, 0.25])


def _equal(noise: Noise, rng: Generator, metrics: int = 1) -> Draw:
    return Draw(noise(rng, (metrics, TASKS)), noise(rng, (metrics, TASKS)))


def _related(rng: Generator, *, grouped: bool) -> Draw:
    """Each policy has a pass rate of its own on each block, so a block's samples are alike."""
    rates = rng.beta(0.5, 0.5, (2, 1, 40)).repeat(3, axis=2)
    baseline, candidate = (rng.random(rates.shape) < rates).astype(float)
    return Draw(baseline, candidate, block=3, grouped=grouped)


def _skewed(rng: Generator) -> Draw:
    baseline = _normal(rng, (1, TASKS))
    return Draw(baseline, baseline + 1 - rng.exponential(1, (1, TASKS)))


def _rare_losses(rng: Generator, tasks: int) -> Draw:
    baseline = _normal(rng, (1, tasks))
    return Draw(baseline, baseline + rng.choice([0.1, -0.9], (1, tasks), p=[0.9, 0.1]))


FAIR: dict[str, Callable[[Generator], Draw]] = {
    "Normal": partial(_equal, _normal),
    "Heavy-tailed": partial(_equal, _heavy_tailed),
    "Pass/fail": partial(_equal, _pass_fail),
    "1 to 5": partial(_equal, _grades),
    "Pass/fail, 40 tasks with 3 repeats": partial(_related, grouped=False),
    "Pass/fail, 40 groups of 3 tasks": partial(_related, grouped=True),
    "Normal, 3 goals": partial(_equal, _normal, metrics=3),
}
SKEWED: dict[str, Callable[[Generator], Draw]] = {
    "Differences are a negated exponential": _skewed,
    "Small wins, and a large loss on 1 task in 10": partial(_rare_losses, tasks=TASKS),
    "The same on 100 tasks": partial(_rare_losses, tasks=100),
}


def campaigns(kinds: dict[str, Callable[[Generator], Draw]], scale: float) -> Iterator[Row]:
    """Evaluate 100 candidates that are as good as the champion, and see if one is promoted."""
    runs, ruflo_runs = (max(2, round(count * scale)) for count in (CAMPAIGNS, RUFLO_CAMPAIGNS))
    for label, draw in kinds.items():
        rng = np.random.default_rng([2, *label.encode()])
        drawn = [[draw(rng) for _ in range(CANDIDATES)] for _ in range(runs)]
        ours = Share.of([_campaign(draws) for draws in drawn])
        plain = Share.of([_t_campaign(draws) for draws in drawn])
        ruflo = None
        if len(drawn[0][0].baseline) == 1:
            ruflo = Share.of([_ruflo_campaign(draws) for draws in drawn[:ruflo_runs]])
        yield Row(label, runs, ours, plain, ruflo)


def _campaign(draws: list[Draw]) -> float:
    """Run a campaign in a store with criteria. Returns its chance of going wrong in any order."""
    goals = len(draws[0].baseline)
    store = Store({"goals": [{"metric": f"m{number}"} for number in range(goals)]})
    results = [store.evaluate(draw) for draw in draws]
    p_values = [goals * min(goal.p_value for goal in result.report.goals) for result in results]
    expected = [p_value <= level(index) for index, p_value in enumerate(p_values, 1)]
    shown = [result.promotable for result in results]
    if shown != expected or any(map(store.promote, results)) != any(expected):
        raise AssertionError("The store did not promote by the p-values that it reported.")
    return chance_in_any_order(p_values)


def _t_campaign(draws: list[Draw]) -> float:
    baseline, candidate = np.stack([draw.by_unit() for draw in draws], axis=1)
    return chance_in_any_order((t_test(baseline, candidate).min(1) * baseline.shape[1]).tolist())


def _ruflo_campaign(draws: list[Draw]) -> bool:
    store = Store(None)
    return any(store.promote(store.evaluate(draw)) for draw in draws)


def chance_in_any_order(p_values: Sequence[float]) -> float:
    """Return the share of all orders of these candidates in which one reaches its level.

    Equal candidates could have come in any order, so this has the same mean as the one order that
    was run, and far less noise. Place the strongest first: it has the fewest places to fail in.
    """
    none_passes, count = 1.0, len(p_values)
    for placed, p_value in enumerate(sorted(p_values)):
        passing_places = math.floor(math.sqrt(level(1) / max(p_value, 1e-30)))
        none_passes *= max(0, count - passing_places - placed) / (count - placed)
    return 1 - none_passes
