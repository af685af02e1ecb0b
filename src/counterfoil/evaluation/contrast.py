"""From sums kept by fold to a score: its value, its interval, and its distance beyond what chance gives."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import wraps

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation.columns import Binned
from counterfoil.evaluation.results import Score, Unmeasured
from counterfoil.evaluation.study import FOLDS, Sample, remembered
from counterfoil.stats.chance import chance_above_zero
from counterfoil.stats.distances import total_variation
from counterfoil.stats.intervals import Estimate, jackknife

# Weights of the folds: all of them, then all but one, for each in turn.
VIEWS = np.vstack([np.ones(FOLDS), 1 - np.eye(FOLDS)])
HALVES = np.array([np.random.default_rng(split).permutation(FOLDS) % 2 for split in range(8)], float)

Distance = Callable[[Array, Array], Array]
Measure = Callable[[Sample], Score | None]


def estimate(views: Array) -> Estimate:
    """From a statistic's value under each of the `VIEWS`."""
    return jackknife(views[0], views[1:])


def under_views(statistic: Callable[[Array], float], fold: Array) -> Array:
    """A statistic of row weights, under each of the `VIEWS`."""
    return np.array([statistic(view[fold]) for view in VIEWS])


def gap_score(shown: Estimate, gap: Array, **others: object) -> Score:
    """A score whose gap to real data is known under each of the `VIEWS`."""
    return Score.model_validate(
        {"twin": shown, "gap": float(gap[0]), "p_value": chance_above_zero(gap[0], gap[1:]), **others}
    )


@dataclass(frozen=True)
class Contrast:
    """A distance from the real data under each of the `VIEWS`, and what a real sample of that size would show."""

    views: Array
    by_chance: float

    def similarity(self) -> Score:
        return gap_score(estimate(1 - self.views).clipped(), self.views - self.by_chance)


def contrast(real: Array, other: Array, size_ratio: float, distance: Distance = total_variation) -> Contrast:
    """Compare two sets of sums by fold. `size_ratio` is how many times as many units are behind the real ones."""
    views = distance(np.tensordot(VIEWS, real, 1), np.tensordot(VIEWS, other, 1))
    between_halves = distance(np.tensordot(HALVES, real, 1), np.tensordot(1 - HALVES, real, 1)).mean()
    # Sampling noise goes as the root of 1/n + 1/m, which is 4/n for two halves.
    return Contrast(views, float(between_halves * np.sqrt(1 + size_ratio) / 2))


def contrast_cells(sample: Sample, cells_of: Callable[[Sample], Binned], size_ratio: float) -> Contrast:
    return contrast(cells_of(sample.real).by_fold(sample.real), cells_of(sample).by_fold(sample), size_ratio)


def average(contrasts: Iterable[Contrast]) -> Contrast:
    parts = list(contrasts)
    return Contrast(np.mean([part.views for part in parts], axis=0), float(np.mean([part.by_chance for part in parts])))


def beside_holdout(measure: Measure) -> Measure:
    """Also score the holdout, as if it were one more twin."""
    once = remembered(measure)

    @wraps(measure)
    def both(twin: Sample) -> Score | None:
        score, holdout = once(twin), twin.study.holdout
        with suppress(Unmeasured):  # a holdout that is too small to score does not excuse the twin
            if score and holdout and (yardstick := once(holdout)):
                return score.model_copy(update={"holdout": yardstick.twin})
        return score

    return both


def largest(values: dict[str, float], count: int = 5) -> dict[str, float]:
    return {
        name: float(values[name]) for name in sorted(values, key=lambda name: -values[name])[:count] if values[name] > 0
    }
