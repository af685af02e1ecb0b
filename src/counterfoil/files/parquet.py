"""Parquet files."""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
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
PIECE_BYTES = 16 << 20
BUFFER_BYTES = 1 << 18  # of each column

DAMAGE = (pa.ArrowException, OSError, UnicodeError, pl.exceptions.PolarsError, pl.exceptions.PanicException)


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    with _opened(path) as file:
        check_unpacked(_unpacked_bytes(file.metadata), path)
        frame = pl.read_parquet(path.absolute(), glob=False, hive_partitioning=False)
        return from_saved_frame(frame, (file.metadata.metadata or {}).get(b"pandas"))


def count_rows(path: Path) -> int:
    with _opened(path) as file:
        return int(file.metadata.num_rows)


def pieces(path: Path, options: Reading, names: list[str] | None) -> Iterator[tuple[pl.DataFrame, Layout]]:
    """Arrow's reader goes page by page, where that of Polars would hold a whole row group."""
    with _opened(path) as file:
        notes, held = file.metadata, file.schema_arrow.names
        rows = 1 + PIECE_BYTES * notes.num_rows // max(_unpacked_bytes(notes), 1)
        # A folder's name may hold all the columns that are wanted, and the rows must still be counted.
        columns = names and ([name for name in held if name in names] or held[:1])
        for batch in file.iter_batches(rows, columns=columns):
            yield from_saved_frame(pl.DataFrame(batch), (notes.metadata or {}).get(b"pandas"))
    pa.default_memory_pool().release_unused()


@contextmanager
def _opened(path: Path) -> Iterator[pq.ParquetFile]:
    with path.open("rb") as file:  # before the rest, since a file that may not be read is not a damaged one
        try:
            yield pq.ParquetFile(file, buffer_size=BUFFER_BYTES, pre_buffer=False)
        except DAMAGE as error:
            raise CounterfoilError(f"{path} is damaged, or is not a Parquet file.") from error


def _unpacked_bytes(notes: pq.FileMetaData) -> int:
    """Repeated values take almost no room even before compression, so the cells are counted too."""
    unpacked = sum(notes.row_group(group).total_byte_size for group in range(notes.num_row_groups))
    return int(max(unpacked, notes.num_rows * notes.num_columns * BYTES_A_CELL))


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
    def start(schema: pa.Schema) -> pq.ParquetWriter:
        return pq.ParquetWriter(path, schema, compression="zstd")

    def read_back(written: Path) -> Iterator[pa.Table]:
        with _opened(written) as file:
            yield from map(file.read_row_group, range(file.num_row_groups))

    write_tables((as_table(frame, layout) for frame in frames), path, layout, start, read_back)


def write_tables(
    tables: Iterator[pa.Table],
    path: Path,
    layout: Layout,
    start: Callable[[pa.Schema], Any],
    read_back: Callable[[Path], Iterator[pa.Table]],
) -> None:
    """If late values outgrow a dtype, as the identifiers of a large twin may, the file is begun again with a wider."""
    schema, narrow = (first := next(tables)).schema, path.with_name(f"narrow-{path.name}")
    waiting: Iterable[pa.Table] = [first]
    while True:
        with start(schema) as writer:
            for table in chain(waiting, tables):
                if not (wider := widened(schema, table.schema, layout)).equals(schema):
                    break
                writer.write_table(table.cast(schema, safe=False))  # a long whole number may become a float
            else:
                return narrow.unlink(missing_ok=True)
        schema, waiting = wider, chain(read_back(path.replace(narrow)), [table])


def as_table(frame: pl.DataFrame, layout: Layout) -> pa.Table:
    table = with_source_dtypes(frame, layout).to_arrow()
    return table.replace_schema_metadata(_pandas_notes(table.schema, layout))


def widened(schema: pa.Schema, other: pa.Schema, layout: Layout) -> pa.Schema:
    """A schema that holds the rows of both."""
    try:
        both = pa.unify_schemas([schema, other], promote_options="permissive")
    except pa.ArrowException as error:
        raise CounterfoilError("Some rows do not fit the columns of the first rows.") from error
    return schema if both.equals(schema) else both.with_metadata(_pandas_notes(both, layout))


def _pandas_notes(schema: pa.Schema, layout: Layout) -> dict[str, str]:
    """What pandas needs to read its nullable dtypes back, which Parquet itself does not tell from the plain ones."""
    columns = []
    for name, held in pl.Schema(schema).items():
        dtype = (layout.columns[name].pandas_dtype or "") if name in layout.columns else ""
        if dtype.startswith(("Int", "UInt", "Float", "boolean", "string")):
            dtype = str(held) if "Int" in dtype and held.is_numeric() else dtype  # it may have been widened
            columns.append(
                {"name": name, "field_name": name, "pandas_type": dtype, "numpy_type": dtype, "metadata": None}
            )
    return {"pandas": json.dumps({"index_columns": [], "column_indexes": [], "columns": columns})} if columns else {}
