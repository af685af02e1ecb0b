"""What the scores that train a model share: rows as features, and XGBoost."""

from typing import Any

import numpy as np
import xgboost as xgb

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import calendar, history
from counterfoil.evaluation.columns import as_number, categories, compared, numbers
from counterfoil.evaluation.study import Sample
from counterfoil.schema.model import TEMPORAL

# Models are trained side by side, one thread each, which gives the same trees on any machine.
SETTINGS = {"tree_method": "hist", "max_depth": 6, "learning_rate": 0.25, "nthread": 1, "verbosity": 0}
ROUND_SIZES = (0.1, 1, 10, 100, 1000)

Features = dict[str, Array]


def features(sample: Sample, rows: Array, *, with_past: bool = True) -> Features:
    """The columns of some rows, how round their money is, their calendar and, in a ledger, their account's past."""
    found = {name: values[rows] for name, values in numbers(sample).items()}
    found |= {name: column.cells[rows] for name, column in categories(sample).items()}
    for column in compared(sample.study):
        if column.type in ("money", "integer"):
            units = found[column.name][:, None] / ROUND_SIZES
            found[f"{column.name} (roundness)"] = (np.abs(units - np.rint(units)) < 1e-6).sum(axis=1)
        elif column.type in TEMPORAL:
            parts = calendar(sample.frame[column.name].gather(rows))
            found |= {f"{column.name} ({name})": as_number(part) for name, part in parts.items()}
    if sample.ledger and with_past:
        past = history(sample).drop(
            "account", "day", "party", "balance", "day of month", "weekday", "hour", strict=False
        )
        found |= {f"history: {part.name}": as_number(part) for part in past[rows]}
    return found


def as_matrix(found: Features) -> Array:
    return np.column_stack([values.astype(np.float32) for values in found.values()])


def boost(matrix: Array, answers: Array, weights: Array | None, rounds: int, **settings: Any) -> xgb.Booster:
    data = xgb.QuantileDMatrix(matrix, answers, weight=weights, nthread=1, max_bin=settings.get("max_bin", 256))
    return xgb.train(SETTINGS | settings, data, rounds)
