"""Time and memory of a call or a process. The peers' environments import this too, so it needs no other library."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from threading import Timer
from typing import Any, NamedTuple

COUNTERFOIL = (sys.executable, "-m", "counterfoil")
# The peers can fetch language models and demo data, though nothing here asks them to.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_OFFLINE": "1", "DO_NOT_TRACK": "1"}
ENVIRONMENT = os.environ | OFFLINE  # as it is now, because starting Dask workers changes it
THREADS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMBA_NUM_THREADS", "POLARS_MAX_THREADS")
LOG_TAIL = 2000  # characters


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float


class Finished(NamedTuple):
    """A whole process, imports included. `failed` says why, if it did."""

    seconds: float
    cpu_seconds: float
    peak_megabytes: float
    failed: str | None


def stopwatch() -> Callable[[], Cost]:
    wall, cpu = time.perf_counter(), time.process_time()
    return lambda: Cost(time.perf_counter() - wall, time.process_time() - cpu)


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[Any, Cost]:
    spent = stopwatch()
    return work(*arguments, **keywords), spent()


def threads(count: int) -> dict[str, str]:
    return dict.fromkeys(THREADS, str(count))


def script(name: str, request: Any, python: Path | str = sys.executable) -> list[Any]:
    """The command for a script of this folder that takes one argument, in JSON."""
    return [Path(python).absolute(), Path(__file__).resolve().with_name(name), json.dumps(request, default=str)]


def attempt(
    command: Sequence[Any],
    log: Path,
    *,
    folder: Path | str | None = None,
    environment: dict[str, str] | None = None,
    timeout: float | None = None,
    until: str | None = None,
) -> Finished:
    """Run a command in `folder`. A server is stopped once it prints a line that starts with `until`."""
    request = {"command": command, "log": log.absolute(), "timeout": timeout, "until": until}
    environment = ENVIRONMENT | (environment or {})
    # A process's peak memory starts from its parent's, so a small process stands between.
    return Finished(*json.loads(subprocess.check_output(script("timing.py", request), cwd=folder, env=environment)))


def complete(command: Sequence[Any], log: Path, **settings: Any) -> Finished:
    """The same for a command that must succeed."""
    if (finished := attempt(command, log, **settings)).failed:
        sys.exit(log.read_text()[-LOG_TAIL:] or finished.failed)
    return finished


def _watch(command: list[str], log: str, timeout: float | None, until: str | None) -> Finished:
    spent = stopwatch()
    with (
        Path(log).open("w") as output,
        subprocess.Popen(command, stdout=subprocess.PIPE if until else output, stderr=output, text=True) as process,
    ):
        alarm = Timer(timeout or None, process.kill)  # `wait(timeout)` polls, which would blur short times
        alarm.daemon = True
        alarm.start()
        ready = until and any(line.startswith(until) for line in process.stdout)
        status = 0 if ready else process.wait()
        seconds = spent().seconds
        process.terminate()
    failed = f"exit status {status}, see {Path(log).name}" if status else None
    if status and timeout and seconds >= timeout:
        failed = f"gave up after {timeout:g} s"
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return Finished(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, failed)


if __name__ == "__main__":
    print(json.dumps(_watch(**json.loads(sys.argv[1]))))
