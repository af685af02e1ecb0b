"""Drawing the twin of a table: rows that keep every rule and condition, restored."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.contract import Blocks, TableMethod
from counterfoil.generators.drawing.rows import RowSampler
from counterfoil.generators.request import Request
from counterfoil.prepare.vocabulary import Keys
from counterfoil.prepare.where import allowed_values, among, as_conditions

if TYPE_CHECKING:
    from counterfoil.generators.table_twin import TableTwin

BLOCK_ROWS = 16_384
BATCH_CELLS = 2_000_000
MOST_REDRAWS = 30
MOST_TRIED_IN_VAIN, MOST_BREAKING_ONE_RULE = 50_000, 1_000


def table_sampler(twin: "TableTwin", request: Request) -> RowSampler:
    blocks = Blocks.of(request.seed)
    table = _Table(twin, allowed_values(request.check_for(twin.source), twin.preparation), blocks.entropy)
    most_joined = max(BATCH_CELLS // (BLOCK_ROWS * len(twin.source.columns)), 1)
    return RowSampler(table.block, int(request.num_rows or twin.rows), BLOCK_ROWS, blocks, most_joined)


@dataclass(frozen=True)
class _Table:
    twin: "TableTwin"
    allowed: dict[str, Array]
    salt: int

    def block(self, rows: Array, rng: np.random.Generator) -> pl.DataFrame:
        restored = self.twin.preparation.restore(self._draw(len(rows), rng), Keys(rows, rows, self.salt))
        return pl.DataFrame([restored[name] for name in self.twin.source.names])

    def _draw(self, count: int, rng: np.random.Generator) -> dict[str, Array]:
        """Rows that a method gets wrong are drawn again."""
        model: TableMethod = self.twin.model
        preparation = self.twin.preparation
        conditions = as_conditions(self.allowed, preparation)
        parts, missing, asked, tried = [], count, count, 0
        for _ in range(MOST_REDRAWS):
            columns = preparation.complete(model.draw(asked, conditions, rng))
            unmet = [~among(columns[name], values) for name, values in self.allowed.items()]
            broken = preparation.broken(columns)
            good = np.flatnonzero(~np.any([np.zeros(asked, bool), *broken, *unmet], axis=0))
            parts.append({name: values[good[:missing]] for name, values in columns.items()})
            if (missing := missing - len(good)) <= 0:
                return {name: np.concatenate([part[name] for part in parts]) for name in columns}
            patience = MOST_BREAKING_ONE_RULE if any(rows.all() for rows in broken) else MOST_TRIED_IN_VAIN
            if (tried := tried + asked) > patience and missing == count:
                break
            asked = min(2 * missing * asked // (len(good) + 1) + 16, 20 * asked, 2 * BLOCK_ROWS)
        raise CounterfoilError("Too few rows meet the conditions together with the data's rules. Ask for fewer.")
