"""A ledger in canonical form (booking order, exact signed minor units), and the way back to the user's."""

import logging
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.schema import booking, signs
from counterfoil.schema.blanks import Blanks
from counterfoil.schema.model import Roles, Schema
from counterfoil.schema.order import time_order
from counterfoil.schema.types import LARGEST_EXACT

logger = logging.getLogger(__name__)

USUAL_DECIMALS = 2
_POSITION = "\0position"


class LedgerForm(BaseModel):
    """How a file writes its ledger. Holds no customer's values."""

    model_config = ConfigDict(extra="forbid")

    decimals: int = USUAL_DECIMALS
    convention: Literal["signed", "money out positive", "type column", "debit and credit"] = "signed"
    by_account: bool = True
    newest_first: bool = False
    balance_is_debt: bool = False  # as on a card: spending raises it
    tolerance: int = 0  # the bank's rounding of balances, in minor units
    negative_debits: bool = False
    zero_for_blank: bool = False  # in the unused one of the debit and credit columns
    blank_for_zero: bool = False  # as the amount of a row that moves no money
    blank_times: Blanks | None = None
    blank_balances: Blanks | None = None  # among the rows with a date
    undated_lack_balance: bool = False

    @property
    def written_sign(self) -> int:
        """What an amount of money in is multiplied by in the amount's column; 0 where amounts have no sign."""
        return {"signed": 1, "money out positive": -1}.get(self.convention, 0)


@dataclass
class Ledger:
    """Rows by account, time and booking order. Where it adds up, `balance` is the one before plus `amount`."""

    rows: pl.DataFrame
    order: Array  # the input position of each row
    account: Array  # codes from 0, ascending
    amount: Array  # minor units, money in positive
    balance: Array | None  # minor units; blanks are worked out, and a debt is negative
    form: LedgerForm
    breaks: int  # balances that are off by more than the bank's rounding


def to_ledger(frame: pl.DataFrame, schema: Schema, *, quiet: bool = False) -> Ledger:
    """Put typed rows in canonical form. No row is dropped; blanks and breaks are logged, unless `quiet`."""
    if not schema.roles.time:
        raise CounterfoilError("A ledger needs a column of dates. Name it with --time.")
    roles = signs.with_sign_convention(frame, schema.roles)
    form = _form_of(frame, schema, roles)
    dated = _with_times(frame, roles)
    # Only the columns that settle the order are moved until it is known.
    order, account, form.newest_first, form.by_account = time_order(dated, roles)
    amount = np.nan_to_num(_minor_units(frame, signs.written_amount(roles) * signs.direction(roles), form)[order])
    balance, breaks = None, 0
    if roles.balance and len(frame):
        written = _minor_units(frame, pl.col(roles.balance), form)[order]
        time = dated[schema.roles.time].to_physical().gather(order).to_numpy()
        step = 10 ** (form.decimals - _decimals(schema, roles.balance))
        (booked, form.tolerance, breaks), form.balance_is_debt = booking.as_booked(account, time, amount, written, step)
        order, amount = order[booked], amount[booked]
        balance = _filled(account, amount, -written[booked] if form.balance_is_debt else written[booked])
        del written, time, booked
    if not quiet:
        _log_faults(frame, roles, breaks)
    rows = _rows_at(dated, order)
    _note_blanks(frame, rows, order, roles, form)
    return Ledger(rows, order, account, amount.astype(np.int64), balance, form, breaks)


def from_ledger(
    rows: pl.DataFrame, amount: Array, balance: Array | None, form: LedgerForm, schema: Schema
) -> pl.DataFrame:
    """Add the money columns to `rows`, by account and in booking order, with the file's signs and blanks."""
    roles = schema.roles.model_copy(update={"sign": "money-out" if form.convention == "money out positive" else None})
    signed, unused = pl.lit(pl.Series(amount, dtype=pl.Int64)), 0 if form.zero_for_blank else None
    minor = {
        roles.amount: signed * signs.direction(roles),
        roles.credit: pl.when(signed >= 0).then(signed).otherwise(unused),
        roles.debit: pl.when(signed < 0).then(signed if form.negative_debits else -signed).otherwise(unused),
    }
    if form.blank_for_zero:
        minor = {name: pl.when(signed != 0).then(units) for name, units in minor.items()}
    if balance is not None:
        minor[roles.balance] = pl.lit(pl.Series(-balance if form.balance_is_debt else balance, dtype=pl.Int64))
    scale = 10**form.decimals
    rows = rows.with_columns((units / scale).round(form.decimals).alias(name) for name, units in minor.items() if name)
    rows = _with_blanks(rows, roles, form)
    return rows.select(
        *(name for name in schema.names if name in rows), *(c for c in rows.columns if c not in schema.names)
    )


def in_file_order(frame: pl.DataFrame, form: LedgerForm, schema: Schema) -> pl.DataFrame:
    """Sort rows that are in booking order the way the file was sorted."""
    account, time = schema.roles.account, schema.roles.time
    keys = [name for name in (account if form.by_account else None, time) if name]
    descending = [form.newest_first and name == time for name in keys]
    dated = _with_times(frame, schema.roles) if time and frame[time].count() else frame
    order = dated.select(keys).with_row_index(_POSITION)
    order = (order.reverse() if form.newest_first else order).sort(keys, descending=descending, maintain_order=True)
    return _rows_at(frame, order[_POSITION].to_numpy())


