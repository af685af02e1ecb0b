"""Columns as the scores see them: numbers, categories and bins, all defined by the real data.

Identifiers are left out. Values that few real accounts use are pooled with values that none does, so a twin that
invents its rare names is judged as a holdout is, whose rare names are new too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from types import EllipsisType

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.evaluation.study import FOLDS, Sample, Study, remembered
from counterfoil.prepare.rarity import FEWEST
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column

BLANK, OTHER, FIRST = 0, 1, 2  # category codes; common values follow from FIRST, most frequent first
MOST_BINS = 10
NUMBERS = (*NUMERIC, *TEMPORAL)
LARGEST = 1e30  # its square, and the number itself in single precision, are finite
MILLISECONDS_A_DAY = 86_400_000


@dataclass(frozen=True)
class Binned:
    """Items (rows, accounts, pairs of rows) of one file, each in one of `size` cells."""

    cells: Array
    size: int
    rows: Array | EllipsisType = ...  # the row that each item belongs to, unless the items are all the rows

    def by_fold(self, sample: Sample) -> Array:
        cells = sample.fold[self.rows] * self.size + self.cells
        return np.bincount(cells, minlength=FOLDS * self.size).reshape(FOLDS, self.size)


@remembered
def compared(study: Study) -> list[Column]:
    """The columns that scores look at. A label of two values is a category, and a party is never an identifier."""
    roles, columns = study.schema.roles, []
    for column in study.schema.columns:
        if column.name == two_class_label(study) or (column.name == roles.party and column.type == "identifier"):
            columns.append(Column(name=column.name, type="category"))
        elif column.type != "identifier" and column.name != roles.account:
            columns.append(column)
    return columns


@remembered
def two_class_label(study: Study) -> str | None:
    label = study.schema.roles.label
    return label if label and study.real.frame[label].drop_nulls().n_unique() == 2 else None


def is_public(study: Study, name: str) -> bool:
    return name in study.schema.roles.keep or name == two_class_label(study)


def as_number(values: pl.Series) -> Array:
    """Floats, with NaN for blanks and infinities. Times are counted in days."""
    if values.dtype.is_temporal():
        values = values.dt.epoch("ms") / MILLISECONDS_A_DAY
    array = values.cast(pl.Float64).to_numpy()
    return np.where(np.isinf(array), np.nan, array.clip(-LARGEST, LARGEST)) if (abs(array) > LARGEST).any() else array


def as_text(values: pl.Series) -> pl.Series:
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


@remembered
def numbers(sample: Sample) -> dict[str, Array]:
    """Numbers and times, and the length of each text."""
    found = {}
    for column in compared(sample.study):
        if column.type in NUMBERS:
            found[column.name] = as_number(sample.frame[column.name])
        elif column.type == "text":
            found[f"{column.name} (length)"] = as_number(sample.frame[column.name].str.len_chars())
    return found


@remembered
def distinct(sample: Sample, name: str) -> pl.Series:
    """A column's values as text, in no order."""
    return as_text(sample.frame[name].unique().drop_nulls())


@remembered
def usage(sample: Sample, name: str) -> pl.DataFrame:
    """Each value of a column as text, with its rows and its owners, in no order."""
    pairs = pl.DataFrame({"value": as_text(sample.frame[name]), "owner": sample.owner})
    owners = pl.len() if sample.owners == len(sample) else pl.col("owner").n_unique()
    return pairs.group_by("value").agg(rows=pl.len(), owners=owners).drop_nulls()


@remembered
def common_values(study: Study, name: str) -> pl.Series:
    """Most frequent first."""
    common = usage(study.real, name).filter(pl.col("owners") >= (1 if is_public(study, name) else FEWEST))
    return common.sort("rows", "value", descending=[True, False])["value"]


@remembered
def categories(sample: Sample) -> dict[str, Binned]:
    found = {}
    for name in (column.name for column in compared(sample.study) if column.type not in NUMBERS):
        common, text = common_values(sample.study, name), as_text(sample.frame[name])
        place = text.cast(pl.Enum(common), strict=False).to_physical().cast(pl.Int32)
        cells = (place + FIRST).fill_null(OTHER) * text.is_not_null()
        found[name] = Binned(cells.to_numpy(), FIRST + len(common))
    return found


def rounded_edges(values: Array, owners: int) -> Array:
    """Edges of bins of about equal mass, rounded to the size of the gaps between them, so that they can be shown."""
    values = values[~np.isnan(values)]
    if not len(values):
        return np.zeros(0)
    bins = int(np.clip(owners // (2 * FEWEST), 2, MOST_BINS))
    cuts = np.quantile(values, np.linspace(0, 1, bins + 1), method="lower")
    marks = np.unique(cuts)
    if len(marks) == 1:
        return np.zeros(0)
    gaps = np.diff(marks)
    step = 10 ** np.floor(np.log10(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps))))
    # A rounding that goes up keeps a much-used value, such as zero, in the bin that ends at it.
    edges = np.ceil(np.round(marks / step, 6)) * step
    inner = np.isin(marks, cuts[1:-1]) & (edges < marks[-1])
    chosen = edges[inner] if inner.any() else np.floor(marks[-1:] / step[-1] - 1e-6) * step[-1]
    return np.unique(np.append(chosen, 0) if marks[0] < 0 < marks[-1] else chosen)


@remembered
def edges(study: Study, name: str) -> Array:
    return rounded_edges(numbers(study.real)[name], study.real.units)


def edge_labels(upper_edges: Array, spell: Callable[[float], str] = "{:,.10g}".format) -> list[str]:
    names = [spell(edge + 0.0) for edge in upper_edges.tolist()]
    return [f"≤ {names[0]}", *map(" to ".join, pairwise(names)), f"> {names[-1]}"] if names else ["(all)"]


def cut(values: Array, upper_edges: Array) -> Binned:
    """Blanks first, then a bin up to and including each edge, then the rest."""
    cells = np.where(np.isnan(values), BLANK, 1 + np.searchsorted(upper_edges, values))
    return Binned(cells.astype(np.int8), len(upper_edges) + 2)


@remembered
def bins(sample: Sample) -> dict[str, Binned]:
    """Every column in a few bins: numbers by their deciles, categories by their most frequent values."""
    found = {name: cut(values, edges(sample.study, name)) for name, values in numbers(sample).items()}
    for name, binned in categories(sample).items():
        size = min(binned.size, FIRST + MOST_BINS + 2)
        found[name] = Binned(np.where(binned.cells < size, binned.cells, OTHER).astype(np.int8), size)
    return found
