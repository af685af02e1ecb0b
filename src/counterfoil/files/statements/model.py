"""Statements and their entries, and the one table that every statement format is read as."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from itertools import accumulate, groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading
from counterfoil.files.text import read_text

logger = logging.getLogger(__name__)

MOST_BYTES = 1 << 30
NOON = time(12)  # how OFX files write a day that no time zone can shift

_AMOUNT = re.compile(r"[-+]?(?:[0-9]{1,15}(?:\.[0-9]{0,9})?|\.[0-9]{1,9})")


class Entry(NamedTuple):
    date: datetime  # of booking, by the bank's own clock
    amount: Decimal  # money in is positive
    counterparty: str | None = None
    description: str | None = None
    type: str | None = None  # in the format's own codes
    value_date: "datetime | None" = None
    counterparty_account: str | None = None
    transaction_id: str | None = None  # the bank's
    reference: str | None = None  # the payer's
    check_number: str | None = None


@dataclass
class Statement:
    account: str | None = None
    currency: str | None = None
    account_type: str | None = None
    opening: Decimal | None = None
    closing: Decimal | None = None
    entries: list[Entry] = field(default_factory=list)


TEXTS = tuple(name for name in Entry._fields if name not in ("date", "amount", "value_date"))
COLUMNS = ("account", "date", "amount", "balance", *Entry._fields[2:], "currency", "account_type")


def check_size(path: Path) -> None:
    if path.stat().st_size > MOST_BYTES:
        raise CounterfoilError(f"{path} is larger than the limit of {MOST_BYTES >> 30} GB for a statement file.")


def text_of(path: Path, options: Reading, likely: str | None = None) -> tuple[str, str]:
    """The text, and the encoding that it was in."""
    check_size(path)
    text, dialect = read_text(path, options.get("encoding"), likely)
    return text, dialect.encoding


def amount_in(text: str | None) -> Decimal:
    """Raises ValueError, as the parsers of dates do. `Decimal` alone would take NaN and 1e999999."""
    if not _AMOUNT.fullmatch(text or ""):
        raise ValueError("not an amount")
    return Decimal(text or "")


def as_table(statements: list[Statement], path: Path, form: str) -> tuple[pl.DataFrame, Layout]:
    """A row for each entry, in the file's order, with the balance after it.

    `form` is the format, its version and perhaps its encoding, as in "mt940 german cp1252".
    """
    if off := sum(not _adds_up(statement) for statement in statements):
        logger.warning(
            f"In {off:,} of the {len(statements):,} statement(s) of {path.name}, the opening balance plus the entries "
            "is not the closing balance. Balances are counted from the opening one."
        )
    _separate_currencies(statements)
    entries = [entry for statement in statements for entry in statement.entries]
    fields = dict(zip(Entry._fields, zip(*entries, strict=True), strict=False))
    columns: dict[str, Any] = {name: pl.Series(fields.get(name, ()), dtype=pl.String) for name in TEXTS}
    for name in ("account", "currency", "account_type"):
        columns[name] = pl.Series([getattr(s, name) for s in statements for _ in s.entries], dtype=pl.String)
    columns["date"], columns["value_date"] = (_times(fields.get(name, ())) for name in ("date", "value_date"))
    columns["amount"] = pl.Series([float(entry.amount) + 0.0 for entry in entries], dtype=pl.Float64)
    columns["balance"] = pl.Series([balance for s in statements for balance in _balances(s)], dtype=pl.Float64)
    frame, layout = from_frame(pl.DataFrame({name: columns[name] for name in COLUMNS}))
    for name in ("date", "value_date", "amount", "balance"):
        layout.columns[name].dtype = None  # they came as text, and take the type that suits their values
    layout.statement = form
    return frame, layout


def _adds_up(statement: Statement) -> bool:
    if statement.opening is None or statement.closing is None:
        return True
    return statement.opening + sum(entry.amount for entry in statement.entries) == statement.closing


def _separate_currencies(statements: list[Statement]) -> None:
    """One account number may have a balance in each of several currencies."""
    currencies: dict[str | None, set[str]] = {}
    for statement in statements:
        currencies.setdefault(statement.account, set()).update(filter(None, [statement.currency]))
    for statement in statements:
        if statement.account and statement.currency and len(currencies[statement.account]) > 1:
            statement.account += statement.currency


def _times(values: Iterable[datetime | None]) -> pl.Series:
    times = pl.Series(values, dtype=pl.Datetime("us"))
    return times.dt.date().cast(times.dtype) if (times.dt.time() == NOON).all() else times


def _balances(statement: Statement) -> list[float | None]:
    entries, opening = statement.entries, statement.opening
    if opening is None and statement.closing is not None:
        opening = statement.closing - sum(entry.amount for entry in entries)
    balances: list[float | None] = [None] * len(entries)
    if opening is not None and entries:
        days = [entry.date for entry in entries]
        # Formats with an opening balance count forwards from it, so one step back is not enough to go by.
        newest_first = len(set(days)) > (2 if statement.opening is not None else 1) and days == sorted(days)[::-1]
        order = sorted(range(len(days))[:: -1 if newest_first else 1], key=days.__getitem__)
        for place, total in zip(order, accumulate(entries[place].amount for place in order), strict=True):
            balances[place] = float(opening + total) + 0.0
    return balances


def statements_in(frame: pl.DataFrame, widths: Mapping[str, int]) -> Iterator[Statement]:
    """One for each account of the table that `writing.as_entries` makes, with texts cut to the format's widths."""
    own = "account", "currency", "account_type", "balance"
    for _, group in groupby(_fitted(frame, widths).select(*own, *Entry._fields).iter_rows(), itemgetter(0)):
        rows = list(group)
        (account, currency, kind, balance), entries = rows[0][: len(own)], [Entry(*row[len(own) :]) for row in rows]
        opening = balance - entries[0].amount
        yield Statement(account, currency, kind, opening, opening + sum(entry.amount for entry in entries), entries)


def _fitted(frame: pl.DataFrame, widths: Mapping[str, int]) -> pl.DataFrame:
    for name, width in widths.items():
        if not (long := (frame[name].str.len_chars() > width).sum()):
            continue
        # Accounts differ in their last digits.
        cut = frame[name].str.tail(width) if name == "account" else frame[name].str.head(width)
        if name == "account" and cut.n_unique() < frame[name].n_unique():
            raise CounterfoilError(f"This format has {width} characters for an account, too few to tell these apart.")
        logger.warning(f"This format has {width} characters for the {name.replace('_', ' ')}: {long:,} are cut.")
        frame = frame.with_columns(cut.str.strip_chars())
    return frame


def day_of(moment: date) -> date:
    return moment.date() if isinstance(moment, datetime) else moment
