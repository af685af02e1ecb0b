"""An evaluation as a page, and in the terminal."""

import math
from dataclasses import dataclass

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from counterfoil.evaluation.metrics import SECTIONS
from counterfoil.evaluation.results import (
    MOST_COLUMN_CHARTS,
    PURPOSES,
    Chart,
    Check,
    ColumnReport,
    Evaluation,
    Score,
    Status,
    TwinResult,
    spell,
)
from counterfoil.report.page import NOT_MEASURED, render
from counterfoil.stats.intervals import Estimate

COLOURS: dict[Status, str] = {"pass": "green", "fail": "bold red", "not measured": "yellow"}
PIPED_WIDTH = 140
OPEN_COLUMNS, OPEN_CHARTS = 20, 12  # of a wide file; the others are folded away


@dataclass(frozen=True)
class Cell:
    value: str
    interval: str = ""
    status: Status | None = None
    remarks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    """One score across the twins. Both views are drawn from these."""

    title: str
    meaning: str
    twins: list[Cell]
    holdout: Cell
    limit: str


def cell(found: Estimate | None, percent: bool = False, status: Status | None = None, *remarks: str) -> Cell:
    if found is None:
        return Cell(NOT_MEASURED, remarks=remarks)
    value, low, high = (spell(number, percent) for number in found)
    return Cell(value, f"{low} to {high}", status, remarks)


def _checks(twin: TwinResult, key: str) -> list[Check]:
    return [check for verdict in twin.verdicts.values() for check in verdict.checks if check.score == key]


def _twin_cell(key: str, score: Score, twin: TwinResult) -> Cell:
    check = min(_checks(twin, key), key=lambda check: check.status != "fail", default=None)
    remarks = [score.note] if score.note else []
    if check and score.gap is not None and score.gap > check.limit:
        remarks.append(f"gap {spell(score.gap, score.percent)}" + ("" if check.status == "fail" else ", within chance"))
    return cell(score.twin, score.percent, check.status if check else None, *remarks)


def rows(results: Evaluation, section: str) -> list[Row]:
    found = []
    for key, first in results.twins[0].scores[section].items():
        scores = [twin.scores[section].get(key, Score()) for twin in results.twins]
        usual = next((score for score in scores if score.twin), first)
        limits = (spell(check.limit, first.percent) for twin in results.twins for check in _checks(twin, key))
        found.append(
            Row(
                title=first.title,
                meaning=first.meaning,
                twins=[_twin_cell(key, *pair) for pair in zip(scores, results.twins, strict=True)],
                holdout=cell(usual.holdout or usual.real, usual.percent),
                limit=", ".join(dict.fromkeys(limits)),
            )
        )
    return found


def _yardstick(results: Evaluation) -> str:
    return "Real holdout" if results.holdout else "Real data"


def _series(chart: Chart, results: Evaluation) -> dict[str, list[float | None]]:
    """The space keeps a twin that is named "real" apart from the real data."""
    twins = {f"{twin.name} ": shares for twin, shares in zip(results.twins, chart.twins, strict=True)}
    return {"real": chart.real} | twins | ({"holdout": chart.holdout} if chart.holdout else {})


def _details(twin: TwinResult, section: str) -> list[tuple[str, dict[str, str]]]:
    return [
        (
            score.details_title or score.title,
            {name: spell(value, score.percent) for name, value in score.details.items()},
        )
        for score in twin.scores[section].values()
        if score.details
    ]


def _worst_first(columns: list[ColumnReport]) -> list[ColumnReport]:
    return sorted(columns, key=lambda column: column.shape.value if column.shape else math.inf)


def html(results: Evaluation) -> str:
    return render(
        "evaluation.html",
        title="Synthetic data evaluation",
        results=results,
        purposes=PURPOSES,
        sections={key: SECTIONS[key] for key in results.twins[0].scores},
        yardstick=_yardstick(results),
        rows=rows,
        cell=cell,
        series=_series,
        details=_details,
        is_wide=sum(bool(column.shape) for column in results.twins[0].columns) > MOST_COLUMN_CHARTS,
        worst_first=_worst_first,
        open_columns=OPEN_COLUMNS,
        open_charts=OPEN_CHARTS,
    )


def _plain(text: str) -> str:
    """Column and file names cannot send the terminal a command."""
    return "".join(letter if letter.isprintable() else "\N{REPLACEMENT CHARACTER}" for letter in text)


def _text(found: Cell) -> Text:
    text = Text(found.value)
    if found.interval:
        text.append(f" [{found.interval.replace(' to ', ',')}]", "dim")
    if found.status == "fail":
        text.append(" FAIL", COLOURS["fail"])
    return text


def show(results: Evaluation) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, collapse_padding=True, show_edge=False)
    table.add_column("Score [95% interval]", no_wrap=True)
    for heading in (*(twin.name for twin in results.twins), _yardstick(results), "Gap limit"):
        table.add_column(_plain(heading), overflow="fold")
    for section in results.twins[0].scores:
        table.add_row(Text(SECTIONS[section].title, "bold"))
        for row in rows(results, section):
            table.add_row(f" {row.title}", *map(_text, row.twins), _text(row.holdout), row.limit)
    console.print(table)
    for twin in results.twins:
        console.print(f"\n{_plain(twin.name)}", style="bold")
        for title, parts in _details(twin, "fidelity"):
            console.print(
                _plain(f"  {title}: {', '.join(f'{name} {value}' for name, value in parts.items())}"), style="dim"
            )
        for purpose, verdict in twin.verdicts.items():
            console.print(Text.assemble(f"  Fit for {PURPOSES[purpose]}: ", (verdict.status, COLOURS[verdict.status])))
            for reason in verdict.reasons:
                console.print(f"    {_plain(reason)}", soft_wrap=True)
    console.print(f"\n{_plain(results.scope)}", soft_wrap=True)
