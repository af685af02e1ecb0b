"""The page of a neural method's training run: each epoch's score, and real beside generated rows."""

from itertools import combinations
from pathlib import Path

import numpy as np

from counterfoil.generators.settings import Columns, Diary
from counterfoil.prepare.table import Grid
from counterfoil.report.page import render, write_text
from counterfoil.stats.distances import correlations, moments

PAIRS = 2
FEWEST_VALUES = 10  # a column with fewer would be plotted as stripes


def write_training_report(diary: Diary, method: str, path: Path) -> None:
    pairs = _most_related(diary)
    plots = {
        epoch: [
            (x.strip("\0"), y.strip("\0"), {"real": _dots(diary.real, x, y), "generated": _dots(rows, x, y)})
            for x, y in pairs
        ]
        for epoch, rows in sorted(diary.drawn.items())
    }
    page = render(
        "training.html",
        title=f"Training of {method}",
        measure=diary.measure,
        scores=diary.scores,
        best=int(np.argmin(diary.scores)) + 1,
        plots=plots if pairs else {},
        unreached=[epoch for epoch in diary.plot_epochs if not 1 <= epoch <= len(diary.scores)],
    )
    write_text(page, path)


def _most_related(diary: Diary) -> list[tuple[str, str]]:
    """Pairs of numbers that go together in the real rows, since those show whether a generator has learned."""
    numbers = [name for name, field in diary.fields.items() if isinstance(field, Grid) and not field.calendar]
    names = [name for name in numbers if len(np.unique(diary.real[name])) >= FEWEST_VALUES]
    if len(names) < 2:
        return []
    strength = np.abs(correlations(moments(np.column_stack([diary.real[name] for name in names]))))
    pairs = sorted(combinations(range(len(names)), 2), key=lambda pair: -strength[pair])
    return [(names[x], names[y]) for x, y in pairs[:PAIRS]]


def _dots(rows: Columns, x: str, y: str) -> tuple[list[float], list[float]]:
    filled = ~np.isnan(rows[x] + rows[y])
    return rows[x][filled].tolist(), rows[y][filled].tolist()
