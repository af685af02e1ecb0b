"""Delimited text, plain or gzipped."""

import csv
import gzip
import io
import logging
import unicodedata
import zlib
from collections.abc import Iterable
from pathlib import Path

import chardet
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files import outline
from counterfoil.files.cells import spell
from counterfoil.files.layout import ColumnLayout, Dialect, Label, Layout, unique_names
from counterfoil.files.options import Reading

logger = logging.getLogger(__name__)

MAX_BYTES = 4 << 30
GZIP_LEVEL = 4
ROWS_AT_A_TIME = 250_000

_INVISIBLE = {"\r\n": "\n", "\r": "\n", "\0": "", "\ufeff": "", "\xa0": " "}

# A spreadsheet runs a cell that starts like this, unless it is only signs or a number. Apostrophes are counted in,
# so that the one put in front can always be taken off again.
_FORMULA = r"^['\s]*[=+@-]"
_HARMLESS = r"^['\s]*(?:[=+@-]+|[-+][\d., ]+)$"


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    """Every cell as trimmed text, or null."""
    text, dialect = _read_text(path, options.get("encoding"))
    dialect.separator = _separator(options.get("separator")) or outline.find_separator(text)
    rows = outline.sample_rows(text, dialect.separator)
    if not rows:
        raise CounterfoilError(f"{path} is empty.")
    first, dialect.header = outline.find_first_row(rows)
    if (header := options.get("header")) is not None:
        dialect.header = header
    elif not dialect.header:
        logger.warning(f"{path.name} has no header, so its columns are column_1, column_2... If it has, pass --header.")
    if first:
        logger.info(f"Left out {first} line(s) of title above the table.")
    top, body = rows[first], rows[first + dialect.header :]
    width = max(len(top.cells), outline.usual_width(body))
    labels = [*(top.cells if dialect.header else []), *[""] * width][:width]
    frame = _cells(text[top.end if dialect.header else top.start :], dialect.separator, width, path)
    last_row = frame.row(-1) if len(frame) else ()
    frame = outline.without_other_lines(frame, labels)
    _refuse_long_rows(frame[:, width], path)
    if len(frame) and frame.row(-1) == last_row and outline.is_cut_off(text, dialect.separator, body):
        raise CounterfoilError(f"{path} ends in the middle of a row, so it may not have been copied whole.")
    dialect.quoted_header = text[top.start : top.end].count('"') >= 2 * top.filled
    names = unique_names(list[Label](_unguarded(pl.Series(labels))))
    frame = pl.DataFrame([_unguarded(frame[:, i]).alias(name) for i, name in enumerate(names)])
    columns = {
        name: ColumnLayout(label=name if label.startswith("'") else label, quoted=_is_quoted(text, body, i))
        for i, (name, label) in enumerate(zip(names, labels, strict=True))
        if label or frame[name].null_count() < len(frame)  # a separator at the end of each line makes no column
    }
    layout = Layout(columns=columns, dialect=dialect, decimal="." if dialect.separator == "," else None)
    return frame.select(frame[name] for name in columns), layout


def _read_text(path: Path, asked: str | None) -> tuple[str, Dialect]:
    try:
        with gzip.open(path) if _is_gzip(path) else path.open("rb") as file:
            data = b"".join(_chunks(file, path))
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise CounterfoilError(f"{path} is damaged, or is not gzipped.") from error
    encoding = asked or chardet.detect(data, max_bytes=len(data) + 1)["encoding"]
    if encoding is None:
        raise CounterfoilError(f"{path} is not text.")
    try:
        text = data.decode(encoding)
    except (UnicodeError, LookupError) as error:
        raise CounterfoilError(f"{path} cannot be read as {encoding}. Name its encoding with --encoding.") from error
    if not asked and not encoding.lower().startswith(("ascii", "utf")):
        logger.info(f"Reading {path.name} as {encoding}. If its letters come out wrong, pass --encoding.")
    # Excel needs the mark to open UTF-8, and a file in another encoding was probably made for Excel.
    marked = encoding.lower() not in ("ascii", "utf-8", "utf8")
    dialect = Dialect(line_end="\r\n" if "\r\n" in text[: outline.SAMPLE_CHARACTERS] else "\n", byte_order_mark=marked)
    text = unicodedata.normalize("NFC", text)
    for invisible, plain in _INVISIBLE.items():
        text = text.replace(invisible, plain)
    return text, dialect


def _chunks(file: io.BufferedIOBase, path: Path) -> Iterable[bytes]:
    while chunk := file.read(1 << 24):
        if file.tell() > MAX_BYTES:
            raise CounterfoilError(f"{path} holds more than {MAX_BYTES >> 30} GB of text. Save it as Parquet.")
        yield chunk


def _is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _separator(asked: str | None) -> str | None:
    separator = "\t" if asked in ("tab", "\\t") else asked
    if separator and (len(separator.encode()) != 1 or separator in '"\r\n'):
        raise CounterfoilError("--separator is one character, or the word tab.")
    return separator


