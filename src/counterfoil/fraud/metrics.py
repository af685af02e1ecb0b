"""How good scores and alerts are, as plain data. A figure that is undefined on the rows given is None."""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from counterfoil.arrays import Array
from counterfoil.stats.intervals import around, resamples, wilson

TOP_K = (10, 50, 100, 500, 1000)
ROUNDS = 300
MOST_BLOCKS = 2000
CELLS_AT_ONCE = 4_000_000
CURVE_POINTS = 60
CALIBRATION_EDGES = np.array([0.001, 0.01, 0.03, 0.1, 0.3, 0.5, 0.7, 0.9])
FEWEST_TO_CONCLUDE = 30  # frauds in the test


def share(part: float, whole: float) -> float | None:
    return float(part / whole) if whole else None


def log_odds(scores: Array) -> Array:
    return logit(scores.clip(1e-12, 1 - 1e-12))


class Ranking:
    """Frauds and rows at or above each distinct score, from the highest down."""

    def __init__(self, fraud: Array, scores: Array) -> None:
        order = np.argsort(-scores)
        last = np.flatnonzero(np.diff(scores[order], append=-np.inf))
        self.scores, self.rows, self.frauds = scores[order][last], last + 1, np.cumsum(fraud[order])[last]
        self.precision = self.frauds / self.rows
        self.recall = self.frauds / self.frauds[-1]
        self.false_alarms = (self.rows - self.frauds) / (self.rows[-1] - self.frauds[-1])

    @property
    def average_precision(self) -> float:
        return float((np.diff(self.recall, prepend=0) * self.precision).sum())

    def figures(self) -> dict[str, Any]:
        # Rows tied at the k-th score count in proportion, so the order of the file plays no part.
        top = {k: np.interp(k, np.append(0, self.rows), np.append(0, self.frauds)) for k in TOP_K if k <= self.rows[-1]}
        return {
            "average_precision": self.average_precision,
            "roc_auc": float(np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarms))),
            "ks": float(np.abs(self.recall - self.false_alarms).max()),
            "precision_at": {str(k): float(frauds / k) for k, frauds in top.items()},
        }

    def curves(self) -> dict[str, list[float]]:
        at = np.unique(np.searchsorted(self.recall, np.linspace(1e-9, 1, CURVE_POINTS)))
        return {name: getattr(self, name)[at].tolist() for name in ("recall", "precision", "false_alarms")}


def decisions(fraud: Array, alert: Array) -> dict[str, Any]:
    quiet, false_alarms, missed, caught = np.bincount(2 * fraud + alert, minlength=4).astype(float)
    frauds, genuine, alerts = caught + missed, quiet + false_alarms, caught + false_alarms
    spread = (frauds * genuine * alerts * (quiet + missed)) ** 0.5
    return {
        "rows": len(fraud),
        "frauds": int(frauds),
        "alerts": int(alerts),
        "precision": share(caught, alerts),
        "recall": share(caught, frauds),
        "f1": share(2 * caught, frauds + alerts),
        "mcc": share(caught * quiet - false_alarms * missed, spread) or 0.0,
        "accuracy": share(caught + quiet, len(fraud)),
        "balanced_accuracy": share(caught * genuine + quiet * frauds, 2 * frauds * genuine),
        "missed_rate": share(missed, frauds),
        "false_alarm_rate": share(false_alarms, genuine),
    }


def measure(fraud: Array, scores: Array, alert: Array, money: Array | None) -> dict[str, Any]:
    """Every figure. Both classes must be present."""
    error = scores - fraud
    return {
        **Ranking(fraud, scores).figures(),
        **decisions(fraud, alert),
        "fraud_rate": float(fraud.mean()),
        "mean_score": float(scores.mean()),
        "mae": float(np.abs(error).mean()),
        "rmse": float(np.sqrt((error**2).mean())),
        "r2": float(1 - (error**2).mean() / fraud.var()),
        "mape_of_frauds": float(np.abs(error[fraud]).mean()),
        "money_at_stake": None if money is None else round(float(money[fraud].sum()), 2),
        "money_caught": None if money is None else round(float(money[fraud & alert].sum()), 2),
    }


def calibration(fraud: Array, scores: Array) -> list[dict[str, Any]]:
    """The mean score and the true fraud rate in each band of scores."""
    band = np.searchsorted(CALIBRATION_EDGES, scores)
    return [
        {
            "rows": int(rows.sum()),
            "score": float(scores[rows].mean()),
            **wilson(fraud[rows].sum(), rows.sum())._asdict(),
        }
        for rows in (band == code for code in np.unique(band))
    ]


class Bootstrap:
    """One set of resamples of whole accounts (else rows). Scores that are measured on it are paired."""

    def __init__(self, owners: int, seed: int) -> None:
        rng, blocks = np.random.default_rng(seed), min(owners, MOST_BLOCKS)
        self._block = rng.permutation(owners) % blocks
        self._weights = np.array(list(resamples(blocks, rng, ROUNDS)), np.float32).T

    def average_precision(self, fraud: Array, scores: Array, owner: Array) -> Array:
        """Its value in each resample; NaN in one without a fraud."""
        # Precision matters only at the frauds' scores, so rows are first counted by step and block.
        steps = np.unique(-scores[fraud])
        step, shape = np.searchsorted(steps, -scores), (len(steps) + 1, len(self._weights))
        counts = [
            sparse.csr_matrix((counted.astype(np.float32), (step, self._block[owner])), shape)[:-1]
            for counted in (fraud, np.ones(len(fraud)))
        ]

        def in_resamples(weights: Array) -> Array:
            frauds, rows = (own @ weights for own in counts)
            with np.errstate(invalid="ignore"):
                return (frauds * frauds.cumsum(0) / rows.cumsum(0).clip(1)).sum(0) / frauds.sum(0)

        batches = min(ROUNDS, 1 + len(steps) * ROUNDS // CELLS_AT_ONCE)
        return np.concatenate([in_resamples(weights) for weights in np.array_split(self._weights, batches, axis=1)])


def average_precision_interval(fraud: Array, scores: Array, owner: Array, seed: int) -> list[float]:
    owners, owner = np.unique(owner, return_inverse=True)
    if len(owners) < FEWEST_TO_CONCLUDE:  # too few accounts to resample
        owner = np.arange(len(fraud))
    draws = Bootstrap(int(owner.max()) + 1, seed).average_precision(fraud, scores, owner)
    return list(around(Ranking(fraud, scores).average_precision, float(np.nanstd(draws))).clipped()[1:])


def separation(points: Array, classes: Array, weight: Array | None = None) -> dict[str, float | None]:
    """Davies-Bouldin and Xie-Beni indices with the two classes as the clusters. Lower is further apart."""
    weight = np.ones(len(classes)) if weight is None else weight
    sides = [classes == 0, classes != 0]
    centres = [
        (weight * side / weight[side].sum()).astype(np.result_type(points, np.float32)) @ points for side in sides
    ]
    squares = [((points[side] - centre) ** 2).sum(axis=1) for side, centre in zip(sides, centres, strict=True)]
    scatter = sum(np.average(np.sqrt(own), weights=weight[side]) for own, side in zip(squares, sides, strict=True))
    within = sum((own * weight[side]).sum() for own, side in zip(squares, sides, strict=True)) / weight.sum()
    apart = float(np.linalg.norm(centres[0] - centres[1]))
    return {"davies_bouldin": share(scatter, apart), "xie_beni": share(within, apart**2)}
