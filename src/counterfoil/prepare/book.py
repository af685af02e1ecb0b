"""A ledger as a method sees it, and as it hands it back."""

from dataclasses import dataclass, field

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Grid, Table
from counterfoil.prepare.vocabulary import Vocabulary

MOST_LABELS = 3  # two classes and a blank
OPENING = "\0opening balance"


@dataclass(frozen=True)
class Extras:
    """Accounts outside a large ledger's random part, which are there for their frauds alone. They come last."""

    first: int
    # The share of the ledger's ordinary rows that the book has, if it has every fraud with its whole account.
    share: float | None
    unseen: Array  # for each row, what the rows that were left out have added to its balance


@dataclass(frozen=True)
class Book:
    """Transactions by account and in booking order. Amounts are exact, so a method may keep only bins of them."""

    rows: Table  # the time and every other column but the money
    accounts: Table  # one row for each account, with the columns that never change in it
    account: Array
    amount: Array  # minor units, money in positive
    decimals: int
    opening: Array | None  # each account's balance before its first row
    time: str
    kinds: list[str]
    party: str | None
    written_amount: tuple[str, int] | None  # the amount's column, and its sign: 1, -1, or 0 for none
    # Too few accounts to hide among are given as several shifted copies; this is then the real row behind each row.
    originals: Array | None
    vocabularies: dict[str, Vocabulary] = field(default_factory=dict)  # what codes stand for, with nothing private left
    extras: Extras | None = None

    @property
    def sampled(self) -> Array:
        """For each account, whether it stands for all accounts."""
        return np.arange(len(self.accounts)) < (self.extras.first if self.extras else np.inf)

    @property
    def balance(self) -> Array:
        """After each row, in a book with opening balances."""
        assert self.opening is not None
        return balances(self.account, self.amount, self.opening) + (self.extras.unseen if self.extras else 0)

    def within_a_day(self, name: str) -> Grid:
        """The grid that a column of dates or times lies on when it counts from some midnight."""
        grid = self.rows.fields[name]
        assert isinstance(grid, Grid)
        return Grid(decimals=grid.decimals, step=int(np.gcd(grid.step, SECONDS_A_DAY * 10**grid.decimals)))

    @property
    def label(self) -> str | None:
        """The label, if it is one of two classes."""
        codes = self.rows.fields.get(self.rows.label or "")
        return self.rows.label if isinstance(codes, Codes) and codes.size <= MOST_LABELS else None


@dataclass(frozen=True)
class Window:
    """The first and last day of a sample, in days since 1970."""

    start: int
    end: int


@dataclass(frozen=True)
class First:
    """What is given of the transaction that every account starts with. Money is in minor units."""

    allowed: dict[str, Array] = field(default_factory=dict)  # prepared values, by column
    moment: float | None = None  # in seconds; midnight if only the day is given
    timed: bool = False  # whether the time of day is given
    size: int | None = None
    sign: int | None = None  # money in is positive; a type column leaves it to `allowed`
    balance: int | None = None


@dataclass(frozen=True)
class Drawn:
    """Transactions by account and in time order. An account may have none."""

    rows: dict[str, Array]
    accounts: dict[str, Array]
    account: Array
    amount: Array
    opening: Array

    def of_accounts(self, kept: Array, most_rows: int | None = None) -> "Drawn":
        """Only these accounts (in ascending order), numbered from 0 again."""
        rows = np.flatnonzero(np.isin(self.account, kept))[:most_rows]
        return Drawn(
            {name: values[rows] for name, values in self.rows.items()},
            {name: values[kept] for name, values in self.accounts.items()},
            kept.searchsorted(self.account[rows]),
            self.amount[rows],
            self.opening[kept],
        )


def balances(account: Array, amount: Array, opening: Array) -> Array:
    """The balance after each row, for rows sorted by account."""
    totals = np.cumsum(amount)
    first = np.flatnonzero(np.diff(account, prepend=-1))
    return totals + np.repeat(opening[account[first]] - (totals - amount)[first], np.diff(first, append=len(account)))
