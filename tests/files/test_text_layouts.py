"""What is read is written back as it came, and a twin is written like its source."""

import csv
import io
import zipfile
from datetime import date, datetime, time, timedelta
from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import counterfoil as cf
from counterfoil.files.layout import ColumnLayout, DateStyle, Dialect, Layout, NumberStyle
from counterfoil.files.source import load, load_like
from counterfoil.files.write import write

quick = settings(max_examples=100, deadline=None, derandomize=True, database=None)

GERMAN = "Buchungstag;Empfänger;Betrag\r\n13.03.2024;Bäckerei Müller;-1.204,50 €\r\n14.03.2024;Gebühr;3,00 €\r\n"
CLOCKED = "Date,Time,Payee,Amount\n13/03/2024,09:05,Baker,-4.50\n14/03/2024,17:30,Grocer,-12.25\n"
FILES = {
    "Windows-1252": GERMAN.encode("cp1252"),
    "UTF-16, little end first": ("\ufeff" + GERMAN).encode("utf-16-le"),
    "UTF-16, big end first": ("\ufeff" + GERMAN).encode("utf-16-be"),
    "UTF-16 without a mark": GERMAN.encode("utf-16-le"),
    "old Mac line ends": GERMAN.replace("\r\n", "\r").encode(),
    "no-break spaces": GERMAN.replace(" €", "\xa0€").replace("1.204", "1\xa0204").encode(),
    "a separator ends each line": GERMAN.replace("\r\n", ";\r\n").encode(),
    "quoted blanks": b'"day";"note";"amount"\n"2024-03-13";"";"-1,50"\n"2024-03-14";"x";"2,00"\n',
    "signs": "day;amount;balance\n2024-03-13;\u22121,50;+10,00\n2024-03-14;2,00;+12,00\n".encode(),
    "lakhs": b'day,amount\n13-Mar-2024,"12,34,567.00"\n14-Mar-2024,450.00\n',
    "weekdays": b'day,amount\n"Friday, March 1, 2024",1.50\n"Monday, March 18, 2024",2.50\n',
    "only the month unpadded": b"day,amount\n3/01/2024,1.50\n12/18/2024,2.50\n",
    "summer time": b"at,amount\n2024-03-01T00:30:00+01:00,1.50\n2024-04-15T00:30:00+02:00,2.50\n",
    "a time of day": CLOCKED.encode(),
    "the time first": b"Time,Date,Amount\n9:30 am,3/1/2024,1.50\n12:05 pm,3/15/2024,2.50\n",
    "some times missing": CLOCKED.replace("09:05", "").encode(),
    "times in digits": b"txn_date|txn_time|amt\n01MAR2024|93005|1.50\n15MAR2024|143000|2.50\n",
}


@pytest.mark.parametrize("content", FILES.values(), ids=FILES)
def test_a_file_is_written_back_byte_for_byte(tmp_path, content):
    (tmp_path / "in.csv").write_bytes(content)
    source = load(tmp_path / "in.csv")
    assert source.frame[:, 0].dtype.is_temporal()
    assert source.frame[:, -1].dtype == pl.Float64
    write(source.frame, tmp_path / "out.csv", Layout.model_validate_json(source.layout.model_dump_json()))
    assert (tmp_path / "out.csv").read_bytes() == content


def test_text_that_the_encoding_lacks_is_not_lost_quietly(tmp_path):
    with pytest.raises(cf.CounterfoilError, match="cp1252"):
        write(pl.DataFrame({"a": ["Łódź"]}), tmp_path / "out.csv", Layout(dialect=Dialect(encoding="cp1252")))
    assert not list(tmp_path.iterdir())


def test_a_layout_from_elsewhere_cannot_write_formulas(tmp_path):
    columns = {
        "amount": ColumnLayout(label="amount", number=NumberStyle(positive="=SUM(#)"), blank="@now"),
        "day": ColumnLayout(label="day", date=DateStyle(pattern="=%Y")),
    }
    frame = pl.DataFrame({"amount": [1.5, None], "day": date(2024, 3, 13)})
    write(frame, tmp_path / "out.csv", Layout(columns=columns))
    assert (tmp_path / "out.csv").read_text() == "amount,day\n'=SUM(1.5),'=2024\n'@now,'=2024\n"


