"""OFX bank and card statements: 1.x, which is SGML without end tags on values, and 2.x, which is XML.

One scan of the tags reads both, and the mixtures of the two that banks write.
"""

import html
import logging
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from xml.sax.saxutils import escape

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading
from counterfoil.files.statements.model import Entry, Statement, amount_in, as_table, statements_in, text_of

logger = logging.getLogger(__name__)

WIDTHS = {"account": 22, "counterparty": 32, "description": 255, "reference": 32, "check_number": 12}
LONGEST_ID = 255
HEADER_BYTES = 512
NO_BANK = "000000000"
CARD = "CREDITCARD"
ACCOUNT_TYPES = ("CHECKING", "SAVINGS", "MONEYMRKT", "CREDITLINE", "CD")
TYPES = {
    *("CREDIT", "DEBIT", "INT", "DIV", "FEE", "SRVCHG", "DEP", "ATM", "POS", "XFER", "CHECK", "PAYMENT", "CASH"),
    *("DIRECTDEP", "DIRECTDEBIT", "REPEATPMT", "OTHER"),
}

_CDATA = re.compile(r"<!\[CDATA\[(.*?)(?:\]\]>|\Z)", re.S)
_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(/?)([A-Za-z][\w.]*+)\s*+(/?)>((?:[^<]++|<!\[CDATA\[.*?(?:\]\]>|\Z)|<(?![A-Za-z/!?]))*+)", re.S
)
_ENTITY = re.compile(r"&(?:lt|gt|amp|quot|apos|nbsp|#[0-9]{1,7}|#x[0-9a-fA-F]{1,6});")
_TIME = re.compile(r"([0-9]{4})-?([0-9]{2})-?([0-9]{2})(?:T?([0-9]{2}):?([0-9]{2}):?([0-9]{2})?)?")
_WESTERN = re.compile(rb"CHARSET: *(?:WINDOWS-)?(?:1252|(?:ISO-)?8859-1)\b", re.I)
_STATEMENTS = ("STMTRS", "CCSTMTRS")
# Groups whose fields have the same names as others.
_GROUPS = ("LEDGERBAL", "AVAILBAL", "BANKACCTTO", "CCACCTTO", "CURRENCY", "ORIGCURRENCY", "STMTTRNP", "BAL")

Fields = dict[str, str]


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    with path.open("rb") as file:
        declared = _WESTERN.search(file.read(HEADER_BYTES))
    text = text_of(path, options, "cp1252" if declared else None)[0]
    if not (start := re.search("<OFX[ >]", text, re.I)):
        raise CounterfoilError(f"{path} is not an OFX file.")
    header = text[: start.start()].upper()
    if "<!DOCTYPE" in header or "<!ENTITY" in header:
        raise CounterfoilError(f"{path} declares a document type or entities. No statement needs them; remove them.")
    statements = [_statement(fields, entries, path) for fields, entries in _scan(text, path)]
    entries = [entry for statement in statements for entry in statement.entries]
    if any(e.type == "DEBIT" and e.amount for e in entries) and all(e.amount >= 0 for e in entries):
        logger.warning(f"The debits of {path.name} have no minus. If they should, pass --money-in type=CREDIT.")
    version = re.search(r'(?<!XML )VERSION[:=]"?([12][0-9]{2})', header)
    return as_table(statements, path, f"ofx {version[1] if version else ''}")


def _scan(text: str, path: Path) -> Iterator[tuple[Fields, list[Fields]]]:
    """The fields of each statement, and those of its entries."""
    statement: Fields | None = None
    fields: Fields = {}
    entries: list[Fields] = []
    group, opened, closed = "", Counter[str](), Counter[str]()
    for found in _TAG.finditer(text):
        end, name, empty, value = found.groups("")
        name = name.upper()
        if empty or not name:
            continue
        (closed if end else opened)[name] += 1
        if name in _STATEMENTS:
            if statement is not None:
                yield statement, entries
            fields, entries = {"ACCTTYPE": CARD} if name == "CCSTMTRS" else {}, []
            statement = None if end else fields
        elif name == "STMTTRN" and statement is not None:
            fields, group = statement if end else {}, ""
            entries += [] if end else [fields]
        elif name in _GROUPS:
            group = "" if end or value.strip() else f"{name}/"
        elif not end and (value := _unescaped(value)):
            fields.setdefault(group + name, value)
    _check_whole(opened, closed, path)


