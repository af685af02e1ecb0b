"""Bounds and categories that are paid for, where no public schema gives them.

Each function is one Gaussian release of sensitivity 1: a unit has a weight of 1, however many rows it has.
`units` gives each row's unit as a code from 0, and None means that each row is its own.
"""

import numpy as np
import polars as pl
from scipy.special import ndtri

from counterfoil.arrays import Array
from counterfoil.privacy.noise import noisy, one_row_each

SMALLEST, LARGEST = -20, 52  # powers of two
_POWERS = 2.0 ** np.arange(SMALLEST, LARGEST + 1)
# Cell i reaches from LOG_GRID[i] to LOG_GRID[i + 1]. The middle one holds zero.
LOG_GRID = np.concatenate([-_POWERS[::-1], _POWERS])
FALSE_CELLS = 0.01  # the chance that noise alone makes some cell of a histogram look used


def histogram(cells: Array, size: int, units: Array | None, noise_multiplier: float) -> Array:
    """Noisy counts of units in `size` cells. A unit is shared out over its rows' cells."""
    weights = None if units is None else 1 / np.bincount(units)[units]
    return noisy(np.bincount(cells, weights, size), noise_multiplier)


def cells_of(values: Array, edges: Array) -> Array:
    """Each number's cell between `edges`. Those beyond go in the end cells, and blanks in one more after the last."""
    cells = np.searchsorted(edges[1:-1], values, side="right")
    return np.where(np.isnan(values), len(edges) - 1, cells)


def used(counts: Array, deviation: float, false_cells: float = FALSE_CELLS) -> Array:
    """Which noisy counts are too large to be noise alone."""
    return counts > -ndtri(false_cells / len(counts)) * deviation


def bounds_from(counts: Array, deviation: float) -> tuple[float, float] | None:
    """The span of the used cells of `LOG_GRID`, or None if noise hides them all."""
    places = np.flatnonzero(used(counts[: len(LOG_GRID) - 1], deviation))
    if not len(places):
        return None
    low, high = LOG_GRID[places[0]], LOG_GRID[places[-1] + 1]
    return (0.0 if abs(low) == _POWERS[0] else float(low)), (0.0 if abs(high) == _POWERS[0] else float(high))


def bounds(values: Array, units: Array | None, noise_multiplier: float) -> tuple[float, float] | None:
    """Powers of two between which nearly all values lie, or None if there are too few to tell. NaN is a blank."""
    counts = histogram(cells_of(values, LOG_GRID), len(LOG_GRID), units, noise_multiplier)
    return bounds_from(counts, noise_multiplier)


def categories(values: pl.Series, units: Array | None, noise_multiplier: float, delta: float) -> dict[str, float]:
    """The common values, as text and sorted, with noisy counts of units.

    A value that only one unit has shows with a chance of at most `delta`, which is to be added to the release's own.
    """
    given = (values if units is None else values.gather(one_row_each(units))).cast(pl.String).drop_nulls()
    table = given.alias("value").value_counts().sort("value")
    counts = noisy(table["count"].to_numpy(), noise_multiplier)
    # The thousandth allows for the grid to which `noisy` rounds.
    common = counts > 1 + (1e-3 - ndtri(delta)) * noise_multiplier
    return dict(zip(table["value"].filter(common), counts[common].tolist(), strict=True))
