"""What reviewers are shown and what they say of it."""

from dataclasses import dataclass
from datetime import date, timedelta
from typing import Any, NamedTuple

import polars as pl

from counterfoil.files.cells import spell
from counterfoil.files.layout import ColumnLayout, Layout
from counterfoil.generators.base import Fitted
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.request import Request

SAMPLE = "\x1fsample"  # the column that says which sample a row is of
MOST_ROWS = 2_000  # of a statement; nobody reads more, and a browser struggles to show it


class Pointer(NamedTuple):
    """What is wrong in a sample: a field, a statement's row (from 1), or a field of one row."""

    field: str | None = None
    row: int | None = None


@dataclass(frozen=True)
class Mark:
    authentic: bool
    wrong: tuple[Pointer, ...] = ()
    revision: int = 0  # rises with every mark in the file

    @property
    def says(self) -> tuple[bool, frozenset[Pointer]]:
        return self.authentic, frozenset(self.wrong)


def attribute_name(name: str) -> str:
    """A column of the accounts table, beside the ledger's."""
    return f"{name} (account)"


def draw(twin: Fitted, count: int, seed: int | None) -> pl.DataFrame:
    """Typed rows, one sample after another. `SAMPLE` counts from 0."""
    if twin.source.shape == "table":
        return twin.sample(num_rows=count, seed=seed).with_columns(pl.int_range(count).alias(SAMPLE))
    account, wishes = twin.source.roles.account, {"num_accounts": count, "seed": seed, **_shorter_period(twin)}
    if isinstance(twin, LedgerTwin) and twin.attributes:
        frame, table = twin.sample_with_accounts(Request(**wishes))
        table = table.rename(attribute_name).rename({attribute_name(twin.attributes.key): str(account)})
        frame = frame.join(table, on=account, how="left", maintain_order="left")
    else:
        frame = twin.sample(**wishes)
    if not account and frame.columns[0] not in twin.source.names:  # given to several statements that had none
        frame, account = frame.rename({frame.columns[0]: SAMPLE}), SAMPLE
    number = pl.col(account).rank("dense").cast(pl.Int64) - 1 if account else pl.lit(0, pl.Int64)
    frame = frame.with_columns(number.alias(SAMPLE)).sort(SAMPLE, maintain_order=True)
    return frame.filter(pl.int_range(pl.len()).over(SAMPLE) < MOST_ROWS)


def _shorter_period(twin: Fitted) -> dict[str, Any]:
    """Where the usual statement is far longer than what is shown of it, only its first days are drawn."""
    if not isinstance(twin, LedgerTwin) or (share := 2 * MOST_ROWS * twin.accounts / twin.rows) >= 1:
        return {}
    start = date(1970, 1, 1) + timedelta(twin.start)
    return {"start": start, "end": start + timedelta(share * (twin.end - twin.start))}


def columns_of(twin: Fitted) -> tuple[list[str], list[str]]:
    """The columns of a sample, and those of them that are about a whole account."""
    own = twin.attributes if isinstance(twin, LedgerTwin) else None
    attributes = [attribute_name(name) for name in own.source.names if name != own.key] if own else []
    return twin.source.names + attributes, [*filter(None, [twin.source.roles.account]), *attributes]


def as_text(frame: pl.DataFrame, layout: Layout, accounts_layout: Layout | None) -> pl.DataFrame:
    """Numbers as the data spells them, and dates in a way that needs no explaining."""
    own = accounts_layout.columns if accounts_layout else {}
    columns = {attribute_name(name): column for name, column in own.items()} | layout.columns

    def text(values: pl.Series) -> pl.Series:
        if values.dtype == pl.Datetime:
            whole_days = (values.dt.truncate("1d") == values).all()
            return values.dt.to_string("%Y-%m-%d" if whole_days else "%Y-%m-%d %H:%M:%S")
        column = columns.get(values.name) or ColumnLayout(label=values.name)
        return (values if values.dtype == pl.Date else spell(values, column)).cast(pl.String)

    return pl.DataFrame([values if values.name == SAMPLE else text(values).fill_null("") for values in frame])
