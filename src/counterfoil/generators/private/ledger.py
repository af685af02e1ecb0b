"""The private twin of a ledger: draw accounts, then their series and occasional payments, then add up the balances."""

from collections.abc import Iterator
from itertools import count, product
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import window_for
from counterfoil.generators.contract import Blocks
from counterfoil.generators.private import schedule
from counterfoil.generators.private.base import PrivateTwin
from counterfoil.generators.private.codecs import Bins, Categories
from counterfoil.generators.private.columns import Part, clock_of, restored, wanted_values
from counterfoil.generators.request import Request
from counterfoil.prepare.book import Window, balances
from counterfoil.progress import track
from counterfoil.store.record import Record

# The model's own columns. No file's column starts with a null character.
SORT, SIZE, ZEROS, MONTHDAY, WEEKDAY, HABIT = "\0sort", "\0size", "\0zeros", "\0monthday", "\0weekday", "\0habit"
LEVEL, RATE, LATE, EARLY, OPENING, OVERDRAWN = "\0level", "\0rate", "\0late", "\0early", "\0opening", "\0overdrawn"
USUAL, OWNER, STEP = "\0usual balance", "\0owner", "\0step"
LARGEST = 10**14  # minor units
DAYS_A_MONTH, RATE_DAYS = 30, 365

BLOCK_ROWS, FEWEST_IN_BLOCK, MOST_IN_BLOCK = 100_000, 64, 30_000
MOST_ROWS_PER_MATCH = 300_000


def series_of(sort: int) -> str:
    """The column that counts an account's series of one sort."""
    return f"\0series of {sort}"


class Sort(Record):
    side: str  # the column that the amount is written in
    negative: bool
    inward: bool  # it raises the balance
    recurs: bool
    kinds: dict[str, str | None]


def kinds_of(sorts: list[Sort]) -> dict[str, Categories]:
    return {name: Categories(values=list(dict.fromkeys(sort.kinds[name] for sort in sorts))) for name in sorts[0].kinds}


