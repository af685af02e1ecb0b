"""The top of a table among rows of text: where it starts, and whether it has a header."""

import logging
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

import polars as pl

from counterfoil.files import limits
from counterfoil.files.dates import looks_like_date
from counterfoil.files.numbers import looks_like_number
from counterfoil.schema import words
from counterfoil.schema.words import says

logger = logging.getLogger(__name__)

SAMPLE_ROWS = 200
LONGEST_VALUE = 60  # characters in a number or a date
TELLING_ROWS = 20

_COMPACT_DATE = re.compile(r"20[0-3]\d(?:0[1-9]|1[0-2])[0-3]\d")
_ACCOUNT_DETAIL = re.compile(r"\d{4}[ -]?\d\d|\d[.,]\d\d\b")


@dataclass
class Row:
    cells: list[str]
    start: int = 0  # offsets in delimited text
    end: int = 0
    quoted: list[bool] = field(default_factory=list)

    @cached_property
    def filled(self) -> int:
        return sum(map(bool, self.cells))

    @cached_property
    def dates(self) -> list[bool]:
        return [5 < len(cell) < LONGEST_VALUE and _is_date(cell) for cell in self.cells]

    @cached_property
    def values(self) -> list[bool]:
        """Which cells are numbers or dates."""
        cells = zip(self.cells, self.dates, strict=True)
        return [is_date or (0 < len(cell) < LONGEST_VALUE and looks_like_number(cell)) for cell, is_date in cells]

    @cached_property
    def texts(self) -> list[str]:
        return [cell for cell, is_value in zip(self.cells, self.values, strict=True) if cell and not is_value]

    @property
    def is_wordy(self) -> bool:
        return not any(self.values)


class Head(NamedTuple):
    first: int  # the header's row, or else the table's first
    has_header: bool
    labels: list[str]  # one for each column


def _is_date(cell: str) -> bool:
    return looks_like_date(cell) or _COMPACT_DATE.fullmatch(cell) is not None


def rows_of(cells: pl.DataFrame) -> list[Row]:
    return [Row([cell or "" for cell in row]) for row in cells.cast(pl.String).rows()]


def usual_width(rows: list[Row]) -> int:
    """The number of cells in the rows that make up most of the text."""
    cells = Counter(len(row.cells) for row in rows)
    return max(cells, key=lambda width: (width * cells[width], width), default=0)


def separator_fit(rows: list[Row]) -> tuple[bool, bool, int, int]:
    """How much like a table the rows are that one separator gives."""
    width = usual_width(rows)
    even = [row for row in rows if len(row.cells) == width > 1]
    # Decimal commas split rows evenly too, but they leave the header whole and dates joined to their neighbours.
    wide = (row for row in rows[:40] if len(row.cells) >= max(2, width - 1))
    headed = any(row.is_wordy and not any(cell[:1].isdigit() for cell in row.cells) for row in wide)
    dated = sum(any(row.dates) for row in even[:TELLING_ROWS]) > min(len(even), TELLING_ROWS) / 3
    return dated, headed, len(even), width if headed else 0


def find_head(rows: list[Row], header: bool | None, name: str) -> Head:
    """The top of the table in its first rows, none of them empty. `header` is the user's word."""
    limits.check_columns(max(len(row.cells) for row in rows) - 1, name)
    first, has_header = find_first_row(rows)
    if header is None and not has_header:
        logger.warning(f"{name} has no header, so its columns are column_1, column_2... If it has, pass --header.")
    has_header = has_header if header is None else header
    if sum(any(row.dates) and sum(row.values) > 1 and row.filled > 2 for row in rows[:first]) > 1:
        logger.warning(
            f"Left out {first} line(s) above the table. Some have dates and numbers: check for a second table."
        )
    elif first:
        logger.info(f"Left out {first} line(s) of title above the table.")
    top, body = rows[first].cells, rows[first + has_header :]
    labels = top if has_header else [""] * max(len(top), usual_width(body), _width_of_dated(body))
    # Cells past the last name are a column only if few rows use it, for marks such as CR. Else cells have been split.
    extra = [row for row in body if any(row.cells[len(labels) :])]
    if len(extra) < len(body) / 2 and all(len(row.cells) <= usual_width(body) and not row.values[-1] for row in extra):
        labels = labels + [""] * (usual_width(body) - len(labels))
    limits.check_cell(max(len(label.encode()) for label in labels), f"The header of {name}")
    return Head(first, has_header, labels)


def _width_of_dated(rows: list[Row]) -> int:
    """Without a header, a last cell that most rows leave off is still a column."""
    widths = Counter(len(row.cells) for row in rows if any(row.dates))
    return max((width for width, count in widths.items() if count > max(1, len(rows) / 10)), default=0)


