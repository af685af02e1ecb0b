"""Rows grouped by a key and kept in time order, so that any look back is two searches and a subtraction."""

from collections.abc import Sequence

import numpy as np

from counterfoil.arrays import Array

INDEX_BITS = 32


def stable_order(codes: Array) -> Array:
    # Sorting code and position packed into one integer is several times faster than a stable argsort.
    packed = (codes.astype(np.int64) << INDEX_BITS) | np.arange(len(codes))
    packed.sort()
    return packed & ((1 << INDEX_BITS) - 1)


class Track:
    """Rows that share all of `keys` (integer codes) form a group. `time` is in seconds and ascending.

    Positions are in group order. `at` holds those of the `wanted` rows, and every answer is for those rows.
    No look back may be longer than `reach` seconds.
    """

    def __init__(self, keys: Sequence[Array], time: Array, wanted: Array, reach: int) -> None:
        order = stable_order(keys[0])
        for key in keys[1:]:
            order = order[stable_order(key[order])]
        opens = np.zeros(len(order), bool)
        for key in keys:
            grouped = key[order]
            opens[1:] |= grouped[1:] != grouped[:-1]
        self.order = order
        # One clock for all groups, with a pause between them that no look back can cross.
        self.clock = np.cumsum(opens) * (int(time[-1] - time[0]) + reach + 1) + time[order]
        place = np.full(len(order), -1, np.int32)
        place[wanted] = np.arange(len(wanted), dtype=np.int32)
        place = place[order]
        self.at = np.flatnonzero(place >= 0)
        self.now = self.clock[self.at]
        self._back = np.empty(len(wanted), np.intp)
        self._back[place[self.at]] = np.arange(len(wanted))

    def since(self, seconds: int) -> Array:
        """The position of the group's first row that is at most `seconds` old."""
        return np.searchsorted(self.clock, self.now - seconds)

    def age(self, position: Array, exists: Array) -> Array:
        """Seconds since the row at `position`, or NaN."""
        return np.where(exists, self.now - self.clock.take(position, mode="clip"), np.nan)

    def in_wanted_order(self, features: dict[str, Array]) -> dict[str, Array]:
        return {name: values.astype(np.float32)[self._back] for name, values in features.items()}


def running(values: Array) -> Array:
    """Totals with `totals[end] - totals[start]` the sum of a span. Integers, so earlier rows cannot change it."""
    totals = np.zeros(len(values) + 1, np.int64)
    np.cumsum(values, out=totals[1:])
    return totals


def latest(flags: Array) -> Array:
    """`latest(flags)[end]` is the last flagged position before `end`, or -1."""
    last = np.full(len(flags) + 1, -1)
    np.maximum.accumulate(np.where(flags, np.arange(len(flags)), -1), out=last[1:])
    return last
