"""pandas and Polars frames in, and the same container and dtypes back out."""

import logging
import math
from collections.abc import Collection, Iterable
from typing import Any

import narwhals as nw
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.cells import spell
from counterfoil.files.clock import split_clocks
from counterfoil.files.layout import ColumnLayout, Dtype, Label, Layout, unique_names
from counterfoil.files.limits import check_cell
from counterfoil.files.numbers import finite
from counterfoil.parallel import in_order
from counterfoil.schema.given import refuse

logger = logging.getLogger(__name__)


def from_frame(data: Any) -> tuple[pl.DataFrame, Layout]:
    """Any eager or lazy frame as a Polars frame, with what is needed to give it back."""
    if nw.dependencies.is_pandas_dataframe(data):
        return _from_pandas(data)
    if not isinstance(data, pl.DataFrame):
        wrapped = nw.from_native(data, pass_through=True)
        if not isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
            raise CounterfoilError(f"Expected a path, or a pandas or Polars data frame, not {type(data).__name__}.")
        data = (wrapped.collect() if isinstance(wrapped, nw.LazyFrame) else wrapped).to_polars()
    columns = {name: ColumnLayout(label=name, dtype=Dtype.of(dtype)) for name, dtype in data.schema.items()}
    return data, Layout(columns=columns, decimal=".")


def _from_pandas(data: Any) -> tuple[pl.DataFrame, Layout]:
    if data.columns.nlevels > 1:
        raise CounterfoilError("The columns have several levels of names. Flatten them to one.")
    labels: list[Label] = [x if isinstance(x, str | int | float) else str(x) for x in data.columns.tolist()]
    series = [_from_pandas_column(data.iloc[:, i]).alias(name) for i, name in enumerate(unique_names(labels))]
    frame, layout = from_frame(pl.DataFrame(series))
    layout.container = "pandas"
    for column, label, dtype in zip(layout.columns.values(), labels, data.dtypes, strict=True):
        column.label, column.pandas_dtype = label, "[pyarrow]" if hasattr(dtype, "pyarrow_dtype") else str(dtype)
        if column.dtype and column.pandas_dtype == "object":
            column.dtype.precision = None  # Python's decimals have no fixed length
    if any(name is not None for name in data.index.names):
        logger.warning("The frame's index is not read. Call reset_index() first to make it a column.")
    return frame, layout


def _from_pandas_column(column: Any) -> pl.Series:
    import pyarrow as pa

    try:
        array = pa.array(column, from_pandas=True)
        if not isinstance(getattr(array.type, "value_type", array.type), pa.BaseExtensionType):
            return pl.Series(array)
    except (pa.ArrowException, OverflowError):
        pass
    # Mixed objects, periods and intervals are read by their text.
    return pl.Series(pa.array(column.astype(object).map(str, na_action="ignore"), pa.string(), from_pandas=True))


def simplify(frame: pl.DataFrame, layout: Layout, names: Collection[str]) -> pl.DataFrame:
    """The named columns in the few dtypes that the rest works with, with every kind of blank as null."""
    kept = [column for column in frame if column.name in names]
    refuse(
        not_flat(kept, "pass it to --ignore")
        + [
            f"The name of column '{name}' would be taken for a pattern of names. Rename it, or pass it to --ignore."
            for name in names
            if name == "*" or (name.startswith("^") and name.endswith("$"))
        ]
    )
    return pl.DataFrame(list(in_order(lambda column: _simple(column, layout.columns[column.name]), kept)))


def not_flat(columns: Iterable[pl.Series], remedy: str = "leave it out") -> list[str]:
    """A problem for each column that no cell could hold."""
    return [
        f"Column '{values.name}' holds {values.dtype.base_type()} values. Flatten it, or {remedy}."
        for values in columns
        if values.dtype.is_nested() or values.dtype in (pl.Binary, pl.Object)
    ]


