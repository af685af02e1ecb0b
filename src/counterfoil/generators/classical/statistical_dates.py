"""Date weights: on which days of the month and of the week each category's transactions fall."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import month_of, on_day_of_month, parts_of, weekday
from counterfoil.generators.ledger.calendar import SIZES, Days, shrunk
from counterfoil.generators.sequence.rates import draw_by
from counterfoil.prepare.book import Window
from counterfoil.store.record import Record, Stored

WEEKDAY, DAY_OF_MONTH, MONTH_OF_YEAR = range(3)
LEAST_WEIGHT = 1e-6  # keeps a draw possible in a few days that are all closed


class DateWeights(Record):
    factors: list[Stored]  # by weekday, day of the month and month

    @classmethod
    def fit(cls, day: Array, window: Window, exposure: Array) -> "DateWeights":
        """`exposure` says how many rows were to be expected on each day of the window, up to a factor."""
        parts = parts_of(np.arange(window.start, window.end + 1))
        seen = np.bincount(day - window.start, minlength=len(exposure))
        expected = exposure * len(day) / exposure.sum()

        def factor(part: int) -> Array:
            return shrunk(np.bincount(parts[part], seen, SIZES[part]), np.bincount(parts[part], expected, SIZES[part]))

        def gain(part: int) -> float:
            return float(seen @ np.log(factor(part)[parts[part]] + LEAST_WEIGHT)) - SIZES[part]

        # In a short period the first of the month misses some weekdays, and Mondays some dates: the stronger is first.
        factors = [np.ones(size) for size in SIZES]
        for part in (*sorted((WEEKDAY, DAY_OF_MONTH), key=gain, reverse=True), MONTH_OF_YEAR):
            factors[part] = factor(part)
            expected = expected * factors[part][parts[part]]
        return cls(factors=factors)

    def between(self, first: Array, last: Array, window: Window, rng: np.random.Generator) -> Array:
        """A day from each `first` to its `last`, which count from the window's start."""
        parts = parts_of(np.arange(window.start, window.end + 1))
        weights = np.prod([factor[part] for factor, part in zip(self.factors, parts, strict=True)], axis=0)
        before = Days(window, weights + LEAST_WEIGHT, np.array(parts)).before
        drawn = before.searchsorted(rng.uniform(before[first], before[last + 1]), "right") - 1
        return window.start + drawn.clip(first, last)

    def days_of_month(self, count: int, rng: np.random.Generator) -> Array:
        return draw_by(self.factors[DAY_OF_MONTH][None] + LEAST_WEIGHT, np.zeros(count, np.int64), rng)

    def in_months(self, month: Array, day_of_month: Array) -> Array:
        """Those days, or where nothing happens on such a weekday the nearest other day of that month."""
        day = due = on_day_of_month(month, day_of_month)
        for move in (-1, 1, -2, 2, -3, 3):
            closed = self.factors[WEEKDAY][weekday(day)] == 0
            day = np.where(closed & (month_of(due + move) == month), due + move, day)
        return day
