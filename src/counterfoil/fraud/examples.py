"""Labelled rows as training and testing see them."""

import logging
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.spread import Spread, Table, held, mapped
from counterfoil.history.features import FRAUD, UNKNOWN
from counterfoil.history.marks import labels, moment
from counterfoil.prepare.rarity import FEWEST
from counterfoil.stats.split import owners

log = logging.getLogger(__name__)


@dataclass
class Examples:
    """What splitting and scoring need to know of each example. Features are copied only when they are asked for."""

    table: Table  # the features of all rows of the data
    fraud: Array
    row: Array  # position in the data
    owner: Array  # the account as a code, else the row
    moment: Array | None  # microseconds, NaN where blank
    money: Array | None

    def __len__(self) -> int:
        return len(self.fraud)

    @property
    def features(self) -> Any:
        return self.table[self.row]

    def take(self, rows: Array) -> Self:
        parts: Any = {name: part[rows] if isinstance(part, np.ndarray) else part for name, part in vars(self).items()}
        return type(self)(**parts)

    def of_each(self, expression: pl.Expr) -> Array:
        """One value for each example, worked out from its features."""
        return held(mapped(lambda features: features.select(expression), self.table)).to_series().to_numpy()[self.row]


def examples_of(rows: Table, inputs: Inputs, past: pl.DataFrame | None = None) -> Examples:
    """The rows that have a label. The others still count as their accounts' past."""
    if isinstance(rows, Spread):
        from counterfoil.fraud.cluster.exchange import spread_features

        table: Table = spread_features(inputs, rows)
    else:
        table = inputs.features(rows, past)
    outline = held(mapped(partial(_outline, inputs), rows))
    label, row = outline["label"].to_numpy(), np.arange(len(rows))
    owner = row
    if "account" in outline:
        account = str(inputs.data.roles.account)
        owner = owners(outline.select(pl.col("account").alias(account)), inputs.data)
    elif inputs.data.shape == "ledger" and inputs.data.roles.account is None:  # one person's statement
        owner = np.zeros_like(row)
    times, money = (outline[name].to_numpy() if name in outline else None for name in ("moment", "money"))
    examples = Examples(table, label == FRAUD, row, owner, times, money)
    if blanks := int((label == UNKNOWN).sum()):
        log.info(f"{blanks:,} rows have no label yet, and are neither learned from nor tested on.")
        return examples.take(np.flatnonzero(label != UNKNOWN))
    return examples


def _outline(inputs: Inputs, frame: pl.DataFrame) -> pl.DataFrame:
    roles = inputs.data.roles
    parts = {
        "label": labels(frame, roles),
        "account": roles.account if roles.account in frame.columns else None,
        "moment": moment(frame, roles.time, inputs.time_unit).cast(pl.Float64) if roles.time in frame.columns else None,
        "money": inputs.size_of_amount,
    }
    given = {name: part for name, part in parts.items() if part is not None}
    return frame.with_columns(**given).select(*given)


def require_enough(examples: Examples, label: str) -> None:
    frauds = int(examples.fraud.sum())
    if min(frauds, len(examples) - frauds) < FEWEST:
        raise CounterfoilError(
            f"Column {label!r} marks {frauds:,} frauds and {len(examples) - frauds:,} genuine rows. Training needs at "
            f"least {FEWEST} of each, and a useful detector needs far more."
        )
