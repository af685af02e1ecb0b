"""How well scores rank the positives first. Sorted once, so that many weightings of the rows are cheap."""

import numpy as np

from counterfoil.arrays import Array


class Ranking:
    def __init__(self, scores: Array, positive: Array) -> None:
        levels, level = np.unique(-scores, return_inverse=True)
        self._cell, self._size = 2 * level + positive.astype(bool), 2 * len(levels)

    def _counts(self, weights: Array | None) -> Array:
        """The negatives and the positives at each score, highest score first."""
        return np.bincount(self._cell, weights, self._size).reshape(-1, 2).T

    def auc(self, weights: Array | None = None) -> float:
        negatives, positives = self._counts(weights)
        pairs = negatives.sum() * positives.sum()
        return float(negatives @ (positives.cumsum() - positives / 2) / pairs) if pairs else 0.5

    def average_precision(self, weights: Array | None = None) -> float:
        negatives, positives = self._counts(weights)
        found = positives > 0
        precision = positives.cumsum()[found] / (negatives + positives).cumsum()[found]
        return float(positives[found] @ precision / positives.sum()) if found.any() else 0.0
