"""Fidelity of single columns."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import BLANK, bins, categories, numbers
from counterfoil.evaluation.contrast import VIEWS, Contrast, average, beside_holdout, contrast, estimate, largest
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import FOLDS, Sample, Study, remembered
from counterfoil.prepare.rarity import count_units
from counterfoil.stats.distances import chi_square, kolmogorov_smirnov, total_variation

GRID = 1024  # KS is taken at this many real quantiles and just below each, so it is within 1/1024 of exact
FEWEST_FILLED = 20  # units; with fewer, a mostly blank column's shape is too noisy to be the worst


@remembered
def _grid(study: Study, name: str) -> Array:
    values = np.sort(numbers(study.real)[name])
    values = values[~np.isnan(values)]
    marks = values[np.linspace(0, len(values) - 1, min(len(values), GRID)).astype(int)]
    return np.unique([marks, np.nextafter(marks, -np.inf)])


@remembered
def _filled_counts(sample: Sample, name: str) -> Array:
    if name in categories(sample):
        return categories(sample)[name].by_fold(sample)[:, BLANK + 1 :]
    values, upper_edges = numbers(sample)[name], np.append(_grid(sample.study, name), np.inf)
    # Blanks sort after infinity, so they are in no cell.
    up_to = [np.sort(values[rows]).searchsorted(upper_edges, "right") for rows in _rows_by_fold(sample)]
    return np.diff(up_to, prepend=0)


@remembered
def _rows_by_fold(sample: Sample) -> list[Array]:
    return [np.flatnonzero(sample.fold == fold) for fold in range(FOLDS)]


@remembered
def shape(sample: Sample, name: str) -> Contrast:
    """KS for a number or a time, total variation for a category. Blanks have a score of their own."""
    distance = total_variation if name in categories(sample) else kolmogorov_smirnov
    return contrast(_filled_counts(sample.real, name), _filled_counts(sample, name), sample.size_ratio, distance)


@remembered
def _binned_counts(sample: Sample, name: str) -> Array:
    return bins(sample)[name].by_fold(sample)


def chi_squares(sample: Sample, name: str) -> list[tuple[float, float, float]]:
    """The test of one column's bins against the real ones, under each of the `VIEWS`."""
    tables = np.stack([VIEWS @ _binned_counts(side, name) for side in (sample.real, sample)], axis=1)
    return [chi_square(table) for table in tables]


@beside_holdout
def column_shapes(sample: Sample) -> Score:
    shapes = {name: shape(sample, name) for name in bins(sample)}
    score = average(shapes.values()).similarity()
    score.details_title = "Shapes furthest from real"
    score.details = largest({name: column.views[0] for name, column in shapes.items()})
    return score


@beside_holdout
def worst_column(sample: Sample) -> Score:
    """The column whose shape or share of blanks is furthest beyond chance, which an average would hide."""
    scores = {name: shape(sample, name).similarity() for name in bins(sample) if not _is_sparse(sample, name)}
    scores |= {f"{name} (blanks)": _blanks(sample, name).similarity() for name in bins(sample)}
    name = max(scores, key=lambda name: scores[name].gap or 0)
    # It was picked as the worst of many, so chance has had many tries.
    p_value = min(1.0, (scores[name].p_value or 0) * len(bins(sample)))
    return scores[name].model_copy(update={"note": name, "p_value": p_value})


def _is_sparse(sample: Sample, name: str) -> bool:
    """Whether the real file, or a real sample of this one's size, fills the column for only a few of its units."""
    real = sample.real
    if not _binned_counts(real, name)[:, BLANK].any():
        return False
    filled = count_units(real.unit[bins(real)[name].cells != BLANK])
    return filled < min(real.units / 2, FEWEST_FILLED * max(sample.size_ratio, 1))


def _blanks(sample: Sample, name: str) -> Contrast:
    counts = [_binned_counts(side, name) for side in (sample.real, sample)]
    real, own = (np.add.reduceat(side, [BLANK, BLANK + 1], axis=1) for side in counts)
    return contrast(real, own, sample.size_ratio)


@beside_holdout
def chi_square_effect(sample: Sample) -> Score:
    # With equal sizes, V would be the usual effect size. This undoes what unequal sizes take from it.
    balance = (len(sample) + len(sample.real)) / (2 * np.sqrt(len(sample) * len(sample.real)))
    effects = np.array([[test[2] for test in chi_squares(sample, name)] for name in bins(sample)])
    return Score(twin=estimate(np.minimum(effects * balance, 1).mean(axis=0)).clipped())
