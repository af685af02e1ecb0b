"""Measure the default fraud detector on public data, beside plain XGBoost with and without SMOTE.

docs/fraud.md lists the files that DATA holds. Times mean something only on an otherwise idle machine.
"""

import tempfile
from datetime import datetime
from pathlib import Path
from typing import Annotated

import numpy as np
import polars as pl
import typer
from harness import Data, chosen, launch, names_of, show, show_header
from imblearn.over_sampling import SMOTE
from sklearn.metrics import average_precision_score
from sklearn.model_selection import StratifiedKFold
from timing import COUNTERFOIL, complete, timed
from xgboost import XGBClassifier

import counterfoil as cf

LIVE_ROWS = 3000


def judge(case, figure, value, target, met):
    show(case, figure, value, f"{target}: {'met' if met else 'MISSED'}")


def note(case, figure, value):
    show(case, figure, value, "")


def ours(train, test, label, fraud, seed=0):
    scores = cf.FraudDetector(label=label, seed=seed).fit(train).score_rows(test.drop(label))["fraud_score"]
    return average_precision_score(fraud, scores)


def references(numbers, fraud, train, test):
    """XGBoost's defaults on the training rows as they are, and after SMOTE."""
    plain = numbers[train], fraud[train]
    return [
        average_precision_score(fraud[test], XGBClassifier().fit(*rows).predict_proba(numbers[test])[:, 1])
        for rows in (plain, SMOTE(random_state=0).fit_resample(*plain))
    ]


def ulb(data, seeds):
    rows = pl.read_parquet(data / "fraud/ulb_cards.parquet").sort("Time", maintain_order=True)
    fraud, cut = rows["Class"].to_numpy() == 1, int(0.7 * len(rows))
    found = [ours(rows[:cut], rows[cut:], "Class", fraud[cut:], seed) for seed in range(seeds)]
    judge("ulb_cards", "average precision", f"{found[0]:.3f}", ">= 0.81", found[0] >= 0.81)
    if seeds > 1:
        note("ulb_cards", f"the same over {seeds} seeds", f"{min(found):.3f} to {max(found):.3f}")
    plain, smote = references(rows.drop("Class", "Time").to_numpy(), fraud, slice(cut), slice(cut, None))
    note("ulb_cards", "XGBoost; with SMOTE", f"{plain:.3f}; {smote:.3f}")


def cross_validated(case, rows, label, positive, row_id=()):
    fraud = (rows[label] == positive).to_numpy()
    numbers = rows.drop(label, *row_id).to_dummies(pl.selectors.string()).cast(pl.Float64).to_numpy()
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(numbers, fraud)
    found = [[ours(rows[a], rows[b], label, fraud[b]), *references(numbers, fraud, a, b)] for a, b in folds]
    own, plain, smote = np.mean(found, axis=0)
    judge(case, "average precision, 5 folds", f"{own:.3f}", ">= both below", own >= max(plain, smote))
    note(case, "XGBoost; with SMOTE", f"{plain:.3f}; {smote:.3f}")


def insurance(data, seeds):
    rows = pl.read_csv(data / "fraud/insurance_claims.csv.gz")
    cross_validated("insurance_claims", rows, "FraudFound_P", 1, ["PolicyNumber"])


def bank(data, seeds):
    rows = pl.read_csv(data / "tables/bank_marketing.csv.gz", separator=";", infer_schema_length=None)
    cross_validated("bank_marketing", rows.drop("duration"), "y", "yes")


def seconds_of(folder, *arguments):
    return complete([*COUNTERFOIL, *arguments], Path(folder, "log")).seconds


def handbook(data, seeds):
    case, path, when = "handbook_simulated", data / "fraud/handbook_simulated.parquet", pl.col("TX_DATETIME")
    rows = pl.read_parquet(path)
    past = rows.filter(when < datetime(2018, 8, 8))
    test = rows.filter(when.is_between(datetime(2018, 8, 8), datetime(2018, 8, 15), closed="left"))
    with tempfile.TemporaryDirectory() as name:
        train, model, scored = (Path(name, file) for file in ("train.parquet", "model.cfm", "scored.parquet"))
        rows.filter(when < datetime(2018, 8, 1)).write_parquet(train)
        seconds = seconds_of(name, "fraud", "train", train, "--label-delay", "7d", "-o", model)
        judge(case, "seconds to train, whole command", f"{seconds:.1f}", "< 60", seconds < 60)
        seconds = seconds_of(name, "fraud", "score", model, path, "--history", path, "-o", scored)
        rate = len(rows) / seconds
        judge(case, "rows a second, all rows, whole command", f"{rate:,.0f}", ">= 200,000", rate >= 200_000)
        detector = cf.load(model)
    rate = len(rows) / timed(detector.predict_proba, rows, history=rows)[1].seconds
    judge(case, "rows a second, all rows, predict_proba", f"{rate:,.0f}", ">= 200,000", rate >= 200_000)
    unlabelled = test.drop("TX_FRAUD")
    scores, cost = timed(lambda: detector.predict_proba(unlabelled, history=past)[:, 1])
    note(case, "rows a second, test week on its history", f"{len(test) / cost.seconds:,.0f}")
    found = average_precision_score(test["TX_FRAUD"], scores)
    judge(case, "average precision", f"{found:.3f}", ">= 0.81", found >= 0.81)
    live = detector.live(past)
    answers, waits = zip(*(timed(live.score, row) for row in unlabelled[:LIVE_ROWS].to_dicts()), strict=True)
    slow = 1000 * np.quantile([wait.seconds for wait in waits], 0.99)
    judge(case, "live: milliseconds at the 99th percentile", f"{slow:.1f}", "<= 10", slow <= 10)
    apart = np.abs(answers - scores[:LIVE_ROWS]).max()
    judge(case, "live: largest difference from batch", f"{apart:.1g}", "< 1e-9", apart < 1e-9)


CASES = {case.__name__: case for case in (ulb, handbook, insurance, bank)}


def main(
    data: Data,
    cases: Annotated[list[str] | None, names_of(CASES, typer.Argument)] = None,
    seeds: Annotated[int, typer.Option(min=1, help="Train this many times on ulb_cards.")] = 1,
):
    picked = chosen(cases, CASES)
    show_header("Data", "Figure", "Measured", "Target")
    for name in picked:
        CASES[name](data, seeds)


if __name__ == "__main__":
    launch(main, about=__doc__)
