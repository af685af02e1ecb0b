"""Boosted trees over byte features, and their compiled evaluator."""

from functools import cached_property
from typing import Self

import numpy as np
from numba import njit
from pydantic import model_validator

from counterfoil.arrays import Array
from counterfoil.store.record import Record, Stored

BATCH = 2048  # rows whose features stay in the second-level cache
FEWEST_FOR_VECTORS = 48
UNREACHED = -1
MOST_NODES = 256  # in a tree


class Forest(Record):
    """All trees' nodes, end to end. A split sends a row to `left + 1` when its feature exceeds `threshold`."""

    width: int
    starts: Stored  # int32, each tree's first node, and the end
    feature: Stored  # int32
    threshold: Stored  # uint8
    left: Stored  # uint8, counted from the tree's first node; 0 in a leaf
    value: Stored  # float32

    @model_validator(mode="after")
    def _stays_in_bounds(self) -> Self:
        # The compiled code checks no index, so a file's arrays are checked here.
        sizes = np.diff(self.starts)
        position = np.arange(len(self.left)) - np.repeat(self.starts[:-1], sizes)
        child = self.left.astype(np.int64)
        if not (
            self.starts[0] == 0
            and len(self.feature) == len(self.threshold) == len(self.value) == len(self.left)
            and ((sizes > 0) & (sizes <= MOST_NODES)).all()
            and ((self.feature >= 0) & (self.feature < self.width)).all()
            and ((child == 0) | ((child > position) & (child + 1 < np.repeat(sizes, sizes)))).all()
        ):
            raise ValueError("the trees are inconsistent")
        return self

    @classmethod
    def empty(cls, width: int) -> "Forest":
        whole, byte = np.zeros(0, np.int32), np.zeros(0, np.uint8)
        starts = np.zeros(1, np.int32)
        return cls(width=width, starts=starts, feature=whole, threshold=byte, left=byte, value=np.zeros(0, np.float32))

    @classmethod
    def constant(cls, width: int, margin: float) -> "Forest":
        byte, value = np.zeros(1, np.uint8), np.array([margin], np.float32)
        return cls.empty(width)._with(np.arange(2), np.zeros(1, np.int32), byte, byte, value)

    @property
    def arrays(self) -> tuple[Array, ...]:
        return self.starts, self.feature, self.threshold, self.left, self.value

    @cached_property
    def used(self) -> Array:
        """The features that it splits on."""
        return np.unique(self.feature[self.left > 0]).astype(np.int64)

    def plus(self, other: "Forest") -> "Forest":
        joined = (np.concatenate(pair) for pair in zip(self.arrays[1:], other.arrays[1:], strict=True))
        return self._with(np.append(self.starts[:-1], self.starts[-1] + other.starts), *joined)

    def only_where(self, feature: int, *, is_zero: bool) -> "Forest":
        """Each tree under a new root, which gives 0 to the rows on the other side."""
        trees = len(self.starts) - 1
        # The root's children are the old root and a new leaf, in nodes 1 and 2.
        at = np.column_stack([self.starts[:-1], self.starts[:-1] + is_zero]).ravel()

        def widened(nodes: Array, root: int) -> Array:
            return np.insert(nodes, at, np.tile([root, 0], trees))

        left = widened(np.where(self.left > 0, self.left + 2, 0), 1)
        starts = self.starts + 2 * np.arange(trees + 1)
        return self._with(
            starts, widened(self.feature, feature), widened(self.threshold, 0), left, widened(self.value, 0)
        )

    def _with(self, starts: Array, feature: Array, threshold: Array, left: Array, value: Array) -> "Forest":
        return Forest(
            width=self.width,
            starts=starts.astype(np.int32),
            feature=feature,
            threshold=threshold,
            left=left,
            value=value,
        )

    def margins(self, features: Array) -> Array:
        """The sum over trees for each column of `features`, which is (width, rows)."""
        if len(features) != self.width:
            raise ValueError(f"expected {self.width} features")
        total = np.zeros(features.shape[1], np.float32)
        for start in range(0, len(total), BATCH):
            batch = np.ascontiguousarray(features[:, start : start + BATCH])
            add_trees(self.arrays, batch, batch.shape[1], total[start : start + BATCH])
        return total


@njit(cache=True, nogil=True)
def add_trees(forest: tuple[Array, ...], features: Array, count: int, total: Array) -> None:
    """Add every tree's leaf to `total`, for the first `count` columns of `features`."""
    starts, feature, threshold, left, value = forest
    if count < FEWEST_FOR_VECTORS:
        for tree in range(len(starts) - 1):
            first = starts[tree]
            for row in range(count):
                node = first
                while left[node]:
                    node = first + left[node] + (features[feature[node], row] > threshold[node])
                total[row] += value[node]
        return
    # Visiting every split for all rows has no branch and no gather, so it runs on byte vectors. Rows carry the mark
    # of the node that they are at. A split that sends them all one way hands its mark on, and costs nothing.
    least, most = _ranges(features, count)
    at, marks, leaves = (
        np.empty(count, np.uint8),
        np.zeros(MOST_NODES + 1, np.int64),
        np.zeros(MOST_NODES + 1, np.float32),
    )
    for tree in range(len(starts) - 1):
        first, marks[0], parted = starts[tree], 0, False
        for node in range(first, starts[tree + 1]):
            mark, child, which, limit = marks[node - first], left[node], np.uint64(feature[node]), threshold[node]
            if not child:
                if mark != UNREACHED:
                    leaves[mark] = value[node]
            elif mark == UNREACHED or most[which] <= limit:
                marks[child], marks[child + 1] = mark, UNREACHED
            elif least[which] > limit:
                marks[child], marks[child + 1] = UNREACHED, mark
            else:
                marks[child], marks[child + 1] = mark, child + 1
                here, there = np.uint8(mark), np.uint8(child + 1)
                if parted:
                    for row in range(count):
                        at[row] = there if (at[row] == here) & (features[which, row] > limit) else at[row]
                else:
                    for row in range(count):
                        at[row] = there if features[which, row] > limit else here
                parted = True
        if parted:
            for row in range(count):
                total[row] += leaves[at[row]]
        elif leaves[0]:
            for row in range(count):
                total[row] += leaves[0]


@njit(cache=True, nogil=True)
def _ranges(features: Array, count: int) -> tuple[Array, Array]:
    least, most = np.empty(len(features), np.uint8), np.empty(len(features), np.uint8)
    for which in range(len(features)):
        column, low, high = features[which], np.uint8(255), np.uint8(0)
        for row in range(count):
            low, high = min(low, column[row]), max(high, column[row])
        least[which], most[which] = low, high
    return least, most
