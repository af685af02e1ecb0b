"""Real events with the features that a simulation would have had before each."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.generators.ledger.features import about_accounts, about_payments
from counterfoil.generators.ledger.history import MIDDAY, History
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.setting import Setting
from counterfoil.generators.ledger.timing import NOT_YET, Waits
from counterfoil.prepare.book import Book


class Replay:
    """Of the accounts that are there for their frauds alone, it has the frauds and the events that follow one."""

    def __init__(
        self, history: History, book: Book, accounts: Accounts, days: Days, catalog: Catalog, setting: Setting
    ) -> None:
        account, due, group = history.account, history.cadence > 0, catalog.group[history.entry]
        flag, dues = history.label != setting.ordinary_label, (account[due], history.stream[due], history.entry[due])
        self.share = book.extras.share if book.extras else None
        wanted = book.sampled[account] | flag | (_after_a_flag(history, flag) & (self.share is not None))
        unseen = book.extras.unseen[history.row] if book.extras else np.zeros(len(account), np.int64)
        waits, found = _waits(history, accounts, setting.lateness[group] > MIDDAY)

        count = int(wanted.sum())
        widths = (
            mem.ACCOUNT_FEATURES,
            mem.ACCOUNT_FEATURES,
            mem.CHOICE_FEATURES,
            mem.STREAM_FEATURES,
            7 + setting.period,
        )
        waiting, state, choices, streams, rhythms = (np.zeros((count, width), np.uint8) for width in widths)
        self.options, sizes = np.full((count, mem.OTHER + 1), -1), np.zeros((count, mem.SIZES))
        memory = setting.memory(accounts, dues, history.stream.max() + 1, catalog, days)
        memory.streams[history.stream, mem.ENTRY] = history.entry
        events = account, history.stream, group, waits[0], history.day, history.amount, flag, due, history.happens
        mem.replay(memory, (*events, unseen, wanted), (waiting, rhythms, state, choices, self.options, streams, sizes))
        del memory

        self.kept = wanted
        first_use = pl.Series(history.stream).is_first_distinct().to_numpy()
        self.choice = _choices(self.options, history.stream[wanted], first_use[wanted])
        self.history = history = history if wanted.all() else history.take(wanted)
        account, self.group, self.found = history.account, group[wanted], found[wanted]
        self.waits = Waits._make([*(values[wanted] for values in waits), rhythms])
        self.sampled, self.flagged = book.sampled[account], flag[wanted]
        balance, habits = sizes[:, mem.S_BALANCE], accounts.sizes[:, account]
        self.waiting = about_accounts(waiting, accounts, account, self.waits.cursor, balance)
        self.choices = np.vstack(
            [choices.T, about_accounts(state, accounts, account, history.day, balance), self.flagged.astype(np.uint8)]
        )
        self.labelled = self.choices[mem.CHOICE_FEATURES :]
        self.payments = about_payments(self.labelled, streams, sizes, history.cadence, history.entry, habits, catalog)
        self.begun = streams[:, mem.ROWS_BEFORE] > 0


def _after_a_flag(history: History, flag: Array) -> Array:
    """Whether the last free row of the account before each event is flagged."""
    last = np.maximum.accumulate(np.where(history.cadence == 0, np.arange(len(flag)), -1))
    last = np.append(-1, last[:-1])
    return (last >= 0) & flag[last] & (history.account[last] == history.account)


def _choices(options: Array, stream: Array, first_use: Array) -> Array:
    named = options[:, : mem.OTHER] == stream[:, None]
    return np.where(first_use, mem.NEW, np.where(named.any(axis=1), named.argmax(axis=1), mem.OTHER))


def _waits(history: History, accounts: Accounts, late: Array) -> tuple[list[Array], Array]:
    """The search for a free row that comes before each event, as `Waits` without rhythms, and what it finds."""
    account, day, free = history.account, history.day, history.cadence == 0
    first, late = np.diff(account, prepend=-1) != 0, late & ~free
    closed = accounts.closed[account]
    cursor = np.minimum(np.where(first, accounts.opened[account], np.roll(day + late, 1)), closed)
    # The next due date at or after each event, found from the back; accounts are kept apart by a large offset.
    apart = account * (closed.max() + 2)
    horizon = np.minimum.accumulate((np.where(free, closed, day - 1 + late) + apart)[::-1])[::-1] - apart
    counted = free & ~(first & accounts.opens[account])
    done = np.cumsum(counted) - counted
    left = accounts.free_rows[account] - (done - done[first][np.cumsum(first) - 1])
    return [cursor, horizon, closed, np.where(free & ~counted, 0, left)], np.where(free, day, NOT_YET)
