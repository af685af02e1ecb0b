"""CAMT.053, the ISO 20022 statement, in its versions 02 to 13. Reports (052) and notifications (054) are read too."""

import logging
import re
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from xml.parsers import expat
from xml.sax.saxutils import escape

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading
from counterfoil.files.statements.model import Entry, Statement, amount_in, as_table, check_size, day_of, statements_in

logger = logging.getLogger(__name__)

MOST_DEPTH = 64  # the schemas reach about 15
LONGEST_NAME = 100
LINE = 140  # characters of a name, or of one line of a description
WIDTHS = {
    "account": 34,
    "counterparty": LINE,
    "counterparty_account": 34,
    "transaction_id": 35,
    "reference": 35,
    "type": 35,
}
NOT_PROVIDED = "NOTPROVIDED"
NESTED_SINCE = "07"  # the version in which a status and a party each gained a level
DETAILS_WITH_AMOUNT = ("03", "04", "05", "06")

_STATEMENTS = ("BkToCstmrStmt/Stmt", "BkToCstmrAcctRpt/Rpt", "BkToCstmrDbtCdtNtfctn/Ntfctn")
_DETAILS = "NtryDtls/TxDtls/"
_FAMILY_CODE = re.compile(r"([A-Z]{4})/([A-Z]{4})/([A-Z]{4})")
_IBAN = re.compile(r"[A-Z]{2}[0-9]{2}[A-Z0-9]{11,30}")

Fields = dict[str, list[str]]  # the texts at each path below an element


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    check_size(path)
    collector = _Collector(path)
    parser = expat.ParserCreate(options.get("encoding"), namespace_separator=" ")
    parser.buffer_text = True
    parser.StartDoctypeDeclHandler = collector.refuse_document_type
    parser.StartElementHandler, parser.EndElementHandler = collector.start, collector.end
    parser.CharacterDataHandler = collector.text.append
    try:
        with path.open("rb") as file:
            while chunk := file.read(1 << 20):
                parser.Parse(chunk)
            parser.Parse(b"", True)
    except CounterfoilError:
        raise
    except expat.ExpatError as error:
        raise CounterfoilError(f"{path} is not well-formed XML: {error}.") from error
    except (LookupError, ValueError) as error:
        raise CounterfoilError(f"The encoding of {path} is not known. Name it with --encoding.") from error
    if not collector.statements:
        raise CounterfoilError(f"{path} holds no CAMT.053 statement. If it is OFX, its name should end in .ofx.")
    if collector.unbooked:
        logger.warning(f"Left out {collector.unbooked:,} entries of {path.name} that are not booked, so in no balance.")
    return as_table(collector.statements, path, f"camt {collector.version}")


class _Collector:
    """Gathers the texts of one entry at a time, so that no tree of the document is built."""

    def __init__(self, path: Path) -> None:
        self.path, self.version, self.unbooked = path, "", 0
        self.statements: list[Statement] = []
        self.text: list[str] = []
        self.paths = [""]  # of the open elements, each from the statement, balance or entry that it is in
        self.records: list[tuple[int, Fields]] = []  # the open statement, and its open balance or entry, by depth
        self.balances: dict[str, list[Decimal]] = {}

    def refuse_document_type(self, *_: object) -> None:
        raise CounterfoilError(
            f"{self.path} declares a document type or entities. No statement needs them; remove them."
        )

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        namespace, _, name = tag.rpartition(" ")
        if len(self.paths) > MOST_DEPTH or len(name) > LONGEST_NAME:
            raise CounterfoilError(
                f"{self.path} is past the limit of {MOST_DEPTH} levels of XML, or of {LONGEST_NAME} letters in a tag."
            )
        path = f"{self.paths[-1]}/{name}" if self.paths[-1] else name
        if not self.records and path.endswith(_STATEMENTS):
            self.statements.append(Statement())
            self.balances, self.version, path = {}, namespace.rpartition(".")[2] if ".053." in namespace else "", ""
        elif len(self.records) == 1 and path in ("Bal", "Ntry"):
            path = ""
        elif "Ccy" in attributes and path == "Amt" and self.records:
            self.records[0][1].setdefault("Amt/Ccy", [attributes["Ccy"]])
        if not path:
            self.records.append((len(self.paths), {}))
        self.paths.append(path)
        self.text.clear()

    def end(self, tag: str) -> None:
        path = self.paths.pop()
        if not path:
            self._finish(tag.rpartition(" ")[2], self.records.pop()[1])
        elif self.records and (text := "".join(self.text)) and not text.isspace():
            self.records[-1][1].setdefault(path, []).append(text)
        self.text.clear()

    def _finish(self, name: str, fields: Fields) -> None:
        statement = self.statements[-1]
        try:
            if name == "Bal":
                self.balances.setdefault(_first(fields, "Tp/CdOrPrtry/Cd") or "", []).append(_signed(fields))
            elif name == "Ntry" and _first(fields, "Sts", "Sts/Cd") in ("PDNG", "INFO", "FUTR"):
                self.unbooked += 1
            elif name == "Ntry":
                statement.entries.append(_entry(fields, _account_at(self.records[0][1], "Acct")))
        except ValueError:
            what = "A balance" if name == "Bal" else f"Entry {len(statement.entries) + 1:,}"
            raise CounterfoilError(
                f"{what} of statement {len(self.statements):,} in {self.path} has no valid date, amount or direction."
            ) from None
        if not self.records:
            statement.account = _account_at(fields, "Acct")
            statement.currency = _first(fields, "Acct/Ccy", "Amt/Ccy")
            statement.opening, statement.closing = _ends(self.balances)


