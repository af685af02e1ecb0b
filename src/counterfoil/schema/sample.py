"""Looking at part of large data, where all of it would cost more than reading it did."""

from typing import Any, TypeVar

import polars as pl

SAMPLE_ROWS = 100_000
STRETCHES = 20

Rows = TypeVar("Rows", pl.Series, pl.DataFrame)


def spread(values: Rows, count: int = SAMPLE_ROWS) -> Rows:
    """All the rows, if there are at most twice `count`; else that many, in stretches from the first to the last."""
    if len(values) <= 2 * count:
        return values
    length = count // STRETCHES
    starts = (stretch * (len(values) - length) // (STRETCHES - 1) for stretch in range(STRETCHES))
    return pl.concat([values.slice(start, length) for start in starts], rechunk=True)


def known_values(values: pl.Series, count: int = SAMPLE_ROWS) -> pl.Series:
    """A spread of the values that are not blank."""
    known = spread(values, count).drop_nulls()
    return known if len(known) >= count / 10 else spread(values.drop_nulls(), count)


def class_counts(label: pl.Series, most: int = 8) -> dict[Any, int] | None:
    """The rows with each value, or None if there are over `most` values. Comparing is far faster than hashing."""
    counts: dict[Any, int] = {}
    rest = label
    while rest.count():
        seen = known_values(rest, 2_000).unique().sort().to_list()
        if len(counts) + len(seen) > most:
            return None
        counts |= {value: int((rest == value).sum()) for value in seen}
        if sum(counts.values()) >= label.count():
            break
        rest = rest.filter(~rest.is_in(seen))
    return counts
