"""Finding each account's recurring payments. No account's result depends on another's rows, so this costs nothing."""

import polars as pl

# Name, and the shortest and longest gap in days.
CADENCES = {"monthly": (26, 35), "weekly": (6, 8), "fortnightly": (13, 15), "quarterly": (85, 97)}
FEWEST_PAYMENTS = 3
REGULAR, STEADY = 0.75, 0.7  # of the gaps, and of the amounts that equal the one before
LAST_OF_MONTH = 31


def with_series(rows: pl.DataFrame) -> pl.DataFrame:
    """Add `series` (a row number, or null), and `habit`: 0, or twice the cadence's place plus 1, or 2 if it varies.

    `rows` are in order of `owner` and `day`. Payments that agree in `key` are tried first, and then those that also
    agree in `size`.
    """
    rows = rows.with_row_index("row").with_columns(series=pl.lit(None, pl.UInt32), habit=pl.lit(0, pl.Int8))
    for group in (["owner", "key"], ["owner", "key", "size"]):
        free = rows.select("row", "day", "size", "series", last=pl.col("row").max().over(group))
        free = free.filter(pl.col("series").is_null()).select("row", "day", "size", series="last").sort("series", "row")
        found = free.select("row", "series").join(_habits(free), "series")
        rows = _with_found(rows, found)
    return rows.drop("key")


def _with_found(rows: pl.DataFrame, found: pl.DataFrame) -> pl.DataFrame:
    """`rows`, with the values that `found` has for some of them."""
    return rows.with_columns(rows[own.name].clone().scatter(found["row"], own) for own in found.drop("row"))


def _habits(rows: pl.DataFrame) -> pl.DataFrame:
    """Each `series` that is one, with its `habit`. `rows` are in order of `series` and `day`."""
    steps = rows.select("series", pl.col("day", "size").diff()).filter(pl.col("series") == pl.col("series").shift())
    shares = steps.select(
        "series",
        *(pl.col("day").is_between(*gaps).alias(name) for name, gaps in CADENCES.items()),
        steady=pl.col("size") == 0,
    )
    shares = shares.group_by("series").agg(pl.all().mean(), payments=pl.len() + 1)
    cadence = pl.coalesce(pl.when(pl.col(name) >= REGULAR).then(place) for place, name in enumerate(CADENCES))
    habit = 2 * cadence + 1 + (pl.col("steady") < STEADY)
    return shares.filter(pl.col("payments") >= FEWEST_PAYMENTS).select("series", habit=habit).drop_nulls()


def as_items(rows: pl.DataFrame) -> pl.DataFrame:
    """A row for each occasional payment and for each series, with `payments`, `span`, `monthday` and `weekday`."""
    date, one = pl.col("day").cast(pl.Date), pl.lit(1, pl.Int32)
    monthday = pl.when(date == date.dt.month_end()).then(LAST_OF_MONTH).otherwise(date.dt.day())
    rows = rows.with_columns(monthday=monthday, weekday=date.dt.weekday() - 1, payments=one, span=0 * one)
    payments = pl.len().cast(pl.Int64)
    usual = (
        rows.drop_nulls("series")
        .group_by(row="series")
        .agg(
            pl.col("monthday", "weekday").mode().max(),
            payments=payments,
            span=(pl.col("day").max() - pl.col("day").min()) * payments // (payments - 1),
        )
    )
    return _with_found(rows, usual).filter(pl.col("series").is_null() | (pl.col("series") == pl.col("row")))
