"""Excel, JSON Lines, Arrow and Parquet."""

import json
import zipfile
from datetime import date, datetime, time

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.feather
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.files.write import write

QUICK = settings(max_examples=15, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

TEXT = st.text("abcXYZé€ =+-@'\"<>&,;%\\", max_size=12).map(lambda text: f"x{text}y")
ROW = st.tuples(
    st.dates(date(1901, 1, 1), date(2099, 1, 1)),
    st.datetimes(datetime(1901, 1, 1), datetime(2099, 1, 1)).map(lambda t: t.replace(second=1, microsecond=0)),
    st.integers(-(10**12), 10**12).map(lambda cents: cents / 100),
    st.integers(0, 99_999).map("0{}".format),
    st.none() | TEXT,
    st.none() | st.booleans(),
)


@pytest.mark.parametrize(
    "name", ["a.xlsx", "a.jsonl", "a.ndjson.gz", "a.arrow", "a.arrows", "a.db?table=t&if_exists=replace"]
)
@QUICK
@given(rows=st.lists(ROW, max_size=8))
def test_writing_and_reading_back_changes_nothing(tmp_path, name, rows):
    first = (date(2024, 1, 2), datetime(2024, 1, 2, 3, 4, 5), 0.25, "007", "=1+1", True)
    frame = pl.DataFrame([first, *rows], ["date", "seen", "amount", "code", "note", "flag"], orient="row")
    write(frame.iter_slices(3), tmp_path / name)
    assert_frame_equal(cf.read(tmp_path / name.partition("&")[0], shape="table"), frame)


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def cells(path):
    return [[(cell.value, cell.data_type) for cell in row] for row in openpyxl.load_workbook(path).active]


STATEMENT = [
    [None, "Account statement"],
    [None, "Holder", "Ada Lovelace"],
    [None, "Account", "DE02120300000000202051"],
    [],
    [None, "Date", "Payee", "Amount", "Branch", "Balance"],
    [None, date(2024, 1, 2), "Bakery", -3.5, "12", 96.5],
    [],
    [None, date(2024, 1, 3), "Total Fuel", -40, "15", 56.5],
    [None, date(2024, 1, 4), "Salary", 1000.125, "12", 1056.625],
    [None, "Total", None, 956.625],
]


def test_titles_and_totals_are_left_out_and_never_copied(tmp_path):
    path = workbook(tmp_path / "in.xlsx", DE0212030=STATEMENT)
    assert cf.read(path).select("Date", "Amount").rows() == [
        (date(2024, 1, 2), -3.5),
        (date(2024, 1, 3), -40),
        (date(2024, 1, 4), 1000.125),
    ]
    cf.convert(path, tmp_path / "out.xlsx")
    header, first, *_ = cells(tmp_path / "out.xlsx")
    assert [value for value, _ in header] == STATEMENT[4][1:]
    assert first == [(datetime(2024, 1, 2), "d"), ("Bakery", "s"), (-3.5, "n"), ("12", "s"), (96.5, "n")]
    with zipfile.ZipFile(tmp_path / "out.xlsx") as archive:
        assert not [name for name in archive.namelist() for mark in (b"Ada", b"DE02") if mark in archive.read(name)]


def test_amounts_and_dates_typed_as_text(tmp_path):
    rows = [["Datum", "Betrag", "Gebühr"], ["31.01.2024", "-1.234,50", 1.234], ["01.02.2024", "7,00", "n/a"]]
    path = workbook(tmp_path / "in.xlsx", a=rows)
    assert cf.read(path).rows() == [(date(2024, 1, 31), -1234.5, 1.234), (date(2024, 2, 1), 7.0, None)]
    cf.convert(path, tmp_path / "out.xlsx")
    assert [value for value, _ in cells(tmp_path / "out.xlsx")[1]] == rows[1]


def test_text_stays_text_in_a_workbook(tmp_path):
    texts = ["=1+1", "+1", "@SUM(A1)", "{=A1}", "https://example.invalid", "<r>&</r>", "007", "1e5"]
    cf.write(pl.DataFrame({"=note": texts, "card": 4111111111111111123, "at": time(9, 30)}), tmp_path / "a.xlsx")
    header, *rows = cells(tmp_path / "a.xlsx")
    assert header[0] == ("=note", "s")
    assert rows == [[(text, "s"), ("4111111111111111123", "s"), (time(9, 30), "d")] for text in texts]


def test_text_that_a_bank_names_xls(tmp_path, ledger):
    ledger.write_csv(tmp_path / "a.xls", separator="\t")
    assert_frame_equal(cf.read(tmp_path / "a.xls"), ledger)


def test_dates_and_times_of_day_in_cells_of_their_own(tmp_path):
    rows = [["Date", "Time", "Amount"], [date(2024, 1, 2), time(9, 30), -1.5], [date(2024, 1, 3), time(0), 2]]
    cf.convert(workbook(tmp_path / "in.xlsx", a=rows), tmp_path / "out.xlsx")
    assert cf.read(tmp_path / "in.xlsx")["Date"].to_list() == [datetime(2024, 1, 2, 9, 30), datetime(2024, 1, 3)]
    assert cells(tmp_path / "out.xlsx")[1] == [(datetime(2024, 1, 2), "d"), (time(9, 30), "d"), (-1.5, "n")]


def test_choosing_a_sheet(tmp_path):
    may, june = ([["day", "amount"], *([date(2024, month, day), day] for day in range(1, 20))] for month in (5, 6))
    assert len(cf.read(workbook(tmp_path / "a.xlsx", Cover=[["Made by the bank"]], May=may, Empty=[]))) == 19
    path = workbook(tmp_path / "b.xlsx", May=may, June=june[:2])
    with pytest.raises(cf.CounterfoilError, match=r"'May', 'June'.*--sheet"):
        cf.read(path)
    for found in (cf.read(path, sheet="june"), cf.read(path, sheet=2), cf.read(f"{path}?sheet=June", sheet="May")):
        assert found.rows() == [(date(2024, 6, 1), 1)]
    with pytest.raises(cf.CounterfoilError, match="Did you mean 'June'"):
        cf.read(path, sheet="Juni")


def test_what_a_sheet_cannot_hold_is_refused(tmp_path):
    for frame in (pl.DataFrame({"a": range(1_048_576)}), pl.DataFrame({"a": ["x" * 32_768]})):
        with pytest.raises(cf.CounterfoilError, match=r"1,048,576 rows|32,767 characters"):
            cf.write(frame, tmp_path / "a.xlsx")
    assert not list(tmp_path.iterdir())


def rezipped(path, change=lambda name, data: data, declared=None):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, change(name, data))
        if declared:
            archive.getinfo("xl/worksheets/sheet1.xml").file_size = declared
    return path


