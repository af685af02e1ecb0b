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
from counterfoil.generators.ledger.events import Events
from counterfoil.generators.ledger.history import History
from counterfoil.generators.ledger.profile import Accounts, Profiles, open_spans
from counterfoil.generators.ledger.replay import Replay
from counterfoil.generators.ledger.schedule import Schedule
from counterfoil.generators.ledger.setting import Setting
from counterfoil.generators.ledger.simulation import Simulation
from counterfoil.generators.ledger.standing import Dues, Standing
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.book import Book, Drawn, Window, balances
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Field, Grid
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
        account, deadline = book.account, settings.deadline
        dates, seconds = np.divmod(book.rows.columns[book.time], SECONDS_A_DAY)
        dates = dates.astype(np.int64)
        window = Window(int(dates.min()), int(dates.max()))
        label = book.rows.columns[book.label] if book.label else np.zeros(len(account), np.int64)
        with track("Finding recurring payments"):
            catalog, entry = Catalog.fit(book)
            found = real.series_in(book, dates, entry, catalog, window)
        free, day = found.of_row < 0, dates - window.start
        opened, closed, opens = open_spans(account, dates, free, window)
        later = free & (np.diff(account, prepend=-1) == 0)
        calendar = Calendar.fit(window, account[later], dates[later], opened, closed, dated=book.originals is None)
        days = calendar.over(window)

        # A twin's account is hundreds of draws away from any real one, so training can be more eager.
        eagerness = float(np.clip(2 * np.log10(len(opened) / CAUTIOUS_UP_TO), 0, 2))
        spans = opened - window.start, closed - window.start, opens
        profiles, accounts = Profiles.fit(
            book, days, spans, day, entry, found.of_row < 0, catalog, eagerness, rng, part_of(deadline, 0.1)
        )
        standing, setting = (
            Standing.of(found, account, entry, accounts, days),
            Setting.of(book, day, catalog.group[entry], free, label),
        )
        history, offsets = real.history_of(
            book, day, entry, label, found, standing, accounts, days, setting.lateness[catalog.group]
        )
        by_account, schedule = folds_of(np.arange(len(accounts)), rng), None
        if len(standing.entry):
            training = Training(by_account, part_of(deadline, 0.15), eagerness)
            schedule = Schedule.fit(
                standing, offsets, accounts, days, catalog, book.originals is not None, training, rng
            )

        folds = by_account[history.account]
        if book.originals is not None:  # copies of one free row must be held out together, or it is learned by heart
            folds = np.where(history.cadence > 0, folds, folds_of(book.originals, rng)[history.row])
        training = Training(folds, part_of(deadline, 0.7), eagerness)
        events = Events.fit(
            history, Replay(history, accounts, days, catalog, setting), days, catalog, book.decimals, training, rng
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

        happened = np.flatnonzero(history.happens)
        history, training, grid = history.take(happened), training.take(happened), book.rows.fields[book.time]
        assert isinstance(grid, Grid)
        if seconds.any():
            clock_grid = Grid(decimals=grid.decimals, step=int(np.gcd(grid.step, SECONDS_A_DAY * 10**grid.decimals)))
            model.clock = Clock.fit(
                seconds[history.row],
                history,
                setting.ordinary_label,
                catalog,
                days,
                clock_grid,
                replace(training, deadline=part_of(deadline, 0.5)),
            )
        model._fit_details(book, history, accounts, days, replace(training, deadline=deadline), rng)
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
            given = {name: values for name, (values, _) in self._context(history, time, drawn, days).items()}
            rows = self.details.draw_given(given | rows, _links(history), rng) | rows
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

    def _fit_details(
        self, book: Book, history: History, accounts: Accounts, days: Days, training: Training, rng: np.random.Generator
    ) -> None:
        """Every other column is drawn last, given the rest."""
        rows = book.rows.take(history.row)
        placed = [name for name in rows.columns if name in (self.time, self.label, *self.catalog.columns)]
        if len(placed) == len(rows.columns):
            return
        context = self._context(history, rows.columns[self.time], accounts, days)
        table = replace(
            rows,
            columns=rows.columns | {name: values for name, (values, _) in context.items()},
            fields=rows.fields | {name: field for name, (_, field) in context.items()},
        )
        self.details = Chain.learn(
            table,
            rng,
            training.deadline,
            given=[*context, *placed],
            links=_links(history),
            eagerness=dict.fromkeys(rows.columns, min(training.eagerness, 1)),
            description="Learning other columns",
        )

    def _context(self, history: History, time: Array, accounts: Accounts, days: Days) -> dict[str, tuple[Array, Field]]:
        name, sign = self.written_amount or ("\0size", 0)
        amount = (history.amount * sign if sign else np.abs(history.amount)) / 10**self.decimals
        earlier = _links(history)[0]
        traits = {"group": self.catalog.traits[GROUP], "party": self.catalog.traits[IDENTITY]}
        codes = {key: values[history.entry] for key, values in traits.items()} | {"cadence": history.cadence}
        codes |= {f"profile {place}": values[history.account] for place, values in enumerate(accounts.features)}
        return {f"\0{key}": (values.astype(np.int64), Codes(size=256)) for key, values in codes.items()} | {
            name: (amount, Grid(decimals=self.decimals)),
            "\0day": (time - time % SECONDS_A_DAY, Grid(step=SECONDS_A_DAY, calendar=True)),
            "\0gap": (np.where(earlier >= 0, history.day - history.day[earlier], np.nan), Grid()),
        }


def _links(history: History) -> list[Array]:
    return [previous_in(history.stream), previous_in(history.account)]
