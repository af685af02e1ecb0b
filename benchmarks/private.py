"""Twins under differential privacy: Counterfoil beside TabularARGN with DP-SGD and smartnoise-synth's AIM.

Each is told the same: the types, the bounds and the categories. Runs already in the work folder are not repeated.
"""

import argparse
import json
import os
import subprocess
import sys
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from cases import CASES, halves
from private_peers import GENERATORS, equal_edges
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

DELTA = 1e-6
ONE_THREAD = {
    **dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "POLARS_MAX_THREADS"), "1"),
    "XLA_FLAGS": "--xla_cpu_multi_thread_eigen=false",
    "HF_HUB_OFFLINE": "1",
    "PYTHONUNBUFFERED": "1",
}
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


def run(job: dict[str, Any], python: str) -> None:
    script = Path(__file__).with_name("private_peers.py")
    with Path(job["twin"]).with_suffix(".log").open("w") as log:
        subprocess.run([python, script, json.dumps(job)], env=os.environ | ONE_THREAD, stdout=log, stderr=log)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--work", type=Path, default=Path("build/private"))
    parser.add_argument("--cases", default="adult,bank_marketing")
    parser.add_argument("--epsilons", default="1,3")
    parser.add_argument("--generators", default=",".join(GENERATORS))
    parser.add_argument("--repeats", type=int, default=3, help="of Counterfoil's runs; a peer runs once")
    parser.add_argument("--argn-python", default=".venv-peers/bin/python")
    parser.add_argument("--aim-python", default=".venv-aim/bin/python", help="has smartnoise-synth and pyarrow")
    parser.add_argument("--aim-seconds", type=float, default=20, help="CPU seconds after which aim is given up on")
    parser.add_argument("--aim-megabytes", type=float, default=2, help="the largest model of aim-numpy")
    parser.add_argument("--max-minutes", type=float, default=4, help="CPU minutes for TabularARGN's training")
    options = parser.parse_args()
    pythons = {"argn": options.argn_python, "aim": options.aim_python, "aim-numpy": options.aim_python}

    print("| Data | Epsilon | Generator | Error, 32 equal bins | Error, deciles | AUC | Fit, CPU s | Fit, wall s |")
    print("|---" * 8 + "|")
    for case in options.cases.split(","):
        (folder := options.work / case).mkdir(parents=True, exist_ok=True)
        train, holdout = halves(case, options.data)
        train.write_parquet(folder / "train.parquet")
        schema = public_schema(pl.concat([train, holdout]), CASES[case].roles["label"])
        job = {
            "train": str(folder / "train.parquet"),
            "schema": schema,
            "delta": DELTA,
            "max_minutes": options.max_minutes,
        }
        job |= {"aim_seconds": options.aim_seconds, "aim_megabytes": options.aim_megabytes}
        for epsilon, name in product(map(float, options.epsilons.split(",")), options.generators.split(",")):
            rows = []
            for repeat in range(1 if name in pythons else options.repeats):
                twin = folder / f"{name}-{epsilon:g}-{repeat}.parquet"
                if not twin.with_suffix(".json").exists():
                    job |= {"generator": name, "epsilon": epsilon, "twin": str(twin)}
                    run(job, pythons.get(name, sys.executable))
                if not twin.with_suffix(".json").exists():
                    sys.exit(f"{name} failed. See {twin.with_suffix('.log')}.")
                times = json.loads(twin.with_suffix(".json").read_text())
                quality = scores(train, holdout, pl.read_parquet(twin), schema) if twin.exists() else [np.nan] * 3
                rows.append([*quality, times["fit_cpu_seconds"], times["fit_seconds"]])
            figures = "{:.4f} | {:.4f} | {:.3f} | {:.1f} | {:.1f}".format(*np.mean(rows, axis=0))
            figures = figures.replace("nan", "stopped")
            print(f"| {case} | {epsilon:g} | {name} | {figures} |", flush=True)


if __name__ == "__main__":
    main()
