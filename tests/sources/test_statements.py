"""OFX, CAMT.053 and MT940. What is written is read back by other projects' parsers."""

import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from pathlib import Path
from xml.etree import ElementTree

import mt940
import ofxparse
import polars as pl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from pycamt.parser import Camt053Parser

import counterfoil as cf

pytestmark = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore:It looks like you're using an HTML parser"
)

SAMPLES = Path(__file__).parent / "samples"
OUTPUTS = ["a.ofx", "a.ofx?version=2", "a.xml", "a.xml?version=2", "a.sta", "a.sta?version=german"]


def quick(examples):
    return settings(max_examples=examples, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def file_of(folder, output):
    return folder / output.partition("?")[0]


def by_others(path):
    """For each account: the opening balance if the format has one, the dates and amounts, and the closing balance."""
    if path.suffix == ".ofx":
        with path.open("rb") as file:
            statements = {a.account_id: a.statement for a in ofxparse.OfxParser.parse(file).accounts}
        return {
            account: (None, [(t.date.date(), t.amount) for t in s.transactions], s.balance)
            for account, s in statements.items()
        }
    if path.suffix == ".sta":
        return {
            s.data["account_identification"]: (
                s.data["final_opening_balance"].amount.amount,
                [(t.data["entry_date"], t.data["amount"].amount) for t in s],
                s.data["final_closing_balance"].amount.amount,
            )
            for s in mt940.parse_statements(path)
        }
    entries, found = iter(Camt053Parser.from_file(path).get_transactions()), {}
    sign = {"CRDT": 1, "DBIT": -1}
    for statement in ElementTree.parse(path).iterfind(".//{*}Stmt"):
        balances = {
            b.findtext(".//{*}Cd"): Decimal(b.findtext("{*}Amt")) * sign[b.findtext("{*}CdtDbtInd")]
            for b in statement.iterfind("{*}Bal")
        }
        own = [next(entries) for _ in statement.iterfind("{*}Ntry")]
        rows = [
            (date.fromisoformat(e["BookingDate"][:10]), Decimal(e["Amount"]) * sign[e["CreditDebitIndicator"]])
            for e in own
        ]
        found["".join(statement.find("{*}Acct/{*}Id").itertext())] = balances["OPBD"], rows, balances["CLBD"]
    return found


def exact(value):
    return Decimal(str(value))


@pytest.mark.parametrize("output", OUTPUTS)
def test_other_parsers_read_what_was_written(tmp_path, ledger, output):
    cf.write(ledger.reverse(), tmp_path / output)
    found = by_others(file_of(tmp_path, output))
    assert len(found) == 12
    for (account,), rows in ledger.group_by("account"):
        opening, entries, closing = found[account]
        assert entries == [(day, exact(amount)) for day, amount in rows.select("date", "amount").rows()]
        assert closing == exact(rows["balance"][-1])
        assert opening is None or opening + sum(amount for _, amount in entries) == closing


@pytest.mark.parametrize(
    ("name", "rows"),
    [
        (
            "bank.ofx",
            [
                ("73310582", date(2024, 3, 4), -1250.5, 749.5, "Quill & Finch <Lettings>"),
                ("73310582", date(2024, 3, 1), 1800.0, 2000.0, "AT&T PAYROLL"),
                ("5500123498761230", date(2024, 3, 2), -11.0, -61.0, "Zither Hut"),
            ],
        ),
        (
            "bank.xml",
            [
                ("DE02120300000000202051", date(2024, 12, 30), -30.25, -40.25, "Quill Lettings"),
                ("DE02120300000000202051", date(2024, 12, 31), 300.0, 259.75, "Zither Hut"),
                ("DE02120300000000202051", date(2024, 12, 31), 30.25, 290.0, "Quill Lettings"),
            ],
        ),
        (
            "bank.sta",
            [
                ("12030000/73310582", date(1999, 12, 30), -30.0, 70.0, "Quill Lettings und Söhne Verwaltung"),
                ("12030000/73310582", date(1999, 12, 31), -0.5, 69.5, None),
                ("12030000/73310582", date(2000, 1, 3), 1000.25, 1069.75, "Zither Hut"),
            ],
        ),
    ],
)
def test_statements_as_banks_write_them(tmp_path, name, rows):
    cf.convert(SAMPLES / name, tmp_path / "out.parquet", canonical=True)
    found = pl.read_parquet(tmp_path / "out.parquet")
    assert found[:, :5].rows() == sorted(rows, key=lambda row: row[1])
    assert "Holder" not in found.write_csv()


def test_mt940_named_txt_and_in_windows_letters(tmp_path):
    (tmp_path / "export.TXT").write_bytes((SAMPLES / "bank.sta").read_text().replace("\n", "\r\n").encode("cp1252"))
    assert_frame_equal(cf.read(tmp_path / "export.TXT", encoding="cp1252"), cf.read(SAMPLES / "bank.sta"))
    cf.convert(tmp_path / "export.TXT", tmp_path / "again.sta", encoding="cp1252")
    assert "Söhne".encode("cp1252") in (tmp_path / "again.sta").read_bytes()


def test_a_statement_that_does_not_add_up_is_pointed_out(tmp_path, caplog):
    cf.read(SAMPLES / "bank.sta")
    assert "closing balance" not in caplog.text
    (tmp_path / "a.sta").write_text((SAMPLES / "bank.sta").read_text().replace("1069,75", "1069,76"))
    assert cf.read(tmp_path / "a.sta")["balance"][-1] == 1069.75
    assert "1 of the 2 statement(s)" in caplog.text


def test_roles_can_still_be_given():
    found = cf.inspect(SAMPLES / "bank.xml", party="description", ignore=["balance", "type"], time="value_date")
    roles = found.schema.roles
    assert (roles.party, roles.balance, roles.time, roles.keep) == ("description", None, "value_date", ["currency"])


WORD = st.text("abcXYZ019é€ß:-{}<>&;'\"+.", min_size=1, max_size=9)
ENTRY = st.tuples(
    st.sampled_from(["0042", "GB33BUKB20201555555555"]),
    st.dates(date(1980, 3, 1), date(2079, 1, 1)),
    st.integers(-(10**10), 10**10),
    st.lists(WORD, min_size=1, max_size=3).map(" ".join),
    st.lists(WORD | st.sampled_from([":62F:", "-", "]]>", "</STMTTRN>", "&amp;"]), min_size=1, max_size=18).map(
        " ".join
    ),
    st.integers(-40, 40),
)


@pytest.mark.parametrize("output", OUTPUTS)
@quick(15)
@given(entries=st.lists(ENTRY, min_size=1, max_size=6), opening=st.integers(-(10**6), 10**6))
def test_writing_and_reading_back_changes_nothing(tmp_path, output, entries, opening):
    rows = [(*entry[:5], entry[1] + timedelta(entry[5])) for entry in entries]
    names = ["account", "date", "amount", "counterparty", "description", "value_date"]
    frame = pl.DataFrame(rows, names, orient="row").sort("account", "date")
    frame = frame.with_columns(balance=pl.col("amount").cum_sum().over("account") + opening, currency=pl.lit("CHF"))
    frame = frame.with_columns((pl.col("amount", "balance") / 100).round(2))
    roles = {"account": "account", "time": "date", "amount": "amount", "balance": "balance", "party": "counterparty"}
    cf.write(frame, tmp_path / output, sign="money-in", text=["counterparty", "description"], **roles)
    assert_frame_equal(cf.read(file_of(tmp_path, output)).select(frame.columns), frame, check_exact=True)
    assert sum(len(entries) for _, entries, _ in by_others(file_of(tmp_path, output)).values()) == len(frame)


@pytest.mark.parametrize("output", ["a.ofx", "a.xml"])
def test_times_of_day_are_kept(tmp_path, output):
    times = [datetime(2024, 3, 31, 1, 30), datetime(2024, 3, 31, 23, 45, 7)]
    frame = pl.DataFrame({"time": pl.Series(times).dt.replace_time_zone("Europe/Berlin"), "amount": [-1.5, 2.0]})
    cf.write(frame, tmp_path / output)
    assert cf.read(tmp_path / output)["date"].to_list() == times
    assert re.search(r"234507\.000\[\+2\]|23:45:07\+02:00", (tmp_path / output).read_text())


def test_other_sign_conventions_and_the_currency(tmp_path):
    (tmp_path / "a.csv").write_text("Date,Details,Paid out,Paid in\n2024-01-02,Tea,£2.50,\n2024-01-03,Pay,,£10.00\n")
    cf.convert(tmp_path / "a.csv", tmp_path / "a.sta")
    assert cf.read(tmp_path / "a.sta").select("amount", "balance", "description", "currency").rows() == [
        (-2.5, -2.5, "Tea", "GBP"),
        (10.0, 7.5, "Pay", "GBP"),
    ]
    cf.convert(tmp_path / "a.csv", tmp_path / "a.ofx?currency=gip")
    assert "<CURDEF>GIP" in (tmp_path / "a.ofx").read_text()


def test_text_that_is_too_long_is_cut_with_a_warning(tmp_path, ledger, caplog):
    cf.write(ledger.with_columns(pl.col("payee") + " of long standing" * 3), tmp_path / "a.ofx")
    first = cf.read(tmp_path / "a.ofx").row(0, named=True)
    assert first["counterparty"] == "Salary of long standing of long"
    assert first["description"] == "Salary" + " of long standing" * 3
    assert f"{len(ledger)} are cut" in caplog.text


@pytest.mark.parametrize(
    ("change", "output", "message"),
    [
        (pl.col("date").dt.offset_by("-60y"), "a.sta", "1980 to 2079"),
        (pl.col("account") + "x" * 22, "a.ofx", "too few to tell these apart"),
        (pl.col("date"), "a.xml?version=1", "is one of 02"),
        (pl.col("date"), "a.xml?currency=euro", "three letters"),
    ],
)
def test_what_a_format_cannot_hold_is_refused(tmp_path, ledger, change, output, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.write(ledger.with_columns(change), tmp_path / output)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("output", ["a.ofx", "a.xml", "a.sta"])
def test_a_twin_of_several_accounts_adds_up(tmp_path, ledger, output):
    model = cf.fit(ledger.rename({"amount": "x"}).with_columns(-pl.col("x")), amount="x", seed=0)
    model.write(tmp_path / output, num_accounts=7, seed=1)
    twin, found = model.sample(num_accounts=7, seed=1), by_others(tmp_path / output)
    assert len(found) == 7
    for (account,), rows in twin.group_by("account"):
        opening, entries, closing = found[account]
        assert [amount for _, amount in entries] == [-exact(amount) for amount in rows["x"]]
        assert closing == exact(rows["balance"][-1])
        assert opening is None or opening + sum(amount for _, amount in entries) == closing


@pytest.mark.parametrize("output", OUTPUTS[1::2])
def test_a_twin_of_a_statement_has_its_version_and_none_of_its_details(tmp_path, ledger, output):
    iban, other = "GB33BUKB20201555555555", "DE02120300000000202051"
    own = ledger.head(24).with_columns(
        account=pl.lit(iban),
        payee=pl.lit("Quill Finch"),
        counterparty_account=pl.lit(other),
        description=pl.lit(f"Lovelace {iban}"),
        transaction_id=pl.format("ZQ8841{}", pl.int_range(1000, 1024)),
        currency=pl.lit("GBP"),
    )
    cf.write(own, tmp_path / output, party="payee")
    real = file_of(tmp_path, output)
    twin = real.with_stem("twin")
    cf.fit(real, seed=0).write(twin, seed=0)
    text = twin.read_text(errors="replace").replace("\n", "")
    assert not [detail for detail in ("20201555555555", other[4:], "Quill", "Lovelace", "ZQ88411003") if detail in text]
    assert re.search(r'VERSION="220"|camt.053.001.02|:86:835\?', text)
    assert cf.read(twin).columns == cf.read(real).columns
    assert cf.read(twin)["currency"][0] == "GBP"


@pytest.mark.parametrize("name", ["bank.ofx", "bank.xml", "bank.sta"])
def test_a_file_that_was_cut_off_is_refused(tmp_path, name):
    text = (SAMPLES / name).read_text()
    (tmp_path / name).write_text(text[: text.index("Zither")])
    with pytest.raises(cf.CounterfoilError, match=r"whole|well-formed"):
        cf.read(tmp_path / name)


@pytest.mark.parametrize(("name", "root"), [("bank.ofx", "<OFX>"), ("bank.xml", "<Document")])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_entities_are_refused(tmp_path, name, root, encoding):
    (tmp_path / "other.txt").write_text("private")
    entities = f'<!DOCTYPE a [<!ENTITY a "aa"><!ENTITY b "&a;&a;"><!ENTITY c SYSTEM "{tmp_path}/other.txt">]>'
    text = (SAMPLES / name).read_text().replace(root, entities + root).replace("Zither", "&b;&c;")
    (tmp_path / name).write_text(text.replace("UTF-8", encoding), encoding)
    with pytest.raises(cf.CounterfoilError, match="entities"):
        cf.read(tmp_path / name)


def test_deep_xml_is_refused(tmp_path):
    (tmp_path / "a.xml").write_text("<a>" * 100_000)
    with pytest.raises(cf.CounterfoilError, match="64 levels"):
        cf.read(tmp_path / "a.xml")


JUNK = [
    "",
    "<",
    ">",
    "</",
    "<![CDATA[",
    "<!--",
    "&#0;",
    "&#xd800;",
    "\n",
    "\n:61:",
    "\n:20:",
    "\n-\n",
    "?",
    "/",
    ",",
    "9" * 30,
    "NaN",
    "\0",
    "٣",
]


@pytest.mark.parametrize("name", ["bank.ofx", "bank.xml", "bank.sta"])
@quick(60)
@given(
    edits=st.lists(
        st.tuples(st.integers(0, 4000), st.integers(0, 30), st.sampled_from(JUNK) | st.text(max_size=3)),
        min_size=1,
        max_size=3,
    )
)
def test_damaged_statements_are_read_or_refused(tmp_path, name, edits, capsys):
    text = (SAMPLES / name).read_text()
    for start, length, junk in edits:
        text = text[: start % len(text)] + junk + text[start % len(text) + length :]
    (tmp_path / name).write_text(text)
    try:
        assert cf.read(tmp_path / name)["amount"].is_finite().all()
    except cf.CounterfoilError as error:
        assert "Quill" not in str(error)  # noqa: PT017 - either outcome is right
    assert "Quill" not in capsys.readouterr().err
