"""How a ledger's accounts behave over time."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import first_rows, history, is_monthly, kind_count, profiles
from counterfoil.evaluation.columns import BLANK, Binned, as_number, cut, edge_labels, rounded_edges
from counterfoil.evaluation.contrast import VIEWS, Measure, beside_holdout, contrast_cells, gap_score
from counterfoil.evaluation.results import Score
from counterfoil.evaluation.study import Sample, remembered
from counterfoil.stats.chance import share
from counterfoil.stats.distances import shares

MINUTE, HOUR = 1 / 1440, 1 / 24  # in days


@dataclass(frozen=True, eq=False)
class Habit:
    """A column of the rows' `history` or the accounts' `profiles`, in bins.

    `bins` gives each label its upper edge. Without it, the bins are the real deciles.
    """

    column: str
    bins: dict[str, float] | None = None
    per_account: bool = False
    role: str = "time"  # the role that the ledger must have

    def applies(self, sample: Sample) -> bool:
        if not getattr(sample.schema.roles, self.role):
            return False
        table = (profiles if self.per_account else history)(sample.real)
        return _varies(table, self.column)

    def _values(self, sample: Sample) -> Array:
        return as_number((profiles if self.per_account else history)(sample)[self.column])

    def _edges(self, sample: Sample) -> Array:
        if self.bins:
            return np.array(list(self.bins.values())[:-1])
        return _real_deciles(sample.real, self)

    def cells(self, sample: Sample) -> Binned:
        binned = cut(self._values(sample), self._edges(sample))
        filled = np.flatnonzero(binned.cells != BLANK)
        rows = first_rows(sample)[filled] if self.per_account else filled
        return Binned(binned.cells[filled] - 1, binned.size - 1, rows)

    def labels(self, sample: Sample) -> list[str]:
        return list(self.bins or edge_labels(self._edges(sample)))

    def __call__(self, twin: Sample) -> Score | None:
        return _similarity(self.cells)(twin) if self.applies(twin) else None


def _varies(table: pl.DataFrame, name: str) -> bool:
    return name in table.columns and table[name].min() != table[name].max()


@remembered
def _real_deciles(real: Sample, habit: Habit) -> Array:
    return rounded_edges(habit._values(real), real.owners)


def _similarity(cells_of: Callable[[Sample], Binned]) -> Measure:
    return beside_holdout(lambda sample: contrast_cells(sample, cells_of, sample.size_ratio).similarity())


def _each(values: range) -> dict[str, float]:
    return {str(value): value for value in values}


gaps = Habit(
    "gap",
    {"none": 0, "up to 10 minutes": 10 * MINUTE, "up to an hour": HOUR, "up to 6 hours": 6 * HOUR, "up to a day": 1}
    | {f"up to {days} days": days for days in (2, 4, 7, 14, 31)}
    | {"longer": np.inf},
)
day_of_month = Habit("day of month", _each(range(1, 32)))
weekday = Habit("weekday", dict(zip(("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"), range(1, 8), strict=True)))
hour = Habit("hour", _each(range(24)))
activity = Habit("rows", per_account=True)
cadence = Habit(
    "days since the same payment",
    {"under 6 days": 5.5, "weekly": 8.5, "9 to 12 days": 12.5, "fortnightly": 16.5, "17 to 26 days": 26.5}
    | {"monthly": 34, "longer": np.inf},
)
balances = Habit("balance")
loyalty = Habit(
    "earlier rows with the party",
    {"first time": 0, "1 earlier": 1, "2 to 4 earlier": 4, "5 to 9": 9, "10 to 29": 29, "30 or more": np.inf},
    role="party",
)
bursts = Habit("burstiness", per_account=True)


def _kind_sequences(length: int, sample: Sample) -> Binned:
    kind, count = history(sample)["kind"].to_numpy(), kind_count(sample.study)
    rows = np.arange(length - 1, len(sample))
    rows = rows[sample.owner[rows] == sample.owner[rows - length + 1]]
    return Binned(
        np.ravel_multi_index([kind[rows - back] for back in range(length)], [count] * length), count**length, rows
    )


def kind_sequences(length: int) -> Measure:
    measure = _similarity(partial(_kind_sequences, length))
    return lambda twin: measure(twin) if kind_count(twin.study) > 2 else None


def _rate(rule: pl.Expr, *, needs: str = "day") -> Measure:
    """The share of rows that meet a rule. A distance between distributions would hardly notice a rare event."""

    def measure(twin: Sample) -> Score | None:
        if not _varies(history(twin.real), needs):
            return None
        sides = {"twin": twin, **{side.part: side for side in twin.study.reals}}
        hits = {
            part: history(side).select(rule.fill_null(False)).to_series().to_numpy() for part, side in sides.items()
        }
        found = {part: share(hits[part], side.owner) for part, side in sides.items()}
        real, own = (shares(VIEWS @ Binned(hits[part], 2).by_fold(sides[part]))[:, 1] for part in ("real", "twin"))
        return gap_score(found.pop("twin"), (own - real) * np.sign(own[0] - real[0]), **found)

    return measure


monthly_payments = _rate(is_monthly())
overdrafts = _rate(pl.col("balance") < 0, needs="balance")
busy_days = _rate(pl.col("rows in a day") >= 5)
busy_hours = _rate(pl.col("rows in an hour") >= 3, needs="hour")
sudden_amounts = _rate((pl.col("times the account's mean") >= 5), needs="amount")
