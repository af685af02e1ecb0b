"""Time a round on FLARE, with a coordinator and three banks on loopback, beside the same round in one process."""

import json
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import polars as pl
import psutil
import typer
from harness import launch
from timing import COUNTERFOIL, stopwatch

from counterfoil.api.deployment import init_bank, init_coordinator
from counterfoil.api.federation import open_bank
from counterfoil.federated.coordinator import Coordinator
from counterfoil.federated.job import BEFORE, Job
from counterfoil.privacy.ledger import PrivacyLedger
from counterfoil.schema.model import Column, Roles, Schema

BANKS = ("north", "south", "west")
FEATURES = [f"x{number}" for number in range(30)]
SCHEMA = Schema(
    shape="table",
    columns=[*(Column(name=name, type="float") for name in FEATURES), Column(name="fraud", type="category")],
    roles=Roles(label="fraud", positive="1"),
)
TRAINING = slice(len(BEFORE), -1)  # the rounds between the survey and the calibration


def write_data(folder: Path, rows: int) -> None:
    for seed, bank in enumerate(BANKS):
        values = np.random.default_rng(seed).normal(size=(rows, len(FEATURES)))
        frame = pl.DataFrame(values, schema=FEATURES).with_columns(fraud=(values[:, :3].sum(axis=1) > 4) * 1)
        frame.write_parquet(folder / f"{bank}.parquet")


def in_one_process(folder: Path, job: Job) -> dict[str, Any]:
    """With no ledger or checkpoint on disk, so that those count as overhead."""
    banks = {name: open_bank(folder / f"{name}.parquet", SCHEMA, PrivacyLedger.with_budget(None, 1)) for name in BANKS}
    clocks, spent = [], stopwatch()
    Coordinator(job, SCHEMA, BANKS).run(
        lambda request: {name: bank.step(request) for name, bank in banks.items()},
        lambda: clocks.append(spent()),
    )
    wall, cpu = np.diff(clocks[TRAINING], axis=0).T
    return {"median_seconds": np.median(wall), "cpu_seconds": cpu.mean()}


def on_flare(folder: Path, job: Job) -> dict[str, Any]:
    with socket.create_server(("127.0.0.1", 0)) as spare:
        address = f"127.0.0.1:{spare.getsockname()[1]}"
    requests = [init_bank(folder / bank, bank, budget=1) for bank in BANKS]
    init_coordinator(folder / "hub", schema=SCHEMA, address=address, admit=requests)
    with ExitStack() as running:

        def start(*arguments: str, until: str = "") -> subprocess.Popen[str]:
            command = [*COUNTERFOIL, "federate", *arguments]
            process = running.enter_context(subprocess.Popen(command, cwd=folder, stderr=subprocess.PIPE, text=True))
            running.callback(process.terminate)
            if until and not any(until in line for line in process.stderr or ()):
                raise SystemExit(f"{arguments[0]} did not start.")
            return process

        start("serve", "hub", until="Listening")
        for bank in BANKS:
            start("join", bank, f"{bank}.parquet", "--kit", f"hub/kits/{bank}.kit", until="Joined")
        began = time.time()
        train = start("train", "hub", "--model", job.model, "--rounds", str(job.rounds), "-o", "model.cfm")
        first, last = (usage_at(folder, train, round) for round in (len(BEFORE) + 1, job.rounds * 3 // 4))
        if train.wait():
            raise SystemExit(train.communicate()[1])
        total = time.time() - began
    log = sent(folder)
    times = [datetime.fromisoformat(entry["time"]).timestamp() for entry in log if entry["kind"] == "reply"]
    rounds = np.diff(times[TRAINING])
    return {
        "median_seconds": np.median(rounds),
        "slowest_seconds": rounds.max(),
        "cpu_seconds": (last["cpu"] - first["cpu"]) / (last["round"] - first["round"]),
        "reply_bytes": log[len(BEFORE)]["bytes"],
        "seconds_to_first_reply": times[0] - began,
        "seconds_in_all": total,
        "megabytes_of_all_processes": last["megabytes"],
    }


def sent(folder: Path) -> list[dict[str, Any]]:
    log = folder / BANKS[0] / "sent/log.jsonl"
    return [json.loads(line) for line in log.read_text().split("\n")[:-1]] if log.exists() else []


def usage_at(folder: Path, train: subprocess.Popen[str], round: int) -> dict[str, float]:
    while len(sent(folder)) < round:
        if train.poll() is not None:
            raise SystemExit(train.communicate()[1])
        time.sleep(0.05)
    family = psutil.Process().children(recursive=True)
    return {
        "round": len(sent(folder)),
        "cpu": sum(sum(process.cpu_times()[:2]) for process in family),
        "megabytes": sum(process.memory_info().rss for process in family) / 2**20,
    }


def main(
    rounds: int = 100, rows: Annotated[int, typer.Option(help="Of each bank.")] = 20_000, model: str = "network"
) -> None:
    job = Job.of(rounds=rounds, model=model)
    with tempfile.TemporaryDirectory() as name:
        write_data(Path(name), rows)
        alone, flare = in_one_process(Path(name), job), on_flare(Path(name), job)
    overhead = flare["median_seconds"] - alone["median_seconds"]
    print(json.dumps({"one_process": alone, "flare": flare, "overhead_seconds": overhead}, indent=2))


if __name__ == "__main__":
    launch(main, about=__doc__)
