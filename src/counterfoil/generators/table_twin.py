"""The twin of a table: prepare, method, restore."""

import logging
import time
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.generators.base import Twin
from counterfoil.generators.drawing.sampler import Sampler
from counterfoil.generators.drawing.table import table_sampler
from counterfoil.generators.methods import METHODS, model_class
from counterfoil.generators.request import Request
from counterfoil.generators.settings import FitSettings
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rules import find_rules
from counterfoil.prepare.table import Table
from counterfoil.progress import track
from counterfoil.schema.model import Schema
from counterfoil.stats.split import owners

logger = logging.getLogger(__name__)

# Binning and counting cannot be cut short. At this rate they take about half of a time limit on one core.
CELLS_A_SECOND, ALWAYS_LEARNED_ROWS = 250_000, 20_000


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

    def sampler(self, request: Request) -> Sampler:
        return table_sampler(self, request)


def _affordable(table: Table, deadline: float, rng: np.random.Generator) -> Table:
    """The table, or as many of its rows as can be learned from before the deadline."""
    rows = max((deadline - time.monotonic()) * CELLS_A_SECOND / len(table.columns), ALWAYS_LEARNED_ROWS)
    if rows >= len(table):
        return table
    logger.info(f"To keep --max-time, the model learns from {int(rows):,} of {len(table):,} rows.")
    return table.take(np.sort(rng.choice(len(table), int(rows), replace=False)))
