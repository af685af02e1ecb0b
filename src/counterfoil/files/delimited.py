"""Reading delimited text."""

import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files import limits, syntax
from counterfoil.files.delimited_writing import unguarded, write
from counterfoil.files.head import SAMPLE_ROWS, Head, Row, find_head, rows_of, separator_fit
from counterfoil.files.layout import ColumnLayout, DateStyle, Dialect, Label, Layout, NumberStyle, unique_names
from counterfoil.files.numbers import plain_decimals
from counterfoil.files.options import Reading
from counterfoil.files.outline import other_lines, without
from counterfoil.files.text import Data, estimated_lines, read_utf8, recut, undecodable, utf8_blocks
from counterfoil.parallel import in_order
from counterfoil.schema import words

__all__ = ["count_rows", "pieces", "read", "write"]

logger = logging.getLogger(__name__)

SEPARATORS = ";\t|,"  # on a tie, commas are the likeliest to be part of the values
LARGE_BYTES = 8 << 20  # from here on, it pays to parse plain numbers and dates while the text is being split

ISO_DATE = DateStyle(pattern="%Y-%m-%d")

_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")

Plain = dict[int, NumberStyle | DateStyle | None]  # by column: the spelling of decimals or dates; None if whole numbers


class Hints(Reading, total=False):
    """What the rest of the library may add to the user's options."""

    as_text: bool  # every column, whatever the file's size
    encoding_like: str | None  # that of a related file


@dataclass
class _Progress:
    """How far a file that is read in pieces has come."""

    lines: int = 0
    rows: int = 0
    top: pl.DataFrame | None = None  # the table's first rows
    is_last: bool = True


@dataclass
class _Body:
    """The text of the rows, from `start` on, with regular quotes."""

    data: Data
    start: int
    separator: str
    path: Path

    @classmethod
    def of(cls, data: Data, start: int, separator: str, path: Path, lines_above: int = 0) -> "_Body":
        if syntax.has_regular_quotes(data, start, separator):
            return cls(data, start, separator, path)
        return cls(syntax.with_regular_quotes(data, start, separator, path, lines_above), 0, separator, path)

    def counts(self) -> Array:
        return syntax.count_cells(self.data, self.start, self.separator)

    def cells(self, width: int, plain: Plain) -> pl.DataFrame:
        """Trimmed text or null, but for the columns in `plain`. Raises a Polars error if a row does not fit."""
        lines = syntax.count_lines(self.data, self.start)
        if lines * width > max(limits.FREE_CELLS, limits.MAX_CELLS_A_BYTE * len(self.data)):
            raise CounterfoilError(
                f"{self.path} has {width:,} columns, but most of its {lines:,} lines are far shorter."
            )
        floats = {i: style.point for i, style in plain.items() if isinstance(style, NumberStyle)}
        rows = pl.scan_csv(
            self.data if isinstance(self.data, bytes) else self.path,
            has_header=False,
            skip_lines=self.data[: self.start].count(b"\n"),
            separator=self.separator,
            schema={str(i): pl.Float64 if i in floats else pl.String for i in range(width)},
            decimal_comma="," in floats.values(),
            missing_columns="insert",
            glob=False,
        )
        whole = pl.nth([i for i, style in plain.items() if style is None])
        days = pl.nth([i for i, style in plain.items() if style is ISO_DATE])
        text = pl.nth([i for i in range(width) if i not in plain])
        # These would parse, but are not what they seem: 007, +4416 and 13-03-24.
        is_code = (whole.str.starts_with("0") & (whole.str.len_bytes() > 1)) | whole.str.starts_with("+")
        is_no_day = (days.str.len_bytes() != len("2024-03-13")) | days.str.starts_with("0")
        doubts = is_code.name.suffix(" in doubt"), is_no_day.name.suffix(" in doubt")
        parsed = whole.cast(pl.Int64), days.str.to_date(ISO_DATE.pattern, cache=False), text.str.strip_chars()
        frame = rows.with_columns(*parsed, *doubts).collect()
        if doubted := {int(flags.name.split()[0]) for flags in frame[:, width:] if flags.any()}:
            return self.cells(width, {i: style for i, style in plain.items() if i not in doubted})
        if len(frame) < lines and self.data.find(b"\r") >= 0:
            frame = frame.with_columns(text.str.replace_all("\r\n", "\n", literal=True))
        emptied = [column for column in frame[:, :width] if column.dtype == pl.String and (column == "").any()]
        return frame[:, :width].with_columns(column.replace("", None) for column in emptied)


