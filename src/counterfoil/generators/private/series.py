"""Finding each account's recurring payments. No account's result depends on another's rows, so this costs nothing."""

import polars as pl

# Name, and the shortest and longest gap in days.
CADENCES = {"monthly": (26, 35), "weekly": (6, 8), "fortnightly": (13, 15), "quarterly": (85, 97)}
FEWEST_PAYMENTS = 3
REGULAR, STEADY = 0.75, 0.7  # of the gaps, and of the amounts that equal the one before
LAST_OF_MONTH = 31


def with_series(rows: pl.DataFrame, keys: list[str]) -> pl.DataFrame:
    """Add `series` (a row number, or null), and `habit`: 0, or twice the cadence's place plus 1, or 2 if it varies.

    `rows` are in order of `owner` and `day`. Payments that agree in `keys` are tried first, and then those that also
    agree in `size`.
    """
    rows = rows.with_row_index("row").with_columns(series=pl.lit(None, pl.UInt32), habit=pl.lit(0))
    for group in (["owner", *keys], ["owner", *keys, "size"]):
        free = rows.filter(pl.col("series").is_null())
        free = free.select("row", "day", "size", series=pl.col("row").max().over(group)).sort("series", "row")
        rows = rows.update(free.select("row", "series").join(_habits(free), "series"), on="row")
    return rows.sort("row")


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
    date = pl.col("day").cast(pl.Int32).cast(pl.Date)
    monthday = pl.when(date == date.dt.month_end()).then(LAST_OF_MONTH).otherwise(date.dt.day())
    rows = rows.with_columns(monthday=monthday.cast(pl.Int64), weekday=date.dt.weekday().cast(pl.Int64) - 1)
    usual = (
        rows.drop_nulls("series")
        .group_by(row="series")
        .agg(
            pl.col("monthday", "weekday").mode().max(),
            payments=pl.len().cast(pl.Int64),
            span=(pl.col("day").max() - pl.col("day").min()) * pl.len() // (pl.len() - 1),
        )
    )
    items = rows.filter(pl.col("series").is_null() | (pl.col("series") == pl.col("row")))
    return (
        items.with_columns(payments=pl.lit(1, pl.Int64), span=pl.lit(0, pl.Int64)).update(usual, on="row").sort("row")
    )
