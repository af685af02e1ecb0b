"""Events, real or drawn."""

from dataclasses import dataclass

from counterfoil.arrays import Array

MIDDAY = 0.5  # where free rows stand in a day, on the scale of `Setting.lateness`


@dataclass(frozen=True)
class History:
    """Events by account, in the order in which they are drawn. A series that missed a due date has an event too."""

    account: Array
    day: Array
    entry: Array
    stream: Array
    cadence: Array  # from 1; 0 for a free row
    happens: Array
    amount: Array
    label: Array
    row: Array  # in the book, for real events

    def take(self, rows: Array) -> "History":
        return History(*(values[rows] for values in vars(self).values()))
