"""The twin of a table: prepare, method, restore."""

import logging
import time
from collections.abc import Iterator
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.generators.base import Twin
from counterfoil.generators.contract import Blocks, TableMethod
from counterfoil.generators.methods import METHODS, model_class
from counterfoil.generators.request import Request
from counterfoil.generators.settings import FitSettings
from counterfoil.parallel import in_order
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rules import find_rules
from counterfoil.prepare.table import Table
from counterfoil.prepare.vocabulary import Keys
from counterfoil.prepare.where import allowed_values, among, as_conditions
from counterfoil.progress import track
from counterfoil.schema.model import Schema
from counterfoil.stats.split import owners

logger = logging.getLogger(__name__)

BLOCK_ROWS = 16_384
# Binning and counting cannot be cut short. At this rate they take about half of a time limit on one core.
CELLS_A_SECOND, ALWAYS_LEARNED_ROWS = 250_000, 20_000
MOST_REDRAWS = 30
MOST_TRIED_IN_VAIN, MOST_BREAKING_ONE_RULE = 50_000, 1_000


class TableTwin(Twin):
    shape: Literal["table"] = "table"

    @classmethod
    def fit(
        cls, frame: pl.DataFrame, schema: Schema, method: str, rng: np.random.Generator, settings: FitSettings
    ) -> "TableTwin":
        with track("Preparing the columns"):
            preparation, table = Preparation.fit(frame, schema, owners(frame, schema), find_rules(frame, schema), rng)
        if METHODS[method].in_time_order and (clock := schema.roles.time or preparation.time):
            table = table.take(frame.select(pl.arg_sort_by(clock, maintain_order=True)).to_series().to_numpy())
        table = _affordable(table, settings.work_deadline, rng)
        if settings.extend:
            table = settings.extend(table, preparation)
        model = model_class(method, "table").fit(table, rng, settings)
        return cls(
            source=schema,
            rows=len(frame),
            preparation=preparation,
            treatment=preparation.treatment,
            method=method,
            model=model,
        )

    def batches(self, request: Request) -> Iterator[pl.DataFrame]:
        total, blocks = int(request.num_rows or self.rows), Blocks.of(request.seed)
        allowed = allowed_values(request.check_for(self.source), self.preparation)

        def block(start: int) -> pl.DataFrame:
            rows = np.arange(start, min(start + BLOCK_ROWS, total))
            columns = self._draw(len(rows), allowed, blocks.rng(start))
            restored = self.preparation.restore(columns, Keys(rows, rows, blocks.entropy))
            return pl.DataFrame([restored[name] for name in self.source.names])

        with track("Drawing rows", total) as advance:
            for frame in in_order(block, range(0, total, BLOCK_ROWS)):
                advance(len(frame))
                yield frame

    def _draw(self, count: int, allowed: dict[str, Array], rng: np.random.Generator) -> dict[str, Array]:
        """Rows that keep every rule and condition; those that a method gets wrong are drawn again."""
        model: TableMethod = self.model
        conditions = as_conditions(allowed, self.preparation)
        parts, missing, asked, tried = [], count, count, 0
        for _ in range(MOST_REDRAWS):
            columns = self.preparation.complete(model.draw(asked, conditions, rng))
            unmet = [~among(columns[name], values) for name, values in allowed.items()]
            broken = self.preparation.broken(columns)
            good = np.flatnonzero(~np.any([np.zeros(asked, bool), *broken, *unmet], axis=0))
            parts.append({name: values[good[:missing]] for name, values in columns.items()})
            if (missing := missing - len(good)) <= 0:
                return {name: np.concatenate([part[name] for part in parts]) for name in columns}
            patience = MOST_BREAKING_ONE_RULE if any(rows.all() for rows in broken) else MOST_TRIED_IN_VAIN
            if (tried := tried + asked) > patience and missing == count:
                break
            asked = min(2 * missing * asked // (len(good) + 1) + 16, 20 * asked, 2 * BLOCK_ROWS)
        raise CounterfoilError("Too few rows meet the conditions together with the data's rules. Ask for fewer.")


def _affordable(table: Table, deadline: float, rng: np.random.Generator) -> Table:
    """The table, or as many of its rows as can be learned from before the deadline."""
    rows = max((deadline - time.monotonic()) * CELLS_A_SECOND / len(table.columns), ALWAYS_LEARNED_ROWS)
    if rows >= len(table):
        return table
    logger.info(f"To keep --max-time, the model learns from {int(rows):,} of {len(table):,} rows.")
    return table.take(np.sort(rng.choice(len(table), int(rows), replace=False)))
