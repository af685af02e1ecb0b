"""Bins for numbers, paid for: the common exact values, then where the rest lie, then a finer look at that."""

from itertools import pairwise

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.private.budget import Budget, Counts, Units
from counterfoil.generators.private.codecs import LIKELY, SURE, Bins, in_steps
from counterfoil.privacy.domain import cells_of, used

_ROUND = np.outer(10.0 ** np.arange(24), [1, 2, 5]).ravel()
MAGNITUDES = np.concatenate([1 - _ROUND[::-1], _ROUND])  # a cell for zero, and three for each power of ten
COUNTS = np.unique(np.round(1.4 ** np.arange(48)))  # edges for how many of something there are
FEW_STEPS, MOST_EXACT, MOST_BINS = 32, 40, 40
EXACT, LOCATING, REFINING = 0.35, 0.25, 0.4  # parts of a column's cost; each zoom is another LOCATING
MOST_ZOOMS, CROWDED, ZOOM_CELLS = 2, 0.7, 16
DEVIATIONS_A_BIN = 5
NEIGHBOURS = 3
STRONG = 0.15  # of the highest count; where noise is far below that, little is lost by being sure
FAINTEST = 0.25  # deviations, for a cell between others to be kept
FALSE_CELLS = 1e-3
DOUBT = 0.5  # how far a bin's count may be from what a coarser look led us to expect, as a share of that


def found_bins(
    numbers: pl.Series,
    decimals: int,
    bounds: tuple[float, float] | None,
    units: Units,
    budget: Budget,
    share: float,
    grid: Array = MAGNITUDES,
) -> tuple[Bins, Counts]:
    """`bounds` are public. Without them, `grid` has the edges among which the numbers are first looked for."""
    steps = in_steps(numbers, decimals)
    if bounds:
        low, high = (round(bound * 10**decimals) for bound in bounds)
        if high - low < FEW_STEPS:
            return fixed_bins(numbers, decimals, np.arange(low, high + 2), units, budget, share)
        steps = steps.clip(low, high)
        grid = np.unique(np.ceil(np.linspace(low, high + 1, FEW_STEPS + 1)))
    common, counts = budget.common(units, pl.Series(steps, nan_to_null=True), share * EXACT)
    exact, exact_counts = common.to_numpy()[:MOST_EXACT], counts.values[:MOST_EXACT]
    edges, mass, of_exact = _locate(steps, exact, grid, bool(bounds), units, budget, share * LOCATING)
    if not (len(exact) or len(mass)):
        return Bins(decimals=decimals, lows=[], highs=[], blank=True), Counts(np.ones(1), 1)

    bins = np.clip(mass.sum() / (DEVIATIONS_A_BIN * budget.deviation(share * REFINING)), 1, MOST_BINS)
    fine = np.unique(np.concatenate([_split(edges, mass, bins), exact, exact + 1]))
    places = fine.searchsorted(exact)
    expected, doubt = _spread(edges, mass, budget.deviation(share * LOCATING), fine, places)
    if units.owner is not None and len(exact):
        exact_counts = exact_counts * max(of_exact, counts.deviation) / exact_counts.sum()
    expected[places], doubt[places] = exact_counts, counts.deviation**2
    found = budget.count(units, cells_of(steps, fine), len(fine), share * REFINING)
    return _settled(fine, decimals, found, expected, doubt, places)


def fixed_bins(
    numbers: pl.Series, decimals: int, edges: Array, units: Units, budget: Budget, share: float, *, wide: bool = False
) -> tuple[Bins, Counts]:
    """Count the cells between public edges, and keep those in use. Most of a `wide` grid is expected to be empty."""
    found = budget.count(units, cells_of(in_steps(numbers, decimals), edges), len(edges), share)
    counts = found.values[:-1]
    if wide:
        counts[~around(counts >= min(counts.max(), SURE * found.deviation), counts, found.deviation)] = 0
    nearby = np.convolve(np.pad(counts, 1, "edge"), np.ones(3) / 3, "valid")
    # Beside a peak, the neighbours say nothing of a cell.
    expected = np.minimum(nearby, np.maximum(counts, 0) + found.deviation).clip(0)
    return _settled(edges, decimals, found, expected, (DOUBT * expected) ** 2, np.argmax(counts, keepdims=True))


def occupied(found: Counts) -> Array:
    """The cells that stand out from the noise, alone or with their neighbours."""
    counts, deviation = found
    window = np.ones(NEIGHBOURS)
    crowds = used(np.convolve(counts, window), deviation * NEIGHBOURS**0.5, FALSE_CELLS)
    in_crowd = np.convolve(crowds, window, "valid") > 0
    return used(counts, deviation, FALSE_CELLS) | (in_crowd & (counts > 2 * deviation))


