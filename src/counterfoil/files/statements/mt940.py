"""SWIFT MT940. The mt-940 library parses the fields; the lines around them and the writing are done here."""

import logging
import re
import textwrap
from collections.abc import Callable, Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from typing import Any

import mt940
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Dialect, Layout
from counterfoil.files.options import Reading
from counterfoil.files.statements.model import Entry, Statement, as_table, day_of, statements_in, text_of
from counterfoil.files.text import write_text

# The library logs the lines that it cannot parse, and they are customers' values.
logging.getLogger("mt940").propagate = False
logging.getLogger("mt940").addHandler(logging.NullHandler())

FIRST_YEAR, LAST_YEAR = 1980, 2079  # what two digits stand for
LINE = 65
LONGEST_AMOUNT = 15
FARTHEST_VALUE_DATE = 180  # days; a booking date has no year, and takes the one nearest to the value date
NO_REFERENCE = "NONREF"
# Together with their tags, the texts fit the six lines of field 86.
WIDTHS = {"account": 35, "counterparty": 54, "counterparty_account": 34, "description": 216}
WIDTHS |= {"transaction_id": 16, "reference": 16}
MOST_LINES = 6
PLAIN_WIDTH = MOST_LINES * (LINE - 2)
SUBFIELD = ".{1,27}"
OTHER_BUSINESS = "835"

_FIELD = re.compile(r"^:((?:13|2[0158]|34|6[01245]|86|90)[A-Z]?|NS):", re.M)  # a line of text may start with :15:
_END = re.compile(r"^(?:-\s*$|-\}|-XXX|\{[1-5S]:)", re.M)  # of the message; another's header may follow
_GERMAN = re.compile(r"[0-9]{3}\?[0-9]{2}")
_SLASH_TAGS = "TRTP|IBAN|BIC|NAME|REMI|EREF|PREF|MARF|CSID|CNTP|ORDP|BENM|ADDR|ISDT|RTRN|PURP|ULTC|ULTD|TRCD|ACCW|ID"
_SLASH = re.compile(f"/({_SLASH_TAGS})(?=/)")
_CODE = re.compile(r"[NFS][A-Z0-9]{3}")


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    text, encoding = text_of(path, options)
    text = text.translate({1: "\n", 3: "\n"})  # control characters frame some banks' messages
    text = text if "\n:25:" in text else text.replace("@@", "\n")  # an old German line end
    text = re.sub(r"(?m)^(\{.*\{4:)(?=:)", "\\1\n", text)
    statements = []
    for number, fields in enumerate(_messages(text), 1):
        tags = [tag[:2] for tag, _ in fields]
        if "62" not in tags and ("60" in tags or "61" not in tags):  # an interim report (MT942) has no balances
            raise CounterfoilError(f"Statement {number:,} of {path} has no closing balance, so it may not be whole.")
        try:
            statements.append(_statement(fields))
        except (RuntimeError, ValueError, ArithmeticError, LookupError):
            raise CounterfoilError(
                f"Statement {number:,} of {path} has an entry or a balance that is not valid."
            ) from None
    if not statements:
        raise CounterfoilError(f"{path} holds no MT940 statement.")
    style = "german" if re.search(f":86:{_GERMAN.pattern}", text) else "slashes"
    return as_table(statements, path, f"mt940 {style} {encoding}")


def _messages(text: str) -> Iterator[list[tuple[str, str]]]:
    """The tags and contents of each statement, or of each page of one."""
    _, *pieces = _FIELD.split(text)
    fields: list[tuple[str, str]] = []
    closed = False
    for tag, content in zip(pieces[::2], pieces[1::2], strict=True):
        content = _END.split(content, 1)[0].strip("\n")
        if fields and (tag == "20" or (closed and tag.startswith(("25", "60")))):
            yield fields
            fields, closed = [field for field in fields if field[0] == "25" and tag != "20"][-1:], False
        # After the closing balance, field 86 is about the account and not about the last entry.
        if tag[:2] in ("25", "60", "61", "62") or (tag == "86" and not closed):
            fields.append((tag[:2] if tag[:2] == "25" else tag, content))
        closed = closed or tag.startswith("62")
    if fields:
        yield fields


