"""The client-transactions article's generators, side by side on one small real ledger.

The article shows pictures and gives no figure to match, so each of its remarks gets a score from `evaluate`. Its
ledger has signed amounts, categories and no balance; the Berka ledger is cut to that form. As in the article, a
table generator sees the rows without their accounts. Its rows are then dealt to accounts at random.
"""

from typing import Any

import numpy as np
import polars as pl
from cases import CASES, halves
from harness import table
from timing import stopwatch

import counterfoil as cf
from counterfoil.evaluation.results import TwinResult

from .figures import cell
from .steps import Run, kept

CASE = "berka"
FILE = CASES[CASE].file
ACCOUNT, TIME, AMOUNT, KINDS = "account_id", "date", "amount", ["operation", "k_symbol"]
ROLES = {"account": ACCOUNT, "time": TIME, "amount": AMOUNT, "kind": KINDS}
OF_TABLES = ("copula", "ctgan", "tvae", "copula-gan")
METHODS = ("statistical", "tabgpt", "gpt2", *OF_TABLES, "ledger")
SHOWN = {
    "day_of_month": "Days of the month",
    "chi_square": "Chi-square, as V",
    "detection": "Detection",
    "kind_pairs": "Pairs of kinds",
    "monthly_payments": "Monthly payments",
}
LEARNED = {"kind_trained_on_twin": "Trained on the twin", "kind_trained_on_both": "On twin and real rows"}


def ledgers(run: Run, accounts: int) -> list[pl.DataFrame]:
    """The training accounts and the held-out ones."""
    signed = pl.when(pl.col("type") == "PRIJEM").then(pl.col(AMOUNT)).otherwise(-pl.col(AMOUNT))
    chosen = pl.col(ACCOUNT).unique().sort().sample(accounts, seed=0).implode()
    return [
        half.filter(pl.col(ACCOUNT).is_in(chosen)).select(ACCOUNT, pl.col(TIME).dt.date(), signed.alias(AMOUNT), *KINDS)
        for half in halves(CASE, run.data)
    ]


@kept
def twin(run: Run, method: str, accounts: int, epochs: int | None) -> tuple[pl.DataFrame, float]:
    """A twin of the training ledger's size, and the CPU seconds that fitting and sampling took."""
    real, spent = ledgers(run, accounts)[0], stopwatch()
    if method in OF_TABLES:
        rows = cf.fit(real.drop(ACCOUNT), method=method, shape="table", seed=0).sample(seed=0)
        dealt = pl.Series(ACCOUNT, np.random.default_rng(0).permutation(real[ACCOUNT].to_numpy()))
        rows = rows.with_columns(dealt).sort(ACCOUNT, TIME, maintain_order=True)
    else:
        rows = cf.fit(real, method=method, epochs=epochs, seed=0, **ROLES).sample(seed=0)
    return rows, spent().cpu_seconds


@kept
def judged(run: Run, method: str, accounts: int, epochs: int | None) -> TwinResult:
    real, held = ledgers(run, accounts)
    return cf.evaluate(real, twin(run, method, accounts, epochs)[0], holdout=held, **ROLES).results.twins[0]


def _steps(run: Run) -> dict[str, tuple[Any, ...]]:
    passes = dict.fromkeys(METHODS) | {"gpt2": run.gpt2_epochs}
    return {f"`{method}`": (run, method, run.accounts, epochs) for method, epochs in passes.items() if epochs != 0}


def _scores(result: TwinResult) -> dict[str, Any]:
    return {key: score for section in result.scores.values() for key, score in section.items()}


def fidelity(run: Run) -> str:
    def row(title: str, result: TwinResult, amounts: str, side: str) -> list[str]:
        amount, scores = next(column for column in result.columns if column.name == AMOUNT), _scores(result)
        found = [getattr(amount, amounts), *(getattr(scores[key], side) for key in SHOWN)]
        return [title, *(cell(own, ".2f") for own in found)]

    results = {title: judged(*step) for title, step in _steps(run).items()}
    return table(
        ["Rows", "Amounts", *SHOWN.values()],
        [
            *(row(title, result, "shape", "twin") for title, result in results.items()),
            row("Held-out real accounts", results["`ledger`"], "holdout_shape", "holdout"),
        ],
    )


def usefulness(run: Run) -> str:
    def row(title: str, step: tuple[Any, ...]) -> list[str]:
        (rows, seconds), scores = twin(*step), _scores(judged(*step))
        learned = (cell(scores[key].twin, ".2f") for key in LEARNED)
        return [title, *learned, f"{len(rows):,}", f"{(rows[AMOUNT] < 0).mean():.0%}", f"{seconds:.0f}"]

    steps, real = _steps(run), ledgers(run, run.accounts)[0]
    on_real = _scores(judged(*steps["`ledger`"]))["kind_trained_on_twin"].holdout
    return table(
        ["Rows", *LEARNED.values(), "Count", "Money out", "CPU seconds"],
        [
            *(row(title, step) for title, step in steps.items()),
            ["The real rows", cell(on_real, ".2f"), "", f"{len(real):,}", f"{(real[AMOUNT] < 0).mean():.0%}", ""],
        ],
    )


EXPERIMENTS = {"How like the real ledger": fidelity, "Learning the category, and cost": usefulness}
