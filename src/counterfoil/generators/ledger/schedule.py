"""Recurring series as objects: month by month some end and others begin, each with a party, a cadence and a day."""

from dataclasses import dataclass, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.generators.ledger.cadence import (
    CADENCES,
    EXACT,
    MONTH,
    MOST_OFFSET,
    RULES,
    due_days,
    month_position,
    month_starts,
)
from counterfoil.generators.ledger.calendar import Days, weekday
from counterfoil.generators.ledger.catalog import GROUP, IDENTITY, Catalog, Picker
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.recurrence import Series
from counterfoil.prepare.table import Codes, Table
from counterfoil.store.record import Record, Stored
from counterfoil.trees.boosting import Training
from counterfoil.trees.conditional import Conditional, Given

NEVER = 10**6
TRIES = 3
MOST_WATCHED = 16
MOST_IN_A_MONTH = 200
SETTLED_AGE = 9  # months; older accounts are alike, so that nothing drifts past the training period
TERMS = {"cadence": len(CADENCES), "rule": RULES, "day": MONTH, "weekday": 7}


@dataclass(frozen=True)
class Standing:
    """Series, by account. They begin and end in months counted from the account's opening."""

    account: Array
    entry: Array
    cadence: Array
    rule: Array
    position: Array  # of the first due date
    begins: Array
    ends: Array


@dataclass(frozen=True)
class Dues:
    """The days on which series fall due."""

    series: Array
    step: Array
    day: Array


