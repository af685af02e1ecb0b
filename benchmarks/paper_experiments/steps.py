"""The options of a run, and the work folder that lets it resume."""

import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import wraps
from pathlib import Path
from typing import Any

import joblib

from counterfoil.files.atomic import atomic


def option(default: Any, meaning: str) -> Any:
    return field(default=default, metadata={"help": meaning})


@dataclass(frozen=True)
class Run:
    data: Path
    work: Path = field(default=Path("build/papers"), metadata={"help": "where finished steps are kept"})
    seeds: int = option(5, "runs of each experiment on a table")
    ratio: float = option(1.0, "frauds over genuine rows after rebalancing ulb_cards")
    accounts: int = option(60, "accounts of the ledger to learn from; as many are held out")
    gpt2_epochs: int = option(4, "epochs of fine-tuning for gpt2; 0 leaves it out")


def kept(step: Callable[..., Any]) -> Callable[..., Any]:
    """Run `step(run, *arguments)` once for each work folder. Every option that it depends on is an argument."""

    @wraps(step)
    def recall(run: Run, *arguments: Any) -> Any:
        name = "_".join([step.__name__, *map(str, arguments)])
        path = run.work / step.__module__.rpartition(".")[2] / f"{name}.joblib"
        if not path.exists():
            start, found = time.process_time(), step(run, *arguments)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as scratch:
                joblib.dump(found, scratch)
            print(f"{name}: {time.process_time() - start:.1f} CPU s", file=sys.stderr, flush=True)
        return joblib.load(path)

    return recall
