"""A method for tables on a ledger: it learns and draws rows, which are dealt to accounts in the order drawn."""

from dataclasses import replace
from typing import Any, Generic, Self, TypeVar

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.sequence.outline import Outline, Transactions, dates_in, with_moved_days
from counterfoil.generators.settings import Columns, FitSettings
from counterfoil.prepare.book import Book, Drawn, Window
from counterfoil.prepare.numbers import grid_of, within_public_bounds
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Conditions, Grid, Order, Table
from counterfoil.store.record import Record, Stored

GAP, AMOUNT = "\0days since the row before", "\0amount"
MOST_REDRAWS, MOST_DRAWN = 30, 65_536
FITTING = 0.85  # gaps that fill this share of an account's time are not stretched

Method = TypeVar("Method")


class OnLedger(Record, Generic[Method]):
    """A row's times count from the start of its day. An account's profile says how many rows it has, and when."""

    model: Method
    outline: Outline
    dates: list[str]
    orders: list[Order]
    marker: str | None  # the column that says which way unsigned money went
    directions: Stored  # what a written amount is multiplied by, for each of its codes

    @classmethod
    def fit(cls, book: Book, rng: np.random.Generator, settings: FitSettings) -> Self:
        start: Self | None = settings.start
        book, (catalog, entry) = with_moved_days(book, rng), Catalog.fit(book)
        real = Transactions.of(book, entry, list(book.rows.columns))
        everything = np.ones(len(entry), bool)
        outline = start.outline if start else Outline.fit(book, catalog, real, everything, rng, settings.deadline)[0]
        marker, directions = _directions(book)
        table = _table(book, real.day, directions[real.columns[marker] if marker else 0], rng)
        method: Any = cls.model_fields["model"].annotation
        return cls(
            model=method.fit(table, rng, replace(settings, start=start and start.model)),
            outline=outline,
            dates=dates_in(book),
            orders=table.orders,
            marker=marker,
            directions=directions,
        )

    def draw(self, accounts: int, window: Window, rng: np.random.Generator) -> Drawn:
        outline, drawn = self.outline, self.outline.accounts(accounts, window, rng)
        account = np.repeat(np.arange(accounts), drawn.free_rows + 1)
        rows = self._rows(len(account), rng)
        day = outline.calendar.over(window).next_open(_days(rows.pop(GAP), account, drawn, window))
        day = (window.start + day) * float(SECONDS_A_DAY)
        # Within a day the rows keep their order, and the times are put in theirs.
        in_time = np.lexsort((rows[outline.time], day, account))
        rows |= {name: day + rows[name][in_time] for name in self.dates}
        written = rows.pop(outline.written_amount[0] if outline.written_amount else AMOUNT)
        amount = np.rint(written * 10**outline.decimals) * self.directions[rows[self.marker] if self.marker else 0]
        return outline.complete(Transactions(account, rows[outline.time], 0 * account, amount, rows), drawn, rng)

    def __reduce__(self) -> tuple[Any, ...]:
        """The class is made on demand, so pickle cannot find it by its name."""
        return _unfilled, (type(self.model),), self.__getstate__()

    def _rows(self, count: int, rng: np.random.Generator) -> Columns:
        """Rows that keep the data's orders between columns."""
        model: Any = self.model
        parts, missing, share = [], count, 1.0
        for _ in range(MOST_REDRAWS + 2 * count // MOST_DRAWN):
            rows = model.draw(asked := int(min(missing / share + 16, MOST_DRAWN)), Conditions(), rng)
            good = np.flatnonzero(np.all([np.ones(asked, bool), *(order.holds(rows) for order in self.orders)], axis=0))
            parts.append({name: values[good[:missing]] for name, values in rows.items()})
            if (missing := missing - len(good)) <= 0:
                return {name: np.concatenate([part[name] for part in parts]) for name in rows}
            share = (len(good) + 1) / asked / 1.1
        raise CounterfoilError("Too few of this method's rows keep the data's rules. Try a method for ledgers.")


def on_ledger(method: type) -> Any:
    """The class that learns a ledger with this method for tables."""
    return OnLedger.__class_getitem__(method)


def _unfilled(method: type) -> Any:
    return object.__new__(on_ledger(method))


def _directions(book: Book) -> tuple[str | None, Array]:
    if not book.written_amount or book.written_amount[1]:
        return None, np.array([book.written_amount[1] if book.written_amount else 1])
    # The type column itself may be worked out from another, so whichever tells the direction best is taken.
    votes: dict[str | None, Array] = {None: np.array([np.sign(book.amount).sum()])}
    for name, field in book.rows.fields.items():
        if isinstance(field, Codes):
            votes[name] = np.bincount(book.rows.columns[name], np.sign(book.amount), field.size)
    marker = max(votes, key=lambda name: (name in book.kinds[:1], np.abs(votes[name]).sum(), -len(votes[name])))
    return marker, np.where(votes[marker] > 0, 1, -1)


def _table(book: Book, day: Array, direction: Array, rng: np.random.Generator) -> Table:
    rows, units, dates = book.rows, book.account, dates_in(book)
    gap, later = np.diff(day, prepend=0).astype(float), np.diff(units, prepend=-1) == 0
    gap[~later] = rng.choice(gap[later], (~later).sum()) if later.any() else 0
    written = book.amount * direction / 10**book.decimals
    amount = book.written_amount[0] if book.written_amount else AMOUNT
    numbers = {GAP: (gap, Grid()), amount: (written, grid_of(written, units, book.decimals))}
    numbers |= {name: (rows.columns[name] - day * SECONDS_A_DAY, book.within_a_day(name)) for name in dates}
    return replace(
        rows,
        columns=rows.columns | {name: within_public_bounds(of, units, grid) for name, (of, grid) in numbers.items()},
        fields=rows.fields | {name: grid for name, (_, grid) in numbers.items()},
        listed=rows.listed - {*dates},
    )


def _days(gap: Array, account: Array, accounts: Accounts, window: Window) -> Array:
    """From the window's start. An account's gaps are stretched or squeezed to fill the time that it is open."""
    first = account.searchsorted(account)
    lived = np.cumsum(gap) - np.cumsum(gap)[first]
    span, total = accounts.closed - accounts.opened, lived[np.cumsum(accounts.free_rows + 1) - 1]
    # The first row has no gap before it, so part of its own stands for the quiet time after an open account's last.
    quiet = gap[np.unique(first)] * (accounts.closed == window.end - window.start) / 2
    stretch = np.where((total <= span) & (total + quiet >= FITTING * span), 1, span / (total + quiet).clip(1))
    return accounts.opened[account] + np.rint(lived * stretch[account]).astype(np.int64)
