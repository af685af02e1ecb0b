import csv
import resource
import signal
from datetime import date

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import ColumnLayout, DateStyle, Dialect, Layout, NumberStyle
from counterfoil.files.source import load, load_like
from counterfoil.files.write import write
from counterfoil.schema.model import Column, Schema

quick = settings(max_examples=60, deadline=None, derandomize=True, database=None)

FILES = [
    '"id";"date";"type";"amount"\n7;930113;"IN";700.00\n9;930201;"OUT";14.60\n',
    'DATE,MERCHANT,AMOUNT\r\n13/01/2010,"Smith, Jones","$1.697,92"\r\n01/02/2010,Corner shop,"-$3,62"\r\n',
    "when\tpaid\tok\n3/13/24 1:05 PM\t(1,200.50)\tTRUE\n12/1/24 11:00 AM\t8.00\tFALSE\n",
    "Datum;Betrag\n13. März 2024;1'200.50-\n02. Oktober 2024;NA\n14. Mai 2024;3.00\n",
    "at,share\n2024-03-13T13:05:00.250+02:00,12.5%\n2024-03-14T01:00:00.000+02:00,7%\n",
    "\ufeffat,amount\n2024-03-13T13:05:00Z,10.00 CR\n2024-03-14T01:00:00Z,2.50 DR\n",
]


@pytest.mark.parametrize("text", FILES)
def test_writing_keeps_the_layout(tmp_path, text):
    (tmp_path / "in.csv").write_bytes(text.encode())
    source = load(tmp_path / "in.csv")
    assert pl.String not in source.frame.drop("type", "MERCHANT", strict=False).dtypes
    write(source.frame, tmp_path / "out.csv", Layout.model_validate_json(source.layout.model_dump_json()))
    assert (tmp_path / "out.csv").read_bytes().decode() == text


def test_title_rows_are_in_neither_the_layout_nor_the_output(tmp_path):
    (tmp_path / "in.csv").write_text("Account of Ada Quill\n\nday,payee,amount\n2024-01-13,Baker,-77.31\n")
    source = load(tmp_path / "in.csv")
    write(source.frame, tmp_path / "out.csv", source.layout)
    assert (tmp_path / "out.csv").read_text().startswith("day,")
    assert not any(value in source.layout.model_dump_json() for value in ("Quill", "Baker", "77", "2024"))


def test_text_cannot_become_a_formula(tmp_path):
    texts = ["=1+1", "@SUM(A1)", "+cmd", "-cmd", "'=kept", "a;=1+1", "-", "it's"]
    frame = pl.DataFrame({"=note": texts, "amount": [-1.5] * len(texts)})
    write(frame, tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        notes, amounts = zip(*csv.reader(file), strict=True)
    assert notes == ("'=note", "'=1+1", "'@SUM(A1)", "'+cmd", "'-cmd", "''=kept", "a;=1+1", "-", "it's")
    assert set(amounts[1:]) == {"-1.5"}
    assert '"a;=1+1"' in (tmp_path / "out.csv").read_text()
    assert load(tmp_path / "out.csv").frame.equals(frame)


MARKS = [(".", ""), (".", ","), (",", "."), (",", " "), (".", "'"), (",", "")]
SIGNS = [("#", "-#"), ("$#", "($#)"), ("# €", "-# €"), ("#", "#-"), ("# CR", "# DR"), ("CHF #", "CHF -#")]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%-m/%-d/%y", "%d.%m.%y", "%d-%b-%Y", "%b %-d, %Y", "%Y%m%d"]
SCHEMA = Schema(
    shape="table",
    columns=[Column(name="day", type="date"), Column(name="note", type="text"), Column(name="amount", type="money")],
)


@quick
@given(
    rows=st.lists(
        st.tuples(
            st.dates(date(1970, 1, 1), date(2060, 1, 1)),
            st.none() | st.text("ab é0\"',;|\t\n=-+@", min_size=1, max_size=8).map(lambda text: text.strip() or None),
            st.none() | st.integers(-(10**13), 10**13).map(lambda cents: cents / 100),
        ),
        min_size=1,
        max_size=8,
    ),
    dialect=st.builds(Dialect, separator=st.sampled_from(",;\t|"), line_end=st.sampled_from(["\n", "\r\n"])),
    marks=st.sampled_from(MARKS),
    signs=st.sampled_from(SIGNS),
    pattern=st.sampled_from(DATES),
    quoted=st.booleans(),
    name=st.sampled_from(["out.csv", "out.csv.gz", "out.parquet"]),
)
def test_any_layout_reads_back_unchanged(tmp_path_factory, rows, dialect, marks, signs, pattern, quoted, name):
    frame = pl.DataFrame(rows, {"day": pl.Date, "note": pl.String, "amount": pl.Float64}, orient="row")
    number = NumberStyle(positive=signs[0], negative=signs[1], point=marks[0], thousands=marks[1], min_decimals=2)
    columns = {
        "day": ColumnLayout(label="day", date=DateStyle(pattern=pattern)),
        "note": ColumnLayout(label="note", quoted=quoted),
        "amount": ColumnLayout(label="amount", number=number),
    }
    path = tmp_path_factory.mktemp("round") / name
    write(frame.iter_slices(3), path, Layout(columns=columns, dialect=dialect))
    order = "mdy" if pattern.startswith("%-m") else "ymd" if pattern.startswith("%Y") else "dmy"
    assert load_like(path, SCHEMA, date_order=order).frame.rows() == frame.rows()


PIECES = [
    *',,;\t\n\n"-.() é',
    "1",
    "23",
    "2024",
    "0",
    "1e5",
    "date",
    "amount",
    "balance",
    "id",
    "$",
    "/",
    "Jan",
    "true",
]


@settings(quick, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=40).map("".join))
def test_any_text_is_read_or_refused_in_words(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text, encoding="utf-8")
    try:
        source = load(path)
    except CounterfoilError:
        return
    assert source.frame.columns == source.schema.names


@pytest.mark.parametrize("name", ["out.csv", "out.csv.gz", "out.parquet"])
def test_a_full_disk_leaves_the_old_file(tmp_path, name):
    (tmp_path / name).write_text("old")
    frame = pl.select(number=pl.int_range(20_000).hash())
    limits, handler = resource.getrlimit(resource.RLIMIT_FSIZE), signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, limits[1]))
    try:
        with pytest.raises(CounterfoilError, match="Could not write"):
            write(frame, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [(name, "old")]


def test_an_interrupted_stream_leaves_nothing(tmp_path):
    def batches():
        yield pl.DataFrame({"a": [1]})
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write(batches(), tmp_path / "out.parquet")
    assert not list(tmp_path.iterdir())