def _check_whole(opened: Counter[str], closed: Counter[str], path: Path) -> None:
    if opened["INVSTMTRS"] or opened["LOANSTMTRS"]:
        raise CounterfoilError(f"{path} holds an investment or loan statement. Only bank and card statements are read.")
    if not closed["OFX"] or any(opened[name] != closed[name] for name in (*_STATEMENTS, "STMTTRN")):
        raise CounterfoilError(
            f"{path} has a statement or an entry that does not end, so it may not have been copied whole."
        )
    if not any(opened[name] for name in _STATEMENTS):
        raise CounterfoilError(f"{path} holds no bank or card statement.")
    if opened["STMTTRNP"]:
        logger.warning(f"Left out {opened['STMTTRNP']:,} pending entries of {path.name}, which are in no balance.")


def _unescaped(value: str) -> str:
    if "&" not in value and "<" not in value:
        return value.strip()
    pieces = enumerate(_CDATA.split(value))  # every second one is literal
    return "".join(text if i % 2 else _ENTITY.sub(lambda e: html.unescape(e[0]), text) for i, text in pieces).strip()


def _statement(fields: Fields, entries: list[Fields], path: Path) -> Statement:
    statement = Statement(fields.get("ACCTID"), fields.get("CURDEF"), fields.get("ACCTTYPE"))
    try:
        for entry in entries:
            statement.entries.append(_entry(entry, statement.currency))
    except ValueError:
        number = len(statement.entries) + 1
        raise CounterfoilError(f"Entry {number:,} of a statement in {path} has no valid date or amount.") from None
    if balance := fields.get("LEDGERBAL/BALAMT"):
        try:
            statement.closing = _amount(balance)
        except ValueError:
            raise CounterfoilError(f"The balance of a statement in {path} is not a valid amount.") from None
        if as_of := _optional_time(fields.get("LEDGERBAL/DTASOF")):
            statement.closing += sum(entry.amount for entry in statement.entries if entry.date.date() > as_of.date())
    return statement


def _entry(fields: Fields, currency: str | None) -> Entry:
    amount = _amount(fields.get("TRNAMT", ""))
    if fields.get("CURRENCY/CURSYM", currency) != currency:  # the amount is foreign, and the rate converts it
        amount = round(amount * _amount(fields.get("CURRENCY/CURRATE", "")), 2)
    return Entry(
        date=_time(fields.get("DTPOSTED", "")),
        amount=amount,
        counterparty=fields.get("NAME") or fields.get("EXTDNAME"),
        description=fields.get("MEMO"),
        type=fields.get("TRNTYPE"),
        value_date=_optional_time(fields.get("DTAVAIL")),
        counterparty_account=fields.get("BANKACCTTO/ACCTID") or fields.get("CCACCTTO/ACCTID"),
        transaction_id=fields.get("FITID"),
        reference=fields.get("REFNUM"),
        check_number=fields.get("CHECKNUM"),
    )


def _amount(text: str) -> Decimal:
    """The decimal mark is a point or a comma. Some banks also group thousands, which OFX forbids."""
    text = "".join(text.split())
    if "," in text and "." in text:
        text = text.replace(min(",.", key=text.rfind), "")
    return amount_in(text.replace(",", "."))


def _time(text: str) -> datetime:
    if not (found := _TIME.match(text)):
        raise ValueError("not a date")
    year, month, day, hour, minute, second = map(int, found.groups("0"))
    return datetime(year, month, day, hour, minute, min(second, 59))


def _optional_time(text: str | None) -> datetime | None:
    """Banks fill the dates that they do not know with zeros."""
    try:
        return _time(text) if text else None
    except ValueError:
        return None


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    frame, version = pl.concat(frames), str(layout.statement)
    long_name = pl.when(pl.col("counterparty").str.len_chars() > WIDTHS["counterparty"]).then("counterparty")
    frame = frame.with_columns(pl.coalesce("description", long_name))
    is_western = not frame.select(pl.any_horizontal(pl.col(pl.String).str.contains("[^ -ÿ€]").any())).item()
    is_card = pl.col("account_type").first().over("account").eq_missing(CARD)
    tags = _Tags(with_ends=version >= "200")
    sign_on = tags.status + tags.values(DTSERVER=_stamp(frame.select(pl.max("date")).item()), LANGUAGE="ENG")
    # Importers of 2.x often ignore the declared encoding, so other letters are written by number.
    encoding = "ascii" if version >= "200" else "cp1252" if is_western else "utf-8"
    with path.open("w", encoding=encoding, errors="xmlcharrefreplace", newline="\r\n") as file:
        file.write(f"{_header(version, is_western)}<OFX>\n{_group('SIGNONMSGSRSV1', _group('SONRS', sign_on))}")
        for messages, rows in (("BANKMSGSRSV1", frame.filter(~is_card)), ("CREDITCARDMSGSRSV1", frame.filter(is_card))):
            if len(rows):
                file.write(f"<{messages}>\n")
                file.writelines(tags.statement(s, number) for number, s in enumerate(statements_in(rows, WIDTHS), 1))
                file.write(f"</{messages}>\n")
        file.write("</OFX>\n")


