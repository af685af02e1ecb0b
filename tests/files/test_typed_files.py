"""Parquet and Arrow files that are written a batch at a time."""

import pandas as pd
import polars as pl
import pytest

import counterfoil as cf
from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame
from counterfoil.files.write import write


@pytest.mark.parametrize("name", ["a.parquet", "a.arrow", "a.arrows"])
@pytest.mark.parametrize("kinds", ["category", "string"])
def test_late_values_that_outgrow_their_dtypes(tmp_path, name, kinds):
    _, layout = from_frame(pd.DataFrame({"a": [1], "b": [1], "c": "x"}).astype({"a": "Int16", "b": "int8", "c": kinds}))
    rows = pl.DataFrame({"a": [1, 70_000, 3, 4, 5], "b": [1, 2, 3, 300, 5], "c": list("xyzxy")})
    write(rows.iter_slices(1), tmp_path / name, layout)
    assert cf.read(tmp_path / name).equals(rows)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    if name == "a.parquet":
        assert pd.read_parquet(tmp_path / name)["a"].dtype == "Int64"


def test_lists_are_written_as_they_are(tmp_path):
    cf.write(rows := pl.DataFrame({"tags": [["a", "b"]]}), tmp_path / "a.parquet")
    assert pl.read_parquet(tmp_path / "a.parquet").equals(rows)


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.db?table=a"])
def test_lists_are_refused_where_cells_cannot_hold_them(tmp_path, name):
    with pytest.raises(CounterfoilError, match="Column 'tags' holds List values"):
        cf.write(pl.DataFrame({"tags": [["a", "b"]]}), f"{tmp_path}/{name}")
