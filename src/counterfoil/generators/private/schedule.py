"""Putting drawn items on the calendar, and keeping an account's spending within its means."""

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.prepare.book import Window

# The months, or the days, between payments. The order is that of `series.CADENCES`.
MONTHS_APART, DAYS_APART = np.array([1, 0, 0, 3]), np.array([0, 7, 14, 0])
THURSDAY = 3  # the first day of 1970
SHORTEST_LIFE, RATE_DAYS = 30, 365  # of an account; and the days that its rate of occasional payments is for
TRIES = 12
ABOVE, BELOW, BELOW_IF_OVERDRAWN = 1.5, 0.6, 1.2  # how far a balance strays from its usual one, in multiples of that


def lives(late: Array, early: Array, window: Window) -> tuple[Array, Array]:
    """Each account's first and last day, from the percentages of the window that it misses at either end."""
    span = window.end - window.start + 1
    days = np.maximum(span * (1 - (late + early) / 100), min(span, SHORTEST_LIFE)).astype(int)
    first = window.start + np.minimum(span * late // 100, span - days).astype(int)
    return first, first + days - 1


def dates(
    habit: Array, monthday: Array, weekday: Array, first: Array, last: Array, rng: np.random.Generator
) -> tuple[Array, Array]:
    """The item and the day of every payment. `habit` is as `series.with_series` gives it."""
    cadence = np.maximum(habit - 1, 0) // 2
    once = np.flatnonzero(habit == 0)
    parts = [(once, _some_day(monthday[once], weekday[once], first[once], last[once], rng))]
    by_month, by_week = (np.flatnonzero((habit > 0) & (apart[cadence] > 0)) for apart in (MONTHS_APART, DAYS_APART))
    apart = MONTHS_APART[cadence[by_month]]
    item, month = _every(by_month, _month_of(first[by_month]) + rng.integers(apart), _month_of(last[by_month]), apart)
    parts.append((item, _day_in(month, monthday[item])))
    apart, start = DAYS_APART[cadence[by_week]], first[by_week]
    start = start + (weekday[by_week] - start - THURSDAY) % 7 + 7 * rng.integers(apart // 7)
    parts.append(_every(by_week, start, last[by_week], apart))
    item, day = (np.concatenate(own) for own in zip(*parts, strict=True))
    alive = (day >= first[item]) & (day <= last[item])
    return item[alive], day[alive]


def _every(items: Array, start: Array, end: Array, apart: Array) -> tuple[Array, Array]:
    counts = np.maximum((end - start) // apart + 1, 0)
    own = np.repeat(np.arange(len(items)), counts)
    return items[own], start[own] + (np.arange(len(own)) - (np.cumsum(counts) - counts)[own]) * apart[own]


def _some_day(monthday: Array, weekday: Array, first: Array, last: Array, rng: np.random.Generator) -> Array:
    """A day of the account's life with both the drawn day of the month and weekday, or else one near the first."""
    day, open_ = rng.integers(first, last + 1), np.arange(len(first))
    for _ in range(TRIES):
        tried = _day_in(_month_of(rng.integers(first[open_], last[open_] + 1)), monthday[open_])
        alive = (tried >= first[open_]) & (tried <= last[open_])
        day[open_[alive]] = tried[alive]
        open_ = open_[~alive | ((tried + THURSDAY) % 7 != weekday[open_])]
    day += (weekday - day - THURSDAY + 3) % 7 - 3
    return day + 7 * (day < first) - 7 * (day > last)


def _month_of(days: Array) -> Array:
    return days.astype("datetime64[D]").astype("datetime64[M]").astype(np.int64)


def _day_in(months: Array, monthday: Array) -> Array:
    first, following = (
        own.astype("datetime64[M]").astype("datetime64[D]").astype(np.int64) for own in (months, months + 1)
    )
    return np.minimum(first + monthday - 1, following - 1)


@njit(cache=True, nogil=True)
def within_means(
    owner: Array, amount: Array, step: Array, opening: Array, usual: Array, overdrawn: Array, luck: Array
) -> tuple[Array, Array]:
    """Amounts and opening balances that keep each account near its usual balance. Only the `overdrawn` go below zero.

    A payment with a `step` is occasional. If it would take the balance too far, it shrinks to a multiple of that,
    perhaps to nothing. A series is always paid, out of a higher opening balance if need be.
    """
    amount, raised, balance = amount.copy(), opening.copy(), 0
    for row in range(len(owner)):
        own = owner[row]
        if row == 0 or own != owner[row - 1]:
            balance = opening[own]
        reach = abs(usual[own]) * (ABOVE if amount[row] > 0 else BELOW_IF_OVERDRAWN if overdrawn[own] else BELOW)
        room = usual[own] + reach - balance if amount[row] > 0 else balance - usual[own] + reach
        room = max(room, abs(balance) / 10)
        if step[row] and usual[own] and abs(amount[row]) > room:
            amount[row] = np.sign(amount[row]) * (int(room * (0.3 + 0.7 * luck[row])) // step[row] * step[row])
        balance += amount[row]
        if balance < 0 and not overdrawn[own]:
            raised[own], balance = raised[own] - balance, 0
    return amount, raised
