"""Typed columns into a `Table` that holds no private name or outlier, and drawn columns back."""

from collections.abc import Callable, Iterable, Sequence
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.prepare import patterns
from counterfoil.prepare.bins import NumberBins
from counterfoil.prepare.derived import Lookup, Sum, mix_profiles
from counterfoil.prepare.identifiers import Identifiers
from counterfoil.prepare.numbers import (
    NUMBER_TYPES,
    NumberCodec,
    as_floats,
    is_public,
    shift_factor,
    shifted,
    within_public_bounds,
)
from counterfoil.prepare.rarity import FEWEST, count_units
from counterfoil.prepare.rules import AddsUp, AtMost, Fixes, Rule
from counterfoil.prepare.stencils import RESERVED
from counterfoil.prepare.table import SECONDS_A_DAY, Codes, Field, Grid, Order, Table
from counterfoil.prepare.vocabulary import Keys, Secrecy, Vocabulary
from counterfoil.schema.model import Column, Schema
from counterfoil.schema.words import CURRENCY_CODES
from counterfoil.store.record import Record

_DATES = NumberCodec(kind="date", grid=Grid(step=SECONDS_A_DAY, calendar=True))

Whole = Callable[[str], Iterable[pl.Series]]  # a column's values in batches, read only as they are asked for


def text_date(name: str) -> str:
    """The prepared column with the dates that are written inside a text column."""
    return f"\0date in {name}"


class ColumnTreatment(Record):
    """What became of a column. `kept` and `invented` count distinct values."""

    name: str
    action: str
    kept: int = 0
    invented: int = 0


class Key(Record):
    """An identifier with one value for each row or each account. A method only learns where it is blank."""

    identifiers: Identifiers
    per: Literal["row", "account"]


