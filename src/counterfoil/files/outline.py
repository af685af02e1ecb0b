"""A table without the lines that are not rows of it: empty ones, repeats of the header, units, totals and notes."""

import logging
import re

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.files.head import SAMPLE_ROWS, Row, find_head, rows_of
from counterfoil.schema import words

logger = logging.getLogger(__name__)

MAX_FOOTER_ROWS = 50
MAX_FOOTER_ROWS_WITHOUT_DATES = 5
MAX_INNER_LINES = 20_000
MOST_UNDATED = 0.1
SAMPLE_CELLS = 20_000


def table_in(cells: pl.DataFrame, header: bool | None, name: str) -> tuple[list[str], pl.DataFrame, bool]:
    """The labels and rows of the table in a grid of text, and whether it has a header. Some cell must be filled."""
    cells = without(cells, _empty(cells))
    head = find_head(rows_of(cells.head(SAMPLE_ROWS)), header, name)
    rows = cells[head.first + head.has_header :]
    return head.labels, without(rows, other_lines(rows, head.labels)), head.has_header


def without(frame: pl.DataFrame, places: Array) -> pl.DataFrame:
    """All rows but those at the sorted places. Slices spare a copy."""
    if len(places) > MAX_FOOTER_ROWS:
        return frame.filter(pl.repeat(True, len(frame), eager=True).scatter(places, False))
    starts, ends = [0, *(places + 1).tolist()], [*places.tolist(), len(frame)]
    return pl.concat([frame[start:end] for start, end in zip(starts, ends, strict=True)], rechunk=False)


def other_lines(frame: pl.DataFrame, header: list[str], top: pl.DataFrame | None = None, is_last: bool = True) -> Array:
    """Their places, in order. All but the empty ones are counted in a message.

    For a table that is read in pieces, `top` is its first rows if those came earlier.
    """
    repeats = _repeats(frame, header)
    if len(repeats):
        logger.info(f"Left out {len(repeats):,} repeats of the header.")
    plain = np.union1d(_empty(frame), repeats)
    rows = without(frame, plain)
    if len(rows) < 2:
        return plain
    usual = _Usual(rows, rows if top is None else top)
    footer = usual.footer() if is_last else []
    found = {
        "of units or dashes below the header": [0] * (top is None and any(header) and _has_units(rows)),
        "with an opening balance": usual.opening(footer) if top is None else [],
        "of totals or notes below the table": footer,
    }
    found["of subtotals or notes inside the table"] = sorted({*usual.inner()}.difference(*found.values()))
    for what, places in found.items():
        if places:
            logger.info(f"Left out {len(places):,} line(s) {what}.")
    among_rows = np.array([place for places in found.values() for place in places], np.int64)
    return np.union1d(plain, among_rows + np.searchsorted(plain - np.arange(len(plain)), among_rows, side="right"))


def _places(frame: pl.DataFrame, condition: pl.Expr) -> Array:
    return frame.select(condition.arg_true()).to_series().to_numpy().astype(np.int64)


def _empty(frame: pl.DataFrame) -> Array:
    if not all(column.has_nulls() for column in frame):
        return np.zeros(0, np.int64)
    return _places(frame, pl.all_horizontal(pl.all().is_null()))


def _repeats(frame: pl.DataFrame, header: list[str]) -> Array:
    named = [(column, label) for column, label in zip(frame, header, strict=False) if label]
    if len(named) < 2 or not all(column.dtype == pl.String and (column == label).any() for column, label in named):
        return np.zeros(0, np.int64)
    return _places(frame, pl.all_horizontal(pl.col(column.name) == label for column, label in named))


def _has_units(frame: pl.DataFrame) -> bool:
    """A first row that has marks without digits, and only above columns of numbers and dates."""
    first, *below = rows_of(frame.head(10))
    columns = zip(*(zip(row.cells, row.values, strict=True) for row in below), strict=True)
    valued = (sum(value for _, value in cells) >= sum(bool(cell) for cell, _ in cells) / 2 for cells in columns)
    marks = [(cell, is_valued) for cell, is_valued in zip(first.cells, valued, strict=True) if cell]
    if _is_rule(first):
        return True
    if len(below) < 2 or len(marks) < 2 or any(words.is_blank(cell) and cell != "-" for cell, _ in marks):
        return False
    return all(is_valued and not any(map(str.isdigit, cell)) for cell, is_valued in marks)


def _is_rule(row: Row) -> bool:
    return all(re.fullmatch(r"[-=_*+`]{3,}|", cell) for cell in row.cells)


def _date_column(sample: list[Row]) -> int | None:
    """The column that dates nearly every row, if there is one."""
    column = int(np.sum([row.dates for row in sample], axis=0).argmax())
    dated = [place for place, row in enumerate(sample) if row.dates[column]]
    if not dated or len(sample[0].cells) == 1:
        return None
    # Lines below the last date are left out of the count, unless they are as full as rows.
    fewest = min(sample[place].filled for place in dated)
    rows = [row for place, row in enumerate(sample) if place <= dated[-1] or row.filled >= fewest - 1 > 1]
    undated = sum(not row.cells[column] and row.filled > 1 for row in rows)
    return column if undated <= 2 + MOST_UNDATED * len(rows) and len(dated) > len(rows) / 5 else None


