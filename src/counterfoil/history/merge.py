"""Rows to score, joined to their past so that a row in both counts once."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.history.features import UNKNOWN, Features
from counterfoil.history.marks import History, oldest_first


def features_of(history: History, rows: pl.DataFrame, past: pl.DataFrame | None = None) -> Features:
    """The history features of `rows`, in their order. Each sees the earlier rows of both frames."""
    marks = history.marks(rows)
    order = oldest_first(marks)
    marks = marks[order]
    if past is None or past is rows or past.is_empty():
        return history.features(marks, order)
    earlier = history.marks(past)
    past_order = oldest_first(earlier)
    earlier = earlier[past_order]
    keys = [name for name in history.keys if name in rows.columns and name in past.columns]

    def identity(own: pl.DataFrame, frame: pl.DataFrame, order: Array) -> pl.DataFrame:
        return own.drop("label").hstack([frame[name].gather(order).alias(f"key {name}") for name in keys])

    place = _places(identity(marks, rows, order), identity(earlier, past, past_order))
    is_new = place < 0
    label, own_label = earlier["label"].to_numpy().copy(), marks["label"].to_numpy()
    relabelled = ~is_new & (own_label != UNKNOWN)
    label[place[relabelled]] = own_label[relabelled]
    place[is_new] = earlier.height + np.arange(is_new.sum())
    together = pl.concat([earlier.with_columns(label=label), marks.filter(is_new)])
    return history.features(together, place[order])


def _places(rows: pl.DataFrame, past: pl.DataFrame) -> Array:
    """Where each row is in `past`, or -1. Two equal payments match two equal rows there, not the same one twice."""
    candidates = past.select(pl.arg_where(pl.col("moment") >= rows["moment"].min())).to_series().to_numpy().astype(int)

    def keyed(frame: pl.DataFrame) -> pl.DataFrame:
        keys = pl.DataFrame({"row": frame.hash_rows()})
        repeat = pl.int_range(pl.len()).over("row") if keys["row"].n_unique() < keys.height else pl.lit(0, pl.Int64)
        return keys.with_columns(repeat=repeat)

    known = keyed(past[candidates]).with_columns(place=candidates)
    matched = keyed(rows).join(known, on=["row", "repeat"], how="left", maintain_order="left")
    return matched["place"].fill_null(-1).to_numpy().copy()
