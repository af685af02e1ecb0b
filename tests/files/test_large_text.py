"""Large files take shortcuts that must not change the result, and some are too large."""

import gzip
from datetime import date

import polars as pl
import pytest

from counterfoil.errors import CounterfoilError
from counterfoil.files import limits
from counterfoil.files.delimited import LARGE_BYTES
from counterfoil.files.source import load

HEADER, ROW = "day;branch;note;amount\n", f"2024-03-13;12;{'A long note. ' * 30}x;-1,50\n"
COUNT = LARGE_BYTES // len(ROW) + 1


@pytest.fixture
def large(tmp_path):
    def read(last, encoding="utf-8", **options):
        (tmp_path / "large.csv").write_bytes(("Statement\n" + HEADER + ROW * COUNT + last).encode(encoding))
        return load(tmp_path / "large.csv", **options).frame

    return read


@pytest.mark.parametrize(
    ("last", "expected"),
    [
        ("2024-03-14;7; b ;2,25\n", (7, "b", 2.25)),
        ("2024-03-14;007;b;2,25\n", ("007", "b", 2.25)),
        ("2024-03-14;7;b;1.202,25\n", (7, "b", 1202.25)),
        ("2024-03-14;7;b;n/a\n", (7, "b", None)),
        ('2024-03-14;7;5" pipe;2,25\n', (7, '5" pipe', 2.25)),
        ("2024-03-14;7;b;2,25\n\nTotal;;;-99,00\n", (7, "b", 2.25)),
    ],
)
def test_the_last_row_counts_like_the_first(large, last, expected):
    frame = large(last)
    assert (len(frame), frame["amount"][0]) == (COUNT + 1, -1.5)
    assert frame.row(-1) == (date(2024, 3, 14), *expected)


@pytest.mark.parametrize("day", ["2024/03/14", "14.03.2024", " 2024-03-14"])
def test_a_date_spelled_otherwise_far_down(large, day):
    assert large(f"{day};7;b;2,25\n")["day"][-1] == date(2024, 3, 14)


def test_a_blank_cell_is_told_from_a_missing_one(large, caplog):
    assert large("2024-03-14;7;b;\n" * 2)["amount"].null_count() == 2
    assert "fewer cells" not in caplog.text
    large("2024-03-14;7;b;\n2024-03-14;7;b\n")
    assert f"fewer cells than there are columns (the first is data row {COUNT + 2:,})" in caplog.text


def test_the_only_accent_is_at_the_end(large):
    assert large("2024-03-14;7;Gebühr für März;2,25\n", "cp1252")["note"][-1] == "Gebühr für März"


def test_numbers_asked_for_as_text_are_as_written(large):
    assert large("", text=["day", "amount", "branch"]).drop("note").row(0) == ("2024-03-13", "12", "-1,50")


def test_what_a_sample_misses_is_still_found():
    rows, place = 400_000, pl.int_range(pl.len())
    odd = place == 10_000  # between two stretches of the sample
    frame = pl.select(pl.int_range(rows)).select(
        account=place % 150_000,
        date=pl.when(odd).then(pl.datetime(2024, 1, 1, 9)).otherwise(pl.datetime(2024, 1, 1)),
        type=pl.when(odd).then(pl.lit("refund")).when(place % 5 == 0).then(pl.lit("credit")).otherwise(pl.lit("debit")),
        amount=pl.when(odd).then(1.234).otherwise(place % 900 / 100 + 1),
        is_fraud=odd.cast(pl.Int64),
    )
    schema = load(frame).schema
    assert (schema["date"].type, schema["amount"].decimals) == ("timestamp", 3)
    assert (schema.roles.account, schema.roles.label) == ("account", "is_fraud")
    assert schema.roles.money_in == ("type", "credit|refund")


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"a," * 50_000 + b"\n1\n", "The limit is 5,000"),
        ("a.csv", b"a,b\n" + b"1,2\n" * 300 + b"3," * 50_000 + b"\n", "The limit is 5,000"),
        ("a.csv", b"a,b\n1," + b"x" * 100_001 + b"\n", "'b' has a cell of 100,001 bytes"),
        ("a.csv", b"x" * 2_000_000, "no whole row"),
        ("a.csv", b",".join(b"c%d" % i for i in range(2_000)) + b"\n" * 100_000, "far shorter"),
        ("a.csv.gz", gzip.compress(b"0" * (1 << 24)) * 64, "unpacks to over 200 times"),
    ],
    ids=["columns", "columns far down", "cell", "line", "empty cells", "gzip"],
)
def test_limits(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(CounterfoilError, match=message):
        load(tmp_path / name)


def test_a_file_over_the_limit_is_not_opened(tmp_path):
    with (tmp_path / "a.csv").open("wb") as file:
        file.truncate(limits.MAX_TEXT_BYTES + 1)
    with pytest.raises(CounterfoilError, match="more than 8 GB"):
        load(tmp_path / "a.csv")


def test_accounts_that_the_sample_sees_only_once_each():
    """Four rounds of all the accounts, which no two stretches of the sample meet at the same place."""
    place = pl.int_range(560_000)
    frame = pl.select(account=place % 140_000, date=pl.date(2024, place // 140_000 + 1, 1), amount=place % 900 / 100)
    assert load(frame).schema.roles.account == "account"
