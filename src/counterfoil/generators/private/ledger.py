"""The private twin of a ledger: draw accounts, then their series and occasional payments, then add up the balances."""

from functools import partial
from itertools import product
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.base import window_for
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.accounts import AccountSampler, Count, rows_each
from counterfoil.generators.drawing.sampler import Batch, Sampler
from counterfoil.generators.private import schedule
from counterfoil.generators.private.base import PrivateTwin, refuse_first
from counterfoil.generators.private.columns import Part, clock_of
from counterfoil.generators.private.names import (
    EARLY,
    HABIT,
    LATE,
    LEVEL,
    MONTHDAY,
    OPENING,
    OVERDRAWN,
    OWNER,
    RATE,
    SIZE,
    SORT,
    STEP,
    USUAL,
    WEEKDAY,
    ZEROS,
    series_of,
)
from counterfoil.generators.private.sorts import Sort, kinds_of
from counterfoil.generators.request import Request
from counterfoil.prepare.book import Window, balances

LARGEST = 10**14  # minor units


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

    def sampler(self, request: Request) -> Sampler:
        refuse_first(request)
        wanted = self._wanted(request, kinds_of(self.sorts) | self.items.codecs | self.accounts.codecs)
        window = window_for(*request.days, own := Window(self.start, self.end))
        draw, each = partial(self._block, window, wanted), rows_each(self.rows / self.count, own, window)
        return AccountSampler(draw, self._restore, request, Blocks.of(request.seed), self.count, each)

    @property
    def _coin(self) -> int:
        """The minor units that all amounts are multiples of."""
        return int(10 ** self.items.bins(ZEROS).lows[0])

    def _block(
        self, window: Window, wanted: dict[str, pl.Series], size: int, rng: np.random.Generator
    ) -> tuple[Array, pl.DataFrame]:
        """The owners, numbered from 0, and the decoded rows of the accounts that have any and meet the conditions."""
        cells = self.accounts.draw(size, {}, rng)
        accounts = pl.DataFrame(self.accounts.decode(cells, rng))
        rows = self._with_balances(self._payments(accounts, cells[LEVEL], window, rng), accounts, rng)
        of_accounts = [name for name in accounts.columns if name.removeprefix(clock_of("")) in self.constant]
        rows = rows.with_columns(accounts[name].gather(rows[OWNER]) for name in of_accounts)
        if meets := [pl.col(name).is_in(own.implode(), nulls_equal=True) for name, own in wanted.items()]:
            rows = rows.filter(pl.all_horizontal(meets).any().over(OWNER))
        rows = rows.with_columns(pl.col(OWNER).rle_id().cast(pl.Int64))
        return rows[OWNER].to_numpy(), rows

    def _payments(self, accounts: pl.DataFrame, level: Array, window: Window, rng: np.random.Generator) -> pl.DataFrame:
        first, last = schedule.lives(_whole(accounts[LATE]), _whole(accounts[EARLY]), window)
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
        occasional = [place for place, sort in enumerate(self.sorts) if not sort.recurs]
        rate = _whole(accounts[RATE]) * bool(occasional)
        wishes = [(rng.poisson(rate * days / schedule.RATE_DAYS), {SORT: occasional or [0]})]
        regular = {HABIT: cells} if (cells := np.flatnonzero(self.items.bins(HABIT).lows).tolist()) else {}
        for place in (place for place, sort in enumerate(self.sorts) if sort.recurs):
            wishes.append((_whole(accounts[series_of(place)]), {SORT: [place], **regular}))
        owners, parts = [], []
        for (counts, allowed), own in product(wishes, np.unique(level)):
            owners.append(np.repeat(np.arange(len(level)), counts * (level == own)))
            parts.append(self.items.draw(len(owners[-1]), allowed | {LEVEL: [own]}, rng))
        return np.concatenate(owners), {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _with_sizes(self, rows: pl.DataFrame, cells: Array, rng: np.random.Generator) -> pl.DataFrame:
        """Draw again the sizes of a series that varies, and round all as far as that keeps them near their bins."""
        bins, habit = self.items.bins(SIZE), rows[HABIT].to_numpy()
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

    def _restore(self, block: pl.DataFrame, kept: int, before: Count) -> Batch:
        rows = block.head(kept)
        decoded, sort, roles = rows.to_dict(), rows[SORT].to_numpy(), self.source.roles
        amount = rows[SIZE] * np.array([-1 if own.negative else 1 for own in self.sorts])[sort] / 10**self.decimals
        for side in filter(None, (roles.amount, roles.debit, roles.credit)):
            decoded[side] = amount.set(pl.Series([own.side != side for own in self.sorts]).gather(sort), None)
        of_account, of_row = before.accounts + rows[OWNER].to_numpy(), before.rows + np.arange(len(rows))
        serials = dict.fromkeys([roles.account, *self.constant], of_account)
        return Batch(self._typed(decoded, serials, of_row))


def _whole(values: pl.Series) -> Array:
    return values.fill_null(0).to_numpy().clip(-LARGEST, LARGEST).astype(np.int64)
