"""Each account's profile, drawn before its history: when it is open, how busy it is, and its own columns."""

from dataclasses import dataclass, replace

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.chain.model import Chain
from counterfoil.generators.ledger import catalog as traits
from counterfoil.generators.ledger.cadence import MONTH
from counterfoil.generators.ledger.calendar import Days
from counterfoil.prepare.book import OPENING, Book, Window, balances
from counterfoil.prepare.numbers import grid_of
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Conditions, Field, Grid
from counterfoil.store.record import Record

OPENED, QUIET, PACE, OPENS, RECURS, SIZE, NOVELTY, BURSTS, LEVEL, DEPTH, SPEND, LOYALTY = (
    f"\0{name}"
    for name in (
        "opened",
        "quiet",
        "pace",
        "opens",
        "recurs",
        "size",
        "novelty",
        "bursts",
        "level",
        "depth",
        "spend",
        "loyalty",
    )
)
CLOSED_AFTER_GAPS = 4.0  # an account is closed if its last silence is this many times its usual one
MOST_OWN_FEATURES = 8


@dataclass(frozen=True)
class Accounts:
    """Accounts within one window of days. A free row is one that belongs to no series."""

    opened: Array
    closed: Array
    opens: Array  # whether a free row falls on the opening day and comes first
    free_rows: Array  # after that one
    recurs: Array
    opening: Array  # balance
    floor: Array  # the lowest balance allowed
    sizes: Array  # (2, accounts): of a usual free row, and of the usual balance
    spending: Array  # what the free rows are expected to take out in all
    features: Array
    columns: dict[str, Array]

    def __len__(self) -> int:
        return len(self.opened)

    def opening_for(self, account: Array, amount: Array, rng: np.random.Generator) -> Array:
        """Opening balances, raised where these rows would take an account below its floor."""
        lowest = self.opening.copy()
        np.minimum.at(lowest, account, balances(account, amount, self.opening))
        short = (self.floor - lowest).clip(0)
        cushion = rng.random(len(short)) * np.minimum(self.opening, np.where(self.floor < 0, -self.floor, np.inf)) / 2
        return np.ceil(self.opening + np.where(short > 0, short + cushion.clip(0), 0)).astype(np.int64)


def open_spans(account: Array, day: Array, free: Array, window: Window) -> tuple[Array, Array, Array]:
    """Each account's first and last open day, and whether it starts with a free row."""
    first = np.flatnonzero(np.diff(account, prepend=-1))
    last = np.append(first[1:], len(day)) - 1
    # A first row that recurs, soon after the data starts, shows an account that was open already.
    opened = np.where(~free[first] & (day[first] - window.start < MONTH), window.start, day[first])
    active_days = np.bincount(account, np.diff(day + account * 10**7, prepend=-1) != 0)
    usual_gap = (day[last] - day[first]) / np.maximum(active_days - 1, 1)
    usual_gap = np.where(
        active_days > 1, usual_gap, np.median(usual_gap[active_days > 1]) if (active_days > 1).any() else 0
    )
    still_open = window.end - day[last] <= np.maximum(CLOSED_AFTER_GAPS * usual_gap, 0)
    return opened, np.where(still_open, window.end, day[last]), free[first]


