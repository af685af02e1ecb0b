"""The only three ways in which anything leaves the data, and the budget that they are paid from.

Costs are in zero-concentrated DP (Bun and Steinke 2016). They add up even when each is chosen in the light of the
last, so long as their total is fixed beforehand (Whitehouse, Ramdas, Rogers and Wu 2023).
"""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from scipy.special import ndtri

from counterfoil.arrays import Array
from counterfoil.privacy import noise
from counterfoil.privacy.accounting import rho_for

THRESHOLD_DELTA = 0.2  # the part of delta that is for naming a value that only one unit has
MOST_NAMED = 32  # values that one account can speak for
ROUNDING = 1e-9


def numbered(values: pl.Series) -> tuple[pl.Series, Array]:
    """The different values, sorted so that their order says nothing of the rows, and each row's place among them."""
    distinct = values.unique().sort()
    places = distinct.to_frame("value").with_row_index()
    found = values.to_frame("value").join(places, "value", "left", nulls_equal=True, maintain_order="left")
    return distinct, found["index"].to_numpy().astype(np.int64)


@dataclass(frozen=True)
class Units:
    """Whose rows these are. Without `owner`, each row is a unit. Whatever a unit holds, it adds a norm of at most 1.

    `size` is a public estimate of the sum of the units' `reach`.
    """

    size: float
    owner: Array | None = None  # for each row, a code from 0
    reach: Array | None = None  # for each account, its norm: less than 1 for one with few rows
    weight: Array | None = None  # for each row, its say among the rows of its account

    def take(self, rows: Array) -> "Units":
        if self.owner is None:
            return self
        return replace(self, owner=self.owner[rows], weight=None if self.weight is None else self.weight[rows])

    @cached_property
    def shares(self) -> Array | None:
        """Row weights that add up to at most 1 for each unit."""
        if self.owner is None:
            return None
        weights = self._weights(len(self.owner))
        return weights / np.bincount(self.owner, weights)[self.owner] * self._reach(self.owner)

    def tally(self, cells: Array, size: int, most: int | None = None) -> Array:
        """Counts with an L2 sensitivity of 1. An account counts in its `most` heaviest cells."""
        if self.owner is None:
            return np.bincount(cells, minlength=size).astype(float)
        accounts = self.owner.max(initial=0) + 1
        table = csr_array((self._weights(len(cells)), (self.owner, cells)), (accounts, size))  # repeats are added up
        used, mass = np.diff(table.indptr), table.data
        owner = np.arange(accounts).repeat(used)
        if most:
            spread = np.flatnonzero(used[owner] > most)
            order = spread[np.lexsort((noise.uniform(len(spread)), -mass[spread], owner[spread]))]
            mass[order[spread - table.indptr[owner[spread]] >= most]] = 0
        scaled = mass / np.sqrt(np.bincount(owner, mass**2))[owner] * self._reach(owner)
        return np.bincount(table.indices, scaled, size)

    def _weights(self, rows: int) -> Array:
        return np.ones(rows) if self.weight is None else self.weight

    def _reach(self, owner: Array) -> Array | float:
        return 1.0 if self.reach is None else self.reach[owner]


class Counts(NamedTuple):
    """A release: noisy counts, and the deviation of their noise."""

    values: Array
    deviation: float


class Budget:
    """Every `share` is a part of the whole budget."""

    def __init__(self, epsilon: float, delta: float) -> None:
        self.rho = rho_for(epsilon, delta * (1 - THRESHOLD_DELTA)) / (1 + ROUNDING)
        self.left = 1.0
        self._threshold_delta = delta * THRESHOLD_DELTA

    def deviation(self, share: float) -> float:
        return 1 / math.sqrt(2 * self.rho * share)

    def epsilon(self, share: float) -> float:
        """Of the exponential mechanism (Cesar and Rogers 2021)."""
        return math.sqrt(8 * self.rho * share)

    def count(self, units: Units, cells: Array, size: int, share: float) -> Counts:
        """The Gaussian mechanism on a histogram whose cells are public."""
        return self._noisy(units.tally(cells, size), share)

    def common(self, units: Units, values: pl.Series, share: float) -> tuple[pl.Series, Counts]:
        """The values whose noisy counts are too high to be one unit's, commonest first (Gopi and others 2020)."""
        rows = values.is_not_null().arg_true().to_numpy()
        distinct, cells = numbered(values.gather(rows))
        exact = units.take(rows).tally(cells, len(distinct), MOST_NAMED)
        counts, deviation = self._noisy(exact, share)
        chance = self._threshold_delta * share / (1 if units.owner is None else MOST_NAMED)
        # The thousandth allows for the grid to which the noise is rounded.
        found = np.flatnonzero((exact > 0) & (counts > 1 + (1e-3 - ndtri(chance)) * deviation))
        found = found[np.argsort(-counts[found], kind="stable")]
        return distinct.gather(found), Counts(counts[found], deviation)

    def choose(self, scores: Array, share: float, spread: float) -> int:
        """The exponential mechanism. What one unit adds to the scores lies in an interval of length `spread`."""
        self._pay(share)
        return noise.choose(scores, self.epsilon(share), spread / 2)

    def _noisy(self, exact: Array, share: float) -> Counts:
        self._pay(share)
        return Counts(noise.noisy(exact, self.deviation(share)), self.deviation(share))

    def _pay(self, share: float) -> None:
        if not 0 < share <= self.left + ROUNDING:
            raise RuntimeError("A release would overspend the privacy budget.")
        self.left -= share
