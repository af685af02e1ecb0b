"""Confidence intervals, for shares and for any statistic."""

from collections.abc import Iterator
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


def wilson(hits: float, trials: float) -> Estimate:
    """Wilson's (1927) interval for a share, which stays sound at no hits and at all hits."""
    if not trials:
        return Estimate(0.0, 0.0, 1.0)
    share, pull = hits / trials, z_for(CONFIDENCE) ** 2 / trials
    centre = (share + pull / 2) / (1 + pull)
    margin = (pull * share * (1 - share) + pull**2 / 4) ** 0.5 / (1 + pull)
    return Estimate(share, min(share, centre - margin), max(share, centre + margin)).clipped()


def difference(first: Estimate, second: Estimate) -> Estimate:
    """`first - second` for independent estimates, combining their intervals as Newcombe (1998) does."""
    value = first.value - second.value
    below = np.hypot(first.value - first.low, second.high - second.value)
    above = np.hypot(first.high - first.value, second.value - second.low)
    return Estimate(value, float(value - below), float(value + above))


def resamples(size: int, rng: np.random.Generator, rounds: int) -> Iterator[Array]:
    """Bootstrap weights: how often each row is drawn."""
    for _ in range(rounds):
        yield np.bincount(rng.integers(size, size=size), minlength=size).astype(float)


def jackknife_error(without_each: Array) -> float:
    return float(np.sqrt((len(without_each) - 1) * np.var(without_each)))


def jackknife(value: float, without_each: Array) -> Estimate:
    """The interval of a value, from what it is with each of a few equal groups of the data left out in turn."""
    margin = stdtrit(len(without_each) - 1, 0.5 + CONFIDENCE / 2) * jackknife_error(without_each)
    return Estimate(float(value), float(value - margin), float(value + margin))