class Profiles(Record):
    chain: Chain
    featured: list[str]
    usual_pace: float
    decimals: int

    @classmethod
    def fit(
        cls,
        book: Book,
        days: Days,
        spans: tuple[Array, Array, Array],
        day: Array,
        entry: Array,
        free: Array,
        catalog: traits.Catalog,
        eagerness: float,
        rng: np.random.Generator,
        deadline: float,
    ) -> tuple["Profiles", Accounts]:
        """`spans` and `day` count from the first of `days`."""
        (opened, closed, opens), count = spans, len(book.accounts)
        account, day, entry = book.account[free], day[free], entry[free]
        rows = np.bincount(account, minlength=count)

        def mean(values: Array) -> Array:
            return np.bincount(account, values, count) / np.where(rows, rows, np.nan)

        def share_of_firsts(keys: Array) -> Array:
            return np.bincount(np.unique(keys * count + account) % count, minlength=count) / np.where(
                rows > 3, rows, np.nan
            )

        free_rows, weight = rows - opens, days.weight(opened, closed).clip(1)
        share, fine = Grid(decimals=2), Grid(decimals=3)
        habits: dict[str, tuple[Array, Field]] = {
            OPENED: ((opened + days.start) * float(SECONDS_A_DAY), Grid(step=SECONDS_A_DAY, calendar=True)),
            QUIET: (days.last - closed.astype(float), Grid()),
            PACE: (np.log(np.where(free_rows, free_rows, np.nan) / weight), fine),
            OPENS: (opens.astype(np.int64), Codes(size=2)),
            RECURS: ((np.bincount(book.account) > rows).astype(np.int64), Codes(size=2)),
            SIZE: (mean(np.log1p(np.abs(book.amount[free]))), share),
            BURSTS: (1 - share_of_firsts(day), share),
        }
        if book.party:
            habits[NOVELTY] = share_of_firsts(entry), share
            habits[LOYALTY] = mean(catalog.traits[traits.LOYALTY, entry]), share
        if book.opening is not None:
            balance, lowest = book.balance, book.opening.clip(max=0)
            np.minimum.at(lowest, book.account, balance)
            habits[LEVEL] = np.arcsinh(np.bincount(book.account, balance) / np.bincount(book.account)), share
            habits[DEPTH] = np.log(np.where(lowest, -lowest, np.nan)), share
        if (~free).any() and (book.amount[~free] > 0).any():
            habits[SPEND] = np.arcsinh(mean(-book.amount[free])), share
        if book.opening is not None:
            opening = book.opening / 10**book.decimals
            habits[OPENING] = opening, grid_of(opening, book.accounts.units, book.decimals)
        table = replace(
            book.accounts,
            columns={name: values for name, (values, _) in habits.items()} | book.accounts.columns,
            fields={name: field for name, (_, field) in habits.items()} | book.accounts.fields,
        )
        chain = Chain.learn(
            table.take(sampled := book.sampled),
            rng,
            deadline,
            first=[OPENED, QUIET, PACE],
            eagerness=dict.fromkeys(habits, eagerness),
            description="Learning accounts",
        )
        own = [
            step.plan.name
            for step in chain.steps
            if step.plan.name in book.accounts.columns and np.unique(table.columns[step.plan.name]).size > 1
        ]
        featured = [name for name in habits if name not in (OPENED, QUIET)] + own[:MOST_OWN_FEATURES]
        usual_pace = float(f"{(free_rows[sampled].sum() + 1) / weight[sampled].sum():.2g}")
        profiles = cls(chain=chain, featured=featured, usual_pace=usual_pace, decimals=book.decimals)
        return profiles, profiles._accounts(table.columns, opened, closed, free_rows)

    def draw(self, count: int, learned: Days, days: Days, rng: np.random.Generator) -> Accounts:
        """Profiles are drawn for the `learned` days, then moved to the days asked for at the same pace."""
        columns = self.chain.draw(count, Conditions(), rng)
        was_opened = (columns[OPENED] // SECONDS_A_DAY - learned.start).astype(np.int64).clip(0, learned.last)
        was_closed = np.maximum(learned.last - columns[QUIET].astype(np.int64), was_opened)
        squeeze = min(days.last / max(learned.last, 1), 1)
        opened = (was_opened * squeeze).astype(np.int64)
        if (days.start, days.last) != (learned.start, learned.last):
            opened = np.where(columns[OPENS] == 1, days.next_open(opened), opened)
        closed = np.where(columns[QUIET] > 0, np.maximum((was_closed * squeeze).astype(np.int64), opened), days.last)

        had, has = learned.weight(was_opened, was_closed).clip(1), days.weight(opened, closed).clip(1)
        rows = np.rint(np.nan_to_num(np.exp(columns[PACE])) * had).astype(np.int64).clip(~np.isnan(columns[PACE]))
        # A short history says little about the pace, so beyond it the pace leans on that of all accounts.
        later_pace = (rows + 1) / (had + 1 / self.usual_pace)
        free_rows = rng.binomial(rows, np.minimum(has / had, 1)) + rng.poisson(later_pace * np.maximum(has - had, 0))

        accounts = self._accounts(columns, opened, closed, free_rows)
        for plan in (step.plan for step in self.chain.steps):  # such as the date of opening in an accounts table
            if OPENED in (*plan.copies, plan.baseline and plan.baseline.column):
                columns[plan.name] += (opened + days.start - was_opened - learned.start) * SECONDS_A_DAY
        return accounts

    def _accounts(self, columns: dict[str, Array], opened: Array, closed: Array, free_rows: Array) -> Accounts:
        bins = {step.plan.name: step.plan.bins for step in self.chain.steps}
        features = np.array([bins[name].feature(bins[name].index(columns[name])) for name in self.featured])
        opening = np.rint(columns.get(OPENING, np.zeros(len(opened))) * 10**self.decimals)
        floor = np.minimum(-np.nan_to_num(np.exp(columns.get(DEPTH, np.inf)), posinf=np.inf), opening)
        sizes = np.array([np.expm1(columns.get(SIZE, opening * np.nan)), np.sinh(columns.get(LEVEL, opening * np.nan))])
        spending = np.nan_to_num(np.sinh(columns.get(SPEND, 0.0))) * (free_rows + columns[OPENS])
        return Accounts(
            opened,
            closed,
            columns[OPENS] == 1,
            free_rows,
            columns[RECURS] == 1,
            opening,
            floor,
            sizes,
            spending,
            features,
            columns,
        )
