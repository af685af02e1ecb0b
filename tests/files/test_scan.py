"""Data that is gone through in batches gives what reading it at once gives, or says why it cannot."""

import gzip
from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from counterfoil.errors import CounterfoilError
from counterfoil.files import limits, parquet, scan, text
from counterfoil.files.scan import Scan
from counterfoil.files.source import load

ROWS = 6_000
LATE = 5_000  # a row that is in no stretch of the glimpse


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(scan, "BATCH_ROWS", 1_500)
    monkeypatch.setattr(scan, "EXCERPT_ROWS", 400)
    monkeypatch.setattr(parquet, "PIECE_BYTES", 50_000)
    monkeypatch.setattr(text, "BLOCK_BYTES", 50_000)
    monkeypatch.setattr(limits, "MAX_CELL_BYTES", 500)


@pytest.fixture(scope="module")
def ledger():
    """In order of time, in three rounds of one row for each account."""
    rng, place = np.random.default_rng(0), pl.int_range(ROWS, eager=True)
    rows = pl.DataFrame(
        {
            "n": place + 1,
            "account": place % (ROWS // 3) + 70_000,
            "date": [date(2024, 1, 1) + timedelta(days=row // 150) for row in range(ROWS)],
            "payee": rng.choice(["Corner shop", "Garage, north", "Landlord"], ROWS),
            "amount": rng.integers(-9_000, 3_000, ROWS) / 100,
            "is_fraud": (place == LATE).cast(pl.Int64),
        }
    )
    return rows.with_columns(balance=(500 + pl.col("amount").cum_sum().over("account")).round(2))


def with_late(frame, **values):
    """As text, with these cells in one late row."""
    frame = frame.cast(pl.String)
    return frame.with_columns(frame[name].scatter(LATE, value) for name, value in values.items())


def assert_as_loaded(path, **options):
    whole, found = load(path, **options), Scan.open(path, **options)
    like = found.glimpse()
    assert len(like.frame) < len(whole.frame) / 3
    assert found.rows == len(whole.frame)
    batches = list(found.batches(like, None))
    assert len(batches) > 1
    assert_frame_equal(pl.concat(batches), whole.frame, check_exact=True)
    every = found.load(like, whole.schema.names[:1], lambda rows: pl.repeat(True, len(rows), eager=True))
    assert_frame_equal(every.frame, whole.frame, check_exact=True)
    assert (every.schema, every.layout.dialect) == (whole.schema, whole.layout.dialect)
    return like


SAVED = {
    "a.parquet": pl.DataFrame.write_parquet,
    "a.arrow": lambda rows, path: pl.concat(rows.iter_slices(1_000)).write_ipc(path, record_batch_size=1_000),
    "a.csv.gz": lambda rows, path: path.write_bytes(gzip.compress(rows.write_csv().encode())),
    "a.csv": lambda rows, path: path.write_text(
        "Statement\n\n"
        + rows.write_csv(separator=";", decimal_comma=True, date_format="%m/%d/%Y")
        + "Total;;;;9,00;;\n"
    ),
    "a.txt": lambda rows, path: path.write_text(rows.write_csv(line_terminator="\r", separator="\t"), "utf-16"),
}


@pytest.mark.parametrize("name", SAVED)
def test_short_accounts_in_order_of_time(ledger, tmp_path, name):
    SAVED[name](ledger, tmp_path / name)
    assert Scan.open(tmp_path / name).rows == pytest.approx(ROWS, rel=0.05)
    schema = assert_as_loaded(tmp_path / name).schema
    assert (schema.shape, schema.roles.account, schema.roles.balance) == ("ledger", "account", "balance")
    assert (schema.roles.label, schema.roles.positive, schema["n"].type) == ("is_fraud", "1", "identifier")


def test_parts_with_other_dtypes_and_columns_in_their_names(ledger, tmp_path):
    for number, rows in enumerate(ledger.iter_slices(1_000)):
        (folder := tmp_path / f"branch={number // 2}").mkdir(exist_ok=True)
        rows.cast({"account": pl.Int32 if number < 3 else pl.Int64}).write_parquet(folder / f"part-{number}.parquet")
    like = assert_as_loaded(tmp_path)
    assert pl.concat(Scan.open(tmp_path).batches(like, ["branch"]))["branch"].sum() == 6_000


def test_chosen_accounts_keep_the_roles_they_were_chosen_by(ledger, tmp_path, caplog):
    ledger.write_csv(tmp_path / "a.csv", date_format="%d/%m/%Y")
    found = Scan.open(tmp_path / "a.csv", ignore=["n"])
    with caplog.at_level("INFO"):
        source = found.load(found.glimpse(), ["account", "date"], lambda rows: rows["date"] == date(2024, 1, 2))
    assert source.frame.equals(ledger.drop("n").filter(date=date(2024, 1, 2)))
    assert (source.schema.shape, source.schema.roles.label, source.path) == ("ledger", "is_fraud", tmp_path / "a.csv")
    assert "Read 150 of the 6,000 rows" in caplog.text


@pytest.mark.parametrize(
    "cells",
    [
        {"account": "007"},
        {"account": "A1"},
        {"n": "0.5"},
        {"date": "2024-02-03 14:05"},
        {"amount": "1,204.50"},
        {"amount": "n/a", "date": "Pending"},
    ],
    ids=str,
)
def test_a_column_that_changes_late(ledger, tmp_path, cells):
    with_late(ledger, **cells).write_csv(tmp_path / "a.csv")
    assert_as_loaded(tmp_path / "a.csv")


def test_the_only_accent_is_late(ledger, tmp_path):
    (tmp_path / "a.csv").write_text(with_late(ledger, payee="Gebühr für März").write_csv(), "cp1252")
    assert "Gebühr für März" in assert_as_loaded(tmp_path / "a.csv").frame["payee"]


@pytest.mark.parametrize("stray", ["Corner shop", '5" pipes'])
def test_cells_of_several_lines_are_not_cut(ledger, tmp_path, stray):
    lines = ledger.with_columns(pl.col("payee").replace("Landlord", 'Rent,\n"flat"\n' + "2,\n" * 20 + "x")).write_csv()
    (tmp_path / "a.csv").write_text(lines.replace("Corner shop", stray))
    assert_as_loaded(tmp_path / "a.csv")


def test_what_one_batch_could_not_tell(ledger, tmp_path):
    """Two-digit years come first, only the first rows have credits, and the zone shows in summer."""
    start, late = datetime(2024, 1, 1), pl.col("n") > 1_000
    times = pl.Series([start + timedelta(hours=row) for row in range(ROWS)]).dt.replace_time_zone("UTC")
    ledger.select(
        "account",
        date=times.dt.to_string("%y/%m/%d"),
        time=times.dt.to_string("%H:%M"),
        settled=times.dt.convert_time_zone("Europe/Berlin").dt.to_string("%Y-%m-%dT%H:%M%:z"),
        amount=pl.format("{}.50{}", "n", pl.when(late).then(pl.lit("")).otherwise(pl.lit(" CR"))),
        verdict=pl.when(pl.col("n") % 9 == 0).then(
            pl.when(pl.col("n") < 4_800).then(pl.lit("Yes")).otherwise(pl.lit("YES"))
        ),
    ).fill_null("no").write_csv(tmp_path / "a.csv")
    assert_as_loaded(tmp_path / "a.csv", label="verdict", date_order="ymd")


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"amount": "1O.50"}, "'amount' holds numbers, but .* data row 5,001"),
        ({"date": "01/13/2024"}, "'date' of .* has another type or spelling somewhere in data rows"),
        ({"payee": "a,b"}, "more cells than there are columns .* data row 5,001"),
    ],
)
def test_what_the_glimpse_missed_is_named(ledger, tmp_path, cells, message):
    rows = ledger.select("account", "amount", date=pl.lit("01/02/2024"), opened=pl.lit("13/02/2020"), payee=pl.lit("a"))
    rows = rows.with_columns(date=pl.format("01/{}/20{}", pl.int_range(pl.len()) % 3 + 10, pl.col("account") % 41 + 10))
    with_late(rows, **cells).write_csv(tmp_path / "a.csv", quote_style="never")
    found = Scan.open(tmp_path / "a.csv")
    with pytest.raises(CounterfoilError, match=message):
        list(found.batches(found.glimpse(), None))


def test_dates_that_no_row_settles(ledger, tmp_path):
    ledger.filter(pl.col("date").dt.day() < 13).write_csv(tmp_path / "a.csv", date_format="%d/%m/%Y")
    with pytest.raises(CounterfoilError, match="--date-order"):
        Scan.open(tmp_path / "a.csv").glimpse()
    assert_as_loaded(tmp_path / "a.csv", date_order="mdy")


def test_what_is_left_to_load(ledger, tmp_path):
    ledger.write_ndjson(tmp_path / "a.jsonl")
    (tmp_path / "empty.csv").touch()
    for data in (ledger, *(tmp_path / name for name in ("a.jsonl", "empty.csv", "missing.csv", "a.db"))):
        assert Scan.open(data) is None


def test_a_file_that_grows_between_passes(ledger, tmp_path):
    ledger.head(ROWS - 1).write_parquet(tmp_path / "a.parquet")
    like = (found := Scan.open(tmp_path / "a.parquet")).glimpse()
    ledger.write_parquet(tmp_path / "a.parquet")
    with pytest.raises(CounterfoilError, match="changed while it was being read"):
        list(found.batches(like, ["account"]))
