"""One layout for every bank's ledger: `account, time, amount, balance, party`, then the other columns."""

import logging

import polars as pl

from counterfoil.schema import signs
from counterfoil.schema.ledger import to_ledger
from counterfoil.schema.model import Schema

logger = logging.getLogger(__name__)

CANONICAL = ("account", "time", "amount", "balance", "party")


def canonical(frame: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Oldest row first and money in positive. What the file leaves blank stays blank."""
    roles, ledger = schema.roles, to_ledger(frame, schema)

    if not (roles.amount or roles.debit):
        logger.warning("No column of amounts was found. Name it with --amount, or with --debit and --credit.")

    def column(name: str | None, dtype: type[pl.DataType]) -> pl.Expr:
        return pl.col(name) if name else pl.lit(None, dtype)

    amount = signs.written_amount(roles) * signs.direction(roles) if roles.amount or roles.debit else pl.lit(None)
    balance = column(roles.balance, pl.Float64) * (-1 if ledger.form.balance_is_debt else 1)
    first = (
        column(roles.account, pl.String),
        column(roles.time, pl.Date),
        *(money.cast(pl.Float64).round(ledger.form.decimals).replace(0.0, 0.0) for money in (amount, balance)),
        column(roles.party, pl.String),
    )
    used = roles.account, roles.time, roles.amount, roles.debit, roles.credit, roles.balance, roles.party
    others = [pl.col(name).alias(_free_name(name, schema.names)) for name in schema.names if name not in used]
    by_time = ledger.rows.select(pl.arg_sort_by(roles.time or "", maintain_order=True)).to_series().to_numpy()
    named = (values.alias(name) for values, name in zip(first, CANONICAL, strict=True))
    return frame[ledger.order[by_time]].select(*named, *others)


def _free_name(name: str, names: list[str]) -> str:
    free = name
    while free in CANONICAL or (free != name and free in names):
        free = f"source_{free}"
    return free
