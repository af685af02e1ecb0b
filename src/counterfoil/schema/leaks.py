"""Columns that give the label away."""

from collections.abc import Callable

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.schema.model import Schema
from counterfoil.schema.sample import class_counts

GIVEAWAY = 0.95  # F1 of one column alone, for the rarer class, on rows it has not seen
MIN_CASES = 10
MAX_CLASS_ROWS = 50_000
BINS = 64


def label_leaks(
    frame: pl.DataFrame, schema: Schema, rows_at: Callable[[Array], pl.DataFrame] | None = None
) -> list[str]:
    """The columns from which, each alone, a two-class label can be read almost without error.

    Such a column was usually filled in after the outcome was known. Identifiers and a ledger's own account, time
    and money are not looked at. With `rows_at`, which fetches the rows at some places, `frame` needs only the label.
    """
    roles = schema.roles
    counts = class_counts(frame[roles.label], 2) if roles.label is not None and roles.label in frame else None
    if not counts or len(counts) != 2 or min(counts.values()) < MIN_CASES:
        return []
    label, (rarer, commoner) = frame[str(roles.label)], sorted(counts, key=lambda value: (counts[value], value))
    rare_stride, stride = (-(-counts[value] // MAX_CLASS_ROWS) for value in (rarer, commoner))
    rare, spaced = (label == rarer).arg_true().to_numpy()[::rare_stride], np.arange(0, len(label), stride)
    taken = np.r_[rare, spaced[(label.gather(spaced) == commoner).fill_null(False).to_numpy()]]
    own = {roles.label, roles.account, roles.time, roles.amount, roles.debit, roles.credit, roles.balance}
    suspects = [c.name for c in schema.columns if c.name not in own and c.type != "identifier"]
    if not (suspects := [name for name in suspects if rows_at or name in frame]):
        return []
    rows = rows_at(taken) if rows_at else frame.select(suspects)[taken]
    is_rare = np.arange(len(taken)) < len(rare)
    weight = np.where(is_rare, 1, stride / rare_stride)
    return [name for name in suspects if _f1_alone(rows[name], is_rare, weight) >= GIVEAWAY]


def _f1_alone(values: pl.Series, is_rare: Array, weight: Array) -> float:
    """Call each row as the other rows with its value would, and score those calls."""
    codes = values.rank("dense").fill_null(0).to_numpy().astype(np.int64)
    if values.dtype != pl.String and codes.max() > BINS:
        # Edges come from each class, so that a threshold between them is among the edges.
        levels = np.linspace(0, 1, BINS // 2)
        edges = np.r_[np.quantile(codes[is_rare], levels), np.quantile(codes[~is_rare], levels), 0.5]
        codes = np.searchsorted(np.unique(edges), codes) + np.searchsorted(np.unique(edges), codes, side="right")
    vote = np.where(is_rare, weight, -weight)
    lead = np.bincount(codes, vote)[codes] - vote
    lone = np.bincount(codes)[codes] == 1
    # Values seen once, such as case numbers, are judged together.
    called = np.where(lone, vote[lone].sum() - vote > 0, lead > 0)
    return float(2 * (called & is_rare).sum() / (weight[called].sum() + is_rare.sum()))
