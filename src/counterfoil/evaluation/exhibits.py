"""What the report shows beside the scores: charts, sample rows, and what became of each column."""

from collections.abc import Callable, Iterable
from datetime import datetime, timedelta
from functools import partial
from typing import Protocol

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation import behaviour
from counterfoil.evaluation.accounts import first_rows
from counterfoil.evaluation.columns import (
    FIRST,
    TIMES,
    Binned,
    bins,
    categories,
    common_values,
    compared,
    edge_labels,
    edges,
    numbers,
    usage,
)
from counterfoil.evaluation.contrast import estimate
from counterfoil.evaluation.copies import holds_real_values
from counterfoil.evaluation.results import Chart, ColumnReport
from counterfoil.evaluation.shapes import chi_squares, shape
from counterfoil.evaluation.study import Sample, Study, pick
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.schema.model import Column

MOST_COLUMN_CHARTS = 60
SAMPLE_STATEMENTS, SAMPLE_ROWS = 3, 10
HABITS = {
    "Time between an account's rows": behaviour.gaps,
    "Days since the same payment": behaviour.cadence,
    "Weekday": behaviour.weekday,
    "Rows in an account": behaviour.activity,
    "Earlier rows with the same party": behaviour.loyalty,
    "Burstiness of an account": behaviour.bursts,
    "Hour": behaviour.hour,
    "Day of the month": behaviour.day_of_month,
}


class Treatment(Protocol):
    """What a generator says it did with a column."""

    @property
    def name(self) -> str: ...
    @property
    def action(self) -> str: ...
    @property
    def kept(self) -> int | None: ...
    @property
    def invented(self) -> int | None: ...


def charts(study: Study, twins: list[Sample]) -> list[Chart]:
    found = [
        _chart(name, "fidelity", _labels(study, name), partial(_column_cells, name), study, twins)
        for name in list(bins(study.real))[:MOST_COLUMN_CHARTS]
    ]
    found += [
        _chart(title, "behaviour", habit.labels(study.real), habit.cells, study, twins)
        for title, habit in HABITS.items()
        if study.is_ledger and habit.applies(study.real)
    ]
    return [chart for chart in found if chart.labels]


def _column_cells(name: str, sample: Sample) -> Binned:
    return bins(sample)[name]


def _labels(study: Study, name: str) -> list[str]:
    if name in categories(study.real):
        return ["(blank)", "(other)", *common_values(study, name).head(bins(study.real)[name].size - FIRST)]
    if name in study.schema.names and study.schema[name].type in TIMES:
        return ["(blank)", *edge_labels(edges(study, name), _day_label)]
    return ["(blank)", *edge_labels(edges(study, name))]


def _day_label(days: float) -> str:
    moment = datetime(1970, 1, 1) + timedelta(minutes=round(days * 1440))
    return moment.isoformat(" ", "minutes").removesuffix(" 00:00")


def _chart(
    title: str, section: str, labels: list[str], cells_of: Callable[[Sample], Binned], study: Study, twins: list[Sample]
) -> Chart:
    def shares(sample: Sample) -> Array:
        binned = cells_of(sample)
        crowd = reach(binned.cells, sample.owner[binned.rows], binned.size)
        counts = np.bincount(binned.cells, minlength=binned.size)
        return np.where(crowd >= FEWEST, counts / max(counts.sum(), 1), np.nan)

    shown = np.flatnonzero(~np.isnan(shares(study.real)))

    def series(sample: Sample) -> list[float | None]:
        return [None if np.isnan(value) else round(value, 4) for value in shares(sample)[shown].tolist()]

    return Chart(
        title=title,
        section=section,
        labels=[labels[place] for place in shown],
        real=series(study.real),
        holdout=series(study.holdout) if study.holdout else None,
        twins=[series(twin) for twin in twins],
    )


def samples(twin: Sample) -> list[list[dict[str, str]]]:
    """The start of a few statements, or a few rows. Identifiers, and anything that equals real data, stay out."""
    unsafe, rng = holds_real_values(twin), twin.rng("samples")
    if twin.ledger:
        starts = first_rows(twin)
        ends = np.minimum(starts + SAMPLE_ROWS, np.append(starts[1:], len(twin)))
        before = np.append(0, unsafe.cumsum())
        clean = np.flatnonzero(before[ends] == before[starts])
        longest = clean[(ends - starts)[clean] == (ends - starts)[clean].max(initial=0)]
        groups = [np.arange(starts[account], ends[account]) for account in pick(longest, SAMPLE_STATEMENTS, rng)]
    else:
        groups = [pick(np.flatnonzero(~unsafe), SAMPLE_ROWS, rng)]
    shown = compared(twin.study)
    return [
        pl.DataFrame([_shown(twin.frame[column.name].gather(rows), column) for column in shown]).to_dicts()
        for rows in groups
        if len(rows)
    ]


def _shown(values: pl.Series, column: Column) -> pl.Series:
    def text(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if column.decimals is None else f"{value:.{column.decimals}f}"
        return "" if value is None else str(value)

    return pl.Series(values.name, [text(value) for value in values])


def column_reports(twin: Sample, treatment: Iterable[Treatment]) -> list[ColumnReport]:
    told, holdout = {entry.name: entry for entry in treatment}, twin.study.holdout
    reports = []
    for column in twin.schema.columns:
        name = column.name
        fate = _told_fate(told[name]) if name in told else _seen_fate(twin, column)
        report = ColumnReport(name=name, type=column.type, fate=fate)
        if name in bins(twin):
            report.test = "total variation" if name in categories(twin) else "KS"
            report.shape = estimate(1 - shape(twin, name).views).clipped()
            report.holdout_shape = estimate(1 - shape(holdout, name).views).clipped() if holdout else None
            report.chi_square, report.chi_square_p_value, _ = chi_squares(twin, name)[0]
        reports.append(report)
    return reports + [ColumnReport(name=name, type="ignored", fate="left out") for name in twin.schema.roles.ignore]


def _told_fate(entry: Treatment) -> str:
    counts = [f"{count:,} {what}" for count, what in ((entry.kept, "kept"), (entry.invented, "invented")) if count]
    return f"{entry.action} (values: {', '.join(counts)})" if counts else entry.action


def _seen_fate(twin: Sample, column: Column) -> str:
    """What can be told from the files alone."""
    if column.name in categories(twin) or column.name not in bins(twin):
        values, real = (usage(side, column.name)["value"] for side in (twin, twin.real))
    else:
        values, real = (pl.Series(numbers(side)[column.name]).drop_nans().unique() for side in (twin, twin.real))
    known = int(values.is_in(real.implode()).sum())
    return f"{len(values):,} distinct values: {known:,} also in the real data, {len(values) - known:,} new"
