"""Evening out the classes. A new method is a function and a line in a table; generators are picked up by name."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.settings import Settings, check_name
from counterfoil.fraud.smote import smote
from counterfoil.history.features import FRAUD
from counterfoil.history.marks import labels
from counterfoil.schema.model import Column, Roles, Schema

if TYPE_CHECKING:
    from counterfoil.generators.base import Twin
    from counterfoil.generators.methods import Method as Generator

DEFAULT_METHOD = "smote"
CLASS = "class (to rebalance)"
MAJORITY_FOR_GENERATORS = 10_000  # only rare rows are drawn, so more of the common ones would only cost time
MOST_TWIN_ROWS = 20_000_000
TWIN_BATCH = 500_000


@dataclass
class Job:
    """`classes` holds each row's class as a code from 0. Afterwards each is to be `settings.ratio` of the largest."""

    rows: pl.DataFrame
    columns: list[Column]
    classes: Array
    settings: Settings
    time: Array | None = None  # of each row, for the generators that learn from rows in time order

    @cached_property
    def rng(self) -> np.random.Generator:
        return np.random.default_rng(self.settings.seed)

    @cached_property
    def counts(self) -> Array:
        return np.bincount(self.classes)

    @property
    def lacking(self) -> dict[int, int]:
        short = round(self.settings.ratio * self.counts.max()) - self.counts
        return {code: int(count) for code, count in enumerate(short) if count > 0}

    def some_of(self, code: int, most: int) -> Array:
        return self.rng.permutation(np.flatnonzero(self.classes == code))[:most]


@dataclass
class Outcome:
    """The positions of the real rows that stay, the made rows of each class, and the weight of each class."""

    kept: Array
    made: dict[int, pl.DataFrame] = field(default_factory=dict)
    weights: Array | None = None

    def rows(self, real: pl.DataFrame) -> pl.DataFrame:
        return pl.concat(
            [real[self.kept], *(made.select(real.columns).cast(real.schema) for made in self.made.values())]
        )

    def classes(self, real: Array) -> Array:
        return np.concatenate([real[self.kept], *(np.full(made.height, code) for code, made in self.made.items())])


def _none(job: Job) -> Outcome:
    return Outcome(np.arange(len(job.classes)))


def _weights(job: Job) -> Outcome:
    return Outcome(_none(job).kept, weights=np.maximum(1, job.settings.ratio * job.counts.max() / job.counts))


def _undersample(job: Job) -> Outcome:
    most = round(job.counts.min() / job.settings.ratio)
    return Outcome(np.sort(np.concatenate([job.some_of(code, most) for code in range(len(job.counts))])))


def _adding(make: Callable[[pl.DataFrame, list[Column], int, np.random.Generator], pl.DataFrame]) -> "Method":
    def method(job: Job) -> Outcome:
        made = {
            code: make(job.rows.filter(job.classes == code), job.columns, count, job.rng)
            for code, count in job.lacking.items()
        }
        return Outcome(_none(job).kept, made)

    return method


def _copies(rows: pl.DataFrame, columns: list[Column], count: int, rng: np.random.Generator) -> pl.DataFrame:
    return rows[rng.integers(rows.height, size=count)]


Method = Callable[[Job], Outcome]
REBALANCERS: dict[str, Method] = {
    "none": _none,
    "weights": _weights,
    "oversample": _adding(_copies),
    "undersample": _undersample,
    "smote": _adding(smote),
}


def generator_named(method: str) -> "Generator | None":
    """None for a method that is no generator. Refuses a name that is not known."""
    if method in REBALANCERS:
        return None
    from counterfoil.generators.methods import METHODS  # slow to import, and most runs need no generator

    check_name("rebalancing method", method, [*REBALANCERS, *METHODS])
    return METHODS[method]


def needs_ledger(method: str) -> bool:
    """Whether `method` is a generator of whole accounts."""
    generator = generator_named(method)
    return generator is not None and generator.shape == "ledger"


def options_for(method: str, settings: Settings) -> dict[str, Any]:
    """The settings that only a neural generator follows."""
    generator = generator_named(method)
    return settings.model_dump(include={"epochs", "device"}) if generator and generator.is_neural else {}