@pytest.mark.parametrize(("declared", "message"), [(3 << 30, "limit of 2 GB"), (10, "damaged")])
def test_a_workbook_that_unpacks_to_too_much_or_to_more_than_it_says(tmp_path, declared, message):
    with pytest.raises(cf.CounterfoilError, match=message):
        cf.read(rezipped(workbook(tmp_path / "a.xlsx", a=STATEMENT), declared=declared))


def test_a_sheet_that_spans_too_much(tmp_path):
    book = openpyxl.Workbook()
    book.active["A1"], book.active["XFD1048576"] = 1, 2
    book.save(tmp_path / "a.xlsx")
    with pytest.raises(cf.CounterfoilError, match="100 million cells"):
        cf.read(tmp_path / "a.xlsx")


def test_entities_in_a_workbook_are_not_expanded(tmp_path):
    def with_entity(name, data):
        return b'<!DOCTYPE x [<!ENTITY e "expanded">]>' + data.replace(b"Bakery", b"&e;") if b"Bakery" in data else data

    with pytest.raises(cf.CounterfoilError, match="damaged"):
        cf.read(rezipped(workbook(tmp_path / "a.xlsx", a=STATEMENT), with_entity))


def test_nested_records_keep_their_shape(tmp_path):
    records = [
        {"id": "007", "at": "2024-01-02T03:04:05Z", "shop": {"name": "a", "place": {"city": "b"}}, "shop.name": 1.5},
        {"id": "008", "at": "2024-01-03T03:04:05Z", "shop": {"name": "c", "place": {"city": None}}, "shop.name": 2.5},
    ]
    (tmp_path / "a.jsonl").write_text("\ufeff" + "\r\n\r\n".join(map(json.dumps, records)))
    assert cf.read(tmp_path / "a.jsonl").columns == ["id", "at", "shop.name", "shop.place.city", "shop.name_2"]
    cf.convert(tmp_path / "a.jsonl", tmp_path / "b.jsonl")
    assert [json.loads(line) for line in (tmp_path / "b.jsonl").read_text().splitlines()] == records