def _statement(fields: list[tuple[str, str]]) -> Statement:
    parsed = mt940.models.Transactions(options=mt940.Options.all(), tags={61: mt940.tags.StatementGLS()})
    parsed.parse("\n".join(f":{tag}:{_unfolded(tag, content)}" for tag, content in fields))
    # The library merges an entry that has no type into the next.
    if len(parsed) != sum(tag == "61" for tag, _ in fields):
        raise ValueError("an entry has no type")

    def balance(end: str) -> Decimal | None:
        found = (parsed.data.get(f"{kind}{end}_balance") for kind in ("final_", "intermediate_", ""))
        return next((given.amount.amount for given in found if given), None)

    account = parsed.data.get("account_identification", "").strip() or None
    entries = [_entry(transaction.data) for transaction in parsed]
    return Statement(account, parsed.currency, None, balance("opening"), balance("closing"), entries)


def _unfolded(tag: str, content: str) -> str:
    """Banks cut structured text and full lines anywhere, and other lines between words."""
    lines = content.split("\n")
    if tag == "61":
        return "\n".join([lines[0], " ".join(lines[1:])])
    if tag != "86":
        return lines[0]
    if _GERMAN.match(content) or _SLASH.match(content):
        return "".join(line if len(line) in (LINE, LINE - len(":86:")) else line.rstrip() for line in lines)
    return " ".join("".join(line if len(line) == LINE else f"{line} " for line in lines).split())


def _in_century(day: date) -> datetime:
    return datetime(FIRST_YEAR + (day.year - FIRST_YEAR) % 100, day.month, day.day)


def _entry(data: dict[str, Any]) -> Entry:
    booked = value_date = _in_century(data["date"])
    if (entered := data.get("entry_date")) is not None:
        days_ahead = (entered.month - value_date.month) * 365 / 12 + entered.day - value_date.day
        booked = datetime(value_date.year - round(days_ahead / 365), entered.month, entered.day)
    name, account, text = data.get("applicant_name"), data.get("applicant_iban"), data.get("transaction_details")
    if text is None:
        text = "".join(filter(None, [data.get("purpose"), data.get("additional_purpose")])) or data.get("posting_text")
    elif _SLASH.match(text):
        name, account, text = _between_slashes(text)
    reference = data.get("customer_reference")
    return Entry(
        date=booked,
        amount=data["amount"].amount,
        counterparty=_filled(name),
        description=_filled(text or data.get("extra_details")),
        type=_filled(data["id"]),
        value_date=value_date,
        counterparty_account=_filled(account),
        transaction_id=_filled(data.get("bank_reference")),
        reference=None if _filled(reference) == NO_REFERENCE else _filled(reference),
    )


def _filled(text: str | None) -> str | None:
    return (text or "").strip() or None


def _between_slashes(text: str) -> tuple[str | None, str | None, str | None]:
    """The name, account and description in /NAME/.../IBAN/.../REMI/..., or in /CNTP/account/bank/name/."""
    _, *pieces = _SLASH.split(text)
    found = {tag: value[1:] for tag, value in reversed(list(zip(pieces[::2], pieces[1::2], strict=True)))}
    other = f"{found.get('CNTP', '')}//".split("/")
    name, account = found.get("NAME", other[2]).rstrip("/"), found.get("IBAN", other[0]).rstrip("/")
    remittance = re.sub(r"^(?:USTD//|STRD/\w+/)", "", found.get("REMI", "")).rstrip("/")
    return name, account, remittance or (None if name or account else text)


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    frame, widths, details = pl.concat(frames), WIDTHS, _german if layout.statement == "german" else _slashes
    if not frame["date"].dt.year().is_between(FIRST_YEAR, LAST_YEAR).all():
        raise CounterfoilError(f"MT940 has two digits for the year, so only {FIRST_YEAR} to {LAST_YEAR}.")
    used = [name for name in ("counterparty", "description", "counterparty_account") if frame[name].count()]
    if details is _slashes and used in (["counterparty"], ["description"]):  # one text needs no tags
        frame = frame.with_columns(description=pl.col(used[0]), counterparty=pl.lit(None, pl.String))
        widths, details = WIDTHS | {"description": PLAIN_WIDTH}, _plain
    messages = (_message(each, number, details) for number, each in enumerate(statements_in(frame, widths), 1))
    write_text((text.replace("\n", "\r\n").encode() for text in messages), path, layout.dialect or Dialect())


