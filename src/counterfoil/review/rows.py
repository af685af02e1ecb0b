"""Prepared rows in one form, whether they are real, reviewed or just drawn."""

from dataclasses import dataclass, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.book import Book, Drawn, balances
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.table import Table

# A ledger's money, in whole currency units and with money in positive, however the file writes it.
AMOUNT, BALANCE = "\0amount", "\0balance"


@dataclass(frozen=True)
class Rows:
    """Codes are integers, and numbers are floats. A ledger's rows are by owner and in booking order."""

    columns: dict[str, Array]
    owner: Array  # the account, or in a table the row itself

    def __len__(self) -> int:
        return len(self.owner)

    def take(self, rows: Array) -> "Rows":
        return Rows({name: values[rows] for name, values in self.columns.items()}, self.owner[rows])

    def changed(self, columns: dict[str, Array]) -> "Rows":
        return replace(self, columns=self.columns | columns)


def of_table(columns: dict[str, Array], preparation: Preparation) -> Rows:
    return Rows(preparation.complete(columns), np.arange(len(next(iter(columns.values())))))


def of_ledger(drawn: Drawn, preparation: Preparation, decimals: int, written: tuple[str, int] | None) -> Rows:
    """`written` is as `Book.written_amount`."""
    columns = drawn.rows | {name: values[drawn.account] for name, values in drawn.accounts.items()}
    amount = columns[AMOUNT] = drawn.amount / 10**decimals
    columns[BALANCE] = balances(drawn.account, drawn.amount, drawn.opening) / 10**decimals
    if written:  # a rule may add it up with another column
        columns[written[0]] = amount * written[1] if written[1] else np.abs(amount)
    return Rows(preparation.complete(columns), drawn.account)


def of_prepared(data: Table | Book, preparation: Preparation) -> Rows:
    if isinstance(data, Table):
        return replace(of_table(data.columns, preparation), owner=data.units)
    opening = np.zeros(len(data.accounts), np.int64) if data.opening is None else data.opening
    drawn = Drawn(data.rows.columns, data.accounts.columns, data.account, data.amount, opening)
    return of_ledger(drawn, preparation, data.decimals, data.written_amount)
