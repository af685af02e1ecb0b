"""Numbers, dates and times: into floats on a grid, and back."""

from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare.rarity import FEWEST, count_units, public_bounds, reach
from counterfoil.prepare.table import SECONDS_A_DAY, SIGNIFICANT_DIGITS, Grid
from counterfoil.schema.model import Column
from counterfoil.store.record import Record

NUMBER_TYPES = ("integer", "money", "float", "date", "timestamp")
FAR_OUTLIER = 10
FAR_PLACEHOLDER = 1e9  # times any ordinary value
LEAST_SHIFT, MOST_SHIFT = 0.04, 0.15


def as_floats(series: pl.Series) -> Array:
    """Numbers as they are, and dates and times as seconds on the local clock. Blanks and infinities are NaN."""
    if series.dtype.is_temporal():
        local = series.cast(pl.Datetime("us")) if series.dtype == pl.Date else series.dt.replace_time_zone(None)
        return local.dt.epoch("us").cast(pl.Float64).to_numpy() / 1e6
    values = series.cast(pl.Float64).to_numpy()
    return np.where(np.isfinite(values), values, np.nan)


class NumberCodec(Record):
    """How a column of numbers, dates or times maps to a grid."""

    kind: Literal["integer", "float", "date", "timestamp"]
    grid: Grid
    zone: str | None = None
    # A common placeholder such as 1e30 shares no grid with the other values, so a nearer number stands in for it.
    placeholders: list[tuple[float, float]] = []

    @classmethod
    def fit(cls, series: pl.Series, column: Column, units: Array) -> "NumberCodec":
        if series.dtype == pl.Date:
            return cls(kind="date", grid=Grid(step=SECONDS_A_DAY, calendar=True))
        values = as_floats(series)
        placeholders = _placeholders(values, units)
        values = without_far_outliers(_swapped(values, placeholders), units)
        if isinstance(series.dtype, pl.Datetime):
            grid = grid_of(values, units, 6 if (values % 1 > 0).any() else 0)
            return cls(kind="timestamp", grid=grid.model_copy(update={"calendar": True}), zone=series.dtype.time_zone)
        if series.dtype.is_integer():
            return cls(kind="integer", grid=grid_of(values, units, 0), placeholders=placeholders)
        return cls(kind="float", grid=grid_of(values, units, column.decimals), placeholders=placeholders)

    def encode(self, values: Array) -> Array:
        return _swapped(values, self.placeholders)

    def decode(self, values: Array) -> pl.Series:
        values = _swapped(values, [(stand_in, value) for value, stand_in in self.placeholders])
        if self.kind == "float":
            return pl.Series(values + 0.0, nan_to_null=True)  # adding 0 turns -0.0 into 0.0
        if self.kind == "integer":
            return pl.Series(np.rint(values), nan_to_null=True).cast(pl.Int128).clip(-(2**63), 2**63 - 1).cast(pl.Int64)
        times = pl.Series(np.rint(values * 1e6), nan_to_null=True).cast(pl.Int64).cast(pl.Datetime("us"))
        if self.kind == "date":
            return times.cast(pl.Date)
        if self.zone is None:
            return times
        zoned = times.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null")
        # A time that a clock change skips becomes the next full hour, which keeps times in order.
        later = times.dt.truncate("1h").dt.offset_by("1h")
        return zoned.fill_null(later.dt.replace_time_zone(self.zone, ambiguous="earliest", non_existent="null"))


def _placeholders(values: Array, units: Array) -> list[tuple[float, float]]:
    """The lowest and the highest value, each with its stand-in, if it is public and far beyond all the others."""
    if not len(present := values[~np.isnan(values)]):
        return []
    ends = present.min(), present.max()
    if not (ordinary := np.abs(present[~np.isin(present, ends)]).max(initial=0)):
        return []
    if not (far := [end for end in ends if abs(end) / FAR_PLACEHOLDER > ordinary]):
        return []
    stand_in = 10 ** np.ceil(np.log10(np.abs(present[~np.isin(present, far)]).max()) + 1)
    return [(end, np.sign(end) * stand_in) for end in far if count_units(units[values == end]) >= FEWEST]


def _swapped(values: Array, pairs: list[tuple[float, float]]) -> Array:
    for old, new in pairs:
        values = np.where(values == old, new, values)
    return values


def grid_of(values: Array, units: Array, decimals: int | None) -> Grid:
    """The coarsest grid that the values lie on."""
    used = ~np.isnan(values) & (values != 0)
    if decimals is None or np.abs(values[used]).max(initial=0) * 10.0**decimals >= 10 ** (SIGNIFICANT_DIGITS + 1):
        return Grid.fine_enough_for(values)
    if count_units(units[used]) < FEWEST:  # their common divisor could be one person's value
        return Grid(decimals=decimals)
    return Grid(
        decimals=decimals, step=max(int(np.gcd.reduce(np.rint(values[used] * 10**decimals).astype(np.int64))), 1)
    )


def without_far_outliers(values: Array, units: Array) -> Array:
    """Blanks in place of values far beyond the fifth unit's, which would set the grid and coarsen all the others."""
    sizes = np.nan_to_num(np.abs(values))
    largest = np.zeros(units.max() + 1)
    np.maximum.at(largest, units, sizes)
    fifth = np.sort(largest)[-FEWEST:][0]
    return np.where(sizes / FAR_OUTLIER > fifth, np.nan, values) if fifth else values


def within_public_bounds(values: Array, units: Array, grid: Grid) -> Array:
    """Values with the few outliers pulled in."""
    present = ~np.isnan(values)
    if not present.any():
        return values
    with np.errstate(over="ignore"):
        ticks = np.rint(grid.ticks(values)).clip(-(2.0**62), 2.0**62)
    low, high = public_bounds(ticks[present], units[present])
    return np.where((ticks < low) | (ticks > high), grid.values(ticks.clip(low, high)), values)


def shift_factor(rng: np.random.Generator) -> float:
    return float(1 + rng.choice([-1, 1]) * rng.uniform(LEAST_SHIFT, MOST_SHIFT))


def shifted(ticks: Array, factor: float) -> Array:
    """Scaled, about as round as they were and never the same, for data of too few people to hide among."""
    sizes, unit = np.abs(np.rint(ticks)), np.ones(len(ticks))
    for zeros in range(1, SIGNIFICANT_DIGITS):
        unit[(sizes % 10**zeros == 0) & (sizes >= 10 ** (zeros + 1))] = 10**zeros
    move = np.rint(sizes * abs(factor - 1) / unit).clip(1) * unit
    return np.sign(ticks) * np.where((factor < 1) & (move < sizes), sizes - move, sizes + move)


def is_public(values: Array, units: Array) -> Array:
    """For each row, whether enough units share its value."""
    distinct, codes = np.unique(values, return_inverse=True)
    return (reach(codes, units, len(distinct)) >= FEWEST)[codes]