def _rows_at(frame: pl.DataFrame, order: Array) -> pl.DataFrame:
    """No copy if they are in order already. Picking from a column is far faster once it is in one piece."""
    if (np.diff(order) == 1).all():
        return frame
    places = pl.Series(order, dtype=pl.get_index_type())
    return pl.DataFrame([values.rechunk().gather(places) for values in frame])


def _decimals(schema: Schema, name: str) -> int:
    column = schema[name]
    return column.decimals if column.decimals is not None else 0 if column.type == "integer" else USUAL_DECIMALS


def _form_of(frame: pl.DataFrame, schema: Schema, roles: Roles) -> LedgerForm:
    form = LedgerForm(decimals=max((_decimals(schema, name) for name in roles.money), default=0))
    written = frame.select(signs.written_amount(roles)).to_series()
    form.blank_for_zero = written.null_count() > (written == 0).sum()
    if roles.money_in:
        form.convention = "type column"
    elif roles.amount:
        form.convention = "money out positive" if roles.sign == "money-out" else "signed"
    elif roles.debit:
        debit = frame[roles.debit]
        form.convention = "debit and credit"
        form.negative_debits = bool((debit < 0).sum() > (debit > 0).sum())
        form.zero_for_blank = bool((debit == 0).sum() > debit.null_count())
    return form


def _note_blanks(frame: pl.DataFrame, rows: pl.DataFrame, order: Array, roles: Roles, form: LedgerForm) -> None:
    """`rows` are those of `frame` in `order`, and all have a time."""
    time = str(roles.time)
    undated = frame[time].is_null().gather(order)
    form.blank_times = Blanks.of(rows, undated, roles.account, time)
    if roles.balance:
        blank = rows[roles.balance].is_null()
        form.undated_lack_balance = (blank & undated).sum() > undated.sum() / 2
        form.blank_balances = Blanks.of(_dated_keys(rows, undated, roles), blank.filter(~undated), roles.account, time)


def _dated_keys(rows: pl.DataFrame, undated: pl.Series, roles: Roles) -> pl.DataFrame:
    return rows.select(name for name in (roles.account, roles.time) if name).filter(~undated)


def _with_blanks(rows: pl.DataFrame, roles: Roles, form: LedgerForm) -> pl.DataFrame:
    if not (form.blank_times or form.blank_balances):
        return rows
    time, undated = str(roles.time), pl.repeat(False, len(rows), eager=True)
    undated = form.blank_times.among(rows, roles.account, time) if form.blank_times else undated
    blanks = {time: undated}
    if roles.balance and roles.balance in rows:
        blank = blanks[roles.balance] = undated & form.undated_lack_balance
        if form.blank_balances:
            among_dated = form.blank_balances.among(_dated_keys(rows, undated, roles), roles.account, time)
            blank.scatter((~undated).arg_true(), among_dated)
    return rows.with_columns(pl.when(~blank).then(pl.col(name)).alias(name) for name, blank in blanks.items())


def _log_faults(frame: pl.DataFrame, roles: Roles, breaks: int) -> None:
    treatments = {
        "date; each takes that of the nearest row of its account": pl.col(roles.time or ""),
        "amount; they count as zero": signs.written_amount(roles),
        "account; they count as one account": pl.col(roles.account) if roles.account else pl.lit(0),
    }
    blanks = frame.select(values.null_count().alias(what) for what, values in treatments.items()).row(0, named=True)
    for what, count in blanks.items():
        if count:
            logger.warning(f"{count:,} of {len(frame):,} rows have no {what}.")
    if breaks:
        logger.warning(
            f"{breaks:,} of {len(frame):,} balances are not the one before plus the amount, with the rows by date and "
            "in any same-day order. A twin's balances are recomputed from its amounts."
        )


def _with_times(frame: pl.DataFrame, roles: Roles) -> pl.DataFrame:
    """Give undated rows, such as pending ones, the time of their neighbour."""
    time = frame[roles.time or ""]
    if not time.has_nulls():
        return frame
    if not time.count():
        raise CounterfoilError(f"Column '{time.name}' (--time) is blank in every row.")
    nearest = pl.col(time.name).forward_fill().backward_fill()
    return frame.with_columns(pl.coalesce(nearest.over(roles.account) if roles.account else nearest, nearest))


def _minor_units(rows: pl.DataFrame, money: pl.Expr, form: LedgerForm) -> Array:
    units = rows.select((money.cast(pl.Float64) * 10**form.decimals).round()).to_series()
    if (units.abs() >= LARGEST_EXACT).any():
        raise CounterfoilError(f"An amount or balance has more than 15 digits, its {form.decimals} decimals included.")
    return units.to_numpy()


def _filled(account: Array, amount: Array, written: Array) -> Array:
    """Balances for every row, worked out from the account's nearest written one, or from zero."""
    if not np.isnan(written).any():
        return written.astype(np.int64)
    rows = pl.DataFrame({"account": account, "amount": amount, "written": written}, nan_to_null=True).cast(pl.Int64)
    total = pl.col("amount").cum_sum()
    balance = (pl.col("written") - total).forward_fill().backward_fill().fill_null(0) + total
    return rows.select(balance.over("account")).to_series().to_numpy()