def read(path: Path, options: Hints) -> tuple[pl.DataFrame, Layout]:
    """Every cell as trimmed text, or null. In a large file, columns of plain numbers and dates are parsed already."""
    data, dialect = read_utf8(path, options.get("encoding"), options.get("encoding_like"))
    head, sample, start = _top(data, dialect, path, options)
    plain = _plain_columns(sample[1:], head.labels) if len(data) >= LARGE_BYTES and not options.get("as_text") else {}
    frame = _table(_Body.of(data, start, dialect.separator, path), head.labels, plain, _Progress())
    return _named(frame, head, sample, plain, dialect)


def count_rows(path: Path) -> int:
    return estimated_lines(path)


def pieces(path: Path, options: Reading, names: list[str] | None) -> Iterator[tuple[pl.DataFrame, Layout]]:
    """Every column is read, since any of them may show that a line is no row."""
    blocks = utf8_blocks(path, options.get("encoding"), dialect := Dialect())
    head, sample, start = _top(data := next(blocks), dialect, path, options)
    so_far = _Progress(lines=data.count(b"\n", 0, start))

    def end_of_rows(text: bytes) -> int:
        if not (end := syntax.end_of_rows(text, dialect.separator)) and len(text) > syntax.SAMPLE_BYTES:
            raise CounterfoilError(f"Line {so_far.lines + 1:,} of {path} begins a row that does not seem to end.")
        return end

    for text, so_far.is_last in recut(chain([data[start:]], blocks), end_of_rows):
        if text and not text.isspace():
            frame = _table(_Body.of(text, 0, dialect.separator, path, so_far.lines), head.labels, {}, so_far)
            yield _named(frame, head, sample, {}, dialect)
            so_far.rows += len(frame)
            if so_far.top is None and len(frame):
                so_far.top = frame.head(SAMPLE_ROWS)
        so_far.lines += text.count(b"\n")


def _top(data: Data, dialect: Dialect, path: Path, options: Reading) -> tuple[Head, list[Row], int]:
    """The table's head, its top row and first rows of data, and where those start. The separator is noted."""
    dialect.separator, rows = _sample(data, options.get("separator"), path)
    head = find_head(rows, options.get("header"), path.name)
    top = rows[head.first]
    if "\ufffd" in "".join(head.labels) and "\ufffd".encode() not in data[top.start : top.end]:
        raise undecodable(path, dialect.encoding)
    return head, [top, *rows[head.first + head.has_header :]], top.end if head.has_header else top.start


def _sample(data: Data, asked: str | None, path: Path) -> tuple[str, list[Row]]:
    """The separator, and the first rows under it."""
    start = data[: syntax.SAMPLE_BYTES]
    if asked:
        separators = "\t" if asked in ("tab", "\\t") else asked
        if len(separators.encode()) != 1 or separators in '"\r\n':
            raise CounterfoilError("--separator is one character, or the word tab.")
    elif declared := re.match(rb'"?sep=([^"\r\n\x80-\xff])"?\r?\n', start):
        separators = declared[1].decode()
    elif re.match(rb"[^,;\t|\d]+\n(?:-?[\d.]+(?:,\d+)?\r?\n)+[-\d.,]*\s*$", start) and b"," in start:
        separators = ";"  # one column, with decimal commas
    else:
        separators = "".join(separator for separator in SEPARATORS if separator.encode() in start) or ","
    samples = {separator: syntax.sample_rows(data, separator) for separator in separators}
    best = max(samples, key=lambda separator: separator_fit(samples[separator]))
    if not samples[best]:
        is_long = len(data) > len(start)
        raise CounterfoilError(f"{path} has no whole row in its first megabyte." if is_long else f"{path} is empty.")
    return best, samples[best]


def _plain_columns(sample: list[Row], labels: list[str]) -> Plain:
    """The columns that begin with dates or numbers that Polars can parse, all with one decimal mark."""
    styles: Plain = {}
    for i, label in enumerate(labels):
        cells = [row.cells[i] for row in sample if i < len(row.cells) and row.cells[i]]
        if cells and all(map(_WHOLE.fullmatch, cells)):
            styles[i] = None
        elif cells and all(map(_ISO_DATE.fullmatch, cells)) and not words.names_code(label):
            styles[i] = ISO_DATE
        elif (style := plain_decimals(cells)) and not (words.names_code(label) or words.says(label, words.DAY)):
            styles[i] = style
    point = next((style.point for style in styles.values() if isinstance(style, NumberStyle)), ".")
    return {i: style for i, style in styles.items() if getattr(style, "point", point) == point}


