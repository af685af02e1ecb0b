"""Maximum mean discrepancy, and the score that ranks generators by it and by their correlations."""

from itertools import product

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import bins, categories, numbers
from counterfoil.evaluation.contrast import VIEWS, beside_holdout, estimate, gap_score
from counterfoil.evaluation.results import Score, Unmeasured
from counterfoil.evaluation.study import FOLDS, Sample, Study, remembered
from counterfoil.stats.distances import squared_distances
from counterfoil.stats.intervals import Estimate

ROWS = 3000
ROWS_FOR_WIDTH = 500
FARTHEST_SCORE = 10  # in standard deviations; one wild value is simply far away


@remembered
def _scale(study: Study, name: str) -> tuple[float, float]:
    values = numbers(study.real)[name]
    values = values[~np.isnan(values)]
    return (float(values.mean()), float(values.std()) or 1.0) if len(values) else (0.0, 1.0)


@remembered
def points(sample: Sample) -> tuple[Array, Array]:
    """Some rows, and their standardised numbers and one-hot categories."""
    rows, parts = sample.some_rows(ROWS), []
    for name, values in numbers(sample).items():
        mean, spread = _scale(sample.study, name)
        parts.append(np.nan_to_num((values[rows] - mean) / spread).clip(-FARTHEST_SCORE, FARTHEST_SCORE))
    parts += [np.eye(bins(sample)[name].size)[bins(sample)[name].cells[rows]] for name in categories(sample)]
    return rows, np.column_stack(parts).astype(np.float32)


@remembered
def kernel_width(study: Study) -> float:
    """The median squared distance between different real rows."""
    values = study.rng("kernel").permutation(points(study.real)[1])[:ROWS_FOR_WIDTH]
    distances = squared_distances(values, values)
    return float(np.median(distances[distances > 1e-3])) if (distances > 1e-3).any() else 1.0


@remembered
def _mean_kernel(first: Sample, second: Sample) -> Array:
    """Under each of the `VIEWS`. One pair of folds is in memory at a time."""
    (rows, values), (other_rows, other_values) = points(first), points(second)
    totals, counts = np.zeros((2, FOLDS, FOLDS))
    for one, two in product(range(FOLDS), repeat=2):
        here, there = first.fold[rows] == one, second.fold[other_rows] == two
        kernel = np.exp(squared_distances(values[here], other_values[there]) / -kernel_width(first.study))
        if first is second and one == two:
            # Leaving out each row's pairing with itself, or with its own account, is what removes the bias.
            unit = first.owner[rows][here] if first.units == first.owners else rows[here]
            kernel = kernel[unit[:, None] != unit]
        totals[one, two], counts[one, two] = kernel.sum(dtype=float), kernel.size
    return (VIEWS @ totals * VIEWS).sum(axis=1) / np.maximum((VIEWS @ counts * VIEWS).sum(axis=1), 1)


@beside_holdout
def mmd(sample: Sample) -> Score:
    """The unbiased estimate of squared MMD (Gretton and others, 2012), which can be a little under zero."""
    real = sample.real
    if min(len(real), len(sample)) < FOLDS:
        raise Unmeasured(f"it needs {FOLDS} rows")
    squared = _mean_kernel(real, real) + _mean_kernel(sample, sample) - 2 * _mean_kernel(sample, real)
    return gap_score(estimate(squared), squared)


def combined(mmds: list[Score], correlations: list[Score], mmd_weight: float) -> list[Score]:
    """Each of the two scores scaled from 0 for the best twin to 1 for the worst, then weighted."""

    def weighted(found: list[Estimate | None]) -> Estimate | None:
        total = np.zeros(3)
        for weight, scores, own in zip((mmd_weight, 1 - mmd_weight), (mmds, correlations), found, strict=True):
            if own is None:
                return None
            values = [score.twin.value for score in scores if score.twin]
            total += weight * (np.array(own) - min(values)) / (np.ptp(values) or np.inf)
        return Estimate(*total.tolist())

    return [
        Score(twin=weighted([first.twin, second.twin]), holdout=weighted([first.holdout, second.holdout]))
        for first, second in zip(mmds, correlations, strict=True)
    ]
