"""Workbooks: .xlsx is read and written, and .xlsm, .xls and .ods are read."""

import logging
import zipfile
import zlib
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl
import python_calamine as calamine

from counterfoil.errors import CounterfoilError
from counterfoil.files import outline
from counterfoil.files.frames import not_flat, with_source_dtypes
from counterfoil.files.layout import ColumnLayout, Dialect, Dtype, Label, Layout, unique_names
from counterfoil.files.numbers import finite
from counterfoil.files.options import Reading
from counterfoil.schema.given import listed, match_name, refuse, suggestion

logger = logging.getLogger(__name__)

MOST_UNPACKED_BYTES = 2 << 30
NOTES_SHARE = 0.1  # a sheet with fewer cells than this share of the fullest is a cover or a summary
MOST_ROWS, MOST_COLUMNS, LONGEST_TEXT, MOST_DIGITS = 1_048_576, 16_384, 32_767, 15  # Excel's own
FIRST_DAY = datetime(1900, 3, 1)  # before it, Excel's calendar is wrong or has no dates
MADE = datetime(2000, 1, 1)  # fixed, so that the same rows are the same file
WIDEST = 50  # characters

_DAMAGE = (calamine.CalamineError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, UnicodeError)


def read(path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
    try:
        _check_size(path)
        with path.open("rb") as file:  # by content, since banks give a new workbook the old extension
            rows = _sheet(calamine.load_workbook(file), path, options.get("sheet")).to_python(preserve_errors=True)
    except calamine.PasswordError as error:
        raise CounterfoilError(f"{path} is protected by a password. Save a copy without one.") from error
    except BaseException as error:  # the reader's panic is no Exception, and its class cannot be imported
        if not isinstance(error, _DAMAGE) and type(error).__name__ != "PanicException":
            raise
        if "limit" in str(error):
            raise CounterfoilError(f"A sheet of {path} spans more than the limit of 100 million cells.") from error
        raise CounterfoilError(
            f"{path} is damaged, or is not a workbook. If it opens in a spreadsheet, save it again as .xlsx."
        ) from error
    if not rows:
        raise CounterfoilError(f"{path} has no rows.")
    return _table(list(zip(*rows, strict=True)), path, options.get("header"))


def _check_size(path: Path) -> None:
    """A zip's word on its sizes is taken first, and then tested: Python stops at the size that was declared."""
    if not zipfile.is_zipfile(path):
        return
    with zipfile.ZipFile(path) as archive:
        if sum(member.file_size for member in archive.infolist()) > MOST_UNPACKED_BYTES:
            raise CounterfoilError(f"{path} unpacks to more than the limit of {MOST_UNPACKED_BYTES >> 30} GB.")
        if any(member.compress_type > zipfile.ZIP_DEFLATED for member in archive.infolist()) or archive.testzip():
            raise zipfile.BadZipFile


def _sheet(book: calamine.CalamineWorkbook, path: Path, asked: Any) -> calamine.CalamineSheet:
    names = book.sheet_names
    if asked is not None:
        numbered = {str(number): name for number, name in enumerate(names, 1)}
        if not (name := match_name(asked, names) or numbered.get(asked)):
            raise CounterfoilError(f"{path} has no sheet '{asked}'. {suggestion(asked, names, 'sheets')}")
        return book.get_sheet_by_name(name, load_merged_cells=False)
    kinds = calamine.SheetTypeEnum.WorkSheet, calamine.SheetVisibleEnum.Visible
    shown = [sheet.name for sheet in book.sheets_metadata if (sheet.typ, sheet.visible) == kinds]
    sheets = [sheet for name in shown if (sheet := book.get_sheet_by_name(name, load_merged_cells=False)).height]
    if not sheets:
        raise CounterfoilError(f"{path} has no rows.")
    fullest = max(sheets, key=lambda sheet: sheet.height * sheet.width)
    # A sheet as wide as the fullest is likely to be more of the same, however short.
    tables = [
        s.name
        for s in sheets
        if s.height * s.width > NOTES_SHARE * fullest.height * fullest.width or s.width == fullest.width
    ]
    if len(tables) > 1:
        raise CounterfoilError(
            f"{path} has the sheets {listed(tables)}. Name one with --sheet, or as '{path}?sheet=NAME'."
        )
    if len(sheets) > 1:
        logger.info(f"Reading the fullest of the {len(sheets)} sheets of {path.name}. For another, pass --sheet.")
    return fullest


def _table(columns: list[Sequence[Any]], path: Path, header: bool | None) -> tuple[pl.DataFrame, Layout]:
    """The table is found as in delimited text. Then a column without a cell of text gets its type back."""
    cells = pl.DataFrame([_spelled(column).alias(str(place)) for place, column in enumerate(columns)])
    cells = cells.select(values for values in cells if values.count())
    labels, body, has_header = outline.table_in(cells, header, path.name)
    series, layout = [], Layout(dialect=Dialect(header=has_header))
    for values, label, name in zip(body, labels, unique_names(list[Label](labels)), strict=True):
        if not (label or values.count()):
            continue
        texts = _spelled([cell for cell in columns[int(values.name)] if type(cell) is str])
        is_text = values.drop_nulls().is_in(texts.implode())
        series.append((values if is_text.any() else _typed(values)).alias(name))
        layout.columns[name] = ColumnLayout(label=label, dtype=Dtype(name="String") if is_text.all() else None)
    return pl.DataFrame(series), layout


def _number(value: float) -> str:
    if value.is_integer() and abs(value) < 2**63:
        return str(int(value))
    text = repr(value)
    return f"{text}0" if text[-4:-3] == "." and "e" not in text else text  # beside text, 1.234 could be thousands


_SPELLINGS: dict[type, Callable[[Any], str]] = {
    float: _number,
    bool: lambda value: str(value).upper(),
    calamine.CellError: lambda error: error.value,
}


def _spelled(cells: Sequence[Any]) -> pl.Series:
    text = pl.Series(
        [cell if type(cell) is str else _SPELLINGS.get(type(cell), str)(cell) for cell in cells], dtype=pl.String
    )
    return text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True).str.strip_chars().replace("", None)


