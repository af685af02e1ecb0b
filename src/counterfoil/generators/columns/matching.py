"""Meeting conditions with a method that can only draw whole rows.

Rows are drawn until enough have the wanted category, or a number near the wanted one, which is then put in.
"""

from collections.abc import Callable

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.columns.marginal import Marginal
from counterfoil.generators.settings import Columns
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.table import Conditions
from counterfoil.prepare.where import among

NEAR = 0.025  # in quantiles, for each condition on a number
FEW_BINS = 32  # a number with no more is matched like a category
SMALLEST_POOL, LARGEST_POOL = 1_024, 32_768
MOST_TRIED_PER_ROW, FEWEST_TRIED = 3_000, 100_000


def meeting(
    draw: Callable[[int], Columns],
    marginals: dict[str, Marginal],
    count: int,
    conditions: Conditions,
    rng: np.random.Generator,
) -> Columns:
    fine = {
        name
        for name, column in marginals.items()
        if isinstance(column.bins, NumberBins) and len(column.bins) > FEW_BINS
    }
    reach = NEAR * (len(fine & conditions.allowed.keys()) + len(conditions.totals))
    for name in conditions.allowed.keys() & marginals.keys():
        bins, allowed = marginals[name].bins, conditions.allowed[name]
        if isinstance(bins, NumberBins) and not (_within(bins, allowed) | np.isnan(allowed)).any():
            raise CounterfoilError(f"No row meets the conditions: they lie outside the data's range of {name!r}.")
    parts, found, tried = [], 0, 0
    while found < count:
        if tried > max(FEWEST_TRIED, MOST_TRIED_PER_ROW * found):
            raise CounterfoilError(
                f"Only {found:,} of {tried:,} rows drawn meet the conditions. The chain method can reach rarer ones."
                if found
                else "No row meets the conditions: they are too rare for this method, or not in the data."
            )
        size = int(np.clip(1.1 * (count - found) * (tried + 1) / (found + 1), SMALLEST_POOL, LARGEST_POOL))
        columns, met = draw(size), np.ones(size, bool)
        for name, allowed in conditions.allowed.items():
            if name in marginals:
                columns[name] = _moved(columns[name], allowed, marginals[name], reach * (name in fine), rng)
            met &= among(columns[name], allowed)
        for names, total in conditions.totals:
            if free := [name for name in names if name not in conditions.allowed and name in marginals]:
                met &= _add_up(columns, names, free, total, marginals, reach)
        parts.append({name: values[met] for name, values in columns.items()})
        found, tried = found + int(met.sum()), tried + size
    return {name: np.concatenate([part[name] for part in parts])[:count] for name in columns}


def _moved(values: Array, allowed: Array, marginal: Marginal, reach: float, rng: np.random.Generator) -> Array:
    """The values, with an allowed one in place of each whose bin has one or is within reach of one."""
    bins = marginal.bins
    if isinstance(bins, NumberBins):
        allowed = allowed[_within(bins, allowed)]
    if not len(allowed):
        return values
    allowed = allowed[np.argsort(bins.index(allowed), kind="stable")]
    held, starts, counts = np.unique(bins.index(allowed), return_index=True, return_counts=True)
    distances = _apart(marginal, np.arange(len(bins))[:, None], held)
    index = bins.index(values)
    nearest = distances.argmin(axis=1)[index]
    near = (index >= 0) & (distances.min(axis=1)[index] <= reach) & ~among(values, allowed)
    return np.where(near, allowed[starts[nearest] + rng.integers(counts[nearest])], values)


def _add_up(
    columns: Columns, names: list[str], free: list[str], total: float, marginals: dict[str, Marginal], reach: float
) -> Array:
    """Set the part that varies most to the rest of the total, and say in which rows that was a small change."""
    name = max(free, key=lambda name: np.ptp(np.nan_to_num(columns[name])))
    marginal, rest = marginals[name], total - np.sum([columns[other] for other in names if other != name], axis=0)
    bins = marginal.bins
    assert isinstance(bins, NumberBins)
    was, columns[name] = columns[name], bins.grid.snap(rest)
    return _within(bins, rest) & ~np.isnan(was) & (_apart(marginal, bins.index(was), bins.index(rest)) <= reach)


def _within(bins: NumberBins, values: Array) -> Array:
    ticks = bins.grid.ticks(values)
    return (ticks >= bins.low[0] - 0.5) & (ticks <= bins.high[-1] + 0.5)


def _apart(marginal: Marginal, one: Array, other: Array) -> Array:
    """How many quantiles lie between the middles of two bins."""
    middles = marginal.edges[:-1] + marginal.shares / 2
    return np.abs(middles[one] - middles[other])
