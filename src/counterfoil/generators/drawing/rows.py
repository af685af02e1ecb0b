"""Independent rows, in blocks that are known in advance."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.sampler import Outlet, Pack
from counterfoil.parallel import Workers
from counterfoil.progress import track

FEWEST_JOBS = 64  # before blocks are joined


@dataclass(frozen=True)
class RowSampler:
    block: Callable[[Array, np.random.Generator], pl.DataFrame]  # the rows with these numbers
    total: int
    block_rows: int
    blocks: Blocks
    most_joined: int = 1  # blocks in a batch: a large sample is better off with fewer, larger parts

    def batches(self, workers: Workers, outlet: Outlet) -> Iterator[Any]:
        step = self.block_rows * int(np.clip(self.total // self.block_rows // FEWEST_JOBS, 1, self.most_joined))
        jobs = ((start, min(start + step, self.total)) for start in range(0, self.total, step))
        with track("Drawing rows", self.total) as advance:
            for batch in workers.in_order(partial(self._batch, outlet.pack), jobs):
                advance(step)
                yield batch

    def _batch(self, pack: Pack, span: tuple[int, int]) -> Any:
        blocks = [
            self.block(np.arange(start, min(start + self.block_rows, self.total)), self.blocks.rng(start))
            for start in range(*span, self.block_rows)
        ]
        return pack(pl.concat(blocks))
