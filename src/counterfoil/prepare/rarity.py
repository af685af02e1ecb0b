"""The rule of five: a value is public only if enough different units (accounts, else rows) use it."""

import numpy as np

from counterfoil.arrays import Array

FEWEST = 5


def reach(codes: Array, units: Array, size: int) -> Array:
    """How many different units use each of `size` codes. Codes and units count from 0."""
    span = int(units.max(initial=0)) + 1
    pairs = np.sort(codes.astype(np.int64) * span + units)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] // span, minlength=size)


def count_units(units: Array) -> int:
    return int(np.count_nonzero(np.bincount(units)))


def round_significant(values: Array, digits: int) -> Array:
    """Round to a number of significant digits. Zeros, infinities and blanks stay as they are."""
    ordinary = np.isfinite(values) & (values != 0)
    scale = 10.0 ** (np.floor(np.log10(np.abs(np.where(ordinary, values, 1)))) - digits + 1)
    return np.where(ordinary, np.round(values / scale) * scale, values)


def roundest(low: float, high: float) -> float:
    """The whole number in a range that has the most trailing zeros, and of those the nearest to its middle."""
    for zeros in range(16, 0, -1):
        candidate = round((low + high) / 2 / 10**zeros) * 10**zeros
        if low <= candidate <= high:
            return float(candidate)
    return float(round((low + high) / 2))


def public_bounds(ticks: Array, units: Array) -> tuple[float, float]:
    """A rounded range of whole numbers that leaves out the far values of the few most extreme units."""

    def upper(values: Array) -> float:
        highest = np.full(units.max() + 1, -np.inf)
        np.maximum.at(highest, units, values)
        top = np.sort(highest[highest > -np.inf])[::-1][: 2 * FEWEST]
        fifth = top[:FEWEST][-1]
        # The tail goes on past the fifth unit for as far as it came from the tenth.
        room = min(top[0] - fifth, fifth - top[-1])
        return roundest(fifth + room / 2, fifth + room)

    low, high = -upper(-ticks), upper(ticks)
    return (low, high) if low <= high else (roundest(high, low),) * 2
