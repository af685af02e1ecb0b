"""The classifiers and the detectors made of them. A new one is a line in a table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xgboost as xgb
from scipy import sparse
from scipy.special import logit
from sklearn import ensemble, linear_model, naive_bayes, neural_network, tree
from sklearn.exceptions import ConvergenceWarning

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud import encoders
from counterfoil.fraud.bins import BLANK

FEDERATED = "federated"  # the member that banks trained together. Its columns come last
XGBOOST = {
    "objective": "binary:logistic",
    "max_depth": 6,
    "learning_rate": 0.06,
    # With few frauds a leaf's curvature is tiny and its Newton step wild. These two hold it back.
    "max_delta_step": 2,
    "reg_lambda": 10,
    "subsample": 0.8,
    "colsample_bytree": 0.7,
}
ONE_THREAD = {"nthread": 1}  # when scoring: batches are spread over the cores in blocks, and one row needs none
FIRST_ROUNDS, MORE_ROUNDS, MOST_ROUNDS = 200, 50, 1000
FRAUDS_TO_STOP_EARLY, EARLY_ROUNDS = 500, 100
LEAST_GAIN = 0.005  # of the validation loss, for more rounds to be worth their time
LEAF_ROWS = 20
SUREST = 1e-7
CELLS_FOR_THREADS = 1_000_000
MOST_DENSE_CELLS = 200_000_000

# Each takes a seed. XGBoost is apart: it reads the codes as they are and has a file format of its own.
CLASSIFIERS: dict[str, Callable[[int], Any]] = {
    "logistic": lambda seed: linear_model.LogisticRegression(max_iter=300),
    "decision-tree": lambda seed: tree.DecisionTreeClassifier(
        max_depth=8, min_samples_leaf=LEAF_ROWS, random_state=seed
    ),
    "naive-bayes": lambda seed: naive_bayes.GaussianNB(var_smoothing=1e-3),
    "gradient-boosting": lambda seed: ensemble.HistGradientBoostingClassifier(
        l2_regularization=10, max_leaf_nodes=15, early_stopping=False, random_state=seed
    ),
    "random-forest": lambda seed: ensemble.RandomForestClassifier(
        50, max_depth=12, min_samples_leaf=LEAF_ROWS // 2, random_state=seed
    ),
    "adaboost": lambda seed: ensemble.AdaBoostClassifier(random_state=seed),
    "mlp": lambda seed: neural_network.MLPClassifier((32,), max_iter=30, random_state=seed),
    "linear": lambda seed: linear_model.RidgeClassifier(),
    "sgd": lambda seed: linear_model.SGDClassifier("log_loss", average=True, max_iter=30, random_state=seed),
}
DENSE_ONLY = ("naive-bayes", "gradient-boosting")
ENCODERS: dict[str, Callable[[list[int]], Any]] = {
    "hybrid": encoders.HybridEncoder,
    "one-hot": encoders.OneHotEncoder,
    "integer": encoders.IntegerEncoder,
    "linear": lambda categorical: encoders.OneHotEncoder(categorical, keep_numbers=True),
}


@dataclass(frozen=True)
class Recipe:
    """The `keep` best of `candidates` vote. Without an encoding, XGBoost reads the codes themselves."""

    candidates: tuple[str, ...]
    encoding: str | None
    keep: int = 4


_FOUR = ("decision-tree", "naive-bayes", "gradient-boosting", "xgboost")
DETECTORS = {
    "xgboost": Recipe(("xgboost",), None),
    "logistic": Recipe(("logistic",), "linear"),
    "ensemble": Recipe(_FOUR, "hybrid"),
    "ensemble-best": Recipe((*_FOUR, "random-forest", "adaboost", "mlp", "linear", "sgd"), "hybrid"),
}


@dataclass
class Rows:
    """Bin codes and labels. A weight is the number of rows that a row stands for."""

    codes: Array
    fraud: Array
    weight: Array


@dataclass
class Encoding:
    """How codes reach the classifiers: through a fitted encoder, or as they are."""

    encoder: Any
    categorical: list[int]
    skipped: int = 0  # the last columns, which are a federated member's

    @classmethod
    def learn(cls, name: str | None, codes: Array, categorical: list[int]) -> Self:
        return cls(None if name is None else ENCODERS[name](categorical).fit(_blanks_as_nan(codes)), categorical)

    def __call__(self, codes: Array) -> Any:
        codes = np.ascontiguousarray(codes[:, : -self.skipped]) if self.skipped else codes
        return codes if self.encoder is None else self.encoder.transform(_blanks_as_nan(codes))


def _blanks_as_nan(codes: Array) -> Array:
    return np.where(codes == BLANK, np.float32("nan"), codes)


@dataclass
class Classifier:
    name: str
    model: Any

    def margins(self, table: Any) -> Array:
        """Scores that rise with the chance of fraud, in log odds where the classifier gives chances."""
        if self.name == FEDERATED:
            return self.model.margins(table[:, -self.model.columns :])
        if self.name == "xgboost":
            return self.model.inplace_predict(table, predict_type="margin", missing=BLANK, validate_features=False)
        table = _dense_if_needed(self.name, table)
        if hasattr(self.model, "decision_function"):
            return self.model.decision_function(table)
        return logit(self.model.predict_proba(table)[:, 1].astype(float).clip(SUREST, 1 - SUREST))

    @property
    def rounds(self) -> int | None:
        return self.model.num_boosted_rounds() if self.name == "xgboost" else None


def _dense_if_needed(name: str, table: Any) -> Any:
    if name not in DENSE_ONLY or not sparse.issparse(table):
        return table
    if table.shape[0] * table.shape[1] > MOST_DENSE_CELLS:
        raise CounterfoilError(f"One-hot encoding is too wide for {name} here. Use the hybrid encoding.")
    return table.astype(np.float32).toarray()


def fit_classifier(
    name: str, encoding: Encoding, rows: Rows, seed: int, validation: Rows | None, rounds: int | None
) -> Classifier:
    if name == "xgboost":
        return Classifier(name, _boost(encoding, rows, seed, validation, rounds))
    table = _dense_if_needed(name, encoding(rows.codes))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the passes are capped on purpose
        return Classifier(name, CLASSIFIERS[name](seed).fit(table, rows.fraud, sample_weight=rows.weight))


def _boost(encoding: Encoding, rows: Rows, seed: int, validation: Rows | None, rounds: int | None) -> xgb.Booster:
    types = ["c" if place in encoding.categorical else "q" for place in range(rows.codes.shape[1] - encoding.skipped)]
    threads = 1 if rows.codes.size < CELLS_FOR_THREADS else -1
    layout: Any = {"missing": BLANK, "nthread": threads}
    if encoding.encoder is None:
        layout |= {"feature_types": types, "enable_categorical": True}
    train = xgb.QuantileDMatrix(encoding(rows.codes), rows.fraud, weight=rows.weight, **layout)
    # A few frauds cannot tell when to stop, so there validation only decides whether to go on.
    can_tell = validation is not None and validation.fraud.sum() >= FRAUDS_TO_STOP_EARLY
    rounds = rounds or (EARLY_ROUNDS if can_tell else FIRST_ROUNDS)
    best = booster = xgb.train(XGBOOST | {"seed": seed, "nthread": threads}, train, rounds)
    if validation is not None:
        # Weighted to the classes' shares in training. Otherwise forgetting a rebalancing would count as progress.
        shares = np.bincount(rows.fraud, rows.weight) / np.bincount(validation.fraud)
        weight = shares[validation.fraud.astype(int)]
        check, loss = xgb.DMatrix(encoding(validation.codes), validation.fraud, weight=weight, **layout), np.inf
        while (now := float(booster.eval(check).rpartition(":")[2])) < loss * (1 - LEAST_GAIN):
            loss, best, done = now, booster.copy(), booster.num_boosted_rounds()
            for step in range(done, min(done + MORE_ROUNDS, MOST_ROUNDS)):
                booster.update(train, step)
    best.set_param(ONE_THREAD)
    return best
