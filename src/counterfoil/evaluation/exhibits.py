"""What the report shows beside the scores: sample rows, and what became of each column."""

from collections.abc import Iterable
from typing import Protocol

import numpy as np
import polars as pl

from counterfoil.evaluation.accounts import first_rows
from counterfoil.evaluation.columns import bins, categories, compared, distinct, numbers
from counterfoil.evaluation.contrast import estimate
from counterfoil.evaluation.copies import equals_a_real_row
from counterfoil.evaluation.results import ColumnReport
from counterfoil.evaluation.shapes import chi_squares, shape
from counterfoil.evaluation.study import Sample, pick
from counterfoil.evaluation.texts import holds_a_rare_text
from counterfoil.parallel import in_order
from counterfoil.schema.model import Column

SAMPLE_STATEMENTS, SAMPLE_ROWS = 3, 10
CANDIDATES = 5000  # statements or rows, among which the samples are looked for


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


def samples(twin: Sample) -> list[list[dict[str, str]]]:
    """The start of a few statements, or a few rows. Identifiers, and anything that equals real data, stay out."""
    rng, starts = twin.rng("samples"), first_rows(twin) if twin.ledger else np.arange(len(twin))
    chosen = pick(np.arange(len(starts)), CANDIDATES, rng)
    lengths = np.minimum(np.diff(starts, append=len(twin))[chosen], SAMPLE_ROWS)
    candidates = [np.arange(start, start + length) for start, length in zip(starts[chosen], lengths, strict=True)]
    rows = np.concatenate(candidates)
    unsafe = equals_a_real_row(twin, rows) | holds_a_rare_text(twin, rows)
    clean = np.flatnonzero(~np.logical_or.reduceat(unsafe, lengths.cumsum() - lengths))
    if twin.ledger:
        longest = clean[lengths[clean] == lengths[clean].max(initial=0)]
        groups = [candidates[place] for place in pick(longest, SAMPLE_STATEMENTS, rng)]
    else:
        groups = [rows[pick(clean, SAMPLE_ROWS, rng)]]
    shown = compared(twin.study)
    return [
        pl.DataFrame([_shown(twin.frame[column.name].gather(group), column) for column in shown]).to_dicts()
        for group in groups
        if len(group)
    ]


def _shown(values: pl.Series, column: Column) -> pl.Series:
    def text(value: object) -> str:
        if isinstance(value, float):
            return f"{value:.6g}" if column.decimals is None else f"{value:.{column.decimals}f}"
        return "" if value is None else str(value)

    return pl.Series(values.name, [text(value) for value in values])


def column_reports(twin: Sample, treatment: Iterable[Treatment]) -> list[ColumnReport]:
    told, holdout = {entry.name: entry for entry in treatment}, twin.study.holdout

    def reported(column: Column) -> ColumnReport:
        name = column.name
        fate = _told_fate(told[name]) if name in told else _seen_fate(twin, column)
        report = ColumnReport(name=name, type=column.type, fate=fate)
        if name in bins(twin):
            report.test = "total variation" if name in categories(twin) else "KS"
            report.shape = estimate(1 - shape(twin, name).views).clipped()
            report.holdout_shape = estimate(1 - shape(holdout, name).views).clipped() if holdout else None
            report.chi_square, report.chi_square_p_value, _ = chi_squares(twin, name)[0]
        return report

    ignored = [ColumnReport(name=name, type="ignored", fate="left out") for name in twin.schema.roles.ignore]
    return [*in_order(reported, twin.schema.columns), *ignored]


def _told_fate(entry: Treatment) -> str:
    counts = [f"{count:,} {what}" for count, what in ((entry.kept, "kept"), (entry.invented, "invented")) if count]
    return f"{entry.action} (values: {', '.join(counts)})" if counts else entry.action


def _seen_fate(twin: Sample, column: Column) -> str:
    """What can be told from the files alone."""
    if column.name in categories(twin) or column.name not in bins(twin):
        values, real = (distinct(side, column.name) for side in (twin, twin.real))
    else:
        values, real = (pl.Series(numbers(side)[column.name]).drop_nans().unique() for side in (twin, twin.real))
    known = int(values.is_in(real.implode()).sum())
    return f"{len(values):,} distinct values: {known:,} also in the real data, {len(values) - known:,} new"
