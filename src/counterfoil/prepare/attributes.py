"""An accounts table: one row for each account of a ledger, learned and drawn with it."""

import logging
from dataclasses import replace

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rules import find_rules
from counterfoil.prepare.table import Order, Table
from counterfoil.prepare.vocabulary import Keys, places_in
from counterfoil.schema.given import match_name
from counterfoil.schema.model import Roles, Schema
from counterfoil.store.record import Record

logger = logging.getLogger(__name__)

PREFIX = "\0of the account: "  # both files may have a column of the same name


class Attributes(Record):
    source: Schema
    key: str
    preparation: Preparation

    @classmethod
    def fit(
        cls, frame: pl.DataFrame, schema: Schema, keys: pl.Series, thinned: bool, rng: np.random.Generator
    ) -> tuple["Attributes", Table]:
        """`keys` are the ledger's accounts, in the order of their codes; if `thinned`, only some of them."""
        if (key := match_name(keys.name, frame.columns)) is None:
            raise CounterfoilError(f"The accounts table needs the ledger's account column, {keys.name!r}.")
        if frame[key].n_unique() < len(frame):
            raise CounterfoilError(f"The accounts table must have one row for each {key!r}, but some have several.")
        places = places_in(frame[key].cast(pl.String), keys.cast(pl.String))
        if places.null_count() == len(keys):
            raise CounterfoilError(f"No {key!r} of the ledger is in the accounts table.")
        if places.has_nulls():
            logger.warning(
                f"{places.null_count():,} accounts of the ledger are not in the accounts table and count as blank rows."
            )
        if not thinned and (unused := len(frame) - places.count()):
            logger.info(f"{unused:,} rows of the accounts table have no transactions and are left out.")
        rows = frame.drop(key).select(pl.all().gather(places))
        if not rows.width:
            raise CounterfoilError(f"The accounts table has no column besides {key!r}.")
        own = Schema(
            shape="table", columns=[schema[name] for name in rows.columns], roles=Roles(keep=schema.roles.keep)
        )
        preparation, table = Preparation.fit(
            rows,
            own,
            np.arange(len(rows)),
            find_rules(rows, own),
            rng,
            whole=lambda name: [frame[name]] if len(frame) > len(rows) else [],
        )
        renamed = replace(
            table,
            columns={PREFIX + name: values for name, values in table.columns.items()},
            fields={PREFIX + name: field for name, field in table.fields.items()},
            orders=[
                Order(lesser=PREFIX + order.lesser, greater=PREFIX + order.greater, strict=order.strict)
                for order in table.orders
            ],
            listed=frozenset(PREFIX + name for name in table.listed),
        )
        return cls(source=schema, key=key, preparation=preparation), renamed

    def restore(self, columns: dict[str, Array], names: pl.Series, keys: Keys) -> pl.DataFrame:
        """The table for drawn accounts, under the `names` that their ledger has."""
        own = {name.removeprefix(PREFIX): values for name, values in columns.items() if name.startswith(PREFIX)}
        restored = self.preparation.restore(self.preparation.complete(own), keys).with_columns(names.alias(self.key))
        return pl.DataFrame([restored[name] for name in self.source.names])
