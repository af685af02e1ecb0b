"""Counterfoil and its peers behind one interface, each with its default settings.

This file is imported in both environments, so each library is imported by the constructor that needs it.
"""

import importlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

OURS = "counterfoil"
PROBE_EPOCHS = 2
CAP_USED = 0.85  # a fit keeps a little of its time for what follows training
TABLE_METHODS = (
    "copula gan vae lstm-gan lstm-wgan constrained-gan wgan vae-wgan ctgan tvae copula-gan".split()  # noqa: SIM905
)
LEDGER_METHODS = ["statistical", "tabgpt", "gpt2"]


@dataclass(frozen=True)
class Job:
    train: pd.DataFrame
    roles: dict[str, Any]
    max_minutes: float | None
    seed: int


class Generator:
    """Only `fit` and `sample` are timed. `count` is accounts for a ledger, and rows for a table."""

    def __init__(self, job: Job) -> None:
        self.job = job
        self.account = job.roles.get("account")

    def fit(self) -> None:
        raise NotImplementedError

    def sample(self, count: int) -> pd.DataFrame:
        raise NotImplementedError

    def plan(self) -> None:
        """Work out how to keep within the cap on training time."""

    def capped(self) -> bool:
        return False


class Counterfoil(Generator):
    def __init__(self, job: Job, method: str | None = None) -> None:
        super().__init__(job)
        cap = {"max_time": job.max_minutes * 60} if job.max_minutes else {}
        self._fit = partial(importlib.import_module("counterfoil").fit, method=method, **cap)
        if method:  # as for the peers, imports are not timed
            importlib.import_module("counterfoil.generators.methods").METHODS[method].load()

    def fit(self) -> None:
        start = time.monotonic()
        self.model = self._fit(self.job.train, seed=self.job.seed, **self.job.roles)
        self._minutes = (time.monotonic() - start) / 60

    def capped(self) -> bool:
        return self._minutes > CAP_USED * (self.job.max_minutes or float("inf"))

    def sample(self, count: int) -> pd.DataFrame:
        return self.model.sample(**{"num_accounts" if self.account else "num_rows": count}, seed=self.job.seed)


class TabularArgn(Generator):
    def __init__(self, job: Job) -> None:
        from mostlyai.engine import TabularARGN

        super().__init__(job)
        cap = {"max_training_time": job.max_minutes} if job.max_minutes else {}
        self.model = TabularARGN(tgt_context_key=self.account, random_state=job.seed, **cap)

    def fit(self) -> None:
        self.model.fit(self.job.train)

    def sample(self, count: int) -> pd.DataFrame:
        if not self.account:
            return self.model.sample(n_samples=count)
        # Without keys of its own, it draws no more accounts than it was trained on.
        keys = pd.Series(range(count), name=self.account).astype(self.job.train[self.account].dtype)
        return self.model.sample(ctx_data=keys.to_frame())

    def capped(self) -> bool:
        log = pd.read_csv(next(Path(self.model.workspace_path_).rglob("progress-messages.csv")))
        # Its log has a line an epoch and none for the stop, so a run that ends within an epoch of the cap counts too.
        seconds = log["total_time"]
        return bool(seconds.max() + seconds.diff().fillna(0).max() >= self.model.max_training_time * 60)


class Sdv(Generator):
    def __init__(self, module: str, name: str, job: Job) -> None:
        import torch
        from sdv.metadata import Metadata

        super().__init__(job)
        self._synthesizer, self._metadata = getattr(importlib.import_module(f"sdv.{module}"), name), Metadata
        self._shortened: dict[str, int] = {}
        torch.manual_seed(job.seed)

    def plan(self) -> None:
        """SDV takes no time limit, so time a few epochs and ask for as many as fit."""
        from torch.optim.optimizer import register_optimizer_step_post_hook

        epochs = self._build().get_parameters().get("epochs")
        if not (epochs and self.job.max_minutes):
            return
        steps: list[float] = []
        with register_optimizer_step_post_hook(lambda *_: steps.append(time.perf_counter())):
            self._build(epochs=PROBE_EPOCHS).fit({"data": self.job.train})
        epoch_seconds = (steps[-1] - steps[0]) / (len(steps) - 1) * len(steps) / PROBE_EPOCHS
        if (affordable := int(self.job.max_minutes * 60 / epoch_seconds)) < epochs:
            self._shortened = {"epochs": max(affordable, 1)}

    def fit(self) -> None:
        self.model = self._build(**self._shortened)
        self.model.fit({"data": self.job.train})

    def sample(self, count: int) -> pd.DataFrame:
        return (self.model.sample_sequences if self.account else self.model.sample)(count)["data"]

    def capped(self) -> bool:
        return bool(self._shortened)

    def _build(self, **settings: int) -> Any:
        metadata = self._metadata.detect_from_dataframes({"data": self.job.train}, infer_keys=None)
        if self.account:
            metadata.update_column(self.account, sdtype="id")
            metadata.set_sequence_key(self.account)
            metadata.set_sequence_index(self.job.roles["time"])
        return self._synthesizer(metadata, **settings)


@dataclass(frozen=True)
class Entry:
    title: str
    package: str
    shapes: tuple[str, ...]
    build: Callable[[Job], Generator]


GENERATORS = {
    OURS: Entry("Counterfoil", "counterfoil", ("table", "ledger"), Counterfoil),
    "argn": Entry("TabularARGN", "mostlyai-engine", ("table", "ledger"), TabularArgn),
    "ctgan": Entry("CTGAN", "sdv", ("table",), partial(Sdv, "single_table", "CTGANSynthesizer")),
    "tvae": Entry("TVAE", "sdv", ("table",), partial(Sdv, "single_table", "TVAESynthesizer")),
    "copula": Entry("Gaussian copula", "sdv", ("table",), partial(Sdv, "single_table", "GaussianCopulaSynthesizer")),
    "par": Entry("PAR", "sdv", ("ledger",), partial(Sdv, "sequential", "PARSynthesizer")),
}
USUAL = list(GENERATORS)
GENERATORS |= {
    f"cf-{method}": Entry(f"Counterfoil `{method}`", OURS, (shape,), partial(Counterfoil, method=method))
    for shape, methods in (("table", TABLE_METHODS), ("ledger", LEDGER_METHODS))
    for method in methods
}
