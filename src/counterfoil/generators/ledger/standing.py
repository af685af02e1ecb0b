"""Recurring series as objects, and the days on which they fall due."""

from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.cadence import (
    CADENCES,
    MONTH,
    MOST_OFFSET,
    day_at,
    due_days,
    month_position,
    month_starts,
)
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.recurrence import Series

NEVER = 10**6


@dataclass(frozen=True)
class Standing:
    """Series. They begin and end in months counted from their account's opening."""

    account: Array
    entry: Array
    cadence: Array
    rule: Array
    position: Array  # of the first due date
    begins: Array
    ends: Array

    @classmethod
    def of(cls, found: Series, account: Array, entry: Array, accounts: Accounts, days: Days) -> "Standing":
        owner, stride = account[found.first_row], CADENCES[found.cadence, 1]
        last = found.position + (found.dues() - 1) * stride
        opened, closed = (positions[owner] for positions in month_spans(accounts, days))
        begins, last_month = (
            ((in_months(found.cadence, at) - opened) // MONTH).clip(0, (closed - opened) // MONTH)
            for at in (found.position, last)
        )
        following = due_days(month_starts(days.start + days.last), found.cadence, found.rule, last + stride)
        ends = np.where(following + MOST_OFFSET > accounts.closed[owner] + days.start, NEVER, last_month + 1)
        return cls(owner, entry[found.first_row], found.cadence, found.rule, found.position, begins, ends)

    def take(self, series: Array) -> "Standing":
        return Standing(*(values[series] for values in vars(self).values()))

    def count_dues(self, accounts: Accounts, days: Days) -> Array:
        """How many due dates each series has before it ends or its account closes."""
        opened, closed = (positions[self.account] for positions in month_spans(accounts, days))
        end = np.minimum(opened + MONTH * self.ends, closed + MOST_OFFSET + 1)
        end = np.where(CADENCES[self.cadence, 0], end, day_at(end))
        return np.maximum(-((self.position - end) // CADENCES[self.cadence, 1]), 1)

    def dues(self, counts: Array, days: Days) -> "Dues":
        """The first `counts` due dates of each series."""
        series = np.repeat(np.arange(len(counts)), counts)
        step, cadence = np.arange(len(series)) - (np.cumsum(counts) - counts)[series], self.cadence[series]
        position = self.position[series] + step * CADENCES[cadence, 1]
        return Dues(
            series, due_days(month_starts(days.start + days.last), cadence, self.rule[series], position) - days.start
        )


@dataclass(frozen=True)
class Dues:
    series: Array
    day: Array


def month_spans(accounts: Accounts, days: Days) -> tuple[Array, Array]:
    return month_position(accounts.opened + days.start), month_position(accounts.closed + days.start)


def in_months(cadence: Array, position: Array) -> Array:
    monthly = CADENCES[cadence, 0] == 1
    return np.where(monthly, position, month_position(position * ~monthly))
