"""Training XGBoost, on this machine or a cluster and on a CPU or a GPU. What comes out always scores on a CPU."""

import json
import warnings
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import xgboost as xgb

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.bins import BLANK, Rows
from counterfoil.fraud.spread import Spread, in_blocks, rows_at

if TYPE_CHECKING:
    from counterfoil.fraud.classifiers import Encoding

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
FIRST_ROUNDS, MORE_ROUNDS, MOST_ROUNDS = 200, 50, 1000
FRAUDS_TO_STOP_EARLY, EARLY_ROUNDS = 500, 100
LEAST_GAIN = 0.005  # of the validation loss, for more rounds to be worth their time
CELLS_FOR_THREADS = 1_000_000

Grow = Callable[[int], xgb.Booster]  # carries on until there are this many trees


def boost(
    encoding: "Encoding", rows: Rows, seed: int, validation: Rows | None, rounds: int | None, device: str | None
) -> xgb.Booster:
    """`rounds` trees, and then more for as long as they do better on `validation`."""
    parameters = XGBOOST | {"seed": seed, "device": device or "cpu"}
    columns = rows_at(rows.codes, np.array([0])).size
    layout = encoding.for_xgboost(columns)
    if isinstance(rows.codes, Spread):
        from counterfoil.fraud.cluster.boosting import growing_on_cluster

        grow = growing_on_cluster(rows.codes, columns, rows, parameters, layout)
    else:
        threads = {"nthread": 1 if rows.codes.size < CELLS_FOR_THREADS else -1}
        grow = _growing(encoding(rows.codes), rows, parameters | threads, layout | threads)
    if validation is None:
        return for_scoring(grow(rounds or FIRST_ROUNDS).save_raw())
    # A few frauds cannot tell when to stop, so there validation only decides whether to go on.
    rounds = rounds or (EARLY_ROUNDS if validation.fraud.sum() >= FRAUDS_TO_STOP_EARLY else FIRST_ROUNDS)
    # Weighted to the classes' shares in training. Otherwise forgetting a rebalancing would count as progress.
    weight = (np.bincount(rows.fraud, rows.weight) / np.bincount(validation.fraud))[validation.fraud.astype(int)]
    margins, least, done = np.zeros(len(weight)), np.inf, 0
    while done < rounds:
        booster = for_scoring(grow(rounds).save_raw())
        margins += in_blocks(partial(_added_by, booster, done, encoding), validation.codes)
        loss = weight @ np.logaddexp(0, np.where(validation.fraud, -margins, margins))
        if loss >= least * (1 - LEAST_GAIN):
            break
        best, least, done, rounds = booster, loss, rounds, min(rounds + MORE_ROUNDS, MOST_ROUNDS)
    return best


def _growing(table: Any, rows: Rows, parameters: dict[str, Any], layout: dict[str, Any]) -> Grow:
    matrix = xgb.QuantileDMatrix(table, rows.fraud, weight=rows.weight, **layout)
    booster = xgb.Booster(parameters, [matrix])

    def grow(rounds: int) -> xgb.Booster:
        for step in range(booster.num_boosted_rounds(), rounds):
            booster.update(matrix, step)
        return booster

    return grow


def for_scoring(saved: bytearray) -> xgb.Booster:
    """Saved trees name no device. One thread, since batches are spread over the cores and one row needs no more."""
    return xgb.Booster({"nthread": 1}, model_file=saved)


def margins_of(booster: xgb.Booster, table: Any, **which: Any) -> Array:
    return booster.inplace_predict(table, predict_type="margin", missing=BLANK, validate_features=False, **which)


def _added_by(booster: xgb.Booster, first: int, encoding: "Encoding", codes: Array) -> Array:
    """What the trees from `first` on add to the margins."""
    base = np.zeros(len(codes)) if first else None
    return margins_of(booster, encoding(codes), iteration_range=(first, booster.num_boosted_rounds()), base_margin=base)


def check_gpu(device: str, where: str = "here") -> None:
    """XGBoost itself would train on the CPU instead, with no more than a warning."""
    if not xgb.build_info()["USE_CUDA"]:
        raise CounterfoilError(
            f"--device {device} needs the full build of XGBoost, and the one {where} is for CPUs only. On Linux or "
            "Windows, swap them with: pip uninstall -y xgboost-cpu xgboost && pip install xgboost"
        )
    with warnings.catch_warnings(action="ignore"):
        settled = json.loads(xgb.Booster({"device": device, "num_feature": 1}).save_config())
    if not settled["learner"]["generic_param"]["device"].startswith(device):
        raise CounterfoilError(
            f"--device {device}: XGBoost finds no such GPU {where}. Check nvidia-smi and CUDA_VISIBLE_DEVICES, or "
            "leave the option out."
        )
