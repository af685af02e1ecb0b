"""The tokens that begin each window and say what sort of account it belongs to."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.generators.ledger.profile import LEVEL, SIZE, Accounts, Profiles
from counterfoil.generators.sequence.outline import Transactions
from counterfoil.prepare.rarity import FEWEST, public_bounds
from counterfoil.store.record import Record, Stored

MOST_OWN_TRAITS = 4
MOST_LEVELS, ACCOUNTS_PER_LEVEL = 12, 25
PACE_STEP = 0.3  # in the logarithm of rows a day


class Header(Record):
    """Levels of an account's pace, of its usual size and balance, and of some of its own columns.

    The pace is the rows still to come over the days that are left. It rises when a history falls behind, so an account
    ends with about as many rows as its profile says.
    """

    slowest: float
    fastest: float
    edges: dict[str, Stored]  # between the levels of each other trait, in the bins of the profiles

    @classmethod
    def fit(cls, profiles: Profiles, own: list[str], accounts: Accounts, real: Transactions) -> "Header":
        own = [name for name in profiles.featured if name in own][:MOST_OWN_TRAITS]
        traits = _traits(profiles, accounts, [name for name in (SIZE, LEVEL, *own) if name in profiles.featured])
        # Few accounts get few levels, since a header that told them apart would help the network to memorise them.
        least = max(FEWEST, min(ACCOUNTS_PER_LEVEL, len(accounts) // 2), len(accounts) // MOST_LEVELS)
        slowest, fastest = public_bounds(_pace(*still_to_come(real, accounts)), real.account)
        return cls(slowest=slowest, fastest=fastest, edges={name: _edges(of, least) for name, of in traits.items()})

    @property
    def sizes(self) -> list[int]:
        return [int(self.fastest - self.slowest) + 1, *(len(edges) + 1 for edges in self.edges.values())]

    def pace(self, rows: Array, days: Array) -> Array:
        return (_pace(rows, days).clip(self.slowest, self.fastest) - self.slowest).astype(np.int64)

    def levels(self, profiles: Profiles, accounts: Accounts) -> Array:
        """(accounts, traits), without the pace."""
        traits = _traits(profiles, accounts, list(self.edges))
        return np.column_stack([self.edges[name].searchsorted(of, "right") for name, of in traits.items()])


def still_to_come(real: Transactions, accounts: Accounts) -> tuple[Array, Array]:
    """Before each row: the account's rows from that one on, and the days until it closes."""
    account, place = real.account, np.arange(len(real.account))
    first = account.searchsorted(account)
    lived = real.day[np.maximum(place - 1, first)] - real.day[first]
    return account.searchsorted(account, "right") - place, (accounts.closed - accounts.opened)[account] - lived


def _pace(rows: Array, days: Array) -> Array:
    return np.floor(np.log(rows / (days + 1)) / PACE_STEP)


def _traits(profiles: Profiles, accounts: Accounts, names: list[str]) -> dict[str, Array]:
    bins = {step.plan.name: step.plan.bins for step in profiles.chain.steps}
    return {name: bins[name].index(accounts.columns[name]) for name in names}


def _edges(values: Array, least: int) -> Array:
    distinct, counts = np.unique(values, return_counts=True)
    edges, since, left = [], 0, len(values)
    for following, count in zip(distinct[1:], counts, strict=False):
        since, left = since + count, left - count
        if min(since, left) >= least:
            edges.append(following)
            since = 0
    return np.array(edges, float)
