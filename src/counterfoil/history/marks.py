"""From a ledger's own columns to the few numbers that history features are made of."""

from collections.abc import Collection, Sequence

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.history.features import (
    ACCOUNT,
    FRAUD,
    GENUINE,
    NO_PARTY,
    PARTY,
    UNKNOWN,
    Events,
    Features,
    describe,
    reach,
)
from counterfoil.schema.model import Roles
from counterfoil.schema.signs import direction
from counterfoil.store.record import Record

MICROSECONDS = 1_000_000
FIRST_ROWS = 10_000  # one step forward settles which way a file runs, and it is seldom further down than this
BLANK_HASH, ONLY_HASH = 0, 1  # of a blank, and of every row where the data has no such column


def signed_amount(roles: Roles) -> pl.Expr | None:
    """The amount with money in positive, where the columns say which way it went."""
    if roles.amount is None:
        sides = [(roles.credit, 1.0), (roles.debit, -1.0)]
        parts = [pl.col(name).abs() * sign for name, sign in sides if name]
        return pl.sum_horizontal(parts) if parts else None
    return pl.col(roles.amount).cast(pl.Float64) * direction(roles)


def money_columns(roles: Roles) -> list[str]:
    return [name for name in (roles.amount, roles.debit, roles.credit, roles.money_in and roles.money_in[0]) if name]


def labels(frame: pl.DataFrame, roles: Roles) -> pl.Expr:
    """FRAUD, GENUINE, or UNKNOWN where the label is blank or its column is absent."""
    if roles.label not in frame.columns:
        return pl.lit(UNKNOWN, pl.Int8)
    assert roles.label is not None
    assert roles.positive is not None
    if frame.schema[roles.label].is_numeric():
        is_fraud = pl.col(roles.label) == float(roles.positive)
    else:
        is_fraud = pl.col(roles.label).cast(pl.String).str.to_lowercase() == roles.positive.lower()
    return pl.when(is_fraud).then(FRAUD).when(~is_fraud).then(GENUINE).otherwise(UNKNOWN).cast(pl.Int8)


def moment(frame: pl.DataFrame, time: str, unit: int) -> pl.Expr:
    """Microseconds. A time that is a plain number counts `unit` seconds."""
    if frame.schema[time].is_numeric():
        return (pl.col(time).cast(pl.Float64) * unit * MICROSECONDS).round().cast(pl.Int64, strict=False)
    return pl.col(time).dt.epoch("us")


class History(Record):
    """How a ledger's history features are made. Times are in seconds."""

    roles: Roles
    keys: list[str]  # columns that tell two otherwise equal payments apart
    delay: int
    time_unit: int
    across_accounts: bool = True  # whether a party's known frauds, which come from other accounts, are used

    @property
    def columns(self) -> list[str]:
        """Those that `marks` cannot do without."""
        roles = self.roles
        return [*money_columns(roles), *filter(None, [roles.time, roles.account, roles.party]), *roles.kind]

    @property
    def sides(self) -> list[str]:
        return [ACCOUNT, PARTY] if self.across_accounts and self.roles.party else [ACCOUNT]

    def shared_keys(self, columns: Collection[str], past_columns: Collection[str]) -> list[str]:
        return [name for name in self.keys if name in columns and name in past_columns]

    def marks(self, frame: pl.DataFrame, keys: Sequence[str] = ()) -> pl.DataFrame:
        """Time, amount and label, and a hash of the account, the party, each kind and any `keys` together."""
        roles = self.roles
        assert roles.time is not None

        def hashed(name: str | None) -> pl.Expr:
            if name is None:
                return pl.lit(ONLY_HASH, pl.UInt64)
            return pl.when(pl.col(name).is_null()).then(BLANK_HASH).otherwise(pl.col(name).hash()).cast(pl.UInt64)

        amount = signed_amount(roles)
        return frame.select(
            moment(frame, roles.time, self.time_unit).alias("moment"),
            hashed(roles.account).alias("account"),
            hashed(roles.party).alias("party"),
            (pl.lit(0.0) if amount is None else amount.fill_nan(0).fill_null(0)).alias("amount"),
            labels(frame, roles).alias("label"),
            *(hashed(name).alias(f"kind {name}") for name in roles.kind),
            *([pl.struct(keys).hash().alias("keys")] if keys else []),
        )

    def events(self, columns: dict[str, Array]) -> Events:
        """`columns` are marks in time order, with small codes in place of hashes."""
        return Events(
            time=columns["moment"] // MICROSECONDS,
            account=columns["account"],
            amount=columns["amount"] if self.roles.amount or self.roles.debit else None,
            label=columns["label"],
            party=columns["party"] if self.roles.party else None,
            kinds={name: columns[f"kind {name}"] for name in self.roles.kind},
        )

    def features(self, marks: pl.DataFrame, wanted: Array, sides: Collection[str] | None = None) -> Features:
        """The features of the rows of `marks` at the distinct positions `wanted`. Ties in time go by position."""
        earliest = marks["moment"].gather(wanted).min()
        dated = pl.col("moment").is_not_null()
        # A row with no time or no account has no past, and is nobody's past.
        alone = pl.col("index") + ONLY_HASH + 1
        marks = marks.with_row_index().with_columns(
            pl.when(dated & (pl.col("account") != BLANK_HASH)).then("account").otherwise(alone).alias("account"),
            pl.when(dated).then("party").otherwise(NO_PARTY).alias("party"),
            pl.col("moment").fill_null(earliest or 0),
        )
        place = np.full(marks.height, -1)
        if isinstance(earliest, int):
            marks = marks.filter(pl.col("moment") >= earliest - reach(self.delay) * MICROSECONDS)
        marks = marks.sort("moment", maintain_order=True)
        hashes = pl.col(pl.UInt64)
        marks = marks.with_columns((hashes.rank("dense") * (hashes != BLANK_HASH)).cast(pl.Int32))
        place[marks["index"].to_numpy()] = np.arange(marks.height)
        events = self.events({column.name: column.to_numpy() for column in marks})
        return describe(events, place[wanted], self.delay, sides or self.sides)


def steps_in_time(marks: pl.DataFrame) -> set[int]:
    """1 if some account's rows step forward in time, and -1 if some step back."""
    steps = marks.select(pl.col("moment").diff().over("account").sign().unique()).to_series()
    return set(steps) & {-1, 1}


def runs_backwards(steps: set[int]) -> bool:
    return steps == {-1}


def oldest_first(marks: pl.DataFrame) -> Array:
    """Row positions, reversed for a file that runs newest first, so that rows of one day stay in booking order."""
    rows = np.arange(marks.height)
    if marks["moment"].is_sorted() or 1 in steps_in_time(marks.head(FIRST_ROWS)):
        return rows
    return rows[::-1] if runs_backwards(steps_in_time(marks)) else rows
