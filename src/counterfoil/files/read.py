"""The columns of a place, as it holds them."""

import re
from pathlib import Path
from typing import Any

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.formats import format_name, format_of
from counterfoil.files.layout import ColumnLayout, Dtype, Layout
from counterfoil.files.options import Reading
from counterfoil.files.parts import partition_of, parts_of
from counterfoil.files.place import Place
from counterfoil.progress import track
from counterfoil.schema.given import listed

SNIFFED_BYTES = 4096


def read(place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    if place.is_database:
        from counterfoil.files.sql import reading

        return reading.read(place)
    return _read_parts(place, options) if place.has_parts else _read_file(Path(place), place, options)


def _read_file(path: Path, place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    if not path.is_file():
        raise CounterfoilError(f"There is no file {path}.")
    if path.stat().st_size == 0:
        raise CounterfoilError(f"{path} is empty.")
    place.allow(*["sheet"] * (format_name(path) == "excel"))
    own: Any = {**options, "sheet": place.settings.get("sheet")}
    try:
        return format_of(_true_name(path)).read(path, own)
    except OSError as error:
        raise CounterfoilError(f"Could not read {path}: {error.strerror or error}.") from error


def _true_name(path: Path) -> Path:
    """Banks name their MT940 files .txt, and their tab-separated text .xls."""
    with path.open("rb") as file:
        start = file.read(SNIFFED_BYTES)
    if path.suffix.lower() == ".txt" and b"\n:25:" in start and b"\n:60" in start:
        return path.with_suffix(".sta")
    if path.suffix.lower() == ".xls" and b"\t" in start and not re.match(rb"\xd0\xcf|PK|\W*<", start):
        return path.with_suffix(".tsv")
    return path


def _read_parts(place: Place, options: Reading) -> tuple[pl.DataFrame, Layout]:
    """Parts are joined before their cells are typed, so that one part's dates can settle another's."""
    paths, parts = parts_of(place), {}
    as_text: Any = {**options, "as_text": len(paths) > 1}
    with track(f"Reading {len(paths):,} part(s) of {place.name}", len(paths)) as advance:
        for path in paths:
            if path.stat().st_size and len((part := _read_file(path, place, as_text))[0]):
                parts[path] = _with_partition(*part, partition_of(path, place))
            advance(1)
    if not parts:
        raise CounterfoilError(f"{place} has no rows.")
    (first, (frame, layout)), *others = parts.items()
    for path, (other, other_layout) in others:
        # A JSON record may leave out its blank fields.
        if (differing := sorted({*frame.columns} ^ {*other.columns})) and format_name(path) != "json_lines":
            raise CounterfoilError(f"{first} and {path} are not parts of one table: only one has {listed(differing)}.")
        layout.columns = layout.columns | other_layout.columns | layout.columns
        layout.decimal = layout.decimal if layout.decimal == other_layout.decimal else None
    return _joined([frame for frame, _ in parts.values()], layout, place), layout


def _with_partition(frame: pl.DataFrame, layout: Layout, values: dict[str, str | None]) -> tuple[pl.DataFrame, Layout]:
    new = {name: value for name, value in values.items() if name not in frame}
    layout.columns |= {name: ColumnLayout(label=name) for name in new}
    return frame.with_columns(pl.lit(value, pl.String).alias(name) for name, value in new.items()), layout


def _joined(frames: list[pl.DataFrame], layout: Layout, place: Place) -> pl.DataFrame:
    try:
        # A column that is blank throughout a part has no dtype to speak of.
        frames = [frame.drop(c.name for c in frame if not c.count() and i) for i, frame in enumerate(frames)]
        joined = pl.concat(frames, how="diagonal_relaxed")
    except pl.exceptions.PolarsError as error:
        raise CounterfoilError(f"The parts of {place} hold a column in types that cannot be joined.") from error
    for values in joined:
        if (column := layout.columns[values.name]).dtype and values.dtype != frames[0].schema.get(values.name):
            column.dtype, column.pandas_dtype = Dtype.of(values.dtype), None
    return joined
