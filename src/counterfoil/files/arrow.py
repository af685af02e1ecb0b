"""Arrow's file format (Feather 2) and its stream format."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl
import pyarrow as pa

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading
from counterfoil.files.parquet import DAMAGE, PIECE_BYTES, as_table, check_unpacked, from_saved_frame, write_tables

_FILE_MARK = b"ARROW1"


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    with _opened(path) as (_, reader):
        batches, size = [], 0
        for batch in _batches(reader):
            batches.append(batch)
            check_unpacked(size := size + max(batch.nbytes, batch.num_rows), path)
        return _as_frame(pa.Table.from_batches(batches, reader.schema))


def count_rows(path: Path) -> int:
    """A stream does not say how long it is, so its first batches stand for the others."""
    with _opened(path) as (file, reader):
        if isinstance(reader, pa.ipc.RecordBatchFileReader):
            return int(reader.count_rows())
        rows = 0
        for batch in reader:
            rows += batch.num_rows
            if file.tell() > PIECE_BYTES:
                return int(rows * file.size() // file.tell())
        return rows


def pieces(path: Path, options: Reading, names: list[str] | None) -> Iterator[tuple[pl.DataFrame, Layout]]:
    with _opened(path) as (_, reader):
        for batch in _batches(reader):
            rows = 1 + PIECE_BYTES * batch.num_rows // max(batch.nbytes, batch.num_rows, 1)
            yield from (_as_frame(batch.slice(start, rows)) for start in range(0, batch.num_rows, rows))


@contextmanager
def _opened(path: Path) -> Iterator[tuple[pa.OSFile, Any]]:
    try:
        with pa.OSFile(str(path)) as file:
            is_stream = file.read_at(len(_FILE_MARK), 0) != _FILE_MARK
            file.seek(0)
            yield file, pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
    except DAMAGE as error:
        raise CounterfoilError(f"{path} is damaged, or is not an Arrow file.") from error


def _batches(reader: Any) -> Iterator[pa.RecordBatch]:
    is_file = isinstance(reader, pa.ipc.RecordBatchFileReader)
    for batch in map(reader.get_batch, range(reader.num_record_batches)) if is_file else reader:
        batch.validate(full=True)  # Arrow trusts a file's offsets unless it is told not to
        yield batch


def _as_frame(rows: pa.Table | pa.RecordBatch) -> tuple[pl.DataFrame, Layout]:
    return from_saved_frame(pl.DataFrame(rows), (rows.schema.metadata or {}).get(b"pandas"))


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    is_stream = path.suffix.lower() == ".arrows"

    def start(schema: pa.Schema) -> Any:
        if is_stream:
            return pa.ipc.new_stream(str(path), schema)
        return pa.ipc.new_file(str(path), schema, options=pa.ipc.IpcWriteOptions(unify_dictionaries=True))

    def read_back(written: Path) -> Iterator[pa.Table]:
        with _opened(written) as (_, reader):
            yield from (pa.Table.from_batches([batch]) for batch in _batches(reader))

    tables: Iterator[pa.Table] = (as_table(frame, layout) for frame in frames)
    tables = chain([first := next(tables)], tables)
    if not is_stream and any(map(pa.types.is_dictionary, first.schema.types)):  # a file has one for each column
        tables = iter([pa.concat_tables(tables, promote_options="permissive")])
    write_tables(tables, path, layout, start, read_back)
