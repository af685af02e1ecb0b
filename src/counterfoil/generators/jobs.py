"""Fitting many small models side by side, within a time limit."""

import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from joblib import cpu_count
from threadpoolctl import threadpool_limits

from counterfoil.parallel import in_order
from counterfoil.progress import track

Result = TypeVar("Result")


def part_of(deadline: float, share: float) -> float:
    """The moment at which `share` of the time left is used up."""
    now = time.monotonic()
    return now + (deadline - now) * min(share, 1)


def fit_all(jobs: Sequence[Callable[[float], Result]], deadline: float, description: str) -> list[Result]:
    """Call each job with its own deadline: an even share of the time that is left when it starts."""
    workers, results = cpu_count(), []
    # The jobs fill the cores already, so BLAS threads would only spin.
    with track(description, len(jobs)) as advance, threadpool_limits(1, "blas"):
        for result in in_order(lambda i: jobs[i](part_of(deadline, workers / (len(jobs) - i))), range(len(jobs))):
            results.append(result)
            advance(1)
    return results
