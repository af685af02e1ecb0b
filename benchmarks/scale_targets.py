"""The fixed targets for start-up, data larger than memory, and workers. Each gives rows of one table."""

import logging
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl
from harness import Result
from scale_jobs import flags
from scale_runs import Run, Work, cost
from shapes import SHAPES
from timing import COUNTERFOIL, threads

from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs

Rows = Iterator[list[str]]

HEADER = ["Job", "Measured", "Target", "Met", "Notes"]
REPEATS = 5
FEW_ROWS = 1000
LOOPBACK = "127.0.0.1"


@dataclass(frozen=True)
class Bench:
    """The work folder, and the sizes in rows."""

    work: Work
    model_rows: int
    fit_rows: int
    sample_rows: int
    cluster_rows: int

    def model(self, shape: str) -> Path:
        """Fitted once, and drawn from once so that the code for that is compiled."""
        run = Run("fit", shape, self.model_rows, "command")
        if failed := self.work.ensure(run)["failed"] or self.work.measure(run._replace(job="sample"))["failed"]:
            raise CounterfoilError(f"{run}: {failed}")
        return self.work.place(run) / "model.cfm"

    def command(self, name: str, *arguments: Any) -> Result:
        return self.work.process([*COUNTERFOIL, *arguments], self.log(name))

    def log(self, name: str) -> Path:
        return self.work.folder / "targets" / f"{name}.log"

    def sample(self, name: str, model: Path, rows: int, suffix: str, *options: str) -> Result:
        with tempfile.TemporaryDirectory(dir=self.work.folder) as scratch:
            out = Path(scratch, f"twin{suffix}")
            result = self.command(name, "sample", model, "--num-rows", str(rows), "--seed", "0", "-o", out, *options)
            scan = pl.scan_parquet if suffix == ".parquet" else pl.scan_csv
            if not result["failed"] and (written := scan(out).select(pl.len()).collect().item()) != rows:
                result["failed"] = f"The file has {written:,} rows."
        return result


def judged(
    job: str, result: Result, notes: str = "", seconds: float | None = None, gigabytes: float | None = None
) -> list[str]:
    limits = {"s": (seconds, result["seconds"]), "GB": (gigabytes, result["peak_megabytes"] / 1024)}
    limits = {unit: pair for unit, pair in limits.items() if pair[0]}
    met = not result["failed"] and all(found <= limit for limit, found in limits.values())
    target = ", ".join(f"{limit:g} {unit}" for unit, (limit, _) in limits.items())
    return [job, cost(result), target, "NO" if not met else "yes" if limits else "", result["failed"] or notes]


def median(measure: Callable[[], Result]) -> Result:
    """Of the runs after a first, which fills the caches. One that failed stands for them all."""
    runs = sorted([measure() for _ in range(1 + REPEATS)][1:], key=lambda result: result["seconds"])
    return next((result for result in runs if result["failed"]), runs[REPEATS // 2])


def start(bench: Bench) -> Rows:
    yield judged("`--help`", median(lambda: bench.command("help", "--help")), f"Median of {REPEATS}", seconds=0.3)


def few_rows(shape: str, bench: Bench) -> Rows:
    model = bench.model(shape)
    result = median(lambda: bench.sample(f"few-{shape}", model, FEW_ROWS, ".csv"))
    yield judged(f"`sample` {FEW_ROWS:,} rows of `{shape}`", result, f"Median of {REPEATS}", seconds=2)


def large_fit(shape: str, bench: Bench) -> Rows:
    bench.model("ledger")
    data, roles, name = bench.work.data(shape, bench.fit_rows, ".parquet"), SHAPES[shape].roles, f"fit-{shape}"
    result = bench.command(name, "fit", data, *flags(roles), "--seed", "0", "-o", bench.log(name).with_suffix(".cfm"))
    frauds = pl.scan_parquet(data).select(pl.col(roles["label"]).sum()).collect().item()
    said = " ".join(line for line in bench.log(name).read_text().splitlines() if line.startswith("Learning from"))
    notes = f"The file has {frauds:,} frauds. The fit said: {said or 'nothing about sampling.'}"
    if said and f"all {frauds:,} frauds" not in said:
        result["failed"] = result["failed"] or notes
    yield judged(f"`fit` on {bench.fit_rows:,} rows of `{shape}`", result, notes, seconds=600, gigabytes=4)


def many_rows(shape: str, bench: Bench) -> Rows:
    result = bench.sample(f"many-{shape}", bench.model(shape), bench.sample_rows, ".parquet")
    yield judged(
        f"`sample` {bench.sample_rows:,} rows of `{shape}`", result, _rate(bench.sample_rows, result), gigabytes=2
    )


def on_workers(shape: str, bench: Bench) -> Rows:
    """The workers have started and drawn some rows before the clock runs. The memory is the command's alone."""
    model, size = bench.model(shape), bench.cluster_rows
    for workers, where in enumerate(["no cluster", "1 worker", "2 workers"]):
        name = f"workers-{workers}-{shape}"
        with _cluster(workers, bench.work) if workers else nullcontext([]) as options:
            bench.sample(name, model, max(size // 10, 1), ".parquet", *options)
            result = bench.sample(name, model, size, ".parquet", *options)
        yield judged(f"`sample` {size:,} rows of `{shape}`, {where}", result, _rate(size, result))


@contextmanager
def _cluster(workers: int, work: Work) -> Iterator[list[str]]:
    """Worker processes of one thread each, on loopback. Yields the option that names them."""
    with needs("cluster", "This target"):
        import dask
        from distributed import LocalCluster

    environment = threads(1) | work.environment
    with (
        dask.config.set({f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in environment.items()}),
        LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": f"{LOOPBACK}:0"},  # it serves HTTP even without a dashboard
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        yield ["--scheduler", cluster.scheduler_address]


def _rate(rows: int, result: Result) -> str:
    return f"{rows / result['seconds']:,.0f} rows a second"


TARGETS: dict[str, Callable[[Bench], Rows]] = {
    "help": start,
    **{f"few-{shape}": partial(few_rows, shape) for shape in ("table", "ledger")},
    **{f"fit-{shape}": partial(large_fit, shape) for shape in ("ledger", "cards")},
    **{f"many-{shape}": partial(many_rows, shape) for shape in ("table", "ledger")},
    **{f"workers-{shape}": partial(on_workers, shape) for shape in ("table", "ledger")},
}
