"""A transaction as a few fields of codes, each with its words and its base rates, and the way back.

A date is how far it lies from the row before, and its day of the month, so a history can go on for any time.
A network's logits are added to the logarithms of the base rates, so it only has to learn what the history adds.
"""

from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.columns.texture import day_of_month, month_of, on_day_of_month, weekday
from counterfoil.generators.ledger.cadence import MONTH
from counterfoil.generators.ledger.calendar import Calendar, Days
from counterfoil.generators.ledger.catalog import POPULARITY, TYPICAL, Catalog, codes_of
from counterfoil.generators.ledger.clock import previous_in
from counterfoil.generators.sequence import words
from counterfoil.generators.sequence.outline import Transactions, clock_of, seconds_in
from counterfoil.generators.sequence.rates import Habits, Rounding, rates_of
from counterfoil.prepare.bins import CodeBins, NumberBins
from counterfoil.prepare.book import Book, Window
from counterfoil.prepare.numbers import grid_of
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.store.record import Record, Stored

STEP, DAY, WEEKDAY = range(3)  # the first fields
OPENS, SAME_DAY, WITHIN_A_MONTH = range(3)  # steps; each further one is a month more
ENTRY, AMOUNT, CLOCK = "\0entry", "\0amount", "\0clock"
MOST_ENTRY_BINS = 600
STUDIED_ROWS = 20_000
LEAST_WEIGHT = 1e-6


class Field(Record):
    name: str
    words: list[list[str]]  # of each value
    rates: Stored = np.zeros(0)  # (values of the parent, values)
    parent: int | None = None  # an earlier field
    ordered: bool = False


@dataclass(frozen=True)
class Rows:
    """Rows as codes. Fields that are not drawn yet are 0."""

    account: Array
    pace: Array  # see `Header`
    before: Array  # the day of the row before, or of the opening
    hour_before: Array  # that row's bin of the clock
    size_before: Array  # the account's last bin of amounts with the same entry, or -1
    codes: Array  # (rows, fields)

    def take(self, rows: Array) -> "Rows":
        return Rows(*(values[rows] for values in vars(self).values()))

    @property
    def day(self) -> Array:
        return _dates(self.before, self.codes[:, STEP], self.codes[:, DAY])


