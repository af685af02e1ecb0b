"""The table of file formats. A format is a module with `read` and `write`, and a line here."""

from collections.abc import Iterable, Iterator
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Protocol, cast

from counterfoil.errors import CounterfoilError

if TYPE_CHECKING:
    import polars as pl

    from counterfoil.files.layout import Layout
    from counterfoil.files.options import Reading


class Format(Protocol):
    def read(self, path: Path, options: "Reading") -> "tuple[pl.DataFrame, Layout]":
        """The columns as the file holds them. Text that spells numbers or dates is parsed afterwards."""

    def write(self, frames: "Iterable[pl.DataFrame]", path: Path, layout: "Layout") -> None:
        """Write one or more batches of typed rows."""


class Streamed(Format, Protocol):
    """A format that can also be read without holding all of a file."""

    def count_rows(self, path: Path) -> int:
        """Quickly, and so perhaps only roughly."""

    def pieces(
        self, path: Path, options: "Reading", names: list[str] | None
    ) -> "Iterator[tuple[pl.DataFrame, Layout]]":
        """What `read` gives, some rows at a time. Columns that are not in `names` may be left out."""


# Modules are imported when they are needed, so that nobody waits for another format's library.
FORMATS = {
    "delimited": (".csv", ".csv.gz", ".tsv", ".tsv.gz", ".txt", ".txt.gz", ".tab", ".psv", ".dat"),
    "parquet": (".parquet", ".pq"),
    "arrow": (".arrow", ".feather", ".ipc", ".arrows"),
    "json_lines": (".jsonl", ".jsonl.gz", ".ndjson", ".ndjson.gz", ".json", ".json.gz"),
    "excel": (".xlsx", ".xlsm", ".xls", ".ods"),
    "statements.ofx": (".ofx", ".qfx", ".qbo"),
    "statements.camt": (".xml", ".camt", ".053", ".c53"),
    "statements.mt940": (".sta", ".mt940", ".940", ".swi"),
}
STREAMED = ("delimited", "parquet", "arrow")
ONLY_READ = {".xlsm": ".xlsx", ".xls": ".xlsx", ".ods": ".xlsx", ".json": ".jsonl", ".json.gz": ".jsonl.gz"}


def format_name(path: Path) -> str | None:
    return next((name for name, extensions in FORMATS.items() if path.name.lower().endswith(extensions)), None)


def is_statement(path: Path | None) -> bool:
    return path is not None and (format_name(path) or "").startswith("statements.")


def format_of(path: Path) -> Format:
    if (name := format_name(path)) is None:
        usual = ", ".join(extensions[0] for extensions in FORMATS.values())
        raise CounterfoilError(f"The format of {path} is not known. Its name should end in {usual} or .db.")
    return cast(Format, import_module(f"counterfoil.files.{name}"))
