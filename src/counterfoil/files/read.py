"""The columns of a place, as it holds them: all at once, or in pieces."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, cast

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.formats import STREAMED, Streamed, format_name, format_of
from counterfoil.files.layout import ColumnLayout, Dtype, Layout
from counterfoil.files.options import Reading
from counterfoil.files.parts import partition_of, parts_of
from counterfoil.files.place import Place
from counterfoil.progress import track
from counterfoil.schema.given import listed

SNIFFED_BYTES = 4096
COUNTED_PARTS = 16  # the rows of the others are estimated from their size


class Piece(NamedTuple):
    """Rows that come from the file at `path`, or begin there."""

    path: Path
    frame: pl.DataFrame
    layout: Layout


def read(place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    if place.is_database:
        from counterfoil.files.sql import reading

        return reading.read(place)
    return _read_parts(place, options) if place.has_parts else _read_file(Path(place), place, options)


def streamable_files(place: Place) -> list[Path]:
    """The place's files, if it has some and they can all be read in pieces."""
    paths = [] if place.is_database or place.settings else _filled_files(place)
    return paths if all(format_name(_true_name(path)) in STREAMED for path in paths) else []


def estimated_rows(paths: list[Path]) -> int:
    counted, rows = paths[:: -(-len(paths) // COUNTED_PARTS)], 0
    for path in counted:
        with _reading(path):
            rows += _streamed(path).count_rows(path)
    return rows * sum(path.stat().st_size for path in paths) // sum(path.stat().st_size for path in counted)


def pieces(place: Place, options: Reading, names: list[str] | None) -> Iterator[Piece]:
    """The rows of streamable files, some at a time, with all their columns or just the named ones."""
    has_rows = False
    for path in _filled_files(place):
        with _reading(path):
            for frame, layout in _streamed(path).pieces(path, options, names):
                if len(frame):
                    has_rows, piece = True, _with_partition(Piece(path, frame, layout), place)
                    yield piece if names is None else piece._replace(frame=_just(piece.frame, names))
    if not has_rows:
        raise CounterfoilError(f"{place} has no rows.")


def joined(parts: list[Piece], place: Place) -> Piece:
    (first, frame, layout), *others = parts
    for path, other, other_layout in others:
        # A JSON record may leave out its blank fields, and a stretch of text a blank column without a name.
        may_differ = format_name(path) == "json_lines" or path == first
        if (differing := sorted({*frame.columns} ^ {*other.columns})) and not may_differ:
            raise CounterfoilError(f"{first} and {path} are not parts of one table: only one has {listed(differing)}.")
        layout.columns = layout.columns | other_layout.columns | layout.columns
        layout.decimal = layout.decimal if layout.decimal == other_layout.decimal else None
    whole = stacked([part.frame for part in parts], place)
    for name, dtype in whole.schema.items():
        if (column := layout.columns.get(name)) and column.dtype and dtype != frame.schema.get(name):
            column.dtype, column.pandas_dtype = Dtype.of(dtype), None
    return Piece(first, whole, layout)


def stacked(frames: list[pl.DataFrame], place: Place) -> pl.DataFrame:
    # A column that is blank throughout a part has no dtype to speak of.
    later = (frame.cast({values.name: pl.Null for values in frame if not values.count()}) for frame in frames[1:])
    try:
        return pl.concat([frames[0], *later], how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise CounterfoilError(f"The parts of {place} hold a column in types that cannot be joined.") from error


def _read_file(path: Path, place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    if not path.is_file():
        raise CounterfoilError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise CounterfoilError(f"{path} is empty.")
    place.allow(*["sheet"] * (format_name(path) == "excel"))
    own: Any = {**options, "sheet": place.settings.get("sheet")}
    with _reading(path):
        return format_of(_true_name(path)).read(path, own)


def _read_parts(place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    """Parts are joined before their cells are typed, so that one part's dates can settle another's."""
    paths, parts = _filled_files(place), []
    as_text: Any = {**options, "as_text": len(paths) > 1}
    with track(f"Reading {len(paths):,} part(s) of {place.name}", len(paths)) as advance:
        for path in paths:
            if len((part := Piece(path, *_read_file(path, place, as_text))).frame):
                parts.append(_with_partition(part, place))
            advance(1)
    if not parts:
        raise CounterfoilError(f"{place} has no rows.")
    return joined(parts, place)[1:]


def _filled_files(place: Place) -> list[Path]:
    paths = parts_of(place) if place.has_parts else [Path(place)]
    return [path for path in paths if path.is_file() and path.stat().st_size]


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CounterfoilError(f"Could not read {path}: {error.strerror or error}.") from error


def _streamed(path: Path) -> Streamed:
    return cast(Streamed, format_of(_true_name(path)))


def _true_name(path: Path) -> Path:
    """Banks name their MT940 files .txt, and their tab-separated text .xls."""
    with _reading(path), path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
    if path.suffix.lower() == ".txt" and b"\n:25:" in start and b"\n:60" in start:
        return path.with_suffix(".sta")
    if path.suffix.lower() == ".xls" and b"\t" in start and not re.match(rb"\xd0\xcf|PK|\W*<", start):
        return path.with_suffix(".tsv")
    return path


def _with_partition(piece: Piece, place: Place) -> Piece:
    path, frame, layout = piece
    new = {name: value for name, value in partition_of(path, place).items() if name not in frame}
    layout.columns |= {name: ColumnLayout(label=name) for name in new}
    return Piece(path, frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in new.items()), layout)


def _just(frame: pl.DataFrame, names: list[str]) -> pl.DataFrame:
    return frame.with_columns(pl.lit(None).alias(name) for name in names if name not in frame).select(names)
