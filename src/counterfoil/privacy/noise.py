"""Chance for privacy, from the operating system's CSPRNG. None of it can be seeded: a seed would undo the noise."""

import math
import os

import numpy as np
from scipy.special import ndtri

from counterfoil.arrays import Array

BITS = 52
GRID_BITS = 12  # a noisy value is a multiple of about its deviation over 2**12


def uniform(size: int | tuple[int, ...]) -> Array:
    """Numbers strictly between 0 and 1."""
    words = np.frombuffer(os.urandom(8 * int(np.prod(size))), np.uint64)
    return (((words >> np.uint64(64 - BITS)).view(np.int64) + 0.5) * 2.0**-BITS).reshape(size)


def noisy(values: Array | float, deviation: float) -> Array:
    """The Gaussian mechanism.

    The sum is rounded to a grid far coarser than the noise's own, since the low bits of a floating-point sum can
    tell what was added to (Mironov 2012).
    """
    if deviation == 0:
        return np.array(values, float)
    step = 2.0 ** (math.floor(math.log2(deviation)) - GRID_BITS)
    return np.rint((values + deviation * ndtri(uniform(np.shape(values)))) / step) * step


def choose(scores: Array, epsilon: float, sensitivity: float = 1.0) -> int:
    """The exponential mechanism: the place of a high score. It costs `epsilon`, or `epsilon**2 / 8` of zCDP."""
    gumbel = -np.log(-np.log(uniform(len(scores))))
    return int(np.argmax(scores * (epsilon / (2 * sensitivity)) + gumbel))


def poisson_sample(units: int, rate: float) -> Array:
    """The ascending places of the units that win a coin flip each. The gaps between winners are what is drawn."""
    if rate >= 1:
        return np.arange(units)
    parts, last = [np.zeros(0)], -1.0
    while last < units:
        expected = (units - last) * rate
        gaps = np.floor(np.log(uniform(int(expected + 4 * expected**0.5) + 1)) / math.log1p(-rate)) + 1
        parts.append(last + np.cumsum(gaps))
        last = parts[-1][-1]
    places = np.concatenate(parts)
    return places[places < units].astype(np.int64)
