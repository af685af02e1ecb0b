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
    used: Array,
    anchors: Array,
    context: Array,
    low: Array,
    high: Array,
    bins: Array,
    chance: Array,
) -> None:
    """Fill `bins` where under 0, using up the uniform number in `chance`; elsewhere put the bin's chance there.

    `used` lists the `features` that the forest splits on.
    """
    own = NODE_FEATURES + len(anchors)
    batch, margins = np.zeros((own + len(features), min(BATCH, len(bins))), np.uint8), np.empty(BATCH, np.float32)
    rows, at = np.empty(len(bins), np.int32), np.empty(len(bins), np.int32)
    going = len(bins[:0])  # a literal 0 would compile the callees twice
    for row in range(len(bins)):
        node = _next_open(nodes, roots[row], low[row], high[row])
        if node >= 0:
            rows[going], at[going] = row, node
            going += 1
        else:
            _arrive(~node, row, bins, chance)
    while going:
        rows, at = _by_node(rows[:going], at[:going], len(nodes))
        going = len(bins[:0])
        for start in range(0, len(rows), BATCH):
            some, where = rows[start : start + BATCH], at[start : start + BATCH]
            for i in range(len(some)):
                margins[i] = prior[context[some[i]], where[i]]
            describe(nodes, anchors, some, where, margins, batch)
            for which in used:
                source, target = features[which], batch[own + which]
                for i in range(len(some)):
                    target[i] = source[np.uint32(some[i])]
            add_trees(forest, batch, len(some), margins)
            for i in range(len(some)):
                row, right_share = some[i], 1 / (1 + np.exp(-np.float64(margins[i])))
                if bins[row] >= 0:
                    right = bins[row] >= nodes[where[i], SPLIT]
                    chance[row] *= right_share if right else 1 - right_share
                else:
                    # One number serves the whole descent, rescaled to the side that it fell on.
                    beyond = chance[row] - (1 - right_share)
                    right = beyond >= 0 and right_share > 0
                    chance[row] = min(beyond / right_share if right else chance[row] / (1 - right_share), 1 - 1e-15)
                node = _next_open(nodes, nodes[where[i], RIGHT if right else LEFT], low[row], high[row])
                if node >= 0:
                    rows[going], at[going] = row, node
                    going += 1
                else:
                    _arrive(~node, row, bins, chance)


@njit(cache=True, nogil=True)
def _by_node(rows: Array, at: Array, nodes: int) -> tuple[Array, Array]:
    """A counting sort. Rows at one node agree in many features, so a batch of them skips many splits."""
    if len(rows) <= BATCH:
        return rows, at
    places = np.zeros(nodes + 1, np.int64)
    for node in at:
        places[node + 1] += 1
    for node in range(nodes):
        places[node + 1] += places[node]
    sorted_rows, sorted_at = np.empty_like(rows), np.empty_like(at)
    for i, node in enumerate(at):
        sorted_rows[places[node]], sorted_at[places[node]] = rows[i], node
        places[node] += 1
    return sorted_rows, sorted_at