def around(seeds: Array, counts: Array, deviation: float) -> Array:
    """The seeds, and the cells that an unbroken run of likely ones joins to them."""
    likely = seeds | (counts > np.clip(STRONG * counts.max(), LIKELY * deviation, SURE * deviation))
    runs = np.cumsum(~likely)
    return likely & np.isin(runs, runs[seeds])


def _locate(
    steps: Array, exact: Array, edges: Array, bounded: bool, units: Units, budget: Budget, share: float
) -> tuple[Array, Array, float]:
    """Edges around the numbers that are not among `exact`, the count between each two, and the count of `exact`."""
    for zoom in range(MOST_ZOOMS + 1):
        cells = np.where(np.isin(steps, exact), len(edges), cells_of(steps, edges))
        counts, deviation = budget.count(units, cells, len(edges) + 1, share)
        if bounded and not zoom:
            outline, mass = edges, np.where(counts[:-2] > deviation, counts[:-2], deviation / 5)
        else:
            outline, mass = _in_use(edges, Counts(counts[:-2], deviation))
        crowded = (mass > CROWDED * mass.sum()) & (np.diff(outline) > ZOOM_CELLS) & (mass > 3 * ZOOM_CELLS * deviation)
        if zoom == MOST_ZOOMS or not crowded.any():
            break
        low, high = outline[np.argmax(crowded) :][:2]
        edges = np.union1d(_split(outline, mass, ZOOM_CELLS), MAGNITUDES[(low < MAGNITUDES) & (high > MAGNITUDES)])
    return outline, mass, float(counts[-1])


def _in_use(edges: Array, found: Counts) -> tuple[Array, Array]:
    """The occupied cells, with each gap between them as one cell."""
    kept = occupied(found)
    for side in (edges[:-1] < 0, edges[:-1] > 0):  # noise must not give a column the wrong sign
        kept &= ~side | (found.values[kept & side].sum() > 4.5 * found.deviation)
    outline = np.union1d(edges[:-1][kept], edges[1:][kept])
    mass = np.full(max(len(outline) - 1, 0), found.deviation)
    mass[outline.searchsorted(edges[:-1][kept])] = found.values[kept]
    return outline, mass


def _split(edges: Array, mass: Array, cells: float) -> Array:
    """Cut each cell into as many equal parts as its share of `cells`."""
    parts = np.maximum(np.round(mass / max(mass.sum(), 1e-9) * cells), 1).astype(int)
    cuts = (np.linspace(*ends, count + 1).round() for ends, count in zip(pairwise(edges), parts, strict=True))
    return np.unique(np.concatenate([edges, *cuts]))


def _spread(edges: Array, mass: Array, deviation: float, fine: Array, taken: Array) -> tuple[Array, Array]:
    """Share the mass between `edges` out evenly over the `fine` cells that are not taken. Also returns variances."""
    coarse, widths = edges.searchsorted(fine[:-1], "right"), np.diff(fine)
    widths[taken] = 0
    part = widths / np.bincount(coarse, widths)[coarse].clip(1)
    expected = np.array([0, *mass, 0])[coarse] * part
    return expected, (deviation * part) ** 2 + (DOUBT * expected) ** 2 * (1 - part)


def _settled(
    edges: Array, decimals: int, found: Counts, expected: Array, doubt: Array, sure: Array
) -> tuple[Bins, Counts]:
    """Move each count towards what was expected of it, unless it is a surprise, and drop the cells that seem empty."""
    counts, blanks, deviation = found.values[:-1], found.values[-1], found.deviation
    expected = expected * max(counts.sum(), deviation) / max(expected.sum(), 1e-9)
    surprise = counts - expected
    trust = np.maximum(doubt / (doubt + deviation**2), 1 - (2 * deviation) ** 2 / (surprise**2 + 1e-9))
    settled = expected + trust * surprise
    inside = (counts > LIKELY * deviation) & (settled > LIKELY * deviation)
    inside[sure if len(sure) else np.argmax(settled)] = True
    between = np.maximum.accumulate(inside) & np.maximum.accumulate(inside[::-1])[::-1]
    kept, blank = inside | (between & (settled > FAINTEST * deviation)), bool(blanks > SURE * deviation)
    codec = Bins(decimals=decimals, lows=edges[:-1][kept].tolist(), highs=edges[1:][kept].tolist(), blank=blank)
    return codec, Counts(np.array([*settled[kept], *[blanks] * blank]), deviation)
