"""Two rounds of noisy counts that stand in for looking at the data: where each number lies, then its shape.

Categories that the schema does not list are counted by hash bucket, so no bank ever sends the name of one.
"""

from typing import Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.federated.holdings import Holdings
from counterfoil.fraud.bins import BLANK, MOST_CODES, Bins
from counterfoil.fraud.shared import CODES
from counterfoil.privacy.domain import used
from counterfoil.privacy.noise import noisy
from counterfoil.schema.model import NUMERIC, Column
from counterfoil.store.record import Record, Stored

_POWERS = 2.0 ** np.arange(-20, 53)
LOG_GRID = np.concatenate([-_POWERS[::-1], _POWERS])  # edges of cells, of which the middle one holds zero
SIZE_SHARE = 0.2  # of a survey round's budget, for the numbers of units, of frauds and of rows
SIZE_COUNTS = 3
LONGEST = 12  # log2 of the most rows a unit is counted as having
FINEST = 2.0**-14  # the smallest cell of a bounded number, as a share of its range
FEWEST_CELLS, MOST_CELLS = 4, 32
POINTS = (np.arange(200) + 0.5) / 200
TAIL = 8.0  # codes are even in asinh((value - median) / spread), up to this
FALSE_BUCKETS = 0.3
FLAT_SPREAD = 0.25  # of a number of which only one value could be seen
NEGLIGIBLE, FAR = 1e-5, 100


def counts(holdings: Holdings, bins: list[Bins], noise_multiplier: float) -> Array:
    """At a bank: noisy counts of units by code for each column, then the sizes. In all, one Gaussian release."""
    deviation, size_deviation = deviations(len(bins), noise_multiplier)
    # A unit has a weight of 1, which is shared out over its rows.
    weights = None if holdings.sizes is None else (1 / holdings.sizes).repeat(holdings.sizes)
    columns = [np.bincount(codes, weights, CODES) for codes in holdings.codes(bins).T] if bins else []
    lengths = 0 if holdings.sizes is None else np.minimum(np.log2(holdings.sizes) / LONGEST, 1).sum()
    sizes = np.append(np.bincount(holdings.fraud, weights, 2), lengths)
    return np.append(noisy(np.ravel(columns), deviation), noisy(sizes, size_deviation))


def deviations(columns: int, noise_multiplier: float) -> tuple[float, float]:
    """Of a column's counts, and of the sizes, which are two releases."""
    return noise_multiplier * (columns / (1 - SIZE_SHARE)) ** 0.5, noise_multiplier * (2 / SIZE_SHARE) ** 0.5


class Feature(Record):
    """What the counts say of one feature. `shares` are its units by code."""

    bins: Bins
    shares: Stored
    points: Stored | None = None  # a number's evenly spaced quantiles


class Survey(Record):
    """Counts are for the mean bank."""

    features: list[Feature]
    banks: int
    units: float = 0
    fraud_rate: float = 0.5
    rows_a_unit: float = 1

    @classmethod
    def start(cls, columns: list[Column], banks: int) -> Self:
        features = [Feature(bins=_first_bins(column), shares=np.zeros(CODES)) for column in columns]
        return cls(features=features, banks=banks)

    @property
    def bins(self) -> list[Bins]:
        return [feature.bins for feature in self.features]

    def asked(self, first: bool) -> list[Bins]:
        return [bins for bins in self.bins if bins.edges is not None or not first]

    def learn(self, columns: list[Column], values: Array, noise_multiplier: float, first: bool) -> None:
        """Take in the banks' mean counts, whose noise is `noise_multiplier`'s."""
        asked = [bins.name for bins in self.asked(first)]
        deviation, size_deviation = deviations(len(asked), noise_multiplier)
        self._learn_sizes(values[-SIZE_COUNTS:], size_deviation, first)
        by_name = dict(zip(asked, values[:-SIZE_COUNTS].reshape(-1, CODES), strict=True))
        cells = np.clip(self.units / (4 * deviations(len(columns), noise_multiplier)[0]), FEWEST_CELLS, MOST_CELLS)
        for place, (column, feature) in enumerate(zip(columns, self.features, strict=True)):
            own = by_name.get(column.name)
            if own is None:
                continue
            if feature.bins.edges is None:
                self.features[place] = _category(feature.bins, own, deviation)
            elif first:
                self.features[place] = _range(column, own, deviation, int(cells))
            else:
                self.features[place] = _shape(column, feature, own, deviation, self.units)

    def _learn_sizes(self, values: Array, deviation: float, first: bool) -> None:
        genuine, frauds, lengths = np.maximum(values, [deviation, deviation / 2, 0])
        units = genuine + frauds
        found = {"units": units, "fraud_rate": frauds / units, "rows_a_unit": 2 ** (LONGEST * min(1, lengths / units))}
        for name, value in found.items():
            setattr(self, name, float(value if first else (value + getattr(self, name)) / 2))


