"""The files under study. Every metric is a function of one `Sample`, through which it reaches the real data."""

import zlib
from collections.abc import Callable
from functools import wraps
from threading import Lock
from typing import Any, TypeVar, cast

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.results import Unmeasured
from counterfoil.schema.ledger import to_ledger
from counterfoil.schema.model import Schema
from counterfoil.stats.split import owners

FOLDS = 10

Function = TypeVar("Function", bound=Callable[..., Any])


class Study:
    """The real data that twins were learned from, and real data that they were not."""

    def __init__(self, real: pl.DataFrame, holdout: pl.DataFrame | None, schema: Schema, seed: int) -> None:
        self.schema, self.seed = schema, seed
        self.is_ledger = schema.shape == "ledger"
        self.people = "accounts" if self.is_ledger or schema.roles.account else "rows"  # their name in messages
        self.memory: dict[Any, Any] = {}
        self.real = Sample(self, real, "real")
        self.holdout = None if holdout is None else Sample(self, holdout, "holdout")

    @property
    def reals(self) -> list["Sample"]:
        return [self.real] if self.holdout is None else [self.real, self.holdout]

    def control(self) -> "Sample":
        """The holdout, for a metric that cannot do without it."""
        if self.holdout is None:
            raise Unmeasured("there is no holdout")
        return self.holdout

    def rng(self, purpose: str) -> np.random.Generator:
        """A stream for each purpose, so that no score depends on which others ran, or in what order."""
        return np.random.default_rng([self.seed, zlib.crc32(purpose.encode())])


class Sample:
    """One file: real, held out or synthetic. A ledger's `frame` is in booking order, and `written` as it came."""

    def __init__(self, study: Study, frame: pl.DataFrame, part: str) -> None:
        self.study, self.schema, self.written, self.part = study, study.schema, frame, part
        self.memory: dict[Any, Any] = {}
        self.ledger = to_ledger(frame, self.schema, quiet=part != "real") if study.is_ledger else None
        self.frame = frame if self.ledger is None else self.ledger.rows
        self.owner = owners(frame, self.schema) if self.ledger is None else self.ledger.account.astype(np.int64)
        self.owners = int(self.owner.max()) + 1
        # Intervals leave out one fold at a time. Accounts stay whole, unless there are too few to fill the folds.
        self.unit = self.owner if self.owners >= FOLDS else np.arange(frame.height)
        self.units = int(self.unit.max()) + 1
        self.fold = (self.rng("folds").permutation(self.units) % FOLDS)[self.unit]

    def __len__(self) -> int:
        return self.frame.height

    @property
    def real(self) -> "Sample":
        return self.study.real

    @property
    def size_ratio(self) -> float:
        """How many times as large the real data is."""
        return self.real.units / self.units

    def rng(self, purpose: str) -> np.random.Generator:
        return self.study.rng(f"{self.part} {purpose}")

    def some_rows(self, most: int) -> Array:
        return pick(np.arange(len(self)), most, self.rng("rows"))


def pick(rows: Array, most: int, rng: np.random.Generator) -> Array:
    """All the rows, or `most` of them at random, in order."""
    return rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))


def remembered(function: Function) -> Function:
    """Work a result out once for a sample or a study, even when several threads ask for it."""

    @wraps(function)
    def recall(subject: Sample | Study, *arguments: Any) -> Any:
        lock, result = subject.memory.setdefault((function, *arguments), (Lock(), []))
        with lock:
            if not result:
                result.append(function(subject, *arguments))
        return result[0]

    return cast(Function, recall)
