"""Writing a folder of Parquet parts."""

from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import counterfoil as cf
from counterfoil.files import folder
from counterfoil.files.layout import ColumnLayout, Dtype, Layout
from counterfoil.files.write import check_data_outputs, write

ROWS = pl.DataFrame({"id": range(25), "note": [None] * 20 + list("abcde")})


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def tree():
    return {path.as_posix(): path.is_file() and path.read_bytes() for path in Path().rglob("*")}


def test_parts_read_back_in_order_and_replace_all_earlier_ones(monkeypatch):
    monkeypatch.setattr(folder, "PART_ROWS", 2)
    write(ROWS, "out.parquet/")
    assert len(tree()) == 1 + 13
    assert_frame_equal(pl.read_parquet("out.parquet"), ROWS)
    write([folder.encoded(ROWS.tail(3), Layout())], Path("out.parquet"))
    assert sorted(tree()) == ["out.parquet", "out.parquet/part-000000.parquet"]
    assert_frame_equal(pl.read_parquet("out.parquet"), ROWS.tail(3))


def test_parts_have_one_schema_when_late_values_outgrow_the_sources_dtype():
    layout = Layout(columns={"id": ColumnLayout(label="id", dtype=Dtype(name="Int8"))})
    write([pl.DataFrame({"id": [value]}) for value in (1, 1_000, 2)], "out/", layout)
    assert_frame_equal(pl.read_parquet("out"), pl.DataFrame({"id": [1, 1_000, 2]}))


@pytest.mark.parametrize("output", ["old/", "new/"])
def test_a_failure_leaves_everything_as_it_was(output):
    def failing():
        yield ROWS.head(1)
        raise cf.CounterfoilError("No more.")

    write(ROWS, "old/")
    before = tree()
    with pytest.raises(cf.CounterfoilError, match="No more"):
        write(failing(), output)
    assert tree() == before


def test_a_file_that_is_put_in_the_folder_meanwhile_is_not_lost():
    def meddling():
        yield ROWS
        Path("out/notes.txt").write_text("mine")

    write(ROWS, "out/")
    with pytest.raises(cf.CounterfoilError, match="in use"):
        write(meddling(), "out/")
    assert Path("out/notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("outputs", "source", "message"),
    [
        (["./"], None, "in use"),
        (["mine/"], None, "in use"),
        (["mine/notes.txt/"], None, "is a file"),
        (["absent/out/"], None, "does not exist"),
        (["out"], None, "a / for a folder"),
        (["parts/"], "parts", "never overwritten"),
        (["parts/"], "parts/part-000000.parquet", "never overwritten"),
        (["parts/"], "parts/*.parquet", "never overwritten"),
        (["mine/out/"], "mine", "part of the input"),
        (["parts/", "parts/accounts.csv"], None, "is inside"),
        (["out/", "./out/"], None, "Two outputs"),
    ],
)
def test_what_would_be_lost_is_refused(outputs, source, message):
    write(ROWS, "parts/")
    Path("mine").mkdir()
    Path("mine/notes.txt").touch()
    with pytest.raises(cf.CounterfoilError, match=message):
        check_data_outputs(outputs, [source])
