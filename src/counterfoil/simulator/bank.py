"""The whole bank, written in blocks of accounts that each have their own random stream."""

from collections.abc import Iterator
from datetime import datetime, time

import numpy as np
import polars as pl

from counterfoil import parallel, progress
from counterfoil.arrays import Array
from counterfoil.generators.request import check_seed
from counterfoil.simulator.balances import with_balances
from counterfoil.simulator.clients import Clients
from counterfoil.simulator.config import DAYS_PER_MONTH, BankConfig
from counterfoil.simulator.fraud import frauds
from counterfoil.simulator.recurring import outgoings, salaries
from counterfoil.simulator.rows import DAY, to_cents
from counterfoil.simulator.spending import everyday
from counterfoil.simulator.world import World

__all__ = ["BankConfig", "batches", "simulate"]

ROWS_PER_BLOCK = 200_000
MOST_ACCOUNTS_PER_BLOCK = 5_000
FIRST_ACCOUNT_ID = 10_000_000
FIRST_TRANSACTION_ID = 1_000_000_001
LOWEST_MONTHLY_SPENDING = 600


def simulate(config: BankConfig | None = None, *, seed: int | None = None) -> pl.DataFrame:
    """Every transaction of a simulated bank, by account and then by time."""
    return pl.concat(batches(config or BankConfig(), seed=seed), rechunk=True)


def batches(config: BankConfig, *, seed: int | None = None) -> Iterator[pl.DataFrame]:
    """The same rows as `simulate`, a block of whole accounts at a time."""
    check_seed(seed)
    rng = np.random.default_rng(seed)
    world = World(config, rng)
    ids = FIRST_ACCOUNT_ID + np.sort(rng.choice(9 * FIRST_ACCOUNT_ID, config.accounts, replace=False))
    size = min(max(int(ROWS_PER_BLOCK / config.rows_per_account), 1), MOST_ACCOUNTS_PER_BLOCK)
    jobs = ((ids[first : first + size], rng.spawn(1)[0]) for first in range(0, len(ids), size))
    next_id = FIRST_TRANSACTION_ID
    with progress.track("Simulating", config.accounts) as advance:
        for block in parallel.in_order(lambda job: _block(world, *job), jobs):
            yield block.select(pl.int_range(next_id, next_id + len(block)).alias("transaction_id"), pl.all())
            next_id += len(block)
            advance(block["account_id"].n_unique())


def _block(world: World, ids: Array, rng: np.random.Generator) -> pl.DataFrame:
    config, clients = world.config, Clients(world, rng, len(ids))
    in_period = pl.col("second").is_between(0, config.days * DAY, closed="left")
    spent = pl.concat([everyday(world, clients, rng), outgoings(world, clients, rng)]).filter(in_period)
    # Pay follows from spending, so that balances make sense whatever categories the settings give.
    monthly = _monthly_spending(spent, clients, config.days / DAYS_PER_MONTH)
    earned = salaries(world, rng, monthly * rng.uniform(0.98, 1.25, clients.count)).filter(in_period)
    honest = pl.concat([spent, earned]).with_columns(is_fraud=False)
    wanted = len(honest) * config.fraud_rate / (1 - config.fraud_rate)
    stolen = frauds(world, clients, rng, wanted).filter(in_period).with_columns(is_fraud=True)
    ledger = with_balances(world, pl.concat([honest, stolen]), to_cents(monthly * clients.cushion))
    return ledger.select(
        account_id=pl.Series(ids).gather(ledger["account"]),
        timestamp=datetime.combine(config.start, time()) + pl.duration(seconds="second"),
        category="category",
        channel="channel",
        reference="reference",
        # NumPy divides exactly, so each amount is the float nearest to its two decimals.
        amount=ledger["cents"].to_numpy() / 100,
        balance=ledger["balance"].to_numpy() / 100,
        is_fraud=pl.col("is_fraud").cast(pl.Int64),
    )


def _monthly_spending(spent: pl.DataFrame, clients: Clients, months: float) -> Array:
    total = -np.bincount(spent["account"].to_numpy(), spent["cents"].to_numpy(), clients.count) / 100
    return np.maximum(total / max(months, 1), LOWEST_MONTHLY_SPENDING * clients.wealth)
