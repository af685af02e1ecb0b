"""Time and score Counterfoil and its peers on the same files and cores. README.md in this folder has the method."""

import json
import os
import sys
import tempfile
from pathlib import Path
from typing import Annotated, Any, Literal

import polars as pl
import typer
from cases import CASES, PARTS, halves
from harness import Data, Result, chosen, launch, names_of, save, say
from run_generators import GENERATORS, OURS, USUAL
from run_table import SHOWN, markdown
from timing import attempt, script, threads

import counterfoil as cf
from counterfoil.errors import CounterfoilError
from counterfoil.files.atomic import atomic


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
    """Run run_measure.py. Whatever it leaves behind, compiled code included, goes to `scratch`."""
    log, command = Path(request["folder"], request["name"] + ".log"), script("run_measure.py", request, python)
    environment = threads(len(os.sched_getaffinity(0))) | {"CUDA_VISIBLE_DEVICES": ""}
    environment |= dict.fromkeys(("NUMBA_CACHE_DIR", "XDG_DATA_HOME", "TMPDIR"), scratch)
    finished = attempt(command, log, folder=scratch, environment=environment, timeout=timeout)
    if finished.failed:
        return {"failed": finished.failed}
    return json.loads(Path(scratch, "answer.json").read_text()) | {"peak_megabytes": finished.peak_megabytes}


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
    """Score a generator's twin, and leave the whole report beside it."""
    train, holdout = (folder / part for part in PARTS)
    try:
        report = cf.evaluate(train, folder / f"{name}.parquet", holdout=holdout, seed=seed, **roles)
    except CounterfoilError as error:  # the twin keeps its times, and the other runs go on
        say(f"{folder.name}: {name} was not scored. {error}")
        return {}
    report.to_json(folder / f"{name}.report.json")
    found = {key: value for section in report.results.twins[0].scores.values() for key, value in section.items()}
    return {key: found[key].twin.value for key in SHOWN if key in found and found[key].twin}


def saved(folder: Path) -> dict[str, Result]:
    files = {name: folder / f"{name}.json" for name in GENERATORS}
    return {name: json.loads(file.read_text()) for name, file in files.items() if file.exists()}


def main(
    data: Data,
    work: Annotated[Path, typer.Option(help="Where splits, twins, logs and results stay.")] = Path("build/benchmarks"),
    cases: Annotated[str | None, names_of(CASES)] = None,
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
    ours = [name for name, entry in GENERATORS.items() if entry.package == OURS]
    generators = generators and generators.replace("methods", ",".join(ours))
    picked_cases, picked = chosen(cases, CASES), chosen(generators or USUAL, GENERATORS)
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
                say(f"{case}: running {name}")
                settings = {"rows": rows, "max_minutes": max_minutes, "seed": seed, "twin_share": twin_share}
                result = time_generator(
                    {"name": name, "folder": str(folder), "roles": roles} | settings, peers_python, timeout
                )
                save(folder / f"{name}.json", result | settings | {"cores": len(os.sched_getaffinity(0))})
            if stage in ("all", "score") and (result := saved(folder).get(name, {})) and "failed" not in result:
                say(f"{case}: scoring {name}")
                save(folder / f"{name}.json", result | {"quality": quality(folder, name, roles, seed)})

    results = {case: found for case in CASES if (found := saved(work / case))}
    print(markdown(results, clock))
    if any("failed" in results.get(case, {}).get(name, {}) for case in picked_cases for name in picked):
        raise typer.Exit(1)


if __name__ == "__main__":
    launch(main, about=__doc__)
