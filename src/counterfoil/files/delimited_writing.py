"""Writing delimited text in a source's layout, with no cell that a spreadsheet would run."""

import io
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import polars as pl

from counterfoil.files.cells import spell
from counterfoil.files.clock import split_clocks
from counterfoil.files.dates import as_iso
from counterfoil.files.frames import not_flat
from counterfoil.files.layout import ColumnLayout, Dialect, Layout, NumberStyle
from counterfoil.files.numbers import spells_only_numbers
from counterfoil.files.text import write_text
from counterfoil.parallel import in_order
from counterfoil.schema.given import refuse

CELLS_AT_A_TIME, FEWEST_ROWS = 1_000_000, 20_000  # with fewer, starting on each column is most of the work

# A spreadsheet runs a cell that starts like this, unless it is only signs or a number. Apostrophes are counted in,
# so that the one put in front can always be taken off again.
_FORMULA = r"^['\s]*[=+@\-\uff1d\uff0b\uff20\uff0d]"
_HARMLESS = r"^['\s]*(?:[=+@/-]+|[-+][\d., ]+)$"


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    """Text in the layout's encoding, dialect and spellings."""
    dialect = (layout.dialect or Dialect()).model_copy()
    if ".tsv" in path.name.lower():
        dialect.separator = "\t"
    write_text(_lines(frames, layout, dialect), path, dialect)


def unguarded(text: pl.Series) -> pl.Series:
    """Text without the apostrophes that kept it from being a formula."""
    if text.dtype != pl.String or not text.str.starts_with("'").any():
        return text
    return text.str.strip_prefix("'").zip_with(_is_formula(text), text)


def _is_formula(text: pl.Series) -> pl.Series:
    return (text.str.contains(_FORMULA) & ~text.str.contains(_HARMLESS)).fill_null(False)


def _guarded(text: pl.Series) -> pl.Series:
    if not text.str.contains(_FORMULA).any():
        return text
    return ("'" + text).zip_with(_is_formula(text), text).alias(text.name)


def _lines(frames: Iterable[pl.DataFrame], layout: Layout, dialect: Dialect) -> Iterator[bytes]:
    for batch, joined in enumerate(frames):
        refuse(not_flat(frame := split_clocks(joined, layout)))
        columns = [layout.columns.get(values.name) or _new_column(values, layout) for values in frame]
        if batch == 0 and dialect.header:
            yield _header(columns, dialect).encode()
        parts = frame.iter_slices(max(CELLS_AT_A_TIME // max(frame.width, 1), FEWEST_ROWS))
        yield from in_order(partial(_rows, columns=columns, dialect=dialect), parts)


def _rows(frame: pl.DataFrame, columns: list[ColumnLayout], dialect: Dialect) -> bytes:
    cells = [_written(values, column, dialect) for values, column in zip(frame, columns, strict=True)]
    lines = io.BytesIO()  # Python does the writing, so that a full disk is an OSError
    pl.DataFrame(cells).write_csv(
        lines,
        include_header=False,
        separator=dialect.separator,
        line_terminator=dialect.separator * dialect.separator_ends_rows + dialect.line_end,
        quote_style="never",
    )
    return lines.getvalue()


def _new_column(values: pl.Series, layout: Layout) -> ColumnLayout:
    """One that the source lacks, such as a score, still follows its decimal mark."""
    has_commas = layout.decimal == "," and values.dtype.is_float()
    return ColumnLayout(label=values.name, number=NumberStyle(point=",") if has_commas else None)


def _header(columns: list[ColumnLayout], dialect: Dialect) -> str:
    labels = _guarded(pl.Series([str(column.label) for column in columns], dtype=pl.String))
    line = dialect.separator.join(_quoted(labels, dialect, always=dialect.quoted_header))
    return line + dialect.separator * dialect.separator_ends_header + dialect.line_end


def _written(values: pl.Series, column: ColumnLayout, dialect: Dialect) -> pl.Series:
    is_number = values.dtype.is_numeric() and (column.number is None or spells_only_numbers(column.number))
    if column.dtype and column.dtype.name in ("Time", "Float32") and not column.number and values.dtype.is_numeric():
        values = values.cast(column.dtype.build())
    values = spell(values, column)
    if values.dtype in (pl.Datetime, pl.Duration, pl.Time):
        values = as_iso(values)
    is_text = values.dtype in (pl.String, pl.Categorical, pl.Enum)
    if not (is_text or column.quoted or column.quoted_blanks or column.blank or dialect.separator in ".-:"):
        return values
    text = values.cast(pl.String)
    if is_number and dialect.no_break_spaces:
        text = text.str.replace_all(" ", "\xa0", literal=True)
    text = text if is_number else _guarded(text)
    if column.blank:
        text = text.fill_null(_guarded(pl.Series([column.blank]))[0])
    text = _quoted(text, dialect, always=column.quoted)
    return text.fill_null('""') if column.quoted_blanks else text


def _quoted(text: pl.Series, dialect: Dialect, *, always: bool) -> pl.Series:
    # Other separators are quoted too: a spreadsheet that split at one could find a formula behind it.
    needed = text.str.contains(rf'["\r\n\x{ord(dialect.separator):02x}]|[,;\t]\s*[=+@-]')
    if not always and not needed.any():
        return text
    quoted = ('"' + text.str.replace_all('"', '""', literal=True) + '"').alias(text.name)
    return quoted if always else quoted.zip_with(needed.fill_null(False), text)
