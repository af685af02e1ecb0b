"""A flag for rows far from every K-means centre. Such rows are marked and kept, since they may be the frauds."""

from typing import Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.fraud.bins import BLANK, Bins
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.store.record import Record, Stored

CLUSTERS = 8
SAMPLE_ROWS = 20_000
FLAGGED_SHARE = 0.01


class Outliers(Record):
    """Works on the bin codes of the numbers, each scaled by its spread."""

    columns: list[int]
    fill: Stored
    spread: Stored
    centres: Stored
    limit: float = 0

    @classmethod
    def learn(cls, codes: Array, bins: list[Bins], owner: Array, seed: int) -> Self | None:
        """None where there are no numbers, or no cluster that enough accounts share."""
        from sklearn.cluster import KMeans

        columns = [place for place, column in enumerate(bins) if column.edges is not None and column.size > 1]
        if not columns:
            return None
        fill = np.array([bins[place].typical % BLANK for place in columns])
        model = cls(columns=columns, fill=fill, spread=np.ones(len(columns)), centres=fill)
        model.spread = model._points(codes).std(axis=0).round() + 1
        points = model._points(codes)
        count = min(CLUSTERS, len(np.unique(points, axis=0)))
        clusters = KMeans(count, n_init=1, random_state=seed).fit(points)
        # A cluster of a few people is itself an outlier, and its centre would describe them.
        shared = reach(clusters.labels_, owner, count) >= FEWEST
        if not shared.any():
            return None
        model.centres = clusters.cluster_centers_[shared].round(2)
        model.limit = round(float(np.quantile(model._distances(codes), 1 - FLAGGED_SHARE)), 2)
        return model

    def flagged(self, codes: Array) -> Array:
        """`codes` with the flag as a last column."""
        return np.column_stack([codes, self._distances(codes) > self.limit])

    def _points(self, codes: Array) -> Array:
        numbers = codes[:, self.columns]
        return np.where(numbers == BLANK, self.fill, numbers) / self.spread

    def _distances(self, codes: Array) -> Array:
        points = self._points(codes)
        return np.sqrt(np.min([((points - centre) ** 2).sum(axis=1) for centre in self.centres], axis=0))
