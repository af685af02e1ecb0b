"""The hand-built model of "Generating Synthetic Client Banking Transaction Data": distributions by client and category.

Readings taken where the text leaves room:

- A category is a kind of transaction, or one of the commonest parties. Rows that come once a month, accounts' first
  rows and each class of a label have categories of their own.
- "Per client" means that a client's use of each category, and the level and spread of their amounts, are drawn from
  distributions fitted to all clients. No real client's are kept.
- The best distribution is the closest in quantiles among some location-scale families, in place of a search of SciPy.
- A reference is recombined where the real one was used by one account alone; the others are sampled.
"""

from dataclasses import dataclass, replace

import numpy as np
from pydantic import Field

from counterfoil.arrays import Array
from counterfoil.generators.classical.statistical_amounts import Amounts
from counterfoil.generators.classical.statistical_categories import FREE, MONTHLY, OPENING, Categories, monthly_rows
from counterfoil.generators.classical.statistical_dates import DateWeights
from counterfoil.generators.classical.statistical_references import recombined
from counterfoil.generators.columns.texture import day_of_month, month_of
from counterfoil.generators.ledger.cadence import MONTH
from counterfoil.generators.ledger.catalog import Catalog, codes_of
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.sequence.outline import Outline, Transactions, clock_of, seconds_in, with_moved_days
from counterfoil.generators.sequence.rates import Habits, Rounding, draw_by, rates_of
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.book import Book, Drawn, Window
from counterfoil.prepare.numbers import grid_of
from counterfoil.prepare.rarity import FEWEST, count_units, reach
from counterfoil.prepare.table import SECONDS_A_DAY, Grid
from counterfoil.progress import track
from counterfoil.store.record import Record, Stored

MOST_USES = 40  # categories whose use differs from client to client
LIFE_PARTS = 20  # in which a monthly payment's late start and early end are measured
MOST_ROUNDING = 0.06  # of a size
_USE = "\0use of category "


@dataclass(frozen=True)
class Streams:
    """For each row: a stream is one client's rows of a category, or one of their monthly payments."""

    stream: Array
    account: Array
    category: Array

    def members(self) -> list[tuple[int, Array]]:
        order = np.argsort(self.category, kind="stable")
        present, starts = np.unique(self.category[order], return_index=True)
        return list(zip(present.tolist(), np.split(order, starts[1:]), strict=False))


