"""Seeded data of ordinary and odd shapes, for any number of rows. Usage: python benchmarks/shapes.py NAME ROWS OUT

Columns depend on each other, `is_fraud` is rare and can be learned, and balances add up. Rows are made a block at a
time, so a file may be larger than memory.
"""

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from numpy.random import Generator

from counterfoil.files import write as files
from counterfoil.simulator import bank
from counterfoil.simulator.config import configure

Blocks = Iterator[pl.DataFrame]

BLOCK_ROWS = 500_000
WIDE_BLOCK_ROWS = 50_000
WIDE_COLUMNS = 300
FEW_NAMES, MANY_NAMES = 300, 100_000
ROWS_PER_ACCOUNT = 200
SHORT_ACCOUNT_ROWS = 3
FRAUD_RATE = 0.01
BANK_LAST_DAY = "2024-03-31"  # a quarter, so that a few thousand rows hold several accounts
START = np.datetime64("2015-01-01", "ms")
HOUR, YEAR = 3600, 365 * 24 * 3600
FIRST_ACCOUNT_ID = 10_000_000

KINDS = pl.Series(["groceries", "dining", "fuel", "clothing", "home", "health", "travel", "transfer"])
TYPICAL_AMOUNTS = np.array([28, 20, 50, 42, 33, 16, 190, 80])
GRADES = pl.Series(["basic", "bronze", "silver", "gold", "platinum"])
SYLLABLES = [consonant + vowel for consonant in "BDFGKLMNRS" for vowel in "AEIOU"]


def customers(rows: int, rng: Generator, names: int = FEW_NAMES) -> Blocks:
    """Twelve columns of mixed types, with blanks and one column derived from two others."""
    names = _affordable(names, rows)
    for numbers in _row_numbers(rows):
        count, employer = len(numbers), _names_for(numbers, names, rng)
        age = rng.integers(18, 85, count)
        wealth = rng.normal(size=count) + (age - 50) / 40 + np.sin(employer) / 2
        income, products = np.exp(10.3 + wealth / 2).round(-2), 1 + rng.poisson(np.exp(wealth / 3))
        limit = (income * rng.uniform(0.05, 0.3, count)).round(-2) + 500
        usage = rng.beta(2, 4, count)
        owed, online = (limit * usage).round(2), rng.random(count) < 1 - age / 100
        score = (620 + 60 * wealth - 120 * usage + rng.normal(0, 30, count)).round()
        yield pl.DataFrame(
            {
                "age": age,
                "employer": _names().gather(employer),
                "sector": KINDS.gather(employer % len(KINDS)),
                "grade": _graded(wealth + rng.normal(0, 0.5, count)),
                "income": income,
                "products": products,
                "credit_limit": limit,
                "owed": owed,
                "headroom": (limit - owed).round(2),
                "score": pl.Series(np.where(rng.random(count) < 0.1, np.nan, score), nan_to_null=True),
                "joined": (np.datetime64("2024-01-01") - rng.integers(0, (age - 17) * 200)),
                "is_fraud": _rare(8 * usage + 1.5 * online - wealth, rng),
            }
        )


def wide(rows: int, rng: Generator) -> Blocks:
    """Smooth numbers, amounts, counts and categories in turn, each a noisy view of two of ten hidden factors."""
    sources = np.random.default_rng(0).integers(0, 10, (WIDE_COLUMNS - 1, 2))  # the same for every seed
    views: list[tuple[str, Callable[[np.ndarray], Any]]] = [
        ("ratio", lambda x: x.round(4)),
        ("spend", lambda x: np.exp(4 + x).round(2)),
        ("visits", lambda x: rng.poisson(np.exp(x / 2))),
        ("grade", _graded),
    ]
    for numbers in _row_numbers(rows, WIDE_BLOCK_ROWS):
        hidden = rng.normal(size=(10, len(numbers)))
        columns = {
            f"{name}_{index}": view(0.7 * hidden[main] + 0.4 * hidden[minor] + rng.normal(0, 0.5, len(numbers)))
            for index, ((main, minor), (name, view)) in enumerate(zip(sources, itertools.cycle(views)))
        }
        yield pl.DataFrame(columns | {"is_fraud": _rare(2 * hidden[0] - hidden[1], rng)})


