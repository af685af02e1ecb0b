"""Learning a twin of a table or a ledger, and drawing from it."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Unpack

import polars as pl
from pydantic import Field

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic, check_output
from counterfoil.files.formats import format_of
from counterfoil.files.options import reading_options
from counterfoil.files.source import Layout, Options, Source, load, restore
from counterfoil.files.write import write
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.request import Request, Wishes
from counterfoil.generators.table_twin import TableTwin
from counterfoil.generators.twin import learn
from counterfoil.prepare.preparation import ColumnTreatment
from counterfoil.schema.model import Schema
from counterfoil.store import archive
from counterfoil.store.record import Record

logger = logging.getLogger(__name__)

KIND = "twin"


class _Content(Record):
    twin: Annotated[TableTwin | LedgerTwin, Field(discriminator="shape")]
    layout: Layout
    accounts_layout: Layout | None = None


class Model:
    """A fitted generator, from `fit` or `load`.

    Every way to draw takes the same keywords:

    num_rows, num_accounts : int
        By default, as many as the data had.
    where : dict
        Columns and the value (or list of values) that each must have. On a ledger it selects whole accounts.
    start, end : date or "YYYY-MM-DD"
        A ledger's first and last day. They may lie outside the data's own period.
    seed : int
        The same seed gives the same twin.
    """

    def __init__(self, content: _Content, inputs: list[Path | None]) -> None:
        self._content, self._inputs = content, inputs

    @property
    def schema(self) -> Schema:
        return self._content.twin.source

    @property
    def treatment(self) -> list[ColumnTreatment]:
        """What became of each column."""
        return self._content.twin.treatment

    def sample(self, **wishes: Unpack[Wishes]) -> Any:
        """A twin with the columns and dtypes of the data, as pandas if that was pandas and otherwise as Polars."""
        return restore(self._content.twin.sample(**wishes), self._content.layout)

    def sample_with_accounts(self, **wishes: Unpack[Wishes]) -> tuple[Any, Any]:
        """A ledger and its accounts table, for a model that was fitted with `accounts_table`."""
        tables: list[pl.DataFrame] = []
        ledger = pl.concat(self._gathering_accounts(Request(**wishes), tables))
        accounts = restore(pl.concat(tables), self._content.accounts_layout or Layout())
        return restore(ledger, self._content.layout), accounts

    def write(self, path: str | Path, *, accounts_out: str | Path | None = None, **wishes: Unpack[Wishes]) -> None:
        """Stream a twin to a file in the data's layout. The extension picks the format."""
        request, content = Request(**wishes), self._content
        path, *others = check_data_outputs([path, accounts_out], self._inputs)
        if not others:
            return write(content.twin.batches(request), path, content.layout)
        tables: list[pl.DataFrame] = []
        with atomic(path) as scratch:  # the ledger appears only once its accounts have
            write(self._gathering_accounts(request, tables), scratch, content.layout)
            write(tables, others[0], content.accounts_layout)

    def save(self, path: str | Path) -> None:
        path = Path(path).expanduser()
        check_output(path, self._inputs)
        archive.save(path, KIND, self._content)

    def __repr__(self) -> str:
        twin = self._content.twin
        return f"Model(method={twin.method!r}, learned from {twin.rows:,} rows of {len(twin.source.columns)} columns)"

    def _gathering_accounts(self, request: Request, tables: list[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        twin = self._content.twin
        if not isinstance(twin, LedgerTwin) or self._content.accounts_layout is None:
            raise CounterfoilError("This model has no accounts table. Fit it with --accounts-table.")
        for ledger, table in twin.batches_with_accounts(request):
            assert table is not None
            tables.append(table)
            yield ledger


def fit(
    data: Any,
    *,
    method: str | None = None,
    accounts_table: Any = None,
    max_time: float | None = None,
    seed: int | None = None,
    **options: Unpack[Options],
) -> Model:
    """Learn to make twins of a table or a ledger.

    Parameters
    ----------
    data : path, pandas or Polars frame
    method : str
        By default "chain" for a table and "ledger" for a ledger.
    accounts_table : path, pandas or Polars frame
        One row for each of a ledger's accounts, to be generated with it.
    max_time : float
        Seconds for learning. When they are up, every part keeps what it has learned so far.
    seed : int
        The same seed gives the same model, unless `max_time` cuts it short.
    **options
        Roles and reading options, as for `read`.
    """
    source, accounts = load_sources(data, accounts_table, options)
    return fit_sources(source, accounts, method=method, max_time=max_time, seed=seed)


def load_sources(data: Any, accounts_table: Any, options: Options) -> tuple[Source, Source | None]:
    source = load(data, **options)
    if (label := source.schema.roles.label) and source.frame[label].drop_nulls().n_unique() < 2:
        raise CounterfoilError(f"The label {label!r} has only one class. Leave --label out to learn it as it is.")
    if accounts_table is None:
        return source, None
    reading = reading_options(options)
    return source, load(accounts_table, shape="table", **reading)


def fit_sources(source: Source, accounts: Source | None, **settings: Any) -> Model:
    twin = learn(
        source.frame, source.schema, accounts=(accounts.frame, accounts.schema) if accounts else None, **settings
    )
    _tell(twin.treatment, source.schema)
    content = _Content(twin=twin, layout=source.layout, accounts_layout=accounts.layout if accounts else None)
    return Model(content, [source.path, accounts.path if accounts else None])


def load_twin(path: Path) -> Model:
    return Model(archive.load(path, KIND, _Content), [])


def check_data_outputs(outputs: list[str | Path | None], inputs: list[Path | None]) -> list[Path]:
    """Refuse, before any work, data files that cannot be written."""
    paths = [Path(path).expanduser() for path in outputs if path is not None]
    for path in paths:
        check_output(path, inputs)
        format_of(path)
    if len({path.resolve() for path in paths}) < len(paths):
        raise CounterfoilError("The ledger and its accounts table need a file each.")
    return paths


def _tell(treatment: list[ColumnTreatment], schema: Schema) -> None:
    names: dict[str, list[str]] = {}
    for column in treatment:
        counts = f" ({column.kept:,} kept, {column.invented:,} invented)" if column.invented else ""
        names.setdefault(column.action, []).append(column.name + counts)
    if schema.roles.ignore:
        names["dropped"] = schema.roles.ignore
    for action, columns in names.items():
        logger.info(f"{action.capitalize()}: {', '.join(columns)}.")