def test_pythons_nan_is_a_blank(tmp_path):
    records = [{"fee": fee, "note": 'a "NaN, -Infinity'} for fee in (float("nan"), -1.5, float("-inf"))]
    (tmp_path / "a.json").write_text("\n".join(map(json.dumps, records)))
    assert cf.read(tmp_path / "a.json").rows() == [(fee, records[0]["note"]) for fee in (None, -1.5, None)]


def test_a_field_that_appears_late(tmp_path):
    (tmp_path / "a.jsonl").write_text('{"fee": 1}\n' * 5000 + '{"fee": 0.5, "note": "late"}')
    assert cf.read(tmp_path / "a.jsonl").row(-1) == (0.5, "late")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"a": 1}\n{"a": "Ada', "line 2 is not valid JSON"),
        ('{"a": 1}\n["Ada"]', "line 2 is something else"),
        ('{"a": {"b": "Ada"}}\n{"a": 2}', "do not go together"),
        *(('{"a":' * depth + "1" + "}" * depth, "32 levels") for depth in (40, 1000, 100_000)),
        ('{"a":' + "[" * 1000 + "]" * 1000 + "}", "32 levels"),
    ],
    ids=range(7),
)
def test_bad_json_lines(tmp_path, text, message):
    (tmp_path / "a.jsonl").write_text(text)
    with pytest.raises(cf.CounterfoilError, match=message) as caught:
        cf.read(tmp_path / "a.jsonl")
    assert "Ada" not in str(caught.value)


def test_arrow_keeps_its_types_and_categories_across_batches(tmp_path):
    frame = pl.DataFrame(
        {"kind": ["a", "b", "c", "a"], "count": [1, 2, 3, 4]}, {"kind": pl.Categorical, "count": pl.Int16}
    )
    pyarrow.feather.write_feather(frame.to_arrow(), tmp_path / "in.feather", compression="zstd")
    cf.convert(tmp_path / "in.feather", tmp_path / "out.arrow")
    assert_frame_equal(pl.read_ipc(tmp_path / "out.arrow"), frame)
    write(frame.iter_slices(2), tmp_path / "parts.arrow")
    assert pa.ipc.open_file(tmp_path / "parts.arrow").read_all()["kind"].to_pylist() == list("abca")


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow"])
def test_a_file_that_unpacks_to_too_much(tmp_path, monkeypatch, name):
    cf.write(pl.DataFrame({"a": [0] * 100_000}), tmp_path / name)
    monkeypatch.setattr("counterfoil.files.parquet.MOST_UNPACKED_BYTES", 500_000)
    with pytest.raises(cf.CounterfoilError, match="unpacks to more than the limit"):
        cf.read(tmp_path / name)


@pytest.mark.parametrize("extension", ["xlsx", "jsonl", "arrow", "arrows", "parquet"])
@QUICK
@given(at=st.floats(0, 1), junk=st.binary(max_size=4), cut=st.booleans())
def test_a_damaged_file_is_read_or_refused(tmp_path, ledger, extension, at, junk, cut):
    path = tmp_path / f"a.{extension}"
    cf.write(ledger.head(5), path)
    assert len(cf.read(path)) == 5
    data = path.read_bytes()
    place = int(at * len(data))
    path.write_bytes(data[:place] + junk + (b"" if cut else data[place + len(junk) :]))
    try:
        assert 0 < len(cf.read(path)) <= 5
    except cf.CounterfoilError as error:
        assert "Salary" not in str(error)  # noqa: PT017 - either outcome is right
