"""The classifiers and the detectors made of them. A new one is a line in a table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.special import logit
from sklearn import ensemble, linear_model, naive_bayes, neural_network, tree
from sklearn.exceptions import ConvergenceWarning

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud import encoders
from counterfoil.fraud.bins import BLANK, Rows
from counterfoil.fraud.boosting import boost, margins_of
from counterfoil.fraud.spread import Codes, held

FEDERATED = "federated"  # the member that banks trained together. Its columns come last
LEAF_ROWS = 20
SUREST = 1e-7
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
class Encoding:
    """How codes reach the classifiers: through a fitted encoder, or as they are."""

    encoder: Any
    categorical: list[int]
    skipped: int = 0  # the last columns, which are a federated member's

    @classmethod
    def learn(cls, name: str | None, codes: Codes, categorical: list[int]) -> Self:
        return cls(None if name is None else ENCODERS[name](categorical).fit(_blanks_as_nan(held(codes))), categorical)

    def for_xgboost(self, columns: int) -> dict[str, Any]:
        """How XGBoost is to read what this makes of so many columns of codes."""
        types = ["c" if place in self.categorical else "q" for place in range(columns - self.skipped)]
        return {"missing": BLANK} | ({} if self.encoder else {"feature_types": types, "enable_categorical": True})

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
            return margins_of(self.model, table)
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
    name: str,
    encoding: Encoding,
    rows: Rows,
    seed: int,
    validation: Rows | None,
    rounds: int | None,
    device: str | None = None,
) -> Classifier:
    """The last three are XGBoost's alone."""
    if name == "xgboost":
        return Classifier(name, boost(encoding, rows, seed, validation, rounds, device))
    table = _dense_if_needed(name, encoding(held(rows.codes)))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the passes are capped on purpose
        return Classifier(name, CLASSIFIERS[name](seed).fit(table, rows.fraud, sample_weight=rows.weight))
