"""Output to a folder of Parquet parts, which appears whole or not at all."""

import io
import os
import re
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial, reduce
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import scratch_beside
from counterfoil.files.layout import Layout
from counterfoil.files.parts import MOST_PARTS, is_part
from counterfoil.files.place import Place

PART_ROWS = 1_000_000  # a longer batch is cut up
_PART = re.compile(r"part-\d{6}\.parquet")
_LEFT_BY_FILE_BROWSERS = (".DS_Store", "Thumbs.db", "desktop.ini")


def is_folder(place: Place) -> bool:
    return not place.is_database and (place.is_folder or Path(place).is_dir())


def check(place: Place, inputs: Iterable[Any]) -> None:
    """The folder is replaced as a whole, so it may hold nothing but earlier parts, and none that is an input."""
    place.allow()
    path = Path(place).resolve()
    if not path.parent.is_dir():
        raise CounterfoilError(f"The folder {Path(place).parent} does not exist.")
    if path.exists() and not path.is_dir():
        raise CounterfoilError(f"{place} is a file. For a folder of parts, choose another name.")
    if path.is_dir() and (path.is_mount() or path == Path.cwd().resolve() or not all(map(_is_ours, path.iterdir()))):
        raise CounterfoilError(
            f"{place} is a folder that is in use. Give a file name, or a new folder such as {Path(place, 'parts')}/."
        )
    for source in filter(None, map(Place.named_by, inputs)):
        if source.path and source.path.resolve().is_relative_to(path):
            raise CounterfoilError(f"{place} holds an input, and inputs are never overwritten. Choose another output.")
        if source.has_parts and is_part(path / _name(0), source):
            raise CounterfoilError(f"{place} would be part of the input {source}. Choose an output outside it.")


@contextmanager
def atomic_folder(place: Place) -> Iterator[Path]:
    """Yield an empty scratch folder, which replaces the one at `place` only if the block succeeds."""
    path = Path(place).resolve()
    with scratch_beside(path) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        yield new
        check(place, [])  # something may have been put there meanwhile
        try:
            if path.exists():
                path.rename(old)
            new.rename(path)
        finally:
            if old.exists() and not path.exists():
                old.rename(path)


def encoded(frame: pl.DataFrame, layout: Layout) -> bytes:
    """One part. This is most of the work of writing it, and can be done on another machine."""
    from counterfoil.files.parquet import as_table

    return _packed(as_table(frame, layout))


def write(batches: Iterable[pl.DataFrame | bytes], folder: Path, layout: Layout) -> None:
    """Write each batch, or what `encoded` made of it, as a part."""
    paths = []
    for number, part in enumerate(chain.from_iterable(_parts(batch, layout) for batch in batches)):
        if number == MOST_PARTS:
            raise CounterfoilError(f"A folder may have {MOST_PARTS:,} parts. Write fewer rows at a time.")
        paths.append(folder / _name(number))
        _save(part, paths[-1])
    _give_one_schema(paths, layout)


def _parts(batch: pl.DataFrame | bytes, layout: Layout) -> Iterable[bytes]:
    if isinstance(batch, bytes):
        return [batch]
    return (encoded(batch.slice(start, PART_ROWS), layout) for start in range(0, max(len(batch), 1), PART_ROWS))


def _give_one_schema(paths: list[Path], layout: Layout) -> None:
    """A part's dtype is wider than the others' where its values, such as late identifiers, outgrew the source's."""
    import pyarrow.parquet as pq

    from counterfoil.files.parquet import widened

    widest = reduce(partial(widened, layout=layout), map(pq.read_schema, paths))
    for path in paths:
        if not pq.read_schema(path).equals(widest):
            with pq.ParquetFile(path) as file:
                table = file.read().cast(widest, safe=False)
            _save(_packed(table), path)


def _packed(table: Any) -> bytes:
    import pyarrow.parquet as pq

    part = io.BytesIO()
    pq.write_table(table, part, compression="zstd")
    return part.getvalue()


def _save(part: bytes, path: Path) -> None:
    with path.open("wb") as file:
        file.write(part)
        file.flush()
        os.fsync(file.fileno())


def _name(number: int) -> str:
    return f"part-{number:06}.parquet"


def _is_ours(path: Path) -> bool:
    return path.is_file() and bool(_PART.fullmatch(path.name) or path.name in _LEFT_BY_FILE_BROWSERS)
