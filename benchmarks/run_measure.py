"""Time one generator on one case, in a process of its own. `run.py` starts it, in the generator's environment."""

import json
import sys
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from run_generators import GENERATORS, OURS, Job
from timing import timed


def like(train: pd.DataFrame, twin: pd.DataFrame, roles: dict[str, Any]) -> pd.DataFrame:
    """A peer's twin with the training file's columns and types, and a ledger in order of account and time."""
    if account := roles.get("account"):
        twin = twin.assign(**{account: twin[account].factorize()[0]}).sort_values([account, roles["time"]])
    # A column of whole numbers in which the peer left blanks keeps the peer's type.
    return twin[train.columns].astype(train.dtypes.to_dict(), errors="ignore")


def measure(
    name: str, folder: Path, roles: dict[str, Any], rows: int, max_minutes: float | None, seed: int, twin_share: float
) -> dict[str, Any]:
    """Fit, write a twin of a share of the training file's size, and time a sample of about `rows` rows."""
    entry, train = GENERATORS[name], pd.read_parquet(folder / "train.parquet")
    # PAR misreads dates in any unit but nanoseconds.
    given = (
        train.astype(dict.fromkeys(train.select_dtypes("datetime"), "datetime64[ns]"))
        if entry.package != OURS
        else train
    )
    generator, importing = timed(entry.build, Job(given, roles, max_minutes, seed))
    generator.plan()
    _, fitting = timed(generator.fit)

    count = train[roles["account"]].nunique() if "account" in roles else len(train)
    count = max(round(count * twin_share), 1)
    twin, drawing = timed(generator.sample, count)
    (twin if entry.package == OURS else like(train, twin, roles)).to_parquet(folder / f"{name}.parquet", index=False)
    result = {
        "version": version(entry.package),
        "capped": generator.capped(),
        "import_seconds": importing.seconds,
        "fit_seconds": fitting.seconds,
        "fit_cpu_seconds": fitting.cpu_seconds,
        "twin_seconds": drawing.seconds,
    }
    if rows:
        affordable = len(twin) / drawing.seconds * max_minutes * 60 if max_minutes else rows
        wanted = max(round(count * min(rows, affordable) / len(twin)), 1)
        sample, sampling = timed(generator.sample, wanted)
        result |= {
            "sample_capped": affordable < rows,
            "sampled_rows": len(sample),
            "rows_per_second": len(sample) / sampling.seconds,
            "rows_per_cpu_second": len(sample) / sampling.cpu_seconds,
        }
    return result


if __name__ == "__main__":
    request = json.loads(sys.argv[1])
    Path("answer.json").write_text(json.dumps(measure(**request | {"folder": Path(request["folder"])})))
