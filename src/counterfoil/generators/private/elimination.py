"""Exact inference in a graphical model whose factors see columns at different resolutions.

A column is summed out in stages, from its finest level to its coarsest, so a table is only as large as the levels
that meet in it. The stages form a junction tree.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import shortest_path

from counterfoil.arrays import Array

Scope = tuple[tuple[int, int], ...]  # columns, each with a level; level 0 is its cells
Levels = Sequence[Sequence[Array]]  # for each column and level, the group of each cell. Groups are runs, and nest
TINY = 1e-300


@dataclass
class Stage:
    """Sum the last column of `scope` up to the level `after`, or away if that is None."""

    scope: Scope
    after: int | None
    factors: list[int]  # those of the model are numbered first, and then the result of each stage


def shape_of(scope: Scope, levels: Levels) -> list[int]:
    return [int(levels[column][level][-1]) + 1 for column, level in scope]


def plan(scopes: Sequence[Scope], levels: Levels) -> tuple[list[Stage], int]:
    """Stages in a greedy order, and the cells of all their tables. Every column must be in some scope."""
    sizes = [[int(groups[-1]) + 1 for groups in own] for own in levels]
    holding: dict[int, dict[int, dict[int, int]]] = {column: {} for column in range(len(levels))}

    def add(number: int, factor: dict[int, int]) -> None:
        for column in factor:
            holding[column][number] = factor

    def joined(column: int) -> tuple[int, int, list[int], dict[int, int]]:
        finest = min(factor[column] for factor in holding[column].values())
        numbers = [number for number, factor in holding[column].items() if factor[column] == finest]
        scope: dict[int, int] = {}
        for number in numbers:
            for other, level in holding[column][number].items():
                scope[other] = min(level, scope.get(other, level))
        return math.prod(sizes[other][level] for other, level in scope.items()), column, numbers, scope

    for number, own in enumerate(scopes):
        add(number, dict(own))
    ready, stages, cells = {column: joined(column) for column in holding}, [], 0
    while ready:
        size, column, numbers, scope = min(ready.values())
        del ready[column]
        for other in scope:
            holding[other] = {number: own for number, own in holding[other].items() if number not in numbers}
        level, after = scope.pop(column), min((own[column] for own in holding[column].values()), default=None)
        stages.append(Stage((*scope.items(), (column, level)), after, numbers))
        add(len(scopes) + len(stages) - 1, result := scope if after is None else scope | {column: after})
        ready |= {other: joined(other) for other in result}
        cells += size
    return stages, cells


class Tree:
    """Tables are flat, in the order of their scope's columns, and factors are logarithms."""

    def __init__(self, scopes: Sequence[Scope], levels: Levels) -> None:
        self.levels, (self.stages, self.cells), self.factors = levels, plan(scopes, levels), len(scopes)
        every = list(scopes)
        self.parents: list[Array] = []  # for each stage, the group that each of its last column's groups goes to
        for stage in self.stages:
            *others, (column, level) = stage.scope
            every.append((*others, *([] if stage.after is None else [(column, stage.after)])))
            self.parents.append(self._coarser(column, level, stage.after))
        self._starts = [np.flatnonzero(np.diff(own, prepend=-1)) for own in self.parents]
        self._sizes = [math.prod(shape_of(scope, levels)) for scope in every]
        self._places = [[self._places_in(every[n], stage.scope) for n in stage.factors] for stage in self.stages]

    def conditionals(self, factors: Sequence[Array]) -> tuple[list[Array], float]:
        """For each stage, the chance of each group given the rest of its scope and its parent; and the log total."""
        logs, found, total = list(factors), [], 0.0
        for stage, places, parents, starts in zip(self.stages, self._places, self.parents, self._starts, strict=True):
            table = logs[stage.factors[0]].take(places[0])
            for number, own in zip(stage.factors[1:], places[1:], strict=True):
                table += logs[number].take(own)
            table = table.reshape(-1, len(parents))
            top = table.max(1, keepdims=True)
            table = np.exp(table - top) + TINY
            sums = np.add.reduceat(table, starts, 1)
            found.append(table / sums[:, parents])
            logs.append((np.log(sums) + top).ravel())
            total += float(logs[-1][0]) if self._is_root(stage) else 0
        return found, total

    def marginals(self, factors: Sequence[Array]) -> tuple[list[Array], float]:
        """The chances of each factor's cells, and the log total."""
        conditionals, total = self.conditionals(factors)
        found: list[Array] = [np.ones(1)] * len(self._sizes)
        for turn in reversed(range(len(self.stages))):
            given = found[self.factors + turn].reshape(len(conditionals[turn]), -1)
            joint = (conditionals[turn] * given[:, self.parents[turn]]).ravel()
            for number, places in zip(self.stages[turn].factors, self._places[turn], strict=True):
                found[number] = np.bincount(places, joint, self._sizes[number])
        return found[: self.factors], total

    def growth(self, views: Scope) -> Array:
        """About how many cells a factor on each two `views` would add: the smaller is carried over to the other."""
        cells = np.array([len(places[0]) for places in self._places], float)
        links = np.zeros((len(cells), len(cells)))
        for turn, stage in enumerate(self.stages):
            for child in (number - self.factors for number in stage.factors if number >= self.factors):
                links[turn, child], links[child, turn] = cells[child], cells[turn]
        paths = shortest_path(links)  # the cells of the tables on the way, without the first
        scopes = [dict(stage.scope) for stage in self.stages]
        holds = [np.flatnonzero([own.get(column, np.inf) <= level for own in scopes]) for column, level in views]
        nearest = np.array([paths[own].min(0) for own in holds])
        sizes = np.array(shape_of(views, self.levels))
        carried = np.array([nearest[:, own].min(1) for own in holds]).T * sizes[:, None]
        return np.where(np.isinf(carried), np.outer(sizes, sizes), np.minimum(carried, carried.T))

    @staticmethod
    def _is_root(stage: Stage) -> bool:
        return stage.after is None and len(stage.scope) == 1

    def _coarser(self, column: int, level: int, coarser: int | None) -> Array:
        firsts = np.flatnonzero(np.diff(self.levels[column][level], prepend=-1))
        return np.zeros(len(firsts), np.int64) if coarser is None else self.levels[column][coarser][firsts]

    def _places_in(self, part: Scope, whole: Scope) -> Array:
        """For each cell of the table of `whole`, the cell of the table of `part` that it lies in."""
        sizes, places = shape_of(part, self.levels), np.zeros(1, np.int64)
        within = {column: (level, math.prod(sizes[axis + 1 :])) for axis, (column, level) in enumerate(part)}
        for column, level in whole:
            coarser, stride = within.get(column, (None, 0))
            places = np.add.outer(places, stride * self._coarser(column, level, coarser)).ravel()
        return places
