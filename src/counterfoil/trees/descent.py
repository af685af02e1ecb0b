"""The compiled walk from the root of a tree of bins to one bin, for training and for drawing alike."""

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.trees.forest import BATCH, add_trees

# Columns of the node table. A child under 0 is the bin `~child`; bins from SPLIT on lie to the right.
SPLIT, LEFT, RIGHT, POSITION, DEPTH = range(5)
NODE_FEATURES = 3
FAMILY_DEPTH = 64  # added to the depths of a second family's nodes
NO_ANCHOR = -1


@njit(cache=True, nogil=True)
def _next_open(nodes: Array, node: int, low: int, high: int) -> int:
    """Pass the decisions that the allowed range of bins already settles."""
    while node >= 0 and not low < nodes[node, SPLIT] <= high:
        node = nodes[node, RIGHT] if nodes[node, SPLIT] <= low else nodes[node, LEFT]
    return node


@njit(cache=True, nogil=True)
def open_decisions(nodes: Array, roots: Array, bins: Array, low: Array, high: Array) -> tuple[Array, Array]:
    """The row and node of every decision on the way to each row's bin."""
    rows = np.empty(len(bins) * ((nodes[:, DEPTH] % FAMILY_DEPTH).max() + 1 if len(nodes) else 0), np.int32)
    at = np.empty_like(rows)
    count = 0
    for row in range(len(bins)):
        node = _next_open(nodes, roots[row], low[row], high[row])
        while node >= 0:
            rows[count], at[count] = row, node
            count += 1
            child = nodes[node, RIGHT] if bins[row] >= nodes[node, SPLIT] else nodes[node, LEFT]
            node = _next_open(nodes, child, low[row], high[row])
    return rows[:count], at[:count]


@njit(cache=True, nogil=True)
def describe(nodes: Array, anchors: Array, rows: Array, at: Array, margins: Array, out: Array) -> None:
    """Write what a decision adds to its row's features: where the node is, and how far each anchor lies from it."""
    for i in range(len(rows)):
        out[0, i] = nodes[at[i], POSITION]
        out[1, i] = nodes[at[i], DEPTH]
        out[2, i] = min(max(128 + 12 * margins[i], 0), 255)
    for which in range(len(anchors)):
        for i in range(len(rows)):
            anchor = anchors[which, rows[i]]
            distance = min(max(anchor - nodes[at[i], SPLIT] + 128, 1), 255)
            out[NODE_FEATURES + which, i] = 0 if anchor == NO_ANCHOR else distance


@njit(cache=True, nogil=True)
def _arrive(bin_: int, row: int, bins: Array, chance: Array) -> None:
    if bins[row] < 0:
        bins[row] = bin_
    elif bins[row] != bin_:
        chance[row] = 0


@njit(cache=True, nogil=True)
def descend(
    nodes: Array,
    roots: Array,
    prior: Array,
    forest: tuple[Array, ...],
    features: Array,
    anchors: Array,
    context: Array,
    low: Array,
    high: Array,
    bins: Array,
    chance: Array,
) -> None:
    """Fill `bins` where under 0, using up the uniform number in `chance`; elsewhere put the bin's chance there."""
    own = NODE_FEATURES + len(anchors)
    batch = np.empty((own + len(features), BATCH), np.uint8)
    rows, at, margins = np.empty(BATCH, np.int32), np.empty(BATCH, np.int32), np.empty(BATCH, np.float32)
    count = waiting = len(bins[:0])  # a literal 0 would compile the callees twice
    while count or waiting < len(bins):
        while count < BATCH and waiting < len(bins):
            node = _next_open(nodes, roots[waiting], low[waiting], high[waiting])
            if node >= 0:
                rows[count], at[count] = waiting, node
                count += 1
            else:
                _arrive(~node, waiting, bins, chance)
            waiting += 1
        for i in range(count):
            margins[i] = prior[context[rows[i]], at[i]]
        describe(nodes, anchors, rows[:count], at, margins, batch)
        for which in range(len(features)):
            source, target = features[which], batch[own + which]
            for i in range(count):
                target[i] = source[np.uint32(rows[i])]
        add_trees(forest, batch, count, margins)
        going = 0
        for i in range(count):
            row, right_share = rows[i], 1 / (1 + np.exp(-np.float64(margins[i])))
            if bins[row] >= 0:
                right = bins[row] >= nodes[at[i], SPLIT]
                chance[row] *= right_share if right else 1 - right_share
            else:
                # One number serves the whole descent, rescaled to the side that it fell on.
                beyond = chance[row] - (1 - right_share)
                right = beyond >= 0 and right_share > 0
                chance[row] = min(beyond / right_share if right else chance[row] / (1 - right_share), 1 - 1e-15)
            node = _next_open(nodes, nodes[at[i], RIGHT if right else LEFT], low[row], high[row])
            if node >= 0:
                rows[going], at[going] = row, node
                going += 1
            else:
                _arrive(~node, row, bins, chance)
        count = going
