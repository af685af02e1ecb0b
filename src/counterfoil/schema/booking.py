"""Recovering the order in which rows of one day were booked, from their balances.

Arrays are sorted by account and time. Money is in minor units, as floats so that a missing balance can be NaN.
"""

from bisect import bisect_left
from typing import NamedTuple

import numpy as np

from counterfoil.arrays import Array

ROUNDING_SHARE = 0.002  # of the median amount: anything larger is a missing row, not rounding
HABIT_ROWS, HABIT_SHARE = 3, 0.002  # a bank that rounds does so again and again
DOUBTFUL_SHARE = 0.1  # with more balances off than this, they may be written as debts


class Booking(NamedTuple):
    order: Array
    tolerance: int
    breaks: int


def rounding_limit(amount: Array, balance_step: int) -> float:
    """The largest gap that could be rounding. `balance_step` is the unit that balances are written in."""
    moved = np.abs(amount[amount != 0])
    usual = float(np.median(moved)) if len(moved) else 0
    return max(min(balance_step, usual / 10), ROUNDING_SHARE * usual)


def gaps(account: Array, amount: Array, balance: Array) -> Array:
    """How far each balance is from the account's last one plus the amounts since; 0 where that cannot be told."""
    known = ~np.isnan(balance)
    offset, owner = np.cumsum(amount, dtype=np.int64)[known], account[known]
    offset -= balance[known].astype(np.int64)
    offset[1:] = np.abs(np.diff(offset)) * (owner[1:] == owner[:-1])
    offset[:1] = 0
    found = np.zeros(len(amount))
    found[known] = offset
    return found


def measured_tolerance(found: Array, limit: float) -> int:
    """The bank's rounding: the size of the small gaps, if they are common, leaving out any that stand apart."""
    small = found[(found > 0) & (found <= limit)]
    if len(small) < max(HABIT_ROWS, HABIT_SHARE * len(found)):
        return 0
    return int(small[small <= 3 * np.quantile(small, 0.9, method="lower")].max())


def as_booked(account: Array, time: Array, amount: Array, balance: Array, balance_step: int) -> tuple[Booking, bool]:
    """The order in which the balances add up, and whether they do so as debts, which spending raises."""
    found = reconcile(account, time, amount, balance, balance_step)
    if found.breaks > DOUBTFUL_SHARE * np.count_nonzero(~np.isnan(balance)):
        as_debt = reconcile(account, time, amount, -balance, balance_step)
        if as_debt.breaks < found.breaks / 2:
            return as_debt, True
    return found, False


def reconcile(account: Array, time: Array, amount: Array, balance: Array, balance_step: int) -> Booking:
    """Put each day in the order in which its balances add up, allowing for the rounding that the data shows."""
    if not gaps(account, amount, balance).any():
        return Booking(np.arange(len(amount)), 0, 0)
    limit = rounding_limit(amount, balance_step)
    order = booking_order(account, time, amount, balance, limit)
    tolerance = measured_tolerance(gaps(account, amount[order], balance[order]), limit)
    # Under the generous limit, a tiny amount could stand anywhere in its day.
    order = order[booking_order(account, time, amount[order], balance[order], tolerance)]
    return Booking(order, tolerance, int((gaps(account, amount[order], balance[order]) > tolerance).sum()))


def booking_order(account: Array, time: Array, amount: Array, balance: Array, limit: float) -> Array:
    """Positions in booking order. A day that adds up as it stands, or in no order, keeps its order."""
    order = np.arange(len(amount))
    starts = np.flatnonzero(np.r_[True, (np.diff(account) != 0) | (np.diff(time) != 0)])
    ends = np.r_[starts[1:], len(amount)]
    wrong = gaps(account, amount, balance) > limit
    wrong[:-1] |= wrong[1:]  # a day's last row may be wrong only in the light of the next day
    doubtful = (ends - starts > 1) & np.logical_or.reduceat(wrong, starts)
    doubtful &= ~np.logical_or.reduceat(np.isnan(balance), starts)
    before = balance - amount
    for start, end in zip(starts[doubtful].tolist(), ends[doubtful].tolist(), strict=True):
        if start and account[start - 1] == account[start]:
            resting = balance[order[start - 1]]
        else:
            resting = before[end if end < len(amount) and account[end] == account[start] else start]
        openings, closings = before[start:end].tolist(), balance[start:end].tolist()
        path = _walk(openings, closings, _first_balance(openings, closings, float(resting), limit), limit)
        if len(path) == end - start:
            order[start:end] = [start + row for row in path]
    return order


def _first_balance(openings: list[float], closings: list[float], resting: float, limit: float) -> float:
    """The one opening balance that no row of the day leads to; `resting` if the day ends where it began."""
    unmatched = [a for a, b in zip(sorted(openings), sorted(closings), strict=True) if abs(a - b) > limit]
    if not unmatched:
        return resting
    return unmatched[0] if sum(closings) > sum(openings) else unmatched[-1]


def _walk(openings: list[float], closings: list[float], first: float, limit: float) -> list[int]:
    """A path through the rows, each from one balance to the next (Hierholzer's method, with near matches)."""
    # Negated so that among equal openings the earliest row is last, where it is cheap to remove.
    waiting = sorted((opening, -row) for row, opening in enumerate(openings))
    trail: list[int] = []
    path: list[int] = []
    while waiting or trail:
        balance = closings[trail[-1]] if trail else first
        above = bisect_left(waiting, (balance, 1))
        near = [(abs(waiting[i][0] - balance), i) for i in (above - 1, above) if 0 <= i < len(waiting)]
        if near and min(near)[0] <= limit:
            trail.append(-waiting.pop(min(near)[1])[1])
        elif trail:
            path.append(trail.pop())
        else:
            break
    return path[::-1]
