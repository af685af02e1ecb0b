"""People as points, for the attacks: a table's rows, or a ledger's accounts.

The scale and the choice of targets depend on the real files taken together, never on which was trained on.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.accounts import profiles
from counterfoil.evaluation.columns import (
    FIRST,
    NUMBERS,
    OTHER,
    as_number,
    as_text,
    categories,
    compared,
    two_class_label,
)
from counterfoil.evaluation.results import Unmeasured
from counterfoil.evaluation.study import Sample, Study, pick, remembered
from counterfoil.stats.neighbours import FARTHEST, Neighbours

MOST_LEVELS = 4096
KNOTS = 64
ROWS_FOR_SCALE = 50_000
# Every search reads a whole file, so the number of queries falls as the files grow.
COMPARISONS, FEWEST_QUERIES, MOST_QUERIES = 6e10, 2000, 12_000
OUTLIER_SHARE, FEWEST_OUTLIERS, OUTLIER_BINS = 0.05, 50, 16
FEWEST_TARGETS = 5

Group = Literal["everyone", "outliers", "victims"]


@dataclass(frozen=True)
class Space:
    names: list[str]
    is_category: Array
    levels: int  # numbers lie between 0 and this

    @property
    def cap(self) -> int:
        """The most that one column adds to a distance."""
        return self.levels // 2


@remembered
def _table(sample: Sample) -> pl.DataFrame:
    """Columns of mostly rare texts have checks of their own. Leaving them out shows a copy under new names."""
    if sample.ledger:
        return profiles(sample)
    columns = [
        pl.Series(column.name, as_number(values)) if column.type in NUMBERS else as_text(values)
        for column in compared(sample.study)
        for values in [sample.frame[column.name]]
        if column.type in NUMBERS or np.mean(categories(sample.real)[column.name].cells == OTHER) < 0.5
    ]
    if not columns:
        raise Unmeasured("every column is free text")
    return pl.DataFrame(columns)


@remembered
def space(study: Study) -> Space:
    table = _table(study.real)
    levels = min(MOST_LEVELS, 2 * ((FARTHEST - 1) // table.width))
    return Space(table.columns, np.array([dtype == pl.String for dtype in table.dtypes]), levels)


@remembered
def _knots(study: Study, name: str) -> tuple[Array, Array]:
    """A number's position is the mean of its rank and its size. Ranks alone magnify noise in dense stretches,
    and sizes alone squeeze a long-tailed column into a point."""
    values = np.concatenate([_table(side)[name].to_numpy() for side in study.reals])
    values = pick(values[~np.isnan(values)], ROWS_FOR_SCALE, study.rng("scale"))
    knots = np.unique(np.quantile(values, np.linspace(0, 1, KNOTS + 1)) if len(values) else [0.0])
    sizes = (knots - knots[0]) / (np.ptp(knots) or 1)
    return knots, (np.linspace(0, 1, len(knots)) + sizes) / 2 * space(study).levels


@remembered
def points(sample: Sample) -> Array:
    """16-bit positions, of shape (columns, records). A blank number is far from every other."""
    table, levels = _table(sample), space(sample.study).levels
    found = np.empty((table.width, table.height), np.int16)
    for place, column in enumerate(table):
        if column.dtype == pl.String:
            found[place] = (column.hash(0) % FARTHEST).to_numpy()
        else:
            positions = np.interp(column.to_numpy(), *_knots(sample.study, column.name))
            found[place] = np.where(np.isnan(column.to_numpy()), -levels, np.rint(positions))
    return found


def record_owners(sample: Sample) -> Array:
    return np.arange(sample.owners) if sample.ledger else sample.owner


def neighbours_of(study: Study, found: Array, owners: Array) -> Neighbours:
    return Neighbours(found, owners, space(study).is_category, space(study).cap, study.rng("ties"))


@remembered
def neighbours(sample: Sample) -> Neighbours:
    return neighbours_of(sample.study, points(sample), record_owners(sample))


def some_records(sample: Sample, among: Array | None = None, share: float = 1) -> Array:
    most = share * np.clip(COMPARISONS / points(sample.real).size, FEWEST_QUERIES, MOST_QUERIES)
    return pick(np.arange(points(sample).shape[1]) if among is None else among, int(most), sample.rng("records"))


@remembered
def _outliers(study: Study) -> list[Array]:
    """The records whose values are, taken together, the least common."""
    pooled, layout = np.hstack([points(side) for side in study.reals]), space(study)
    rarity = np.zeros(pooled.shape[1])
    for column, is_category in zip(pooled, layout.is_category, strict=True):
        cells = column if is_category else (column.astype(int) + layout.levels) * OUTLIER_BINS // layout.levels
        rarity -= np.log(np.bincount(cells).clip(1))[cells]
    count = max(OUTLIER_SHARE * len(rarity), min(FEWEST_OUTLIERS, len(rarity) / 4))
    is_outlier = rarity > np.quantile(rarity, 1 - count / len(rarity))
    return [np.flatnonzero(part) for part in np.split(is_outlier, [points(study.real).shape[1]])]


def _victims(sample: Sample) -> Array:
    """The records with the label's rarer value."""
    rows = np.flatnonzero(categories(sample)[two_class_label(sample.study) or ""].cells == FIRST + 1)
    return np.unique(sample.owner[rows]) if sample.ledger else rows


@remembered
def targets(sample: Sample, group: Group) -> Array:
    """The records of a real file that are attacked."""
    if group == "everyone":
        return some_records(sample, share=0.5)
    members = _victims(sample) if group == "victims" else _outliers(sample.study)[sample is not sample.real]
    if len(members) < FEWEST_TARGETS:
        raise Unmeasured(f"the {sample.part} file has fewer than {FEWEST_TARGETS} of them")
    return some_records(sample, members, share=0.2)
