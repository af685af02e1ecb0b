"""What depends on the balance: overdraft fees, and moves to and from savings that keep it from drifting."""

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.simulator.rows import DAY, rows
from counterfoil.simulator.world import World

OVERDRAFT_FEE = 1200  # cents
SAVINGS_STEP = 5000  # cents


def with_balances(world: World, booked: pl.DataFrame, cushion: Array) -> pl.DataFrame:
    """Sort the rows, add those that open each month, and add the balance after each row, in cents.

    `cushion` is the lowest balance that each client aims for.
    """
    booked = booked.sort("account", "second", maintain_order=True)
    opens = (world.months.astype("M8[D]") - world.dates[0]).astype(int) * DAY
    change, dip = _monthly_changes(booked, opens, len(cushion))
    opening = cushion - dip[:, 0]
    fees, saved = np.zeros_like(change), np.zeros_like(change)
    balance = opening
    for month in range(1, len(opens)):
        lowest = balance + dip[:, month - 1]
        overdrawn, spare = lowest < 0, (lowest - cushion) // SAVINGS_STEP * SAVINGS_STEP
        fees[:, month] = overdrawn * OVERDRAFT_FEE
        saved[:, month] = np.where(overdrawn | (spare > 0), spare, 0)
        balance = balance + change[:, month - 1] - saved[:, month] - fees[:, month]

    added = [
        _opening_rows(saved, opens, category="savings", channel="transfer", reference="SAVINGS ACCOUNT"),
        _opening_rows(fees, opens, category="fee", channel="bank", reference="OVERDRAFT FEE"),
    ]
    ledger = pl.concat([*added, booked]).sort("account", "second", maintain_order=True)
    before = pl.Series(opening).gather(ledger["account"])
    return ledger.with_columns(balance=pl.col("cents").cum_sum().over("account") + before)


def _monthly_changes(booked: pl.DataFrame, opens: Array, accounts: int) -> tuple[Array, Array]:
    """For each account and month: the net change, and the lowest point on the way there."""
    month = np.searchsorted(opens, booked["second"].to_numpy(), side="right") - 1
    cell, cents = booked["account"].to_numpy() * len(opens) + month, booked["cents"].to_numpy()
    cells, first = np.unique(cell, return_index=True)
    running = np.cumsum(cents)
    change, dip = np.zeros((2, accounts * len(opens)), np.int64)
    change[cells] = np.add.reduceat(cents, first)
    dip[cells] = np.minimum(np.minimum.reduceat(running, first) - (running - cents)[first], 0)
    return change.reshape(accounts, -1), dip.reshape(accounts, -1)


def _opening_rows(paid: Array, opens: Array, **texts: str) -> pl.DataFrame:
    account, month = np.nonzero(paid)
    return rows(account, opens[month], -paid[account, month], **texts).with_columns(is_fraud=False)
