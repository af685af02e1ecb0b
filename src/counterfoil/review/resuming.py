"""Real data in the terms of a saved twin, so that its network can be trained further."""

from dataclasses import replace

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.methods import METHODS
from counterfoil.generators.table_twin import TableTwin
from counterfoil.prepare.book import Book
from counterfoil.prepare.bookkeeping import book_of
from counterfoil.prepare.numbers import within_public_bounds
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.table import Table
from counterfoil.prepare.vocabulary import places_in
from counterfoil.review.encoding import ATTRIBUTE, encode
from counterfoil.schema.ledger import to_ledger
from counterfoil.stats.split import owners


def as_learned(
    twin: TableTwin | LedgerTwin, frame: pl.DataFrame, accounts: pl.DataFrame | None, rng: np.random.Generator
) -> Table | Book:
    """A model file does not say which code a private value had, so each gets that of one like it."""
    schema, roles = twin.source, twin.source.roles
    if isinstance(twin, TableTwin):
        if METHODS[twin.method].in_time_order and (clock := roles.time or twin.preparation.time):
            frame = frame.sort(clock, maintain_order=True)
        return _table(frame, twin.preparation, owners(frame, schema), roles.label, rng)
    ledger, own = to_ledger(frame, schema, quiet=True), None
    table = _table(ledger.rows, twin.preparation, ledger.account, roles.label, rng, roles.time)
    if twin.attributes and accounts is not None:
        keys = ledger.rows[str(roles.account)].unique(maintain_order=True).cast(pl.String)
        rows = accounts.select(pl.all().gather(places_in(accounts[twin.attributes.key].cast(pl.String), keys)))
        own = _table(rows, twin.attributes.preparation, np.arange(len(rows)), None, rng)
        columns = {ATTRIBUTE + name: values for name, values in own.columns.items()}
        own = Table(columns, {ATTRIBUTE + name: field for name, field in own.fields.items()}, own.units)
    return replace(book_of(ledger, table, roles, own, rng), vocabularies=twin.preparation.vocabularies)


def _table(
    frame: pl.DataFrame,
    preparation: Preparation,
    units: Array,
    label: str | None,
    rng: np.random.Generator,
    time: str | None = None,
) -> Table:
    encoded = encode(frame, preparation, rng)
    names = [name for name in dict.fromkeys([*frame.columns, *encoded]) if name in encoded.keys() - preparation.derived]
    columns = {name: encoded[name] for name in names}
    for name in preparation.numbers.keys() & columns.keys() - {time, label}:
        columns[name] = within_public_bounds(columns[name], units, preparation.numbers[name].grid)
    orders = [order for order in preparation.orders if not {order.lesser, order.greater} & preparation.derived]
    listed = frozenset(lookup.parent for lookup in preparation.lookups if lookup.parent in preparation.numbers)
    fields = {name: preparation.field(name) for name in names}
    return Table(columns, fields, units, label if label in columns else None, orders, listed)
