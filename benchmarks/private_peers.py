"""Fit one private generator on one table and write its twin. `private.py` starts it, in the generator's environment."""

import json
import os
import signal
import sys
import time
from collections.abc import Callable
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from timing import Cost, stopwatch, timed

BINS = 32  # of equal width, as in the AIM paper
Sampler = Callable[[int], pd.DataFrame]
Fit = Callable[[pd.DataFrame, dict[str, Any]], Sampler]


def equal_edges(column: dict[str, Any]) -> np.ndarray:
    """Bin edges from public bounds. A whole number k stands for the interval from k to k + 1."""
    low, high = column["bounds"]
    if column["type"] != "integer":
        return np.linspace(low, high + (high - low) * 1e-9, BINS + 1)
    return np.unique(np.ceil(np.linspace(low, high + 1, BINS + 1)))


def counterfoil(with_schema: bool) -> Fit:
    import counterfoil as cf
    from counterfoil.api import private_twins  # noqa: F401  imports are not timed, for anyone
    from counterfoil.schema.model import Schema

    def fit(train: pd.DataFrame, job: dict[str, Any]) -> Sampler:
        known = {"schema": Schema(**job["schema"])} if with_schema else {"label": job["schema"]["roles"]["label"]}
        model = cf.fit(train, epsilon=job["epsilon"], delta=job["delta"], **known)
        return lambda rows: model.sample(num_rows=rows)

    return fit


def argn() -> Fit:
    from mostlyai.engine import TabularARGN
    from mostlyai.engine._tabular import training

    training.time = SimpleNamespace(time=time.process_time)  # so that its time limit is in CPU seconds

    def fit(train: pd.DataFrame, job: dict[str, Any]) -> Sampler:
        # Without value protection it takes bounds and categories as public, and all of epsilon goes to training.
        model = TabularARGN(
            value_protection=False,
            differential_privacy={"max_epsilon": job["epsilon"], "delta": job["delta"]},
            max_training_time=job["max_minutes"],
        )
        model.fit(train)
        return lambda rows: model.sample(n_samples=rows)

    return fit


def record(job: dict[str, Any], fit: Cost, **more: str) -> None:
    figures = {"fit_cpu_seconds": fit.cpu_seconds, "fit_seconds": fit.seconds, **more}
    Path(job["twin"]).with_suffix(".json").write_text(json.dumps(figures))


def give_up_after(seconds: float, job: dict[str, Any]) -> None:
    """Leave figures without a twin."""
    spent = stopwatch()

    def give_up(*_: Any) -> None:
        record(job, spent())
        os._exit(0)

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, seconds)


def aim(in_numpy: bool) -> Fit:
    import private_pgm
    from snsynth.aim import AIMSynthesizer
    from snsynth.aim import aim as module
    from snsynth.transform import BinTransformer, LabelTransformer, TableTransformer

    if in_numpy:
        module.estimation, module.hypothetical_model_size = private_pgm.Estimation(), private_pgm.megabytes

    def fit(train: pd.DataFrame, job: dict[str, Any]) -> Sampler:
        columns = job["schema"]["columns"]
        edges = {column["name"]: equal_edges(column) for column in columns if column.get("bounds")}
        binned = train.assign(**{name: np.searchsorted(cuts, train[name], "right") - 1 for name, cuts in edges.items()})
        limit = {"max_model_size": job["aim_megabytes"]} if in_numpy else {}
        model = AIMSynthesizer(epsilon=job["epsilon"], delta=job["delta"], verbose=True, **limit)
        if not in_numpy:
            give_up_after(job["aim_seconds"], job)
        # A LabelTransformer on the bins would tell it, for free, which of them are empty.
        steps = {
            name: BinTransformer(bins=len(cuts) - 1, lower=-0.5, upper=len(cuts) - 1.5) for name, cuts in edges.items()
        }
        model.fit(
            binned, transformer=TableTransformer([steps.get(name, LabelTransformer(nullable=False)) for name in train])
        )

        def sample(rows: int) -> pd.DataFrame:
            twin = model.sample(rows)
            for name, cuts in edges.items():
                bins = twin[name].to_numpy(float).round().astype(int)
                values = np.random.default_rng(0).uniform(cuts[bins], cuts[bins + 1])
                twin[name] = np.floor(values) if train[name].dtype.kind == "i" else values
            return twin

        return sample

    return fit


GENERATORS: dict[str, tuple[str, Callable[[], Fit]]] = {
    "counterfoil": ("counterfoil", lambda: counterfoil(with_schema=True)),
    "counterfoil-no-schema": ("counterfoil", lambda: counterfoil(with_schema=False)),
    "argn": ("mostlyai-engine", argn),
    "aim": ("smartnoise-synth", lambda: aim(in_numpy=False)),
    "aim-numpy": ("smartnoise-synth", lambda: aim(in_numpy=True)),
}


def measure(job: dict[str, Any]) -> None:
    package, build = GENERATORS[job["generator"]]
    fit, train = build(), pd.read_parquet(job["train"])
    sample, cost = timed(fit, train, job)
    sample(len(train))[train.columns].to_parquet(job["twin"], index=False)
    record(job, cost, version=version(package))


if __name__ == "__main__":
    measure(json.loads(sys.argv[1]))