def simulated(rows: int, rng: Generator) -> Blocks:
    """The simulated bank, cut off after `rows` rows."""
    settings = configure(end=BANK_LAST_DAY, fraud_rate=FRAUD_RATE)
    while rows > 0:
        # Should the accounts fall short all the same, another bank follows.
        accounts = math.ceil(1.2 * rows / settings.rows_per_account) + 10
        for block in bank.batches(configure(settings, accounts=accounts), seed=int(rng.integers(2**32))):
            yield block.head(rows).drop("transaction_id")
            if (rows := rows - len(block)) <= 0:
                return


def accounts(rows: int, rng: Generator, length: int, names: int = FEW_NAMES) -> Blocks:
    """A year of accounts with `length` rows on average, in order of account and time."""
    names, first_account = _affordable(names, rows), 0
    for numbers in _row_numbers(rows):
        opens = rng.random(len(numbers)) < 1 / length
        account = first_account + opens.cumsum()
        first_account = account[-1] + 1
        payments = _payments(account, rng.integers(0, YEAR, len(numbers)), _names_for(numbers, names, rng), rng)
        opening = 50_000 + pl.col("account_id") % 97 * 3_001
        yield _with_balances(payments.sort("account_id", "timestamp"), opening)


def long_account(rows: int, rng: Generator) -> Blocks:
    """Ten years of one account."""
    opening = 5_000_000
    for numbers in _row_numbers(rows):
        seconds, party = _in_turn(numbers, rows, 10 * YEAR, rng), _names_for(numbers, _affordable(FEW_NAMES, rows), rng)
        block = _with_balances(_payments(np.zeros_like(numbers), seconds, party, rng), pl.lit(opening))
        opening = round(block["balance"][-1] * 100)
        yield block


