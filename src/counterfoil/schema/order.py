"""Putting rows in order of account and time."""

from typing import NamedTuple

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.schema.model import Roles


class Order(NamedTuple):
    places: Array  # of the rows in the input
    account: Array  # of the rows in their new order, as codes from 0
    was_newest_first: bool
    was_by_account: bool


def time_order(frame: pl.DataFrame, roles: Roles) -> Order:
    """Rows of one time stay as they were booked, if the file shows it. Blanks come last."""
    owners = _as_numbers(frame[roles.account]) if roles.account else pl.zeros(len(frame), pl.UInt8, eager=True)
    keys = pl.DataFrame({"owner": owners, "time": frame[roles.time or ""].to_physical()}).with_row_index("place")
    keys = keys.sort("owner", maintain_order=True, nulls_last=True)
    account = keys["owner"].rle_id()
    steps = keys["time"].diff().filter(account == account.shift())
    back, forward = (steps < 0).sum(), (steps > 0).sum()
    newest_first = back > 3 * forward  # a shuffled file has as many of each
    if back or steps.has_nulls():
        keys = (keys.reverse() if newest_first else keys).sort("owner", "time", maintain_order=True, nulls_last=True)
    by_account = not len(frame) or owners.rle_id()[-1] == account[-1]
    places, codes = (values.to_numpy().astype(np.int64) for values in (keys["place"], account))
    return Order(places, codes, newest_first, by_account)


def _as_numbers(keys: pl.Series) -> pl.Series:
    """In the same order. Sorting text is slow, so each value is sorted just once."""
    if keys.dtype != pl.String:
        return keys
    return keys.cast(pl.Enum(keys.unique().drop_nulls().sort())).to_physical()