def _simple(values: pl.Series, column: ColumnLayout) -> pl.Series:
    if values.dtype == pl.Time:
        column.dtype = Dtype.of(values.dtype)
    if values.dtype.is_integer() or values.dtype in (pl.Duration, pl.Time) or getattr(values.dtype, "scale", None) == 0:
        whole = values.cast(pl.Int64, strict=False)
        return whole if whole.null_count() == values.null_count() else values.cast(pl.String)
    if values.dtype.is_decimal():
        return values.cast(pl.Float64)
    if values.dtype.is_float():
        return _without_infinities(values if values.dtype == pl.Float64 else values.cast(pl.Float32))
    if values.dtype.is_temporal() or values.dtype == pl.Boolean:
        return values
    text = values.cast(pl.String)
    lengths = pl.first().str.len_bytes()
    # Streamed, the lengths are never held, which is ten times as fast.
    measures = text.to_frame().lazy().select(longest=lengths.max(), empty=(lengths == 0).sum())
    longest, empty = measures.collect(engine="streaming").row(0)
    check_cell(longest or 0, f"Column '{values.name}'")
    if empty > text.null_count() and column.dtype:
        column.blank = ""
    return text.replace("", None) if empty else text


def _without_infinities(values: pl.Series) -> pl.Series:
    if math.isfinite(values.sum()):
        return values
    if infinite := values.is_infinite().sum():
        logger.warning(f"Column '{values.name}': {infinite:,} infinite values are read as blank.")
    return finite(values)


def with_source_dtypes(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    """Typed columns in the dtypes they came in. Columns from delimited text, and new ones, stay as they are."""
    frame = split_clocks(frame, layout)
    return pl.DataFrame([_with_dtype(values, layout.columns.get(values.name)) for values in frame])


def _with_dtype(values: pl.Series, column: ColumnLayout | None) -> pl.Series:
    if column is None or column.dtype is None or values.dtype.is_nested():
        return values
    dtype = column.dtype.build()
    if dtype in (pl.String, pl.Categorical):
        text = spell(values, column).cast(pl.String)
        return (text if column.blank is None else text.fill_null(column.blank)).cast(dtype)
    if column.date:
        values = spell(values, column)
    if dtype == pl.Null:
        return values if values.count() else pl.Series(values.name, [None] * len(values))
    if dtype == pl.Boolean and values.dtype == pl.String:
        return values.replace_strict({"false": False, "true": True}, default=None)
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and values.dtype == pl.Date:
        return _midnights(values, dtype)
    if dtype.is_integer() and values.dtype.is_float():
        values = values.round()
    cast = values.cast(dtype, strict=False)
    # A new identifier may not fit a narrow integer; a wider dtype is better than a lost value.
    return cast if cast.null_count() == values.null_count() else values


def _midnights(days: pl.Series, dtype: pl.Datetime) -> pl.Series:
    naive = days.cast(pl.Datetime(dtype.time_unit))
    # Where the clocks go forward at midnight, the day starts at one.
    midnight, one = (
        times.dt.replace_time_zone(dtype.time_zone, ambiguous="earliest", non_existent="null")
        for times in (naive, naive.dt.offset_by("1h"))
    )
    return midnight.fill_null(one)


def restore(frame: pl.DataFrame, layout: Layout) -> Any:
    """A typed frame in the caller's container, dtypes and column labels. New columns pass through."""
    frame = with_source_dtypes(frame, layout)
    if layout.container == "polars":
        return frame
    import pandas as pd

    columns = [layout.columns.get(name) or ColumnLayout(label=name) for name in frame.columns]
    restored = pd.DataFrame({i: _to_pandas(frame[:, i], column.pandas_dtype) for i, column in enumerate(columns)})
    return restored.set_axis([column.label for column in columns], axis="columns")


def _to_pandas(values: pl.Series, dtype: str | None) -> Any:
    if dtype == "[pyarrow]":
        return values.to_pandas(use_pyarrow_extension_array=True)
    if dtype == "category":
        return (values.cast(pl.String) if values.dtype == pl.Categorical else values).to_pandas().astype(dtype)
    if dtype == "object":
        import pandas as pd

        return pd.Series(values.to_list(), dtype=object)
    if dtype and dtype.startswith(("Int", "UInt")) and values.dtype.is_integer():
        # Straight from Arrow, since the usual way through floats would spoil long numbers beside blanks.
        return values.to_pandas(use_pyarrow_extension_array=True).astype(str(values.dtype))
    plain = values.to_pandas()
    if (
        dtype is None
        or (values.dtype.is_integer() and not dtype.startswith("float"))
        or (dtype == "bool" and values.has_nulls())
    ):
        return plain
    return plain if dtype.startswith("interval") else plain.astype(dtype)
