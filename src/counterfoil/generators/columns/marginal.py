"""One column's distribution, as bins and their shares. It turns quantiles into values and back."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.store.record import Record, Stored

TINY = 1e-12


class Marginal(Record):
    bins: NumberBins | CodeBins
    edges: Stored  # the share of rows under each bin, and then 1

    @classmethod
    def of(cls, bins: NumberBins | CodeBins, counts: Array) -> "Marginal":
        totals = np.cumsum([0, *(counts if counts.any() else np.ones(len(counts)))])
        return cls(bins=bins, edges=totals / totals[-1])

    @property
    def shares(self) -> Array:
        return np.diff(self.edges)

    def quantiles(self, index: Array, rng: np.random.Generator) -> Array:
        """Anywhere in each row's bin, so nothing finer than a bin gets through. A blank (-1) lands anywhere at all."""
        low, high = np.where(index < 0, 0, self.edges[index]), np.where(index < 0, 1, self.edges[index + 1])
        return rng.uniform(low, high).clip(TINY, 1 - TINY)

    def bin_at(self, quantiles: Array) -> Array:
        return self.edges.searchsorted(quantiles.clip(TINY, 1 - TINY), "right") - 1

    def values_at(self, quantiles: Array, rng: np.random.Generator) -> Array:
        index = self.bin_at(quantiles)
        if isinstance(self.bins, CodeBins):
            return self.bins.draw(index, rng)
        ticks = np.floor(self.ticks_at(quantiles)).clip(self.bins.low[index], self.bins.high[index])
        return self.bins.values(index, ticks)

    def ticks_at(self, quantiles: Array) -> Array:
        return np.interp(quantiles, *self._knots())

    def quantiles_of(self, ticks: Array) -> Array:
        return np.interp(ticks, *self._knots()[::-1])

    def _knots(self) -> tuple[Array, Array]:
        assert isinstance(self.bins, NumberBins)
        return np.repeat(self.edges, 2)[1:-1], np.column_stack([self.bins.low, self.bins.high + 1]).ravel()


def folded(values: Array, low: float, high: float) -> Array:
    """Values beyond the bounds are mirrored back. Clipping would pile them up there."""
    width = high - low
    return high - np.abs((values - low) % (2 * width) - width) if width else np.full(len(values), low)
