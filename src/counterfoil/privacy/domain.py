"""Finding where values lie from noisy counts, where no public schema says."""

import numpy as np
from scipy.special import ndtri

from counterfoil.arrays import Array

FALSE_CELLS = 0.01  # the chance that noise alone makes some cell of a histogram look used


def cells_of(values: Array, edges: Array) -> Array:
    """Each number's cell between `edges`. Those beyond go in the end cells, and blanks in one more after the last."""
    cells = np.searchsorted(edges[1:-1], values, side="right")
    return np.where(np.isnan(values), len(edges) - 1, cells)


def used(counts: Array, deviation: float, false_cells: float = FALSE_CELLS) -> Array:
    """Which noisy counts are too large to be noise alone."""
    return counts > -ndtri(false_cells / len(counts)) * deviation
