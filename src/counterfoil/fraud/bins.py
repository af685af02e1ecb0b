"""Features as small integer codes. Detectors see only these, so a model file holds nobody's own values."""

import math
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
import polars as pl
from scipy.special import expit, logit

from counterfoil.arrays import Array
from counterfoil.fraud.spread import Codes
from counterfoil.parallel import in_order
from counterfoil.prepare.rarity import FEWEST, count_units, reach
from counterfoil.store.record import Record, Stored

BLANK = 255
MOST_CODES = 254
SAMPLE_ROWS = 100_000
ROWS_A_JOB = 50_000
PRIOR_ROWS = 20
# Half of the cuts are even in mass. The others crowd into the tails, where fraud often is.
_TAILS = expit(np.linspace(logit(1e-4), -logit(1e-4), MOST_CODES // 2))
QUANTILES = np.unique(np.concatenate([np.linspace(0, 1, MOST_CODES // 2), _TAILS]))

Impute = Literal["median", "mean", "drop"]


class Bins(Record):
    """One feature: a number cut at `edges`, or a category whose rare and unseen values share the code `other`.

    A `hashed` category has no list of values: a value's code is its hash bucket.
    """

    name: str
    edges: Stored | None = None
    categories: list[str] | None = None
    hashed: bool = False
    other: int = 0
    typical: int = 0  # the code of an ordinary genuine row
    blank: int = BLANK  # the code that a blank gets

    @property
    def size(self) -> int:
        if self.hashed:
            return MOST_CODES
        return len(self.categories if self.edges is None else self.edges) + 1  # type: ignore[arg-type]

    def codes(self, values: pl.Series) -> Array:
        if self.hashed:
            text = values.cast(pl.String)
            buckets = {value: zlib.crc32(value.encode()) % MOST_CODES for value in text.drop_nulls().unique()}
            return text.replace_strict(buckets, default=self.blank, return_dtype=pl.UInt8).to_numpy()
        if self.edges is None:
            known = values.cast(pl.String).cast(pl.Enum(self.categories or []), strict=False).to_physical()
            places = np.arange(self.size - 1)
            table = np.append(places + (places >= self.other), self.other)
            return np.where(values.is_null().to_numpy(), self.blank, table[known.fill_null(self.size - 1).to_numpy()])
        numbers = values.to_numpy()
        return np.where(np.isnan(numbers), self.blank, np.searchsorted(self.edges, numbers, side="right"))


@dataclass
class Rows:
    """Bin codes and labels. A weight is the number of rows that a row stands for."""

    codes: Codes
    fraud: Array
    weight: Array


def encode(bins: list[Bins], features: pl.DataFrame) -> Array:
    """The (rows, features) matrix of codes."""
    codes = np.empty((features.height, len(bins)), np.uint8)

    def fill(start: int) -> None:
        rows = features.slice(start, ROWS_A_JOB)
        codes[start : start + ROWS_A_JOB] = np.array([column.codes(rows[column.name]) for column in bins], np.uint8).T

    starts = range(0, features.height, ROWS_A_JOB)
    list(in_order(fill, starts) if len(starts) > 1 else map(fill, starts))
    return codes


def of_each_class(fraud: Array, most: int = SAMPLE_ROWS) -> Array:
    """The positions of at most so many rows of each class, evenly spaced."""
    sides = (np.flatnonzero(fraud == side) for side in (False, True))
    return np.sort(
        np.concatenate([own[np.linspace(0, len(own) - 1, min(len(own), most)).astype(int)] for own in sides])
    )


def learn_bins(
    features: pl.DataFrame, fraud: Array, units: Array, public: Collection[str], impute: Impute | None
) -> list[Bins]:
    """Floats are numbers and all else is a category. `units` says whose each row is."""
    # With too few accounts to hide among, numbers are still rounded, and no category is kept.
    owners = units if count_units(units) >= FEWEST else np.arange(len(units))

    def learn(values: pl.Series) -> Bins:
        if values.dtype.is_float():
            bins = Bins(name=values.name, edges=_edges(values.to_numpy().astype(float), owners))
        else:
            fewest = 1 if values.name in public else FEWEST
            bins = _by_risk(values, _common(values, units, fewest), fraud)
        usual = values.filter(~fraud)
        bins.typical = _usual_code(bins, usual)
        if impute and (given := values.fill_nan(None) if values.dtype.is_float() else values).count():
            use_mean = impute == "mean" and bins.edges is not None
            bins.blank = _usual_code(bins, pl.Series([given.mean()]) if use_mean else given.drop_nulls())
        return bins

    return list(in_order(learn, features.get_columns()))


def _usual_code(bins: Bins, values: pl.Series) -> int:
    counts = np.bincount(bins.codes(values), minlength=BLANK + 1)
    if bins.edges is None or 2 * counts[BLANK] > counts.sum():
        return int(counts.argmax())
    return int(np.searchsorted(np.cumsum(counts[:BLANK]), counts[:BLANK].sum() / 2))


def _common(values: pl.Series, units: Array, fewest: int) -> list[str]:
    given = values.drop_nulls().cast(pl.String)
    names = given.unique().sort()
    codes = given.rank("dense").to_numpy().astype(np.int64) - 1
    users = reach(codes, units[values.is_not_null().to_numpy()], len(names))
    best = np.argsort(-users, kind="stable")[:MOST_CODES]
    return names[best[users[best] >= fewest]].to_list()


def _by_risk(values: pl.Series, categories: list[str], fraud: Array) -> Bins:
    """Order the categories by fraud rate, so that the distance between two codes means something."""
    size = len(categories) + 1
    codes = Bins(name=values.name, categories=categories, other=size - 1).codes(values)
    frauds, rows = np.bincount(codes, fraud, size)[:size], np.bincount(codes, minlength=size)[:size]
    order = np.argsort((frauds + PRIOR_ROWS * fraud.mean()) / (rows + PRIOR_ROWS), kind="stable").tolist()
    ordered = [categories[code] for code in order if code < size - 1]
    return Bins(name=values.name, categories=ordered, other=order.index(size - 1))


def _edges(values: Array, units: Array) -> Array:
    """Round cuts with `FEWEST` units on each side. Each is the roundest number in a span that as many share."""
    finite = np.flatnonzero(np.isfinite(values))
    order = finite[np.argsort(values[finite])]
    values, units = values[order], units[order]
    marks = np.unique(values)
    if len(marks) > MOST_CODES:
        marks = np.unique(values[(QUANTILES * (len(values) - 1)).astype(int)])
    marks = _well_shared(marks, np.searchsorted(values, marks, side="right"), units)
    edges = np.array([_roundest(low, high) for low, high in pairwise(marks.tolist())])
    edges = _well_shared(edges, np.searchsorted(values, edges), units)
    return edges[len(values) - np.searchsorted(values, edges) >= _rows_for_enough(units[::-1])]


def _well_shared(cuts: Array, positions: Array, units: Array) -> Array:
    """The cuts that have enough units between themselves and the last cut kept."""
    kept, earliest = np.zeros(len(cuts), bool), _rows_for_enough(units)
    for index, end in enumerate(positions.tolist()):
        if end >= earliest:
            kept[index], earliest = True, end + _rows_for_enough(units[end:])
    return cuts[kept]


def _rows_for_enough(units: Array) -> float:
    """How many of the first rows it takes to meet `FEWEST` units. One long account may make that most of them."""
    size = FEWEST
    if len(set(units[:size].tolist())) == FEWEST:
        return size
    while size < len(units):
        size *= 8
        first = np.unique(units[:size], return_index=True)[1]
        if len(first) >= FEWEST:
            return int(np.sort(first)[FEWEST - 1]) + 1
    return math.inf


def _roundest(low: float, high: float) -> float:
    """The number with the fewest digits that is above `low` and at most `high`."""
    middle = low / 2 + high / 2
    first = -math.floor(math.log10(max(abs(low), abs(high)))) - 1
    for digits in range(first, first + 18):
        for number in (round(middle, digits), round(high, digits)):
            if low < number <= high:
                return number
    return high
