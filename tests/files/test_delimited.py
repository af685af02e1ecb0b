import gzip
import logging
from datetime import UTC, date, datetime

import pytest

from counterfoil.errors import CounterfoilError
from counterfoil.files.source import load, load_like
from counterfoil.files.write import write

CLEAN = """date,description,amount,balance
2024-01-05,Café Noël,-3.50,1996.50
2024-01-13,Rent,-1250.00,746.50
2024-02-20,Salary,2100.25,2846.75
2024-03-28,Total,-40.10,2806.65
"""
ROWS = [
    (date(2024, 1, 5), "Café Noël", -3.5, 1996.5),
    (date(2024, 1, 13), "Rent", -1250.0, 746.5),
    (date(2024, 2, 20), "Salary", 2100.25, 2846.75),
    (date(2024, 3, 28), "Total", -40.1, 2806.65),
]
HEADER, BODY = CLEAN.split("\n", 1)


@pytest.fixture
def saved(tmp_path):
    def save(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.fixture
def column(saved):
    """Read one column of cells, from a file with semicolons."""

    def read(name, cells, **options):
        return load(saved(f"{name};note\n" + "".join(f"{cell};x\n" for cell in cells)), **options).frame[name].to_list()

    return read


SAVED_AS = {
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "UTF-16": CLEAN.encode("utf-16"),
    "Windows-1252": CLEAN.encode("cp1252"),
    "separate accents": CLEAN.replace("é", "e\u0301"),
    "title rows": "Statement\nAccount:,00123456\n\nFrom:,2024-01-01\n" + CLEAN,
    "title rows padded by a spreadsheet": "Statement,,,\nAccount:,Main,,\n,,,\n" + CLEAN,
    "separator line": "sep=,\n" + CLEAN,
    "totals": CLEAN + "\nTotal,,806.65,\n",
    "closing balance and a note": CLEAN + ",Closing balance,,2806.65\nPrinted for you,,,\n",
    "units": f"{HEADER}\n,,EUR,EUR\n{BODY}",
    "empty rows": CLEAN.replace("\n2024-02", "\n\n,,,\n2024-02"),
    "repeated header": CLEAN.replace("\n2024-02", f"\n{HEADER}\n2024-02"),
    "separator at the end": CLEAN.replace("\n", ",\n"),
    "separator at the end of rows only": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "quotes after spaces": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "no final line end": CLEAN.rstrip(),
}


@pytest.mark.parametrize("content", SAVED_AS.values(), ids=SAVED_AS)
def test_a_file_reads_the_same_however_it_was_saved(saved, content):
    source = load(saved(content))
    assert source.frame.columns == HEADER.split(",")
    assert source.frame.rows() == ROWS
    assert (source.schema.shape, source.schema.roles.balance) == ("ledger", "balance")


def test_gzip_and_capital_extensions(saved):
    assert load(saved(gzip.compress(CLEAN.encode()), "DATA.CSV.GZ")).frame.rows() == ROWS


def test_lines_that_are_left_out_are_counted(saved, caplog):
    with caplog.at_level(logging.INFO):
        load(saved("Statement\nAccount:,00123456\n" + CLEAN + "Total,,806.65,\n"))
    assert "2 line(s) of title" in caplog.text
    assert "1 line(s) of totals" in caplog.text
    assert "00123456" not in caplog.text


@pytest.mark.parametrize("count", [1, 2])
def test_a_quote_inside_a_bare_cell_merges_no_rows(saved, count):
    text = CLEAN.replace("Rent", '24" screen').replace("Salary", '5" pipe' if count == 2 else "Salary")
    frame = load(saved(text)).frame
    assert frame["amount"].to_list() == [row[2] for row in ROWS]
    assert frame["description"][1] == '24" screen'


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["$1.697,92", "-$3,62"], [1697.92, -3.62]),
        (["1,234.50", "(12.00)"], [1234.5, -12]),
        (["11'373.94", "7.10-"], [11373.94, -7.1]),
        (["1 234,5 €", "\u22122,25 €"], [1234.5, -2.25]),
        (["10.00 CR", "4.50 DR"], [10, -4.5]),
        (["10.00 CR", "4.50"], [10, -4.5]),
        (["EUR 1.234.567", "EUR 12"], [1234567, 12]),
        (["12,34,567.5", "1e3"], [1234567.5, 1000]),
        (["000125", "300"], [125, 300]),
        (["1.5", "n/a", "#DIV/0!", "-", "2", "3"], [1.5, None, None, None, 2, 3]),
    ],
)
def test_numbers(column, cells, expected):
    assert column("amount", cells) == expected


