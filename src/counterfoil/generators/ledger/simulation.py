"""A block of accounts lived forward together, one event for each of them at every step."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger import memory as mem
from counterfoil.generators.ledger.amounts import Payments
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.catalog import Catalog
from counterfoil.generators.ledger.events import Events
from counterfoil.generators.ledger.features import (
    about_accounts,
    about_payments,
    given_choices,
    given_dues,
    given_groups,
    given_labels,
)
from counterfoil.generators.ledger.history import MIDDAY, History
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.setting import Setting
from counterfoil.generators.ledger.standing import Dues, Standing
from counterfoil.generators.ledger.timing import NOT_YET, Waits
from counterfoil.trees.conditional import Given

PILING_UP = 2.5  # times the usual balance
TRIES_FOR_A_NEW_PARTY = 5


class Simulation:
    def __init__(
        self,
        events: Events,
        setting: Setting,
        catalog: Catalog,
        accounts: Accounts,
        standing: Standing,
        dues: Dues,
        days: Days,
        rng: np.random.Generator,
    ) -> None:
        self.events, self.catalog, self.accounts, self.days, self.rng = events, catalog, accounts, days, rng
        self.setting = setting
        self.left, self.opens, self.cursor = accounts.free_rows.copy(), accounts.opens.copy(), accounts.opened.copy()

        self.streams = len(standing.entry)  # the series come first
        most_streams = self.streams + int(self.left.sum() + self.opens.sum())
        owner, entry = standing.account[dues.series], standing.entry[dues.series]
        self.memory = setting.memory(accounts, (owner, dues.series, entry), most_streams, catalog, days)
        self.has_rivals = np.bincount(catalog.group) > 1

        lateness = setting.lateness[catalog.group[entry]]
        order = np.lexsort((lateness, dues.day, owner))
        # One place more than there are dues, so that an account without any has something to point at.
        self.due_series, self.due_day, self.due_late, self.due_cadence = (
            np.append(values[order], 0)
            for values in (dues.series, dues.day, lateness > MIDDAY, standing.cadence[dues.series] + 1)
        )
        self.next_due, self.end_of_dues = (
            owner[order].searchsorted(np.arange(len(accounts)), side) for side in ("left", "right")
        )

    def run(self) -> History:
        active, steps = np.arange(len(self.accounts)), []
        while len(active):
            active, step = self._step(active)
            steps.append(step)
        history = History(
            *(np.concatenate(parts) for parts in zip(*(vars(step).values() for step in steps), strict=True))
        )
        happened = np.flatnonzero(history.happens)
        return history.take(happened[np.argsort(history.account[happened], kind="stable")])

    def _step(self, account: Array) -> tuple[Array, History]:
        account, day, stream, cadence = self._advance(account)
        state = self._describe(account, day)
        label = self.events.label.draw(given_labels(state, cadence), self.rng)
        flag, due = label != self.setting.ordinary_label, cadence > 0
        labelled = np.concatenate([state, flag[None].astype(np.uint8)])
        if len(free := np.flatnonzero(cadence == 0)):
            stream[free] = self._choose_streams(account[free], day[free], labelled[:, free])

        entry = self.memory.streams[stream, mem.ENTRY].astype(np.int64)
        described, sizes = np.empty((len(account), mem.STREAM_FEATURES), np.uint8), np.empty((len(account), mem.SIZES))
        mem.describe_streams(self.memory, account, stream, day, described, sizes)
        payments = about_payments(
            labelled, described, sizes, cadence, entry, self.accounts.sizes[:, account], self.catalog
        )
        size, happens = self._sizes(payments, cadence > 0, described[:, mem.ROWS_BEFORE] > 0, self.catalog.sign[entry])
        amount = self.catalog.sign[entry] * size
        balance = sizes[:, mem.S_BALANCE] + amount
        # An account that starts empty cannot pay beyond its floor. Any other turns out to have started with more.
        happens &= (balance >= self.accounts.floor[account]) | (self.accounts.opening[account] > 0) | (amount > 0)
        happens &= (balance <= 0) | (not self.setting.never_in_credit)

        mem.remember(self.memory, *(values[happens] for values in (account, stream, day, amount, flag, due)))
        return account, History(account, day, entry, stream, cadence, happens, amount, label, account)

    def _advance(self, account: Array) -> tuple[Array, Array, Array, Array]:
        """The accounts that have another event, with its day and, if it is a due one, its stream and cadence."""
        self._keep_spending(account)
        due, closed = self.next_due[account], self.accounts.closed[account]
        has_due, opens, cursor = due < self.end_of_dues[account], self.opens[account], self.cursor[account]
        horizon = np.where(has_due, self.due_day[due] - 1 + self.due_late[due], closed)
        waits = Waits(cursor, horizon, closed, self.left[account] * ~opens, self.memory.rhythms[account])
        found = self.events.timing.draw(waits, self._describe(account, np.minimum(cursor, closed)), self.days, self.rng)
        found = np.where(opens, cursor, found)
        free = found != NOT_YET
        day = np.where(free, found, self.due_day[due])
        self.left[account] -= free & ~opens
        self.opens[account] = False
        self.next_due[account] += ~free
        self.cursor[account] = day + ~free * self.due_late[due]
        going = free | has_due
        return account[going], day[going], self.due_series[due][going], (self.due_cadence[due] * ~free)[going]

    def _keep_spending(self, account: Array) -> None:
        """An account that has used its rows early goes on at its pace while money piles up, or it would run away."""
        piling = account[
            self.memory.accounts[account, mem.BALANCE] > PILING_UP * np.abs(self.accounts.sizes[1, account])
        ]
        if len(piling):
            opened, closed = self.accounts.opened[piling], self.accounts.closed[piling]
            later = np.minimum(self.cursor[piling], closed) + 1
            share = self.days.weight(later, closed) / self.days.weight(opened, closed).clip(1)
            self.left[piling] = np.maximum(self.left[piling], self.accounts.free_rows[piling] * share)

    def _describe(self, account: Array, day: Array) -> Array:
        state = np.empty((len(account), mem.ACCOUNT_FEATURES), np.uint8)
        mem.describe_accounts(self.memory, account, day, state)
        return about_accounts(state, self.accounts, account, day, self.memory.accounts[account, mem.BALANCE])

    def _choose_streams(self, account: Array, day: Array, labelled: Array) -> Array:
        events, rng, count = self.events, self.rng, len(account)
        assert events.picker
        stays = events.stays.draw(Given(labelled), rng) == 1
        group = events.group.draw(given_groups(labelled, stays, self.catalog), rng)
        described, options = (
            np.zeros((count, mem.CHOICE_FEATURES), np.uint8),
            np.empty((count, mem.OTHER + 1), np.int64),
        )
        mem.describe_choices(self.memory, account, group, day, rng.random(count), described, options)
        features = np.concatenate([described.T, labelled])
        stream = options[np.arange(count), events.choice.draw(given_choices(features, options), rng)]
        entry, waiting = np.zeros(count, np.int64), np.flatnonzero(stream < 0)
        for _ in range(TRIES_FOR_A_NEW_PARTY):
            if len(waiting):
                entry[waiting] = events.picker.draw(group[waiting], features[:, waiting], rng)
                stream[waiting] = mem.find_streams(self.memory, account[waiting], entry[waiting])
                waiting = waiting[(stream[waiting] >= 0) & self.has_rivals[group[waiting]]]
        new = np.flatnonzero(stream < 0)
        stream[new] = self.streams + np.arange(len(new))
        self.streams += len(new)
        if self.streams > len(self.memory.streams):
            self.memory = self.memory._replace(streams=np.pad(self.memory.streams, ((0, self.streams), (0, 0))))
        self.memory.streams[stream[new], mem.ENTRY] = entry[new]
        return stream

    def _sizes(self, payments: Payments, due: Array, begun: Array, sign: Array) -> tuple[Array, Array]:
        events, size, happens = self.events, np.zeros(len(sign)), np.ones(len(sign), bool)
        for model, wanted in ((events.fresh, ~due), (events.first, due & ~begun)):
            if len(rows := np.flatnonzero(wanted & (sign != 0))):
                size[rows] = model.draw(payments.take(rows), self.rng)
        if len(rows := np.flatnonzero(due & begun & (sign != 0))):
            payments = payments.take(rows)
            happens[rows] = events.happens.draw(given_dues(payments), self.rng) == 1
            size[rows] = np.minimum(events.changes.draw(payments, self.rng), self.setting.largest)
        return size, happens
