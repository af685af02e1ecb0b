"""Trees that split bins at their median, again and again."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.trees.descent import FAMILY_DEPTH, LEFT, RIGHT

FEWEST_ROWS = 5  # behind any rate that is not the whole data's
EMPTY = -(2**31)  # the root of a family without rows


def balanced_trees(bins: Array, family: Array) -> tuple[Array, Array, Array]:
    """The nodes, each family's root, and each node's stand-in rate (or NaN).

    Families 2 and 3 are the rare rows of 0 and 1. Their trees reach every bin, and where too few rare rows are
    left they go on at all rows' rates, so that no one's own bin stands out.
    """
    nodes: list[list[int]] = []
    stand_ins: list[float] = []
    scale = min(255 / bins.max(initial=1), 1)

    def grow(present: Array, own: Array, everyone: Array, depth: int, rare: bool) -> int:
        if len(present) == 1:
            return ~int(present[0])
        counts = everyone if own.sum() < 2 * FEWEST_ROWS else own + everyone / everyone.sum()
        middle, index = 1 + int(np.abs(np.cumsum(counts[:-1]) - counts.sum() / 2).argmin()), len(nodes)
        nodes.append(node := [int(present[middle]), 0, 0, int(present[middle] * scale), depth])
        stand_ins.append(everyone[middle:].sum() / everyone.sum() if rare and own.sum() < FEWEST_ROWS else np.nan)
        for child, side in ((LEFT, slice(middle)), (RIGHT, slice(middle, None))):
            node[child] = grow(present[side], own[side], everyone[side], depth + 1, rare)
        return index

    counts = np.array([np.bincount(bins[family == which], minlength=bins.max(initial=0) + 1) for which in range(4)])
    roots = np.full(4, EMPTY)
    for which in np.flatnonzero(counts.any(axis=1)).tolist():
        everyone = counts[which] + counts[which % 2] * (which >= 2)
        present = np.flatnonzero(everyone)
        # The second family's depths start further down, so that the booster can tell the two apart.
        roots[which] = grow(present, counts[which, present], everyone[present], FAMILY_DEPTH * (which % 2), which >= 2)
    ordinary, rare = roots.reshape(2, 2)
    roots = np.concatenate([np.where(ordinary == EMPTY, rare, ordinary), np.where(rare == EMPTY, ordinary, rare)])
    return np.array(nodes, np.int64).reshape(-1, 5), roots, np.array(stand_ins)
