"""Parquet files."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame, with_source_dtypes
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading

MOST_UNPACKED_BYTES = 32 << 30
BYTES_A_CELL = 8

DAMAGE = (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    with path.open("rb") as file:
        try:
            notes = pq.read_metadata(file)
            # Repeated values take almost no room even before compression, so the cells are counted too.
            unpacked = sum(notes.row_group(group).total_byte_size for group in range(notes.num_row_groups))
            check_unpacked(max(unpacked, notes.num_rows * notes.num_columns * BYTES_A_CELL), path)
            frame = pl.read_parquet(path.absolute(), glob=False, hive_partitioning=False)
            return from_saved_frame(frame, (notes.metadata or {}).get(b"pandas"))
        except DAMAGE as error:
            raise CounterfoilError(f"{path} is damaged, or is not a Parquet file.") from error


def check_unpacked(size: int, path: Path) -> None:
    if size > MOST_UNPACKED_BYTES:
        raise CounterfoilError(f"{path} unpacks to more than the limit of {MOST_UNPACKED_BYTES >> 30} GB.")


def from_saved_frame(frame: pl.DataFrame, pandas_notes: str | bytes | None) -> tuple[pl.DataFrame, Layout]:
    # pandas saves the row numbers of a filtered frame as a column, and hides it again on reading.
    frame, layout = from_frame(frame.drop(r"^__index_level_\d+__$"))
    with suppress(ValueError, LookupError, TypeError, AttributeError):  # the rows are whole without the notes
        for note in json.loads(pandas_notes)["columns"] if pandas_notes else []:
            if column := layout.columns.get(note.get("field_name")):
                column.pandas_dtype = note.get("numpy_type")
    return frame, layout


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    schema, tables = as_tables(frames, path, layout)
    with pq.ParquetWriter(path, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


def as_tables(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> tuple[Any, Iterator[Any]]:
    """An Arrow schema, and the batches as tables of it."""
    tables = (with_source_dtypes(frame, layout).to_arrow() for frame in frames)
    first = next(tables)
    schema = first.schema.with_metadata(_pandas_notes(first.column_names, layout))

    def fitted(table: Any) -> Any:
        try:
            return table.cast(schema)
        except ValueError as error:
            raise CounterfoilError(f"Some rows do not fit the columns of the first rows of {path.name}.") from error

    return schema, map(fitted, chain([first], tables))


def _pandas_notes(names: list[str], layout: Layout) -> dict[str, str]:
    """What pandas needs to read its nullable dtypes back, which Parquet itself does not tell from the plain ones."""
    dtypes = {name: layout.columns[name].pandas_dtype for name in names if name in layout.columns}
    columns = [
        {"name": name, "field_name": name, "pandas_type": dtype, "numpy_type": dtype, "metadata": None}
        for name, dtype in dtypes.items()
        if dtype and dtype.startswith(("Int", "UInt", "Float", "boolean", "string"))
    ]
    return {"pandas": json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})} if columns else {}
