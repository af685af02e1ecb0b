"""The sweep's results as Markdown: times, growth with the rows, and the gaps from worst to least."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from harness import Result, table
from scale_jobs import JOBS
from scale_runs import NO_SHAPE, Run, columns, cost
from shapes import SHAPES

MOST_GROWTH = 12  # for ten times the rows
GAPS_SHOWN = 15


class Gap(NamedTuple):
    """`times` is the time taken over the time that `against` allows."""

    times: float
    run: Run
    against: str


def markdown(results: dict[Run, Result]) -> str:
    if not results:
        return "No results yet."
    results = {run: results[run] for run in sorted(results, key=lambda run: (list(JOBS).index(run.job), *run))}
    done = {run: result for run, result in results.items() if not result["failed"]}
    odd = [run for run in results if _is_odd(run)]
    gaps = sorted([*_growth_gaps(done), *_shape_gaps(done)], reverse=True)[:GAPS_SHOWN]
    sections = {
        "Ordinary shapes": _ordinary({run: result for run, result in results.items() if run not in odd}, done),
        "Odd shapes": _odd(odd, results),
        "Gaps": (
            ["Run", "Seconds", "Gap", "Against"],
            [[run, f"{done[run]['seconds']:,.2f}", f"{times:.2f}", against] for times, run, against in gaps],
        ),
        "Failed": (["Run", "Why"], [[run, result["failed"]] for run, result in results.items() if run not in done]),
    }
    cores = " or ".join(sorted({str(result["cores"]) for result in results.values()}))
    tables = (f"### {title}\n\n{table(header, rows)}" for title, (header, rows) in sections.items() if rows)
    return "\n\n".join([f"Wall time and peak memory. Cores: {cores}.", *tables])


def _ordinary(results: dict[Run, Result], done: dict[Run, Result]) -> tuple[list[str], list[list[str]]]:
    sizes = sorted({run.rows for run in results})

    def row(series: Run) -> list[str]:
        runs = [series._replace(rows=rows) for rows in sizes]
        growth = [_growth(run, done) for run in runs if run in done and _tenth(run) in done]
        shape = "" if series.shape == NO_SHAPE else series.shape
        cells = (_cell(results.get(run)) for run in runs)
        return [series.job, shape, series.interface, *cells, ", ".join(f"{times:.1f}" for times in growth)]

    header = ["Job", "Shape", "Through", *(f"{rows:,} rows" if rows else "One size" for rows in sizes)]
    series = dict.fromkeys(run._replace(rows=0) for run in results)
    return [*header, "Times as long for ten times the rows"], list(map(row, series))


def _odd(runs: list[Run], results: dict[Run, Result]) -> tuple[list[str], list[list[str]]]:
    jobs, cases = dict.fromkeys(run.job for run in runs), sorted({run[1:] for run in runs})
    rows = [
        [shape, f"{rows:,}", interface, *(_cell(results.get(Run(job, shape, rows, interface))) for job in jobs)]
        for shape, rows, interface in cases
    ]
    return ["Shape", "Rows", "Through", *jobs], rows


def _growth_gaps(done: dict[Run, Result]) -> Iterator[Gap]:
    for run in done:
        if _tenth(run) in done:
            yield Gap(_growth(run, done) / MOST_GROWTH, run, f"{MOST_GROWTH} times a tenth of the rows")


def _shape_gaps(done: dict[Run, Result]) -> Iterator[Gap]:
    """An odd shape against an ordinary one of as many cells, whose time is read off the line through its sizes."""
    for run in filter(_is_odd, done):
        like = "ledger" if SHAPES[run.shape].is_ledger else "table"
        line = [own for own in done if own._replace(rows=run.rows) == run._replace(shape=like)]
        if line:
            rows, sizes = run.rows * columns(run.shape) / columns(like), [own.rows for own in line]
            expected = np.interp(rows, sizes, [done[own]["seconds"] for own in line]) * max(rows / sizes[-1], 1)
            yield Gap(done[run]["seconds"] / expected, run, f"`{like}` with as many cells")


def _is_odd(run: Run) -> bool:
    return run.shape in SHAPES and bool(SHAPES[run.shape].full_rows)


def _tenth(run: Run) -> Run | None:
    return run._replace(rows=run.rows // 10) if run.rows else None


def _growth(run: Run, done: dict[Run, Result]) -> float:
    return done[run]["seconds"] / done[_tenth(run)]["seconds"]


def _cell(result: Result | None) -> str:
    return "" if result is None else "failed" if result["failed"] else cost(result)
