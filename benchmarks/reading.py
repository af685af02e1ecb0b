"""Reading and typing a large file, against a bare Polars read that is given the types.

    python benchmarks/reading.py --megabytes 1000 --folder /tmp/reading

The files are a simulated ledger, repeated with new keys and amounts up to the size asked for. Each reading is timed in
a process of its own, after the imports and with the file in the page cache. The best of several counts.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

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
    wall, cpu = time.perf_counter(), time.process_time()
    if reader == "ours":
        frame = load(path).frame
    elif path.suffix == ".csv":
        frame = pl.read_csv(path, schema=types, **CASES[name].reading)
    else:
        frame = pl.read_parquet(path)
    times = {"wall": time.perf_counter() - wall, "cpu": time.process_time() - cpu}
    assert frame.schema == types or name == "parquet-narrow", frame.schema  # we widen its floats, and Polars does not
    return times | {"rows": len(frame)}


def best(name: str, path: Path, repeats: int, threads: int | None) -> list[dict[str, float]]:
    """Bare Polars and Counterfoil take turns, so that a busy spell slows both."""
    environment = os.environ | ({"POLARS_MAX_THREADS": str(threads)} if threads else {})
    runs: dict[str, list[dict[str, float]]] = {"bare": [], "ours": []}
    for reader in [*runs] * repeats:
        command = [sys.executable, __file__, "--measure", reader, name, str(path)]
        runs[reader].append(json.loads(subprocess.check_output(command, env=environment)))
    return [{key: min(run[key] for run in own) for key in own[0]} for own in runs.values()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=100, help="the size of each file")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--threads", type=int, help="by default, one for each core")
    parser.add_argument("--folder", type=Path, help="where to keep the files for another run")
    parser.add_argument("--measure", nargs=3, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.measure:
        return print(json.dumps(measure(*asked.measure[:2], Path(asked.measure[2]))))
    print("| Case | MB | Rows | Polars, s | Counterfoil, s | Ratio | Polars, CPU s | Counterfoil, CPU s | CPU ratio |")
    print("|---" + "|--:" * 8 + "|")
    for name in asked.cases:
        with tempfile.TemporaryDirectory() as scratch:
            path = (asked.folder or Path(scratch)) / f"{name}-{asked.megabytes}{CASES[name].suffix}"
            if not path.exists():
                path.parent.mkdir(parents=True, exist_ok=True)
                make(CASES[name], path, asked.megabytes)
            bare, ours = best(name, path, asked.repeats, asked.threads)
            assert bare["rows"] == ours["rows"]
            times = (f"{bare[key]:.2f} | {ours[key]:.2f} | {ours[key] / bare[key]:.2f}" for key in ("wall", "cpu"))
            print(
                f"| {name} | {path.stat().st_size / 10**6:,.0f} | {ours['rows']:,} | {' | '.join(times)} |", flush=True
            )


if __name__ == "__main__":
    main()
