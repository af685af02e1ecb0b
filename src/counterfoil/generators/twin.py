"""Learning a twin of typed data."""

import logging
import time
from typing import Any

import numpy as np
import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.generators.checkpoint import seed_of_run
from counterfoil.generators.ledger_twin import LedgerTwin
from counterfoil.generators.methods import DEFAULTS, choose
from counterfoil.generators.request import check_seed
from counterfoil.generators.settings import FitSettings
from counterfoil.generators.table_twin import TableTwin
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.thinning import Thinning
from counterfoil.schema.model import Column, Schema

logger = logging.getLogger(__name__)

FEWEST_ROWS = 20
RESERVED_TIME = 0.1  # of the limit, for what follows the last model


def learn(
    frame: pl.DataFrame,
    schema: Schema,
    *,
    method: str | None = None,
    seed: int | None = None,
    max_time: float | None = None,
    keep_categories: bool = False,
    accounts: tuple[pl.DataFrame, Schema] | None = None,
    thinning: Thinning | None = None,
    **training: Any,
) -> TableTwin | LedgerTwin:
    """Fit `method` within `max_time` seconds. With `keep_categories`, no category or text is private.

    `thinning` says that `frame` is the part of a ledger that it kept. `training` has the other fields of `FitSettings`.
    """
    check_seed(seed)
    if max_time is not None and not max_time > 0:
        raise CounterfoilError("--max-time must be more than 0 seconds.")
    deadline = time.monotonic() + (max_time or np.inf) * (1 - RESERVED_TIME)
    settings = FitSettings(deadline=deadline, may_copy=keep_categories, **training)
    method = choose(method, schema.shape, settings)
    if len(frame) < (1 if method == DEFAULTS["ledger"] else FEWEST_ROWS):  # a short statement can test an importer
        raise CounterfoilError(f"A twin needs at least {FEWEST_ROWS} rows to learn from, and there are {len(frame)}.")
    if keep_categories:
        schema = schema.model_copy(deep=True)
        schema.roles.keep += [column.name for column in schema.columns if _is_category(frame, column, schema)]
    account = schema.roles.account
    if (frame[account].n_unique() if account else 1 if schema.shape == "ledger" else FEWEST) < FEWEST:
        logger.warning(
            f"There are fewer than {FEWEST} accounts. Names are invented and amounts and paydays are shifted, but the "
            "twin still shows these people's habits and is not fit for sharing."
        )
    if accounts and schema.shape == "table":
        raise CounterfoilError("--accounts-table goes with a ledger, but the data is a table.")
    if settings.checkpoint:
        seed = seed_of_run(settings.checkpoint, frame, schema, method, seed)
    rng = np.random.default_rng(seed)
    if schema.shape == "ledger":
        return LedgerTwin.fit(frame, schema, accounts, method, rng, settings, thinning)
    return TableTwin.fit(frame, schema, method, rng, settings)


def _is_category(frame: pl.DataFrame, column: Column, schema: Schema) -> bool:
    """An identifier that repeats, such as a merchant's number, counts as one."""
    if column.type == "identifier":
        return column.name != schema.roles.account and frame[column.name].drop_nulls().is_duplicated().any()
    return column.type in ("category", "text")
