"""What in a data set would mislead a model."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from counterfoil.schema import signs, words
from counterfoil.schema.leaks import label_leaks
from counterfoil.schema.model import Schema

SHORTEST_GAP_DAYS = 7
MISSED_ROWS = 20  # a quiet spell is a gap only if this many rows would usually fall in it
GAPS_SHOWN = 3
FAR_OUT = 50  # times the amount that all but one row in a thousand stay under
ROWS_FOR_PERCENTILE = 200
REPEATED_SHARE = 0.01


def find_cautions(frame: pl.DataFrame, schema: Schema) -> list[str]:
    checks = _mixed_currencies, _missing_periods, _leaks, _far_amounts, _repeated_rows
    return [caution for check in checks for caution in check(frame, schema)]


def mixed_currencies(where: str, count: int) -> str:
    return f"Column '{where}' has {count} currencies, but amounts are modelled as one. Convert them or split the file."


def _mixed_currencies(frame: pl.DataFrame, schema: Schema) -> Iterator[str]:
    for column in schema.columns:
        # The currency that a purchase was made in says nothing of the booked amount.
        if column.type == "category" and not words.says(column.name, words.SECONDARY):
            values = frame[column.name].drop_nulls().unique().cast(pl.String).str.to_uppercase().unique()
            coded = values.str.contains(f"^(?:{words.CURRENCY_CODES})$").all()
            if len(values) > 1 and (coded or words.says(column.name, words.CURRENCY)):
                yield mixed_currencies(column.name, len(values))


def _missing_periods(frame: pl.DataFrame, schema: Schema) -> Iterator[str]:
    time = schema.roles.time
    if time is None or not frame[time].dtype.is_temporal():
        return
    days, rows = np.unique(frame[time].drop_nulls().dt.date().to_numpy(), return_counts=True)
    steps = np.diff(days).astype(int)
    if len(steps) < 3:
        return
    usual = np.quantile(steps, 0.9, method="lower")  # allows for weekends, and for data that comes once a month
    missed = (steps - usual) * np.median(rows) / np.median(steps)
    gaps = np.flatnonzero((steps > max(SHORTEST_GAP_DAYS, 1.5 * usual)) & (missed >= MISSED_ROWS))
    if len(gaps):
        longest = np.sort(gaps[np.argsort(-steps[gaps], kind="stable")[:GAPS_SHOWN]])
        spans = ", ".join(f"{days[i] + 1} to {days[i + 1] - 1}" for i in longest)
        more = f" and {len(gaps) - GAPS_SHOWN} shorter periods" if len(gaps) > GAPS_SHOWN else ""
        yield f"Column '{time}' has no rows from {spans}{more}. If data is missing, a model will learn it as a lull."


def _leaks(frame: pl.DataFrame, schema: Schema) -> Iterator[str]:
    for name in label_leaks(frame, schema):
        yield (
            f"Column '{name}' alone gives the label '{schema.roles.label}' away. "
            "If it is filled in after the outcome is known, a detector must not use it."
        )


def _far_amounts(frame: pl.DataFrame, schema: Schema) -> Iterator[str]:
    sizes = frame.select(signs.written_amount(schema.roles).abs()).to_series().drop_nulls().to_numpy()
    usual = np.quantile(sizes, 0.999, method="lower") if len(sizes) >= ROWS_FOR_PERCENTILE else 0
    if usual > 0 and (count := int((sizes > FAR_OUT * usual).sum())):
        yield (
            f"{count:,} amount(s) are over {FAR_OUT} times the 99.9th percentile. "
            "Check for another currency or a slipped decimal mark."
        )


def _repeated_rows(frame: pl.DataFrame, schema: Schema) -> Iterator[str]:
    repeats = len(frame) - frame.hash_rows().n_unique()
    if repeats > REPEATED_SHARE * len(frame):
        yield f"{repeats:,} rows repeat an earlier row exactly. If exports overlap, they count twice."
