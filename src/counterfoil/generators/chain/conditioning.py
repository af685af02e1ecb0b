"""Drawing rows that meet conditions on any columns, by importance resampling.

The columns up to the last conditioned one are drawn for a pool of rows, with each conditioned value set and
the row weighted by that value's probability. Resampling by weight gives the conditional distribution.
"""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.chain.steps import Step, add_column
from counterfoil.generators.chain.views import Rows
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.table import Conditions, same

POOL = 32_768
MOST_POOLS = 16
MOST_TRIED_PER_ROW = 60


def meet(steps: list[Step], count: int, conditions: Conditions, rng: np.random.Generator) -> Rows:
    """`count` rows, drawn as far as the last conditioned column."""
    named = {*conditions.allowed, *(name for parts, _ in conditions.totals for name in parts)}
    steps = steps[: max(place for place, step in enumerate(steps) if step.plan.name in named) + 1]
    pools, weights, size = [], [], min(max(4 * count, 2048), POOL)
    for _ in range(max(MOST_POOLS, MOST_TRIED_PER_ROW * count // POOL)):
        rows, weight = _pool(steps, size, conditions, rng)
        # Light rows are thinned out fairly, so that memory follows the rows that matter.
        floor = weight.mean()
        kept = np.flatnonzero(weight > rng.random(size) * floor)
        pools.append(rows.take(kept))
        weights.append(np.maximum(weight[kept], floor))
        pooled, size = np.concatenate(weights), POOL
        if len(pooled) and pooled.sum() >= count * np.quantile(pooled, 0.99):  # hardly a row will be taken twice
            break
    if not len(pooled):
        raise CounterfoilError("No row meets the conditions: they lie outside the data or break one of its rules.")
    marks = (np.arange(count) + rng.random()) * (pooled.sum() / count)
    return Rows.joined(pools).take(rng.permutation(np.cumsum(pooled).searchsorted(marks).clip(max=len(pooled) - 1)))


def _pool(steps: list[Step], size: int, conditions: Conditions, rng: np.random.Generator) -> tuple[Rows, Array]:
    rows, weight = Rows(size), np.ones(size)
    for step in steps:
        plan, wanted = step.plan, []
        for parts, total in conditions.totals:
            if set(parts) - rows.values.keys() == {plan.name} and isinstance(plan.bins, NumberBins):
                rest = np.full(size, total) - sum(rows.values[name] for name in parts if name != plan.name)
                wanted.append(plan.bins.grid.snap(rest))
                weight *= np.isclose(wanted[-1], rest, rtol=1e-12, atol=1e-9)
        if (allowed := conditions.allowed.get(plan.name)) is not None:
            wanted.append(rng.choice(allowed, size))
        if not wanted:
            step.draw(rows, (), rng)
            continue
        weight *= step.chance_of(wanted[0], rows) * np.all([same(wanted[0], values) for values in wanted], axis=0)
        add_column(rows, plan, wanted[0])
    return rows, weight
