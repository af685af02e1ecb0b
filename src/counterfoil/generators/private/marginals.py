"""Choosing which pairs of columns to measure, after AIM (McKenna, Mullins, Sheldon and Miklau 2022).

Two things differ. Each column is offered at several resolutions, so a pair brings only as much noise as its detail
is worth. And a pair's part of the budget grows as its cells to the power 2/3, which makes the sum of errors least.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.sparse import block_diag, csr_array

from counterfoil.arrays import Array
from counterfoil.generators.private.budget import Budget, Counts, Units
from counterfoil.generators.private.elimination import Scope, plan
from counterfoil.generators.private.network import Marginal, Network
from counterfoil.progress import track

RESOLUTIONS = (32, 16, 8, 4, 2)
MOST_GROUPS = 1_500  # of all columns together, at the finest resolution that is offered
MOST_CELLS_A_COLUMN = 5_000  # in the tables of the junction tree
ROUNDS, STEPS_A_ROUND, LAST_STEPS, COMPARED_ROWS = 20, 15, 150, 20_000
MOST_PAIRS, USUAL_CELLS = 400, 100
CHOOSING = 0.2  # of what a pair of the usual size costs
EXPECTED_NOISE = 0.5  # deviations a cell: less than the mean of 0.8, since no share is fitted below zero
ANCHOR_NOISE = 0.1  # of the units, in a pair with the anchor
MOST_ON_ANCHOR = 0.6  # of the budget for pairs
LEAST_SHARE, LEAST_KEPT = 1e-6, 0.2
ROWS_AT_ONCE = 8_192  # two columns of them, with their weights, stay in the processor's cache


class Axis(NamedTuple):
    """One column: each row's cell, which is private, and what has been released about the cells."""

    cells: Array
    counts: Counts


