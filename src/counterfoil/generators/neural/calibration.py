"""A last correction of a network's outputs, so that each class has its rates and each number its distribution."""

from collections.abc import Callable

import numpy as np
from scipy.special import softmax

from counterfoil.arrays import Array
from counterfoil.generators.neural.coding import Coded, Coding
from counterfoil.prepare.rarity import FEWEST
from counterfoil.store.record import Record, Stored

ROWS = 4_096  # for each class
MOST_KNOTS = 32
ROUNDS, LONGEST_STEP = 30, 2.0
NEVER = -1e4  # the logit of what no row has


class Correction(Record):
    """For one class. Outputs are scaled and shifted, and numbers are then nudged to the real quantiles."""

    scale: Stored
    shift: Stored
    knots: Stored  # (numbers, quantiles)
    nudges: Stored

    @classmethod
    def fit(cls, outputs: Array, numbers: Array, shares: Array, coding: Coding) -> "Correction":
        made = outputs[:, coding.entries :]
        scale = numbers.std(axis=0) / made.std(axis=0).clip(1e-3)
        shift = numbers.mean(axis=0) - scale * made.mean(axis=0)
        count = np.clip(len(numbers) // FEWEST, 1, MOST_KNOTS)
        knots, wanted = (
            np.quantile(x, (np.arange(count) + 0.5) / count, axis=0).T for x in (made * scale + shift, numbers)
        )
        logit_shifts = [_logit_shift(outputs[:, run], shares[run]) for run in coding.runs.values()]
        return cls(
            scale=np.concatenate([np.ones(coding.entries, np.float32), scale]),
            shift=np.concatenate([*logit_shifts, shift]),
            knots=knots,
            nudges=wanted - knots,
        )

    def apply(self, outputs: Array) -> Array:
        outputs = outputs * self.scale + self.shift
        for column, (knots, nudges) in enumerate(zip(self.knots, self.nudges, strict=True), -len(self.knots)):
            outputs[:, column] += np.interp(outputs[:, column], knots, nudges)
        return outputs


def calibrate(outputs_for: Callable[[Array], Array], coding: Coding, real: Coded) -> dict[int, Correction]:
    # The classes are mixed, as a recurrent network always sees them, but a rare one gets enough rows.
    mix = np.bincount(real.classes, minlength=coding.classes) / len(real) + 0.5 / coding.classes
    classes = np.random.default_rng(0).choice(coding.classes, ROWS * coding.classes, p=mix / mix.sum())
    outputs, shares = outputs_for(classes), coding.shares(real)
    return {
        own: Correction.fit(outputs[classes == own], real.numbers[real.classes == own], shares[own], coding)
        for own in np.unique(real.classes).tolist()
    }


def _logit_shift(logits: Array, shares: Array) -> Array:
    """What to add to one run's logits so that its choices are drawn at these shares."""
    shift = np.where(shares > 0, 0, NEVER)
    chances = softmax(logits + shift, axis=1)
    for _ in range(ROUNDS):  # a shift multiplies the chances, so no round needs their exponentials again
        factors = np.exp(shift)
        drawn = factors * (1 / (chances @ factors) @ chances) / len(chances)
        shift += np.log((shares + 1e-30) / (drawn + 1e-30)).clip(-LONGEST_STEP, LONGEST_STEP) * (shares > 0)
    return shift.astype(np.float32)
