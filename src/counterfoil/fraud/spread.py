"""Rows that may lie on a cluster, and the few things that training does with rows wherever they lie."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.parallel import in_order

if TYPE_CHECKING:
    from counterfoil.cluster.workers import Cluster

ROWS_AT_ONCE = 20_000


@dataclass
class Spread:
    """A frame or an array in consecutive blocks on workers. Dask makes a block again if its worker is lost."""

    cluster: "Cluster"
    blocks: list[Any]  # futures
    sizes: Array

    def __len__(self) -> int:
        return int(self.sizes.sum())

    def __getitem__(self, rows: Array) -> Self:
        """The rows at distinct, ascending positions. Only a bit for each row is sent."""
        chosen = np.zeros(len(self), bool)
        chosen[rows] = True
        masks = np.split(chosen, np.cumsum(self.sizes)[:-1])
        sizes = np.array([np.count_nonzero(mask) for mask in masks])
        used = np.flatnonzero(sizes)
        blocks, bits = [self.blocks[place] for place in used], [np.packbits(masks[place]) for place in used]
        return type(self)(self.cluster, self.cluster.client.map(_chosen, blocks, bits, pure=False), sizes[used])

    def map(self, work: Callable[[Any], Any]) -> Self:
        """`work` gives a row for each row."""
        return type(self)(self.cluster, self.cluster.client.map(work, self.blocks, pure=False), self.sizes)

    def beside(self, array: Array) -> Self:
        """An array from this process, on the same cluster. The scheduler keeps it, so that it outlasts a worker."""
        blocks = np.array_split(array, min(len(self.blocks), len(array)))
        futures = self.cluster.client.map(np.asarray, blocks, pure=False)
        return type(self)(self.cluster, futures, np.array([len(block) for block in blocks]))

    def results(self) -> list[Any]:
        return [self.cluster.result(block) for block in self.blocks]


Table = pl.DataFrame | Spread
Codes = Array | Spread


def _chosen(block: Any, bits: Array) -> Any:
    return block[np.flatnonzero(np.unpackbits(bits))]


def mapped(work: Callable[[Any], Any], rows: Any) -> Any:
    """`work(rows)`, made and left where the rows are."""
    return rows.map(work) if isinstance(rows, Spread) else work(rows)


def held(rows: Any) -> Any:
    """The rows in this process."""
    if not isinstance(rows, Spread):
        return rows
    blocks = rows.results()
    return np.concatenate(blocks) if isinstance(blocks[0], np.ndarray) else pl.concat(blocks, how="vertical_relaxed")


def rows_at(rows: Any, positions: Array) -> Any:
    """Some rows in this process. `positions` may come in any order."""
    if not isinstance(rows, Spread):
        return rows[positions]
    distinct, order = np.unique(positions, return_inverse=True)
    return held(rows[distinct])[order]


def columns_of(table: Table) -> pl.Schema:
    return (rows_at(table, np.array([0])) if isinstance(table, Spread) else table).schema


def in_blocks(work: Callable[[Array], Array], codes: Codes) -> Array:
    """`work(codes)` in this process, made on all cores. Its last axis is the rows."""
    if isinstance(codes, Spread):
        return np.hstack(codes.map(partial(in_blocks, work)).results())
    if len(codes) <= ROWS_AT_ONCE:
        return work(codes)
    return np.hstack(list(in_order(work, np.array_split(codes, len(codes) // ROWS_AT_ONCE + 1))))
