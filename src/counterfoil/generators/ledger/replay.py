"""Real events with the features that a simulation would have had before each."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.generators.ledger.features import about_accounts, about_payments
from counterfoil.generators.ledger.history import MIDDAY, History
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.setting import Setting
from counterfoil.generators.ledger.timing import NOT_YET, Waits


class Replay:
    def __init__(self, history: History, accounts: Accounts, days: Days, catalog: Catalog, setting: Setting) -> None:
        account, due, self.group = history.account, history.cadence > 0, catalog.group[history.entry]
        flag, dues = history.label != setting.ordinary_label, (account[due], history.stream[due], history.entry[due])
        memory = setting.memory(accounts, dues, history.stream.max() + 1, catalog, days)
        memory.streams[history.stream, mem.ENTRY] = history.entry
        self.waits, self.found = _waits(history, accounts, setting.lateness[self.group] > MIDDAY, setting.period)

        widths = mem.ACCOUNT_FEATURES, mem.ACCOUNT_FEATURES, mem.CHOICE_FEATURES, mem.STREAM_FEATURES
        waiting, state, choices, streams = (np.zeros((len(account), width), np.uint8) for width in widths)
        self.options, sizes = np.full((len(account), mem.OTHER + 1), -1), np.zeros((len(account), mem.SIZES))
        events = (
            account,
            history.stream,
            self.group,
            self.waits.cursor,
            history.day,
            history.amount,
            flag,
            due,
            history.happens,
        )
        mem.replay(memory, events, (waiting, self.waits.rhythms, state, choices, self.options, streams, sizes))

        balance, habits = sizes[:, mem.S_BALANCE], accounts.sizes[:, account]
        self.waiting = about_accounts(waiting, accounts, account, self.waits.cursor, balance)
        self.labelled = np.vstack(
            [about_accounts(state, accounts, account, history.day, balance), flag.astype(np.uint8)]
        )
        self.choices = np.vstack([choices.T, self.labelled])
        self.choice = _choices(self.options, history.stream)
        self.payments = about_payments(self.labelled, streams, sizes, history.cadence, history.entry, habits, catalog)
        self.begun = streams[:, mem.ROWS_BEFORE] > 0


def _choices(options: Array, stream: Array) -> Array:
    first_use = np.zeros(len(stream), bool)
    first_use[np.unique(stream, return_index=True)[1]] = True
    named = options[:, : mem.OTHER] == stream[:, None]
    return np.where(first_use, mem.NEW, np.where(named.any(axis=1), named.argmax(axis=1), mem.OTHER))


def _waits(history: History, accounts: Accounts, late: Array, period: int) -> tuple[Waits, Array]:
    """The search for a free row that comes before each event, and what it finds."""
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
    return Waits(
        cursor, horizon, closed, np.where(free & ~counted, 0, left), np.zeros((len(day), 7 + period), np.uint8)
    ), np.where(free, day, NOT_YET)