def cards(rows: int, rng: Generator) -> Blocks:
    """A year of card payments in order of time, with no balances. Most cards see some fraud."""
    count = max(rows // ROWS_PER_ACCOUNT, 1)
    for numbers in _row_numbers(rows):
        account, party = rng.integers(0, count, len(numbers)), _names_for(numbers, _affordable(FEW_NAMES, rows), rng)
        payments = _payments(account, _in_turn(numbers, rows, YEAR, rng), party, rng)
        yield payments.with_columns(amount=payments["amount"].abs().to_numpy() / 100)


def _payments(account: np.ndarray, seconds: np.ndarray, party: np.ndarray, rng: Generator) -> pl.DataFrame:
    """Amounts, in cents, follow the party and the account. Transfers come in, and about pay for the rest."""
    kind, size = party % len(KINDS), rng.normal(size=len(party))
    cents = 1 + (100 * TYPICAL_AMOUNTS[kind] * np.exp(size / 2 + np.sin(party) / 3 + np.sin(account) / 3)).astype(int)
    online, night = rng.random(len(party)) < 0.1 + kind / 12, seconds // HOUR % 24 < 6
    return pl.DataFrame(
        {
            "account_id": FIRST_ACCOUNT_ID + account,
            "timestamp": START + 1000 * seconds,
            "category": KINDS.gather(kind),
            "channel": pl.Series(["card", "online"]).gather(online.astype(int)),
            "reference": _names().gather(party),
            "amount": np.where(kind == len(KINDS) - 1, 5 * cents, -cents),
            "is_fraud": _rare(1.5 * size + 2 * online + 2 * night, rng),
        }
    )


def _with_balances(payments: pl.DataFrame, opening: pl.Expr) -> pl.DataFrame:
    cents = payments.with_columns(balance=opening + pl.col("amount").cum_sum().over("account_id"))
    # NumPy divides exactly, so each is the float nearest to its two decimals.
    return cents.with_columns(**{name: cents[name].to_numpy() / 100 for name in ("amount", "balance")})


def _row_numbers(rows: int, size: int = BLOCK_ROWS) -> Iterator[np.ndarray]:
    return (np.arange(first, min(first + size, rows)) for first in range(0, rows, size))


def _in_turn(numbers: np.ndarray, rows: int, period: int, rng: Generator) -> np.ndarray:
    """Rising seconds, within the share of the period that falls to this block."""
    return np.sort(rng.uniform(numbers[0], numbers[-1] + 1, len(numbers)) * period / rows).astype(int)


def _affordable(names: int, rows: int) -> int:
    return max(min(names, rows // 3), 1)


def _names_for(numbers: np.ndarray, names: int, rng: Generator) -> np.ndarray:
    """Half of the rows go through the names in turn, so that each occurs. The others follow Zipf's law."""
    popular = ((names + 1) ** rng.random(len(numbers))).astype(int) - 1
    return rng.permutation(np.where(numbers % 2, popular, numbers // 2 % names))


@cache
def _names() -> pl.Series:
    return pl.Series(["".join(parts) for parts in itertools.product(SYLLABLES, repeat=3)]).shuffle(seed=0) + " LTD"


def _graded(level: np.ndarray) -> pl.Series:
    return GRADES.gather(np.digitize(level, [-0.8, 0, 0.8, 1.6]))


def _rare(risk: np.ndarray, rng: Generator) -> np.ndarray:
    noisy = risk + rng.logistic(size=len(risk))
    return (noisy > np.quantile(noisy, 1 - FRAUD_RATE)).astype(int)


@dataclass(frozen=True)
class Shape:
    """`roles` are keywords for the library. An odd shape is as odd as its name says from `full_rows` rows up."""

    blocks: Callable[[int, Generator], Blocks]
    roles: dict[str, Any]
    full_rows: int | None = None

    @property
    def is_ledger(self) -> bool:
        return "account" in self.roles


TABLE = {"label": "is_fraud"}
CARDS = TABLE | {
    "account": "account_id",
    "time": "timestamp",
    "amount": "amount",
    "kind": ["category", "channel"],
    "party": "reference",
}
LEDGER = CARDS | {"balance": "balance"}
SHAPES = {
    "table": Shape(customers, TABLE),
    "ledger": Shape(simulated, LEDGER),
    "cards": Shape(cards, CARDS),
    "wide": Shape(wide, TABLE, 10_000),
    "many_categories": Shape(partial(customers, names=MANY_NAMES), TABLE, 3 * MANY_NAMES),
    "many_parties": Shape(partial(accounts, length=ROWS_PER_ACCOUNT, names=MANY_NAMES), LEDGER, 3 * MANY_NAMES),
    "long_account": Shape(long_account, LEDGER, 100_000),
    "short_accounts": Shape(partial(accounts, length=SHORT_ACCOUNT_ROWS), LEDGER, 3_000_000),
}


def blocks(name: str, rows: int, seed: int = 0) -> Blocks:
    return SHAPES[name].blocks(rows, np.random.default_rng(seed))


def make(name: str, rows: int, seed: int = 0) -> pl.DataFrame:
    return pl.concat(blocks(name, rows, seed), rechunk=True)


def write(
    name: Annotated[str, typer.Argument(help=", ".join(SHAPES))],
    rows: Annotated[int, typer.Argument(min=1)],
    out: Annotated[Path, typer.Argument(help="Its extension picks the format.")],
    seed: int = 0,
) -> None:
    """Write seeded data of one shape."""
    if name not in SHAPES:
        raise typer.BadParameter(f"Choose a shape from {', '.join(SHAPES)}.")
    files.write(blocks(name, rows, seed), out)


if __name__ == "__main__":
    typer.run(write)