def _header(version: str, is_western: bool) -> str:
    if version >= "200":
        return (
            '<?xml version="1.0" encoding="UTF-8" standalone="no"?>\n'
            f'<?OFX OFXHEADER="200" VERSION="{version}" SECURITY="NONE" OLDFILEUID="NONE" NEWFILEUID="NONE"?>\n'
        )
    letters = "ENCODING:USASCII\nCHARSET:1252" if is_western else "ENCODING:UTF-8\nCHARSET:NONE"
    return (
        f"OFXHEADER:100\nDATA:OFXSGML\nVERSION:{version}\nSECURITY:NONE\n{letters}\n"
        "COMPRESSION:NONE\nOLDFILEUID:NONE\nNEWFILEUID:NONE\n\n"
    )


def _group(name: str, content: str) -> str:
    return f"<{name}>\n{content}</{name}>\n"


def _stamp(moment: date) -> str:
    day = f"{moment.year:04}{moment.month:02}{moment.day:02}"
    if not isinstance(moment, datetime):
        return f"{day}120000"
    offset = moment.utcoffset()
    return f"{day}{moment:%H%M%S}" + ("" if offset is None else f".000[{_hours(offset.total_seconds())}]")


def _hours(seconds: float) -> str:
    hours, minutes = divmod(int(abs(seconds)) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours}" + (f".{minutes:02}" if minutes else "")


class _Tags:
    def __init__(self, with_ends: bool) -> None:
        self.line = "<{0}>{1}</{0}>\n" if with_ends else "<{0}>{1}\n"
        self.status = _group("STATUS", self.values(CODE=0, SEVERITY="INFO"))

    def values(self, **fields: object) -> str:
        return "".join(
            self.line.format(name, escape(str(value))) for name, value in fields.items() if value is not None
        )

    def statement(self, statement: Statement, number: int) -> str:
        card, entries = "CC" * (statement.account_type == CARD), statement.entries
        kind = statement.account_type if statement.account_type in ACCOUNT_TYPES else ACCOUNT_TYPES[0]
        account = (
            _group("CCACCTFROM", self.values(ACCTID=statement.account))
            if card
            else _group("BANKACCTFROM", self.values(BANKID=NO_BANK, ACCTID=statement.account, ACCTTYPE=kind))
        )
        first, last = _stamp(entries[0].date), _stamp(entries[-1].date)
        listed = self.values(DTSTART=first, DTEND=last) + "".join(map(self.entry, entries, _identifiers(entries)))
        balance = _group("LEDGERBAL", self.values(BALAMT=f"{statement.closing:f}", DTASOF=last))
        content = self.values(CURDEF=statement.currency) + account + _group("BANKTRANLIST", listed) + balance
        return _group(f"{card}STMTTRNRS", self.values(TRNUID=number) + self.status + _group(f"{card}STMTRS", content))

    def entry(self, entry: Entry, identifier: str) -> str:
        by_sign = "DEBIT" if entry.amount < 0 else "CREDIT"
        content = self.values(
            TRNTYPE=entry.type if entry.type in TYPES else by_sign,
            DTPOSTED=_stamp(entry.date),
            DTAVAIL=entry.value_date and _stamp(entry.value_date),
            TRNAMT=f"{entry.amount:f}",
            FITID=identifier,
            CHECKNUM=entry.check_number,
            REFNUM=entry.reference,
            NAME=entry.counterparty,
        )
        if other := entry.counterparty_account:
            other = other[-WIDTHS["account"] :].strip()
            content += _group("BANKACCTTO", self.values(BANKID=NO_BANK, ACCTID=other, ACCTTYPE=ACCOUNT_TYPES[0]))
        return _group("STMTTRN", content + self.values(MEMO=entry.description))


def _identifiers(entries: list[Entry]) -> list[str]:
    """Importers drop an entry whose FITID they have seen, so each needs its own."""
    given = [
        entry.transaction_id for entry in entries if entry.transaction_id and len(entry.transaction_id) <= LONGEST_ID
    ]
    if len(set(given)) == len(entries):
        return given
    return [f"{_stamp(entry.date)[:8]}{number:06}" for number, entry in enumerate(entries, 1)]