def _grid(column: Column) -> Array:
    """The edges of the first cells, the two ends included."""
    if column.bounds is None:
        return LOG_GRID
    low, high = column.bounds
    inside = LOG_GRID[(low < LOG_GRID) & (high > LOG_GRID)]
    inside = inside[(np.abs(inside) >= FINEST * (high - low)) | (np.abs(inside) == np.abs(LOG_GRID).min())]
    return np.array([low, *inside, high]) if len(inside) > 2 * FEWEST_CELLS else np.linspace(low, high, 9)


def _first_bins(column: Column) -> Bins:
    if column.type in NUMERIC:
        return Bins(name=column.name, edges=_grid(column)[1:-1])
    if column.categories and len(column.categories) <= MOST_CODES:
        return Bins(name=column.name, categories=column.categories, other=len(column.categories))
    return Bins(name=column.name, hashed=True)


def _category(bins: Bins, counts: Array, deviation: float) -> Feature:
    codes = np.append(np.arange(bins.size), BLANK)
    shares = np.zeros(CODES)
    shares[codes] = counts[codes] * used(counts[codes], deviation, FALSE_BUCKETS)
    return Feature(bins=bins.model_copy(update={"typical": int(shares.argmax())}), shares=shares)


def _range(column: Column, counts: Array, deviation: float, cells: int) -> Feature:
    """The next round's cells: even in mass, as far as this round can tell."""
    grid = _grid(column)
    counts = counts[: len(grid) - 1]
    kept, sides = used(counts, deviation), [np.flatnonzero(grid[1:] < 0), np.flatnonzero(grid[:-1] >= 0)]
    # Neighbouring cells that are each lost in the noise can still stand out together.
    runs = [_best_run(counts[side] / deviation) for side in sides]
    for side, (run, strength) in zip(sides, runs, strict=True):
        kept[side[run]] |= strength > 1 + np.sqrt(2 * np.log(len(side) + 1))
    if kept.any():
        points = _quantiles(grid, counts.clip(0) * kept)
    else:
        points = np.interp(POINTS, [0, 1], column.bounds) if column.bounds else np.sinh(TAIL * (POINTS - 0.25))
    edges = np.unique(np.quantile(points, np.linspace(0, 1, cells + 1)[1:-1]).round(5))
    return Feature(bins=Bins(name=column.name, edges=edges), shares=np.zeros(CODES), points=points)


def _best_run(scores: Array) -> tuple[slice, float]:
    """The run of cells whose sum is most surprising if all are standard noise, and by how many deviations."""
    totals = np.append(0, np.cumsum(scores))
    length = np.arange(len(totals)) - np.arange(len(totals))[:, None]
    surprise = np.where(length > 0, (totals - totals[:, None]) / np.sqrt(length.clip(1)), 0)
    start, end = np.unravel_index(surprise.argmax(), surprise.shape)
    return slice(start, end), float(surprise.max())


def _quantiles(edges: Array, masses: Array) -> Array:
    ends = np.cumsum(masses) / masses.sum()
    cell = np.searchsorted(ends, POINTS)
    inside = 1 - (ends[cell] - POINTS) * masses.sum() / masses[cell]
    return edges[cell] + inside * np.diff(edges)[cell]


def _spread(points: Array, median: float) -> float:
    """The mean distance from the median. Far points count as nearer, since a far cell may be nothing but noise."""
    distances = np.abs(np.clip(points, *np.quantile(points, [0.02, 0.98])) - median)
    apart = distances[distances > NEGLIGIBLE]
    return float(np.minimum(distances, FAR * np.median(apart)).mean()) if len(apart) else 0.0


def _shape(column: Column, before: Feature, counts: Array, deviation: float, units: float) -> Feature:
    """The bins that training uses: fine near the median, and ever wider into the tails."""
    assert before.points is not None
    assert before.bins.edges is not None
    points, masses = before.points, counts[: before.bins.size]
    masses = masses * (masses > deviation)
    cell = np.searchsorted(before.bins.edges, points, side="right")
    masses = masses[cell] / np.bincount(cell)[cell]
    if masses.any():
        # Each earlier quantile stands for the stretch around it, and takes its share of its cell's new count.
        points = _quantiles(np.concatenate([points[:1], (points[1:] + points[:-1]) / 2, points[-1:]]), masses)
    median = float(np.median(points))
    spread = _spread(points, median) or min(FLAT_SPREAD, np.ptp(column.bounds or (0, np.inf)) / 16)
    steps = np.linspace(-TAIL, TAIL, MOST_CODES)
    digits = 2 - np.floor(np.log10(spread * np.cosh(steps))).astype(int)
    edges = np.array(
        [round(*own) for own in zip((median + spread * np.sinh(steps)).tolist(), digits.tolist(), strict=True)]
    )
    bins = Bins(name=column.name, edges=edges, typical=MOST_CODES // 2)
    blank = min(counts[BLANK] / units, 0.99) if counts[BLANK] > 3 * deviation else 0
    shares = np.bincount(np.searchsorted(edges, points, side="right"), minlength=CODES) / len(points) * (1 - blank)
    shares[BLANK] = blank
    return Feature(bins=bins, shares=shares * units)