def learn_network(
    axes: Sequence[Axis], anchor: int | None, units: Units, budget: Budget, share: float, rng: np.random.Generator
) -> Network:
    """Spend `share` on pairs. The `anchor` column, such as a label, is first measured with every other one."""
    singles = [_single(column, axis.counts, units) for column, axis in enumerate(axes)]
    network = Network(
        levels=[_coarsenings(own.shares) for own in singles],
        scopes=[own.scope for own in singles],
        factors=[np.log(own.shares) for own in singles],
    )
    if sum(len(own.shares) > 1 for own in singles) < 2:
        return network
    survey = _Survey(axes, singles, network.levels, units, budget, share)
    survey.measure_with(anchor)
    rounds = min(ROUNDS, 3 * len(axes) // 2)
    with track("Measuring pairs of columns", rounds) as advance:
        for rounds_left in range(rounds, 0, -1):
            if survey.left > LEAST_SHARE:
                network = network.fitted(survey.marginals, STEPS_A_ROUND)
                survey.measure_worst(network, survey.left / rounds_left, rng)
            advance(1)
        return network.fitted(survey.marginals, LAST_STEPS)


def _single(column: int, counts: Counts, units: Units) -> Marginal:
    """Noise has left some mass in empty cells. Where the total is known, the excess comes off all cells alike."""
    total, falling = max(float(counts.values.sum()), 1), np.sort(counts.values)[::-1]
    total = min(total, units.size) if units.owner is None else total
    excess = ((np.cumsum(falling) - total) / np.arange(1, len(falling) + 1)).max()
    shares = np.maximum(np.maximum(counts.values - excess, counts.values * LEAST_KEPT) / total, LEAST_SHARE)
    return Marginal(((column, 0),), shares / shares.sum(), counts.deviation / total)


def _coarsenings(shares: Array) -> list[Array]:
    """The cells themselves, and then ever fewer groups, made by joining the lightest neighbours."""
    found, groups = [np.arange(len(shares))], np.arange(len(shares))
    for size in range(len(shares) - 1, min(RESOLUTIONS) - 1, -1):
        mass = np.bincount(groups, shares)
        groups = groups - (groups > np.argmin(mass[:-1] + mass[1:]))
        if size in RESOLUTIONS and size <= 0.8 * len(shares):
            found.append(groups)
    return found


def _sharpened(table: Array, deviation: float) -> Array:
    """Empty the cells of a row that, beside its few clear ones, add up to no more than noise would.

    Accounts are few, and a stray cell there is an interest payment the size of a wage.
    """
    clear = table > 2 * deviation
    rest, noise = (table * ~clear).sum(1), deviation * np.sqrt((~clear).sum(1))
    is_sharp = (rest < 1.5 * noise) & ((table * clear).sum(1) > 3 * noise)
    return np.where(is_sharp[:, None] & ~clear, -deviation / 2, table)


class _Survey:
    """Holds the exact marginals, which leave it only through the budget's mechanisms.

    A *view* is a column at one level, and the square arrays have a row and a column for each view.
    """

    def __init__(
        self,
        axes: Sequence[Axis],
        singles: list[Marginal],
        levels: list[list[Array]],
        units: Units,
        budget: Budget,
        share: float,
    ) -> None:
        self.axes, self.marginals, self.levels = axes, list(singles), levels
        self.units, self.budget, self.share, self.left = units, budget, share, share
        finest = max(MOST_GROUPS // len(axes), min(RESOLUTIONS))
        views = [
            (column, level, own[-1] + 1) for column in range(len(axes)) for level, own in enumerate(levels[column])
        ]
        self.columns, self.depths, self.sizes = np.array([view for view in views if 1 < view[2] <= finest]).T
        self.open = self.columns[:, None] < self.columns
        # More pairs mean more noise on each.
        columns, signal = len(set(self.columns)), units.size / budget.deviation(share)
        self.usual = share / np.clip(columns**0.5 * signal**0.3, 1, min(columns * (columns - 1), MOST_PAIRS))
        cells = np.outer(self.sizes, self.sizes)
        self.prices = self.usual * (cells / min(USUAL_CELLS, cells[self.open].max())) ** (2 / 3)
        self.noise = EXPECTED_NOISE * cells * budget.deviation(1) / np.sqrt(self.prices)
        views_of = {c: [levels[c][level] for level in self.depths[self.columns == c]] for c in np.unique(self.columns)}
        self._finest = {column: own[0] for column, own in views_of.items()}
        self._adding = block_diag([_adding_up(own) for own in views_of.values()], "csr")
        self._exact = self._counted([axis.cells for axis in axes], units.shares)

    def measure_with(self, anchor: int | None) -> None:
        """Every other column with the anchor, each as finely as the noise allows."""
        pairs = []
        for column in set(self.columns) - {anchor} if anchor in self.columns else ():
            own, others = int(np.argmax(self.columns == anchor)), np.flatnonzero(self.columns == column)
            bearable = others[self.noise[own, others] < ANCHOR_NOISE * self.units.size]
            pairs.append((own, bearable[0] if len(bearable) else others[-1]))
        prices = np.array([self.prices[pair] for pair in pairs])
        prices *= min(1, MOST_ON_ANCHOR * self.left / max(prices.sum(), LEAST_SHARE))
        for pair, price in zip(pairs, prices, strict=True):
            self._measure(*pair, price)

    def measure_worst(self, network: Network, share: float, rng: np.random.Generator) -> None:
        """Spend about `share` on the pairs where the model's error most exceeds the error that measuring brings."""
        rows = int(np.clip(2 * self.units.size, COMPARED_ROWS / 5, COMPARED_ROWS))
        starts, drawn = np.cumsum(self.sizes) - self.sizes, list(network.draw(rows, {}, rng))
        wrong = np.abs(self._exact - self._counted(drawn, None) * (self.units.size / rows))
        scores = np.add.reduceat(np.add.reduceat(wrong, starts), starts, 1) - self.noise
        # The tree's room is given out as the budget is, so that the first pairs do not take it all.
        most = MOST_CELLS_A_COLUMN * max(len(self.axes), 20)
        room = max(most * (1 - (self.left - share) / self.share) - network.tree.cells, 0)
        offered = self.open & (network.tree.growth(self._scope(*range(len(self.sizes)))) <= room)
        until = self.left - share
        while self.left > until + LEAST_SHARE and offered.any():
            self.left -= (fee := min(CHOOSING * self.usual, self.left / 4))
            first, second = np.argwhere(offered)[self.budget.choose(scores[offered], fee, spread=2)]
            offered[first, second] = False
            if plan([*(own.scope for own in self.marginals), self._scope(first, second)], self.levels)[1] > 2 * most:
                continue
            # One pair often explains another that shares a column with it, so those wait for the next fit.
            untouched = ~np.isin(self.columns, self.columns[[first, second]])
            offered &= np.outer(untouched, untouched)
            price = max(self.prices[first, second], 0 if offered.any() else self.left - until)
            self._measure(first, second, price if 1.5 * price < self.left else self.left)

    def _scope(self, *views: int) -> Scope:
        return tuple((int(self.columns[view]), int(self.depths[view])) for view in views)

    def _measure(self, first: int, second: int, share: float) -> None:
        scope, units, width = self._scope(first, second), self.units, self.sizes[second]
        rows, columns = (self.levels[column][level][self.axes[column].cells] for column, level in scope)
        counts, deviation = self.budget.count(units, rows * width + columns, self.sizes[first] * width, share)
        self.left -= share
        # An account that is spread over several cells adds more than 1 to their sum.
        total = units.size if units.owner is None else max(float(counts.sum()), units.size)
        counts += (total - counts.sum()) / len(counts)
        if units.owner is not None:
            counts = _sharpened(counts.reshape(-1, width), deviation).ravel()
        self.marginals.append(Marginal(scope, counts / total, deviation / total))

    def _counted(self, cells: list[Array], weights: Array | None) -> Array:
        """The count of every pair of groups of two views."""
        groups = np.array([own.astype(np.uint16)[cells[column]] for column, own in self._finest.items()])
        starts = np.cumsum([0, *(own[-1] + 1 for own in self._finest.values())])
        counts = _pair_counts(groups, starts, np.ones(groups.shape[1]) if weights is None else weights)
        return self._adding.T @ counts @ self._adding


def _adding_up(views: list[Array]) -> csr_array:
    """The matrix that takes counts by the groups of a column's first view to those of all its views."""
    firsts = np.unique(views[0], return_index=True)[1]
    return csr_array(np.hstack([np.eye(groups[-1] + 1)[groups[firsts]] for groups in views]))


@njit(cache=True, nogil=True)
def _pair_counts(groups: Array, starts: Array, weights: Array) -> Array:
    """The two-way tables of all the columns, as blocks above the diagonal. `groups` has a row for each column."""
    counts = np.zeros((starts[-1], starts[-1]))
    for begin in range(0, len(weights), ROWS_AT_ONCE):
        own = weights[begin : begin + ROWS_AT_ONCE]
        for first in range(len(groups)):
            for second in range(first + 1, len(groups)):
                table, left, right = (
                    counts[starts[first] :, starts[second] :],
                    groups[first, begin:],
                    groups[second, begin:],
                )
                for row in range(len(own)):
                    table[left[row], right[row]] += own[row]
    return counts
