"""Any ledger as the table that the statement formats write."""

import logging
import re
from collections.abc import Iterable
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.formats import format_name
from counterfoil.files.layout import Dialect, Layout
from counterfoil.files.place import Place
from counterfoil.files.source import load
from counterfoil.files.statements.model import COLUMNS, TEXTS
from counterfoil.schema import words
from counterfoil.schema.given import match_name
from counterfoil.schema.ledger import to_ledger
from counterfoil.schema.model import Schema

logger = logging.getLogger(__name__)

# For each format, what ?version= may be. The first is written unless the data came in another.
VERSIONS = {
    "ofx": ["102", "103", "151", "160", "200", "201", "202", "203", "210", "211", "220"],
    "camt": ["08", *(f"{number:02}" for number in range(2, 14) if number != 8)],
    "mt940": ["slashes", "german"],
}
USUAL_CURRENCY = {"ofx": "USD", "camt": "EUR", "mt940": "EUR"}
WITHOUT_CENTS = ("JPY", "KRW", "ISK", "CLP", "VND")

_SHORT_VERSIONS = {"ofx": {"1": "102", "2": "220"}, "camt": {str(number): f"0{number}" for number in range(2, 10)}}
_CURRENCY_SIGNS = {"€": "EUR", "£": "GBP", "$": "USD", "¥": "JPY", "₹": "INR", "zł": "PLN", "Kč": "CZK", "Ft": "HUF"}
_CURRENCY = "^[A-Z]{3}$"
_UNWRITABLE = r"[\p{Cc}\x{2028}\x{2029}\x{fffe}\x{ffff}]+"


def check(place: Place) -> None:
    place.allow("version", "currency")
    _form(place, None)
    if not re.fullmatch(_CURRENCY, place.settings.get("currency", "EUR").upper()):
        raise CounterfoilError("A currency is a code of three letters, such as EUR.")


def as_entries(
    frames: Iterable[pl.DataFrame], place: Place, layout: Layout, schema: Schema | None
) -> tuple[pl.DataFrame, Layout]:
    """The table that a statement is read as, in booking order and with exact money, and the form to write it in."""
    frame = pl.concat(frames, how="vertical_relaxed")
    if schema is None or schema.shape != "ledger":
        given = schema.roles.model_dump(include={"account", "time", "amount", "party"}) if schema else {}
        source = load(frame, shape="ledger", **given)
        frame, schema = source.frame, source.schema
    roles = schema.roles
    if not (roles.amount or roles.debit):
        raise CounterfoilError("A statement needs a column of amounts. Name it with --amount.")
    if not roles.account and frame.columns[0].rstrip("_") == "account" and frame.columns[0] not in schema.names:
        # A twin of one statement gains this column when it has several accounts.
        schema = schema.model_copy(update={"roles": (roles := roles.model_copy(update={"account": frame.columns[0]}))})
    ledger = to_ledger(frame, schema)
    rows, unit = ledger.rows, pl.lit(f"1e-{ledger.form.decimals}").cast(pl.Decimal(scale=ledger.form.decimals))
    sources = _sources(rows, schema, layout, place)
    table = rows.select(
        *(_text(rows, sources.get(name)).alias(name) for name in (*TEXTS, "account_type")),
        account=_text(rows, roles.account).fill_null("1" if not roles.account else "UNKNOWN"),
        date=pl.col(str(roles.time)),
        value_date=pl.col(sources["value_date"]) if "value_date" in sources else pl.lit(None, pl.Date),
        currency=_currency(rows, ledger.account, place, layout),
        amount=pl.Series(ledger.amount),
        balance=pl.Series(ledger.amount if ledger.balance is None else ledger.balance),
    )
    cents = 0 if table["currency"].is_in(WITHOUT_CENTS).all() else 2
    exact = pl.Decimal(scale=max(ledger.form.decimals, cents))
    table = table.with_columns((pl.col("amount", "balance").cast(pl.Decimal(scale=0)) * unit).cast(exact))
    used = {*sources.values(), roles.account, roles.time, roles.amount, roles.debit, roles.credit, roles.balance}
    if lost := [n for n in rows.columns if n not in used and not words.says(n, words.CURRENCY)]:
        logger.info(f"A statement has no field for {', '.join(lost)}.")
    return table.select(COLUMNS), _form(place, layout.statement)


def _family(place: Place) -> str:
    return str(format_name(Path(place))).removeprefix("statements.")


def _form(place: Place, came_as: str | None) -> Layout:
    """The version that was asked for, or else that of the source, and the source's encoding."""
    family = _family(place)
    known = VERSIONS[family]
    _, version, encoding, *_ = [*(came_as.split(" ") if came_as and came_as.startswith(family) else []), "", "", ""]
    if asked := place.settings.get("version"):
        version = _SHORT_VERSIONS.get(family, {}).get(asked, asked)
        if version not in known:
            raise CounterfoilError(f"The version of {place} is one of {', '.join(sorted(known))}.")
    return Layout(statement=version if version in known else known[0], dialect=Dialect(encoding=encoding or "utf-8"))


def _sources(rows: pl.DataFrame, schema: Schema, layout: Layout, place: Place) -> dict[str, str]:
    """The column that fills each optional field."""
    roles = schema.roles
    free = [name for name in rows.columns if name not in (roles.account, roles.time, roles.amount, roles.balance)]
    found = {field: name for field in (*TEXTS, "account_type", "value_date") if (name := match_name(field, free))}
    if "value_date" in found and not rows[found["value_date"]].dtype.is_temporal():
        del found["value_date"]
    if roles.party and not (layout.statement and roles.party in found.values()):
        is_number = schema[roles.party].type == "identifier" and words.says(roles.party, words.ACCOUNT)
        found = {field: name for field, name in found.items() if name != roles.party}
        found["counterparty_account" if is_number else "counterparty"] = roles.party
    if "description" not in found:
        texts = (name for name in free if rows[name].dtype == pl.String and name not in found.values())
        notes = (
            n for n in texts if words.says(n, words.FREE_TEXT) and not words.says(n, words.CUSTOMER, words.ACCOUNT)
        )
        if note := next(notes, None):
            found["description"] = note
    return found


def _text(rows: pl.DataFrame, name: str | None) -> pl.Expr:
    text = pl.col(name).cast(pl.String) if name else pl.repeat(None, pl.len(), dtype=pl.String)
    return text.str.replace_all(_UNWRITABLE, " ").str.strip_chars().replace("", None)


def _currency(rows: pl.DataFrame, account: Iterable[int], place: Place, layout: Layout) -> pl.Expr:
    if asked := place.settings.get("currency"):
        return pl.lit(asked.upper())
    for values in rows:
        # A currency that changes within an account is that of a purchase, not of the balance.
        if values.dtype == pl.String and words.says(values.name, words.CURRENCY) and not values.has_nulls():
            pairs = pl.DataFrame({"account": account, "currency": values})
            if values.str.contains(_CURRENCY).all() and pairs.n_unique() == pairs["account"].n_unique():
                return pl.col(values.name)
    signs = {sign for column in layout.columns.values() if column.number for sign in column.number.currencies}
    codes = {code for sign in signs if re.match(_CURRENCY, code := _CURRENCY_SIGNS.get(sign, sign))}
    code = codes.pop() if len(codes) == 1 else USUAL_CURRENCY[_family(place)]
    logger.warning(f"No column gives the accounts' currency, so it is {code}. For another: '{place}?currency=CODE'.")
    return pl.lit(code)
