"""Which columns a detector reads, and the table of features made from them."""

import logging
from functools import partial

import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.settings import LEDGER_DELAY, Settings, duration_text
from counterfoil.fraud.spread import Table, columns_of, held, mapped, rows_at
from counterfoil.history.features import Features
from counterfoil.history.marks import History, money_columns, signed_amount
from counterfoil.history.merge import features_of
from counterfoil.schema.infer import in_one_case
from counterfoil.schema.leaks import label_leaks
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column, Schema
from counterfoil.store.record import Record

log = logging.getLogger(__name__)

ROUND_STEPS = (5, 10, 50, 100, 500, 1000, 10_000)  # in minor units
MOST_KINDS = 3


class Inputs(Record):
    """`columns` become features as they are. `left_out` says why each of the others does not."""

    data: Schema
    columns: list[str]
    left_out: dict[str, str]
    classes: list[str]  # the label's two values, in lower case
    zones: dict[str, str]
    history: History | None
    delay: int
    time_unit: int

    @property
    def needed_in_past(self) -> list[str]:
        return list(dict.fromkeys(self.history.columns if self.history else []))

    @property
    def needed(self) -> list[str]:
        used = {*self.columns, *self.needed_in_past, *money_columns(self.data.roles)}
        return [name for name in self.data.names if name in used]

    @property
    def _dated(self) -> bool:
        return self.data.roles.time is not None and self.data[self.data.roles.time].type in TEMPORAL

    def conformed(self, frame: pl.DataFrame) -> pl.DataFrame:
        """New rows with their times in the zones of training. Refuses labels that training did not have."""
        label = self.data.roles.label
        if label in frame.columns and frame[label].count():
            given = frame[label].unique().drop_nulls().cast(pl.String).str.to_lowercase()
            if not set(given) <= set(self.classes):
                known = " and ".join(self.classes)
                raise CounterfoilError(f"Column {label!r} has other values than {known}, which the detector knows.")
        for name, zone in self.zones.items():
            if name in frame.columns and (own := getattr(frame[name].dtype, "time_zone", None)) != zone:
                times = frame[name].dt
                moved = (
                    times.convert_time_zone(zone)
                    if own
                    else times.replace_time_zone(zone, ambiguous="earliest", non_existent="null")
                )
                frame = frame.with_columns(moved)
        return frame

    def features(self, frame: pl.DataFrame, past: pl.DataFrame | None = None) -> pl.DataFrame:
        """One row for each row of `frame`. Numbers are floats and categories are text."""
        return self.joined(frame, features_of(self.history, frame, past) if self.history else {})

    @property
    def own_features(self) -> dict[str, pl.Expr]:
        """Those that a row gives without its past."""
        by_name = {column.name: column for column in self.data.columns}
        return {name: value for column in self.columns for name, value in self._own(by_name[column]).items()}

    def joined(self, frame: pl.DataFrame, from_history: Features) -> pl.DataFrame:
        made = frame.select(value.alias(name) for name, value in self.own_features.items()).get_columns()
        return pl.DataFrame([*made, *(pl.Series(name, values) for name, values in from_history.items())])

    @property
    def size_of_amount(self) -> pl.Expr | None:
        amount = signed_amount(self.data.roles)
        return None if amount is None else amount.abs().fill_null(0)

    def money(self, frame: pl.DataFrame) -> Array | None:
        size = self.size_of_amount
        return None if size is None else frame.select(size).to_series().to_numpy()

    def _own(self, column: Column) -> dict[str, pl.Expr]:
        name, value, roles = column.name, pl.col(column.name), self.data.roles
        if column.type in TEMPORAL:
            # The date itself never comes again, so only its place in the week, the day and the row is of use.
            parts = {"weekday": value.dt.weekday()}
            if column.type == "timestamp":
                parts["hour"] = value.dt.hour()
            if name != roles.time and self._dated and roles.time in self.columns:
                parts[f"days before {roles.time}"] = (
                    pl.col(str(roles.time)).dt.date() - value.dt.date()
                ).dt.total_days()
            return {f"{name}: {part}": made.cast(pl.Float32) for part, made in parts.items()}
        if column.type not in NUMERIC:
            return {name: value.cast(pl.String)}
        features = {name: value.cast(pl.Float64)}
        if name in (roles.amount, roles.debit) and column.type == "money":
            minor = (value.abs() * 10 ** (column.decimals or 0)).round().cast(pl.Int64, strict=False)
            features[f"{name}: roundness"] = pl.sum_horizontal(minor % step == 0 for step in ROUND_STEPS).cast(
                pl.Float32
            )
            if roles.balance in self.columns:
                features[f"{name}: share of {roles.balance}"] = value.abs() / (pl.col(str(roles.balance)).abs() + 1)
        return features