class Preparation(Record):
    """Everything needed to turn a method's output into typed columns."""

    numbers: dict[str, NumberCodec] = {}
    vocabularies: dict[str, Vocabulary] = {}
    keys: dict[str, Key] = {}
    lookups: list[Lookup] = []
    sums: list[Sum] = []
    orders: list[Order] = []
    time: str | None = None
    treatment: list[ColumnTreatment] = []

    @classmethod
    def fit(
        cls,
        frame: pl.DataFrame,
        schema: Schema,
        units: Array,
        rules: list[Rule],
        rng: np.random.Generator,
        money: Sequence[str] = (),
        whole: Whole = lambda name: (),
    ) -> tuple["Preparation", Table]:
        """Prepare the columns of `frame`, but for a ledger's `money`, which only rules may read.

        If `frame` is part of the data, `whole` has the identifiers that new ones must differ from.
        """
        dates = [column.name for column in schema.columns if column.type in ("date", "timestamp")]
        self = cls(time=schema.roles.time if schema.roles.time in dates else next(iter(dates), None))
        columns: dict[str, Array] = {}
        fixed = {rule.child for rule in rules if isinstance(rule, Fixes)}
        for name in frame.columns:
            if name in money:
                columns[name] = as_floats(frame[name])
            elif schema[name].type in NUMBER_TYPES:
                columns[name] = self._add_numbers(frame[name], schema, units, rng)
            elif per := _keyed_by(frame[name], schema, units):
                self.keys[name] = Key(identifiers=Identifiers.fit(frame[name], whole(name)), per=per)
                self.treatment.append(ColumnTreatment(name=name, action="new identifiers"))
                columns[name] = frame[name].is_not_null().to_numpy().astype(np.int64)
            else:
                columns |= self._add_vocabulary(frame, schema[name], schema, units, name in fixed, whole, rng)
        # Too few accounts cannot fill a bin, so their values have been shifted and are binned by rows.
        units = units if units.max() + 1 >= FEWEST else np.arange(len(units))
        self._add_rules(rules, columns, units, rng)
        for name in self.vocabularies if schema.shape == "table" else ():
            profile = [lookup for lookup in self.lookups if lookup.parent == name]
            if len(profile) > 1 and name not in schema.roles.keep and _names_clients(schema[name], schema):
                mix_profiles(profile, rng)
        free = {name: values for name, values in columns.items() if name not in {*self.derived, *money}}
        fields = {name: self.field(name) for name in free}
        listed = frozenset(lookup.parent for lookup in self.lookups if lookup.parent in self.numbers)
        label = schema.roles.label if schema.roles.label in free else None
        orders = [order for order in self.orders if {order.lesser, order.greater} <= {*free, *money}]
        return self, Table(free, fields, units, label, orders, listed)

    @property
    def derived(self) -> set[str]:
        return {lookup.child for lookup in self.lookups} | {rule.total for rule in self.sums}

    def complete(self, columns: dict[str, Array]) -> dict[str, Array]:
        """Add the columns that rules derive from the drawn ones."""
        columns = dict(columns)
        for lookup in self.lookups:
            columns[lookup.child] = lookup.apply(columns[lookup.parent])
        for rule in self.sums:
            columns[rule.total] = self.numbers[rule.total].grid.snap(rule.apply(columns))
        return columns

    def broken(self, columns: dict[str, Array]) -> list[Array]:
        """For each rule that completed columns can still break, the rows that do."""
        negative = [columns[rule.total] < 0 for rule in self.sums if rule.never_negative]
        return [*negative, *(~order.holds(columns) for order in self.orders)]

    def restore(self, columns: dict[str, Array], keys: Keys) -> pl.DataFrame:
        """Typed columns from completed ones."""
        restored = {name: codec.decode(columns[name]) for name, codec in self.numbers.items()}
        for name, vocabulary in self.vocabularies.items():
            dates = None
            if vocabulary.date_slots:
                drawn = pl.DataFrame([_DATES.decode(columns[text_date(name)]), restored[str(self.time)].alias("time")])
                dates = drawn.select(pl.coalesce(pl.nth(0), pl.nth(1).dt.date(), pl.nth(1).dt.date().max())).to_series()
            restored[name] = vocabulary.decode(columns[name], keys, dates)
        for name, key in self.keys.items():
            numbers, places = np.unique(keys.rows if key.per == "row" else keys.owners, return_inverse=True)
            spelled = key.identifiers.spell(numbers, keys.salt).gather(places)
            restored[name] = spelled.scatter(np.flatnonzero(columns[name] == 0), None)
        return pl.DataFrame(restored)

    def field(self, name: str) -> Field:
        if name in self.vocabularies:
            return Codes(size=len(self.vocabularies[name]))
        if name in self.keys or any(name == rule.filled for rule in self.sums):
            return Codes(size=2)
        return self.numbers.get(name, _DATES).grid

    def _add_numbers(self, series: pl.Series, schema: Schema, units: Array, rng: np.random.Generator) -> Array:
        name = series.name
        codec = self.numbers[name] = NumberCodec.fit(series, schema[name], units)
        values = codec.encode(as_floats(series))
        owners = count_units(units[~np.isnan(values)])
        if 0 < owners < FEWEST <= units.max() + 1 and name not in (schema.roles.time, *schema.roles.keep):
            self.treatment.append(ColumnTreatment(name=name, action="left blank, as too few have a value"))
            return np.full(len(values), np.nan)
        self.treatment.append(ColumnTreatment(name=name, action="drawn from rounded bins"))
        if schema.shape == "ledger" and name == schema.roles.time:
            return values
        if name == schema.roles.label and series.drop_nulls().n_unique() == 2:
            return values
        if units.max() + 1 >= FEWEST:
            return within_public_bounds(values, units, codec.grid)
        if codec.grid.calendar or name in schema.roles.keep:
            return values
        return codec.grid.values(shifted(codec.grid.ticks(values), shift_factor(rng)))

    def _add_vocabulary(
        self,
        frame: pl.DataFrame,
        column: Column,
        schema: Schema,
        units: Array,
        derived: bool,
        whole: Whole,
        rng: np.random.Generator,
    ) -> dict[str, Array]:
        name, roles = column.name, schema.roles
        series, columns = frame[name], {}
        # A two-class label and the marks for money in and out are part of the layout, like a header.
        structural = (name == roles.label and series.drop_nulls().n_unique() <= 2) or name in (roles.money_in or ())[:1]
        public = structural or name in roles.keep or series.dtype == pl.Boolean or _is_one_currency(series)
        if series.dtype == pl.String:
            series = series.str.replace_all(RESERVED, " ")
        if (
            not public
            and series.dtype == pl.String
            and (column.type == "text" or (name == roles.party and column.type == "category"))
        ):
            if self.time in frame.columns:
                series, dates = patterns.lift_dates(series, frame[str(self.time)].dt.date())
                if dates.null_count() < len(dates):
                    columns[text_date(name)] = as_floats(dates)
            series = patterns.lift_numbers(series, pl.Series(units))
        secrecy: Secrecy = "none" if public else "all" if _names_clients(column, schema) else "rare"
        owners = None if derived or name in roles.kind else units if schema.shape == "ledger" else np.arange(len(units))
        vocabulary, columns[name] = Vocabulary.fit(series, units, owners, secrecy, rng, whole(name))
        self.vocabularies[name] = vocabulary
        invented = int((~vocabulary.public).sum())
        kept = len(vocabulary) - invented - (None in vocabulary.entries)
        action = "new identifiers" if secrecy == "all" else "rare values invented" if invented else "values kept"
        self.treatment.append(ColumnTreatment(name=name, action=action, kept=kept, invented=invented))
        return columns

    def _add_rules(self, rules: list[Rule], columns: dict[str, Array], units: Array, rng: np.random.Generator) -> None:
        for rule in rules:
            if isinstance(rule, AtMost):
                self.orders.append(rule.order)
            elif isinstance(rule, AddsUp):
                self.sums.append(total := Sum.fit(rule, columns))
                if total.filled:
                    columns[total.filled] = (~np.isnan(columns[rule.total])).astype(np.int64)
            elif isinstance(rule, Fixes) and not {rule.parent, rule.child} & self.keys.keys():
                parents, first = np.unique(columns[rule.parent], return_index=True)
                values = columns[rule.child]
                children = values[first]
                if rule.child in self.numbers:
                    bins = NumberBins.fit(values, units, self.numbers[rule.child].grid)
                    children = np.where(is_public(values, units)[first], children, bins.redraw(children, rng))
                if rule.parent in self.numbers:  # only its public values are ever drawn
                    drawn = is_public(columns[rule.parent], units)[first] | np.isnan(parents)
                    parents, children = parents[drawn], children[drawn]
                self.lookups.append(Lookup(parent=rule.parent, child=rule.child, parents=parents, children=children))


def _is_one_currency(series: pl.Series) -> bool:
    codes = series.drop_nulls()
    return len(codes) > 0 and codes[0] in CURRENCY_CODES.split("|") and codes.n_unique() == 1


def _names_clients(column: Column, schema: Schema) -> bool:
    return column.type == "identifier" or column.name == schema.roles.account


def _keyed_by(series: pl.Series, schema: Schema, units: Array) -> Literal["row", "account"] | None:
    roles, is_ledger = schema.roles, schema.shape == "ledger"
    if is_ledger and series.name == roles.account:
        return "account"
    if series.name in roles.keep or not _names_clients(schema[series.name], schema):
        return None
    rows = pl.DataFrame({"value": series, "unit": units}).drop_nulls()
    if is_ledger and rows.n_unique() == rows["value"].n_unique() == rows["unit"].n_unique():
        return "account"
    return "row" if rows["value"].n_unique() == len(rows) else None
