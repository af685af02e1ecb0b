"""Facts about a whole ledger that its features and limits are measured by."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import Catalog, codes_of
from counterfoil.generators.ledger.history import MIDDAY
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.timing import strongest_period
from counterfoil.prepare.book import Book
from counterfoil.prepare.rarity import public_bounds, round_significant
from counterfoil.store.record import Record, Stored


class Setting(Record):
    watched: Stored  # each group's place among those whose rows are counted, or -1
    lateness: Stored  # for each group, where in a day its series are paid, from 0 (first) to 1 (last)
    unit: float  # a size too small to matter
    largest: float
    period: int  # in days
    ordinary_label: int
    keeps_balance: bool
    never_in_credit: bool  # as with a card's or a loan's balance

    @classmethod
    def of(cls, book: Book, day: Array, group: Array, free: Array, label: Array) -> "Setting":
        sampled = book.sampled[book.account]
        groups, size, opening = group.max() + 1, np.abs(book.amount), book.opening
        rank = np.argsort(np.argsort(-np.bincount(group[free], minlength=groups), kind="stable"))
        today, first = codes_of([book.account, day])
        rows = np.bincount(today)[today]
        shared = ~free & (rows > 1)
        place = (np.arange(len(day)) - first[today])[shared] / (rows[shared] - 1)
        lateness = np.round(
            np.bincount(group[shared], place, groups) / np.bincount(group[shared], minlength=groups).clip(1), 2
        )
        return cls(
            watched=np.where(rank < mem.WATCHED_GROUPS, rank, -1),
            lateness=np.where(lateness == MIDDAY, MIDDAY - 0.01, lateness),
            unit=max(float(round_significant(np.median(size) / 200, 1)), 1.0),
            largest=public_bounds(size, book.account)[1],
            period=strongest_period(book.account[free & sampled], day[free & sampled]),
            ordinary_label=int(np.bincount(label[sampled]).argmax()),
            keeps_balance=opening is not None,
            never_in_credit=opening is not None and max(opening.max(), book.balance.max()) <= 0,
        )

    def memory(
        self, accounts: Accounts, dues: tuple[Array, Array, Array], streams: int, catalog: Catalog, days: Days
    ) -> mem.Memory:
        """Before the first event. `dues` has the account, stream and entry of every due date."""
        count, (owner, series, entry) = len(accounts), dues
        state, groups = np.zeros((count, mem.ACCOUNT_FIELDS)), np.zeros((count, mem.WATCHED_GROUPS, 2))
        state[:, mem.OPENED], state[:, mem.BALANCE] = accounts.opened, accounts.opening
        state[:, mem.LAST_DAY :] = groups[:, :, 1] = mem.LONG_AGO
        state[:, mem.OUTLOOK] = -accounts.spending
        np.add.at(state, (owner, mem.UNBOOKED_OUT + (catalog.sign[entry] > 0)), 1)
        table = np.zeros((streams, mem.STREAM_FIELDS))
        table[series, mem.ENTRY], table[:, mem.DUES] = entry, np.bincount(series, minlength=streams)
        return mem.Memory(
            accounts=state,
            groups=groups,
            rhythms=np.zeros((count, 7 + self.period), np.uint8),
            heads=np.zeros((count, len(self.watched)), np.int32),
            streams=table,
            watched=self.watched,
            traits=catalog.traits,
            sign=catalog.sign,
            calendar=days.parts,
            unit=self.unit,
            keeps_balance=self.keeps_balance,
        )
