"""Finding the table in delimited text: its separator and header, and the lines around it that are not rows."""

import csv
import io
import logging
from collections import Counter
from dataclasses import dataclass
from itertools import islice

import polars as pl

from counterfoil.files.dates import looks_like_date
from counterfoil.files.numbers import looks_like_number
from counterfoil.schema import words

logger = logging.getLogger(__name__)

SEPARATORS = ";\t|,"  # on a tie, commas are the likeliest to be part of the values
SAMPLE_ROWS = 200
SAMPLE_CHARACTERS = 1 << 20
MAX_FOOTER_ROWS = 5


@dataclass
class Row:
    cells: list[str]
    start: int  # offsets in the text
    end: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @property
    def values(self) -> list[bool]:
        """Which cells are numbers or dates."""
        return [looks_like_number(cell) or looks_like_date(cell) for cell in self.cells]


def sample_rows(text: str, separator: str) -> list[Row]:
    stream = io.StringIO(text[:SAMPLE_CHARACTERS])
    rows, start = [], 0
    try:
        for cells in islice(csv.reader(stream, delimiter=separator, skipinitialspace=True), SAMPLE_ROWS):
            rows.append(Row([cell.strip() for cell in cells], start, start := stream.tell()))
    except csv.Error:
        pass  # under the wrong separator, a quote may never close
    return [row for row in rows if row.filled]


def usual_width(rows: list[Row]) -> int:
    """The number of cells in the rows that make up most of the text."""
    cells = Counter(len(row.cells) for row in rows)
    return max(cells, key=lambda width: (width * cells[width], width), default=0)


def find_separator(text: str) -> str:
    def fit(separator: str) -> tuple[bool, int, int]:
        rows = sample_rows(text, separator)
        width = usual_width(rows)
        even = sum(len(row.cells) == width for row in rows)
        # Decimal commas split rows evenly too, but they leave the header whole.
        headed = any(len(row.cells) >= max(2, width - 1) and not any(row.values) for row in rows[:30])
        return headed, even if width > 1 else 0, width if headed else 0

    fits = {separator: fit(separator) for separator in SEPARATORS if separator in text[:SAMPLE_CHARACTERS]}
    return max(fits, key=lambda separator: fits[separator], default=",")


def find_first_row(rows: list[Row]) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether that row is a header."""
    width, fullest = usual_width(rows), max(row.filled for row in rows)
    wide = [i for i, row in enumerate(rows) if row.filled > min(width, fullest) / 2]
    last = next(i for i in wide if rows[i].filled >= min(width, fullest))
    if named := [i for i in wide if i <= last and not any(rows[i].values)]:
        # A saved index leaves the first name blank.
        return max(named, key=lambda i: min(width, rows[i].filled + (not rows[i].cells[0]))), True
    first = rows[wide[0]]
    if len(first.cells) < width:
        first = rows[last]
    return rows.index(first), _names_are_numbers(first, rows[rows.index(first) + 1 :])


def _names_are_numbers(first: Row, below: list[Row]) -> bool:
    """Whether a row with numbers is a header all the same: it counts up, or has a word over a column of numbers."""
    counted = [int(cell) for cell in first.cells if cell.isdecimal() and len(cell) < 5]
    if len(counted) > max(1, first.filled - 2) and counted == list(range(counted[0], counted[0] + len(counted))):
        return True
    columns = zip(first.cells, first.values, *(row.values for row in below[:20]), strict=False)
    return bool(below) and any(len(cell) > 3 and not value and all(rest) for cell, value, *rest in columns)


def is_cut_off(text: str, separator: str, body: list[Row]) -> bool:
    """Whether the text stops, without a line end, at a row with fewer cells than any row above."""
    line = text[text.rfind("\n") + 1 :]
    last = sample_rows(line, separator) if line.count('"') % 2 == 0 else []
    return bool(last) and len(body) > 2 and all(len(last[0].cells) < len(row.cells) for row in body[:-1])


def without_other_lines(frame: pl.DataFrame, header: list[str]) -> pl.DataFrame:
    """Leave out empty rows, repeats of the header and totals at the end."""
    frame = frame.filter(pl.any_horizontal(pl.all().is_not_null()))
    if len(header) > 1:
        same = (pl.nth(i).fill_null("") == label for i, label in enumerate(header))
        rows = frame.filter(~pl.all_horizontal(same))
        if len(rows) < len(frame):
            logger.info(f"Left out {len(frame) - len(rows):,} repeats of the header.")
        frame = rows
    if len(frame) > 2 and any(header) and _is_units(frame):
        logger.info("Left out the line of units below the header.")
        frame = frame[1:]
    footer = 0
    while footer < min(MAX_FOOTER_ROWS, len(frame) - 1) and _is_footer(frame, len(frame) - footer - 1):
        footer += 1
    if footer:
        logger.info(f"Left out {footer} line(s) of totals or notes below the table.")
    return frame.head(len(frame) - footer)


def _is_units(frame: pl.DataFrame) -> bool:
    """A first row that has marks without digits, and only above columns of numbers."""
    first, *below = (Row([cell or "" for cell in row], 0, 0) for row in frame.head(10).rows())
    numeric = map(all, zip(*(row.values for row in below), strict=True))
    marks = [(cell, is_numeric) for cell, is_numeric in zip(first.cells, numeric, strict=True) if cell]
    return len(marks) > 1 and all(is_numeric and not any(map(str.isdigit, cell)) for cell, is_numeric in marks)


def _is_footer(frame: pl.DataFrame, position: int) -> bool:
    """A total or a note is unlike the rows above it; a payment to a shop called Total is not."""
    above = frame.head(max(1, position - MAX_FOOTER_ROWS + 1, position // 2)).tail(SAMPLE_ROWS)
    row = Row([cell or "" for cell in frame.row(position)], 0, 0)
    always = [not column.has_nulls() for column in above]
    numeric = Row([cell or "" for cell in above.row(0)], 0, 0).values
    gaps = sum(needed and not cell for needed, cell in zip(always, row.cells, strict=True))
    misplaced = [
        cell for cell, was, now in zip(row.cells, numeric, row.values, strict=True) if cell and was and not now
    ]
    if any(map(looks_like_date, row.cells)) and not misplaced:
        return False
    if any(words.TOTAL.match(words.plain(cell)) for cell in (row.cells if gaps else misplaced)):
        return True
    return row.filled == 1 and gaps > 1 and not any(row.values)
