"""Writing typed rows to a file, whole or not at all."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic
from counterfoil.files.formats import format_of
from counterfoil.files.frames import restore
from counterfoil.files.layout import Layout

__all__ = ["restore", "write"]


def write(frames: pl.DataFrame | Iterable[pl.DataFrame], path: Path | str, layout: Layout | None = None) -> None:
    """Write a frame, or batches of one as they come, in the format that the extension names."""
    path = Path(path).expanduser()
    file_format = format_of(path)
    with atomic(path) as scratch:
        batches = iter([frames] if isinstance(frames, pl.DataFrame) else frames)
        if (first := next(batches, None)) is None:
            raise CounterfoilError(f"There are no rows to write to {path}.")
        file_format.write(chain([first], batches), scratch, layout or Layout())
