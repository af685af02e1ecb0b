"""Fidelity of the relations between columns."""

from functools import partial
from itertools import combinations

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import BLANK, Binned, bins, categories, cross, numbers
from counterfoil.evaluation.contrast import (
    Contrast,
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

ROWS = 200_000
ROWS_TO_CHOOSE_PAIRS = 50_000
MOST_COLUMNS = 60
MOST_TRIPLES = 100
MOST_PAIRS = 50
MOST_VALUES = 100
# Pair trends follow the definition in SDMetrics' quality report, so that the two can be compared.
TREND_BINS, STRONG_CORRELATION, STRONG_ASSOCIATION = 10, 0.5, 0.3
LEAST_DEPENDENCE = 0.05

Pair = tuple[str, ...]


@remembered
def _rows(sample: Sample) -> Array:
    return sample.some_rows(ROWS)


@remembered
def _names(study: Study) -> list[str]:
    names = list(bins(study.real))
    return [names[place] for place in pick(np.arange(len(names)), MOST_COLUMNS, study.rng("columns"))]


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

    return contrast(sample, _moments(sample.real), _moments(sample), distance)


@beside_holdout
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
        return Binned(np.minimum(column.cells, MOST_VALUES), min(column.size, MOST_VALUES + 1), slice(None))
    values = numbers(sample)[name]
    filled = ~np.isnan(values)
    cells = np.where(filled, np.digitize(values, np.histogram_bin_edges(values[filled], TREND_BINS)), BLANK)
    return Binned(cells.astype(np.int8), TREND_BINS + 2, slice(None))


def _even_cells(pair: Pair, sample: Sample) -> Binned:
    return cross([_even_bins(sample, name) for name in pair], _rows(sample))


def _joint_cells(names: Pair, sample: Sample) -> Binned:
    return cross([bins(sample)[name] for name in names], _rows(sample))


def _table(first: Binned, second: Binned, rows: Array) -> Array:
    joint = cross([first, second], rows)
    return np.bincount(joint.cells, minlength=joint.size).reshape(first.size, second.size)


@remembered
def _associated(study: Study) -> list[Pair]:
    """The pairs, with a category in each, that are strongly associated in the real data."""
    real, rows = study.real, study.real.some_rows(ROWS_TO_CHOOSE_PAIRS)
    return [
        (first, second)
        for first, second in combinations(_names(study), 2)
        if {first, second} & categories(real).keys()
        and chi_square(_table(_even_bins(real, first), _even_bins(real, second), rows))[2] > STRONG_ASSOCIATION
    ]


@beside_holdout
def pair_trends(sample: Sample) -> Score | None:
    parts = [contrast_cells(sample, partial(_even_cells, pair)) for pair in _associated(sample.study)]
    if len(_numeric(sample.study)) > 1:
        strong = np.triu(np.abs(correlations(_moments(sample.real).sum(axis=0))) > STRONG_CORRELATION, 1)
        total, count = _correlation_contrast(sample, strong), int(strong.sum())
        parts += [Contrast(total.views / (2 * count), total.by_chance / (2 * count)) for _ in range(count)]
    # Bins that follow each file's own range can part two real samples, so this score has no gap to judge.
    return Score(twin=average(parts).similarity().twin) if parts else None


@remembered
def _dependences(study: Study) -> dict[Pair, float]:
    """The most related pairs, and how far each is from independence, beyond what shuffling one column leaves."""
    real, rows = study.real, study.real.some_rows(ROWS_TO_CHOOSE_PAIRS)
    rng, found = study.rng("dependence"), {}
    chosen = {name: Binned(bins(real)[name].cells[rows], bins(real)[name].size, rows) for name in _names(study)}
    mixed = {name: Binned(rng.permutation(part.cells), part.size, rows) for name, part in chosen.items()}
    for first, second in combinations(chosen, 2):
        tables = [_table(chosen[first], other[second], np.arange(len(rows))) for other in (chosen, mixed)]
        seen, noise = (total_variation(table.ravel(), independent(table).ravel()) for table in tables)
        if seen - noise > max(LEAST_DEPENDENCE, noise / 2):
            found[first, second] = float(seen - noise)
    return {pair: found[pair] for pair in sorted(found, key=lambda pair: -found[pair])[:MOST_PAIRS]}


@beside_holdout
def dependence_kept(sample: Sample) -> Score | None:
    """1 when related pairs are as near to the real ones as a real sample is, and 0 when columns are independent."""
    strengths = _dependences(sample.study)
    if not strengths:
        return None
    pairs = {" with ".join(pair): contrast_cells(sample, partial(_joint_cells, pair)) for pair in strengths}
    overall = average(pairs.values())
    lost = (overall.views - overall.by_chance) / np.mean(list(strengths.values()))
    details = largest({name: pair.views[0] for name, pair in pairs.items()})
    return gap_score(
        estimate(1 - lost).clipped(), lost, details_title="Related pairs furthest from real", details=details
    )


@beside_holdout
def three_way_marginals(sample: Sample) -> Score | None:
    triples = list(combinations(_names(sample.study), 3))
    if not triples:
        return None
    chosen = pick(np.arange(len(triples)), MOST_TRIPLES, sample.study.rng("triples"))
    return average(contrast_cells(sample, partial(_joint_cells, triples[place])) for place in chosen).similarity()
