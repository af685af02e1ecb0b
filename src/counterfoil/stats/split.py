"""Setting real data aside, so that nothing is tested on what it was trained on."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import Schema


def owners(frame: pl.DataFrame, schema: Schema) -> Array:
    """Each row's owner as a code from 0: its account, or the row itself where there is no account column."""
    if schema.roles.account is None:
        return np.arange(frame.height)
    codes = frame[schema.roles.account].rank("dense").fill_null(0).to_numpy().astype(np.int64)
    return codes - codes.min(initial=1)


def hold_out(
    frame: pl.DataFrame, schema: Schema, share: float, seed: int | None = None
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Split into (train, holdout) at random, keeping each account whole and the rows in their order."""
    if not 0 < share < 1:
        raise CounterfoilError(f"The share to hold out must be between 0 and 1, not {share}.")
    owner = owners(frame, schema)
    one_statement = schema.shape == "ledger" and schema.roles.account is None
    count = 1 if one_statement else int(owner.max(initial=-1)) + 1
    if count < 2:
        unit = "accounts" if schema.shape == "ledger" or schema.roles.account else "rows"
        raise CounterfoilError(f"Holding data out needs at least 2 {unit}; there is {count}.")
    held_count = min(max(round(share * count), 1), count - 1)
    # A stream of its own: rows that were shuffled with the same seed would otherwise be split by their old order.
    held = np.random.default_rng(seed).spawn(1)[0].permutation(count)[owner] < held_count
    return frame.filter(~held), frame.filter(held)