def _message(statement: Statement, number: int, details: Callable[[Entry], str]) -> str:
    first, last = statement.entries[0].date, statement.entries[-1].date
    fields = [("20", f"{last:%y%m%d}{number:08}"), ("25", statement.account), ("28C", "1/1")]
    fields.append(("60F", _balance(statement.opening, first, statement.currency)))
    for entry in statement.entries:
        fields += [("61", _line(entry)), ("86", details(entry))]
    fields.append(("62F", _balance(statement.closing, last, statement.currency)))
    return "".join(f":{tag}:{content}\n" for tag, content in fields if content) + "-\n"


def _amount(amount: Decimal) -> str:
    whole, _, fraction = f"{abs(amount):f}".partition(".")
    if len(text := f"{whole},{fraction}") > LONGEST_AMOUNT:
        raise CounterfoilError(f"MT940 has {LONGEST_AMOUNT} characters for an amount or a balance, and one is longer.")
    return text


def _balance(amount: Decimal | None, day: date, currency: str | None) -> str:
    assert amount is not None
    return f"{'D' if amount < 0 else 'C'}{day:%y%m%d}{currency}{_amount(amount)}"


def _line(entry: Entry) -> str:
    booked, value_date = day_of(entry.date), day_of(entry.value_date or entry.date)
    # Readers first try the booking day in the year of the value date, where 29 February may not exist.
    is_lost = value_date.year != booked.year and (booked.month, booked.day) == (2, 29)
    if (
        is_lost
        or abs((value_date - booked).days) > FARTHEST_VALUE_DATE
        or not FIRST_YEAR <= value_date.year <= LAST_YEAR
    ):
        value_date = booked
    code = entry.type if entry.type and _CODE.fullmatch(entry.type) else "NMSC"
    # Two slashes start the bank's reference.
    reference, identifier = (
        re.sub("/+", "/", text or "").strip("/ ") for text in (entry.reference, entry.transaction_id)
    )
    return (
        f"{value_date:%y%m%d}{booked:%m%d}{'D' if entry.amount < 0 else 'C'}{_amount(entry.amount)}{code}"
        f"{reference or NO_REFERENCE}{'//' * bool(identifier)}{identifier}"
    )


def _plain(entry: Entry) -> str:
    """A line that starts with a colon or a hyphen would be taken for a field, or for the end of the message."""
    text = " ".join((entry.description or "").split())
    if _GERMAN.match(text) or _SLASH.match(text):
        return _slashes(entry)
    first, *rest = textwrap.wrap(text, LINE - 2, break_on_hyphens=False) or [""]
    if len(rest) >= MOST_LINES:
        return _folded(text)
    return "\n".join([first, *(f" {line}" if line[0] in ":-{" else line for line in rest)])


def _slashes(entry: Entry) -> str:
    texts = {"IBAN": entry.counterparty_account, "NAME": entry.counterparty, "REMI": entry.description}
    return _folded("".join(f"/{tag}/" + _SLASH.sub(r" \1", f"/{text}/")[1:-1] for tag, text in texts.items() if text))


def _german(entry: Entry) -> str:
    """The numbered subfields of the German banks' standard."""
    texts = {20: entry.description, 31: entry.counterparty_account, 32: entry.counterparty}
    fields = [
        f"?{number}{piece}"
        for first, text in texts.items()
        for number, piece in enumerate(
            re.findall(".+" if first == 31 else SUBFIELD, (text or "").replace("?", ".")), first
        )
    ]
    return _folded(OTHER_BUSINESS + "".join(fields)) if fields else ""


def _folded(text: str) -> str:
    """Lines that are as full as they can be without ending in a space, or leaving the next a mark to start with."""
    text = re.sub(r"([-:{ ]{20})[-:{ ]+", r"\1", text)
    return "\n".join(re.findall(f".{{1,{LINE}}}(?<! )(?![-:{{])", text.rstrip()))
