"""Fidelity of the relations between columns."""

from collections.abc import Callable
from functools import wraps
from itertools import combinations

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import BLANK, Binned, bins, categories, numbers
from counterfoil.evaluation.contrast import (
    Contrast,
    Measure,
    average,
    beside_holdout,
    contrast,
    contrast_cells,
    estimate,
    gap_score,
    largest,
)
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import FOLDS, Sample, Study, pick, remembered
from counterfoil.stats.distances import chi_square, correlations, independent, moments, total_variation

ROWS, FEWEST_UNITS = 200_000, 1000
ROWS_TO_CHOOSE_PAIRS = 50_000
MOST_COLUMNS = 60
MOST_TRIPLES = 100
MOST_PAIRS = 50
MOST_VALUES = 100
# Pair trends follow the definition in SDMetrics' quality report, so that the two can be compared.
TREND_BINS, STRONG_CORRELATION, STRONG_ASSOCIATION = 10, 0.5, 0.3
LEAST_DEPENDENCE = 0.05

Names = tuple[str, ...]
Binning = Callable[[Sample, str], Binned]


@remembered
def _units(sample: Sample) -> Array:
    """Those that are counted. A large file is thinned by whole units, so that it is known how much chance does."""
    return pick(np.arange(sample.units), max(ROWS * sample.units // len(sample), FEWEST_UNITS), sample.rng("rows"))


@remembered
def _rows(sample: Sample) -> Array:
    return np.flatnonzero(np.isin(sample.unit, _units(sample)))


def _size_ratio(sample: Sample) -> float:
    return len(_units(sample.real)) / len(_units(sample))


@remembered
def _names(study: Study) -> list[str]:
    names = list(bins(study.real))
    return [names[place] for place in pick(np.arange(len(names)), MOST_COLUMNS, study.rng("columns"))]


def _of_some_columns(measure: Measure) -> Measure:
    """Score the holdout too, and say so where a wide file's columns are not all covered."""
    both = beside_holdout(measure)

    @wraps(measure)
    def noted(twin: Sample) -> Score | None:
        score, count = both(twin), len(bins(twin.real))
        if score is None or count <= MOST_COLUMNS:
            return score
        return score.model_copy(update={"note": f"{MOST_COLUMNS} of {count} columns"})

    return noted


@remembered
def _numeric(study: Study) -> list[str]:
    return [name for name in _names(study) if name in numbers(study.real)]


@remembered
def _moments(sample: Sample) -> Array:
    rows = _rows(sample)
    values = np.stack([numbers(sample)[name][rows] for name in _numeric(sample.study)], axis=1)
    values -= np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    return np.stack([moments(values[sample.fold[rows] == fold]) for fold in range(FOLDS)])


def _correlation_contrast(sample: Sample, chosen: Array) -> Contrast:
    """The sum of the absolute differences in the chosen cells of the correlation matrix."""

    def distance(first: Array, second: Array) -> Array:
        return np.abs(correlations(first) - correlations(second))[:, chosen].sum(axis=1)

    return contrast(_moments(sample.real), _moments(sample), _size_ratio(sample), distance)


@_of_some_columns
def correlation_difference(sample: Sample) -> Score | None:
    count = len(_numeric(sample.study))
    if count < 2:
        return None
    found = _correlation_contrast(sample, np.triu(np.ones((count, count), bool), 1))
    return gap_score(estimate(found.views).clipped(0, np.inf), found.views - found.by_chance)


@remembered
def _even_bins(sample: Sample, name: str) -> Binned:
    """A category's values, or bins of equal width over this file's own range, with the maximum in a bin apart."""
    if name in categories(sample):
        column = categories(sample)[name]
        return Binned(np.minimum(column.cells, MOST_VALUES).astype(np.int8), min(column.size, MOST_VALUES + 1))
    values = numbers(sample)[name]
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    room = 0.5 * (low == high)
    cells = np.linspace(low - room, high + room, TREND_BINS + 1).searchsorted(values, "right")
    return Binned(np.where(np.isnan(values), BLANK, cells).astype(np.int8), TREND_BINS + 2)


def _usual_bins(sample: Sample, name: str) -> Binned:
    return bins(sample)[name]


@remembered
def _counted(sample: Sample, binning: Binning, name: str) -> Binned:
    return _taken(binning(sample, name), _rows(sample))


def _taken(column: Binned, rows: Array) -> Binned:
    return Binned(column.cells[rows], column.size, rows)


def _crossed(first: Binned, *others: Binned) -> Binned:
    """The joint cells of the same rows in several columns."""
    cells, size = first.cells.astype(np.int16), first.size
    for other in others:
        cells, size = cells * other.size + other.cells, size * other.size
    return Binned(cells, size, first.rows)


def _joint_contrast(sample: Sample, binning: Binning, names: Names) -> Contrast:
    def cells(side: Sample) -> Binned:
        return _crossed(*(_counted(side, binning, name) for name in names))

    return contrast_cells(sample, cells, _size_ratio(sample))


def _table(first: Binned, second: Binned) -> Array:
    joint = _crossed(first, second)
    return np.bincount(joint.cells, minlength=joint.size).reshape(first.size, second.size)


def _to_choose_pairs(study: Study, binning: Binning) -> dict[str, Binned]:
    rows = study.real.some_rows(ROWS_TO_CHOOSE_PAIRS)
    return {name: _taken(binning(study.real, name), rows) for name in _names(study)}


@remembered
def _associated(study: Study) -> list[Names]:
    """The pairs, with a category in each, that are strongly associated in the real data."""
    chosen = _to_choose_pairs(study, _even_bins)
    return [
        (first, second)
        for first, second in combinations(chosen, 2)
        if {first, second} & categories(study.real).keys()
        and chi_square(_table(chosen[first], chosen[second]))[2] > STRONG_ASSOCIATION
    ]


@_of_some_columns
def pair_trends(sample: Sample) -> Score | None:
    parts = [_joint_contrast(sample, _even_bins, pair) for pair in _associated(sample.study)]
    if len(_numeric(sample.study)) > 1:
        strong = np.triu(np.abs(correlations(_moments(sample.real).sum(axis=0))) > STRONG_CORRELATION, 1)
        total, count = _correlation_contrast(sample, strong), int(strong.sum())
        parts += [Contrast(total.views / (2 * count), total.by_chance / (2 * count)) for _ in range(count)]
    # Bins that follow each file's own range can part two real samples, so this score has no gap to judge.
    return Score(twin=average(parts).similarity().twin) if parts else None


@remembered
def _dependences(study: Study) -> dict[Names, float]:
    """The most related pairs, and how far each is from independence, beyond what shuffling one column leaves."""
    chosen, rng, found = _to_choose_pairs(study, _usual_bins), study.rng("dependence"), {}
    mixed = {name: Binned(rng.permutation(column.cells), column.size) for name, column in chosen.items()}
    for first, second in combinations(chosen, 2):
        tables = [_table(chosen[first], other[second]) for other in (chosen, mixed)]
        seen, noise = (total_variation(table.ravel(), independent(table).ravel()) for table in tables)
        if seen - noise > max(LEAST_DEPENDENCE, noise / 2):
            found[first, second] = float(seen - noise)
    return {pair: found[pair] for pair in sorted(found, key=lambda pair: -found[pair])[:MOST_PAIRS]}


@_of_some_columns
def dependence_kept(sample: Sample) -> Score | None:
    """1 when related pairs are as near to the real ones as a real sample is, and 0 when columns are independent."""
    strengths = _dependences(sample.study)
    if not strengths:
        return None
    pairs = {" with ".join(pair): _joint_contrast(sample, _usual_bins, pair) for pair in strengths}
    overall = average(pairs.values())
    lost = (overall.views - overall.by_chance) / np.mean(list(strengths.values()))
    details = largest({name: pair.views[0] for name, pair in pairs.items()})
    return gap_score(
        estimate(1 - lost).clipped(), lost, details_title="Related pairs furthest from real", details=details
    )


@_of_some_columns
def three_way_marginals(sample: Sample) -> Score | None:
    triples = list(combinations(_names(sample.study), 3))
    if not triples:
        return None
    chosen = pick(np.arange(len(triples)), MOST_TRIPLES, sample.study.rng("triples"))
    return average(_joint_contrast(sample, _usual_bins, triples[place]) for place in chosen).similarity()
