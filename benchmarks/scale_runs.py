"""One job at one shape and size, through one interface, and the work folder that keeps its files and its result."""

import json
import os
import tempfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import shapes
from harness import Result, save, say
from scale_jobs import JOBS, arguments
from timing import COUNTERFOIL, attempt, script

from counterfoil.files.write import write
from counterfoil.simulator.config import BankConfig

FORMATS = {"command": ".csv", "call": ".parquet"}
NO_SHAPE = "none"
HOLDOUT_SHARE = 0.25
LONGEST_REPEATED = 60  # seconds; beyond that, compiling is a small part


class Run(NamedTuple):
    job: str
    shape: str
    rows: int
    interface: str

    def __str__(self) -> str:
        sized = f", {self.rows:,} rows" * bool(self.rows)
        return f"{self.job}{f' on {self.shape}' * (self.shape != NO_SHAPE)}{sized}, {self.interface}"


@cache
def columns(shape: str) -> int:
    return shapes.make(shape, 10).width


@dataclass(frozen=True)
class Work:
    folder: Path
    timeout: float | None = None

    @property
    def environment(self) -> dict[str, str]:
        return {"NUMBA_CACHE_DIR": str(self.folder / "compiled")}

    def data(self, shape: str, rows: int, suffix: str, seed: int = 0) -> Path:
        path = self.folder / "data" / f"{shape}-{rows}-{seed}{suffix}"
        if not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            # pandas has no type for plain dates.
            dates = {pl.Date: pl.Datetime} if suffix == ".parquet" else {}
            write((block.cast(dates) for block in shapes.blocks(shape, rows, seed)), path)
        return path

    def place(self, run: Run) -> Path:
        return self.folder / f"{run.shape}-{run.rows}-{run.interface}"

    def saved(self, run: Run) -> Result | None:
        path = self.place(run) / f"{run.job}.json"
        return json.loads(path.read_text()) if path.exists() else None

    def results(self) -> dict[Run, Result]:
        found = (json.loads(path.read_text()) for name in FORMATS for path in self.folder.glob(f"*-{name}/*.json"))
        return {Run(*result["run"]): result for result in found}

    def ensure(self, run: Run) -> Result:
        """The saved result, unless there is none or it failed."""
        result = self.saved(run)
        return result if result and not result["failed"] else self.measure(run)

    def measure(self, run: Run) -> Result:
        """Run a job, and first the one whose output it reads, unless that has been run."""
        self.place(run).mkdir(parents=True, exist_ok=True)
        before = run._replace(job=after) if (after := JOBS[run.job].after) else None
        if before and (self.saved(before) or self.measure(before))["failed"]:
            result = {"failed": f"needs {after}"}
        else:
            result = self._measure_warm(run)
        save(self.place(run) / f"{run.job}.json", result | {"run": run, "cores": len(os.sched_getaffinity(0))})
        say(f"{run}: {result['failed'] or cost(result)}")
        return result

    def process(self, command: list[Any], log: Path, until: str | None = None) -> Result:
        result = attempt(command, log, environment=self.environment, timeout=self.timeout, until=until)._asdict()
        if str(result["failed"]).startswith("exit status"):
            result["failed"] = " ".join(log.read_text().strip().splitlines()[-1:]) or result["failed"]
        return result

    def _measure_warm(self, run: Run) -> Result:
        """A run that had to compile code only warms the cache."""
        compiled, result = self._last_compiled(), self._measure_once(run)
        if self._last_compiled() > compiled and not result["failed"] and result["seconds"] < LONGEST_REPEATED:
            return self._measure_once(run)
        return result

    def _last_compiled(self) -> int:
        return max((path.stat().st_mtime_ns for path in self.folder.glob("compiled/**/*.nbc")), default=0)

    def _measure_once(self, run: Run) -> Result:
        job, log = JOBS[run.job], self.place(run) / f"{run.job}.log"
        with tempfile.TemporaryDirectory(dir=self.folder) as scratch:
            given, answer = self._given(run, Path(scratch)), Path(scratch, "answer.json")
            if run.interface == "command":
                return self.process([*COUNTERFOIL, *arguments(job.command, given)], log, job.until)
            result = self.process(script("scale_jobs.py", {"job": run.job, "given": given, "answer": answer}), log)
            return result if result["failed"] else result | json.loads(answer.read_text())

    def _given(self, run: Run, scratch: Path) -> dict[str, Any]:
        job, place, suffix = JOBS[run.job], self.place(run), FORMATS[run.interface]
        given = {
            "accounts": max(round(run.rows / BankConfig().rows_per_account), 1),
            "model": place / "model.cfm",
            "detector": place / "detector.cfm",
            "twin": place / f"twin{suffix}",
            "out": scratch / "out.parquet",
            "out_folder": scratch,
        }
        if "{data}" in job.command:
            given |= {"data": self.data(run.shape, run.rows, suffix), "roles": shapes.SHAPES[run.shape].roles}
        if "{holdout}" in job.command:
            given["holdout"] = self.data(run.shape, round(HOLDOUT_SHARE * run.rows), suffix, seed=1)
        return given


def cost(result: Result) -> str:
    return f"{result['seconds']:,.2f} s, {result['peak_megabytes']:,.0f} MB"
