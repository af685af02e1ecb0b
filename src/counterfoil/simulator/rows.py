"""The rows that every rule writes, and the ways that times, amounts and references are spelt."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array

MINUTE, HOUR, DAY = 60, 3600, 86400


def rows(
    account: Array,
    second: Array,
    cents: Array,
    *,
    category: pl.Series | str,
    channel: pl.Series | str,
    reference: pl.Series | str,
) -> pl.DataFrame:
    """Transactions, with `account` counted within its block, `second` from the start, and money in positive."""
    numbers = pl.DataFrame({"account": account, "second": second, "cents": cents}).cast(pl.Int64)
    texts = {"category": category, "channel": channel, "reference": reference}
    return numbers.with_columns(
        **{name: pl.lit(text) if isinstance(text, str) else text for name, text in texts.items()}
    )


def repeated(counts: Array) -> Array:
    """Each index as many times as its count."""
    return np.repeat(np.arange(len(counts)), counts)


def to_cents(amount: Array, step: float | Array = 0.01) -> Array:
    """The nearest multiple of `step` above zero, in cents."""
    return (np.maximum(np.rint(amount / step), 1) * np.rint(step * 100)).astype(np.int64)


def ending_in_99(amount: Array) -> Array:
    return to_cents(amount, np.where(amount < 20, 1, 5)) - 1


def digits(numbers: Array, width: int) -> pl.Series:
    return pl.Series(numbers % 10**width).cast(pl.String).str.zfill(width)


def waking_time(rng: np.random.Generator, late_hours: Array) -> Array:
    """Seconds into the day, around lunch or the early evening, moved by each person's own habit."""
    count = len(late_hours)
    hour = np.where(rng.random(count) < 0.5, 12, 17.5) + late_hours + rng.normal(0, 2.3, count)
    return (hour % 24 * HOUR).astype(np.int64)