def _says(row: Row, meaning: re.Pattern[str]) -> bool:
    return any(meaning.fullmatch(words.plain(cell)) for cell in row.texts)


class _Usual:
    """What the table's own rows are like, and so which lines are unlike them."""

    def __init__(self, frame: pl.DataFrame, top: pl.DataFrame) -> None:
        self.frame = frame
        sample = rows_of(top.head(min(SAMPLE_ROWS, max(10, SAMPLE_CELLS // top.width))))
        sample = [row for row in sample if not _says(row, words.BALANCE_LINE)] or sample
        self.date = _date_column(sample)
        if self.date is None:
            rows = sample[: max(1, len(sample) - MAX_FOOTER_ROWS_WITHOUT_DATES, len(sample) // 2)]
        else:
            rows = [row for row in sample if row.dates[self.date]]
        filled = np.array([[bool(cell) for cell in row.cells] for row in rows])
        values = np.array([row.values for row in rows])
        self.always_filled: Array = np.asarray(filled.all(axis=0))
        self.of_values: Array = np.asarray(values.any(axis=0) & (values == filled).all(axis=0))
        self.fewest_values = values.sum(axis=1).min()

    def footer(self) -> list[int]:
        most = MAX_FOOTER_ROWS_WITHOUT_DATES if self.date is None else MAX_FOOTER_ROWS
        places = []
        for place in range(len(self.frame) - 1, max(0, len(self.frame) - 1 - most), -1):
            row = self._row(place)
            if not (_is_rule(row) or self._is_balance(row) or self._is_total(row) or self._is_note(row, at_end=True)):
                break
            places.append(place)
        return places

    def opening(self, footer: list[int]) -> list[int]:
        """The first row, if it only states a balance. One that is booked like any other row stays."""
        row = self._row(0)
        in_a_pair = _says(row, words.OPENING) and any(_says(self._row(place), words.CLOSING) for place in footer)
        return [0] * (len(self.frame) > len(footer) + 1 and (in_a_pair or self._is_balance(row)))

    def inner(self) -> list[int]:
        gappy = [pl.col(column.name).is_null() for column in self.frame[:, self.always_filled] if column.has_nulls()]
        if not gappy:
            return []
        places = _places(self.frame, pl.any_horizontal(gappy))
        text = pl.concat_str(pl.all(), separator="\n", ignore_nulls=True)
        suspect = text.str.contains(f"(?im)^(?:{words.TOTAL_START})")
        if self.date is not None:
            suspect |= pl.nth(self.date).cast(pl.String).str.contains(r"\pL{3}") | (
                pl.sum_horizontal(pl.all().is_not_null()) == 1
            )
        places = places[_places(self.frame[places], suspect)][:MAX_INNER_LINES]
        rows = zip(places.tolist(), rows_of(self.frame[places]), strict=True)
        return [place for place, row in rows if self._is_total(row) or self._is_note(row, at_end=False)]

    def _row(self, place: int) -> Row:
        return rows_of(self.frame[place])[0]

    def _gaps(self, row: Row) -> int:
        return sum(not cell for cell, needed in zip(row.cells, self.always_filled, strict=True) if needed)

    def _misplaced(self, row: Row) -> list[str]:
        """The words that stand where numbers or dates belong."""
        cells = zip(row.cells, row.values, self.of_values, strict=True)
        return [cell for cell, is_value, wanted in cells if wanted and not is_value and not words.is_blank(cell)]

    def _is_balance(self, row: Row) -> bool:
        if self.date is None or not _says(row, words.BALANCE_LINE):
            return False
        return bool(self._gaps(row) or sum(row.values) < self.fewest_values or _says(row, words.CLOSING))

    def _is_total(self, row: Row) -> bool:
        """A total is unlike the rows above it; a payment to a shop called Total is not."""
        if any(re.match(words.TOTAL_START, words.plain(cell)) for cell in self._misplaced(row)):
            return True
        return (
            not any(row.dates) and self._gaps(row) > (self.date is None and row.filled > 3) and _says(row, words.TOTAL)
        )

    def _is_note(self, row: Row, *, at_end: bool) -> bool:
        gaps, misplaced = self._gaps(row), self._misplaced(row)
        has_words = any(re.search(r"[^\W\d]{3}", cell) for cell in row.cells)
        if self.date is None:
            return at_end and row.filled == 1 and gaps > 1 and row.is_wordy and has_words
        if row.dates[self.date]:
            return False
        if row.cells[self.date] in misplaced:
            # Half of a row that a stray line end has split has words there too, but also amounts.
            is_remark = at_end or row.is_wordy or row.cells[self.date].endswith(":")
            return has_words and is_remark and gaps + len(misplaced) > self.always_filled.sum() / 2
        if gaps < 2:
            return False
        if row.cells[self.date]:
            return at_end and row.values[self.date] and row.filled > 1
        if row.is_wordy:
            return row.filled == 1
        return at_end and not row.texts and not row.cells[0] and gaps > row.filled / 2  # sums without a word
