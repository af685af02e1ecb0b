"""Columns that tend to keep the value of a linked earlier row, such as the payee's bank in a standing order."""

from collections.abc import Sequence

import numpy as np

from counterfoil.arrays import Array
from counterfoil.prepare.table import same

LEAST_STICKINESS = 0.2


def find_repeats(
    values: Array, groups: Array, links: Sequence[Array], rng: np.random.Generator
) -> tuple[int, Array] | None:
    """The link that the column follows most, and the rows whose value is put down to it.

    A value can equal the last by chance, at its rate within its group. Counting all of those as repeats
    would leave the rare values to be drawn far too often, so each is a repeat with its posterior probability.
    """
    codes = np.unique(values, return_inverse=True)[1]
    _, cell, counts = np.unique(codes * (groups.max() + 1) + groups, return_inverse=True, return_counts=True)
    chance = counts[cell] / np.bincount(groups)[groups]
    best, most = None, 0.0
    for index, link in enumerate(links):
        linked = link >= 0
        equal = same(values, values[link]) & linked
        beyond_chance = equal.sum() - chance[linked].sum()
        stickiness = beyond_chance / max((1 - chance[linked]).sum(), 1)
        if stickiness >= LEAST_STICKINESS and beyond_chance > most:
            stickiness = 1.0 if (equal == linked).all() else min(stickiness, 1)
            posterior = stickiness / (stickiness + (1 - stickiness) * chance)
            best, most = (index, equal & (rng.random(len(values)) < posterior)), beyond_chance
    return best
