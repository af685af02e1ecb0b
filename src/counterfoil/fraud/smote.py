"""SMOTE (Chawla et al., 2002) for rows of numbers, dates, categories and blanks."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import Column

NEIGHBOURS = 5
MOST_CANDIDATES = 20_000  # neighbours are sought among this many rows, so time grows with rows and not their square
CATEGORY_WIDTH = 16
ORDERED = ("integer", "money", "float", "date", "timestamp")


def smote(rows: pl.DataFrame, columns: list[Column], count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Each new row lies between a row and one of its nearest neighbours. A category comes from one of the two."""
    from sklearn.neighbors import NearestNeighbors

    if rows.height < 2:
        raise CounterfoilError("SMOTE needs at least 2 rows of the rare class, and there is 1. Use oversample.")
    parts = [_coordinates(rows[column.name], column, rng) for column in columns if column.type != "identifier"]
    points = np.column_stack([np.zeros(rows.height), *parts]).astype(np.float32)
    candidates = rng.permutation(rows.height)[:MOST_CANDIDATES]
    search = NearestNeighbors(n_neighbors=min(NEIGHBOURS + 1, len(candidates)), algorithm="brute")
    nearest = candidates[search.fit(points[candidates]).kneighbors(points, return_distance=False)[:, 1:]]
    base = rng.integers(rows.height, size=count)
    other = nearest[base, rng.integers(nearest.shape[1], size=count)]
    step = rng.random(count)

    def between(column: Column) -> pl.Series:
        values = rows[column.name]
        if column.type == "identifier":
            return values[base]
        if column.type not in ORDERED:
            return values[np.where(rng.random(count) < step, other, base)]
        start, end = (values.to_physical()[side] for side in (base, other))
        move = ((end.cast(pl.Float64) - start.cast(pl.Float64)) * pl.Series(step)).fill_nan(0).fill_null(0)
        if not values.dtype.is_float():
            # Whole seconds stay whole seconds, and multiples of 100 stay multiples of 100.
            unit = int(np.gcd.reduce(values.to_physical().drop_nulls().to_numpy())) or 1
            return (start + (move / unit).round().cast(pl.Int64) * unit).cast(start.dtype).cast(values.dtype)
        return (start + move if column.decimals is None else (start + move).round(column.decimals)).cast(values.dtype)

    return pl.DataFrame([between(column) for column in columns])


def _coordinates(values: pl.Series, column: Column, rng: np.random.Generator) -> Array:
    """Numbers in standard deviations, and categories as points about 1 apart."""
    if column.type in ORDERED:
        numbers = values.to_physical().cast(pl.Float64).to_numpy()
        given = np.isfinite(numbers)
        if not given.any():
            return np.zeros(len(values))
        return np.where(given, (numbers - numbers[given].mean()) / (numbers[given].std() or 1), 0)
    codes = values.cast(pl.String).rank("dense").fill_null(0).to_numpy()
    size = int(codes.max()) + 1
    # Random corners of a small cube stand in for one-hot columns when there are many categories.
    many = size > CATEGORY_WIDTH
    corners = rng.choice([-1, 1], (size, CATEGORY_WIDTH)) / CATEGORY_WIDTH**0.5 if many else np.eye(size)
    return corners[codes] / 2**0.5
