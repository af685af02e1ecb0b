"""Rows to score, joined to their past so that a row in both counts once."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.history.features import UNKNOWN, Features
from counterfoil.history.marks import History, oldest_first


def features_of(history: History, rows: pl.DataFrame, past: pl.DataFrame | None = None) -> Features:
    """The history features of `rows`, in their order. Each sees the earlier rows of both frames."""
    if past is None or past is rows or past.is_empty():
        return history.features(*_in_turn(history.marks(rows)))
    keys = history.shared_keys(rows.columns, past.columns)
    marks, order = _in_turn(history.marks(rows, keys))
    together, place = merged(marks, _in_turn(history.marks(past, keys))[0])
    return history.features(together, place[order])


def _in_turn(marks: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """The marks oldest first, and where each of them went."""
    order = oldest_first(marks)
    return marks[order], order


def merged(marks: pl.DataFrame, earlier: pl.DataFrame) -> tuple[pl.DataFrame, Array]:
    """`earlier` and then the marks that it lacks, and the position there of each of `marks`. Both are oldest first."""
    place = _places(marks.drop("label"), earlier.drop("label"))
    is_new = place < 0
    label, own_label = earlier["label"].to_numpy().copy(), marks["label"].to_numpy()
    relabelled = ~is_new & (own_label != UNKNOWN)
    label[place[relabelled]] = own_label[relabelled]
    place[is_new] = earlier.height + np.arange(is_new.sum())
    return pl.concat([earlier.with_columns(label=label), marks.filter(is_new)]).drop("keys", strict=False), place


def _places(rows: pl.DataFrame, past: pl.DataFrame) -> Array:
    """Where each row is in `past`, or -1. Two equal payments match two equal rows there, not the same one twice."""
    recent = pl.col("moment") >= pl.lit(rows["moment"].min(), pl.Int64)
    candidates = past.select(pl.arg_where(recent)).to_series().to_numpy().astype(int)

    def keyed(frame: pl.DataFrame) -> pl.DataFrame:
        keys = pl.DataFrame({"row": frame.hash_rows()})
        repeat = pl.int_range(pl.len()).over("row") if keys["row"].n_unique() < keys.height else pl.lit(0, pl.Int64)
        return keys.with_columns(repeat=repeat)

    known = keyed(past[candidates]).with_columns(place=candidates)
    matched = keyed(rows).join(known, on=["row", "repeat"], how="left", maintain_order="left")
    return matched["place"].fill_null(-1).to_numpy().copy()
