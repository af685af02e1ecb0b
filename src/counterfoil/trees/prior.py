"""The margins that decisions start from: a table of rates by node and by the value of one context feature."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.trees.bin_tree import FEWEST_ROWS
from counterfoil.trees.boosting import FOLDS, Training

PRIOR_STRENGTHS = (0.02, 0.2, 2.0, 8.0, 32.0)
CONTEXT_GAIN = 0.01  # share of the loss that a context must remove to be used


def best_prior(
    features: Array, rows: Array, at: Array, answers: Array, stand_ins: Array, training: Training
) -> tuple[int | None, Array, Array]:
    """The context feature, its table of margins, and each decision's margin from the other folds' counts.

    A node's rate is its stand-in, where that is not NaN.
    """
    size = len(stand_ins)
    yes, total = np.bincount(at, answers, size), np.bincount(at, minlength=size)
    base = np.where(np.isnan(stand_ins), (yes + 0.1) / (total + 0.2), stand_ins)
    best: tuple[int | None, Array, Array, Array] = None, _logit(base)[None], _logit(base), at
    best_loss = (1 - CONTEXT_GAIN) * _loss(base, yes, total)
    folds = training.folds[rows].astype(np.int64)
    for context in training.contexts:
        key = features[context][rows].astype(np.int64) * size + at
        cells = np.flatnonzero(seen := np.bincount(key) > 0)
        slot, shape = folds * len(cells) + (np.cumsum(seen) - 1)[key], (FOLDS, len(cells))
        yes, total = (np.bincount(slot, weights, FOLDS * len(cells)).reshape(shape) for weights in (answers, None))
        for strength in PRIOR_STRENGTHS:
            elsewhere = _shrunk(yes.sum(0) - yes, total.sum(0) - total, base[cells % size], strength)
            if (loss := _loss(elsewhere, yes, total)) < best_loss:
                table = np.tile(base, 256)
                table[cells] = _shrunk(yes.sum(0), total.sum(0), base[cells % size], strength)
                best_loss, best = loss, (context, _logit(table).reshape(256, size), _logit(elsewhere).ravel(), slot)
    context_used, table, margins, slots = best
    return context_used, table, margins[slots]


def _shrunk(yes: Array, total: Array, base: Array, strength: float) -> Array:
    return np.where(total >= FEWEST_ROWS, (yes + strength * base) / (total + strength), base)


def _loss(rate: Array, yes: Array, total: Array) -> float:
    return float(-(yes * np.log(rate) + (total - yes) * np.log1p(-rate)).sum())


def _logit(rate: Array) -> Array:
    return (np.log(rate) - np.log1p(-rate)).astype(np.float32)
