"""A last correction of a network's outputs, so that each class has its rates, means and spreads."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from counterfoil.arrays import Array
from counterfoil.generators.neural.coding import Coded, Coding
from counterfoil.store.record import Record, Stored

ROWS = 4_096
ROUNDS, LONGEST_STEP = 30, 2.0
NEVER = -1e4  # the logit of what no row has


class Calibration(Record):
    scale: Stored  # (classes, width)
    shift: Stored

    @classmethod
    def fit(cls, outputs_for: Callable[[Array], Array], coding: Coding, real: Coded) -> "Calibration":
        scale, shift = (
            np.ones((coding.classes, coding.width), np.float32),
            np.zeros((coding.classes, coding.width), np.float32),
        )
        numbers, shares = slice(coding.entries, None), coding.shares(real)
        # The others' outputs come from a mix of classes too, as a recurrent network always sees one.
        classes = np.random.default_rng(0).choice(coding.classes, ROWS * coding.classes, p=_mix(real, coding.classes))
        outputs = outputs_for(classes)
        for own in np.unique(real.classes):
            made, wanted = outputs[classes == own], real.numbers[real.classes == own]
            for run in coding.runs.values():
                shift[own, run] = _logit_shift(made[:, run], shares[own, run])
            scale[own, numbers] = wanted.std(axis=0) / made[:, numbers].std(axis=0).clip(1e-3)
            shift[own, numbers] = wanted.mean(axis=0) - scale[own, numbers] * made[:, numbers].mean(axis=0)
        return cls(scale=scale, shift=shift)

    def apply(self, classes: Array, outputs: Array) -> Array:
        return outputs * self.scale[classes] + self.shift[classes]


def _mix(real: Coded, classes: int) -> Array:
    shares = np.bincount(real.classes, minlength=classes) / len(real) + 0.5 / classes
    return shares / shares.sum()


def _logit_shift(logits: Array, shares: Array) -> Array:
    shift, logits = np.where(shares > 0, 0, NEVER).astype(np.float32), np.ascontiguousarray(logits.T)
    for _ in range(ROUNDS):
        drawn = softmax(logits + shift[:, None], axis=0).mean(axis=1)
        shift += np.log((shares + 1e-30) / (drawn + 1e-30)).clip(-LONGEST_STEP, LONGEST_STEP) * (shares > 0)
    return shift
