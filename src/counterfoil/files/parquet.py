"""Parquet files."""

from collections.abc import Iterable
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
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
        raise CounterfoilError(f"{path} is damaged, or is not a Parquet file.") from error
    # pandas saves the row numbers of a filtered frame as a column, and hides it again on reading.
    return from_frame(frame.drop(r"^__index_level_\d+__$"))


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    import pyarrow.parquet as pq

    tables = (with_source_dtypes(frame, layout).to_arrow() for frame in frames)
    first = next(tables)
    with pq.ParquetWriter(path, first.schema, compression="zstd") as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table.cast(first.schema))