def test_a_date_and_its_time_are_one_column_for_the_work(tmp_path):
    (tmp_path / "in.csv").write_text(CLOCKED)
    source, stamps = load(tmp_path / "in.csv"), [datetime(2024, 3, 13, 9, 5), datetime(2024, 3, 14, 17, 30)]
    assert (source.frame.columns, source.frame["Date"].to_list()) == (["Date", "Payee", "Amount"], stamps)
    for again in (
        load(tmp_path / "in.csv", schema=source.schema),
        load(tmp_path / "in.csv", time="Time"),
        load_like(tmp_path / "in.csv", source),
        load_like(tmp_path / "in.csv", source, keep_extra=True),
    ):
        assert again.frame.equals(source.frame)
    apart = load(tmp_path / "in.csv", text="Time")
    assert apart.frame.row(0)[:2] == (date(2024, 3, 13), "09:05")
    assert load_like(tmp_path / "in.csv", apart).frame.equals(apart.frame)


def test_times_go_with_the_dates_of_their_name_and_durations_with_none():
    day, clock = date(2024, 3, 13), time(9, 5)
    frame = pl.DataFrame({"value date": day, "booking date": day, "wait time": clock, "booking time": clock, "n": [1]})
    source = load(frame)
    assert source.frame.columns == ["value date", "booking date", "wait time", "n"]
    assert source.frame.row(0)[:2] == (day, datetime.combine(day, clock))


DATES = ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%y", "%d-%b-%Y", "%b %-d, %Y", "%Y%m%d", "%Y.%m.%d.", "%d%b%Y"]
CLOCKS = ["%H:%M:%S", "%-I:%M:%S %p", "%H.%M.%S"]
SIGNS = [("#", "-#"), ("+#", "-#"), ("$#", "($#)"), ("# €", "-# €"), ("#", "#-"), ("# CR", "# DR"), ("# H", "# S")]
MARKS = [(".", ""), (".", ","), (",", "."), (",", " "), (".", "'"), (",", "")]
PLAIN = st.characters(codec="cp1252", exclude_categories=["Cc", "Zs", "Cf"])


@quick
@given(
    rows=st.lists(
        st.tuples(
            st.datetimes(datetime(2000, 1, 1), datetime(2039, 1, 1)).map(lambda at: at.replace(microsecond=0)),
            st.none()
            | st.text(st.sampled_from("a \"',;|\t\n=-+@") | PLAIN, max_size=8).map(lambda text: f"{text}x".strip()),
            st.integers(-(10**11), 10**11).map(lambda cents: cents / 100),
        ),
        max_size=6,
    ),
    dialect=st.builds(
        Dialect,
        separator=st.sampled_from(",;\t|"),
        line_end=st.sampled_from(["\n", "\r\n", "\r"]),
        encoding=st.sampled_from(["utf-8", "cp1252", "utf-16-le"]),
        quoted_header=st.booleans(),
    ),
    styles=st.tuples(*map(st.sampled_from, (DATES, CLOCKS, SIGNS, MARKS))),
    flags=st.tuples(st.booleans(), st.booleans()),
)
def test_any_layout_is_found_again_without_a_schema(tmp_path_factory, rows, dialect, styles, flags):
    (day, clock, (positive, negative), (point, thousands)), (quoted, ends) = styles, flags
    rows = [(datetime(2024, 3, 13, 9, 5, 7), "Baker", -1204.55), (datetime(2024, 3, 14, 19), "Pay", 2000.01), *rows]
    frame = pl.DataFrame(rows, {"Date": pl.Datetime("us"), "Note": pl.String, "Amount": pl.Float64}, orient="row")
    number = NumberStyle(positive=positive, negative=negative, point=point, thousands=thousands, min_decimals=2)
    columns = {
        "Date": ColumnLayout(label="Date", date=DateStyle(pattern=day)),
        "Time": ColumnLayout(label="Time", date=DateStyle(pattern=clock), clock_of="Date"),
        "Note": ColumnLayout(label="Note", quoted=quoted, quoted_blanks=quoted),
        "Amount": ColumnLayout(label="Amount", number=number),
    }
    dialect.separator_ends_header = dialect.separator_ends_rows = ends
    path = tmp_path_factory.getbasetemp() / "layout.csv"
    write(frame.iter_slices(3), path, Layout(columns=columns, dialect=dialect))
    source = load(path, encoding=dialect.encoding, date_order="mdy" if day.startswith("%-m") else "dmy")
    assert source.frame.rows() == frame.rows()
    assert source.layout.dialect.separator == dialect.separator