def check_label(frame: pl.DataFrame, schema: Schema) -> str:
    roles = schema.roles
    if roles.label is None:
        raise CounterfoilError("No label column was found. Name the column that marks fraud with --label.")
    if (classes := frame[roles.label].drop_nulls().n_unique()) != 2:
        raise CounterfoilError(
            f"Column {roles.label!r} has {classes} {'class' if classes == 1 else 'classes'}, and there must be "
            "two: fraud and genuine. Blanks mean not yet known."
        )
    return roles.label


def label_column(rows: Table, schema: Schema) -> pl.DataFrame:
    """The label of every row, in this process. It has no column if there is no label."""
    label = held(mapped(lambda frame: frame.select(schema.roles.label or []), rows))
    return pl.DataFrame([in_one_case(values) for values in label])


def choose_inputs(
    rows: Table, schema: Schema, settings: Settings, *, find_leaks: bool = True, quiet: bool = False
) -> Inputs:
    roles, unit, labelled = schema.roles, settings.time_unit or 1, label_column(rows, schema)
    is_ledger = schema.shape == "ledger" or bool(settings.time_unit and roles.account and roles.time)
    label = check_label(labelled, schema)
    if settings.label_delay and roles.time is None:
        raise CounterfoilError("A label delay needs a time column. Name it with --time.")
    suspects = label_leaks(labelled, schema, partial(rows_at, rows)) if find_leaks else []
    leaks = [name for name in suspects if name not in roles.keep]
    for name in leaks:
        log.warning(f"Column {name!r} gives the label away and is left out. To use it all the same: --keep {name}")
    left_out = _left_out(schema, leaks, is_ledger)
    columns = [name for name in schema.names if name not in left_out and name != label]
    if not columns and not is_ledger:
        raise CounterfoilError("No column is left to learn from: all are identifiers or give the label away.")
    delay = settings.label_delay if settings.label_delay is not None else LEDGER_DELAY * is_ledger
    if (is_ledger or delay) and not quiet:
        log.info(
            f"Label delay: {duration_text(delay)}. Younger labels are not used, and it is the gap before the test."
        )
        if schema[str(roles.time)].type not in TEMPORAL:
            log.info(f"One step of {roles.time!r} is read as {duration_text(unit)}; see --time-unit.")
    zones = {name: getattr(dtype, "time_zone", None) for name, dtype in columns_of(rows).items()}
    return Inputs(
        data=schema,
        columns=columns,
        left_out=left_out,
        classes=[value.lower() for value in labelled[label].drop_nulls().unique().cast(pl.String).sort()],
        zones={name: zone for name, zone in zones.items() if zone},
        history=_history(schema, left_out, leaks, delay, unit) if is_ledger else None,
        delay=delay,
        time_unit=unit,
    )


def _left_out(schema: Schema, leaks: list[str], is_ledger: bool) -> dict[str, str]:
    roles = schema.roles
    left_out = {column.name: "identifier" for column in schema.columns if column.type == "identifier"}
    left_out |= dict.fromkeys(leaks, "gives the label away")
    if roles.account:
        left_out[roles.account] = "identifier"
    if roles.party and is_ledger:
        left_out.setdefault(roles.party, "used through history only")
    if roles.time and schema[roles.time].type not in TEMPORAL:
        left_out[roles.time] = "orders the rows only"
    return {name: why for name, why in left_out.items() if name != roles.label}


def _history(schema: Schema, left_out: dict[str, str], leaks: list[str], delay: int, unit: int) -> History:
    roles = schema.roles
    kinds = [name for name in roles.kind if name not in left_out][:MOST_KINDS]
    party = None if roles.party in leaks else roles.party
    keys = [column.name for column in schema.columns if column.type == "identifier" or column.name == roles.balance]
    return History(
        roles=roles.model_copy(update={"kind": kinds, "party": party}),
        keys=[name for name in keys if name not in (roles.account, party)],
        delay=delay,
        time_unit=unit,
    )