class Statistical(Record):
    outline: Outline
    label: str | None
    categories: Categories
    usual_use: Stored  # of each category: its share of free or first rows, or its monthly payments for one account
    lateness: list[Stored]  # the chances of a monthly payment's start after the opening, and end before the closing
    dates: list[DateWeights]
    clock: NumberBins | None
    hours: Stored
    step: int  # minor units in a tick
    wealth: float  # the logarithm of an ordinary client's usual size
    amounts: list[Amounts]
    rounding: Rounding
    habits: dict[str, Habits] = {}
    references: dict[int, str] = Field({}, exclude=True)

    @classmethod
    def fit(cls, book: Book, rng: np.random.Generator, settings: FitSettings) -> "Statistical":
        book, name = with_moved_days(book, rng), book.label
        catalog, entry = Catalog.fit(book)
        real = Transactions.of(book, entry, [name] if name else [])
        monthly, account = monthly_rows(real), real.account
        categories, item = Categories.fit(real, monthly, catalog, real.columns[name] if name else 0 * account)
        category, count = categories.bins.index(item), len(categories.bins)
        streams = Streams(codes_of([account, category, np.where(monthly, entry, 0)])[0], account, category)
        usual_use, book = _uses(book, streams, categories.role)
        outline, accounts = Outline.fit(book, catalog, real, ~monthly, rng, settings.deadline)

        window, clock = Window(outline.calendar.start, outline.calendar.end), clock_of(book)
        step = grid_of(np.abs(book.amount), account, 0).step
        ticks, logs = np.abs(book.amount) // step, np.log1p(accounts.sizes[0])
        wealth = round(float(np.nanmedian(logs)), 1) if np.isfinite(logs).any() else 0.0
        day, own_wealth, exposure = real.day, _wealth(accounts, wealth)[account], _exposure(accounts, window)
        dates, amounts, loose = [], [], np.zeros(len(account), bool)
        with track("Fitting distributions", count) as advance:
            for one, own in streams.members():
                rows = _among_others(own, real)
                dates.append(DateWeights.fit(day[rows], window, exposure[int(categories.role[one] == MONTHLY)]))
                paid = rows[ticks[rows] > 0]
                amounts.append(Amounts.fit(ticks[paid], streams.stream[paid], account[paid], own_wealth[paid]))
                loose[own] = ~np.isin(ticks[own], amounts[one].prices)
                advance(1)
        hour = clock.index(real.time % SECONDS_A_DAY) if clock else 0 * account
        self = cls(
            outline=outline,
            label=name,
            categories=categories,
            usual_use=usual_use,
            lateness=_lateness(streams, day - window.start, accounts, count),
            dates=dates,
            clock=clock,
            hours=rates_of(category, hour, account, (count, len(clock or [0])), ordered=True),
            step=step,
            wealth=wealth,
            amounts=amounts,
            rounding=Rounding.fit(ticks[loose], category[loose], count, account[loose], step, book.decimals),
        )
        self._fit_habits(streams, item, day_of_month(day), ticks, accounts, rng)
        if book.party in book.vocabularies:
            parties, groups = catalog.columns[str(book.party)], catalog.group
            self.references = recombined(book.vocabularies[str(book.party)], parties, groups, rng)
        return self

    def draw(self, accounts: int, window: Window, rng: np.random.Generator) -> Drawn:
        drawn = self.outline.accounts(accounts, window, rng)
        streams, day = self._calendar(drawn, window, rng)
        stream, category, categories = streams.stream, streams.category, self.categories
        item = self.habits["party"].follow(stream, category, categories.bins.draw(category, rng), rng)
        entry = categories.entry[item]
        size = self.habits["size"].follow(_pairs(stream, item), category, self._sizes(streams, drawn, rng), rng)
        time = day * float(SECONDS_A_DAY)
        if self.clock:
            time += seconds_in(self.clock, draw_by(self.hours, category, rng), rng)
        amount = self.outline.catalog.sign[entry] * size * self.step
        made = Transactions(
            streams.account, time, entry, amount, {self.label: categories.label[item]} if self.label else {}
        )
        opening, in_time = categories.role[category] == OPENING, np.lexsort((time, streams.account))
        made = replace(made.take(np.lexsort((time, ~opening, streams.account))), time=time[in_time])
        columns = {name: values for name, values in drawn.columns.items() if not name.startswith(_USE)}
        return self.outline.complete(made, replace(drawn, columns=columns), rng)

    def _calendar(self, accounts: Accounts, window: Window, rng: np.random.Generator) -> tuple[Streams, Array]:
        """Every row's stream and day."""
        role, counts = self.categories.role, self._counts(accounts, rng)
        pair = np.repeat(np.arange(counts.size), counts.ravel())
        account, category = np.divmod(pair, len(role))
        first, last, monthly = accounts.opened[account], accounts.closed[account], role[category] == MONTHLY
        late, early = (draw_by(rates, category, rng) * (last - first) // LIFE_PARTS for rates in self.lateness)
        last = np.where(role[category] == OPENING, first, last - early * monthly)
        first = np.minimum(first + late * monthly, last)

        # A monthly payment stands for a row in each month of its time.
        months = np.where(monthly, month_of(last + window.start) - month_of(first + window.start) + 1, 1)
        of_row = np.repeat(np.arange(len(pair)), months)
        month = month_of(first + window.start)[of_row] + np.arange(len(of_row)) - (np.cumsum(months) - months)[of_row]
        stream = np.where(monthly, counts.size + np.arange(len(pair)), pair)
        streams, first, last = Streams(stream[of_row], account[of_row], category[of_row]), first[of_row], last[of_row]
        due = self.habits["day"].follow(streams.stream, streams.category, self._days_of_month(streams, rng), rng)
        day = np.zeros(len(of_row), np.int64)
        for one, rows in streams.members():
            if role[one] == MONTHLY:
                day[rows] = self.dates[one].in_months(month[rows], due[rows])
            else:
                day[rows] = self.dates[one].between(first[rows], last[rows], window, rng)
        kept = (day >= first + window.start) & (day <= last + window.start)
        return Streams(streams.stream[kept], streams.account[kept], streams.category[kept]), day[kept]

    def _counts(self, accounts: Accounts, rng: np.random.Generator) -> Array:
        """(accounts, categories): the number of rows, or of monthly payments."""
        role, count = self.categories.role, len(accounts)
        use = np.array(
            [accounts.columns.get(f"{_USE}{one}", np.full(count, usual)) for one, usual in enumerate(self.usual_use)]
        ).T
        counts = np.floor(use * (role == MONTHLY) * accounts.recurs[:, None] + rng.random(use.shape)).astype(np.int64)
        for part, rows in ((FREE, accounts.free_rows), (OPENING, accounts.opens)):
            # Where only one of the two occurs in the data, it stands in for the other.
            among = role == part if (role == part).any() else role != MONTHLY
            if among.any():
                shares = np.cumsum((use + 1e-3 * self.usual_use + 1e-12) * among, axis=1)
                # Rounding the running total at a random offset keeps the sum, and each count close to its share.
                totals = np.floor(shares / shares[:, -1:] * rows[:, None] + rng.random((count, 1)))
                counts += np.diff(totals, axis=1, prepend=0).astype(np.int64)
        return counts

    def _days_of_month(self, streams: Streams, rng: np.random.Generator) -> Array:
        days = np.zeros(len(streams.stream), np.int64)
        for one, rows in streams.members():
            days[rows] = self.dates[one].days_of_month(len(rows), rng)
        return days

    def _sizes(self, streams: Streams, accounts: Accounts, rng: np.random.Generator) -> Array:
        ticks, wealth = np.zeros(len(streams.stream), np.int64), _wealth(accounts, self.wealth)[streams.account]
        for one, rows in streams.members():
            size, exact = (amounts := self.amounts[one]).draw(streams.stream[rows], wealth[rows], rng)
            slack = 1 + min(MOST_ROUNDING, (amounts.level.scale + amounts.scatter.scale) / 4)
            low, high = (np.rint(end).clip(amounts.low, amounts.high) for end in (size / slack, size * slack))
            ticks[rows] = np.where(exact, size, self.rounding.draw(streams.category[rows], low, high, rng))
        return ticks

    def _fit_habits(
        self, streams: Streams, item: Array, day: Array, ticks: Array, accounts: Accounts, rng: np.random.Generator
    ) -> None:
        stream, keys = streams.stream, (streams.category, len(self.dates))
        self.habits = {
            "party": Habits.fit(stream, *keys, item, self.categories.bins.draw(streams.category, rng)),
            "day": Habits.fit(stream, *keys, day, self._days_of_month(streams, rng)),
            "size": Habits.fit(_pairs(stream, item), *keys, ticks, self._sizes(streams, accounts, rng)),
        }


def _among_others(rows: Array, real: Transactions) -> Array:
    """The rows, or if a fit of them would describe a few accounts, the narrowest wider set of which it would not."""
    likenesses = iter([real.entry, np.sign(real.amount), 0 * real.entry])
    own = rows
    while count_units(real.account[rows]) < FEWEST and (likeness := next(likenesses, None)) is not None:
        rows = np.flatnonzero(np.isin(likeness, likeness[own]))
    return rows


def _pairs(stream: Array, item: Array) -> Array:
    return stream * (item.max(initial=0) + 1) + item


def _wealth(accounts: Accounts, ordinary: float) -> Array:
    return np.nan_to_num(np.log1p(accounts.sizes[0]) - ordinary)


def _uses(book: Book, streams: Streams, role: Array) -> tuple[Array, Book]:
    """Each category's usual use, and the book with every client's use of the main ones as columns of the account."""
    account, category, count = streams.account, streams.category, len(book.accounts)
    # A monthly payment counts once, and any other row by itself.
    counted = role[category] != MONTHLY
    counted[np.unique(streams.stream, return_index=True)[1]] = True
    usual = np.bincount(category, counted)
    usual[role == MONTHLY] /= max(count_units(account[role[category] == MONTHLY]), 1)
    for part in (role == FREE, role == OPENING):
        usual[part] /= max(usual[part].sum(), 1)

    varied = np.flatnonzero((reach(category, account, len(role)) >= 2 * FEWEST) & (role != OPENING))
    free_rows = np.bincount(account, role[category] == FREE, count).clip(1)
    columns, fields = dict(book.accounts.columns), dict(book.accounts.fields)
    for one in varied[np.argsort(-np.bincount(category)[varied], kind="stable")[:MOST_USES]]:
        use, free = np.bincount(account[counted & (category == one)], minlength=count), role[one] == FREE
        columns[f"{_USE}{one}"] = (use / (free_rows if free else 1)).round(4)
        fields[f"{_USE}{one}"] = Grid(decimals=4 if free else 0)
    return usual, replace(book, accounts=replace(book.accounts, columns=columns, fields=fields))


def _exposure(accounts: Accounts, window: Window) -> list[Array]:
    """For each day, the pace of the accounts that were open, and their number."""
    span, pace = window.end - window.start + 1, (accounts.free_rows + 0.1) / (accounts.closed - accounts.opened + 1)
    changes = (
        np.bincount(accounts.opened, weight, span + 1) - np.bincount(accounts.closed + 1, weight, span + 1)
        for weight in (pace, 1.0 * accounts.recurs + 1e-3)
    )
    return [np.cumsum(change)[:-1].clip(0) for change in changes]


def _lateness(streams: Streams, day: Array, accounts: Accounts, count: int) -> list[Array]:
    first = np.unique(streams.stream, return_index=True)[1]
    last = len(day) - 1 - np.unique(streams.stream[::-1], return_index=True)[1]
    account, category = streams.account[first], streams.category[first]
    opened, closed = accounts.opened[account], accounts.closed[account]
    parts = (
        np.rint(np.where(wait > MONTH, wait - MONTH / 2, 0) / (closed - opened + 1) * LIFE_PARTS).astype(np.int64)
        for wait in (day[first] - opened, closed - day[last])
    )
    return [rates_of(category, part, account, (count, LIFE_PARTS + 1), ordered=True) for part in parts]