@quick
@given(
    st.lists(
        st.lists(st.text('ab ",\n', max_size=5).map(lambda text: f"x{text}x"), min_size=3, max_size=3), min_size=1
    ),
    st.sampled_from([csv.QUOTE_ALL, csv.QUOTE_MINIMAL]),
    st.booleans(),
)
def test_cells_are_split_as_the_standard_library_joined_them(tmp_path_factory, rows, quoting, with_a_stray_quote):
    text, path = io.StringIO(), tmp_path_factory.getbasetemp() / "split.csv"
    csv.writer(text, quoting=quoting).writerows([["one", "two", "three"], *rows])
    path.write_bytes((text.getvalue() + 'a,5" pipe,c\r\n' * with_a_stray_quote).encode())
    assert load(path).frame.rows() == [*map(tuple, rows), *[("a", '5" pipe', "c")] * with_a_stray_quote]


@pytest.fixture(scope="module")
def twin(tmp_path_factory):
    """The lines of a twin of a statement: newest first, two rows pending, a balance at each day's end."""
    folder, rng = tmp_path_factory.mktemp("twin"), np.random.default_rng(0)
    lines, balance = [], 900_000
    for row in range(122):
        cents = -int(rng.integers(100, 9000))
        balance += cents
        at = datetime(2024, 1, 1, 9) + timedelta(days=row // 2, hours=row % 2 * 8, minutes=int(rng.integers(60)))
        when, shown = f"{at:%d.%m.%Y;%H:%M}" if row < 120 else "vorgemerkt;", row % 2 and row < 120
        money = f"{cents / 100:.2f};{f'{balance / 100:.2f}' if shown else ''}".replace(".", ",")
        lines.append(f"{when};{rng.choice(['Bäcker', 'Kiosk', 'Händler'])};{money}")
    title = ["Konto:;DE89370400440532013000", "Inhaberin:;Ada Quill", "", "Buchungstag;Uhrzeit;Empfänger;Betrag;Saldo"]
    (folder / "in.csv").write_bytes("\r\n".join([*title, *lines[::-1], ""]).encode("cp1252"))
    model = cf.fit(folder / "in.csv", seed=0)
    model.save(folder / "model.cfm")
    cf.load(folder / "model.cfm").write(folder / "twin.csv", seed=0)
    return folder


def test_a_twin_has_the_layout_and_the_blanks_of_its_source(twin):
    header, *rows = (line.split(";") for line in (twin / "twin.csv").read_bytes().decode("cp1252").split("\r\n")[:-1])
    assert header == ["Buchungstag", "Uhrzeit", "Empfänger", "Betrag", "Saldo"]
    assert [(row[0], row[1], row[4]) for row in rows[:2]] == [("vorgemerkt", "", "")] * 2
    stamps = [datetime.strptime(f"{row[0]} {row[1]}", "%d.%m.%Y %H:%M") for row in rows[2:]]
    assert stamps == sorted(stamps, reverse=True)
    assert len({stamp.time() for stamp in stamps}) > 10
    ends_a_day = [row[0] != later[0] for later, row in pairwise(rows[1:])]
    assert [bool(row[4]) for row in rows[2:]] == ends_a_day
    assert cf.inspect(twin / "twin.csv").ledger["balance_breaks"] == 0
    assert cf.load(twin / "model.cfm").sample(seed=0).schema["Uhrzeit"] == pl.Time


def test_no_title_reaches_the_twin_or_the_model_file(twin):
    with zipfile.ZipFile(twin / "model.cfm") as model:
        held = b"".join(map(model.read, model.namelist())) + (twin / "twin.csv").read_bytes()
    assert not any(detail in held for detail in (b"Quill", b"532013000", b"Inhaberin"))
