"""Rows and cells in delimited text, and quotes as programs really write them.

Quotes are regular if each opens or closes a cell, or is doubled inside one. Polars reads only those rightly.
"""

import re
from functools import cache
from pathlib import Path

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files import limits
from counterfoil.files.head import SAMPLE_ROWS, Row
from counterfoil.files.text import Data, scan

SAMPLE_BYTES = 1 << 20
QUOTE, LINE_END = ord('"'), ord("\n")

_CELL = r"""
    [ ]*=?"(?P<quoted>[^"]*(?:""[^"]*)*)"[ ]*(?=END)  # ="007" keeps its zeros in Excel
  | [ ]*"(?P<loose>(?:(?!SEP[ ]*")[^\n]){0,1000}?)(?<!\\)"[ ]*(?=END)  # quotes inside that were not doubled
  | (?P<bare>[^SEP\n]*)
"""
_WITH_QUOTE = r'(?<![^SEP\n])(?=[^SEP\n"]*")(?:CELL)'


@cache
def _pattern(template: str, separator: str) -> re.Pattern[bytes]:
    text = template.replace("CELL", _CELL).replace("END", r"SEP|\r?\n|\r?\Z").replace("SEP", rf"\x{ord(separator):02x}")
    return re.compile(text.encode(), re.VERBOSE)


def _content(cell: re.Match[bytes]) -> bytes:
    if cell["bare"] is not None:
        return cell["bare"]
    inner = cell["quoted"] if cell["loose"] is None else cell["loose"].replace(b'\\"', b'"')
    return inner.replace(b'""', b'"')


def sample_rows(data: Data, separator: str) -> list[Row]:
    """The first rows that are not empty."""
    rows: list[Row] = []
    start, cells = 0, []
    for cell in _pattern(r"(?:CELL)(?P<end>END)", separator).finditer(data[:SAMPLE_BYTES]):
        cells.append(cell)
        if cell["end"] == separator.encode():
            continue
        texts = [_content(cell).decode(errors="replace").strip() for cell in cells]
        is_whole = cell["end"].endswith(b"\n") or cell.end() == len(data)
        if any(texts) and is_whole:
            rows.append(Row(texts, start, cell.end(), [cell["bare"] is None for cell in cells]))
        if len(rows) == SAMPLE_ROWS:
            break
        start, cells = cell.end(), []
    return rows


def count_lines(data: Data, start: int) -> int:
    return sum(scan(lambda _, piece: int(np.count_nonzero(piece == LINE_END)), data, start)) + (data[-1:] != b"\n")


def count_blank_ends(data: Data, start: int, separator: str) -> int:
    """The number of lines that end in the separator."""
    codes, end = np.frombuffer(data, np.uint8), ord("\r" if data[-2:-1] == b"\r" else "\n")

    def count(at: int, piece: Array) -> int:
        return int(np.count_nonzero((codes[at - 1 : at - 1 + len(piece)] == ord(separator)) & (piece == end)))

    return sum(scan(count, data, start + 1))


def has_regular_quotes(data: Data, start: int, separator: str) -> bool:
    if data.find(b'"', start) < 0:
        return True
    codes, is_edge = np.frombuffer(data, np.uint8), np.zeros(256, bool)
    is_edge[[QUOTE, LINE_END, ord("\r"), ord(separator)]] = True
    inside = 0
    for quotes in scan(lambda at, piece: np.flatnonzero(piece == QUOTE) + at, data, start):
        # Past either end of the data, a quote is its own neighbour.
        before, after = (
            codes.take(places, mode="clip") for places in (quotes[inside::2] - 1, quotes[1 - inside :: 2] + 1)
        )
        if not (is_edge[before].all() and is_edge[after].all()):
            return False
        inside = (inside + len(quotes)) % 2
    return not inside


def end_of_rows(data: bytes, separator: str) -> int:
    """The end of a row, near the end of text that goes on. What follows it is longer than any cell, or any footer."""
    limit = max(len(data) - 2 * limits.MAX_CELL_BYTES, 0)
    end = data.rfind(b"\n", 0, limit) + 1
    is_open = data.count(b'"', 0, end) % 2
    while is_open and end > limit // 2:
        earlier = data.rfind(b"\n", 0, data.rfind(b'"', 0, end)) + 1
        is_open, end = (is_open + data.count(b'"', earlier, end)) % 2, earlier
    if end > limit // 2 and has_regular_quotes(data[:end], 0, separator):
        return end
    end = data.rfind(b"\n", 0, limit) + 1
    several_lines = [cell.span() for cell in _pattern(_WITH_QUOTE, separator).finditer(data) if b"\n" in cell[0]]
    for first, last in reversed(several_lines):
        if first < end < last:
            end = data.rfind(b"\n", 0, first) + 1
    return end


def with_regular_quotes(data: Data, start: int, separator: str, path: Path, lines_above: int) -> bytes:
    """The rows from `start` on, with each cell that has a quote written again."""
    rows = data[start:]

    def regular(cell: re.Match[bytes]) -> bytes:
        content = _content(cell)
        if cell["bare"] and content.lstrip().startswith(b'"') and content.count(b'"') % 2:
            line = lines_above + data[: start + cell.start()].count(b"\n") + 1
            raise CounterfoilError(f"{path} has a quote that is not closed, in line {line:,}.")
        return b'"' + content.replace(b'"', b'""') + b'"'

    return _pattern(_WITH_QUOTE, separator).sub(regular, rows)


def count_cells(data: Data, start: int, separator: str) -> Array:
    """The number of cells in each row of text with regular quotes."""
    others = bytes({*range(256)} - {QUOTE, LINE_END, ord(separator)})
    parts = scan(lambda _, piece: piece.tobytes().translate(None, others), data, start)
    marks = np.frombuffer(b"".join([*parts, b"\n" * (data[-1:] != b"\n")]), np.uint8)
    if (quotes := marks == QUOTE).any():
        marks = marks[~(np.logical_xor.accumulate(quotes) | quotes)]
    return np.diff(np.flatnonzero(marks == LINE_END), prepend=-1)