class PrivateLedger(PrivateTwin):
    shape: Literal["private ledger"] = "private ledger"
    count: int
    start: int
    end: int
    decimals: int
    sorts: list[Sort]
    constant: list[str]
    items: Part
    accounts: Part

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        if request.first:
            raise CounterfoilError("--first does not go with a model under --epsilon.")
        codecs = kinds_of(self.sorts) | self.items.codecs | self.accounts.codecs
        wanted = {
            name: wanted_values(self.source[name], codecs.get(name), values, self.zones.get(name))
            for name, values in request.check_for(self.source).items()
        }
        window, blocks = window_for(*request.days, Window(self.start, self.end)), Blocks.of(request.seed)
        rows_each = max(self.rows / self.count * (window.end - window.start + 1) / (self.end - self.start + 1), 1)
        size = int(np.clip(BLOCK_ROWS / rows_each, FEWEST_IN_BLOCK, MOST_IN_BLOCK))
        missing, tried, accounts, rows = int(request.num_rows or request.num_accounts or self.count), 0, 0, 0
        with track("Drawing accounts", missing) as advance:
            for block in count():
                if tried * rows_each > MOST_ROWS_PER_MATCH * (accounts + 1):
                    raise CounterfoilError(
                        f"Only {accounts:,} of {tried:,} accounts drawn meet the conditions. Ask for commoner ones."
                    )
                asked = size if wanted else min(size, int(missing / (rows_each if request.num_rows else 1)) + 16)
                drawn, tried = self._block(asked, window, wanted, blocks.rng(block)), tried + asked
                drawn = drawn.head(missing) if request.num_rows else drawn.filter(pl.col(OWNER) < missing)
                if len(drawn):
                    yield self._restore(drawn, accounts, rows)
                    accounts, rows = accounts + (new := drawn[OWNER][-1] + 1), rows + len(drawn)
                    advance(made := len(drawn) if request.num_rows else new)
                    if not (missing := missing - made):
                        return

    @property
    def _coin(self) -> int:
        """The minor units that all amounts are multiples of."""
        zeros = self.items.codecs[ZEROS]
        assert isinstance(zeros, Bins)
        return int(10 ** zeros.lows[0])

    def _block(self, size: int, window: Window, wanted: dict[str, pl.Series], rng: np.random.Generator) -> pl.DataFrame:
        """Decoded rows of the accounts that have any and meet the conditions, with the owners numbered from 0."""
        cells = self.accounts.draw(size, {}, rng)
        accounts = pl.DataFrame(self.accounts.decode(cells, rng))
        rows = self._with_balances(self._payments(accounts, cells[LEVEL], window, rng), accounts, rng)
        of_accounts = [name for name in accounts.columns if name.removeprefix(clock_of("")) in self.constant]
        rows = rows.with_columns(accounts[name].gather(rows[OWNER]) for name in of_accounts)
        if meets := [pl.col(name).is_in(own.implode(), nulls_equal=True) for name, own in wanted.items()]:
            rows = rows.filter(pl.all_horizontal(meets).any().over(OWNER))
        return rows.with_columns(pl.col(OWNER).rle_id().cast(pl.Int64))

    def _payments(self, accounts: pl.DataFrame, level: Array, window: Window, rng: np.random.Generator) -> pl.DataFrame:
        first, last = schedule.lives(_whole(accounts[LATE]), _whole(accounts[EARLY]), window, DAYS_A_MONTH)
        owner, cells = self._items(accounts, level, last - first + 1, rng)
        items, sort = pl.DataFrame(self.items.decode(cells, rng)), cells[SORT]
        habit = np.maximum(_whole(items[HABIT]), 1) * np.array([own.recurs for own in self.sorts])[sort]
        item, day = schedule.dates(
            habit, _whole(items[MONTHDAY]), _whole(items[WEEKDAY]), first[owner], last[owner], rng
        )
        kinds = pl.DataFrame([own.kinds for own in self.sorts], dict.fromkeys(self.sorts[0].kinds, pl.String))
        items = items.with_columns(*(own.gather(sort) for own in kinds), **{SORT: sort, OWNER: owner, HABIT: habit})
        time = str(self.source.roles.time)
        rows = self._with_sizes(items[item], cells[SIZE][item], rng).with_columns(pl.Series(time, day, pl.Float64))
        return rows.sort([name for name in (OWNER, time, clock_of(time)) if name in rows], maintain_order=True)

    def _items(
        self, accounts: pl.DataFrame, level: Array, days: Array, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """The owner and the cells of each item."""
        habits = self.items.codecs[HABIT]
        assert isinstance(habits, Bins)
        occasional = [place for place, sort in enumerate(self.sorts) if not sort.recurs]
        rate = _whole(accounts[RATE]) * bool(occasional)
        wishes = [(rng.poisson(rate * days / RATE_DAYS), {SORT: occasional or [0]})]
        regular = {HABIT: cells} if (cells := np.flatnonzero(habits.lows).tolist()) else {}
        for place in (place for place, sort in enumerate(self.sorts) if sort.recurs):
            wishes.append((_whole(accounts[series_of(place)]), {SORT: [place], **regular}))
        owners, parts = [], []
        for (counts, allowed), own in product(wishes, np.unique(level)):
            owners.append(np.repeat(np.arange(len(level)), counts * (level == own)))
            parts.append(self.items.draw(len(owners[-1]), allowed | {LEVEL: [own]}, rng))
        return np.concatenate(owners), {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _with_sizes(self, rows: pl.DataFrame, cells: Array, rng: np.random.Generator) -> pl.DataFrame:
        """Draw again the sizes of a series that varies, and round all as far as that keeps them near their bins."""
        bins, habit = self.items.codecs[SIZE], rows[HABIT].to_numpy()
        assert isinstance(bins, Bins)
        exact = np.where((habit > 0) & (habit % 2 == 0), _whole(bins.decode(cells, rng)), _whole(rows[SIZE]))
        widths = np.array([*np.subtract(bins.highs, bins.lows), 1])[cells]
        zeros = np.minimum(_whole(rows[ZEROS]), np.log10(np.minimum(widths, exact.clip(1))).astype(int))
        # One of a debit and a credit column may have fewer decimals than the other.
        fewest = np.array([self.decimals - (self.source[sort.side].decimals or 0) for sort in self.sorts]).clip(0)
        step = np.maximum(10 ** np.maximum(zeros, fewest[rows[SORT].to_numpy()]), self._coin)
        return rows.with_columns(**{SIZE: (exact + step // 2) // step * step, STEP: step * (habit == 0)})

    def _with_balances(self, rows: pl.DataFrame, accounts: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        if not (name := self.source.roles.balance):
            return rows
        owner, sign = rows[OWNER].to_numpy(), np.array([1 if sort.inward else -1 for sort in self.sorts])
        drawn = rows[SIZE].to_numpy() * sign[rows[SORT].to_numpy()]
        opening, usual, overdrawn = (_whole(accounts[column]) for column in (OPENING, USUAL, OVERDRAWN))
        opening -= opening % self._coin
        step, luck = _whole(rows[STEP]), rng.random(len(rows))
        amount, opening = schedule.within_means(owner, drawn, step, opening, usual, overdrawn, luck)
        balance = (pl.Series(name, balances(owner, amount, opening)) / 10**self.decimals).round(self.decimals)
        return rows.with_columns(balance, pl.Series(SIZE, np.abs(amount))).filter((amount != 0) | (drawn == 0))

    def _restore(self, rows: pl.DataFrame, accounts: int, earlier_rows: int) -> pl.DataFrame:
        decoded, sort, roles = rows.to_dict(), rows[SORT].to_numpy(), self.source.roles
        amount = rows[SIZE] * np.array([-1 if own.negative else 1 for own in self.sorts])[sort] / 10**self.decimals
        for side in filter(None, (roles.amount, roles.debit, roles.credit)):
            decoded[side] = amount.set(pl.Series([own.side != side for own in self.sorts]).gather(sort), None)
        of_account, of_row = accounts + rows[OWNER].to_numpy(), earlier_rows + np.arange(len(rows))
        serials = dict.fromkeys([roles.account, *self.constant], of_account)
        columns = self.source.columns
        return pl.DataFrame(
            [restored(c, decoded, serials.get(c.name, of_row), self.zones.get(c.name)) for c in columns]
        )


def _whole(values: pl.Series) -> Array:
    return values.fill_null(0).to_numpy().clip(-LARGEST, LARGEST).astype(np.int64)
