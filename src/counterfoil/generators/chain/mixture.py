"""Smooth columns as a mixture of Gaussians, whose slanting linear relations trees could only trace in small steps.

Each row's component becomes a hidden column, and its regressions give the trees a guess to work from.
"""

import time
from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.prepare.table import Grid, Table
from counterfoil.store.record import Record, Stored

COMPONENT = "\0component"
FEWEST_SMOOTH, MOST_COLUMNS = 3, 64
MOST_COMPONENTS = 250  # so that each has a bin of its own
USUAL_ROWS, FEWEST_ROWS = 8, 2  # in a component, for each column
FITTED_ROWS = 200_000
ROUNDS = 8
# Earlier columns are drawn only as exactly as their bins, and steeper regressions would magnify that.
RIDGE = 0.005
WIDEST = 1e100  # squares of larger numbers overflow
MEMORY = 0.8


class Guess(Record):
    """A column's regression on the numbers before it, in each component."""

    inputs: list[str]
    coefficients: Stored  # (components, 1 + inputs), the constant first
    spreads: Stored

    def of(self, columns: dict[str, Array]) -> tuple[Array, Array]:
        """The expected value and the standard deviation."""
        component = columns[COMPONENT]
        centre = self.coefficients[:, 0][component]
        for name, slopes in zip(self.inputs, self.coefficients.T[1:], strict=True):
            centre += slopes[component] * columns[name]
        return centre, self.spreads[component]

    def strayed(self, columns: dict[str, Array]) -> Array:
        """How far rows have lain from the guesses so far, in standard deviations. Such rows go on doing so."""
        return np.sqrt(columns.get(_strays(len(self.inputs)), np.ones(len(columns[COMPONENT]))))

    def note(self, values: Array, columns: dict[str, Array]) -> dict[str, Array]:
        centre, spread = self.of(columns)
        squares = MEMORY * self.strayed(columns) ** 2 + (1 - MEMORY) * ((values - centre) / spread) ** 2
        return {_strays(len(self.inputs) + 1): squares}


def _strays(place: int) -> str:
    return f"\0strays before {place}"


@dataclass(frozen=True)
class Mixture:
    components: Array
    guesses: dict[str, Guess]


def fit_mixture(
    table: Table, order: list[str], classes: Array, rng: np.random.Generator, deadline: float
) -> Mixture | None:
    """None unless several columns are smooth. No component spans two `classes`, so that a rare class has its own."""
    columns = table.columns
    numbers = [
        name
        for name in order
        if isinstance(table.fields[name], Grid) and name != table.label and name not in table.listed
        if not np.isnan(columns[name]).any() and 1 / WIDEST < np.ptp(columns[name]) < WIDEST
    ][:MOST_COLUMNS]
    smooth = [name for name in numbers if _is_smooth(columns[name], table.fields[name])]
    if len(smooth) < FEWEST_SMOOTH or len(table) < USUAL_ROWS * max(len(numbers), 2 * FEWEST):
        return None
    data = np.column_stack([columns[name] for name in numbers])
    mean, spread = data.mean(axis=0), data.std(axis=0)
    standard, components, count = (data - mean) / spread, np.empty(len(table), np.int64), 0
    for value in np.unique(classes):
        rows = np.flatnonzero(classes == value)
        components[rows] = count + _cluster(standard[rows], rng, deadline)
        count = components[rows].max() + 1
    # A component of too few units says nothing of its own.
    enough = reach(components, table.units, count) >= FEWEST
    groups = zip(_members(standard, components, 1), enough, strict=True)
    overall = np.cov(standard.T)
    fitted = [_regressions(rows if own else standard, overall, mean, spread) for rows, own in groups]
    coefficients, spreads = (np.array(part) for part in zip(*fitted, strict=True))
    guesses = {
        name: Guess(inputs=numbers[:place], coefficients=coefficients[:, place, : place + 1], spreads=spreads[:, place])
        for place, name in enumerate(numbers)
        if name in smooth
    }
    return Mixture(components, guesses)


