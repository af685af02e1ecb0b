"""Frames that wait on disk until they are needed."""

import io
import tempfile
from array import array
from collections.abc import Iterator
from pathlib import Path
from typing import Self

import polars as pl


class Shelf:
    """Its file has no name, so nothing is left behind even if the process is killed."""

    def __init__(self, folder: Path) -> None:
        self._file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._ends = array("q", [0])

    def add(self, frame: pl.DataFrame) -> int:
        """Gives the number to fetch the frame by."""
        packed = io.BytesIO()  # Python does the writing, so that a full disk is an OSError
        frame.write_ipc_stream(packed, compression="lz4", compat_level=pl.CompatLevel.oldest())
        self._file.seek(self._ends[-1])
        self._ends.append(self._ends[-1] + self._file.write(packed.getbuffer()))
        return len(self._ends) - 2

    def __getitem__(self, number: int) -> pl.DataFrame:
        self._file.seek(self._ends[number])
        return pl.read_ipc_stream(self._file.read(self._ends[number + 1] - self._ends[number]))

    def __iter__(self) -> Iterator[pl.DataFrame]:
        for number in range(len(self._ends) - 1):
            yield self[number]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._file.close()
