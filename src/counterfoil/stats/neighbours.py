"""Exact nearest neighbours over mixed columns, held as 16-bit positions so that one instruction compares many."""

import numpy as np
from numba import njit

from counterfoil.arrays import Array
from counterfoil.parallel import in_order

BLOCK = 512  # records compared at once; a block stays in the cache while every query visits it
QUERIES_PER_JOB = 512
FARTHEST = np.iinfo(np.int16).max
NOBODY = -1


class Neighbours:
    """Searches `points`, of shape (columns, records).

    A distance is a sum over columns. A category adds `cap` if it differs, and a number adds its difference,
    up to `cap`. Ties go to a random record, so that the order of the file has no say.
    """

    def __init__(self, points: Array, owners: Array, is_category: Array, cap: int, rng: np.random.Generator) -> None:
        columns, count = points.shape
        assert columns * cap < FARTHEST
        self._order = np.resize(rng.permutation(count), -(-count // BLOCK) * BLOCK)
        self._blocks = np.ascontiguousarray(points[:, self._order].reshape(columns, -1, BLOCK).swapaxes(0, 1))
        self._owners = owners[self._order[:count]].astype(np.int64)
        self._is_category, self._cap = is_category, np.int16(cap)

    def search(
        self, queries: Array, count: int, *, using: Array | None = None, skipping: Array | None = None
    ) -> tuple[Array, Array]:
        """The `count` nearest records to each query, and their distances, nearest first.

        `using` marks the columns to compare, for all queries or for each. `skipping` names, for each query, an
        owner whose records are passed over.
        """
        rows = np.ascontiguousarray(queries.T)
        used = np.broadcast_to(True if using is None else using, rows.shape).copy()
        skipped = np.full(len(rows), NOBODY) if skipping is None else skipping.astype(np.int64)
        found = np.zeros((len(rows), count), np.int64)
        distances = np.full((len(rows), count), FARTHEST, np.int16)

        def work(start: int) -> None:
            part = slice(start, start + QUERIES_PER_JOB)
            records = self._blocks, self._owners, self._is_category, self._cap
            _search(rows[part], used[part], skipped[part], *records, found[part], distances[part])

        list(in_order(work, range(0, len(rows), QUERIES_PER_JOB)))
        return self._order[found], distances.astype(np.int64)


@njit(cache=True, nogil=True)
def _search(
    queries: Array,
    used: Array,
    skipped: Array,
    blocks: Array,
    owners: Array,
    is_category: Array,
    cap: np.int16,
    found: Array,
    distances: Array,
) -> None:
    totals, last = np.empty(BLOCK, np.int16), found.shape[1] - 1
    for block in range(len(blocks)):
        for query in range(len(queries)):
            if _compare(queries[query], used[query], blocks[block], is_category, cap, totals) >= distances[query, last]:
                continue
            for record in range(block * BLOCK, min((block + 1) * BLOCK, len(owners))):
                total, place = totals[record - block * BLOCK], last
                if total >= distances[query, last] or owners[record] == skipped[query]:
                    continue
                while place and distances[query, place - 1] > total:
                    distances[query, place], found[query, place] = distances[query, place - 1], found[query, place - 1]
                    place -= 1
                distances[query, place], found[query, place] = total, record


@njit(inline="always")
def _compare(query: Array, used: Array, block: Array, is_category: Array, cap: np.int16, totals: Array) -> np.int16:
    """Fill `totals` with the distances to a block's records, and return the least. The casts keep it 16-bit."""
    for lane in range(BLOCK):
        totals[lane] = 0
    for column in range(len(query)):
        own = query[column]
        if used[column] and is_category[column]:
            for lane in range(BLOCK):
                totals[lane] += cap * (block[column, lane] != own)
        elif used[column]:
            for lane in range(BLOCK):
                totals[lane] += min(np.int16(max(block[column, lane], own) - min(block[column, lane], own)), cap)
    least = totals[0]
    for lane in range(BLOCK):
        least = min(least, totals[lane])
    return least
