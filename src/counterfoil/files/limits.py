"""The sizes past which data is refused."""

from counterfoil.errors import CounterfoilError

MAX_COLUMNS = 5_000
MAX_CELL_BYTES = 100_000
MAX_TEXT_BYTES = 8 << 30  # held at once
MAX_SCANNED_ROWS = 1_000_000_000  # gone through in batches

# A small file can stand for a huge table. Past the first size, the second is how many times larger it may become.
FREELY_UNPACKED_BYTES, MAX_COMPRESSION = 256 << 20, 200
FREE_CELLS, MAX_CELLS_A_BYTE = 50_000_000, 4


def check_columns(count: int, what: object) -> None:
    if count > MAX_COLUMNS:
        raise CounterfoilError(f"{what} has {count:,} columns. The limit is {MAX_COLUMNS:,}.")


def check_rows(count: int, what: object) -> None:
    if count > MAX_SCANNED_ROWS:
        raise CounterfoilError(f"{what} has more than the limit of {MAX_SCANNED_ROWS:,} rows.")


def check_cell(longest: int, where: str) -> None:
    if longest > MAX_CELL_BYTES:
        raise CounterfoilError(f"{where} has a cell of {longest:,} bytes. The limit is {MAX_CELL_BYTES:,}.")
