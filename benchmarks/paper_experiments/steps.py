"""The options of a run, and the work folder that lets it resume."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Any

import joblib
from harness import say
from timing import timed

from counterfoil.files.atomic import atomic


@dataclass(frozen=True)
class Run:
    data: Path
    work: Path = Path("build/papers")
    seeds: int = 5
    ratio: float = 1.0
    accounts: int = 60
    gpt2_epochs: int = 4


def kept(step: Callable[..., Any]) -> Callable[..., Any]:
    """Run `step(run, *arguments)` once for each work folder. Every option that it depends on is an argument."""

    @wraps(step)
    def recall(run: Run, *arguments: Any) -> Any:
        name = "_".join([step.__name__, *map(str, arguments)])
        path = run.work / step.__module__.rpartition(".")[2] / f"{name}.joblib"
        if not path.exists():
            found, cost = timed(step, run, *arguments)
            path.parent.mkdir(parents=True, exist_ok=True)
            with atomic(path) as scratch:
                joblib.dump(found, scratch)
            say(f"{name}: {cost.cpu_seconds:.1f} CPU s")
        return joblib.load(path)

    return recall
