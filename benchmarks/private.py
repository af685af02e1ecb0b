"""Twins under differential privacy: Counterfoil beside TabularARGN with DP-SGD and smartnoise-synth's AIM.

Each is told the same: the types, the bounds and the categories. Runs already in the work folder are not repeated.
"""

import json
import sys
from itertools import combinations, product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import typer
from cases import CASES, halves
from harness import Data, chosen, launch, names_of, show, show_header
from private_peers import GENERATORS, equal_edges
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score
from timing import complete, script, threads

DELTA = 1e-6
DECIMALS = (4, 4, 3, 1, 1)  # of the figures that `measured` gives
ONE_THREAD = threads(1) | {"XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false", "PYTHONUNBUFFERED": "1"}
Codes = dict[str, np.ndarray]


def public_schema(whole: pl.DataFrame, label: str) -> dict[str, Any]:
    """What a data dictionary would say."""

    def describe(values: pl.Series) -> dict[str, Any]:
        if not values.dtype.is_numeric():
            return {"type": "category", "categories": values.unique().sort().to_list()}
        return {"type": "integer" if values.dtype.is_integer() else "float", "bounds": [values.min(), values.max()]}

    columns = [{"name": values.name, **describe(values)} for values in whole]
    return {"shape": "table", "columns": columns, "roles": {"label": label}}


def coded(frame: pl.DataFrame, schema: dict[str, Any], edges: Codes) -> Codes:
    """Bins for numbers and places for categories. Anything unknown gets a code of its own."""
    codes = {name: np.searchsorted(cuts, frame[name].to_numpy().astype(float), "right") for name, cuts in edges.items()}
    for column in schema["columns"]:
        if known := column.get("categories"):
            text = frame[column["name"]].cast(pl.String)
            codes[column["name"]] = text.replace_strict(known, range(len(known)), default=len(known)).to_numpy()
    return codes


def two_way_error(real: Codes, twin: Codes) -> float:
    """The mean total variation distance over all pairs of columns."""

    def distance(first: str, second: str) -> float:
        rows, width = (max(real[name].max(), twin[name].max()) + 1 for name in (first, second))
        counts = [np.bincount(side[first] * width + side[second], minlength=rows * width) for side in (real, twin)]
        return float(np.abs(counts[0] / counts[0].sum() - counts[1] / counts[1].sum()).sum() / 2)

    return float(np.mean([distance(*pair) for pair in combinations(real, 2)]))


def scores(train: pl.DataFrame, holdout: pl.DataFrame, twin: pl.DataFrame, schema: dict[str, Any]) -> list[float]:
    numbers = [column for column in schema["columns"] if "bounds" in column]
    equal = {column["name"]: equal_edges(column)[1:-1] for column in numbers}
    tenths = np.linspace(0, 1, 11)[1:-1]
    # Each decile closes a bin, so that a value which most rows share has one to itself.
    deciles = {name: np.nextafter(np.quantile(train[name], tenths, method="lower"), np.inf) for name in equal}
    deciles = {name: np.unique(cuts) for name, cuts in deciles.items()}
    errors = [two_way_error(coded(train, schema, cuts), coded(twin, schema, cuts)) for cuts in (equal, deciles)]

    label = schema["roles"]["label"]
    features = [
        pl.DataFrame(coded(frame, schema, {})).hstack(frame.select(list(equal))).cast(pl.Float64)
        for frame in (twin, holdout)
    ]
    model = HistGradientBoostingClassifier(max_iter=60, random_state=0)
    model.fit(features[0].drop(label).to_numpy(), features[0][label] == 1)
    chance = model.predict_proba(features[1].drop(label).to_numpy())[:, -1]
    return [*errors, roc_auc_score(features[1][label] == 1, chance)]


def measured(job: dict[str, Any], python: Path, train: pl.DataFrame, holdout: pl.DataFrame) -> list[float]:
    """A run's scores, which are NaN if it was stopped, and its CPU and wall seconds."""
    twin = job["twin"]
    if not twin.with_suffix(".json").exists():
        complete(script("private_peers.py", job, python), twin.with_suffix(".log"), environment=ONE_THREAD)
    times = json.loads(twin.with_suffix(".json").read_text())
    quality = scores(train, holdout, pl.read_parquet(twin), job["schema"]) if twin.exists() else [np.nan] * 3
    return [*quality, times["fit_cpu_seconds"], times["fit_seconds"]]


def main(
    data: Data,
    work: Path = Path("build/private"),
    cases: Annotated[str, typer.Option(help="Tables, with commas.")] = "adult,bank_marketing",
    epsilons: str = "1,3",
    generators: Annotated[str | None, names_of(GENERATORS)] = None,
    repeats: Annotated[int, typer.Option(min=1, help="Of Counterfoil's runs; a peer runs once.")] = 3,
    argn_python: Path = Path(".venv-peers/bin/python"),
    aim_python: Annotated[Path, typer.Option(help="Has smartnoise-synth and pyarrow.")] = Path(".venv-aim/bin/python"),
    aim_seconds: Annotated[float, typer.Option(help="CPU seconds after which aim is given up on.")] = 20,
    aim_megabytes: Annotated[float, typer.Option(help="The largest model of aim-numpy.")] = 2,
    max_minutes: Annotated[float, typer.Option(help="CPU minutes for TabularARGN's training.")] = 4,
) -> None:
    pythons = {"argn": argn_python, "aim": aim_python, "aim-numpy": aim_python}
    terms = {"delta": DELTA, "max_minutes": max_minutes, "aim_seconds": aim_seconds, "aim_megabytes": aim_megabytes}
    picked_cases, picked = chosen(cases, CASES), chosen(generators, GENERATORS)
    show_header(
        "Data", "Epsilon", "Generator", "Error, 32 equal bins", "Error, deciles", "AUC", "Fit, CPU s", "Fit, wall s"
    )
    for case in picked_cases:
        (folder := work / case).mkdir(parents=True, exist_ok=True)
        train, holdout = halves(case, data)
        train.write_parquet(folder / "train.parquet")
        schema = public_schema(pl.concat([train, holdout]), CASES[case].roles["label"])
        for epsilon, name in product(map(float, epsilons.split(",")), picked):
            job = terms | {"train": folder / "train.parquet", "schema": schema, "generator": name, "epsilon": epsilon}
            twins = [folder / f"{name}-{epsilon:g}-{run}.parquet" for run in range(1 if name in pythons else repeats)]
            python = pythons.get(name, Path(sys.executable))
            means = np.mean([measured(job | {"twin": twin}, python, train, holdout) for twin in twins], axis=0)
            cells = (
                "stopped" if np.isnan(mean) else f"{mean:.{places}f}"
                for mean, places in zip(means, DECIMALS, strict=True)
            )
            show(case, f"{epsilon:g}", name, *cells)


if __name__ == "__main__":
    launch(main, about=__doc__)
