"""The private twin of a ledger: draw accounts, then their series and occasional payments, then add up the balances."""

from collections.abc import Iterator
from itertools import count, product
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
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
DAYS_A_MONTH, RATE_DAYS = 30, 365

BLOCK_ROWS, FEWEST_IN_BLOCK, MOST_IN_BLOCK = 100_000, 64, 30_000
MOST_ROWS_PER_MATCH = 300_000
MOST_YEARS = 200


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
        window, blocks = self._window(request), Blocks.of(request.seed)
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
                drawn = drawn.head(missing) if request.num_rows else drawn.filter(pl.col("\0owner") < missing)
                if len(drawn):
                    yield self._restore(drawn, accounts, rows)
                    accounts, rows = accounts + (new := drawn["\0owner"][-1] + 1), rows + len(drawn)
                    advance(made := len(drawn) if request.num_rows else new)
                    if not (missing := missing - made):
                        return

    def _window(self, request: Request) -> Window:
        (start, end), span = request.days, self.end - self.start
        if start is None:
            start = self.start if end is None or end >= self.start else end - span
        if end is None:
            end = self.end if start <= self.end else start + span
        if end - start > 366 * MOST_YEARS:
            raise CounterfoilError(f"--start and --end may be at most {MOST_YEARS} years apart.")
        return Window(start, end)

    def _block(self, size: int, window: Window, wanted: dict[str, pl.Series], rng: np.random.Generator) -> pl.DataFrame:
        """Decoded rows of the accounts that have any and meet the conditions, with the owners numbered from 0."""
        cells = self.accounts.draw(size, {}, rng)
        accounts = pl.DataFrame(self.accounts.decode(cells, rng))
        first, last = schedule.lives(accounts[LATE].to_numpy(), accounts[EARLY].to_numpy(), window, DAYS_A_MONTH)
        owner, cells = self._items(accounts, cells[LEVEL], last - first + 1, rng)
        items = pl.DataFrame(self.items.decode(cells, rng)).drop(LEVEL)
        habit, monthday, weekday = (
            items[name].fill_null(0).cast(int).to_numpy() for name in (HABIT, MONTHDAY, WEEKDAY)
        )
        recurs = np.array([sort.recurs for sort in self.sorts])[cells[SORT]]
        habit = np.maximum(habit, 1) * recurs
        item, day = schedule.dates(habit, monthday, weekday, first[owner], last[owner], rng)

        kinds = {
            name: pl.Series([sort.kinds[name] for sort in self.sorts], dtype=pl.String).gather(cells[SORT])
            for name in self.sorts[0].kinds
        }
        items = items.with_columns(**kinds, **{SORT: cells[SORT], "\0owner": owner, HABIT: habit})
        again = self.items.codecs[SIZE].decode(cells[SIZE][item], rng)
        varies = (habit[item] > 0) & (habit[item] % 2 == 0)
        rows = items[item].with_columns(pl.Series(str(self.source.roles.time), day, pl.Float64))
        rows = rows.with_columns(self._rounded(again.zip_with(pl.Series(varies), rows[SIZE]), rows, cells[SIZE][item]))
        order = [
            "\0owner",
            *(name for name in (self.source.roles.time, clock_of(str(self.source.roles.time))) if name in rows),
        ]
        rows = self._with_balances(rows.sort(order, maintain_order=True), accounts, rng)
        of_accounts = [name for name in accounts.columns if name.removeprefix(clock_of("")) in self.constant]
        rows = rows.with_columns(accounts[name].gather(rows["\0owner"]) for name in of_accounts)
        if wanted:
            meets = pl.all_horizontal(
                pl.col(name).is_in(own.implode(), nulls_equal=True) for name, own in wanted.items()
            )
            rows = rows.filter(meets.any().over("\0owner"))
        return rows.with_columns(pl.col("\0owner").rle_id().cast(pl.Int64))

    def _items(
        self, accounts: pl.DataFrame, level: Array, days: Array, rng: np.random.Generator
    ) -> tuple[Array, dict[str, Array]]:
        """The owner and the cells of each item."""
        habits = self.items.codecs[HABIT]
        assert isinstance(habits, Bins)
        occasional = [place for place, sort in enumerate(self.sorts) if not sort.recurs]
        rate = accounts[RATE].fill_null(0).to_numpy() * bool(occasional)
        wishes = [(rng.poisson(rate * days / RATE_DAYS), {SORT: occasional or [0]})]
        regular = {HABIT: cells} if len(cells := np.flatnonzero(habits.lows)) else {}
        for place in (place for place, sort in enumerate(self.sorts) if sort.recurs):
            wishes.append((accounts[series_of(place)].fill_null(0).cast(int).to_numpy(), {SORT: [place], **regular}))
        owners, parts = [], []
        for (counts, allowed), own in product(wishes, np.unique(level)):
            owners.append(np.repeat(np.arange(len(level)), counts * (level == own)))
            parts.append(self.items.draw(len(owners[-1]), allowed | {LEVEL: [own]}, rng))
        return np.concatenate(owners), {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _rounded(self, sizes: pl.Series, rows: pl.DataFrame, cells: Array) -> pl.Series:
        """Amounts with the drawn number of zeros at the end, as far as that keeps them near their bins."""
        bins = self.items.codecs[SIZE]
        assert isinstance(bins, Bins)
        widths = np.array([*np.subtract(bins.highs, bins.lows), 1])[cells]
        step = 10 ** np.minimum(rows[ZEROS].fill_null(0).to_numpy(), np.floor(np.log10(widths)))
        rounded = np.round((exact := sizes.fill_null(0).to_numpy()) / step) * step
        return pl.Series(
            SIZE, np.where(rounded > 0, rounded, exact).clip(0, schedule.MOST_MINOR_UNITS).astype(np.int64)
        )

    def _with_balances(self, rows: pl.DataFrame, accounts: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
        if not (name := self.source.roles.balance):
            return rows
        owner, sign = rows["\0owner"].to_numpy(), np.array([1 if sort.inward else -1 for sort in self.sorts])
        opening = accounts[OPENING].fill_null(0).to_numpy().astype(np.int64)
        overdrawn = accounts[OVERDRAWN].fill_null(0).to_numpy() > 0
        drawn = rows[SIZE].to_numpy() * sign[rows[SORT].to_numpy()]
        step = (10 ** rows[ZEROS].fill_null(0).to_numpy()).astype(np.int64)
        amount, opening = schedule.within_means(
            owner, drawn, rows[HABIT].to_numpy() == 0, step, opening, overdrawn, rng.random(len(rows))
        )
        balance = (pl.Series(name, balances(owner, amount, opening)) / 10**self.decimals).round(self.decimals)
        return rows.with_columns(balance, pl.Series(SIZE, np.abs(amount))).filter((amount != 0) | (drawn == 0))

    def _restore(self, rows: pl.DataFrame, accounts: int, earlier_rows: int) -> pl.DataFrame:
        decoded, sort, roles = rows.to_dict(), rows[SORT].to_numpy(), self.source.roles
        amount = rows[SIZE] * np.array([-1 if own.negative else 1 for own in self.sorts])[sort] / 10**self.decimals
        for side in filter(None, (roles.amount, roles.debit, roles.credit)):
            decoded[side] = amount.set(pl.Series([own.side != side for own in self.sorts]).gather(sort), None)
        of_account, of_row = accounts + rows["\0owner"].to_numpy(), earlier_rows + np.arange(len(rows))
        serials = dict.fromkeys([roles.account, *self.constant], of_account)
        columns = self.source.columns
        return pl.DataFrame(
            [restored(c, decoded, serials.get(c.name, of_row), self.zones.get(c.name)) for c in columns]
        )
