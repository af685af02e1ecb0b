"""The way in for all data: a place or a frame becomes typed rows, a schema and a layout."""

import logging
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files.cells import read_cells
from counterfoil.files.frames import from_frame, restore, simplify
from counterfoil.files.layout import Layout, NumberStyle
from counterfoil.files.limits import check_columns
from counterfoil.files.numbers import marks_direction
from counterfoil.files.options import Options, Reading, conventions
from counterfoil.files.place import Place
from counterfoil.files.read import read
from counterfoil.files.statements.roles import with_statement_roles, without_unused
from counterfoil.schema.given import Given, gather, listed, match_name, refuse, suggestion
from counterfoil.schema.infer import conform_all, describe_roles, in_one_case, infer_schema
from counterfoil.schema.model import Roles, Schema
from counterfoil.schema.words import possible_clocks

__all__ = ["Layout", "Options", "Source", "inferred", "load", "load_like", "parsed", "restore"]

logger = logging.getLogger(__name__)


@dataclass
class Source:
    """Typed rows in input order, without ignored columns. Blanks are null."""

    frame: pl.DataFrame
    schema: Schema
    layout: Layout
    place: Place | None = None

    @property
    def path(self) -> Path | None:
        """The file, if the rows are all of one."""
        place = self.place
        return None if place is None or place.is_database or place.has_parts or place.settings else place.path


def load(data: Any, **options: Unpack[Options]) -> Source:
    """Read a place, or a pandas or Polars frame; infer the types and roles that `options` do not give."""
    asked = conventions(options)
    place = Place.named_by(data, options)
    frame, layout = _open(place or data, options)
    frame = without_unused(frame) if layout.statement else frame
    given = gather(with_statement_roles(options, frame) if layout.statement else options, frame.columns)
    frame = parsed(frame, layout, given, asked)
    source = inferred(frame, layout, given, place)
    origin = f" of {place.name}" if place else ""
    logger.info(f"Read {len(frame):,} rows{origin} as a {source.schema.shape}. Roles: {describe_roles(source.schema)}.")
    return source


def parsed(
    raw: pl.DataFrame, layout: Layout, given: Given, asked: dict[str, str | None], places: Array | None = None
) -> pl.DataFrame:
    """The first half of `load`: the columns that are not ignored, as the numbers and dates that they spell."""
    kept = [name for name in raw.columns if name not in given.roles.ignore]
    layout.columns = {name: layout.columns[name] for name in kept}
    return read_cells(simplify(raw, layout, kept), layout, given, asked, places)


def inferred(frame: pl.DataFrame, layout: Layout, given: Given, place: Place | None) -> Source:
    """The second half: types and roles."""
    styles = {name: column.number for name, column in layout.columns.items() if column.number}
    priced = [name for name, style in styles.items() if style.currencies]
    frame, schema = infer_schema(frame, given, priced, [name for name in styles if marks_direction(styles[name])])
    for column in schema.columns:
        held = layout.columns[column.name]
        if column.type == "money" and held.number is None:
            held.number = NumberStyle(min_decimals=max(2, column.decimals) if column.decimals else 0)
    return Source(frame, schema, layout, place)


def load_like(
    data: Any,
    like: Source | Schema,
    *,
    optional: Collection[str] = (),
    keep_extra: bool = False,
    **options: Unpack[Reading],
) -> Source:
    """Read a second file or frame with the types and roles of a first.

    Columns in `optional` may be absent. Columns that the first lacks are left out, or with `keep_extra` kept untyped.
    """
    schema = like.schema if isinstance(like, Source) else like
    asked = conventions(options)
    place = Place.named_by(data, options)
    dialect = like.layout.dialect if isinstance(like, Source) else None
    hints: Any = {**options, "encoding_like": dialect and dialect.encoding}
    raw, layout = _open(place or data, hints)
    raw = without_unused(raw, schema.names) if layout.statement else raw
    raw = _with_names(raw, layout, schema, optional, str(place or "The data"))
    columns = [column for column in schema.columns if column.name in raw]
    if isinstance(like, Source):
        layout.date_order = like.layout.date_order
        layout.decimal = layout.decimal or like.layout.decimal
    given = Given(Roles(), set(), columns={column.name: column for column in columns})
    # A time of day that the first data has no column for may have been joined to its date.
    unknown = [name for name in raw.columns if name not in (*schema.names, *schema.roles.ignore)]
    clocks = possible_clocks(unknown) if any(column.type == "timestamp" for column in columns) else []
    frame = read_cells(simplify(raw, layout, [*given.columns, *clocks]), layout, given, asked)
    raw = raw.drop(name for name in clocks if name not in frame)
    frame = conform_all(pl.DataFrame([frame[name] for name in given.columns]), columns)
    if schema.roles.label in given.columns:
        frame = frame.with_columns(in_one_case(frame[schema.roles.label]))
    if isinstance(like, Source):
        frame = pl.DataFrame([_held_like(values, like) for values in frame])
    if keep_extra:
        return Source(raw.with_columns(frame), schema, layout, place)
    if extra := [name for name in raw.columns if name not in given.columns and name not in schema.roles.ignore]:
        logger.info(f"Left out {listed(extra)}, which the first data does not have.")
    return Source(pl.DataFrame([frame[name] for name in given.columns]), schema, layout, place)


def _open(data: Any, options: Reading) -> tuple[pl.DataFrame, Layout]:
    (frame, layout), what = (read(data, options), data) if isinstance(data, Place) else (from_frame(data), "The data")
    if frame.is_empty():
        raise CounterfoilError(f"{what} has no rows.")
    check_columns(frame.width, what)
    return frame, layout


def _with_names(
    raw: pl.DataFrame, layout: Layout, schema: Schema, optional: Collection[str], what: str
) -> pl.DataFrame:
    """Spell the columns as the schema does, and name those that are missing."""
    others = [name for name in raw.columns if name not in schema.names]
    found = {name: match_name(name, others) for name in schema.names if name not in raw}
    if missing := [name for name, match in found.items() if match is None and name not in optional]:
        hint = f" {suggestion(missing[0], others, 'others')}" if others else ""
        refuse([f"{what} lacks the column{'s' * (len(missing) > 1)} {listed(missing)}.{hint}"])
    renamed = {match: name for name, match in found.items() if match}
    layout.columns = {renamed.get(name, name): column for name, column in layout.columns.items()}
    return raw.rename(renamed)


def _held_like(values: pl.Series, like: Source) -> pl.Series:
    """The precision and time zone of the first data, so that a copied value is still equal to its original."""
    first, held = like.frame[values.name], like.layout.columns[values.name].dtype
    if held and held.name == "Float32" and values.dtype == pl.Float64 and like.schema[values.name].decimals is None:
        return values.cast(pl.Float32).cast(pl.Float64)
    if not (isinstance(values.dtype, pl.Datetime) and isinstance(first.dtype, pl.Datetime)):
        return values
    if values.dtype.time_zone and first.dtype.time_zone:
        return values.dt.convert_time_zone(first.dtype.time_zone)
    return values.dt.replace_time_zone(first.dtype.time_zone, ambiguous="earliest", non_existent="null")
