"""Opening data so that no row has a say in how another is read, or in the layout.

The ordinary readers work out the encoding, the separator, the header, totals and quoting from the rows. Here all of
that comes from the first line and from the user.
"""

import csv
import gzip
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import narwhals as nw
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.delimited import SEPARATORS
from counterfoil.files.formats import format_name
from counterfoil.files.frames import from_frame, simplify
from counterfoil.files.head import Row
from counterfoil.files.layout import ColumnLayout, Dialect, Label, Layout, unique_names
from counterfoil.files.options import Options, conventions
from counterfoil.files.place import Place
from counterfoil.files.read import read
from counterfoil.files.text import read_utf8, undecodable
from counterfoil.schema.given import Given, gather

MOST_COLUMNS = 500
TYPED_FORMATS = ("parquet", "arrow")


@dataclass
class Opened:
    """`frame` is private. `layout` and `given` hold only what the header, declared types and the user say."""

    frame: pl.DataFrame
    layout: Layout
    given: Given
    asked: dict[str, str | None]  # the decimal mark and the order of dates


def open_data(data: Any, options: Options) -> Opened:
    asked = conventions(options)
    frame, layout = _read_place(place, options) if (place := Place.named_by(data)) else _read_frame(data)
    given = gather(options, frame.columns)
    kept = [name for name in frame.columns if name not in given.roles.ignore]
    if len(kept) > MOST_COLUMNS:
        raise CounterfoilError(f"--epsilon takes at most {MOST_COLUMNS} columns, not {len(kept):,}. See --ignore.")
    layout.columns = {name: layout.columns[name] for name in kept}
    simplify(frame.clear(), layout, kept)  # for its refusals of dtypes and names
    return Opened(pl.DataFrame([_plain(frame[name]) for name in kept]), layout, given, asked)


def _read_place(place: Place, options: Options) -> tuple[pl.DataFrame, Layout]:
    path = None if place.is_database or place.has_parts else place.path
    if path and (format_name(path) in TYPED_FORMATS or not path.is_file()):
        return read(place, options)
    if path and format_name(path) == "delimited":
        return _read_delimited(path, options)
    raise CounterfoilError(
        f"--epsilon reads one CSV, Parquet or Arrow file, since other readers let the rows decide how {place.name} "
        "is read. Save it as one with `counterfoil convert`."
    )


def _read_frame(data: Any) -> tuple[pl.DataFrame, Layout]:
    if nw.dependencies.is_pandas_dataframe(data):
        # The dtype "object" declares nothing, and Arrow would work a type out from the values.
        data = data.copy(deep=False)
        for place in [place for place, dtype in enumerate(data.dtypes) if dtype == "object"]:
            data.isetitem(place, data.iloc[:, place].map(str, na_action="ignore").astype(object))
    frame, layout = from_frame(data)
    for name, column in layout.columns.items():
        if column.pandas_dtype == "object" and column.dtype:
            column.dtype.name, frame = "String", frame.cast({name: pl.String})
    return frame, layout


def _read_delimited(path: Path, options: Options) -> tuple[pl.DataFrame, Layout]:
    first, body, dialect = _read_text(path, options.get("encoding") or "utf-8")
    separator = options.get("separator") or max(SEPARATORS[::-1], key=first.count)
    dialect.separator = separator = "\t" if separator in ("tab", "\\t") else separator
    if len(separator.encode()) != 1:
        raise CounterfoilError("--separator is one character, or the word tab.")
    cells = [cell.strip() for cell in next(csv.reader([first], delimiter=separator, skipinitialspace=True))]
    if not cells:
        raise CounterfoilError(f"{path} is empty.")
    if options.get("header") is None and any(Row(cells).values):
        raise CounterfoilError(
            f"The first line of {path} has numbers or dates, and --epsilon takes a header as public. "
            "Pass --header if it is one, or else --no-header."
        )
    dialect.header = options.get("header") is not False
    dialect.quoted_header = dialect.header and first.startswith('"')
    dialect.line_end = dialect.line_end if dialect.header else "\n"
    labels = list[Label](cells if dialect.header else [""] * len(cells))
    names = unique_names(labels)
    # A line of blanks leads, since Polars would take the number of cells from the first row.
    body = (separator * (len(names) - 1) + "\n" + f"{first}\n" * (not dialect.header)).encode() + body
    rows = pl.scan_csv(body, has_header=False, separator=separator, schema=dict.fromkeys(names, pl.String))
    rows = rows.select(pl.all().str.strip_chars().replace("", None)).filter(pl.any_horizontal(pl.all().is_not_null()))
    try:
        frame = rows.collect(engine="streaming")
    except pl.exceptions.PolarsError:
        raise CounterfoilError(
            f"Some rows of {path} have stray quotes, or more cells than its first line. --epsilon needs a header and "
            "then only rows. `counterfoil convert` writes such a file."
        ) from None
    columns = {name: ColumnLayout(label=label) for name, label in zip(names, labels, strict=True)}
    return frame, Layout(columns=columns, dialect=dialect)


def _read_text(path: Path, encoding: str) -> tuple[str, bytes, Dialect]:
    """The first line, the others as UTF-8 with plain line ends, and what the first shows of how the file was saved."""
    try:
        data, saved = read_utf8(path, encoding)
        data = unicodedata.normalize("NFC", str(data, "utf-8")).encode()
        # `read_utf8` lets one row's stray line end change those of all lines.
        with (gzip.open if path.suffix.lower() == ".gz" else open)(
            path, "rt", encoding=saved.encoding, newline=""
        ) as file:
            line_end = "\r\n" if file.readline().endswith("\r\n") else "\n"
    except UnicodeError:
        raise undecodable(path, encoding) from None
    except OSError as error:
        raise CounterfoilError(f"Could not read {path}: {error.strerror or error}.") from error
    dialect = Dialect(encoding=saved.encoding, byte_order_mark=saved.byte_order_mark, line_end=line_end)
    first, _, body = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n").lstrip(b"\n").partition(b"\n")
    return first.decode(), body, dialect


def _plain(values: pl.Series) -> pl.Series:
    """A dtype that follows from the declared one alone, with every kind of blank as null."""
    dtype = values.dtype
    if dtype.is_integer() or dtype in (pl.Duration, pl.Time):
        return values.cast(pl.Int64, strict=False) if dtype not in (pl.UInt64, pl.Int128) else values.cast(pl.String)
    if dtype.is_numeric():
        # By way of text, so that a Float32 of 0.1 has one decimal.
        numbers = (values if dtype == pl.Float64 else values.cast(pl.String)).cast(pl.Float64)
        return numbers.set(~numbers.is_finite().fill_null(True), None)
    if dtype == pl.Datetime:
        return values.dt.replace_time_zone(None)
    return values if dtype in (pl.Date, pl.Boolean) else values.cast(pl.String).replace("", None)
