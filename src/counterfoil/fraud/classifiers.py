"""The classifiers and the detectors made of them. A new one is a line in a table."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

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
from counterfoil.parallel import in_order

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
ROWS_AT_ONCE = 20_000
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


class Classifier:
    """A trained classifier, with its encoder if it has one."""

    def __init__(self, name: str, encoder: Any, model: Any) -> None:
        self.name, self.encoder, self.model = name, encoder, model

    def margins(self, codes: Array) -> Array:
        """Scores that rise with the chance of fraud, in log odds where the classifier gives chances."""
        if len(codes) <= ROWS_AT_ONCE:
            return self._margins(self.encoded(codes))
        return np.concatenate(list(in_order(self.margins, np.array_split(codes, len(codes) // ROWS_AT_ONCE + 1))))

    def encoded(self, codes: Array) -> Any:
        if self.encoder is None:
            return codes
        table = self.encoder.transform(_blanks_as_nan(codes))
        if self.name not in DENSE_ONLY or not sparse.issparse(table):
            return table
        if table.shape[0] * table.shape[1] > MOST_DENSE_CELLS:
            raise CounterfoilError(f"One-hot encoding is too wide for {self.name} here. Use the hybrid encoding.")
        return table.astype(np.float32).toarray()

    def _margins(self, table: Any) -> Array:
        if self.name == "xgboost":
            return self.model.inplace_predict(table, predict_type="margin", missing=BLANK, validate_features=False)
        if hasattr(self.model, "decision_function"):
            return self.model.decision_function(table)
        return logit(self.model.predict_proba(table)[:, 1].astype(float).clip(SUREST, 1 - SUREST))

    @property
    def rounds(self) -> int | None:
        return self.model.num_boosted_rounds() if self.name == "xgboost" else None


def _blanks_as_nan(codes: Array) -> Array:
    return np.where(codes == BLANK, np.float32("nan"), codes)


def fit_encoder(encoding: str | None, codes: Array, categorical: list[int]) -> Any:
    return None if encoding is None else ENCODERS[encoding](categorical).fit(_blanks_as_nan(codes))


def fit_classifier(
    name: str, encoder: Any, rows: Rows, categorical: list[int], seed: int, validation: Rows | None, rounds: int | None
) -> Classifier:
    classifier = Classifier(name, encoder, None)
    table = classifier.encoded(rows.codes)
    if name != "xgboost":
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # the passes are capped on purpose
            classifier.model = CLASSIFIERS[name](seed).fit(table, rows.fraud, sample_weight=rows.weight)
        return classifier
    types = None if encoder else ["c" if place in categorical else "q" for place in range(table.shape[1])]
    threads = 1 if rows.codes.size < CELLS_FOR_THREADS else -1
    layout: Any = {"missing": BLANK, "feature_types": types, "enable_categorical": True, "nthread": threads}
    train = xgb.QuantileDMatrix(table, rows.fraud, weight=rows.weight, **layout)
    settings = XGBOOST | {"seed": seed, "nthread": threads}
    # A few frauds cannot tell when to stop, so there validation only decides whether to go on.
    can_tell = validation is not None and validation.fraud.sum() >= FRAUDS_TO_STOP_EARLY
    classifier.model = xgb.train(settings, train, rounds or (EARLY_ROUNDS if can_tell else FIRST_ROUNDS))
    if validation is not None:
        check = xgb.DMatrix(classifier.encoded(validation.codes), validation.fraud, **layout)
        booster, loss = classifier.model, np.inf
        while (now := float(booster.eval(check).rpartition(":")[2])) < loss * (1 - LEAST_GAIN):
            loss, classifier.model = now, booster.copy()
            if (done := booster.num_boosted_rounds()) < MOST_ROUNDS:
                for step in range(done, done + MORE_ROUNDS):
                    booster.update(train, step)
    classifier.model.set_param(ONE_THREAD)
    return classifier
