"""Data as a method sees it: numbers within public bounds, and codes in place of every name."""

from dataclasses import dataclass, field, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.store.record import Record

SECONDS_A_DAY = 86_400
SIGNIFICANT_DIGITS = 15  # whole numbers this long are exact in a float


class Codes(Record):
    """A column of integer codes from 0. A blank has a code like any other value."""

    size: int


class Grid(Record):
    """A column of floats, NaN where blank, that are whole multiples of `step` / 10 ** `decimals`.

    Dates and times are seconds since 1970 on the local clock.
    """

    decimals: int = 0
    step: int = 1
    calendar: bool = False

    @classmethod
    def fine_enough_for(cls, values: Array) -> "Grid":
        largest = np.nanmax(np.abs(values), initial=1e-290)
        return cls(decimals=SIGNIFICANT_DIGITS - 1 - int(np.floor(np.log10(largest))))

    def ticks(self, values: Array) -> Array:
        """Values in steps of the grid, not rounded."""
        return values * (10.0**self.decimals / self.step)

    def values(self, ticks: Array) -> Array:
        return ticks * self.step / 10.0**self.decimals

    def snap(self, values: Array) -> Array:
        return self.values(np.rint(self.ticks(values)))


Field = Codes | Grid


class Order(Record):
    """`lesser` never exceeds `greater`, and if `strict` never equals it."""

    lesser: str
    greater: str
    strict: bool

    def holds(self, columns: dict[str, Array]) -> Array:
        lesser, greater = columns[self.lesser], columns[self.greater]
        return ~(lesser >= greater if self.strict else lesser > greater)


@dataclass(frozen=True)
class Table:
    """Prepared columns. `units` says whose each row is, for the rule of five and for holding rows out."""

    columns: dict[str, Array]
    fields: dict[str, Field]
    units: Array
    label: str | None = None
    orders: list[Order] = field(default_factory=list)
    listed: frozenset[str] = frozenset()  # number columns that may only take values seen in the data

    def __len__(self) -> int:
        return len(self.units)

    def take(self, rows: Array) -> "Table":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, units=self.units[rows])


@dataclass(frozen=True)
class Conditions:
    """What drawn rows must meet: a column is one of some values, or some columns add up to a total."""

    allowed: dict[str, Array] = field(default_factory=dict)
    totals: list[tuple[list[str], float]] = field(default_factory=list)

    def __bool__(self) -> bool:
        return bool(self.allowed or self.totals)


def same(a: Array, b: Array) -> Array:
    """Equality, with a blank equal to a blank."""
    return (a == b) | ((a != a) & (b != b))
