"""What the two fraud papers share: `ulb_cards`, cut by time, rebalanced and given to a classifier."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from xgboost import XGBClassifier

import counterfoil as cf
from counterfoil.arrays import Array
from counterfoil.fraud.boosting import FIRST_ROUNDS, XGBOOST
from counterfoil.fraud.classifiers import CLASSIFIERS
from counterfoil.fraud.metrics import separation

from .figures import Figures, measured, stacked
from .steps import Run, kept

FILE = "fraud/ulb_cards.parquet"
TRAINING_SHARE = 0.7
MADE_ROWS_KEPT = 3000

# With few frauds, XGBoost's own defaults take wild steps. Any rebalancing cures that, and so does damping them.
LEARNERS: dict[str, Callable[[int], Any]] = {
    "stock": lambda seed: XGBClassifier(random_state=seed),
    "damped": lambda seed: XGBClassifier(**XGBOOST, n_estimators=FIRST_ROUNDS, random_state=seed),
    "logistic": lambda seed: make_pipeline(StandardScaler(), CLASSIFIERS["logistic"](seed)),
}
BOOSTERS = ("stock", "damped")

Part = tuple[pl.DataFrame, Array]  # features, and which rows are frauds


@cache
def everything(data: Path) -> Part:
    """Oldest first. The time is no feature, since every test row is later than every training row."""
    rows = pl.read_parquet(data / FILE).sort("Time", maintain_order=True)
    return rows.drop("Time", "Class").cast(pl.Float64), rows["Class"].to_numpy() == 1


def by_time(features: pl.DataFrame, fraud: Array) -> tuple[Part, Part]:
    cut = int(TRAINING_SHARE * len(fraud))
    return (features[:cut], fraud[:cut]), (features[cut:], fraud[cut:])


def rebalanced(part: Part, method: str, ratio: float, seed: int) -> Part:
    """The real rows come first."""
    return cf.Rebalancer(method, ratio=ratio, seed=seed).fit_resample(*part)


def chances(learner: str, train: Part, test: Part, seed: int) -> Array:
    return LEARNERS[learner](seed).fit(train[0].to_numpy(), train[1]).predict_proba(test[0].to_numpy())[:, 1]


@kept
def trial(run: Run, method: str, ratio: float, seed: int) -> dict[str, Any]:
    """Some of the made frauds, how far apart the classes then lie, and each learner's figures on the test rows."""
    real, test = by_time(*everything(run.data))
    features, fraud = train = rebalanced(real, method, ratio, seed)
    learners = LEARNERS if method == "none" else BOOSTERS
    return {
        "made": features[len(real[1]) :].sample(fraction=1, shuffle=True, seed=seed).head(MADE_ROWS_KEPT),
        "separation": separation(features.to_numpy() / np.std(real[0].to_numpy(), axis=0), fraud),
        **{learner: measured(test[1], chances(learner, train, test, seed)) for learner in learners},
    }


def trials(run: Run, method: str, what: str) -> list[Any]:
    return [trial(run, method, run.ratio, seed)[what] for seed in range(run.seeds)]


def figures(run: Run, method: str, learner: str) -> Figures:
    return stacked(trials(run, method, learner))
