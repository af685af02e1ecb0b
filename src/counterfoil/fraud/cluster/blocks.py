"""Parquet data cut into blocks of rows, which the workers read for themselves."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl
import pyarrow.parquet as pq
from dask.sizeof import sizeof
from distributed import Client

from counterfoil.cluster.workers import Cluster
from counterfoil.errors import CounterfoilError
from counterfoil.files import parquet, read
from counterfoil.files.formats import format_name
from counterfoil.files.layout import Layout
from counterfoil.files.parts import partition_of
from counterfoil.files.place import Place
from counterfoil.fraud.spread import Spread

FEWEST_ROWS, MOST_ROWS, MOST_CELLS = 1000, 500_000, 10_000_000  # of a block
BLOCKS_A_THREAD = 2

# A worker that knows the size of what it holds can spill it to disk. Workers import this module to read a block.
sizeof.register(pl.DataFrame)(pl.DataFrame.estimated_size)


@dataclass(frozen=True)
class _File:
    path: Path
    size: int
    rows: int
    partition: dict[str, str | None]  # the columns that its folders' names give

    def read(self, start: int, rows: int) -> pl.DataFrame:
        if not (self.path.is_file() and self.path.stat().st_size == self.size):
            raise CounterfoilError(
                f"A worker does not find {self.path} as it was here. All machines need the same data at that path."
            )
        try:
            frame = pl.scan_parquet(self.path, glob=False, hive_partitioning=False).slice(start, rows).collect()
        except parquet.DAMAGE as error:
            raise CounterfoilError(f"{self.path} is damaged, or may not be read.") from error
        added = {name: pl.lit(value, pl.String) for name, value in self.partition.items() if name not in frame}
        return frame.with_columns(**added)


Stretch = tuple[_File, int, int]  # with its first row and its length


@dataclass(frozen=True)
class Block:
    """Consecutive rows, of one file or of several."""

    stretches: list[Stretch]
    schema: pl.Schema

    def __len__(self) -> int:
        return sum(rows for _, _, rows in self.stretches)

    def read(self) -> pl.DataFrame:
        frames = (file.read(start, rows) for file, start, rows in self.stretches)
        return pl.concat(pl.DataFrame([frame[name] for name in self.schema]).cast(self.schema) for frame in frames)


@dataclass
class Blocks:
    cluster: Cluster
    blocks: list[Block]
    layout: Layout

    @classmethod
    def of(cls, data: Any, cluster: Cluster) -> Self:
        """Only the files' footers are read."""
        files, place = _files(data), Place.of(data)
        heads = [read.Piece(file.path, file.read(0, 0), Layout()) for file in files]
        read.joined(heads, place)  # refuses parts that are not of one table
        notes = pq.read_schema(files[0].path).metadata or {}
        empty = pl.concat([head.frame for head in heads], how="diagonal_relaxed")
        empty, layout = parquet.from_saved_frame(empty, notes.get(b"pandas"))
        even = -(-sum(file.rows for file in files) // (BLOCKS_A_THREAD * threads_of(cluster.client)))
        size = int(np.clip(min(even, MOST_CELLS // empty.width), FEWEST_ROWS, MOST_ROWS))
        return cls(cluster, [Block(own, empty.schema) for own in _cut(files, size)], layout)

    def __len__(self) -> int:
        return sum(map(len, self.blocks))

    def spread(self, typed: Callable[[pl.DataFrame], pl.DataFrame]) -> Spread:
        futures = self.cluster.client.map(lambda block: typed(block.read()), self.blocks, pure=False)
        return Spread(self.cluster, futures, np.array([len(block) for block in self.blocks]))


def threads_of(client: Client) -> int:
    return max(sum(client.nthreads().values()), 1)


def _files(data: Any) -> list[_File]:
    place = Place.named_by(data)
    if place and not (place.is_database or place.has_parts or Path(place).is_file()):
        raise CounterfoilError(f"There is no file {place}.")
    paths = read.streamable_files(place) if place else []
    if not (place and paths and format_name(paths[0]) == "parquet"):
        raise CounterfoilError(
            f"--scheduler reads a file, a folder or a glob of Parquet, and {place or 'a frame'} is not that. "
            "Write it as Parquet first, as with: counterfoil convert DATA -o parts/"
        )
    files = [
        _File(path.absolute(), path.stat().st_size, rows, partition_of(path, place))
        for path in paths
        if (rows := parquet.count_rows(path))
    ]
    if not files:
        raise CounterfoilError(f"{place} has no rows.")
    return files


def _cut(files: list[_File], size: int) -> list[list[Stretch]]:
    blocks: dict[int, list[Stretch]] = {}
    done = 0
    for file in files:
        for block in range(done // size, (done + file.rows - 1) // size + 1):
            start, end = max(block * size - done, 0), min((block + 1) * size - done, file.rows)
            blocks.setdefault(block, []).append((file, start, end - start))
        done += file.rows
    return list(blocks.values())