def _table(body: _Body, labels: list[str], plain: Plain, so_far: _Progress) -> pl.DataFrame:
    width = len(labels)
    try:
        frame = body.cells(width, plain)
    except pl.exceptions.PolarsError:
        limits.check_columns(widest := int(body.counts().max(initial=width)), f"A row of {body.path}")
        try:
            frame = body.cells(widest, {})
        except pl.exceptions.PolarsError as error:
            raise undecodable(body.path, "utf-8") from error
    others = other_lines(frame[:, :width], labels, so_far.top, so_far.is_last)
    if frame.width > width:
        _refuse_long_rows(without(frame, others), width, body.path, so_far.rows)
    frame = without(frame[:, :width], others)
    last = max(i for i in range(width) if labels[i] or frame[:, i].count() or not i)
    blanks = frame[:, last].null_count()
    # Counting every row's cells is slow. In a large file, it will do if the blanks in the last column are all written.
    is_large = len(body.data) >= LARGE_BYTES and last == width - 1
    if blanks and not (is_large and blanks == syntax.count_blank_ends(body.data, body.start, body.separator)):
        counts = body.counts()
        is_open_ended = body.data[-1:] != b"\n" and len(counts) - 1 not in others
        _check_short_rows(frame, np.delete(counts, others) <= last, is_open_ended, body.path, so_far.rows)
    return frame


def _refuse_long_rows(frame: pl.DataFrame, width: int, path: Path, above: int) -> None:
    long = frame[:, width:].select(pl.any_horizontal(pl.all().is_not_null())).to_series().arg_true()
    if len(long):
        raise CounterfoilError(
            f"{len(long):,} rows of {path} have more cells than there are columns (the first is data row "
            f"{above + long[0] + 1:,}). Put quotes around cells that contain the separator, or name it with "
            "--separator."
        )


def _check_short_rows(frame: pl.DataFrame, is_short: Array, is_open_ended: bool, path: Path, above: int) -> None:
    """Many programs leave off the blank cells that end a row. A cell lost elsewhere shifts those after it."""
    short, whole = np.flatnonzero(is_short), np.flatnonzero(~is_short)[:SAMPLE_ROWS]
    if not len(short):
        return
    if is_open_ended and len(whole) > 1 and short.tolist() == [len(frame) - 1]:
        raise CounterfoilError(f"{path} ends in the middle of a row, so it may not have been copied whole.")
    usual = rows_of(frame[whole])
    of_words = [all(row.cells[i] and not row.values[i] for row in usual) for i in range(frame.width)]
    for place, row in zip(above + short, rows_of(frame[short[:SAMPLE_ROWS]]), strict=False):
        if len(whole) > len(short) and any(map(all, zip(of_words, row.values, strict=True))):
            raise CounterfoilError(
                f"Data row {place + 1:,} of {path} has too few cells, and a number or date where words belong. "
                "Put back the missing cell or separator."
            )
    logger.warning(
        f"{len(short):,} row(s) of {path.name} have fewer cells than there are columns (the first is data row "
        f"{above + short[0] + 1:,}). Their last cells are read as blank."
    )


def _named(
    frame: pl.DataFrame, head: Head, sample: list[Row], plain: Plain, dialect: Dialect
) -> tuple[pl.DataFrame, Layout]:
    """The columns under their names, and how each was written. `sample` is the top row and the rows of data."""
    labels = unguarded(pl.Series(head.labels)).to_list()
    (top, *rows), columns, kept = sample, {}, []
    for i, (name, label) in enumerate(zip(unique_names(list[Label](labels)), labels, strict=True)):
        if label or frame[:, i].count() or (i < len(labels) - 1 and not head.has_header):
            quotes = [(bool(row.cells[i]), row.quoted[i]) for row in rows if len(row.cells) >= len(top.cells) > i]
            blanks = {quoted for filled, quoted in quotes if not filled}
            style = None if frame[:, i].dtype == pl.String else plain[i] or NumberStyle()
            columns[name] = ColumnLayout(
                label=label,
                number=style if isinstance(style, NumberStyle) else None,
                date=style if isinstance(style, DateStyle) else None,
                quoted=({quoted for filled, quoted in quotes if filled} or blanks) == {True},
                quoted_blanks=blanks == {True},
            )
            kept.append(frame[:, i].alias(name))
    dialect.header = head.has_header
    dialect.quoted_header = all(quoted for cell, quoted in zip(top.cells, top.quoted, strict=True) if cell)
    if not labels[-1] and not frame[:, -1].count():  # a separator at the end of each line makes no column
        dialect.separator_ends_rows = sum(len(row.cells) == len(labels) for row in rows) > len(rows) / 2
        dialect.separator_ends_header = len(top.cells) == len(labels)
    decimal = "." if dialect.separator == "," else None
    return pl.DataFrame(list(in_order(unguarded, kept))), Layout(columns=columns, dialect=dialect, decimal=decimal)
