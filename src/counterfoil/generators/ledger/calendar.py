"""How busy each day is: by weekday, day of month and month, and within the data's own period by date."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import parts_of
from counterfoil.prepare.book import Window
from counterfoil.prepare.rarity import FEWEST, round_significant
from counterfoil.store.record import Record, Stored

SIZES = (7, 31, 12)
CLOSED_BEYOND_DOUBT = 10  # events that were to be expected on days that had none


class Calendar(Record):
    start: int
    end: int
    factors: list[Stored]  # in the order of `parts_of`
    by_date: Stored

    @classmethod
    def fit(cls, window: Window, accounts: Array, days: Array, opened: Array, closed: Array, dated: bool) -> "Calendar":
        """From the days on which accounts were active, against the accounts that were open."""
        span = window.end - window.start + 1
        accounts, days = np.divmod(np.unique(accounts * span + days - window.start), span)
        seen = np.bincount(days, minlength=span)
        rate = np.bincount(accounts, minlength=len(opened)) / (closed - opened + 1)
        changes = np.bincount(opened - window.start, rate, span + 1) - np.bincount(
            closed + 1 - window.start, rate, span + 1
        )
        expected, factors = np.cumsum(changes)[:-1].clip(0), []
        for part, size in zip(parts_of(np.arange(window.start, window.end + 1)), SIZES, strict=True):
            factors.append(shrunk(np.bincount(part, seen, size), np.bincount(part, expected, size)))
            expected = expected * factors[-1][part]
        by_date = np.where(dated & (np.maximum(seen, expected) >= FEWEST), shrunk(seen, expected), 1.0)
        return cls(start=window.start, end=window.end, factors=factors, by_date=by_date)

    def over(self, window: Window) -> "Days":
        days = np.arange(window.start, window.end + 1)
        parts = parts_of(days)
        weights = np.prod([factor[part] for factor, part in zip(self.factors, parts, strict=True)], axis=0)
        known = (days >= self.start) & (days <= self.end)
        weights[known] *= self.by_date[days[known] - self.start]
        return Days(window, weights, np.array(parts, np.uint8))


class Days:
    """The days of one window. Elsewhere in this package a day is a place in it."""

    def __init__(self, window: Window, weights: Array, parts: Array) -> None:
        self.start, self.last, self.parts = window.start, window.end - window.start, parts
        self.before = np.concatenate([[0], np.cumsum(weights)])  # the weight of all earlier days

    def weight(self, first: Array, last: Array) -> Array:
        return self.before[last + 1] - self.before[first]

    def next_open(self, days: Array) -> Array:
        """The same day if anything ever happens on such a day, else the next one that is like that."""
        following = self.before.searchsorted(self.before[days], "right") - 1
        return np.where(following <= self.last, following, days)


def shrunk(seen: Array, expected: Array) -> Array:
    """Seen over expected, pulled towards 1 as far as chance explains their differences."""
    used = expected > 1e-9
    excess = (((seen - expected) ** 2)[used] / expected[used] - 1).sum() / max(expected.sum(), 1e-9)
    strength = 1 / max(excess, 1e-6)
    factors = round_significant((seen + strength) / (expected + strength), 2)
    return np.where((seen == 0) & (expected >= CLOSED_BEYOND_DOUBT), 0, factors)
