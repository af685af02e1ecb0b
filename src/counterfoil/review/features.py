"""What a reviewer can see in a field: its value, and how it stands to another field or to the account's past."""

from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.review.rows import Rows
from counterfoil.store.record import Record, Stored

THURSDAY = 3  # the weekday of 1 January 1970, from Monday
MOST_ZEROS = 8

Kind = Literal[
    "value",
    "size",  # without the sign
    "blank",
    "zeros",  # how round it is: 0 for a whole number, -2 for one with cents
    "weekday",
    "day",
    "hour",
    "ratio",  # to `other`
    "difference",
    "share",  # of this value among the real rows that have the same `other`
    "relative",  # to the usual size in those rows
    "gap",  # days since the account's last row, or its last with the same `other`
    "change",  # ratio to that row's value
    "rows",  # in the account
]


class Feature(Record):
    """A number for each row. `keys` (ascending) and `values` are the look-up table of "share" and "relative"."""

    kind: Kind
    column: str
    other: str | None = None
    keys: Stored | None = None
    values: Stored | None = None

    def of(self, rows: Rows) -> Array:
        own = rows.columns[self.column]
        other = own if self.other is None else rows.columns[self.other]
        with np.errstate(divide="ignore", invalid="ignore"):
            return self._of(own, other, rows.owner).astype(np.float64)

    def _of(self, own: Array, other: Array, owner: Array) -> Array:
        match self.kind:
            case "value":
                return own
            case "size":
                return np.abs(own)
            case "blank":
                return np.isnan(own)
            case "zeros":
                return _zeros(own)
            case "weekday":
                return (own // SECONDS_A_DAY + THURSDAY) % 7
            case "day":
                days = pl.Series(own // SECONDS_A_DAY, nan_to_null=True).cast(pl.Int32).cast(pl.Date)
                return days.dt.day().cast(pl.Float64).to_numpy()
            case "hour":
                return own % SECONDS_A_DAY // 3600
            case "ratio":
                return np.abs(own / other)
            case "difference":
                return own - other
            case "share":
                return self._looked_up(pair_keys(other, own), 0.0)
            case "relative":
                return np.abs(own) / self._looked_up(other, np.nan)
            case "gap":
                return own // SECONDS_A_DAY - self._before(own, other, owner) // SECONDS_A_DAY
            case "change":
                return np.abs(own / self._before(own, other, owner))
            case "rows":
                return np.bincount(owner)[owner]

    def _looked_up(self, keys: Array, otherwise: float) -> Array:
        assert self.keys is not None
        assert self.values is not None
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return np.where(self.keys[places] == keys, self.values[places], otherwise)

    def _before(self, own: Array, other: Array, owner: Array) -> Array:
        rows = pl.DataFrame({"own": own, "other": other, "owner": owner})
        before = pl.col("own").shift().over("owner", *(["other"] if self.other else []))
        return rows.select(before).to_series().to_numpy()


def pair_keys(first: Array, second: Array) -> Array:
    """One number for each pair of codes or numbers. Blanks equal each other."""
    bits = [np.nan_to_num(values + 0.0, nan=np.inf, posinf=np.inf).view(np.uint64) for values in (first, second)]
    # A float's low bits are mostly zero, so the halves of one are swapped to keep the two apart.
    return ((bits[0] << np.uint64(32) | bits[0] >> np.uint64(32)) ^ bits[1]).view(np.int64)


def _zeros(values: Array) -> Array:
    cents = np.rint(np.abs(values) * 100)
    zeros = sum((cents % 10**power == 0 for power in range(1, MOST_ZEROS)), np.full(len(values), -2))
    return np.where(cents > 0, zeros, np.nan)
