"""The data sets, the roles of their columns, and their split into train and holdout halves."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

import counterfoil as cf
from counterfoil.files.source import load
from counterfoil.stats.split import hold_out

PARTS = ("train.parquet", "holdout.parquet")
SIMULATED_ACCOUNTS = 300


@dataclass(frozen=True)
class Case:
    """`file` is relative to the data folder; without one the case is simulated. `drop` is kept from every generator."""

    file: str | None
    roles: dict[str, Any]
    drop: list[str] = field(default_factory=list)


CASES = {
    "bank_marketing": Case("tables/bank_marketing.csv.gz", {"label": "y"}),
    "adult": Case("tables/adult.csv.gz", {"label": "income"}),
    "card_default": Case("tables/card_default.csv.gz", {"label": "has_default"}),
    "ulb_cards": Case("fraud/ulb_cards.parquet", {"label": "Class"}),
    "berka": Case(
        "ledgers/berka_trans.csv.gz",
        {
            "account": "account_id",
            "time": "date",
            "amount": "amount",
            "balance": "balance",
            "kind": ["type", "operation", "k_symbol"],
            "money_in": ("type", "PRIJEM"),
        },
        drop=["trans_id", "bank", "account"],
    ),
    "purchase_cards": Case(
        "ledgers/purchase_cards.csv.gz",
        {"account": "CARDNUM", "time": "DATE", "amount": "AMOUNT", "kind": ["TRANSTYPE"], "party": "MERCHDESCRIPTION"},
        drop=["MERCHNUM", "MERCHZIP"],
    ),
    "simulated": Case(
        None,
        {
            "account": "account_id",
            "time": "timestamp",
            "amount": "amount",
            "balance": "balance",
            "kind": ["category", "channel"],
            "party": "reference",
            "label": "is_fraud",
        },
        drop=["transaction_id"],
    ),
}


def halves(name: str, data: Path) -> list[pl.DataFrame]:
    """Train and holdout: as they are where `data` holds them ready-made, or else cut from the case's file."""
    case = CASES[name]
    if (data / name / PARTS[0]).exists():
        return [pl.read_parquet(data / name / part) for part in PARTS]
    whole = data / case.file if case.file else cf.simulate(num_accounts=SIMULATED_ACCOUNTS, seed=0)
    source = load(whole, ignore=case.drop, **case.roles)
    # pandas, which the peers need, has no type for plain dates.
    frame = source.frame.cast({pl.Date: pl.Datetime})
    if "account" in case.roles:
        frame = frame.sort(case.roles["account"], case.roles["time"], maintain_order=True)
    return list(hold_out(frame, source.schema, 0.5, seed=0))
