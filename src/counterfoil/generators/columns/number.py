"""A number given other things: blank, the same as a related number, or new, and then its bin and its texture."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import Texture
from counterfoil.prepare.bins import NumberBins
from counterfoil.store.record import Record
from counterfoil.trees.bin_tree import EMPTY
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

# A common value has a bin of its own. Deciding on that first keeps common values from rows that never have one.
BLANK, NEW, COMMON, FIRST_COPY = range(4)
SLACK = 1e-6  # of a tick, for bounds that are on the grid but for rounding


@dataclass(frozen=True)
class Known:
    """What is known about each row when its number is drawn. NaN stands for no anchor, copy or bound."""

    features: Array
    anchors: Sequence[Array] = ()  # numbers that it tends to lie near
    copies: Sequence[Array] = ()  # numbers that it may repeat
    low: Array | None = None
    high: Array | None = None


class NumberModel(Record):
    bins: NumberBins
    source: Conditional
    place: Conditional
    texture: Texture | None = None
    detail: Conditional | None = None

    @classmethod
    def fit(cls, values: Array, known: Known, bins: NumberBins, training: Training) -> "NumberModel":
        index = bins.index(values)
        sources = np.where(np.isnan(values), BLANK, NEW + bins.is_common(index))
        for source, copy in reversed(list(enumerate(known.copies, FIRST_COPY))):
            sources[values == copy] = source
        new = np.flatnonzero((sources == NEW) | (sources == COMMON))
        index = index[new]
        model = cls(
            bins=bins,
            source=Conditional.fit(sources, Given(known.features), training),
            place=Conditional.fit(index, _given(bins, known, sources == COMMON).take(new), training.take(new)),
        )
        loose = bins.low[index] < bins.high[index]
        rows, index = new[loose], index[loose]
        low, high = bins.low[index].astype(np.int64), bins.high[index].astype(np.int64)
        ticks = np.rint(bins.grid.ticks(values[rows])).astype(np.int64)
        if len(rows) and (texture := Texture.find(ticks, low, high, bins)):
            given = model._given_bin(texture, known.features[:, rows], index, low, high)
            model.texture = texture
            model.detail = Conditional.fit(texture.classify(ticks), given, replace(training.take(rows), contexts=()))
        return model

    def draw(self, known: Known, rng: np.random.Generator) -> Array:
        sources = self.source.draw(Given(known.features), rng)
        values = np.full(len(sources), np.nan)
        for source, copy in enumerate(known.copies, FIRST_COPY):
            values = np.where(sources == source, copy, values)
        least, most = _tick_bounds(self.bins, known)
        if known.copies:
            values[~self._possible(self.bins.grid.ticks(values), least, most)] = np.nan
        if not len(new := np.flatnonzero(np.isnan(values) & (sources != BLANK))):
            return values

        has_new, has_common = self.place.roots[:2] != EMPTY
        if not (has_new or has_common):  # it was always a copy, but here there is nothing to copy
            values[new] = self.bins.redraw(np.full(len(new), self.bins.grid.values(np.median(self.bins.low))), rng)
            return values
        given = _given(self.bins, known, ((sources == COMMON) & has_common) | ~has_new)
        given = given if len(new) == len(values) else given.take(new)
        index = self.place.draw(given, rng)
        least, most = least[new], most[new]
        outside = np.flatnonzero((self.bins.high[index] < least) | (self.bins.low[index] > most))
        if len(outside) and has_new and has_common:  # the other family may have a bin within the bounds
            other = given.take(outside)
            index[outside] = self.place.draw(replace(other, family=~self.bins.is_common(index[outside])), rng)
        low, high = (
            np.minimum(np.maximum(end[index], least), most).astype(np.int64) for end in (self.bins.low, self.bins.high)
        )
        ticks = rng.integers(low, high + 1)
        if self.texture and self.detail and len(loose := np.flatnonzero(low < high)):
            given = self._given_bin(self.texture, given.features[:, loose], index[loose], low[loose], high[loose])
            placed = self.texture.place(self.detail.draw(given, rng), low[loose], high[loose], rng)
            ticks[loose] = np.where(self._possible(placed, least[loose], most[loose]), placed, ticks[loose])
        values[new] = self.bins.values(index, ticks)
        return values

    def chance_of(self, values: Array, known: Known) -> Array:
        """The probability of each row's value, taking a bin's values to be equally likely."""
        features, count = Given(known.features), len(values)

        def of_source(source: int | Array) -> Array:
            return self.source.chance_of(np.full(count, source), features)

        index = self.bins.index(values)
        possible = self._possible(self.bins.grid.ticks(values), *_tick_bounds(self.bins, known))
        common = self.bins.is_common(index)
        in_bin = (
            self.place.chance_of(index, _given(self.bins, known, common)) / (self.bins.high - self.bins.low + 1)[index]
        )
        chance = np.where(np.isnan(values), of_source(BLANK), of_source(NEW + common) * in_bin * possible)
        for source, copy in enumerate(known.copies, FIRST_COPY):
            chance += of_source(source) * (copy == values) * possible
        return chance

    def _possible(self, ticks: Array, least: Array, most: Array) -> Array:
        return (ticks >= np.fmax(least, self.bins.low[0]) - 0.5) & (ticks <= np.fmin(most, self.bins.high[-1]) + 0.5)

    def _given_bin(self, texture: Texture, features: Array, index: Array, low: Array, high: Array) -> Given:
        last = texture.last_possible(low, high)
        return Given(np.vstack([features, self.bins.feature(index), last.astype(np.uint8)]), high=last)


def _tick_bounds(bins: NumberBins, known: Known) -> tuple[Array, Array]:
    unbounded = np.full(known.features.shape[1], np.inf)
    least = -unbounded if known.low is None else np.fmax(np.ceil(bins.grid.ticks(known.low) - SLACK), -np.inf)
    most = unbounded if known.high is None else np.fmin(np.floor(bins.grid.ticks(known.high) + SLACK), np.inf)
    return least, most


def _given(bins: NumberBins, known: Known, common: Array) -> Given:
    anchors = [bins.index(anchor) for anchor in known.anchors]
    if known.low is None and known.high is None:
        return Given(known.features, anchors, family=common)
    least, most = _tick_bounds(bins, known)
    return Given(
        known.features, anchors, bins.high.searchsorted(least), bins.low.searchsorted(most, "right") - 1, common
    )