def _ends(balances: dict[str, list[Decimal]]) -> tuple[Decimal | None, Decimal | None]:
    """The booked balances. The pages of a long statement begin or end with an interim one."""
    interim = balances.get("ITBD", [])
    opening, closing = balances.get("OPBD") or balances.get("PRCD"), balances.get("CLBD")
    if not opening and len(interim) > (not closing):
        opening, interim = interim[:1], interim[1:]
    closing = closing or interim
    return opening[0] if opening else None, closing[-1] if closing else None


def _first(fields: Fields, *paths: str) -> str | None:
    return next((fields[path][0].strip() for path in paths if path in fields), None)


def _account_at(fields: Fields, path: str) -> str | None:
    return _first(fields, f"{path}/Id/IBAN", f"{path}/Id/Othr/Id")


def _other_side(fields: Fields, own_account: str | None) -> str:
    """A reversal names the parties of the original. Some banks name just the counterparty, on either side."""
    paid = (_first(fields, "CdtDbtInd") == "DBIT") != (_first(fields, "RvslInd") in ("true", "1"))
    usual, other = (f"{_DETAILS}RltdPties/{side}" for side in (("Cdtr", "Dbtr") if paid else ("Dbtr", "Cdtr")))
    if _first(fields, f"{usual}/Nm", f"{usual}/Pty/Nm") or _account_at(fields, f"{usual}Acct"):
        return usual
    return usual if _account_at(fields, f"{other}Acct") in (None, own_account) else other


def _signed(fields: Fields) -> Decimal:
    """A reversal needs no care: the indicator is that of the reversing entry itself."""
    amount, direction = amount_in(_first(fields, "Amt")), _first(fields, "CdtDbtInd")
    if direction not in ("CRDT", "DBIT"):
        raise ValueError("no direction")
    return -abs(amount) if direction == "DBIT" else amount


def _time(fields: Fields, name: str) -> datetime | None:
    if day := _first(fields, f"{name}/Dt"):
        return datetime.fromisoformat(day[:10])  # a day may carry a time zone
    moment = _first(fields, f"{name}/DtTm")
    return datetime.fromisoformat(moment).replace(tzinfo=None) if moment else None


def _entry(fields: Fields, own_account: str | None) -> Entry:
    amount, value_date = _signed(fields), _time(fields, "ValDt")
    if not (booked := _time(fields, "BookgDt") or value_date):
        raise ValueError("no date")
    side = _other_side(fields, own_account)
    family = [_first(fields, f"BkTxCd/Domn/{level}") for level in ("Cd", "Fmly/Cd", "Fmly/SubFmlyCd")]
    lines = fields.get(f"{_DETAILS}RmtInf/Ustrd", [])
    remittance = "".join(line if len(line) == LINE else f"{line.strip()} " for line in lines).strip()
    reference = _first(fields, f"{_DETAILS}Refs/EndToEndId")
    return Entry(
        date=booked,
        amount=amount,
        counterparty=_first(fields, f"{side}/Nm", f"{side}/Pty/Nm"),
        description=remittance
        or _first(fields, f"{_DETAILS}RmtInf/Strd/CdtrRefInf/Ref", f"{_DETAILS}AddtlTxInf", "AddtlNtryInf"),
        type="/".join(filter(None, family)) or _first(fields, "BkTxCd/Prtry/Cd"),
        value_date=value_date,
        counterparty_account=_account_at(fields, f"{side}Acct"),
        transaction_id=_first(fields, "AcctSvcrRef", "NtryRef"),
        reference=None if reference == NOT_PROVIDED else reference,
        check_number=_first(fields, f"{_DETAILS}Refs/ChqNb"),
    )


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    frame, version = pl.concat(frames), str(layout.statement)
    # The last day stands for the day of making, so that the same rows are the same file.
    last = day_of(frame.select(pl.max("date")).item())
    identifier, made = f"STMT-{last:%Y%m%d}", _value("CreDtTm", f"{last}T23:59:59")
    with path.open("w", encoding="utf-8", newline="\n") as file:
        file.write('<?xml version="1.0" encoding="UTF-8"?>\n')
        file.write(f'<Document xmlns="urn:iso:std:iso:20022:tech:xsd:camt.053.001.{version}">\n<BkToCstmrStmt>\n')
        file.write(_group("GrpHdr", _value("MsgId", identifier), made) + "\n")
        for number, statement in enumerate(statements_in(frame, WIDTHS | {"check_number": 35}), 1):
            file.write(f"<Stmt>\n{_value('Id', f'{identifier}-{number}')}{_value('ElctrncSeqNb', 1)}{made}\n")
            file.write(_heading(statement))
            file.writelines(_written(entry, str(statement.currency), version) + "\n" for entry in statement.entries)
            file.write("</Stmt>\n")
        file.write("</BkToCstmrStmt>\n</Document>\n")


