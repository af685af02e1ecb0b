"""A ledger as accounts with a profile, recurring series, and free events drawn around those."""

from dataclasses import replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.generators.jobs import part_of
from counterfoil.generators.ledger import real
from counterfoil.generators.ledger.calendar import Calendar, Days
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog
from counterfoil.generators.ledger.clock import Clock, previous_in
from counterfoil.generators.ledger.details import Context, context_of, fit_details, with_details
from counterfoil.generators.ledger.events import Events
from counterfoil.generators.ledger.history import History
from counterfoil.generators.ledger.population import fit_population
from counterfoil.generators.ledger.profile import Accounts, Profiles
from counterfoil.generators.ledger.replay import Replay
from counterfoil.generators.ledger.schedule import Schedule
from counterfoil.generators.ledger.setting import Setting
from counterfoil.generators.ledger.simulation import Simulation
from counterfoil.generators.ledger.standing import Dues, Standing
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.book import Book, Drawn, Window, balances
from counterfoil.prepare.table import SECONDS_A_DAY, Grid
from counterfoil.progress import track
from counterfoil.store.record import Record
from counterfoil.trees.boosting import Training, folds_of

CAUTIOUS_UP_TO = 30  # accounts


class LedgerModel(Record):
    time: str
    label: str | None
    written_amount: tuple[str, int] | None
    decimals: int
    catalog: Catalog
    calendar: Calendar
    profiles: Profiles
    schedule: Schedule | None
    setting: Setting
    events: Events
    clock: Clock | None = None
    details: Chain | None = None

    @classmethod
    def fit(cls, book: Book, rng: np.random.Generator, settings: FitSettings) -> "LedgerModel":
        account, deadline, sampled = book.account, settings.deadline, book.sampled
        dates = (book.rows.columns[book.time] // SECONDS_A_DAY).astype(np.int64)
        window = Window(int(dates.min()), int(dates.max()))
        label = book.rows.columns[book.label] if book.label else np.zeros(len(account), np.int64)
        with track("Finding recurring payments"):
            catalog, entry = Catalog.fit(book)
            found = real.series_in(book, dates, entry, catalog, window)
        free, day = found.of_row < 0, dates - window.start

        # A twin's account is hundreds of draws away from any real one, so training can be more eager.
        eagerness = float(np.clip(2 * np.log10(sampled.sum() / CAUTIOUS_UP_TO), 0, 2))
        calendar, profiles, accounts = fit_population(
            book, catalog, entry, free, eagerness, rng, part_of(deadline, 0.1)
        )
        days = calendar.over(window)
        standing = Standing.of(found, account, entry, accounts, days)
        setting = Setting.of(book, day, catalog.group[entry], free, label)
        history, offsets = real.history_of(
            book, day, entry, label, found, standing, accounts, days, setting.lateness[catalog.group]
        )
        by_account, schedule = folds_of(np.arange(len(accounts)), rng), None
        if sampled[standing.account].any():
            training, shifted = Training(by_account, part_of(deadline, 0.15), eagerness), book.originals is not None
            schedule = Schedule.fit(standing, offsets, accounts, sampled, days, catalog, shifted, training, rng)

        folds = by_account[history.account]
        if book.originals is not None:  # copies of one free row must be held out together, or it is learned by heart
            folds = np.where(history.cadence > 0, folds, folds_of(book.originals, rng)[history.row])
        training = Training(folds, part_of(deadline, 0.7), eagerness)
        habits = sum(name not in book.accounts.columns for name in profiles.featured)
        events = Events.fit(
            Replay(history, book, accounts, days, catalog, setting), habits, days, catalog, book.decimals, training, rng
        )
        model = cls(
            time=book.time,
            label=book.label,
            written_amount=book.written_amount,
            decimals=book.decimals,
            catalog=catalog,
            calendar=calendar,
            profiles=profiles,
            schedule=schedule,
            setting=setting,
            events=events,
        )
        history, training = history.take(history.happens), replace(training.take(history.happens), deadline=deadline)
        learned = sampled[history.account] | (history.label != setting.ordinary_label)
        model._fit_clock(book, history, learned, days, replace(training, deadline=part_of(deadline, 0.5)))
        model._fit_details(book, history.take(learned), accounts, training, rng)
        return model

    def draw(self, accounts: int, window: Window, rng: np.random.Generator) -> Drawn:
        days = self.calendar.over(window)
        drawn = self.profiles.draw(
            accounts, self.calendar.over(Window(self.calendar.start, self.calendar.end)), days, rng
        )
        none = np.zeros(0, np.int64)
        standing, dues = Standing(*[none] * 7), Dues(*[none] * 2)
        if self.schedule:
            standing, dues = self.schedule.draw(drawn, days, self.catalog, rng)
        history = Simulation(self.events, self.setting, self.catalog, drawn, standing, dues, days, rng).run()
        time = (history.day + days.start) * float(SECONDS_A_DAY)
        if self.clock and len(time):
            time += self.clock.draw(history, self.setting.ordinary_label, self.catalog, days, rng)
            history, time = self._in_time_order(history, time, drawn)
        rows = {self.time: time} | {name: values[history.entry] for name, values in self.catalog.columns.items()}
        if self.label:
            rows[self.label] = history.label
        if self.details:
            links = _links(history)
            rows = with_details(self.details, rows, self._context(history, time, drawn, links), links, rng)
        opening = drawn.opening_for(history.account, history.amount, rng)
        return Drawn(rows, drawn.columns, history.account, history.amount.astype(np.int64), opening)

    def _in_time_order(self, history: History, time: Array, accounts: Accounts) -> tuple[History, Array]:
        """Series draw their own times. Where the new order would take a balance past its limit, rows swap times."""
        order = np.lexsort((time, history.account))
        balance = balances(history.account, history.amount[order], accounts.opening)
        overdrawn = ((balance < accounts.floor[history.account]) & (accounts.opening <= 0)[history.account]) | (
            (balance > 0) & self.setting.never_in_credit
        )
        today = history.account * (history.day.max() + 1) + history.day
        return history.take(np.where(np.isin(today, today[overdrawn]), np.arange(len(order)), order)), time[order]

    def _fit_clock(self, book: Book, history: History, learned: Array, days: Days, training: Training) -> None:
        if (seconds := book.rows.columns[self.time][history.row] % SECONDS_A_DAY).any():
            ordinary, grid = self.setting.ordinary_label, book.within_a_day(self.time)
            self.clock = Clock.fit(seconds, history, learned, ordinary, self.catalog, days, grid, training)

    def _fit_details(
        self, book: Book, history: History, accounts: Accounts, training: Training, rng: np.random.Generator
    ) -> None:
        rows, links = book.rows.take(history.row), _links(history)
        placed = [name for name in rows.columns if name in (self.time, self.label, *self.catalog.columns)]
        context = self._context(history, rows.columns[self.time], accounts, links)
        self.details = fit_details(rows, context, placed, links, rng, training.deadline, min(training.eagerness, 1))

    def _context(self, history: History, time: Array, accounts: Accounts, links: list[Array]) -> Context:
        group, party = self.catalog.traits[[GROUP, IDENTITY]][:, history.entry]
        codes = {"group": group, "party": party, "cadence": history.cadence}
        codes |= {f"profile {place}": values[history.account] for place, values in enumerate(accounts.features)}
        gap = np.where(links[0] >= 0, history.day - history.day[links[0]], np.nan)
        return context_of(codes, history.amount, time, self.written_amount, self.decimals) | {"\0gap": (gap, Grid())}


def _links(history: History) -> list[Array]:
    return [previous_in(history.stream), previous_in(history.account)]