def _is_smooth(values: Array, grid: object) -> bool:
    counts = np.unique(values[:20_000], return_counts=True)[1]
    return isinstance(grid, Grid) and grid.decimals > 2 and counts[counts >= FEWEST].sum() < 0.05 * counts.sum()


def _cluster(data: Array, rng: np.random.Generator, deadline: float) -> Array:
    """Hard-assignment EM from k-means cells. scikit-learn's soft mixture is too slow for hundreds of components."""
    fewest = FEWEST_ROWS * max(data.shape[1], 3 * FEWEST)
    count = min(len(data) * FEWEST_ROWS // (USUAL_ROWS * fewest), MOST_COMPONENTS)
    if count < 2 or time.monotonic() > deadline:
        return np.zeros(len(data), np.int64)
    data = data.astype(np.float32)
    sample = data[rng.permutation(len(data))[:FITTED_ROWS]]
    centres = sample[:count]
    for _ in range(ROUNDS):
        labels = _likeliest(sample, np.column_stack([-(centres**2).sum(axis=1) / 2, centres]))
        centres = np.array([rows.mean(axis=0) for rows in _members(sample, labels, 1)])
    for done in range(1, ROUNDS + 1):
        weights = np.array([_log_density(rows) for rows in _members(sample, labels, fewest)])
        last = done == ROUNDS or time.monotonic() > deadline
        labels = _likeliest(data if last else sample, weights)
        if last:
            break
    # A component of a few rows would learn them by heart.
    sizes = np.bincount(labels, minlength=len(weights))
    small = sizes < min(fewest, sizes.max())
    weights[small, 0] = -1e30
    labels[small[labels]] = _likeliest(data[small[labels]], weights)
    return np.unique(labels, return_inverse=True)[1]


def _members(data: Array, labels: Array, fewest: int) -> list[Array]:
    sizes = np.bincount(labels)
    groups = np.split(data[np.argsort(labels, kind="stable")], np.cumsum(sizes)[:-1])
    return [rows for rows in groups if len(rows) >= min(fewest, sizes.max())]


def _log_density(rows: Array) -> Array:
    """The weights of 1, of each column and of each product of two columns in a component's log density."""
    mean, identity = rows.mean(axis=0), np.eye(rows.shape[1])
    precision = np.linalg.inv(np.cov(rows.T) + 2 * RIDGE * identity)
    constant = np.log(len(rows)) + (np.linalg.slogdet(precision)[1] - mean @ precision @ mean) / 2
    return np.concatenate([[constant], precision @ mean, (precision * (identity / 2 - 1))[np.triu_indices(len(mean))]])


def _likeliest(data: Array, weights: Array) -> Array:
    """Each row's best component, for weights as in `_log_density`, or without the products."""
    width = data.shape[1]
    first, second = np.triu_indices(width if weights.shape[1] > 1 + width else 0)
    constant, slopes = weights[:, 0].astype(np.float32), weights[:, 1:].T.astype(np.float32)
    parts = np.array_split(data, len(data) // 2048 + 1)
    return np.concatenate(
        [(np.hstack([x, x[:, first] * x[:, second]]) @ slopes + constant).argmax(axis=1) for x in parts]
    )


def _regressions(data: Array, overall: Array, mean: Array, spread: Array) -> tuple[Array, Array]:
    """Each column on those before it, in the columns' own units."""
    width = data.shape[1]
    centred = data - data.mean(axis=0)
    # Too few rows to span the columns borrow the spread of all rows, or draws would mix those rows alone.
    borrowed = max(width + FEWEST - len(data), 0)
    covariance = (centred.T @ centred + borrowed * overall) / (len(data) + borrowed) + RIDGE * np.eye(width)
    factor = np.linalg.cholesky(covariance)
    spreads = np.diag(factor)
    slopes = np.tril(-spreads[:, None] * np.linalg.inv(factor), -1) * np.outer(spread, 1 / spread)
    centre = mean + spread * data.mean(axis=0)
    return np.column_stack([centre - slopes @ centre, slopes]), spreads * spread
