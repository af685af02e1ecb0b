from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.files.place import Place


@pytest.mark.parametrize("extension", ["csv", "parquet", "jsonl", "arrow", "xlsx"])
def test_parts_are_read_in_the_order_of_their_numbers(tmp_path, ledger, extension):
    for number, part in enumerate(ledger.iter_slices(25)):
        cf.write(part, tmp_path / f"part-{number}.{extension}")
    for name in ("_SUCCESS", f".part-0.{extension}", f"part-99.{extension}"):
        (tmp_path / name).touch()
    for place in (tmp_path, f"{tmp_path}/part-*.{extension}", f"{tmp_path}/**/*.{extension}"):
        assert_frame_equal(cf.read(place), ledger)


def test_one_part_settles_the_dates_of_another(tmp_path):
    (tmp_path / "a.csv").write_text("date,amount\n01/02/2024,1.50\n")
    (tmp_path / "b.csv").write_text("amount,date\n2.50,13/02/2024\n")
    (tmp_path / "c.csv").write_text("date,amount\n")
    assert cf.read(tmp_path).rows() == [(date(2024, 2, 1), 1.5), (date(2024, 2, 13), 2.5)]


def test_partition_folders_are_columns(tmp_path):
    frame = pl.DataFrame({"amount": [1.5, 2.5, 3.5], "year": [2023, 2024, 2024], "city": ["a/b", "c", None]})
    frame.to_pandas().to_parquet(tmp_path / "rows", partition_cols=["year", "city"])
    assert_frame_equal(cf.read(tmp_path / "rows").sort("amount"), frame)


def test_parts_that_hold_a_column_in_different_types(tmp_path):
    pl.DataFrame({"fee": [1, 2], "note": pl.Series([None, None], dtype=pl.Float64)}).write_parquet(
        tmp_path / "1.parquet"
    )
    pl.DataFrame({"fee": [0.5], "note": ["late"]}).write_parquet(tmp_path / "2.parquet")
    cf.convert(f"{tmp_path}/?.parquet", tmp_path / "all.parquet")
    assert pl.read_parquet(tmp_path / "all.parquet").rows() == [(1.0, None), (2.0, None), (0.5, "late")]


def test_files_that_are_not_one_table_are_refused(tmp_path, ledger):
    with pytest.raises(cf.CounterfoilError, match="matches no data files"):
        cf.read(f"{tmp_path}/*.csv")
    ledger.write_csv(tmp_path / "a.csv")
    ledger.drop("payee").write_csv(tmp_path / "b.csv")
    with pytest.raises(cf.CounterfoilError, match="only one has 'payee'"):
        cf.read(tmp_path)
    ledger.write_parquet(tmp_path / "c.parquet")
    with pytest.raises(cf.CounterfoilError, match="several formats"):
        cf.read(tmp_path)


@pytest.mark.parametrize(
    ("source", "output", "refused"),
    [
        ("in", "in/a.csv", True),
        ("in", "in/new.parquet", True),
        ("in", "link.csv", True),
        ("in/*.csv", "in/a.csv", True),
        ("in/*.csv", "in/../in/new.csv", True),
        ("**/a*.csv", "in/deep/a2.csv", True),
        ("in/*.csv", "in/new.parquet", False),
        ("in/*.csv", "in/deep/new.csv", False),
        ("in", "new.csv", False),
    ],
)
def test_an_output_is_never_a_part_of_the_input(tmp_path, monkeypatch, ledger, source, output, refused):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in/deep").mkdir(parents=True)
    ledger.write_csv("in/a.csv")
    (tmp_path / "link.csv").symlink_to("in/a.csv")
    if refused:
        with pytest.raises(cf.CounterfoilError, match="part of the input"):
            cf.convert(source, output)
    else:
        cf.convert(source, output)
        assert_frame_equal(cf.read(output), ledger)


@pytest.mark.parametrize("name", ["export [1].csv", "what?.parquet", "a&table=b.csv"])
def test_a_file_that_exists_is_no_pattern(tmp_path, ledger, name):
    (ledger.write_csv if name.endswith("csv") else ledger.write_parquet)(tmp_path / name)
    assert_frame_equal(cf.read(tmp_path / name), ledger)


@pytest.mark.parametrize(
    ("text", "shown", "settings"),
    [
        ("book.xlsx?sheet=P&L 2024", "book.xlsx?sheet=P&L 2024", {"sheet": "P&L 2024"}),
        (
            "postgres://me:a@b/c@[::1]:5/db?sslmode=require&table=a%26b",
            "postgresql://[::1]:5/db?table=a&b",
            {"table": "a&b"},
        ),
        ("postgresql://h/db?query=SELECT+1&password=x", "postgresql://h/db?query=...", {"query": "SELECT 1"}),
        ("sqlite:///a.db?if_exists=append&table=t", "a.db?table=t", {"table": "t", "if_exists": "append"}),
    ],
)
def test_settings_follow_the_name(text, shown, settings):
    assert (str(Place.of(text)), Place.of(text).settings) == (shown, settings)


def test_a_setting_that_would_do_nothing_is_refused(tmp_path, ledger):
    with pytest.raises(cf.CounterfoilError, match="takes no if_exists"):
        cf.write(ledger, f"{tmp_path}/a.csv?if_exists=append")
    ledger.write_csv(tmp_path / "a.csv")
    with pytest.raises(cf.CounterfoilError, match="takes no sheet"):
        cf.read(tmp_path / "a.csv", sheet="May")
