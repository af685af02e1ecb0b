"""The figures behind the report's charts: shares by bin, where enough people are behind them."""

from collections.abc import Callable
from functools import partial

import numpy as np

from counterfoil.arrays import Array
from counterfoil.evaluation import behaviour
from counterfoil.evaluation.columns import FIRST, Binned, bins, categories, common_values, edge_labels, edges
from counterfoil.evaluation.results import MOST_COLUMN_CHARTS, Chart
from counterfoil.evaluation.shapes import shape
from counterfoil.evaluation.study import Sample, Study
from counterfoil.parallel import in_order
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.schema.model import TEMPORAL

MINUTES_A_DAY = 1440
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


def charts(study: Study, twins: list[Sample]) -> list[Chart]:
    wanted = [(name, "fidelity", _labels(study, name), partial(_cells, name)) for name in _charted(study, twins)]
    wanted += [
        (title, "behaviour", habit.labels(study.real), partial(habit.cells))
        for title, habit in HABITS.items()
        if study.is_ledger and habit.applies(study.real)
    ]
    return [chart for chart in in_order(lambda each: _chart(*each, study, twins), wanted) if chart.labels]


def _charted(study: Study, twins: list[Sample]) -> list[str]:
    """Every column or, of very many, those that a twin gets most wrong."""
    names = list(bins(study.real))
    if len(names) > MOST_COLUMN_CHARTS:
        names.sort(key=lambda name: -max(shape(twin, name).views[0] for twin in twins))
    return names[:MOST_COLUMN_CHARTS]


def _cells(name: str, sample: Sample) -> Binned:
    return bins(sample)[name]


def _labels(study: Study, name: str) -> list[str]:
    if name in categories(study.real):
        return ["(blank)", "(other)", *common_values(study, name).head(bins(study.real)[name].size - FIRST)]
    if name in study.schema.names and study.schema[name].type in TEMPORAL:
        return ["(blank)", *edge_labels(edges(study, name), _day_label)]
    return ["(blank)", *edge_labels(edges(study, name))]


def _day_label(days: float) -> str:
    return str(np.datetime64(round(days * MINUTES_A_DAY), "m")).replace("T", " ").removesuffix(" 00:00")


def _chart(
    title: str, section: str, labels: list[str], cells_of: Callable[[Sample], Binned], study: Study, twins: list[Sample]
) -> Chart:
    real = _shares(study.real, cells_of(study.real))
    shown = np.flatnonzero(~np.isnan(real))

    def series(shares: Array) -> list[float | None]:
        return [None if np.isnan(value) else round(value, 4) for value in shares[shown].tolist()]

    return Chart(
        title=title,
        section=section,
        labels=[labels[place] for place in shown],
        real=series(real),
        holdout=series(_shares(study.holdout, cells_of(study.holdout))) if study.holdout else None,
        twins=[series(_shares(twin, cells_of(twin))) for twin in twins],
    )


def _shares(sample: Sample, binned: Binned) -> Array:
    """NaN for a bin with too few owners."""
    counts = np.bincount(binned.cells, minlength=binned.size)
    crowd = counts if sample.owners == len(sample) else reach(binned.cells, sample.owner[binned.rows], binned.size)
    return np.where(crowd >= FEWEST, counts / max(counts.sum(), 1), np.nan)