def find_first_row(rows: list[Row]) -> tuple[int, bool]:
    """Where the table starts, below any title, and whether that row is a header."""
    if (named := _statement_header(rows)) is not None:
        return named, True
    width = usual_width(rows)
    full = min(width, max(row.filled for row in rows if len(row.cells) == width))
    wide = [i for i, row in enumerate(rows) if row.filled > full / 2 and not row.cells[0].endswith(":")] or [0]
    last = next((i for i in wide if rows[i].filled >= full), wide[0])
    if _is_title_pair(rows, last, wide):
        last = wide[wide.index(last) + 1]
        wide = wide[wide.index(last) :]
    first = wide[0] if len(rows[wide[0]].cells) >= width or _is_like_those_below(rows, wide[0]) else last
    if (wordy := [i for i in wide if i <= last and rows[i].is_wordy]) and not _is_like_those_below(rows, wide[0]):
        # A saved index leaves the first name blank.
        first = max(wordy, key=lambda i: min(width, rows[i].filled + (not rows[i].cells[0])))
    while first < len(rows) - 1 and _is_wide_title(rows[first], rows[first + 1 : first + TELLING_ROWS]):
        first += 1
    return first, rows[first].is_wordy or _names_are_numbers(rows[first], rows[first + 1 :])


def _statement_header(rows: list[Row]) -> int | None:
    """The row that names a date and money, and has the most dated rows below it. A summary above may do so too."""

    def dated_rows(header: Row, below: list[Row]) -> int:
        own = takewhile(lambda row: row.cells == header.cells or not _names_a_statement(row), below)
        return sum(any(row.dates) and len(row.cells) >= header.filled / 2 for row in own)

    counts = {i: dated_rows(row, rows[i + 1 :]) for i, row in enumerate(rows) if _names_a_statement(row)}
    counts = {i: count for i, count in counts.items() if count}
    best = max(counts, key=lambda i: (counts[i], i), default=None)
    # With more rows above than a title has, this is a header inside the table.
    above = sum(any(row.dates) for row in rows[: best or 0])
    return None if best is None or above > max(TELLING_ROWS, counts[best]) else best


def _names_a_statement(row: Row) -> bool:
    if row.filled < 2 or not row.is_wordy or row.cells[0].endswith(":"):
        return False
    dated = {cell for cell in row.cells if says(cell, words.DATE)}
    money = {cell for cell in row.cells if says(cell, words.AMOUNT, words.DEBIT, words.CREDIT)}
    return bool(dated and money) and len(dated | money) > 1


def _is_title_pair(rows: list[Row], place: int, wide: list[int]) -> bool:
    """Whether a row of words is set off by an empty line from another, which has values below it."""
    later = [i for i in wide if i > place][:2]
    if len(later) < 2 or not rows[later[0]].is_wordy or rows[later[1]].is_wordy:
        return False
    apart = any(rows[i].start != rows[i - 1].end for i in range(place + 1, later[0] + 1))
    return apart and not any(words.is_blank(cell) for cell in rows[later[0]].cells)


def _is_like_those_below(rows: list[Row], place: int) -> bool:
    dated = [row for row in rows[place + 1 : place + TELLING_ROWS] if any(row.dates)]
    own = rows[place]
    return any(own.dates) and any(row.values[: len(own.cells)] == own.values for row in dated)


def _words_over_values(first: Row, below: list[Row]) -> list[str]:
    columns = zip(first.cells, first.values, *(row.values for row in below[:TELLING_ROWS]), strict=False)
    misfits = [cell for cell, is_value, *rest in columns if rest and all(rest) and not is_value]
    return [cell for cell in misfits if not words.is_blank(cell)]


def _is_wide_title(first: Row, below: list[Row]) -> bool:
    """Above a statement without a header. Taken for the header, its account details would be copied to the twin."""
    misfits = _words_over_values(first, below)
    if not misfits or not any(below[0].dates) or any(says(cell, words.DATE) for cell in misfits):
        return False
    unnamed = any(not cell and is_value for cell, is_value in zip(first.cells[1:], below[0].values[1:], strict=False))
    return unnamed or any(first.dates) or any(map(_ACCOUNT_DETAIL.search, first.cells))


def _names_are_numbers(first: Row, below: list[Row]) -> bool:
    """Whether a row with numbers is a header all the same: it counts up, or has a word over a column of numbers."""
    counted = [int(cell) for cell in first.cells if cell.isdecimal() and len(cell) < 5]
    if len(counted) > max(1, first.filled - 2) and counted == list(range(counted[0], counted[0] + len(counted))):
        return True
    if below and first.cells[1:] and all(first.dates[1:]) and not any(below[0].dates[1:]):
        return True
    return any(len(cell) > 3 or cell.lower() == "id" for cell in _words_over_values(first, below))
