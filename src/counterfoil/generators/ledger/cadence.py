"""When a recurring series falls due.

A due date is a position: a day, or for monthly cadences a place in a calendar whose months all have 31 days.
"""

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import month_of, on_day_of_month

MONTH = 31
# (counted in months, step); model files refer to these by position.
CADENCES = np.array(
    [(1, MONTH), (1, 2 * MONTH), (1, 3 * MONTH), (1, 6 * MONTH), (1, 12 * MONTH), (0, 7), (0, 14), (0, 28)]
)
EXACT, NEXT_WORKDAY, LAST_WORKDAY, LOOSE = range(4)
RULES = 4
MOST_OFFSET = 3  # days between the due date and the payment
FIRST_MONTH = -12 * 1970  # so that positions in months are never negative


def month_starts(last_day: int) -> Array:
    """The first day of each month from FIRST_MONTH to some years after `last_day`."""
    return on_day_of_month(np.arange(FIRST_MONTH, int(month_of(np.array(last_day))) + 60), np.array(0))


def month_position(days: Array) -> Array:
    months = month_of(days)
    return (months - FIRST_MONTH) * MONTH + days - on_day_of_month(months, np.array(0))


def day_at(positions: Array) -> Array:
    """The inverse of `month_position`."""
    return on_day_of_month(positions // MONTH + FIRST_MONTH, positions % MONTH)


@njit(cache=True, nogil=True)
def due_day(starts: Array, cadence: int, rule: int, position: int) -> int:
    day = position
    if CADENCES[cadence, 0]:
        day = min(starts[position // MONTH] + position % MONTH, starts[position // MONTH + 1] - 1)
    weekday = (day + 3) % 7
    if weekday >= 5 and rule == NEXT_WORKDAY:
        return day + 7 - weekday
    if weekday >= 5 and rule == LAST_WORKDAY:
        return day + 4 - weekday
    return day


@njit(cache=True, nogil=True)
def due_days(starts: Array, cadence: Array, rule: Array, position: Array) -> Array:
    days = np.empty_like(position)
    for i in range(len(days)):
        days[i] = due_day(starts, cadence[i], rule[i], position[i])
    return days
