"""The rows of a database's table or query."""

import json
from collections.abc import Sequence
from typing import Any

import polars as pl
import pyarrow as pa
import sqlalchemy as sa

from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame
from counterfoil.files.layout import Layout, unique_names
from counterfoil.files.place import Place
from counterfoil.files.sql.connection import connected, exists, quoted, run, table_named
from counterfoil.schema.given import listed, suggestion

ROWS_AT_A_TIME = 20_000

_UNFIT = (pa.types.is_nested, pa.types.is_decimal256, lambda kind: isinstance(kind, pa.BaseExtensionType))


def read(place: Place) -> tuple[pl.DataFrame, Layout]:
    place.allow("query" if "query" in place.settings else "table")
    with connected(place) as connection:
        table = None if "query" in place.settings else chosen_table(place, connection)
        result = run(_select(table, connection) if table is not None else query_of(place), connection, streamed=True)
        if not result.returns_rows:
            raise CounterfoilError(f"The query of {place} is not a SELECT.")
        names = unique_names(list(result.keys()))
        batches = [_batch(rows, names) for rows in result.partitions(ROWS_AT_A_TIME)]
        frame = pl.concat(batches, how="vertical_relaxed") if batches else pl.DataFrame()
        if table is not None and batches and connection.dialect.name == "sqlite":
            declared = sa.inspect(connection).get_columns(table.name, table.schema)
            frame = frame.with_columns(_as_declared(frame[column["name"]], column["type"]) for column in declared)
    return from_frame(frame)


def query_of(place: Place) -> str:
    return place.settings["query"].strip().rstrip(";")


def chosen_table(place: Place, connection: sa.Connection) -> sa.Table:
    """The table or view that was named, or else the only one there is."""
    name = place.settings.get("table")
    if name and exists(table := table_named(name, connection), connection):
        return table
    inspector = sa.inspect(connection)
    names = sorted([*inspector.get_table_names(), *inspector.get_view_names()])
    if not names:
        raise CounterfoilError(f"There is no table in {place}.")
    if name:
        raise CounterfoilError(f"There is no table {place}. {suggestion(name, names, 'tables')}")
    if len(names) > 1:
        raise CounterfoilError(f"{place} has the tables {listed(names)}. Name one by adding ?table=NAME.")
    return sa.Table(names[0], sa.MetaData(), quote=True)


def _select(table: sa.Table, connection: sa.Connection) -> str:
    """A server keeps no order of rows. A running number as the key is the best trace of the one they came in."""
    inspector = sa.inspect(connection)
    key = inspector.get_pk_constraint(table.name, table.schema)["constrained_columns"]
    whole = [c["name"] for c in inspector.get_columns(table.name, table.schema) if isinstance(c["type"], sa.Integer)]
    ordered = len(key) == 1 and key[0] in whole
    order = f" ORDER BY {quoted(sa.Table(key[0], sa.MetaData(), quote=True), connection)}" if ordered else ""
    return f"SELECT * FROM {quoted(table, connection)}{order}"


def _batch(rows: Sequence[Any], names: list[str]) -> pl.DataFrame:
    return pl.DataFrame(
        [_column(values).alias(name) for name, values in zip(names, zip(*rows, strict=True), strict=True)]
    )


def _column(values: Sequence[Any]) -> pl.Series:
    kinds = set(map(type, values)) - {type(None)}
    # Left to itself, Arrow would take text and bytes together for bytes.
    if len(kinds) < 2 or kinds == {int, float}:
        try:
            array = pa.array(values, from_pandas=False)
            if not any(is_unfit(array.type) for is_unfit in _UNFIT):
                return pl.Series(array)
        except (pa.ArrowException, OverflowError, TypeError):
            pass
    # UUIDs, JSON, arrays and the mixed columns that SQLite allows are read by their text.
    return pl.Series([_text(value) for value in values], dtype=pl.String)


def _text(value: Any) -> str | None:
    if isinstance(value, dict | list):
        return json.dumps(value, ensure_ascii=False, default=str)
    return None if value is None else str(value)


def _as_declared(values: pl.Series, declared: sa.types.TypeEngine) -> pl.Series:
    """SQLite holds dates as text and booleans as numbers."""
    if isinstance(declared, sa.Boolean) and values.dtype == pl.Int64 and values.is_between(0, 1).all():
        return values.cast(pl.Boolean)
    if not isinstance(declared, sa.Date | sa.DateTime) or values.dtype != pl.String:
        return values
    try:
        if isinstance(declared, sa.Date):
            return values.str.to_date("%Y-%m-%d")
        return values.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us")
    except pl.exceptions.PolarsError:
        return values  # another spelling, which is left to the parsing of cells
