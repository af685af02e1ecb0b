"""Scoring a classifier, with intervals over seeds and test rows."""

from collections.abc import Sequence

import numpy as np
from scipy.special import stdtrit

from counterfoil.arrays import Array
from counterfoil.fraud.metrics import Ranking, decisions
from counterfoil.stats.intervals import CONFIDENCE, Estimate, resamples, z_for

CLAIMED_FALSE_ALARMS = 0.045
ROUNDS = 100

Figures = dict[str, Array]  # each on the test rows, and then on each resample of them


def _figures(positive: Array, chance: Array) -> dict[str, float]:
    ranking = Ranking(positive, chance)
    found = ranking.figures() | decisions(positive, chance > 0.5)
    del found["precision_at"]
    return {name: value or 0.0 for name, value in found.items()} | {
        "mae": np.abs(chance - positive).mean(),
        "recall_at_claim": ranking.recall[ranking.false_alarms <= CLAIMED_FALSE_ALARMS].max(initial=0),
    }


def measured(positive: Array, chance: Array, rounds: int = ROUNDS) -> Figures:
    """A row is flagged at a chance over a half. The resamples are always the same, so differences are paired."""
    rows = np.arange(len(positive))
    drawn = (rows.repeat(times.astype(int)) for times in resamples(len(rows), np.random.default_rng(0), rounds))
    found = [_figures(positive, chance), *(_figures(positive[some], chance[some]) for some in drawn)]
    return stacked(found)


def stacked(runs: Sequence[dict]) -> dict[str, Array]:
    return {name: np.array([run[name] for run in runs]) for name in runs[0]}


def estimate(runs: Array) -> Estimate:
    """The mean of a figure over seeds (the first axis), whose interval covers both seeds and resamples."""
    runs = runs.reshape(len(runs), -1)
    values, draws, count = runs[:, 0], runs[:, 1:].mean(axis=0), len(runs)
    of_seeds = stdtrit(count - 1, 0.5 + CONFIDENCE / 2) * values.std(ddof=1) / count**0.5 if count > 1 else 0.0
    margin = np.hypot(of_seeds, z_for(CONFIDENCE) * draws.std() if len(draws) else 0.0)
    return Estimate(values.mean(), values.mean() - margin, values.mean() + margin)


def cell(found: Array | Estimate | None, style: str = ".3f") -> str:
    """The value, and half the width of its interval."""
    if found is None:
        return ""
    value, low, high = found if isinstance(found, Estimate) else estimate(found)
    return f"{value:{style}} ± {max(value - low, high - value):{style.lstrip('+')}}"