@pytest.mark.parametrize(
    "cells",
    [
        ["05/01/2024", "13/03/2024"],
        ["1/5/24", "3/13/24"],
        ["05.01.24", "13.03.24"],
        ["05-Jan-2024", "13-MAR-2024"],
        ["January 5, 2024", "March 13, 2024"],
        ["5. Januar 2024", "13. März 2024"],
        ["5 janv. 2024", "13 mars 2024"],
        ["240105", "240313"],
        ["20240105", "20240313"],
        ["45296", "45364"],
        ["2024/01/05 00:00", "2024/03/13"],
    ],
)
def test_dates(column, cells):
    assert column("date", cells) == [date(2024, 1, 5), date(2024, 3, 13)]


def test_nobody_is_born_in_the_future(column):
    assert column("date of birth", ["13/03/65", "", "14/03/05"]) == [date(1965, 3, 13), None, date(2005, 3, 14)]


def test_times(column):
    assert column("time", ["3/13/2024 1:05 PM", "3/14/2024 12:00:30 AM"]) == [
        datetime(2024, 3, 13, 13, 5),
        datetime(2024, 3, 14, 0, 0, 30),
    ]
    assert column("time", ["1710335100", "1710335101"])[0] == datetime(2024, 3, 13, 13, 5)
    across_the_change = column("time", ["2024-03-31T01:30:00+01:00", "2024-03-31T03:30:00+02:00"])
    assert across_the_change == [datetime(2024, 3, 31, hour, 30, tzinfo=UTC) for hour in (0, 1)]


def test_day_and_month_are_never_guessed(column, saved):
    with pytest.raises(CounterfoilError, match=r"'date'.*--date-order dmy or --date-order mdy"):
        column("date", ["01/02/2024", "03/02/2024"])
    assert column("date", ["01/02/2024"], date_order="MDY") == [date(2024, 1, 2)]
    settled_by_another_column = load(saved("date,posted\n01/02/2024,13/02/2024\n"))
    assert settled_by_another_column.frame["date"][0] == date(2024, 2, 1)


def test_the_decimal_mark_is_never_guessed(column, saved):
    with pytest.raises(CounterfoilError, match=r"'amount'.*--decimal"):
        column("amount", ["1.234", "12"])
    assert column("amount", ["1.234", "12"], decimal=",") == [1234, 12]
    assert load(saved("amount;fee\n1.234;0,5\n")).frame.row(0) == (1234, 0.5)
    assert load(saved("amount,fee\n1.234,5\n")).frame.row(0) == (1.234, 5)


def test_a_second_file_is_settled_by_the_first(saved):
    first = load(saved("date;code;amount\n13/02/2024;0742;1,5\n"))
    second = load_like(saved("Amount;DATE;code\n1.234;01/02/2024;5411\n", "second.csv"), first)
    assert second.frame.row(0) == (date(2024, 2, 1), "5411", 1234)


def test_codes_keep_their_width(saved):
    source = load(
        saved(
            "mcc,account,phone,sort code\n0742,00012345,+441632960001,12-10-24\n5411,10012345,+441632960002,13-10-24\n"
        )
    )
    assert source.frame.row(0) == ("0742", "00012345", "+441632960001", "12-10-24")
    assert [column.type for column in source.schema.columns] == ["category", "identifier", "identifier", "identifier"]


def test_a_mistyped_value_is_located_but_not_quoted(column):
    with pytest.raises(CounterfoilError, match=r"'amount' holds numbers, but 1 .* data row 6") as error:
        column("amount", ["1.50"] * 5 + ["about 7.77"])
    assert "7.77" not in str(error.value)
    assert column("amount", ["1.50"] * 5 + ["about 7.77"], text="amount")[0] == "1.50"
    with pytest.raises(CounterfoilError, match=r"'date' holds dates, but 1 .* data row 6"):
        column("date", ["2024-02-20"] * 5 + ["2024-02-30"])


def test_a_file_without_a_header_loses_no_row(saved, caplog):
    source = load(saved(BODY))
    assert source.frame.rows() == ROWS
    assert "no header" in caplog.text
    assert (source.schema.roles.amount, source.schema.roles.balance) == ("column_3", "column_4")