def _typed(text: pl.Series) -> pl.Series:
    """What `_spelled` made of numbers, booleans or dates, as those again."""
    days = text.str.to_date("%Y-%m-%d", strict=False)
    readings = (
        text.cast(pl.Int64, strict=False),
        text.cast(pl.Float64, strict=False),
        text.replace_strict({"FALSE": False, "TRUE": True}, default=None),
        days,
        text.str.to_datetime("%Y-%m-%d %H:%M:%S%.f", time_unit="us", strict=False).fill_null(days.cast(pl.Datetime)),
    )
    return next((values for values in readings if values.count() == text.count() > 0), text)


def write(frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
    """One sheet. Text is written as text, so that no cell can be a formula or a link."""
    import xlsxwriter

    has_header = layout.dialect is None or layout.dialect.header
    try:
        with xlsxwriter.Workbook(
            path, {"constant_memory": True, "tmpdir": str(path.parent), "use_zip64": True}
        ) as book:
            book.set_properties({"created": MADE})
            sheet, written = _Sheet(book), int(has_header)
            for number, frame in enumerate(frames):
                refuse(not_flat(frame := with_source_dtypes(frame, layout)))
                if written + len(frame) > MOST_ROWS or frame.width > MOST_COLUMNS:
                    raise CounterfoilError(f"A sheet has {MOST_ROWS:,} rows. Write fewer, or write CSV or Parquet.")
                columns = [layout.columns.get(name) or ColumnLayout(label=name) for name in frame.columns]
                if number == 0:
                    sheet.start(frame, columns if has_header else [])
                sheet.add(frame, columns, written)
                written += len(frame)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None  # the OSError inside


class _Sheet:
    def __init__(self, book: Any) -> None:
        self.book, self.sheet = book, book.add_worksheet()

    def start(self, frame: pl.DataFrame, header: list[ColumnLayout]) -> None:
        for place, values in enumerate(frame.head(100)):
            # Excel shows a date that is too wide as ####.
            longest = max((len(str(value)) for value in [values.name, *values]), default=0)
            self.sheet.set_column(place, place, min(longest + 3, WIDEST))
        for place, column in enumerate(header):
            self.sheet.write_string(0, place, str(column.label), self.book.add_format({"bold": True}))
        self.sheet.freeze_panes(int(bool(header)), 0)

    def add(self, frame: pl.DataFrame, columns: list[ColumnLayout], top: int) -> None:
        cells, writers, formats = zip(*map(self._as_cells, frame, columns), strict=True)
        styles = [self.book.add_format({"num_format": code}) for code in formats]
        for row, values in enumerate(pl.DataFrame(cells).iter_rows(), top):
            for place, value in enumerate(values):
                if value is not None:
                    writers[place](row, place, value, styles[place])

    def _as_cells(self, values: pl.Series, column: ColumnLayout) -> tuple[pl.Series, Callable[..., None], str]:
        """The values, the way to write one, and Excel's format. What a cell cannot hold exactly becomes text."""
        dtype = values.dtype
        if dtype == pl.Boolean:
            return values, self.sheet.write_boolean, "General"
        if dtype == pl.Float32:
            values = values.cast(pl.String)  # 0.1, not 0.10000000149
        if dtype.is_float() or (dtype.is_numeric() and (values.cast(pl.Float64).abs() < 10**MOST_DIGITS).all()):
            places = getattr(dtype, "scale", column.number.min_decimals if column.number else 0)
            code = "0" if dtype.is_integer() else f"0.{'0' * places}{'#' * 6}" if places else "General"
            return finite(values.cast(pl.Float64)), self.sheet.write_number, code
        if dtype == pl.Time:
            return values, self.sheet.write_datetime, "hh:mm:ss"
        is_local = dtype in (pl.Date, pl.Datetime) and not getattr(dtype, "time_zone", None)
        if is_local and (values.cast(pl.Datetime) >= FIRST_DAY).all():
            return values, self.sheet.write_datetime, "yyyy-mm-dd" if dtype == pl.Date else "yyyy-mm-dd hh:mm:ss"
        text = values.dt.to_string("iso") if dtype.is_temporal() else values.cast(pl.String)
        if (text.str.len_chars() > LONGEST_TEXT).any():
            raise CounterfoilError(f"Column '{values.name}' has text of more than Excel's {LONGEST_TEXT:,} characters.")
        return text.replace("", None), self.sheet.write_string, "@"
