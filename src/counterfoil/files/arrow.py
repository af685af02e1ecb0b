"""Arrow's file format (Feather 2) and its stream format."""

from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pyarrow as pa

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading
from counterfoil.files.parquet import DAMAGE, as_tables, check_unpacked, from_saved_frame

_FILE_MARK = b"ARROW1"


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    try:
        with pa.OSFile(str(path)) as file:
            is_stream = file.read_at(len(_FILE_MARK), 0) != _FILE_MARK
            file.seek(0)
            reader = pa.ipc.open_stream(file) if is_stream else pa.ipc.open_file(file)
            batches, size = [], 0
            for batch in reader if is_stream else map(reader.get_batch, range(reader.num_record_batches)):
                batch.validate(full=True)  # Arrow trusts a file's offsets unless it is told not to
                batches.append(batch)
                check_unpacked(size := size + max(batch.nbytes, batch.num_rows), path)
            table = pa.Table.from_batches(batches, reader.schema)
            return from_saved_frame(pl.DataFrame(table), (table.schema.metadata or {}).get(b"pandas"))
    except DAMAGE as error:
        raise CounterfoilError(f"{path} is damaged, or is not an Arrow file.") from error


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    schema, tables = as_tables(frames, path, layout)
    options = pa.ipc.IpcWriteOptions(unify_dictionaries=True)
    if path.suffix.lower() == ".arrows":
        writer = pa.ipc.new_stream(str(path), schema)
    else:
        writer = pa.ipc.new_file(str(path), schema, options=options)
        if any(pa.types.is_dictionary(kind) for kind in schema.types):  # a file has one dictionary for each column
            tables = iter([pa.concat_tables(tables)])
    with writer:
        for table in tables:
            writer.write_table(table)
