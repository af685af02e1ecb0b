"""A column's cells: its categories, or the bins of its numbers. Those that are not public are paid for."""

from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import Field

from counterfoil.arrays import Array
from counterfoil.generators.private.budget import Budget, Counts, Units
from counterfoil.store.record import Record

MOST_CATEGORIES = 100
NAMING = 0.75  # the part of a column's cost that goes on finding its categories
LIKELY, SURE = 1.5, 3.5  # deviations above zero
MOSTLY_UNNAMED = 0.3
MADE_UP, FIRST_MADE_UP = 500, 900_000_001
OTHER = "other"


class Categories(Record):
    """A cell for each of `values`, where None is a blank, and one more for all of `pool`."""

    kind: Literal["categories"] = "categories"
    values: list[str | None]
    pool: list[str] = []

    def encode(self, text: pl.Series) -> Array:
        """What has no cell goes to the pool, or else to the commonest value."""
        rest = len(self.values) if self.pool else 0
        known = pl.Series(self.values, dtype=pl.String)
        places = range(len(known))
        return text.replace_strict(known, places, default=rest, return_dtype=pl.Int64).to_numpy()

    def decode(self, cells: Array, rng: np.random.Generator) -> pl.Series:
        pooled = rng.integers(max(len(self.pool), 1), size=len(cells)) * (cells == len(self.values))
        return pl.Series([*self.values, *self.pool], dtype=pl.String).gather(cells + pooled)


class Bins(Record):
    """Cells from `lows` up to, but not including, `highs`, in steps of `10**-decimals`. A last one may be the blank."""

    kind: Literal["bins"] = "bins"
    decimals: int = 0
    lows: list[float]
    highs: list[float]
    blank: bool = False

    def encode(self, numbers: pl.Series) -> Array:
        """A number outside every bin goes to the nearest, and a blank that has no cell to the middle one."""
        steps = in_steps(numbers, self.decimals)
        between = (np.array(self.highs[:-1]) - 1 + self.lows[1:]) / 2
        blank = len(self.lows) if self.blank else len(self.lows) // 2
        return np.where(np.isnan(steps), blank, between.searchsorted(steps))

    def decode(self, cells: Array, rng: np.random.Generator) -> pl.Series:
        lows, highs = np.array([*self.lows, np.nan])[cells], np.array([*self.highs, np.nan])[cells]
        steps = np.floor(lows + rng.random(len(cells)) * (highs - lows))
        return pl.Series(steps / 10**self.decimals, nan_to_null=True)


Codec = Annotated[Categories | Bins, Field(discriminator="kind")]


def in_steps(numbers: pl.Series, decimals: int) -> Array:
    return (numbers.cast(pl.Float64) * 10**decimals).round().to_numpy() + 0.0


def listed_categories(
    text: pl.Series, public: list[str], units: Units, budget: Budget, share: float
) -> tuple[Categories, Counts]:
    """Count public categories. Those that noise would drown share a cell."""
    every = Categories(values=[*public, None], pool=[OTHER])
    counts, deviation = budget.count(units, every.encode(text), len(public) + 2, share)
    order = np.argsort(-counts[: len(public)], kind="stable")
    own = min(int((counts[order] > LIKELY * deviation).sum()), MOST_CATEGORIES)
    kept = [*order[:own], *[len(public)] * bool(counts[len(public)] > SURE * deviation)]
    codec = Categories(values=[every.values[i] for i in kept], pool=[public[i] for i in np.sort(order[own:])])
    pooled = max(counts[order[own:]].sum() + counts[-1], deviation / 2)
    return codec, Counts(np.array([*counts[kept], *[pooled] * bool(codec.pool)]), deviation)


def found_categories(
    text: pl.Series, in_digits: bool, units: Units, budget: Budget, share: float
) -> tuple[Categories, Counts]:
    """Name the common categories. The rest become one, or made-up ones if they are a large part of the column."""
    common, first = budget.common(units, text, share * NAMING)
    named = common.head(MOST_CATEGORIES).to_list()
    every = Categories(values=[*named, None], pool=[OTHER])
    counts, deviation = budget.count(units, every.encode(text), len(named) + 2, share * (1 - NAMING))
    if named:
        earlier = first.values[: len(named)]
        scale = max(counts[:-2].sum(), deviation) / earlier.sum() if units.owner is not None else 1
        counts[:-2] = NAMING * earlier * scale + (1 - NAMING) * counts[:-2]
    blank, rest = counts[-2:] > SURE * deviation
    pool = [OTHER] * bool(rest and not in_digits)
    if (rest and counts[-1] > MOSTLY_UNNAMED * counts.sum()) or not (named or blank):
        pool = [str(FIRST_MADE_UP + i) if in_digits else f"{OTHER} {i + 1}" for i in range(MADE_UP)]
    kept = [*[True] * len(named), blank, bool(pool)]
    return Categories(values=named + [None] * bool(blank), pool=pool), Counts(counts[kept], deviation * 0.75)
