from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from counterfoil.errors import CounterfoilError
from counterfoil.files.source import Layout, load, load_like, restore
from counterfoil.files.write import write


@pytest.fixture
def pandas_frame():
    return pd.DataFrame(
        {
            "small": np.array([1, 2, 3], np.int8),
            "card_number": pd.array([9007199254740993, None, 9007199254740995], "Int64"),
            "gappy": [1.0, np.nan, 3.0],
            "price": np.array([4.99, 12.5, 300], np.float32),
            "ratio": pd.array([0.123456789123, None, 1 / 3], "Float64"),
            "flag": pd.array([True, None, False], "boolean"),
            "plain_flag": [True, False, True],
            "colour": pd.Categorical(["secret", "red", None]),
            "word": pd.array(["a", None, "c"], "string"),
            "state": ["", "TN", "IL"],
            "midnight": pd.to_datetime(["2024-01-05", None, "2024-03-13"]).as_unit("ns"),
            "zoned": pd.date_range("2024-03-31 00:30", periods=3, freq="h", tz="Europe/Berlin"),
            "zoned_day": pd.date_range("2024-03-30", periods=3, tz="Europe/Berlin"),
            "day": [date(2024, 1, 5), date(2024, 1, 6), None],
            "day_text": ["13/01/2024", "01/02/2024", None],
            "exact": [Decimal("1.10"), Decimal("0.29"), None],
            "digits": ["12", "7", "300"],
            "wait": pd.to_timedelta([1, 2, 3], "s").as_unit("us"),
        }
    )


def stored(layout):
    return Layout.model_validate_json(layout.model_dump_json())


def test_pandas_comes_back_as_it_went_in(pandas_frame):
    odd = {
        "grade": pd.Categorical([1, 2, 1]),
        "objects": pd.Series(["a", None, "b"], dtype=object),
        "arrow": pd.array([1, None, 3], "int32[pyarrow]"),
        "seconds": pd.to_datetime(["2024-01-05 10:00"] * 3).as_unit("s"),
        "month": pd.period_range("2024-01", periods=3, freq="M"),
        "half": np.array([0.5, 1.5, 2], np.float16),
    }
    frame = pandas_frame.assign(**odd)
    before = frame.copy()
    source = load(frame)
    pd.testing.assert_frame_equal(restore(source.frame, stored(source.layout)), before)
    pd.testing.assert_frame_equal(frame, before)


def test_inside_there_are_only_plain_dtypes(pandas_frame):
    source = load(pandas_frame)
    assert source.frame["price"].to_list() == [4.99, 12.5, 300]
    assert source.frame["gappy"].to_list() == [1, None, 3]
    assert source.frame["state"].to_list() == [None, "TN", "IL"]
    assert source.frame["zoned"].dtype == pl.Datetime("us", "Europe/Berlin")
    assert {source.frame[name].dtype for name in ("midnight", "zoned_day", "day", "day_text")} == {pl.Date}


def test_a_parquet_file_keeps_its_dtypes(pandas_frame, tmp_path):
    pandas_frame.set_axis([7, 3, 5]).to_parquet(tmp_path / "in.parquet")
    source = load(tmp_path / "in.parquet")
    write(source.frame.iter_slices(2), tmp_path / "out.parquet", stored(source.layout))
    expected = pd.read_parquet(tmp_path / "in.parquet").reset_index(drop=True)
    pd.testing.assert_frame_equal(pd.read_parquet(tmp_path / "out.parquet"), expected, check_categorical=False)


