"""JSON Lines, plain or gzipped. The fields of nested objects are columns such as `merchant.city`."""

import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.frames import from_frame, with_source_dtypes
from counterfoil.files.layout import Dialect, Layout, unique_names
from counterfoil.files.limits import MAX_COLUMNS, check_columns
from counterfoil.files.options import Reading
from counterfoil.files.text import read_utf8, write_text

MOST_DEPTH = 32
ROWS_AT_A_TIME = 100_000

_NOT_A_NUMBER = re.compile(rb'((?:[^"NI-]++|"(?:[^"\\\n]++|\\.)*+"?|-(?!I))++)|NaN|-?Infinity')  # outside any text

Keys = tuple[str, ...]


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    data = read_utf8(path, options.get("encoding"))[0][:]
    if not data or data.isspace():
        raise CounterfoilError(f"{path} is empty.")
    if b"NaN" in data or b"Infinity" in data:  # not JSON, but what Python writes
        data = _NOT_A_NUMBER.sub(lambda found: found[1] or b"null", data)
    try:
        for lines in (MAX_COLUMNS + 1, None):  # records that each bring a key of their own are slow to go through
            schema = pl.scan_ndjson(data, infer_schema_length=lines).collect_schema()
            check_columns(_width(schema.dtypes(), 1, path), path)
        records = pl.read_ndjson(data, schema=schema)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise CounterfoilError(f"{path} {_fault(data)}.") from None  # Polars' own message quotes values
    leaves = dict(leaf for values in records for leaf in _leaves((values.name,), values))
    names = unique_names([".".join(keys) for keys in leaves])
    frame, layout = from_frame(
        pl.DataFrame([values.alias(name) for name, values in zip(names, leaves.values(), strict=True)])
    )
    for name, keys in zip(names, leaves, strict=True):
        layout.columns[name].nesting = list(keys) if keys != (name,) else []
    return frame, layout


def _fault(data: bytes) -> str:
    for number, line in enumerate(data.decode(errors="replace").split("\n"), 1):
        try:
            if line.strip() and not isinstance(json.loads(line), dict):
                return f"should have one JSON object on each line, and line {number:,} is something else"
        except ValueError:
            return f"should have one JSON object on each line, and line {number:,} is not valid JSON"
        except RecursionError:
            return f"is nested more than the limit of {MOST_DEPTH} levels deep"
    return "has a field whose values are of kinds that do not go together, such as objects and numbers"


def _width(dtypes: Iterable[Any], depth: int, path: Path) -> int:
    if depth > MOST_DEPTH:
        raise CounterfoilError(f"{path} is nested more than the limit of {MOST_DEPTH} levels deep.")
    inner = (
        [f.dtype for f in kind.fields] if kind == pl.Struct else [kind.inner] if kind == pl.List else []
        for kind in dtypes
    )
    return sum(_width(below, depth + 1, path) if below else 1 for below in inner)


def _leaves(keys: Keys, values: pl.Series) -> Iterator[tuple[Keys, pl.Series]]:
    if values.dtype != pl.Struct:
        yield keys, values
        return
    for field in values.struct.unnest() if values.struct.fields else []:
        yield from _leaves((*keys, field.name), field)


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    parts = (part for frame in frames for part in with_source_dtypes(frame, layout).iter_slices(ROWS_AT_A_TIME))
    records = (_nested({_keys(values.name, layout): _plain(values) for values in part}) for part in parts)
    write_text((part.write_ndjson().encode() for part in records), path, Dialect())


def _keys(name: str, layout: Layout) -> Keys:
    return tuple(layout.columns[name].nesting if name in layout.columns else ()) or (name,)


def _plain(values: pl.Series) -> pl.Series:
    if values.dtype in (pl.Binary, pl.Object):
        raise CounterfoilError(f"Column '{values.name}' holds {values.dtype} values, which JSON cannot. Leave it out.")
    return values.cast(pl.Float64) if values.dtype.is_decimal() else values


def _nested(leaves: dict[Keys, pl.Series]) -> pl.DataFrame:
    groups: dict[str, dict[Keys, pl.Series]] = {}
    for keys, values in leaves.items():
        groups.setdefault(keys[0], {})[keys[1:]] = values
    return pl.DataFrame(
        {key: inner[()] if () in inner else _nested(inner).to_struct() for key, inner in groups.items()}
    )
