"""The size of a transaction, in minor units: drawn afresh, or for a running series as a change to its usual size."""

from dataclasses import dataclass, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.number import Known, NumberModel
from counterfoil.generators.columns.texture import Texture, roundness
from counterfoil.generators.ledger import memory
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, TRAITS
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.numbers import grid_of
from counterfoil.prepare.table import Grid
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

_RATIOS = Grid(decimals=4)
_REPEATED = [memory.S_LAST, memory.S_USUAL, memory.S_BEFORE]
SITUATION = TRAITS  # the feature after the traits: the party, unless this is the account's first row
CHANGED = len(_REPEATED)


@dataclass(frozen=True)
class Payments:
    """What is known of transactions whose size is still open. The catalog's traits are the first features."""

    features: Array
    sizes: Array  # (memory.SIZES, rows)
    typical: Array  # of the entry
    habits: Array  # the account's usual sizes
    room: Array  # the balance, for free spending from an account in credit; else NaN

    def take(self, rows: Array) -> "Payments":
        return Payments(
            self.features[:, rows], self.sizes[:, rows], self.typical[rows], self.habits[:, rows], self.room[rows]
        )


class FreshSizes(Record):
    """Whether the balance crosses zero is a decision of its own: bins are too coarse to keep overdrafts rare."""

    crosses: Conditional
    model: NumberModel
    decimals: int

    @classmethod
    def fit(cls, size: Array, payments: Payments, units: Array, decimals: int, training: Training) -> "FreshSizes":
        values, crosses = size / 10**decimals, size > payments.room
        training, able = replace(training, contexts=[GROUP, IDENTITY, SITUATION]), np.flatnonzero(payments.room > 0)
        bins = NumberBins.fit(values, units, grid_of(values, units, decimals))
        return cls(
            crosses=Conditional.fit(crosses[able], Given(payments.features[:, able]), training.take(able)),
            model=NumberModel.fit(values, _known(payments, crosses, decimals), bins, training),
            decimals=decimals,
        )

    def draw(self, payments: Payments, rng: np.random.Generator) -> Array:
        crosses = self.crosses.draw(Given(payments.features), rng) == 1
        crosses &= payments.room < self.largest
        return np.rint(self.model.draw(_known(payments, crosses, self.decimals), rng) * 10**self.decimals)

    @property
    def largest(self) -> float:
        return float(self.model.bins.high[-1] * self.model.bins.grid.step)


def _known(payments: Payments, crosses: Array, decimals: int) -> Known:
    scale = 10**decimals
    sizes, room = payments.sizes / scale, np.where(payments.room > 0, payments.room, np.nan) / scale
    anchors = [
        sizes[memory.S_LAST],
        sizes[memory.S_BASE],
        sizes[memory.S_PREVIOUS],
        room,
        payments.typical / scale,
        payments.habits[0] / scale,
        room - payments.habits[1] / scale,
        sizes[memory.S_ALLOWED],
        sizes[memory.S_FAIR],
    ]
    copies = [*sizes[_REPEATED], sizes[memory.S_PREVIOUS], room]
    low = np.where(crosses, room + 0.5 / scale, np.nan)
    high = np.where(crosses, np.nan, room)
    return Known(payments.features, anchors, copies, low, high)


class Changes(Record):
    """A series repeats a size that it has had, or pays its usual size times a ratio, rounded."""

    source: Conditional
    ratio: NumberModel
    texture: Texture
    rounding: Conditional
    step: int

    @classmethod
    def fit(cls, size: Array, payments: Payments, units: Array, decimals: int, training: Training) -> "Changes":
        training, source = replace(training, contexts=[GROUP, IDENTITY]), np.full(len(size), CHANGED)
        for place in reversed(range(CHANGED)):
            source[size == payments.sizes[_REPEATED[place]]] = place
        repeats = Conditional.fit(source, Given(payments.features), training)
        new = np.flatnonzero(source == CHANGED)
        step = grid_of(size, units, 0).step
        size, payments, training = size[new], payments.take(new), training.take(new)
        ratio = _RATIOS.snap(size / payments.sizes[memory.S_BASE])
        model = NumberModel.fit(ratio, _as_ratios(payments), NumberBins.fit(ratio, units[new], _RATIOS), training)
        texture = roundness(step, decimals, 10.0 ** (decimals + 4) / step)
        given = _before_rounding(texture, payments, ratio, model, step)
        rounding = Conditional.fit(texture.classify((size // step).astype(np.int64)), given, training)
        return cls(source=repeats, ratio=model, texture=texture, rounding=rounding, step=step)

    def draw(self, payments: Payments, rng: np.random.Generator) -> Array:
        source = self.source.draw(Given(payments.features), rng)
        size = payments.sizes[np.array([*_REPEATED, memory.S_LAST])[source], np.arange(len(source))]
        size = np.where(np.isnan(size), payments.sizes[memory.S_LAST], size)
        if len(new := np.flatnonzero(source == CHANGED)):
            payments = payments.take(new)
            ratio = self.ratio.draw(_as_ratios(payments), rng)
            rounding = self.rounding.draw(_before_rounding(self.texture, payments, ratio, self.ratio, self.step), rng)
            size[new] = self.texture.nearest(rounding, ratio * payments.sizes[memory.S_BASE] / self.step) * self.step
        return size


def _as_ratios(payments: Payments) -> Known:
    others = [*payments.sizes[[memory.S_LAST, memory.S_YIELD]], payments.typical, payments.sizes[memory.S_BALANCE]]
    return Known(payments.features, [other / payments.sizes[memory.S_BASE] for other in others])


def _before_rounding(texture: Texture, payments: Payments, ratio: Array, model: NumberModel, step: int) -> Given:
    ticks = ratio * payments.sizes[memory.S_BASE] / step
    # Rounding may move a size by a tenth at most, and an exact ratio such as a half hardly at all.
    bins = model.bins.index(ratio)
    slack = np.where(np.isnan(model.bins.exact[bins]), 0.1, 2e-4) * ticks + 1
    last = texture.last_possible((ticks - slack).clip(1).astype(np.int64), (ticks + slack).astype(np.int64))
    return Given(np.vstack([payments.features, model.bins.feature(bins), last.astype(np.uint8)]), high=last)
