"""Each account in a few numbers. They depend on its own rows, and on what has been released, alone."""

import polars as pl

from counterfoil.generators.private import names
from counterfoil.generators.private.schedule import RATE_DAYS, SHORTEST_LIFE
from counterfoil.generators.private.sorts import Sort

SLACK_DAYS, SLACK_SHARE = 35, 0.2  # an account whose first row is this near the start was there from the start


def accounts_of(rows: pl.DataFrame, items: pl.DataFrame, sorts: list[Sort], start: int, end: int) -> pl.DataFrame:
    """A row for each account."""
    span = end - start + 1
    slack = min(SLACK_DAYS, SLACK_SHARE * span)
    idle = {"late": pl.col("day").min() - start, "early": end - pl.col("day").max()}
    inward = {place: sort.inward for place, sort in enumerate(sorts)}
    moves = items.select(
        series="row", moves=pl.col("sort").replace_strict(inward, default=pl.col("inward"), return_dtype=pl.Boolean)
    )
    rows = rows.with_columns(series=pl.coalesce("series", "row")).join(moves, "series", maintain_order="left")
    accounts = rows.group_by("owner", maintain_order=True).agg(
        pl.first("place"),
        *((days.clip(0, span - 1) * (days > slack) * 100 / span).alias(name) for name, days in idle.items()),
        level=pl.mean("size"),
        opening=(pl.col("balance") - pl.col("size") * (2 * pl.col("moves").cast(pl.Int64) - 1))
        .drop_nulls()
        .first()
        .fill_null(0),
        usual=pl.median("balance").fill_null(0),
        overdrawn=(pl.col("balance") < 0).any(),
    )
    days = (span * (1 - (pl.col("late") + pl.col("early")) / 100)).clip(min(span, SHORTEST_LIFE)).first()
    named = [place for place, sort in enumerate(sorts) if sort.recurs]
    lives = (pl.col("span") / days).clip(0, 1)
    counts = (
        items.join(accounts.select("owner", "late", "early"), "owner")
        .group_by("owner")
        .agg(
            *(lives.filter(pl.col("sort") == place).sum().alias(names.series_of(place)) for place in named),
            rate=pl.col("payments").filter(~pl.col("sort").is_in(named)).sum() / days * RATE_DAYS,
        )
    )
    return accounts.join(counts, "owner", maintain_order="left")
