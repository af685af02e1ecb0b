"""A linear guess at the bin. As an anchor it gives the trees in one split what would take them many."""

import numpy as np
from numba import njit
from scipy.special import ndtri

from counterfoil.arrays import Array
from counterfoil.store.record import Record, Stored

FEWEST_BINS = 8
FITTED_ROWS = 20_000
RIDGE = 10.0
LEAST_EXPLAINED = 0.02


class Lean(Record):
    """A ridge regression of the bin's normal score on the features' normal scores."""

    effects: Stored  # float32 (features, 256)
    borders: Stored  # between the bins' scores

    @classmethod
    def fit(cls, bins: Array, features: Array) -> "Lean | None":
        """None where it would say too little."""
        if len(features) < 2 or np.count_nonzero(counts := np.bincount(bins)) < FEWEST_BINS:
            return None
        scores = np.array([_normal_scores(np.bincount(feature, minlength=256)) for feature in features])
        every = len(bins) // FITTED_ROWS + 1
        inputs, target = np.take_along_axis(scores, features[:, ::every], axis=1), _normal_scores(counts)[bins[::every]]
        weights = np.linalg.solve(inputs @ inputs.T + RIDGE * np.eye(len(inputs)), inputs @ target)
        if (weights @ inputs).var() < (LEAST_EXPLAINED + 3 * len(inputs) / len(target)) * target.var():
            return None
        borders = ndtri(np.cumsum(counts)[:-1] / len(bins)).clip(-9)
        return cls(effects=(np.round(weights, 3)[:, None] * scores).astype(np.float32), borders=borders)

    def anchor(self, features: Array) -> Array:
        if self.effects.shape != (len(features), 256):
            raise ValueError("the features differ from those of training")
        return self.borders.searchsorted(_add_effects(self.effects, np.ascontiguousarray(features)))


def _normal_scores(counts: Array) -> Array:
    return ndtri((np.cumsum(counts) - counts / 2 + 0.5) / (counts.sum() + 1))


@njit(cache=True, nogil=True)
def _add_effects(effects: Array, features: Array) -> Array:
    total = np.zeros(features.shape[1], np.float32)
    for which in range(len(features)):
        for row in range(len(total)):
            total[row] += effects[which, features[which, row]]
    return total
