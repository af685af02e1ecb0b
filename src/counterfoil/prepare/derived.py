"""Columns that rules work out from drawn ones."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.rules import AddsUp
from counterfoil.store.record import Record, Stored


class Lookup(Record):
    parent: str
    child: str
    parents: Stored  # ascending, a blank last
    children: Stored

    def apply(self, parents: Array) -> Array:
        return self.children[self.parents.searchsorted(parents).clip(max=len(self.parents) - 1)]


def mix_profiles(lookups: list[Lookup], rng: np.random.Generator) -> None:
    """Swap values between the clients of one identifier, whose lookups together would list each real client.

    Column by column, a client keeps their values for as long as enough others have all the same ones.
    """
    count = len(lookups[0].parents)
    codes = {lookup.child: np.unique(lookup.children, return_inverse=True)[1] for lookup in lookups}
    names = sorted(codes, key=lambda name: codes[name].max())
    # A column that another fixes, as a town does a country, moves with it.
    leaders = {name: next(other for other in names[::-1] if _fixes(codes[other], codes[name])) for name in names}
    groups, donors = np.zeros(count, np.int64), dict[str, Array]()
    for name in (name for name in names if name in leaders.values()):
        _, groups, sizes = np.unique(groups * count + codes[name], return_inverse=True, return_counts=True)
        exposed, donor = np.flatnonzero(sizes[groups] < FEWEST), np.arange(count)
        donor[exposed] = rng.permutation(exposed) if donors else exposed
        donors[name] = donor
    for lookup in lookups:
        lookup.children = lookup.children[donors[leaders[lookup.child]]]


def _fixes(parent: Array, child: Array) -> bool:
    repeats = parent is child or parent.max() < len(parent) / 2
    return bool(repeats and len(np.unique(parent * len(child) + child)) == parent.max() + 1)


class Sum(Record):
    first: str
    second: str
    total: str
    blank_is_zero: bool  # else a blank part makes the total blank
    never_negative: bool
    filled: str | None = None  # the drawn column that says where the total is not blank, if its parts do not

    @classmethod
    def fit(cls, rule: AddsUp, columns: dict[str, Array]) -> "Sum":
        total, has_blank = columns[rule.total], np.isnan(columns[rule.first] + columns[rule.second])
        return cls(
            first=rule.first,
            second=rule.second,
            total=rule.total,
            blank_is_zero=bool((has_blank & ~np.isnan(total)).any()),
            never_negative=not (total < 0).any(),
            filled=None if (has_blank == np.isnan(total)).all() else f"\0has {rule.total}",
        )

    def apply(self, columns: dict[str, Array]) -> Array:
        parts = [columns[self.first], columns[self.second]]
        total = np.nansum(parts, axis=0) if self.blank_is_zero else np.sum(parts, axis=0)
        return np.where(columns[self.filled] == 1, total, np.nan) if self.filled else total