class _Months:
    """What is known of some accounts' series at one point of one month."""

    def __init__(self, accounts: Accounts, days: Days, groups: Array) -> None:
        self.accounts, self.groups, self.rank = accounts, groups, np.zeros(256, np.int64)
        self.rank[groups] = np.arange(len(groups))
        self.first = month_position(accounts.opened + days.start)
        self.length = month_position(accounts.closed + days.start) - self.first
        self.count = self.length // MONTH + 1
        self.active, self.ever = np.zeros((2, len(groups), len(accounts)), np.int64)
        self.begun = np.zeros(len(accounts), np.int64)  # within this month
        self.last_ended = np.zeros((2, len(accounts)), np.int64) - NEVER  # month and group

    def begin(self, account: Array, rank: int) -> None:
        for counts in (self.active[rank], self.ever[rank], self.begun):
            counts[account] += 1

    def end(self, account: Array, group: Array, month: int) -> None:
        np.subtract.at(self.active, (self.rank[group], account), 1)
        self.last_ended[0, account], self.last_ended[1, account] = month, group

    def features(self, account: Array, month: int) -> Array:
        active = self.active[:, account]
        own = [
            np.full(len(account), min(month, SETTLED_AGE)),
            (self.first[account] // MONTH + month) % 12,
            self.first[account] % MONTH,
            np.minimum(self.length[account] - MONTH * month, 3 * MONTH),
            np.minimum(month - self.last_ended[0, account], 4),
            self.last_ended[1, account] + 1,
            self.begun[account],
            active.sum(axis=0),
        ]
        return np.vstack(
            [np.clip([*own, *active[:MOST_WATCHED]], 0, 255).astype(np.uint8), self.accounts.features[:, account]]
        )

    def beginning(self, account: Array, month: int, rank: int) -> Array:
        """Features of "does another series of this group begin?". The first is a summary for a table of rates."""
        active = self.active[rank, account]
        situation = np.where(active, 3 + np.minimum(active, 3), (month > 0) + (month > 2) + (month > 6))
        own = [7 * min(rank, 35) + situation, np.full(len(account), rank), active, self.ever[rank, account]]
        return np.vstack([np.clip(own, 0, 255).astype(np.uint8), self.features(account, month)])

    def ending(self, account: Array, month: int, traits: Array, cadence: Array, begins: Array) -> Array:
        age = np.minimum(month - begins, 2 * SETTLED_AGE)
        return np.vstack([traits, np.array([cadence, age], np.uint8), self.features(account, month)])


class Schedule(Record):
    groups: Stored  # those that have series, the commonest first
    begins: Conditional
    ends: Conditional
    picker: Picker
    terms: Chain
    offset: Conditional

    @classmethod
    def fit(
        cls,
        standing: Standing,
        offsets: tuple[Array, Array, Array],
        accounts: Accounts,
        days: Days,
        catalog: Catalog,
        shift_days: bool,
        training: Training,
        rng: np.random.Generator,
    ) -> "Schedule":
        """`offsets` has the series, due day and lateness of every payment. `training` is by account."""
        group = catalog.group[standing.entry]
        months = _Months(accounts, days, np.argsort(-np.bincount(group), kind="stable")[: len(np.unique(group))])
        asked, ended, at_start = [], [], np.zeros((len(months.beginning(group[:0], 0, 0)), len(group)), np.uint8)
        for month in range(months.count[accounts.recurs].max()):
            months.begun[:] = 0
            alive = np.flatnonzero(
                (standing.begins < month) & (month <= standing.ends) & (month < months.count[standing.account])
            )
            owner, ends = standing.account[alive], standing.ends[alive] == month
            traits = catalog.traits[:, standing.entry[alive]]
            ended.append(
                (ends, owner, months.ending(owner, month, traits, standing.cadence[alive], standing.begins[alive]))
            )
            months.end(owner[ends], group[alive[ends]], month)
            for rank, kind in enumerate(months.groups):
                waiting = np.flatnonzero(accounts.recurs & (month < months.count))
                new = np.flatnonzero((standing.begins == month) & (group == kind))
                while len(waiting):
                    owners, first = np.unique(standing.account[new], return_index=True)
                    features, outcome = months.beginning(waiting, month, rank), np.isin(waiting, owners)
                    at_start[:, new[first]] = features[:, outcome]
                    asked.append((outcome, waiting, features))
                    months.begin(owners, rank)
                    waiting, new = owners, np.delete(new, first)

        outcome, owner, features = (np.concatenate(part, axis=-1) for part in zip(*asked, strict=True))
        begins = Conditional.fit(outcome, Given(features), replace(training.take(owner), contexts=[0]))
        outcome, owner, features = (np.concatenate(part, axis=-1) for part in zip(*ended, strict=True))
        ends = Conditional.fit(outcome, Given(features), replace(training.take(owner), contexts=[GROUP, IDENTITY]))
        picker = Picker.fit(catalog, standing.entry, standing.account, at_start, training.take(standing.account))
        series, due, lateness = offsets
        given = _at_due_date(standing, series, due + days.start, catalog)
        offset = Conditional.fit(
            lateness + MOST_OFFSET, given, replace(training.take(standing.account[series]), contexts=[0])
        )
        terms = _fit_terms(standing, at_start, catalog, shift_days, training, rng)
        return cls(groups=months.groups, begins=begins, ends=ends, picker=picker, terms=terms, offset=offset)

    def draw(self, accounts: Accounts, days: Days, catalog: Catalog, rng: np.random.Generator) -> tuple[Standing, Dues]:
        months, empty = _Months(accounts, days, self.groups), np.zeros(0, np.int64)
        columns = dict.fromkeys(("account", "entry", "begins", "ends", *TERMS), empty)
        for month in range(months.count[accounts.recurs].max(initial=0)):
            months.begun[:] = 0
            alive = np.flatnonzero((columns["ends"] == NEVER) & (month < months.count[columns["account"]]))
            owner, entry = columns["account"][alive], columns["entry"][alive]
            features = months.ending(
                owner, month, catalog.traits[:, entry], columns["cadence"][alive], columns["begins"][alive]
            )
            ends = self.ends.draw(Given(features), rng) == 1
            columns["ends"][alive[ends]] = month
            months.end(owner[ends], catalog.group[entry[ends]], month)
            begun = []
            for rank, kind in enumerate(self.groups):
                waiting = np.flatnonzero(accounts.recurs & (month < months.count))
                for _ in range(MOST_IN_A_MONTH):
                    features = months.beginning(waiting, month, rank)
                    if not (begins := self.begins.draw(Given(features), rng) == 1).any():
                        break
                    months.begin(waiting := waiting[begins], rank)
                    begun.append((waiting, np.full(len(waiting), kind), features[:, begins]))
            if begun:
                owner, group, features = (np.concatenate(part, axis=-1) for part in zip(*begun, strict=True))
                entry = self.picker.draw(group, features, rng)
                new = self._draw_terms(
                    entry, features, months.first[owner], months.length[owner] - MONTH * month, catalog, rng
                )
                new |= {
                    "account": owner,
                    "entry": entry,
                    "begins": np.full(len(entry), month),
                    "ends": np.full(len(entry), NEVER),
                }
                columns = {name: np.concatenate([values, new[name]]) for name, values in columns.items()}

        starts, cadence = month_starts(days.start + days.last), columns["cadence"]
        month_begins = months.first[columns["account"]] + MONTH * columns["begins"]
        position = month_begins + (columns["day"] - month_begins) % MONTH
        about = due_days(starts, np.zeros_like(cadence), np.full_like(cadence, EXACT), position)
        position = np.where(CADENCES[cadence, 0], position, about + (columns["weekday"] - weekday(about)) % 7)
        standing = Standing(
            columns["account"], columns["entry"], cadence, columns["rule"], position, columns["begins"], columns["ends"]
        )
        dues = dues_of(standing, accounts, days)
        day = (
            dues.day
            + self.offset.draw(_at_due_date(standing, dues.series, dues.day + days.start, catalog), rng)
            - MOST_OFFSET
        )
        owner = standing.account[dues.series]
        within = (day >= accounts.opened[owner]) & (day <= accounts.closed[owner])
        return standing, Dues(dues.series[within], dues.step[within], day[within])

    def _draw_terms(
        self, entry: Array, features: Array, first: Array, room: Array, catalog: Catalog, rng: np.random.Generator
    ) -> dict[str, Array]:
        """A series that begins in an account's last, short month must fall due within the `room` that is left."""
        terms = self.terms.draw_given(_known_of(entry, features, catalog), (), rng)
        for _ in range(TRIES):
            if len(late := np.flatnonzero((terms["day"] - first) % MONTH > room)):
                again = self.terms.draw_given(_known_of(entry[late], features[:, late], catalog), (), rng)
                for name in TERMS:
                    terms[name][late] = again[name]
        return terms


def standing_of(found: Series, account: Array, entry: Array, accounts: Accounts, days: Days) -> Standing:
    """Found series in terms of their accounts' months."""
    owner, starts = account[found.first_row], month_starts(days.start + days.last)
    steps = np.zeros(len(owner), np.int64)
    np.maximum.at(steps, found.of_row[found.of_row >= 0], found.step_of_row[found.of_row >= 0])
    last = found.position + steps * CADENCES[found.cadence, 1]
    first_month = month_position(accounts.opened[owner] + days.start)
    final = (month_position(accounts.closed[owner] + days.start) - first_month) // MONTH
    begins, last_month = (
        ((_in_months(found.cadence, at) - first_month) // MONTH).clip(0, final) for at in (found.position, last)
    )
    following = due_days(starts, found.cadence, found.rule, last + CADENCES[found.cadence, 1])
    ends = np.where(following + MOST_OFFSET > accounts.closed[owner] + days.start, NEVER, last_month + 1)
    return Standing(owner, entry[found.first_row], found.cadence, found.rule, found.position, begins, ends)


def dues_of(standing: Standing, accounts: Accounts, days: Days, steps: Array | None = None) -> Dues:
    """The first `steps` due dates of each series; by default, those until it ends or its account closes."""
    starts, stride = month_starts(days.start + days.last), CADENCES[standing.cadence, 1]
    if steps is None:
        opened, closed = (
            month_position(day[standing.account] + days.start) for day in (accounts.opened, accounts.closed)
        )
        end = np.minimum(opened + MONTH * standing.ends, closed + MOST_OFFSET + 1)
        monthly = np.zeros_like(end)
        end = np.where(CADENCES[standing.cadence, 0], end, due_days(starts, monthly, monthly + EXACT, end))
        steps = np.maximum(-((standing.position - end) // stride), 1)
    series = np.repeat(np.arange(len(steps)), steps)
    step = np.arange(len(series)) - (np.cumsum(steps) - steps)[series]
    day = due_days(
        starts, standing.cadence[series], standing.rule[series], standing.position[series] + step * stride[series]
    )
    return Dues(series, step, day - days.start)


def _in_months(cadence: Array, position: Array) -> Array:
    monthly = CADENCES[cadence, 0] == 1
    return np.where(monthly, position, month_position(position * ~monthly))


def _at_due_date(standing: Standing, series: Array, due: Array, catalog: Catalog) -> Given:
    rule = standing.rule[series]
    return Given(
        np.vstack([np.array([7 * rule + weekday(due), rule], np.uint8), catalog.traits[:, standing.entry[series]]])
    )


def _known_of(entry: Array, features: Array, catalog: Catalog) -> dict[str, Array]:
    known = [catalog.traits[IDENTITY, entry], catalog.traits[GROUP, entry], *features[4:8]]
    return {str(place): values.astype(np.int64) for place, values in enumerate(known)}


def _fit_terms(
    standing: Standing,
    features: Array,
    catalog: Catalog,
    shift_days: bool,
    training: Training,
    rng: np.random.Generator,
) -> Chain:
    day = _in_months(standing.cadence, standing.position) % MONTH
    day_of_week = np.where(CADENCES[standing.cadence, 0], 0, weekday(standing.position))
    if shift_days:
        shift = rng.integers(1, 5, len(day))
        day = np.where(day + shift < 28, day + shift, day.clip(max=28) - shift)
        day_of_week = np.where(day_of_week < 5, (day_of_week + shift) % 5, 11 - day_of_week)
    known = _known_of(standing.entry, features, catalog)
    columns = known | dict(zip(TERMS, (standing.cadence, standing.rule, day, day_of_week), strict=True))
    table = Table(columns, {name: Codes(size=TERMS.get(name, 256)) for name in columns}, standing.account)
    return Chain.fit(
        table,
        rng,
        training.deadline,
        given=list(known),
        first=list(TERMS),
        eagerness=dict.fromkeys(TERMS, training.eagerness),
        description="Learning recurring payments",
    )
