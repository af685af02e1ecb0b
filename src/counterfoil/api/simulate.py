"""A ledger from rules alone."""

import logging
from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

from counterfoil.files.write import Named, check_data_output, write
from counterfoil.simulator import bank
from counterfoil.simulator.config import BankConfig, configure

logger = logging.getLogger(__name__)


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
    output: Named | None = None,
) -> Any:
    """Return the transactions of an invented bank as a Polars frame, by account and then by time.

    `config` is a TOML file or a `BankConfig`. The keywords override its settings. With `output`, the rows are written
    there a block at a time, so that they need not fit in memory, and nothing is returned.
    """
    place = None if output is None else check_data_output(output, [config])
    settings = configure(
        config, accounts=num_accounts, start=start, end=end, locale=locale, fraud_rate=fraud_rate, categories=categories
    )
    if place is None:
        return bank.simulate(settings, seed=seed)
    write(bank.batches(settings, seed=seed), place)
    logger.info(f"Wrote {settings.accounts:,} accounts, {settings.start} to {settings.end}, to {place}")
    return None
