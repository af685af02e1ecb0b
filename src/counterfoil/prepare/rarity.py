"""The rule of five: a value is public only if enough different units (accounts, else rows) use it."""

import numpy as np

from counterfoil.arrays import Array

FEWEST = 5


def reach(codes: Array, units: Array, size: int) -> Array:
    """How many different units use each of `size` codes. Codes and units count from 0."""
    span = int(units.max(initial=0)) + 1
    pairs = np.sort(codes.astype(np.int64) * span + units)
    return np.bincount(pairs[np.diff(pairs, prepend=-1) != 0] // span, minlength=size)


def round_significant(values: Array, digits: int) -> Array:
    """Round to a number of significant digits. Zeros, infinities and blanks stay as they are."""
    ordinary = np.isfinite(values) & (values != 0)
    scale = 10.0 ** (np.floor(np.log10(np.abs(np.where(ordinary, values, 1)))) - digits + 1)
    return np.where(ordinary, np.round(values / scale) * scale, values)
