"""Confidence intervals, for shares and for any statistic."""

from collections.abc import Callable, Iterator
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from counterfoil.arrays import Array

CONFIDENCE = 0.95


class Estimate(NamedTuple):
    """A measured value, and the interval in which the true one is expected."""

    value: float
    low: float
    high: float

    def clipped(self, lowest: float = 0.0, highest: float = 1.0) -> "Estimate":
        return Estimate(*(float(min(max(number, lowest), highest)) for number in self))


def z_for(confidence: float) -> float:
    return NormalDist().inv_cdf(0.5 + confidence / 2)


def around(value: float, error: float, confidence: float = CONFIDENCE) -> Estimate:
    """The normal interval for a value with this standard error."""
    margin = z_for(confidence) * error
    return Estimate(float(value), float(value - margin), float(value + margin))


def wilson(hits: float, trials: float, confidence: float = CONFIDENCE) -> Estimate:
    """Wilson's (1927) interval for a share, which stays sound at no hits and at all hits."""
    if not trials:
        return Estimate(0.0, 0.0, 1.0)
    share, pull = hits / trials, z_for(confidence) ** 2 / trials
    centre = (share + pull / 2) / (1 + pull)
    margin = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Estimate(share, min(share, centre - margin), max(share, centre + margin)).clipped()


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first - second` for independent estimates, combining their intervals as Newcombe (1998) does."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - below), float(value + above))


def resamples(size: int, rng: np.random.Generator, rounds: int, groups: Array | None = None) -> Iterator[Array]:
    """Bootstrap weights: how often each row is drawn. Rows with the same code in `groups` are drawn together."""
    groups = np.arange(size) if groups is None else np.unique(groups, return_inverse=True)[1]
    count = int(groups.max()) + 1
    for _ in range(rounds):
        yield np.bincount(rng.integers(count, size=count), minlength=count)[groups].astype(float)


def bootstrap(
    statistic: Callable[[Array], float],
    size: int,
    rng: np.random.Generator,
    *,
    groups: Array | None = None,
    rounds: int = 200,
    confidence: float = CONFIDENCE,
) -> Estimate:
    """The percentile interval of `statistic(weights)` over `size` rows. A round that gives NaN is left out."""
    value = float(statistic(np.ones(size)))
    drawn = np.array([statistic(weights) for weights in resamples(size, rng, rounds, groups)])
    drawn = drawn[np.isfinite(drawn)]
    if not len(drawn):
        return Estimate(value, value, value)
    low, high = np.quantile(drawn, [0.5 - confidence / 2, 0.5 + confidence / 2])
    return Estimate(value, min(value, float(low)), max(value, float(high)))


def jackknife(value: float, without_each: Array, confidence: float = CONFIDENCE) -> Estimate:
    """The interval of a value, from what it is with each of a few equal groups of the data left out in turn."""
    count = len(without_each)
    margin = stdtrit(count - 1, 0.5 + confidence / 2) * np.sqrt((count - 1) * np.var(without_each))
    return Estimate(float(value), float(value - margin), float(value + margin))