def _cells(text: str, separator: str, width: int, path: Path) -> pl.DataFrame:
    """The cells, with one more column than the table has, to show rows that are too long."""
    schema = {str(i): pl.String for i in range(width + 1)}
    try:
        data = (separator * width + "\n" + text).encode()
        frame = pl.read_csv(data, has_header=False, separator=separator, schema=schema, truncate_ragged_lines=True)
        is_regular = not frame.select(pl.any_horizontal(pl.all().str.contains(r'^ +"').any())).item()
    except pl.exceptions.PolarsError:
        is_regular = False
    if not is_regular:
        frame = _irregular_cells(text, separator, width, path)
    return frame.select(pl.all().str.strip_chars().replace("", None))


def _irregular_cells(text: str, separator: str, width: int, path: Path) -> pl.DataFrame:
    """The slow way, for quotes that Polars refuses: one inside a bare cell, or with spaces around it."""
    lines = (line.rstrip(" \n") + "\n" for line in io.StringIO(text))
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = [[*row, *[""] * (width + 1)][: width + 1] for row in reader]
    except csv.Error as error:
        raise CounterfoilError(f"{path} has a quote that is not closed, by data line {reader.line_num:,}.") from error
    return pl.DataFrame(rows, schema={str(i): pl.String for i in range(width + 1)}, orient="row")


def _refuse_long_rows(surplus: pl.Series, path: Path) -> None:
    if len(long := surplus.is_not_null().arg_true()):
        raise CounterfoilError(
            f"{len(long):,} rows of {path} have more cells than there are columns (the first is data row "
            f"{long[0] + 1:,}). Put quotes around cells that contain the separator, or name it with --separator."
        )


def _is_quoted(text: str, rows: list[outline.Row], column: int) -> bool:
    cells = [(row.cells[column], row) for row in rows if column < len(row.cells) and row.cells[column]]
    return bool(cells) and all(f'"{cell}"' in text[row.start : row.end] for cell, row in cells if '"' not in cell)


def _is_formula(text: pl.Series) -> pl.Series:
    return (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)


def _guarded(text: pl.Series) -> pl.Series:
    return (
        ("'" + text).zip_with(_is_formula(text), text).alias(text.name) if text.str.contains(_FORMULA).any() else text
    )


def _unguarded(text: pl.Series) -> pl.Series:
    return text.str.strip_prefix("'").zip_with(_is_formula(text), text) if text.str.starts_with("'").any() else text


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    """UTF-8 text in the layout's dialect and spellings."""
    dialect = (layout.dialect or Dialect()).model_copy()
    if ".tsv" in path.name.lower():
        dialect.separator = "\t"
    with gzip.GzipFile(path, "wb", GZIP_LEVEL, mtime=0) if _is_gzip(path) else path.open("wb") as file:
        for batch, frame in enumerate(frames):
            columns = [layout.columns.get(name) or ColumnLayout(label=name) for name in frame.columns]
            if batch == 0:
                file.write(_header(columns, dialect).encode("utf-8-sig" if dialect.byte_order_mark else "utf-8"))
            for part in frame.iter_slices(ROWS_AT_A_TIME):
                cells = [_written(values, column, dialect) for values, column in zip(part, columns, strict=True)]
                lines = io.BytesIO()  # Python does the writing, so that a full disk is an OSError
                pl.DataFrame(cells).write_csv(
                    lines,
                    include_header=False,
                    separator=dialect.separator,
                    line_terminator=dialect.line_end,
                    quote_style="never",
                )
                file.write(lines.getbuffer())


def _header(columns: list[ColumnLayout], dialect: Dialect) -> str:
    labels = _guarded(pl.Series([str(column.label) for column in columns], dtype=pl.String))
    line = dialect.separator.join(_quoted(labels, dialect, always=dialect.quoted_header)) + dialect.line_end
    return line if dialect.header else ""


def _written(values: pl.Series, column: ColumnLayout, dialect: Dialect) -> pl.Series:
    if values.dtype in (pl.String, pl.Categorical, pl.Enum):
        values = _guarded(values.cast(pl.String))
    elif column.dtype and column.dtype.name in ("Time", "Float32") and not column.number:
        values = values.cast(column.dtype.build())
    values = spell(values, column)
    if isinstance(values.dtype, pl.Datetime):
        values = values.dt.to_string("%Y-%m-%d %H:%M:%S%.f" + ("%:z" if values.dtype.time_zone else ""))
    elif values.dtype == pl.Duration:
        values = values.dt.to_string("iso")
    if values.dtype != pl.String and not column.quoted and column.blank is None:
        return values
    text = values.cast(pl.String)
    return _quoted(text.fill_null(column.blank) if column.blank else text, dialect, always=column.quoted)


def _quoted(text: pl.Series, dialect: Dialect, *, always: bool) -> pl.Series:
    # Other separators are quoted too: a spreadsheet that split at one could find a formula behind it.
    needed = text.str.contains(rf'["\r\n\x{ord(dialect.separator):02x}]|[,;\t]\s*[=+@-]')
    if not always and not needed.any():
        return text
    quoted = ('"' + text.str.replace_all('"', '""', literal=True) + '"').alias(text.name)
    return quoted if always else quoted.zip_with(needed.fill_null(False), text)