def test_polars_comes_back_as_it_went_in():
    frame = pl.DataFrame(
        {
            "big": pl.Series([2**64 - 1, 5], dtype=pl.UInt64),
            "exact": pl.Series([Decimal("0.29"), Decimal("1234.57")], dtype=pl.Decimal(10, 2)),
            "long": pl.Series([Decimal(10**24), None], dtype=pl.Decimal(30, 0)),
            "kind": pl.Series(["a", None], dtype=pl.Categorical),
            "at": pl.Series([datetime(2024, 1, 1, 5), None], dtype=pl.Datetime("ms", "UTC")),
            "clock": [time(9, 30), time(17)],
            "wait": [timedelta(days=1), None],
            "date": pl.Series([930101, 941231], dtype=pl.Int32),
            "nothing": pl.Series([None, None], dtype=pl.Float32),
        }
    )
    source = load(frame.lazy())
    assert source.frame["date"][0] == date(1993, 1, 1)
    restored = restore(source.frame, stored(source.layout))
    assert (restored.schema, restored.rows()) == (frame.schema, frame.rows())


def test_categoricals_take_new_values_and_forget_the_old(pandas_frame, tmp_path):
    for data in (pandas_frame[["colour"]], pl.DataFrame({"colour": ["secret"]}, {"colour": pl.Enum(["secret"])})):
        layout, twin = load(data).layout, pl.DataFrame({"colour": ["invented"], "extra": [1]})
        assert "secret" not in layout.model_dump_json()
        assert list(restore(twin, layout)["colour"]) == ["invented"]
        write(twin, tmp_path / "out.parquet", layout)
        assert list(pd.read_parquet(tmp_path / "out.parquet")["colour"].cat.categories) == ["invented"]


def test_a_value_too_large_for_its_dtype_is_not_lost():
    layout = load(pd.DataFrame({"client_id": np.array([100, 120], np.int8)})).layout
    assert restore(pl.DataFrame({"client_id": [999]}), layout)["client_id"].tolist() == [999]


@pytest.mark.parametrize("labels", [[0, 1, 2], ["a", "a", "a_2"], [" x ", "", 1.5]])
def test_odd_labels_are_kept(labels):
    frame = pd.DataFrame([[1, 2.5, "u"], [4, 5.5, "v"]], columns=labels)
    source = load(frame, label=0 if labels[0] == 0 else None)
    pd.testing.assert_frame_equal(restore(source.frame, stored(source.layout)), frame)


def test_dates_as_text_are_typed_like_dates():
    real = load(pl.DataFrame({"day": [date(2024, 1, 5)], "n": [3], "code": ["a"]}))
    other = pd.DataFrame({"code": [7], "n": [3.0], "day": ["2024-01-05"], "extra": [1]})
    assert_frame_equal(load_like(other, real.schema).frame, real.frame.with_columns(code=pl.lit("7")))
    assert load_like(other, real, keep_extra=True).frame.columns == list(other.columns)


def test_mismatched_columns_are_named():
    real = load(pl.DataFrame({"amount": [1.5], "label": ["a"]}))
    with pytest.raises(CounterfoilError, match=r"lacks the column 'amount'. Did you mean 'amuont'"):
        load_like(pl.DataFrame({"amuont": [1.5], "label": ["a"]}), real)
    with pytest.raises(CounterfoilError, match="'amount' should be of type money"):
        load_like(pl.DataFrame({"amount": ["much"], "label": ["a"]}), real)
    assert load_like(pl.DataFrame({"amount": [1.255]}), real, optional=["label"]).frame.rows() == [(1.255,)]


def test_what_is_not_a_table_is_refused():
    nested = pl.DataFrame({"a": [1], "tags": [["x"]]})
    with pytest.raises(CounterfoilError, match=r"'tags' holds List values.*--ignore"):
        load(nested)
    assert load(nested, ignore="tags").frame.columns == ["a"]
    with pytest.raises(CounterfoilError, match=r"column '\*' would be taken for a pattern"):
        load(pl.DataFrame({"a": [1], "*": [2]}))
    with pytest.raises(CounterfoilError, match="not list"):
        load([1, 2])
    with pytest.raises(CounterfoilError, match="no rows"):
        load(pd.DataFrame({"a": []}))
