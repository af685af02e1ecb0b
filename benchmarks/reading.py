"""Reading and typing a large file, against a bare Polars read that is given the types.

The files are a simulated ledger, repeated with new keys and amounts up to the size asked for. Each reading is timed in
a process of its own, after the imports and with the file in the page cache. The best of several counts.
"""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import numpy as np
import polars as pl
import typer
from harness import chosen, launch, names_of, show, show_header
from timing import Cost, stopwatch

from counterfoil.files.source import load

ACCOUNTS = 500


class Case(NamedTuple):
    suffix: str
    reshape: Callable[[pl.DataFrame], pl.DataFrame] = lambda rows: rows
    writing: dict[str, Any] = {}  # noqa: RUF012 - never changed
    reading: dict[str, Any] = {}  # noqa: RUF012


def by_day(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.with_columns(pl.col("timestamp").dt.date())


def as_features(rows: pl.DataFrame) -> pl.DataFrame:
    noise = np.random.default_rng(rows["transaction_id"][0]).normal(size=(20, len(rows))).round(6)
    return rows.select("amount", "is_fraud").with_columns(pl.Series(f"v{i}", values) for i, values in enumerate(noise))


def with_blanks(rows: pl.DataFrame) -> pl.DataFrame:
    sometimes = pl.when(pl.col("transaction_id") % 4 == 0)
    return by_day(rows).with_columns(balance=sometimes.then("balance"), note=sometimes.then("channel"))


EUROPEAN = {"separator": ";", "decimal_comma": True}
CASES = {
    "csv-timestamps": Case(".csv", writing={"datetime_format": "%Y-%m-%d %H:%M:%S"}),
    "csv-dates": Case(".csv", by_day),
    "csv-european": Case(".csv", by_day, EUROPEAN | {"float_precision": 2, "line_terminator": "\r\n"}, EUROPEAN),
    "csv-blanks": Case(".csv", with_blanks),
    "csv-numbers": Case(".csv", as_features),
    "parquet": Case(".parquet"),
    "parquet-narrow": Case(".parquet", lambda rows: as_features(rows).cast({pl.Float64: pl.Float32})),
}


def batches(case: Case) -> Iterator[pl.DataFrame]:
    from counterfoil.simulator.bank import BankConfig, simulate

    rows = simulate(BankConfig(accounts=ACCOUNTS), seed=0)
    for copy in range(sys.maxsize):
        amount = (pl.col("amount") * (1 + copy / 97)).round(2)
        yield case.reshape(
            rows.with_columns(
                pl.col("transaction_id") + copy * len(rows),
                pl.col("account_id") + copy,
                amount,
                balance=(amount.cum_sum().over("account_id") + 1_000).round(2),
            )
        )


def make(case: Case, path: Path, megabytes: int) -> None:
    import pyarrow.parquet as pq

    parts = batches(case)
    first = next(parts)
    first.clear().write_parquet(path.with_suffix(".types"))
    with path.open("wb") as file:
        if case.suffix == ".csv":
            first.write_csv(file, **case.writing)
            while path.stat().st_size < megabytes * 10**6:
                next(parts).write_csv(file, include_header=False, **case.writing)
            return
        with pq.ParquetWriter(file, first.to_arrow().schema) as writer:
            while file.tell() < megabytes * 10**6:
                writer.write_table(next(parts).to_arrow())


def measure(reader: str, name: str, path: Path) -> dict[str, float]:
    types = pl.read_parquet_schema(path.with_suffix(".types"))
    spent = stopwatch()
    if reader == "ours":
        frame = load(path).frame
    elif path.suffix == ".csv":
        frame = pl.read_csv(path, schema=types, **CASES[name].reading)
    else:
        frame = pl.read_parquet(path)
    cost = spent()
    assert frame.schema == types or name == "parquet-narrow", frame.schema  # we widen its floats, and Polars does not
    return cost._asdict() | {"rows": len(frame)}


def best(name: str, path: Path, repeats: int, threads: int | None) -> list[dict[str, float]]:
    """Bare Polars and Counterfoil take turns, so that a busy spell slows both."""
    environment = os.environ | ({"POLARS_MAX_THREADS": str(threads)} if threads else {})
    runs: dict[str, list[dict[str, float]]] = {"bare": [], "ours": []}
    for reader in [*runs] * repeats:
        command = [sys.executable, __file__, "--measure", reader, name, str(path)]
        runs[reader].append(json.loads(subprocess.check_output(command, env=environment)))
    return [{key: min(run[key] for run in own) for key in own[0]} for own in runs.values()]


def main(
    megabytes: Annotated[int, typer.Option(min=1, help="The size of each file.")] = 100,
    cases: Annotated[str | None, names_of(CASES)] = None,
    repeats: Annotated[int, typer.Option(min=1)] = 3,
    threads: Annotated[int | None, typer.Option(min=1, help="By default, one for each core.")] = None,
    folder: Annotated[Path | None, typer.Option(help="Where to keep the files for another run.")] = None,
    one: Annotated[tuple[str, str, Path] | None, typer.Option("--measure", hidden=True)] = None,
) -> None:
    if one:
        return print(json.dumps(measure(*one)))
    picked = chosen(cases, CASES)
    show_header(
        "Case", "MB", "Rows", "Polars, s", "Counterfoil, s", "Ratio", "Polars, CPU s", "Counterfoil, CPU s", "CPU ratio"
    )
    for name in picked:
        with tempfile.TemporaryDirectory() as scratch:
            path = (folder or Path(scratch)) / f"{name}-{megabytes}{CASES[name].suffix}"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                make(CASES[name], path, megabytes)
            bare, ours = best(name, path, repeats, threads)
            assert bare["rows"] == ours["rows"]
            times = (
                f"{figure:.2f}" for key in Cost._fields for figure in (bare[key], ours[key], ours[key] / bare[key])
            )
            show(name, f"{path.stat().st_size / 10**6:,.0f}", f"{ours['rows']:,}", *times)


if __name__ == "__main__":
    launch(main, about=__doc__)