def _group(path: str, *content: str) -> str:
    """Nested elements, or nothing if they would be empty."""
    inner, names = "".join(content), path.split("/")
    return f"<{'><'.join(names)}>{inner}</{'></'.join(reversed(names))}>" if inner else ""


def _value(path: str, value: object) -> str:
    return "" if value is None else _group(path, escape(str(value)))


def _money(amount: Decimal, currency: str) -> str:
    return f'<Amt Ccy="{currency}">{abs(amount):f}</Amt><CdtDbtInd>{"DBIT" if amount < 0 else "CRDT"}</CdtDbtInd>'


def _date(name: str, moment: date | None) -> str:
    return _value(f"{name}/{'DtTm' if isinstance(moment, datetime) else 'Dt'}", moment and moment.isoformat())


def _account(number: str | None) -> str:
    digits = "".join(str(int(c, 36)) for c in number[4:] + number[:4]) if number and _IBAN.fullmatch(number) else "0"
    return _value("Id/IBAN" if int(digits) % 97 == 1 else "Id/Othr/Id", number)


def _heading(statement: Statement) -> str:
    first, last, currency = day_of(statement.entries[0].date), day_of(statement.entries[-1].date), statement.currency
    lines = [
        _group("FrToDt", _value("FrDtTm", f"{first}T00:00:00"), _value("ToDtTm", f"{last}T23:59:59")),
        _group("Acct", _account(statement.account), _value("Ccy", currency)),
    ]
    for code, balance, day in (("OPBD", statement.opening, first), ("CLBD", statement.closing, last)):
        assert balance is not None
        lines.append(_group("Bal", _value("Tp/CdOrPrtry/Cd", code), _money(balance, str(currency)), _date("Dt", day)))
    return "\n".join(lines) + "\n"


def _code(entry: Entry) -> str:
    if entry.type and not _FAMILY_CODE.fullmatch(entry.type):
        return _value("Prtry/Cd", entry.type)
    domain, family, rest = (entry.type or f"PMNT/{'MDOP' if entry.amount < 0 else 'MCOP'}/OTHR").split("/")
    return _group("Domn", _value("Cd", domain), _group("Fmly", _value("Cd", family), _value("SubFmlyCd", rest)))


def _written(entry: Entry, currency: str, version: str) -> str:
    nested, side, text = version >= NESTED_SINCE, "Cdtr" if entry.amount < 0 else "Dbtr", entry.description or ""
    money = _money(entry.amount, currency)
    references = _group("Refs", _value("EndToEndId", entry.reference), _value("ChqNb", entry.check_number))
    parties = _group(
        "RltdPties",
        _value(f"{side}/Pty/Nm" if nested else f"{side}/Nm", entry.counterparty),
        _group(f"{side}Acct", _account(entry.counterparty_account)),
    )
    remittance = _group("RmtInf", *(_value("Ustrd", text[at : at + LINE]) for at in range(0, len(text), LINE)))
    return _group(
        "Ntry",
        money,
        _value("Sts/Cd" if nested else "Sts", "BOOK"),
        _date("BookgDt", entry.date),
        _date("ValDt", entry.value_date),
        _value("AcctSvcrRef", entry.transaction_id),
        _group("BkTxCd", _code(entry)),
        _group("NtryDtls/TxDtls", references, money * (version in DETAILS_WITH_AMOUNT), parties, remittance),
    )
