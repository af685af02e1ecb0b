"""The private twin of a table."""

import logging
from functools import partial
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.contract import Blocks
from counterfoil.generators.drawing.rows import RowSampler
from counterfoil.generators.drawing.sampler import Sampler
from counterfoil.generators.private.base import PrivateTwin, Typed, treatment_of
from counterfoil.generators.private.codecs import Bins
from counterfoil.generators.private.columns import Learner, Part, cost
from counterfoil.generators.request import Request
from counterfoil.progress import track

logger = logging.getLogger(__name__)

BLOCK_ROWS, BLOCK_CELLS = 65_536, 2**22
COLUMNS_SHARE = 0.085  # of the budget, for each point of the average column's cost
LABEL_SHARE = 0.03  # a rare class has to be found before anything can be learned of it


class PrivateTable(PrivateTwin):
    shape: Literal["private table"] = "private table"
    part: Part
    rows_each: Bins | None = None  # of an account
    rows_each_shares: list[float] = []

    @classmethod
    def fit(cls, data: Typed, rng: np.random.Generator) -> "PrivateTable":
        schema, learner = data.schema, Learner(data.units, data.budget)
        costs = [cost(column) for column in schema.columns]
        each = COLUMNS_SHARE * data.budget.left / max(sum(own > 0 for own in costs), 1)
        with track("Finding bins and categories", len(costs)) as advance:
            for column, own in zip(schema.columns, costs, strict=True):
                share = each + (LABEL_SHARE / max(own, 1) if column.name == schema.roles.label else 0)
                learner.add_column(data.frame[column.name], column, column.name in data.in_digits, share)
                advance(1)
        if not learner.axes:
            raise CounterfoilError("Every column is an identifier, so there is nothing to learn.")
        last = schema.names[-1]
        if not schema.roles.label and last in learner.axes and len(learner.axes[last].counts.values) == 2:
            schema.roles.label = None if "label" in data.settled else last
        if (label := schema.roles.label) in learner.axes and len(learner.axes[label].counts.values) < 2:
            logger.warning(
                f"Only one class of {label!r} stands out from the noise. List them in a schema, or raise --epsilon."
            )
        bins, counts = data.rows_each or (None, None)
        return cls(
            source=schema,
            rows=data.rows,
            treatment=[treatment_of(column, learner.codecs.get(column.name)) for column in schema.columns],
            guarantee=data.guarantee,
            zones=data.zones,
            part=learner.learn(schema.roles.label, data.budget.left, rng),
            rows_each=bins,
            rows_each_shares=(counts.values / counts.values.sum()).tolist() if counts else [],
        )

    def sampler(self, request: Request) -> Sampler:
        block = partial(self._block, self._wanted(request, self.part.codecs))
        block_rows = min(BLOCK_ROWS, BLOCK_CELLS // len(self.source.columns))
        return RowSampler(block, int(request.num_rows or self.rows), block_rows, Blocks.of(request.seed))

    def _block(self, wanted: dict[str, pl.Series], rows: Array, rng: np.random.Generator) -> pl.DataFrame:
        allowed = {name: self.part.codecs[name].encode(values) for name, values in wanted.items()}
        cells = self.part.draw(len(rows), allowed, rng)
        decoded = self.part.decode(cells, rng)
        for name, values in wanted.items():  # any of the wanted values that lie in the cell
            order = np.argsort(allowed[name], kind="stable")
            first, last = (allowed[name][order].searchsorted(cells[name], side) for side in ("left", "right"))
            decoded[name] = values.gather(order[rng.integers(first, last)])
        return self._typed(decoded, {self.source.roles.account: rows[0] + self._owners(len(rows), rng)}, rows)

    def _owners(self, rows: int, rng: np.random.Generator) -> Array:
        if self.rows_each is None:
            return np.arange(rows)
        cells = rng.choice(len(self.rows_each_shares), rows, p=self.rows_each_shares)
        ends = np.cumsum(self.rows_each.decode(cells, rng).fill_null(1).to_numpy())
        return ends.searchsorted(np.arange(rows), "right")
