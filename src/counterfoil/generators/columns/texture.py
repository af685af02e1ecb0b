"""What bins are too coarse to hold: how round an amount is, or the weekday, day of month or hour of a time."""

from math import lcm

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.store.record import Record, Stored

PERIOD, START, WIDTH = range(3)
ROUND_STEPS = [step * 10**zeros for zeros in range(9) for step in (1, 5)]
PRICE_ENDINGS = (90, 95, 99)
LEAST_EVIDENCE = 20  # in nats, that classes are not spread as chance would spread them
TRIES = 4


def day_of_month(days: Array) -> Array:
    """From 0, for days since 1970; the last day of any month is 30."""
    dates = days.astype("datetime64[D]")
    months = dates.astype("datetime64[M]")
    return np.where(
        (dates + np.timedelta64(1, "D")).astype("datetime64[M]") > months, 30, (dates - months).astype(np.int64)
    )


def on_day_of_month(months: Array, day: Array) -> Array:
    """The inverse, for months since 1970. A day that the month lacks becomes its last."""
    first, following = ((months + k).astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) for k in (0, 1))
    return np.minimum(first + day, following - 1)


def month_of(days: Array) -> Array:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def weekday(days: Array) -> Array:
    """Monday is 0."""
    return (days + 3) % 7


def parts_of(days: Array) -> list[Array]:
    return [weekday(days), day_of_month(days), month_of(days) % 12]


class Texture(Record):
    """Classes of ticks, each a window that comes back with a period. A tick is in the last class that has it."""

    classes: Stored  # int64 (classes, 3)
    nested: bool  # the first class has every tick
    monthly: bool = False  # the classes are days of the month instead

    @classmethod
    def find(cls, ticks: Array, low: Array, high: Array, bins: NumberBins) -> "Texture | None":
        """The texture that sets these ticks furthest apart from ones spread evenly over their bins, if any does."""
        even = np.floor(np.random.default_rng(0).uniform(low, high + 1)).astype(np.int64)
        best, most = None, float(LEAST_EVIDENCE)
        for texture in _candidates(bins):
            size = len(texture.classes)
            seen, expected = (np.bincount(texture.classify(x), minlength=size) + 0.5 for x in (ticks, even))
            if (evidence := (seen * np.log(seen / expected)).sum() - 2 * size) > most:
                best, most = texture, evidence
        return best

    def classify(self, ticks: Array) -> Array:
        if self.monthly:
            return day_of_month(ticks)
        if not self.nested:
            return ticks % self.classes[0, PERIOD] // self.classes[0, WIDTH]
        classes = np.zeros(len(ticks), np.int64)
        for index, (period, start, _) in enumerate(self.classes.tolist()[1:], 1):
            classes[ticks % period == start] = index
        return classes

    def last_possible(self, low: Array, high: Array) -> Array:
        """The last class that each range has a tick of."""
        if not self.nested:
            return np.full(len(low), len(self.classes) - 1)
        period, start = self.classes[:, PERIOD, None], self.classes[:, START, None]
        return len(self.classes) - 1 - (high - (high - start) % period >= low)[::-1].argmax(axis=0)

    def nearest(self, classes: Array, ticks: Array) -> Array:
        """The nearest positive tick of each nested class."""
        period, start, _ = self.classes[classes].T
        steps = np.rint((ticks - start) / period).clip(start == 0).astype(np.int64)
        # A multiple of 10 that is also one of 50 is in a later class; the next one towards the tick is not.
        later = self.classify(steps * period + start) != classes
        away = np.where((ticks > steps * period + start) | (steps <= 1), 1, -1)
        return (steps + later * away) * period + start

    def place(self, classes: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
        """A tick of each class within each range. A time may lie just outside a range that has none."""
        ticks = rng.integers(low, high + 1)
        if self.monthly:
            near = np.array([on_day_of_month(month_of(ticks) + k, classes) for k in (-1, 0, 1)])
            return near[np.abs(near - ticks).argmin(axis=0), np.arange(len(ticks))]
        period, start, width = self.classes[classes].T
        if not self.nested:
            nearest = np.rint((ticks - start - width / 2) / period).astype(np.int64)
            return nearest * period + start + rng.integers(width)
        first, last = -((start - low) // period), (high - start) // period
        waiting = np.flatnonzero(first <= last)
        for _ in range(TRIES):  # a multiple of 10 must not be one of 50, or round amounts would gain
            ticks[waiting] = rng.integers(first[waiting], last[waiting] + 1) * period[waiting] + start[waiting]
            if not len(waiting := waiting[self.classify(ticks[waiting]) != classes[waiting]]):
                break
        return ticks


def _candidates(bins: NumberBins) -> list[Texture]:
    grid, largest = bins.grid, max(abs(bins.low[0]), abs(bins.high[-1]))
    if not grid.calendar:
        return [roundness(grid.step, grid.decimals, largest)] if largest < 1e13 else []
    day = round(float(grid.ticks(np.array(SECONDS_A_DAY))))
    span = (bins.high[-1] - bins.low[0]) / max(day, 1)
    windows = [(7, day)] if span > 28 and day else []
    if day and day % 24 == 0:
        windows += [(24, day // 24)] if span > 2 else []
        windows += [(7 * 24, day // 24)] if span > 28 else []
    textures = [
        Texture(classes=np.array([(count * width, k * width, width) for k in range(count)]), nested=False)
        for count, width in windows
    ]
    if day == 1 and span > 120:
        textures.append(Texture(classes=np.zeros((31, 3), np.int64), nested=False, monthly=True))
    return textures


def roundness(step: int, decimals: int, largest: float) -> Texture:
    """Price endings, then ever rounder numbers, for ticks of `step` minor units."""
    periods = sorted({lcm(step, size) // step for size in ROUND_STEPS})
    endings = [(100, ending, 1) for ending in PRICE_ENDINGS] if (step, decimals) == (1, 2) else []
    rungs = [(period, 0, 1) for period in periods if period == 1 or period <= largest]
    return Texture(classes=np.array([*rungs[:3], *endings, *rungs[3:]]), nested=True)