def rebalance(job: Job, method: str) -> Outcome:
    if (generator := generator_named(method)) is None:
        return REBALANCERS[method](job)
    if generator.shape == "ledger":
        raise CounterfoilError(f"The {method} generator makes account histories, and these rows are a table.")
    if not job.lacking:
        return _none(job)
    if generator.minority:
        twins = {code: _twin_of(job, np.flatnonzero(job.classes == code), method, False) for code in job.lacking}
        made = {code: twins[code].sample(num_rows=count, seed=_seed(job.rng)) for code, count in job.lacking.items()}
        return Outcome(_none(job).kept, made)
    most = max(MAJORITY_FOR_GENERATORS, *job.counts[list(job.lacking)])
    rows = np.sort(np.concatenate([job.some_of(code, most) for code in range(len(job.counts))]))
    twin = _twin_of(job, rows, method, True)
    made = {
        code: twin.sample(num_rows=count, where={CLASS: code}, seed=_seed(job.rng)).drop(CLASS)
        for code, count in job.lacking.items()
    }
    return Outcome(_none(job).kept, made)


def _twin_of(job: Job, rows: Array, method: str, labelled: bool) -> "Twin":
    from counterfoil.generators.twin import FEWEST_ROWS

    if len(rows) < FEWEST_ROWS:
        raise CounterfoilError(
            f"The {method} generator needs {FEWEST_ROWS} rows to learn from, and has {len(rows)}. Try smote."
        )
    rows = rows if job.time is None else rows[np.argsort(job.time[rows], kind="stable")]
    frame = job.rows[rows].fill_nan(None).with_columns(pl.col(pl.Float32).cast(pl.Float64))
    schema = Schema(shape="table", columns=job.columns)
    if labelled:
        frame = frame.with_columns(**{CLASS: job.classes[rows]})
        roles = Roles(label=CLASS, positive=str(job.counts.argmin()) if len(job.counts) == 2 else None, keep=[CLASS])
        schema = Schema(shape="table", columns=[*job.columns, Column(name=CLASS, type="category")], roles=roles)
    return _learned(job, frame, schema, method)


def _learned(job: Job, frame: pl.DataFrame, schema: Schema, method: str) -> "Twin":
    from counterfoil.generators.twin import learn

    options = options_for(method, job.settings)
    return learn(frame, schema, method=method, seed=_seed(job.rng), keep_categories=True, **options)


def rebalance_from_ledger(
    job: Job, method: str, ledger: pl.DataFrame, schema: Schema, describe: Callable[[pl.DataFrame], pl.DataFrame]
) -> Outcome:
    """Simulate whole accounts and keep their frauds, as `describe` gives them. Class 1 is fraud."""
    if schema.shape != "ledger":
        return rebalance(job, method)
    if 0 in job.lacking:
        raise CounterfoilError(f"The {method} generator adds frauds, and here they are not the rare class.")
    wanted, share = job.lacking.get(1, 0), job.counts[1] / ledger.height
    if not wanted:
        return _none(job)
    too_many = CounterfoilError(
        f"The {method} generator would need over {MOST_TWIN_ROWS:,} rows to make {wanted:,} frauds. Lower the ratio."
    )
    if wanted / share > MOST_TWIN_ROWS:
        raise too_many
    twin = _learned(job, ledger, schema, method)
    size = int(np.clip(1.2 * wanted / share, min(ledger.height, TWIN_BATCH), TWIN_BATCH))
    found: list[pl.DataFrame] = []
    for _ in range(MOST_TWIN_ROWS // size):
        rows = twin.sample(num_rows=size, seed=_seed(job.rng))
        found.append(describe(rows).filter(rows.select(labels(rows, schema.roles) == FRAUD).to_series()))
        if sum(map(len, found)) >= wanted:
            return Outcome(_none(job).kept, {1: pl.concat(found).head(wanted)})
    raise too_many


def _seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def with_new_keys(outcome: Outcome, real: pl.DataFrame, columns: list[Column]) -> pl.DataFrame:
    """All rows, where a column that names each real row goes on naming one row each."""
    rows, count = outcome.rows(real), sum(map(len, outcome.made.values()))
    for key in (real[column.name] for column in columns if column.type == "identifier"):
        if count and key.n_unique() == real.height and rows[key.name].n_unique() < rows.height:
            numbers = pl.int_range(1, count + real.height + 1, eager=True)
            fresh = numbers + key.max() if key.dtype.is_integer() else "made-" + numbers.cast(pl.String)
            rows = rows.with_columns(
                pl.concat([key[outcome.kept], fresh.filter(~fresh.is_in(key.implode())).head(count)])
            )
    return rows
