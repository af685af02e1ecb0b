"""The table of file formats. A format is a module with `read` and `write`, and a line here."""

from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files import delimited, parquet
from counterfoil.files.layout import Layout
from counterfoil.files.options import Reading


class Format(Protocol):
    def read(self, path: Path, options: Reading) -> tuple[pl.DataFrame, Layout]:
        """The columns as the file holds them. Text that spells numbers or dates is parsed afterwards."""

    def write(self, frames: Iterable[pl.DataFrame], path: Path, layout: Layout) -> None:
        """Write one or more batches of typed rows."""


FORMATS: dict[str, Format] = {
    ".csv": delimited,
    ".csv.gz": delimited,
    ".tsv": delimited,
    ".tsv.gz": delimited,
    ".txt": delimited,
    ".parquet": parquet,
    ".pq": parquet,
}


def format_of(path: Path) -> Format:
    for extension, found in FORMATS.items():
        if path.name.lower().endswith(extension):
            return found
    raise CounterfoilError(f"The format of {path} is not known. Its name should end in {', '.join(FORMATS)}.")