class Fields(Record):
    fields: list[Field]
    gaps: Stored = np.zeros(0)  # by pace, the weights of 0 to 31 days between rows
    pauses: Stored = np.zeros(0)  # within a day, factors on the bins of the clock by their distance from the last
    steady: Stored = np.zeros(1)  # by entry, the chance that an amount stays in its bin beyond what its rates give
    entries: CodeBins
    sizes: NumberBins
    clock: NumberBins | None
    rounding: Rounding
    habits: dict[str, Habits] = {}

    @classmethod
    def fit(cls, book: Book, real: Transactions, catalog: Catalog, pace: Array, rng: np.random.Generator) -> "Fields":
        """`pace` is each row's level of it."""
        account, size = real.account, np.abs(real.amount).astype(float)
        entries, clock = _entry_bins(catalog, real), clock_of(book)
        sizes = NumberBins.fit(size[size > 0], account[size > 0], grid_of(size, account, 0))
        fields = _fields_of(book, real, catalog, entries, sizes, clock)
        ticks, amount = (size // sizes.grid.step).astype(np.int64), sizes.index(size)
        rounding = Rounding.fit(ticks, amount, len(sizes), account, sizes.grid.step, book.decimals)
        self = cls(fields=fields, entries=entries, sizes=sizes, clock=clock, rounding=rounding)
        self._fit_rates(self.encode(real, pace), catalog.group[entries.order[entries.starts[:-1]]])
        keys = entries.index(real.entry), len(entries)
        self.habits = {
            ENTRY: Habits.fit(_stream(account, keys[0]), *keys, real.entry, entries.draw(keys[0], rng)),
            AMOUNT: Habits.fit(_stream(account, real.entry, amount), *keys, ticks, self._ticks(amount, rng)),
        }
        return self

    def _fit_rates(self, rows: Rows, kinds: Array) -> None:
        step, paces = rows.codes[:, STEP], int(rows.pace.max()) + 1
        later, soon = rows.take(step != OPENS), rows.take(step == WITHIN_A_MONTH)
        shape = paces, len(self.fields[STEP].words)
        self.fields[STEP].rates = rates_of(later.pace, later.codes[:, STEP], later.account, shape, ordered=True)
        self.gaps = rates_of(soon.pace, soon.day - soon.before, soon.account, (paces, MONTH + 1), ordered=True)
        for place, field in list(enumerate(self.fields))[WEEKDAY + 1 :]:
            key = 0 * step if field.parent is None else rows.codes[:, field.parent]
            shape = 1 if field.parent is None else len(self.fields[field.parent].words), len(field.words)
            groups = kinds if field.name == ENTRY else None
            field.rates = rates_of(key, rows.codes[:, place], rows.account, shape, ordered=field.ordered, groups=groups)
        self._fit_steady(rows.take(rows.size_before >= 0))
        if self.clock:
            self._fit_pauses(rows.take(np.flatnonzero(step == SAME_DAY)[:: len(step) // STUDIED_ROWS + 1]))

    def _fit_steady(self, again: Rows) -> None:
        entry, amount = again.codes[:, self.place_of(ENTRY)], self.place_of(AMOUNT)
        by_chance = self.fields[amount].rates[entry, again.size_before]
        stayed, could = (
            np.bincount(entry, of - by_chance, len(self.entries))
            for of in (again.codes[:, amount] == again.size_before, 1)
        )
        self.steady = (stayed / (could + 1)).clip(0).round(2)

    def _fit_pauses(self, today: Rows) -> None:
        place = self.place_of(CLOCK)
        self.pauses = np.ones(hours := len(self.fields[place].words))
        weights, pause = self._hours(today), (np.arange(hours) - today.hour_before[:, None]).clip(0)
        expected = np.bincount(pause.ravel(), (weights / weights.sum(axis=1, keepdims=True)).ravel(), hours)
        self.pauses = (np.bincount(today.codes[:, place] - today.hour_before, minlength=hours) + 1) / (expected + 1)

    def encode(self, real: Transactions, pace: Array) -> Rows:
        before, step = _steps(real)
        codes = real.columns | {
            ENTRY: self.entries.index(real.entry),
            AMOUNT: self.sizes.index(np.abs(real.amount).astype(float)),
        }
        if self.clock:
            codes[CLOCK] = self.clock.index(real.time % SECONDS_A_DAY)
        step = step.clip(max=len(self.fields[STEP].words) - 1)
        columns = [
            step,
            day_of_month(real.day),
            weekday(real.day),
            *(codes[f.name] for f in self.fields[WEEKDAY + 1 :]),
        ]
        earlier = previous_in(_stream(real.account, codes[ENTRY]))
        befores = before, np.roll(codes.get(CLOCK, 0 * step), 1), np.where(earlier < 0, -1, codes[AMOUNT][earlier])
        return Rows(real.account, pace, *befores, np.column_stack(columns))

    def place_of(self, name: str) -> int:
        return [field.name for field in self.fields].index(name)

    def days_for(self, calendar: Calendar, window: Window) -> Days:
        """The window, and as far beyond it as one step can lead."""
        return calendar.over(Window(window.start, window.end + MONTH * len(self.fields[STEP].words)))

    def weights(self, place: int, rows: Rows, days: Days) -> Array:
        """(rows, values): the base rates of a field, given the earlier ones. Impossible values have 0."""
        field, step = self.fields[place], rows.codes[:, STEP, None]
        if place == STEP:
            return (field.rates[rows.pace] + LEAST_WEIGHT) * (np.arange(len(field.words)) != OPENS)
        if place == WEEKDAY:
            return np.eye(7)[weekday(rows.day)]
        if field.name == CLOCK:
            return self._hours(rows)
        if field.name == AMOUNT:
            return self._sizes(rows)
        if place != DAY:
            return field.rates[0 * rows.pace if field.parent is None else rows.codes[:, field.parent]]
        before, choices = rows.before[:, None], np.arange(MONTH)
        dates = _dates(before, step, choices)
        soon = self.gaps[rows.pace[:, None], (dates - before).clip(max=MONTH)] + LEAST_WEIGHT
        busy = days.weight(dates - days.start, dates - days.start) + LEAST_WEIGHT
        return (day_of_month(dates) == choices) * busy * np.where(step == WITHIN_A_MONTH, soon, 1)

    def decode(
        self, rows: Rows, catalog: Catalog, first_entry: Array, first_size: int | None, rng: np.random.Generator
    ) -> Transactions:
        """Values from within the bins, but for what is settled of each account's first row."""
        codes = {field.name: rows.codes[:, place] for place, field in enumerate(self.fields) if place > WEEKDAY}
        account, index, size = rows.account, codes.pop(ENTRY), codes.pop(AMOUNT)
        opens = rows.codes[:, STEP] == OPENS
        entry, amount = self.entries.draw(index, rng), self._ticks(size, rng).clip(1) * self.sizes.grid.step
        entry[opens], amount[opens] = first_entry, first_size or amount[opens]
        entry = self.habits[ENTRY].follow(_stream(account, index), index, entry, rng)
        amount = self.habits[AMOUNT].follow(_stream(account, entry, size), index, amount, rng)
        time = rows.day * float(SECONDS_A_DAY)
        if self.clock:
            time += seconds_in(self.clock, codes.pop(CLOCK), rng)
        return Transactions(account, time[np.lexsort((time, account))], entry, catalog.sign[entry] * amount, codes)

    def _sizes(self, rows: Rows) -> Array:
        """A standing order's last amount mostly lies further back than a window reaches."""
        entry = rows.codes[:, self.place_of(ENTRY)]
        steady = (np.resize(self.steady, len(self.entries))[entry] * (rows.size_before >= 0))[:, None]
        same = np.arange(len(self.sizes)) == rows.size_before[:, None]
        return (1 - steady) * self.fields[self.place_of(AMOUNT)].rates[entry] + steady * same

    def _hours(self, rows: Rows) -> Array:
        """Time never runs backwards within a day."""
        rates = self.fields[self.place_of(CLOCK)].rates[rows.codes[:, self.place_of(ENTRY)]] + LEAST_WEIGHT
        pause = np.arange(rates.shape[1]) - rows.hour_before[:, None]
        return rates * np.where(rows.codes[:, STEP, None] == SAME_DAY, self.pauses[pause] * (pause >= 0), 1)

    def _ticks(self, index: Array, rng: np.random.Generator) -> Array:
        return self.rounding.draw(index, self.sizes.low[index], self.sizes.high[index], rng)


def _fields_of(
    book: Book, real: Transactions, catalog: Catalog, entries: CodeBins, sizes: NumberBins, clock: NumberBins | None
) -> list[Field]:
    """In the order in which they are written, and still without their rates."""
    date = [
        Field(name="\0step", words=words.of_steps(max(int(_steps(real)[1].max()), WITHIN_A_MONTH) + 1)),
        Field(name="\0day", words=words.of_days(), ordered=True),
        Field(name="\0weekday", words=words.of_weekdays()),
    ]
    label = [Field(name=name, words=words.of_codes(book, name)) for name in real.columns if name == book.rows.label]
    entry, others = len(date) + len(label), [name for name in real.columns if name != book.rows.label]
    return [
        *date,
        *label,
        Field(name=ENTRY, words=words.of_entries(book, catalog, entries), parent=entry - 1 if label else None),
        Field(name=AMOUNT, words=words.of_sizes(sizes, book.decimals), parent=entry, ordered=True),
        *([Field(name=CLOCK, words=words.of_times(clock), parent=entry, ordered=True)] if clock else []),
        *(Field(name=name, words=words.of_codes(book, name), parent=entry) for name in others),
    ]


def _dates(before: Array, step: Array, choice: Array) -> Array:
    month = month_of(before) + step - WITHIN_A_MONTH + (choice <= day_of_month(before))
    return np.where(step < WITHIN_A_MONTH, before, on_day_of_month(month, choice))


def _steps(real: Transactions) -> tuple[Array, Array]:
    """The day of the row before, and the step from it."""
    day, opens = real.day, np.diff(real.account, prepend=-1) != 0
    before = np.where(opens, day, np.roll(day, 1))
    months = month_of(day) - month_of(before) - (day_of_month(day) <= day_of_month(before))
    return before, np.where(opens, OPENS, np.where(day == before, SAME_DAY, WITHIN_A_MONTH + months))


def _stream(*columns: Array) -> Array:
    return codes_of(list(columns))[0]


def _entry_bins(catalog: Catalog, real: Transactions) -> CodeBins:
    order = np.lexsort((catalog.traits[TYPICAL], catalog.traits[POPULARITY] // 3, catalog.group))
    return CodeBins.fit(real.entry, real.account, order, catalog.group, MOST_ENTRY_BINS)
