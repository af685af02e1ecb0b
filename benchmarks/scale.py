"""How every command and its Python call grow with the data, and the fixed targets. README.md has the method."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from harness import chosen, launch, names_of, save, say, table
from scale_jobs import JOBS
from scale_report import markdown
from scale_runs import FORMATS, NO_SHAPE, Run, Work
from scale_targets import HEADER, TARGETS, Bench
from shapes import SHAPES

from counterfoil.errors import CounterfoilError

WORK = Path("build/scale")
SIZES = (2_000, 30_000, 300_000)
USUAL_SHAPES = [name for name in SHAPES if name != "cards"]
ON_ODD_SHAPES = ("inspect", "fit", "sample", "evaluate", "fraud-train", "fraud-score")
# The longest jobs are run on one of the two ordinary shapes.
LEFT_OUT = {"table": ("synth",), "ledger": ("fraud-compare", "federate-simulate")}
TOO_SMALL = {("fit-epsilon", "ledger", SIZES[0])}  # a private twin of so few accounts is refused

Folder = Annotated[Path, typer.Option(help="Where data, models, logs and results stay.")]
Timeout = Annotated[float, typer.Option(min=0, help="Seconds after which a job is given up; 0 is never.")]


def grid(jobs: str | None, shapes: str | None, sizes: str | None, interfaces: str | None) -> Iterator[Run]:
    """What is not named is kept small: odd shapes get the main jobs at one size, and each shape one interface."""
    named_sizes, named_interfaces = sizes and _numbers(sizes), interfaces and chosen(interfaces, FORMATS)
    picked = [name for name in JOBS if name in chosen(jobs, JOBS)]
    for name in (name for name in picked if not JOBS[name].shaped and (jobs or not shapes)):
        for rows in (named_sizes or SIZES) if JOBS[name].sized else [0]:
            yield from (Run(name, NO_SHAPE, rows, interface) for interface in named_interfaces or ["command"])
    for shape in chosen(shapes or USUAL_SHAPES, SHAPES):
        full_rows, usual = SHAPES[shape].full_rows, "command" if SHAPES[shape].is_ledger else "call"
        own = [name for name in picked if JOBS[name].shaped and (jobs or _is_usual(name, shape))]
        for rows in named_sizes or ([full_rows] if full_rows else SIZES):
            yield from (Run(name, shape, rows, interface) for interface in named_interfaces or [usual] for name in own)


def _is_usual(job: str, shape: str) -> bool:
    return job in ON_ODD_SHAPES if SHAPES[shape].full_rows else job not in LEFT_OUT.get(shape, ())


def _numbers(sizes: str) -> list[int]:
    if not all(size.strip().isdecimal() and int(size) for size in sizes.split(",")):
        raise CounterfoilError("--sizes takes numbers of rows with commas between them, such as 2000,20000.")
    return sorted(map(int, sizes.split(",")))


def sweep(
    work: Folder = WORK,
    jobs: Annotated[str | None, names_of(JOBS)] = None,
    shapes: Annotated[str | None, names_of(SHAPES)] = None,
    sizes: Annotated[str | None, typer.Option(help="Numbers of rows, with commas.")] = None,
    interfaces: Annotated[str | None, names_of(FORMATS)] = None,
    timeout: Timeout = 120,
    resume: Annotated[bool, typer.Option("--resume", help="Leave out the runs that have a result.")] = False,
) -> None:
    """Time jobs at several sizes and shapes, and print every result in the work folder."""
    folder = Work(work.absolute(), timeout)
    runs = [run for run in grid(jobs, shapes, sizes, interfaces) if run.interface == "command" or JOBS[run.job].call]
    runs = [run for run in runs if sizes or (run.job, run.shape, run.rows) not in TOO_SMALL]
    results = [(resume and folder.saved(run)) or folder.measure(run) for run in runs]
    print(markdown(folder.results()))
    if any(result["failed"] for result in results):
        raise typer.Exit(1)


def targets(
    names: Annotated[list[str] | None, names_of(TARGETS, typer.Argument)] = None,
    work: Folder = WORK,
    model_rows: Annotated[int, typer.Option(min=1, help="What the models that are sampled learn from.")] = SIZES[1],
    fit_rows: Annotated[int, typer.Option(min=1, help="The ledger on disk.")] = 20_000_000,
    sample_rows: Annotated[int, typer.Option(min=1, help="The twin that is streamed.")] = 50_000_000,
    cluster_rows: Annotated[int, typer.Option(min=1, help="The twin that workers draw.")] = 2_000_000,
    timeout: Timeout = 1200,
) -> None:
    """Measure start-up, a fit and a sample that are larger than memory, and sampling on Dask workers."""
    picked = chosen(names, TARGETS)
    bench = Bench(Work(work.absolute(), timeout), model_rows, fit_rows, sample_rows, cluster_rows)
    (work / "targets").mkdir(parents=True, exist_ok=True)
    missed = False
    for name in picked:
        rows = list(TARGETS[name](bench))
        save(work / "targets" / f"{name}.json", {"rows": rows})
        say("\n".join("; ".join(filter(None, row)) for row in rows))
        missed |= any(row[HEADER.index("Met")] == "NO" for row in rows)
    print(_targets_table(work))
    if missed:
        raise typer.Exit(1)


def report(work: Folder = WORK) -> None:
    """Print what the work folder holds, and run nothing."""
    print(f"{markdown(Work(work).results())}\n\n### Targets\n\n{_targets_table(work)}")


def _targets_table(work: Path) -> str:
    files = (work / "targets" / f"{name}.json" for name in TARGETS)
    return table(HEADER, [row for file in files if file.exists() for row in json.loads(file.read_text())["rows"]])


if __name__ == "__main__":
    launch(sweep, targets, report, about=__doc__)
