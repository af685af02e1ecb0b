"""Which series accounts have, month by month, as features of whether one begins or ends."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.cadence import MONTH
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.ledger.standing import NEVER, month_spans

MOST_WATCHED = 16
SETTLED_AGE = 9  # months; older accounts are alike, so that nothing drifts past the training period
SITUATIONS = SETTLED_AGE + 3
CALENDAR_FEATURES = slice(4, 8)  # among those of a beginning


class Months:
    """Series come in sorts, numbered from the commonest."""

    def __init__(self, accounts: Accounts, days: Days, sorts: int) -> None:
        self.accounts, self.month = accounts, 0
        self.first, last = month_spans(accounts, days)
        self.length = last - self.first
        self.active, self.ever = np.zeros((2, sorts, len(accounts)), np.int64)
        self.begun = np.zeros(len(accounts), np.int64)  # within this month
        self.last_ended = np.zeros((2, len(accounts)), np.int64) - NEVER  # month and sort

    def advance(self) -> None:
        self.month += 1
        self.begun[:] = 0

    def room(self, account: Array) -> Array:
        """How many days of the account's life are left after this month's first; under 0 once it has closed."""
        return self.length[account] - MONTH * self.month

    def open_accounts(self) -> Array:
        return np.flatnonzero(self.accounts.recurs & (self.length >= MONTH * self.month))

    def begin(self, account: Array, sort: int) -> None:
        for counts in (self.active[sort], self.ever[sort], self.begun):
            counts[account] += 1

    def end(self, account: Array, sort: Array) -> None:
        np.subtract.at(self.active, (sort, account), 1)
        self.last_ended[0, account], self.last_ended[1, account] = self.month, sort

    def beginning(self, account: Array, sort: int) -> Array:
        """Features of "does another series of this sort begin?". The first is a summary for a table of rates."""
        active, age = self.active[sort, account], min(self.month, SETTLED_AGE)
        situation = SITUATIONS * min(sort, 255 // SITUATIONS - 1) + np.where(
            active, SETTLED_AGE + np.minimum(active, 2), age
        )
        return self._with_account([situation, np.full(len(account), sort), active, self.ever[sort, account]], account)

    def ending(self, account: Array, traits: Array, cadence: Array, begins: Array) -> Array:
        return self._with_account([*traits, cadence, np.minimum(self.month - begins, 2 * SETTLED_AGE)], account)

    def _with_account(self, own: list[Array], account: Array) -> Array:
        active = self.active[:, account]
        features = [
            *own,
            np.full(len(account), min(self.month, SETTLED_AGE)),
            (self.first[account] // MONTH + self.month) % 12,
            self.first[account] % MONTH,
            np.minimum(self.room(account), 3 * MONTH),
            np.minimum(self.month - self.last_ended[0, account], 4),
            self.last_ended[1, account] + 1,
            self.begun[account],
            active.sum(axis=0),
            *active[:MOST_WATCHED],
            *self.accounts.features[:, account],
        ]
        return np.clip(features, 0, 255).astype(np.uint8)
