"""Connecting to a database, with errors that quote neither a password nor a row."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import sqlalchemy as sa

from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs
from counterfoil.files.place import Place

CONNECT_SECONDS = 10

# PostgreSQL's classes of error whose first line quotes no value: the connection, constraints, the transaction, the
# login, dependent objects, names, syntax and rights, resources, and locks.
_SAFE_STATES = ("08", "0A", "23", "25", "28", "2B", "3D", "3F", "42", "53", "54", "55", "57")


@contextmanager
def connected(place: Place, *, writes: bool = False, file: Path | None = None) -> Iterator[sa.Connection]:
    """One transaction. It is read-only unless `writes`, and is committed only if the block succeeds.

    `file` stands in for an SQLite database that is not yet in its place.
    """
    try:
        with _engine(place, writes, file).connect() as connection:
            if connection.dialect.name == "sqlite":  # Python's driver would leave CREATE and DROP outside
                connection.exec_driver_sql("BEGIN IMMEDIATE" if writes else "BEGIN")
            elif connection.dialect.name == "postgresql" and not writes:
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
            yield connection
            if writes:
                connection.commit()
    except sa.exc.SQLAlchemyError as error:
        # Not chained: the driver's error holds the statement and its values.
        raise failure(getattr(error, "orig", None) or error, place, "write to" if writes else "read") from None


def failure(error: BaseException, place: Place, doing: str) -> CounterfoilError:
    state = getattr(error, "sqlstate", None)
    is_sqlite = isinstance(error, sqlite3.Error) and "decode" not in str(error)
    if is_sqlite or (state.startswith(_SAFE_STATES) if state else type(error).__name__ != "DataError"):
        reason = str(error).partition("\n")[0].partition(" with text ")[0].rstrip(".")
    else:
        reason = f"a value does not fit its column or the query ({type(error).__name__})"
    if place.url and (password := sa.make_url(place.url).password):
        reason = reason.replace(str(password), "...")
    return CounterfoilError(f"Could not {doing} {place}: {reason}.")


def _engine(place: Place, writes: bool, file: Path | None) -> sa.Engine:
    if path := file or place.path:
        if not writes and not path.is_file():
            raise CounterfoilError(f"There is no file {path}.")
        uri = f"{path.resolve().as_uri()}?mode={'rwc' if writes else 'ro'}"
        return sa.create_engine("sqlite://", creator=lambda: sqlite3.connect(uri, uri=True), poolclass=sa.NullPool)
    url = sa.make_url(str(place.url))
    if url.get_backend_name() == "postgresql":
        # URLs that were written for another driver work too.
        url = url.set(drivername="postgresql+psycopg", query={"connect_timeout": str(CONNECT_SECONDS), **url.query})
        with needs("postgres", "PostgreSQL"):
            return sa.create_engine(url, poolclass=sa.NullPool)
    try:
        return sa.create_engine(url, poolclass=sa.NullPool)
    except ImportError as error:
        raise CounterfoilError(f"Reading {place} needs the driver {error.name}. Install it with pip.") from None


def table_named(name: str, connection: sa.Connection) -> sa.Table:
    """A dot ends the name of a schema if there is such a schema, and is otherwise part of the table's name."""
    schema, dot, rest = name.partition(".")
    in_schema = bool(dot and rest) and schema in sa.inspect(connection).get_schema_names()
    return sa.Table(rest if in_schema else name, sa.MetaData(), schema=schema if in_schema else None, quote=True)


def exists(table: sa.Table, connection: sa.Connection) -> bool:
    return sa.inspect(connection).has_table(table.name, table.schema)


def quoted(table: sa.Table, connection: sa.Connection) -> str:
    """The name for SQL that is run without parameters."""
    preparer = connection.dialect.identifier_preparer
    name = preparer.format_table(table)
    return name.replace("%%", "%") if connection.dialect.paramstyle in ("format", "pyformat") else name


def run(sql: str, connection: sa.Connection, *, streamed: bool = False) -> sa.CursorResult:
    """Run SQL as it is, so that a colon or a percent sign in it is not taken for a parameter."""
    return connection.exec_driver_sql(sql, execution_options={"no_parameters": True, "stream_results": streamed})
