"""A graphical model over cells: fitting it to noisy marginals, and drawing from it. It never sees the data."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numba import njit
from scipy.optimize import minimize

from counterfoil.arrays import Array
from counterfoil.generators.private.elimination import Scope, Tree, shape_of
from counterfoil.store.record import Record, Stored

CAUTION = 0.5  # the misfit, in deviations, that is accepted for each nat that a potential would have to move
NEVER = -200.0
BALANCING, BALANCED_COLUMNS = 0.5, 20


class Marginal(NamedTuple):
    """Noisy shares, flat."""

    scope: Scope
    shares: Array
    deviation: float


class Network(Record):
    """The chance of a row is proportional to the exponential of the sum of its factors.

    The first factors are those of the single columns, in order.
    """

    levels: list[list[Stored]]
    scopes: list[Scope]
    factors: list[Stored]

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.scopes, self.levels)

    def fitted(self, marginals: Sequence[Marginal], steps: int) -> "Network":
        """Carry on from this network to the one nearest to independent columns that nearly fits `marginals`.

        This is maximum entropy with a Gaussian prior (Chen and Rosenfeld 1999), whose dual is smooth and convex.
        `marginals` start with those of the single columns, and then those that this network was fitted to.
        """
        singles, others = marginals[: len(self.levels)], marginals[len(self.levels) :]
        start = np.concatenate([*(np.log(own.shares) for own in singles), *(0 * own.shares for own in others)])
        sizes, shares = [len(own.shares) for own in marginals], np.concatenate([own.shares for own in marginals])
        deviations = np.array([own.deviation for own in marginals])
        ridge = np.repeat(CAUTION * deviations**2 / np.median(deviations), sizes)
        scale, cuts = (shares.clip(0) + ridge + np.median(deviations)) ** -0.5, np.cumsum(sizes)[:-1]
        network = Network(levels=self.levels, scopes=[own.scope for own in marginals], factors=[])

        def dual(scaled: Array) -> tuple[float, Array]:
            moved = scaled * scale
            modelled, total = network.tree.marginals(np.split(start + moved, cuts))
            slopes = np.concatenate(modelled) - shares + ridge * moved
            return total + moved @ (ridge * moved / 2 - shares), slopes * scale

        earlier = np.concatenate([*self.factors, start[sum(map(len, self.factors)) :]]) - start
        options = {"maxiter": steps, "maxfun": 2 * steps, "ftol": 1e-12, "gtol": 1e-7}
        best = minimize(dual, earlier / scale, jac=True, method="L-BFGS-B", options=options).x
        network.factors = np.split(start + best * scale, cuts)
        return network

    def draw(self, count: int, allowed: Mapping[int, Array], rng: np.random.Generator) -> Array:
        """Cells, a row for each column. `allowed` has, for some columns, the cells that they must keep to."""
        factors, tree = list(self.factors), self.tree
        for column, cells in allowed.items():
            factors[column] = factors[column] + NEVER * ~np.isin(np.arange(len(factors[column])), cells)
        # Until a column is drawn to the end, a row has the first cell of the group that it has reached.
        cells = np.zeros((len(self.levels), count), np.int64)
        reached: list[int] = []
        stages = [*zip(tree.stages, tree.conditionals(factors)[0], tree.parents, strict=True)]
        for stage, chances, parents in reversed(stages):
            *others, (column, level) = stage.scope
            given = np.zeros(count, np.int64)
            for (other, own), size in zip(others, shape_of(tuple(others), self.levels), strict=True):
                given = given * size + self.levels[other][own][cells[other]]
            groups = self.levels[column][level]
            reached = [column, *(other for other in reached if other != column)]
            beside = np.array(reached[:BALANCED_COLUMNS])
            widest = max(len(factors[other]) for other in beside)
            drawn = _draw_balanced(chances, given, parents, groups, cells, beside, widest, rng.random(count))
            cells[column] = np.unique(groups, return_index=True)[1][drawn]
        return cells


@njit(cache=True, nogil=True, fastmath=True)
def _draw_balanced(
    chances: Array, given: Array, parents: Array, groups: Array, cells: Array, beside: Array, widest: int, luck: Array
) -> Array:
    """A group for each row, under the parent that it has reached. The first of `beside` is the column being drawn.

    Each draw leans towards the pairs of cells that have so far come up less often than they should. Independent
    draws would add as much error to a twin's two-way marginals as the privacy noise does.
    """
    owed, lean = np.zeros(len(beside) * widest * len(parents)), np.empty(len(parents))
    places = np.empty(
        len(beside), np.uint64
    )  # of the row's cells in `owed`; unsigned, which spares a check on each use
    drawn = np.empty(len(given), np.int64)
    for row in range(len(given)):
        first = groups[cells[beside[0], row]]
        end = first + 1
        while end < len(parents) and parents[end] == parents[first]:
            end += 1
        drawn[row], total = first, 0.0
        if end == first + 1:
            continue
        for other in range(len(beside)):
            places[other] = (other * widest + cells[beside[other], row]) * len(parents)
        for group in range(first, end):
            chance, debt = chances[given[row], group], 0.0
            for place in places:
                debt += owed[place + np.uint64(group)]
                owed[place + np.uint64(group)] += chance
            tilt = 1 + BALANCING * abs(debt) * (1 + BALANCING * abs(debt))
            total += chance * (tilt if debt > 0 else 1 / tilt)
            lean[group] = total
        while drawn[row] < end - 1 and lean[drawn[row]] <= luck[row] * total:
            drawn[row] += 1
        for place in places:
            owed[place + np.uint64(drawn[row])] -= 1
    return drawn
