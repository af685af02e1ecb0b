"""The histories that a token network is to write."""

from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.calendar import Days
from counterfoil.generators.ledger.profile import Accounts
from counterfoil.generators.sequence.fields import LEAST_WEIGHT

FEWEST_ROWS, FEWEST_DAYS = 2_000, 7  # in a stretch


@dataclass(frozen=True)
class Lives:
    """Each is an account, or a stretch of a long one. Days count from 1970.

    A network remembers only a few rows, so little is lost by writing stretches side by side, and that is far quicker.
    """

    account: Array
    opens: Array  # whether it is the account's first stretch
    traits: Array
    opened: Array  # a later stretch starts after this day
    closed: Array
    most_rows: Array

    @classmethod
    def of(cls, accounts: Accounts, rows: Array, traits: Array, days: Days) -> "Lives":
        span = accounts.closed - accounts.opened
        parts = np.minimum(rows // FEWEST_ROWS, span // FEWEST_DAYS).clip(1)
        account = np.repeat(np.arange(len(parts)), parts)
        place = np.arange(len(account)) - account.searchsorted(account)
        opened, closed = (accounts.opened[account] + span[account] * at // parts[account] for at in (place, place + 1))
        busy = days.weight(opened + (place > 0), closed) + LEAST_WEIGHT
        own_rows = np.rint(rows[account] * busy / np.bincount(account, busy)[account]).astype(np.int64).clip(1)
        return cls(account, place == 0, traits[account], opened + days.start, closed + days.start, own_rows)
