"""A ledger from rules alone."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import polars as pl

from counterfoil.simulator import bank
from counterfoil.simulator.config import BankConfig, configure


def simulate(
    config: BankConfig | str | Path | None = None,
    *,
    num_accounts: int | None = None,
    start: date | str | None = None,
    end: date | str | None = None,
    locale: str | None = None,
    fraud_rate: float | None = None,
    categories: Mapping[str, Mapping[str, Any]] | None = None,
    seed: int | None = None,
) -> pl.DataFrame:
    """Return the transactions of an invented bank, by account and then by time.

    `config` is a TOML file or a `BankConfig`. The keywords override its settings.
    """
    settings = configure(
        config, accounts=num_accounts, start=start, end=end, locale=locale, fraud_rate=fraud_rate, categories=categories
    )
    return bank.simulate(settings, seed=seed)
