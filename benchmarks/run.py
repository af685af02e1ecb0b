"""Run Counterfoil and its peers on the same files and cores. README.md in this folder has the method."""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import typer
from cases import CASES, PARTS, halves
from generators import GENERATORS, OURS, USUAL
from quality import score
from table import markdown

from counterfoil.cli.display import console
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic

# The peers can fetch language models and demo data, though nothing here asks them to.
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "HF_DATASETS_OFFLINE": "1", "DO_NOT_TRACK": "1"}
THREAD_COUNTS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "POLARS_MAX_THREADS",
)

Result = dict[str, Any]


def prepare(case: str, data: Path, folder: Path) -> None:
    """Put the case's halves in its work folder, unless they are there already."""
    folder.mkdir(parents=True, exist_ok=True)
    for part, frame in zip(PARTS, halves(case, data), strict=True):
        if not (folder / part).exists():
            with atomic(folder / part) as scratch:
                frame.write_parquet(scratch)
        elif not pl.read_parquet(folder / part).equals(frame):
            raise CounterfoilError(f"{folder} holds results for other data. Choose another work folder.")


def in_own_process(python: Path, request: dict[str, Any], scratch: str, timeout: float | None) -> Result:
    """Run measure.py. Whatever it leaves behind, compiled code included, goes to `scratch`."""
    log, answer = Path(request["folder"], request["name"] + ".log"), Path(scratch, "answer.json")
    environment = os.environ | OFFLINE | dict.fromkeys(THREAD_COUNTS, str(len(os.sched_getaffinity(0))))
    environment |= dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_DATA_HOME", "TMPDIR"), scratch) | {"CUDA_VISIBLE_DEVICES": ""}
    command = [python.absolute(), Path(__file__).resolve().with_name("measure.py"), json.dumps(request), answer]
    try:
        with log.open("w") as output:
            subprocess.run(
                command, cwd=scratch, env=environment, stdout=output, stderr=output, timeout=timeout, check=True
            )
    except subprocess.TimeoutExpired:
        return {"failed": f"gave up after {timeout:g} s"}
    except subprocess.CalledProcessError as error:
        return {"failed": f"exit status {error.returncode}, see {log.name}"}
    return json.loads(answer.read_text())


def time_generator(request: dict[str, Any], peers_python: Path, timeout: float | None) -> Result:
    with tempfile.TemporaryDirectory() as scratch:
        if GENERATORS[request["name"]].package != OURS:
            return in_own_process(peers_python, request, scratch, timeout)
        if request["name"] != OURS:
            return in_own_process(Path(sys.executable), request, scratch, timeout)
        request = request | {"max_minutes": None}
        cold = in_own_process(Path(sys.executable), request | {"rows": 0}, scratch, timeout)
        if "failed" in cold:
            return cold
        return in_own_process(Path(sys.executable), request, scratch, timeout) | {"cold": cold}


def quality(folder: Path, name: str, roles: dict[str, Any], seed: int) -> dict[str, float]:
    """A twin that cannot be scored keeps its times, and does not stop the other runs."""
    try:
        return score(folder, name, roles, seed)
    except CounterfoilError as error:
        console.print(f"{folder.name}: {name} was not scored. {error}", style="yellow")
        return {}


def chosen(names: str | None, table: dict[str, Any]) -> list[str]:
    picked = [name.strip() for name in names.split(",")] if names else list(table)
    if unknown := [name for name in picked if name not in table]:
        raise CounterfoilError(f"Unknown: {', '.join(unknown)}. Choose from {', '.join(table)}.")
    return picked


def saved(folder: Path) -> dict[str, Result]:
    files = {name: folder / f"{name}.json" for name in GENERATORS}
    return {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}


def save(path: Path, result: Result) -> None:
    with atomic(path) as scratch:
        scratch.write_text(json.dumps(result, indent=2))


def main(
    data: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="The data files, or ready-made splits.")],
    work: Annotated[Path, typer.Option(help="Where splits, twins, logs and results stay.")] = Path("build/benchmarks"),
    cases: Annotated[str | None, typer.Option(help=f"With commas; all by default: {', '.join(CASES)}.")] = None,
    generators: Annotated[
        str | None,
        typer.Option(help=f"With commas: {', '.join(USUAL)} by default; cf-METHOD; or methods for all of ours."),
    ] = None,
    peers_python: Annotated[Path, typer.Option(help="The peers' interpreter.")] = Path(".venv-peers/bin/python"),
    max_minutes: Annotated[
        float | None, typer.Option(min=0.001, help="Cap on training and on sampling, for all but counterfoil.")
    ] = None,
    timeout: Annotated[float | None, typer.Option(min=0, help="Seconds after which a run is given up.")] = None,
    rows: Annotated[int, typer.Option(min=1, help="Size of the timed sample.")] = 200_000,
    cores: Annotated[int | None, typer.Option(min=1, help="Use only this many cores.")] = None,
    twin_share: Annotated[float, typer.Option(min=0, help="Size of the scored twin, beside the data.")] = 1,
    seed: int = 0,
    clock: Annotated[Literal["wall", "cpu"], typer.Option(help="Which time is printed.")] = "wall",
    stage: Annotated[Literal["all", "time", "score", "print"], typer.Option(help="Do only one part.")] = "all",
) -> None:
    """Time and score generators, and print every result in the work folder as Markdown."""
    ours = [name for name, entry in GENERATORS.items() if entry.package == OURS]
    generators = generators and generators.replace("methods", ",".join(ours))
    picked_cases, picked = chosen(cases, CASES), chosen(generators or ",".join(USUAL), GENERATORS)
    timing = stage in ("all", "time")
    if timing and not set(picked) <= set(ours) and not peers_python.is_file():
        raise CounterfoilError(
            f"{peers_python} does not exist. Run benchmarks/install_peers.sh, or give --peers-python."
        )
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])
    # Every case is read first, so that a missing file does not stop the run hours in.
    for case in picked_cases if timing else ():
        prepare(case, data, work / case)

    for case in picked_cases:
        folder, roles = (work / case).resolve(), CASES[case].roles
        shape = "ledger" if "account" in roles else "table"
        for name in (name for name in picked if shape in GENERATORS[name].shapes):
            if timing:
                console.print(f"{case}: running {name}")
                settings = {"rows": rows, "max_minutes": max_minutes, "seed": seed, "twin_share": twin_share}
                result = time_generator(
                    {"name": name, "folder": str(folder), "roles": roles} | settings, peers_python, timeout
                )
                save(folder / f"{name}.json", result | settings | {"cores": len(os.sched_getaffinity(0))})
            if stage in ("all", "score") and (result := saved(folder).get(name, {})) and "failed" not in result:
                console.print(f"{case}: scoring {name}")
                save(folder / f"{name}.json", result | {"quality": quality(folder, name, roles, seed)})

    results = {case: found for case in CASES if (found := saved(work / case))}
    print(markdown(results, clock))
    if any("failed" in results.get(case, {}).get(name, {}) for case in picked_cases for name in picked):
        raise typer.Exit(1)


if __name__ == "__main__":
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(main)
    try:
        app()
    except (CounterfoilError, OSError) as error:
        console.print(f"Error: {error}", style="red")
        sys.exit(2)
