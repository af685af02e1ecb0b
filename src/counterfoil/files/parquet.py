"""Parquet files."""

import json
from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame, with_source_dtypes
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    try:
        with path.open("rb") as file:
            frame = pl.read_parquet(file)
            notes = pl.read_parquet_metadata(file).get("pandas")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CounterfoilError(f"{path} is damaged, or is not a Parquet file.") from error
    # pandas saves the row numbers of a filtered frame as a column, and hides it again on reading.
    frame, layout = from_frame(frame.drop(r"^__index_level_\d+__$"))
    for note in json.loads(notes)["columns"] if notes else []:
        if column := layout.columns.get(note.get("field_name")):
            column.pandas_dtype = note.get("numpy_type")
    return frame, layout


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    import pyarrow.parquet as pq

    tables = (with_source_dtypes(frame, layout).to_arrow() for frame in frames)
    first = next(tables)
    schema = first.schema.with_metadata(_pandas_notes(first.column_names, layout))
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for table in chain([first], tables):
            try:
                writer.write_table(table.cast(schema))
            except ValueError as error:
                raise CounterfoilError(f"Some rows do not fit the columns of the first rows of {path.name}.") from error


def _pandas_notes(names: list[str], layout: Layout) -> dict[str, str]:
    """What pandas needs to read its nullable dtypes back, which Parquet itself does not tell from the plain ones."""
    dtypes = {name: layout.columns[name].pandas_dtype for name in names if name in layout.columns}
    columns = [
        {"name": name, "field_name": name, "pandas_type": dtype, "numpy_type": dtype, "metadata": None}
        for name, dtype in dtypes.items()
        if dtype and dtype.startswith(("Int", "UInt", "Float", "boolean", "string"))
    ]
    return {"pandas": json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})} if columns else {}
