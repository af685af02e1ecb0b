"""What the paper's three ledger methods leave to shared code: the accounts, the further columns and the openings."""

from dataclasses import dataclass, replace

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.generators.jobs import part_of
from counterfoil.generators.ledger.calendar import Calendar
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog, codes_of
from counterfoil.generators.ledger.clock import previous_in
from counterfoil.generators.ledger.details import Context, context_of, fit_details, with_details
from counterfoil.generators.ledger.population import fit_population
from counterfoil.generators.ledger.profile import Accounts, Profiles
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.book import Book, Drawn, Window
from counterfoil.prepare.table import SECONDS_A_DAY, Grid
from counterfoil.store.record import Record

MOST_SHIFTED_DAYS = 4
EAGERNESS = 1  # of the profiles' training
TIME_SHARE = 0.25  # of what is left before the deadline, for each of the two parts


@dataclass(frozen=True)
class Transactions:
    """Rows by account and in time order, real or drawn."""

    account: Array
    time: Array
    entry: Array  # in the catalog
    amount: Array
    columns: dict[str, Array]  # others that the method draws itself

    @classmethod
    def of(cls, book: Book, entry: Array, names: list[str]) -> "Transactions":
        columns = book.rows.columns
        return cls(book.account, columns[book.time], entry, book.amount, {name: columns[name] for name in names})

    @property
    def day(self) -> Array:
        return (self.time // SECONDS_A_DAY).astype(np.int64)

    def take(self, rows: Array) -> "Transactions":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return Transactions(self.account[rows], self.time[rows], self.entry[rows], self.amount[rows], columns)


class Outline(Record):
    time: str
    written_amount: tuple[str, int] | None
    decimals: int
    catalog: Catalog
    calendar: Calendar
    profiles: Profiles
    details: Chain | None = None

    @classmethod
    def fit(
        cls, book: Book, catalog: Catalog, real: Transactions, free: Array, rng: np.random.Generator, deadline: float
    ) -> tuple["Outline", Accounts]:
        """An account's pace counts its `free` rows."""
        calendar, profiles, accounts = fit_population(
            book, catalog, real.entry, free, EAGERNESS, rng, part_of(deadline, TIME_SHARE)
        )
        self = cls(
            time=book.time,
            written_amount=book.written_amount,
            decimals=book.decimals,
            catalog=catalog,
            calendar=calendar,
            profiles=profiles,
        )
        if book.rows.columns.keys() - (placed := list(self._placed(real))):  # the context is not cheap
            context = self._context(real, accounts)
            self.details = fit_details(book.rows, context, placed, _links(real), rng, part_of(deadline, TIME_SHARE))
        return self, accounts

    def accounts(self, count: int, window: Window, rng: np.random.Generator) -> Accounts:
        learned = self.calendar.over(Window(self.calendar.start, self.calendar.end))
        return self.profiles.draw(count, learned, self.calendar.over(window), rng)

    def complete(self, made: Transactions, accounts: Accounts, rng: np.random.Generator) -> Drawn:
        """An account that starts empty leaves out payments that it cannot cover. Any other starts with enough."""
        floor = np.where(accounts.opening == 0, accounts.floor, -np.inf)
        made = made.take(_covered(made.account, made.amount.astype(np.float64), floor))
        rows, amount = self._placed(made), made.amount.astype(np.int64)
        if self.details:
            rows = with_details(self.details, rows, self._context(made, accounts), _links(made), rng)
        return Drawn(rows, accounts.columns, made.account, amount, accounts.opening_for(made.account, amount, rng))

    def _placed(self, rows: Transactions) -> dict[str, Array]:
        of_entries = {name: values[rows.entry] for name, values in self.catalog.columns.items()}
        return {self.time: rows.time} | of_entries | rows.columns

    def _context(self, rows: Transactions, accounts: Accounts) -> Context:
        traits = [*self.catalog.traits[[GROUP, IDENTITY]][:, rows.entry], *accounts.features[:, rows.account]]
        codes = {f"trait {place}": values for place, values in enumerate(traits)}
        return context_of(codes, rows.amount, rows.time, self.written_amount, self.decimals)


def with_moved_days(book: Book, rng: np.random.Generator) -> Book:
    """Each copy of too few accounts moves by some days, so that no real payday is learned."""
    if book.originals is None:
        return book
    count = len(book.accounts)
    days = rng.choice([-1, 1], count) * rng.integers(1, MOST_SHIFTED_DAYS + 1, count)
    moved = {name: book.rows.columns[name] + days[book.account] * SECONDS_A_DAY for name in dates_in(book)}
    return replace(book, rows=replace(book.rows, columns=book.rows.columns | moved))


def dates_in(book: Book) -> list[str]:
    return [name for name, field in book.rows.fields.items() if isinstance(field, Grid) and field.calendar]


def clock_of(book: Book) -> NumberBins | None:
    """Bins of the time of day, if the rows have one."""
    seconds = book.rows.columns[book.time] % SECONDS_A_DAY
    return NumberBins.fit(seconds, book.account, book.within_a_day(book.time)) if seconds.any() else None


def seconds_in(clock: NumberBins, hour: Array, rng: np.random.Generator) -> Array:
    return clock.grid.values(np.floor(rng.uniform(clock.low[hour], clock.high[hour] + 1)))


@njit(cache=True, nogil=True)
def _covered(account: Array, amount: Array, floor: Array) -> Array:
    """A first row always stays, and the opening balance makes up for it."""
    kept, balance = np.ones(len(account), np.bool_), 0.0
    for row in range(len(account)):
        if row == 0 or account[row] != account[row - 1]:
            balance = max(amount[row], floor[account[row]])
        elif balance + amount[row] >= floor[account[row]]:
            balance += amount[row]
        else:
            kept[row] = False
    return kept


def _links(rows: Transactions) -> list[Array]:
    streams = codes_of([rows.account, rows.entry])[0] if len(rows.account) else rows.account
    return [previous_in(streams), previous_in(rows.account)]
