"""Writing a table in one transaction."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import polars as pl
import sqlalchemy as sa

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic, check_output
from counterfoil.files.dates import as_iso
from counterfoil.files.frames import not_flat, with_source_dtypes
from counterfoil.files.layout import Layout
from counterfoil.files.place import Place
from counterfoil.files.sql.connection import connected, exists, failure, quoted, run, table_named
from counterfoil.files.sql.reading import query_of
from counterfoil.schema.given import listed, refuse
from counterfoil.schema.model import Schema

ROWS_AT_A_TIME = 50_000
MONEY_DIGITS = 18
LONGEST_NAME = 63  # bytes; PostgreSQL cuts longer ones without a word

_TYPES: dict[Any, Any] = {
    pl.Boolean: sa.Boolean,
    pl.Int8: sa.SmallInteger,
    pl.Int16: sa.SmallInteger,
    pl.Int32: sa.Integer,
    pl.Float32: sa.REAL,
    pl.Float64: sa.Double,
    pl.Date: sa.Date,
    pl.Time: sa.Time,
}


def check(place: Place, inputs: list[Place]) -> None:
    """Refuse a table that is there already, unless the user said what to do then and no input reads it."""
    place.allow("table", "if_exists")
    if not place.settings.get("table"):
        raise CounterfoilError(f"Name the table to write, as in '{place}?table=twin'.")
    if place.settings.get("if_exists", "fail") not in ("fail", "replace", "append"):
        raise CounterfoilError("if_exists is replace or append.")
    if place.url and not _is_postgres(place):
        raise CounterfoilError("Only SQLite and PostgreSQL are written to, since they can undo a half-made table.")
    if place.path:
        check_output(place.path, [source for source in inputs if not source.is_database])
        if not place.path.exists():
            return
    with connected(place) as connection:
        if not exists(table := table_named(place.settings["table"], connection), connection):
            return
        database, written = _identity(place, connection), _tables_behind(table, connection)
    for source in inputs:
        if source.is_database and _reads(source, place, database, written):
            raise CounterfoilError(f"{place} is an input, and inputs are never overwritten. Choose another table.")
    _refuse_unasked(place)


def _is_postgres(place: Place) -> bool:
    return (place.url or "").startswith("postgresql")


def _refuse_unasked(place: Place) -> None:
    if place.settings.get("if_exists", "fail") == "fail":
        raise CounterfoilError(
            f"The table {place} exists. Choose another name, or add &if_exists=replace or &if_exists=append."
        )


def _reads(source: Place, output: Place, database: Any, tables: set[Any]) -> bool:
    """The database itself is asked, since a server has many names and a view or a query hides its tables."""
    if not (source.path.exists() if source.path and output.path else _is_postgres(source) and _is_postgres(output)):
        return False
    with connected(source) as connection:
        if _identity(source, connection) != database:
            return False
        if "query" in source.settings:
            return bool(tables & _tables_behind(query_of(source), connection))
        if "table" not in source.settings:
            return True
        table = table_named(source.settings["table"], connection)
        return exists(table, connection) and bool(tables & _tables_behind(table, connection))


def _identity(place: Place, connection: sa.Connection) -> Any:
    if place.path:
        status = place.path.stat()
        return status.st_dev, status.st_ino
    return tuple(run("SELECT extract(epoch FROM pg_postmaster_start_time()), current_database()", connection).one())


def _tables_behind(source: sa.Table | str, connection: sa.Connection) -> set[Any]:
    """The tables that a table, a view or a query draws on. The query is planned, not run."""
    query = source if isinstance(source, str) else f"SELECT * FROM {quoted(source, connection)}"
    if connection.dialect.name == "postgresql":
        # Planning locks them all. Numbers below 16384 are the server's own.
        locked = "SELECT relation FROM pg_locks WHERE pid = pg_backend_pid() AND relation >= 16384"
        run(f"EXPLAIN SELECT * FROM ({query}\n) AS query", connection)
        return set(run(locked, connection).scalars())
    tables = set()

    def note(action: int, table: str | None, *_: Any) -> int:
        if action == sqlite3.SQLITE_READ and table:
            tables.add(table.lower())
        return sqlite3.SQLITE_OK

    driver: Any = connection.connection.driver_connection
    driver.set_authorizer(note)
    run(f"EXPLAIN {query}", connection).all()
    driver.set_authorizer(None)
    return tables


@contextmanager
def transaction(place: Place) -> Iterator[sa.Connection]:
    """A new SQLite file, too, appears only if all goes well."""
    scratch = atomic(place.path) if place.path and not place.path.exists() else nullcontext()
    with scratch as file, connected(place, writes=True, file=file) as connection:
        yield connection


def write(
    frames: Iterable[pl.DataFrame], connection: sa.Connection, place: Place, layout: Layout, schema: Schema | None
) -> None:
    table, add = table_named(place.settings["table"], connection), _insert if place.path else _copy
    for number, frame in enumerate(frames):
        frame = with_source_dtypes(frame, layout)
        if number == 0:
            _make(table, frame, connection, place, _money(frame, layout, schema))
        for rows in frame.iter_slices(ROWS_AT_A_TIME):
            add(pl.DataFrame([_plain(values) for values in rows]), table, connection, place)


def _money(frame: pl.DataFrame, layout: Layout, schema: Schema | None) -> dict[str, int]:
    """The decimals of money that came as text. Money that came in a dtype stays in it."""
    columns = [column for column in schema.columns if column.type == "money"] if schema else []
    as_text = (c for c in columns if c.name in layout.columns and not layout.columns[c.name].dtype)
    return {column.name: max(column.decimals, 2) for column in as_text if column.decimals is not None}


def _make(table: sa.Table, frame: pl.DataFrame, connection: sa.Connection, place: Place, money: dict[str, int]) -> None:
    names = [table.name, *frame.columns]
    if unfit := [n for n in names if not n or "\0" in n or (place.url and len(n.encode()) > LONGEST_NAME)]:
        raise CounterfoilError(f"A name in a database has 1 to {LONGEST_NAME} bytes of text. Rename {listed(unfit)}.")
    refuse(not_flat(frame))
    for name, dtype in frame.schema.items():
        kind = sa.Numeric(MONEY_DIGITS + money[name], money[name]) if name in money else _sql_type(dtype)
        # SQLite would turn the whole amounts of a NUMERIC column into integers.
        kind = sa.Double if place.path and isinstance(kind, sa.Numeric) else kind
        table.append_column(sa.Column(name, kind, quote=True))
    if exists(table, connection):
        _refuse_unasked(place)
        if place.settings["if_exists"] == "append":
            return
        table.drop(connection)
    table.create(connection)


def _sql_type(dtype: pl.DataType) -> Any:
    if isinstance(dtype, pl.Decimal):
        return sa.Numeric(dtype.precision, dtype.scale)
    if isinstance(dtype, pl.Datetime):
        return sa.DateTime(timezone=dtype.time_zone is not None)
    return _TYPES.get(dtype.base_type(), sa.BigInteger if dtype.is_integer() else sa.Text)


def _plain(values: pl.Series) -> pl.Series:
    """Numbers, booleans and text, which both databases take."""
    if values.dtype.is_temporal():
        return as_iso(values)
    return values.cast(pl.String) if values.dtype.is_decimal() else values


def _target(table: sa.Table, connection: sa.Connection) -> str:
    columns = ", ".join('"' + column.name.replace('"', '""') + '"' for column in table.columns)
    return f"{quoted(table, connection)} ({columns})"


def _insert(rows: pl.DataFrame, table: sa.Table, connection: sa.Connection, place: Place) -> None:
    marks = ", ".join("?" * rows.width)
    try:
        connection.exec_driver_sql(f"INSERT INTO {_target(table, connection)} VALUES ({marks})", rows.rows())
    except OverflowError:
        raise CounterfoilError(f"Could not write to {place}: a whole number has more than 64 bits.") from None


def _copy(rows: pl.DataFrame, table: sa.Table, connection: sa.Connection, place: Place) -> None:
    import psycopg

    driver: Any = connection.connection.driver_connection
    try:
        with (
            driver.cursor() as cursor,
            cursor.copy(f"COPY {_target(table, connection)} FROM STDIN (FORMAT csv)") as copy,
        ):
            # Only a blank is left without quotes, which is how COPY tells it from empty text.
            copy.write(rows.write_csv(include_header=False, quote_style="non_numeric"))
    except psycopg.Error as error:
        raise failure(error, place, "write to") from None