@pytest.mark.parametrize("header", ["0,1,2", "a,a,a b", ",x,y", "name,2023,2024"])
def test_odd_names_are_kept(saved, tmp_path, header):
    text = f"{header}\nred,15,7\nblue,20,9\n"
    source = load(saved(text))
    write(source.frame, tmp_path / "out.csv", source.layout)
    assert source.frame.shape == (2, 3)
    assert (tmp_path / "out.csv").read_text() == text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "", "is empty"),
        ("a.csv", "\n \n", "is empty"),
        ("a.csv", "a,b\n", "has no rows"),
        ("a.csv", CLEAN.replace("Rent", "Rent, flat 2"), "more cells than there are columns .* data row 2"),
        ("a.csv", CLEAN.replace("Rent", '"Rent'), "quote that is not closed"),
        ("a.csv", CLEAN[:-12], "ends in the middle of a row"),
        ("a.csv", "amount\n" + "1.5\n" * 9 + "1e999\n", "1 of its values cannot be read"),
        ("a.csv", bytes(range(256)) * 9, "is not text"),
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:40], "damaged"),
        ("a.parquet", CLEAN, "not a Parquet file"),
        ("a.docx", CLEAN, r"should end in \.csv"),
    ],
)
def test_bad_files(saved, name, content, message):
    with pytest.raises(CounterfoilError, match=message):
        load(saved(content, name))


def test_a_missing_file(tmp_path):
    with pytest.raises(CounterfoilError, match="There is no file"):
        load(tmp_path / "absent.csv")


def test_a_value_far_down_decides_the_type(saved):
    frame = load(saved("size,code,day\n" + "1,12,01/02/2024\n" * 5000 + "1.5,012,13/02/24 09:30\n")).frame
    assert frame.row(0) == (1.0, "12", datetime(2024, 2, 1))
    assert frame.row(-1) == (1.5, "012", datetime(2024, 2, 13, 9, 30))


def test_a_short_row_is_named(saved, caplog):
    frame = load(saved(CLEAN.replace(",746.50", ""))).frame
    assert frame["balance"].to_list() == [1996.5, None, 2846.75, 2806.65]
    assert "1 row(s) of data.csv have fewer cells than there are columns (the first is data row 2)" in caplog.text
    caplog.clear()
    load(saved(CLEAN.replace("746.50", "").replace("Rent", '"Rent,\nflat 2"') + "\nTotal,,806.65\n"))
    assert "fewer cells" not in caplog.text


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("Rent,", ""), "Data row 2 .* too few cells"),
        (CLEAN.replace("746.50", "746.50,,lost"), "more cells than there are columns .* data row 2"),
        (CLEAN.replace(".", ","), "more cells than there are columns"),
        (CLEAN.replace("Rent", "Rent\nflat 2"), "Data row 3 .* too few cells"),
        (CLEAN + "soon,Baker,-1.00,\n", "'date' holds dates, but 1 .* data row 5"),
    ],
)
def test_cells_out_of_place_are_refused(saved, content, message):
    with pytest.raises(CounterfoilError, match=message):
        load(saved(content))


def test_one_column_of_decimal_commas(saved):
    assert load(saved("amount\n1,5\n12,25\n3\n")).frame["amount"].to_list() == [1.5, 12.25, 3]


def test_rows_without_a_date_are_not_notes_where_many_have_none(saved):
    text = "id,closed,refund\n" + "".join(f"{i},2024-03-13,5.50\n{i + 50},,\n" for i in range(10))
    assert len(load(saved(text)).frame) == 20


@pytest.mark.parametrize(
    "title",
    [
        "Account,DE89 3704 0044 0532 0130 00,Ada Quill,EUR",
        "Statement,Ada Quill,Main,",
        "Ada Quill,Main,2024-03-31,9.50",
    ],
)
def test_a_title_is_not_taken_for_a_missing_header(saved, title):
    source = load(saved(f"{title}\n{BODY}"))
    assert source.frame.rows() == ROWS
    assert "Quill" not in source.layout.model_dump_json()


def test_the_wrong_encoding_is_named(saved):
    for text in (CLEAN, "dépôt,x\n1,2\n"):
        with pytest.raises(CounterfoilError, match="cannot be read as utf-8"):
            load(saved(text.encode("cp1252")), encoding="utf-8")


def test_units_above_columns_that_are_often_blank(saved):
    text = "Date,Debit,Credit\n,EUR,EUR\n2024-03-13,1.50,\n2024-03-14,2.50,\n2024-03-15,,9.00\n"
    assert len(load(saved(text)).frame) == 3


def test_a_key_with_marks_for_thousands_is_still_the_key(saved):
    first = load(saved("client;amount\n4711;1,50\n"))
    assert load_like(saved("client;amount\n4.711;1,50\n", "second.csv"), first).frame.equals(first.frame)


def test_a_new_column_follows_the_decimal_mark(saved, tmp_path):
    source = load(saved("day;amount\n2024-03-13;1,50\n"))
    write(source.frame.with_columns(score=0.25), tmp_path / "out.csv", source.layout)
    assert (tmp_path / "out.csv").read_text() == "day;amount;score\n2024-03-13;1,50;0,25\n"
