"""A NumPy stand-in for the estimator under smartnoise-synth's AIM, whose own spends most of its time compiling.

It fits the same graphical model to the same loss by mirror descent with a line search. AIM's choices, noise
and annealing stay smartnoise-synth's. Every table has an axis for each column, of length 1 where it is not involved.
"""

import math
from functools import cache
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd

ROUND_STEPS, LAST_STEPS = 100, 1000  # a round starts from the last one's potentials
Clique = tuple[int, ...]


def eliminate(sizes: tuple[int, ...], cliques: list[Clique], last: int | None = None) -> tuple[list[int], int]:
    """A greedy order of elimination, and the cells of its tables."""
    near = {column: {column}.union(*(c for c in cliques if column in c)) for column in range(len(sizes))}
    order, cells = [], 0
    while near:
        costs = {column: math.prod(sizes[other] for other in own) for column, own in near.items()}
        order.append(column := min(costs, key=lambda column: (column == last, costs[column])))
        cells, joined = cells + costs[column], near.pop(column) - {column}
        for other in joined:
            near[other] = (near[other] | joined) - {column}
    return order, cells


def megabytes(domain: Any, cliques: list[tuple[str, ...]]) -> float:
    places = [tuple(map(domain.attributes.index, clique)) for clique in cliques]
    return eliminate(domain.shape, places)[1] * 8 / 2**20


def down_to(table: np.ndarray, kept: Any) -> np.ndarray:
    for axis in range(table.ndim):
        if table.shape[axis] > 1 and axis not in kept:
            table = table.sum(axis, keepdims=True)
    return table


def axes_of(table: np.ndarray) -> set[int]:
    return {axis for axis, size in enumerate(table.shape) if size > 1}


class Model:
    def __init__(self, domain: Any, potentials: dict[Clique, np.ndarray], total: float, order: list[int]) -> None:
        self.domain, self.potentials, self.total, self.order = domain, potentials, total, order
        self.cliques = [tuple(domain.attributes[column] for column in clique) for clique in potentials]
        self._pairs_with = cache(self._pairs_with)

    def conditionals(self, order: list[int]) -> dict[int, np.ndarray]:
        """Each column given those that are eliminated after it."""
        factors, found = [np.exp(own - own.max()) + 1e-100 for own in self.potentials.values()], {}
        for column in order:
            table = math.prod(sorted((own for own in factors if own.shape[column] > 1), key=np.size)) + 1e-300
            message = table.sum(column, keepdims=True)
            factors = [own for own in factors if own.shape[column] == 1] + [message / message.max()]
            found[column] = table / message
        return found

    def joints(self, order: list[int], carried: set[int]) -> dict[int, np.ndarray]:
        found, conditionals = {}, self.conditionals(order)
        for column in reversed(order):
            given = (axes_of(conditionals[column]) | carried) - {column}
            parent = down_to(found[min(given, key=order.index)], given) if given else self.total
            found[column] = conditionals[column] * parent
        return found

    def marginals(self) -> dict[Clique, np.ndarray]:
        joints = self.joints(self.order, set())
        return {clique: down_to(joints[min(clique, key=self.order.index)], clique) for clique in self.potentials}

    def _pairs_with(self, first: int) -> dict[int, np.ndarray]:
        order = [*(column for column in self.order if column != first), first]
        return {other: down_to(own, (first, other)) for other, own in self.joints(order, {first}).items()}

    def project(self, names: tuple[str, ...]) -> Any:
        columns = [self.domain.attributes.index(name) for name in names]
        narrow, wide = (sorted(columns, key=lambda c: (self.domain.shape[c], c))[end] for end in (0, -1))
        return SimpleNamespace(datavector=self._pairs_with(narrow)[wide].ravel)

    def synthetic_data(self, rows: int) -> Any:
        """Rounded, not sampled, within each group of rows that share the given columns."""
        rng, cells = np.random.default_rng(), np.zeros((len(self.order), rows), int)
        for column, table in reversed(self.conditionals(self.order).items()):
            table = np.moveaxis(table, column, -1)
            group = np.ravel_multi_index(np.delete(cells, column, 0), table.shape[:-1], mode="clip")
            shuffled = pd.Series(group).sample(frac=1, random_state=rng)
            groups = shuffled.groupby(shuffled)
            evenly = ((groups.cumcount() + rng.random(rows)) / groups.transform("size")).sort_index().to_numpy()
            cells[column] = (table.reshape(-1, table.shape[-1]).cumsum(1)[group, :-1] < evenly[:, None]).sum(1)
        return SimpleNamespace(df=pd.DataFrame(cells.T, columns=self.domain.attributes))


class Estimation:
    def __init__(self) -> None:
        self.potentials: dict[Clique, np.ndarray] = {}
        self.measured = 0

    def mirror_descent(self, domain: Any, measurements: list[Any], **_: Any) -> Model:
        steps, self.measured = LAST_STEPS if len(measurements) == self.measured else ROUND_STEPS, len(measurements)
        noisy = []
        for own in measurements:
            clique = tuple(map(domain.attributes.index, own.clique))
            shape = [size if column in clique else 1 for column, size in enumerate(domain.shape)]
            noisy.append((clique, np.reshape(own.noisy_measurement, shape), own.stddev**-2))
            self.potentials.setdefault(clique, np.zeros(shape))
        total = np.average([y.sum() for _, y, _ in noisy], weights=[weight / y.size for _, y, weight in noisy])
        order, _cells = eliminate(domain.shape, list(self.potentials))

        def judged(potentials: dict[Clique, np.ndarray]) -> tuple[dict[Clique, np.ndarray], float, dict[Clique, Any]]:
            marginals, loss, gradient = Model(domain, potentials, total, order).marginals(), 0.0, {}
            for clique, y, weight in noisy:
                misfit = marginals[clique] - y
                loss, gradient[clique] = (
                    loss + weight * (misfit**2).sum() / 2,
                    gradient.get(clique, 0) + weight * misfit,
                )
            return marginals, loss, gradient

        step, (marginals, loss, gradient) = 2 / (total * max(w for *_, w in noisy)), judged(self.potentials)
        for _turn in range(steps):
            tried = {clique: own - step * gradient[clique] for clique, own in self.potentials.items()}
            after = judged(tried)
            promised = sum((gradient[c] * (marginals[c] - after[0][c])).sum() for c in tried)
            if loss - after[1] >= promised / 2:
                self.potentials, (marginals, loss, gradient), step = tried, after, step * 1.05
            else:
                step /= 2
        return Model(domain, dict(self.potentials), total, order)
