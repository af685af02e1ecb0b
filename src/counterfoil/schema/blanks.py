"""Where a ledger leaves its dates or balances blank, so that a twin can leave them blank in the same places."""

from typing import Literal, get_args

import polars as pl
from pydantic import BaseModel, ConfigDict

Where = Literal[
    "latest rows", "earliest rows", "all but day's last", "all but day's first", "all but last", "all but first"
]

GOLDEN = 0.618_033_988_749_895  # its multiples fall evenly, and never in step with a week or a month
EXPLAINED = 0.8  # of the rarer sort of row, blank or filled
SHARE_DIGITS = 3


class Blanks(BaseModel):
    """`rate` is rows for each account for the latest or earliest rows, such as pending ones; else a share of rows."""

    model_config = ConfigDict(extra="forbid")

    where: Where | Literal["anywhere"]
    rate: float = 0

    @classmethod
    def of(cls, rows: pl.DataFrame, blank: pl.Series, account: str | None, time: str) -> "Blanks | None":
        """The habit behind `blank`, in rows that are by account and in booking order."""
        if not (count := int(blank.sum())):
            return None
        accounts = _owners(rows, account)[-1] + 1
        habits = [cls(where=where) for where in get_args(Where) if where.startswith("all")]
        misses = [int((habit.among(rows, account, time) != blank).sum()) for habit in habits]
        for where in ("latest rows", "earliest rows"):
            run = pl.col("blank").cast(pl.Int8).cum_min(reverse=where == "latest rows")
            in_runs = pl.DataFrame({"blank": blank}).select(run.over(_owners(rows, account)).sum()).item()
            habits.append(cls(where=where, rate=_rounded(count / accounts)))
            misses.append(count - in_runs)
        if min(misses) <= (1 - EXPLAINED) * min(count, len(rows) - count):
            return habits[misses.index(min(misses))]
        return cls(where="anywhere", rate=_rounded(count / len(rows)))

    def among(self, rows: pl.DataFrame, account: str | None, time: str) -> pl.Series:
        """Which of the rows, by account and in booking order, to leave blank."""
        owner, day, place = pl.col("owner"), pl.struct("owner", "day"), pl.int_range(pl.len())
        # Accounts take turns at the fraction of a row, and each keeps one row filled.
        run = (self.rate + (owner * GOLDEN + 0.5) % 1).floor().clip(upper_bound=pl.len().over(owner) - 1)
        blank = {
            "latest rows": (pl.len() - 1 - place).over(owner) < run,
            "earliest rows": place.over(owner) < run,
            "all but day's last": ~day.is_last_distinct(),
            "all but day's first": ~day.is_first_distinct(),
            "all but last": ~owner.is_last_distinct(),
            "all but first": ~owner.is_first_distinct(),
            "anywhere": ((place + 1) * GOLDEN) % 1 < self.rate,
        }[self.where]
        return pl.DataFrame({"owner": _owners(rows, account), "day": rows[time].dt.date()}).select(blank).to_series()


def _owners(rows: pl.DataFrame, account: str | None) -> pl.Series:
    return rows[account].rle_id() if account else pl.zeros(len(rows), pl.UInt32, eager=True)


def _rounded(rate: float) -> float:
    return float(f"{rate:.{SHARE_DIGITS}g}")
