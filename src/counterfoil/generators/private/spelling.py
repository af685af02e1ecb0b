"""What a column of text spells, decided by a private vote among a public list of ways to read one cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from itertools import product

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.files.dates import EPOCH_RANGES
from counterfoil.files.layout import DateStyle, NumberStyle
from counterfoil.generators.private.budget import Budget, Units
from counterfoil.schema.words import CURRENCY_CODES, names_money

MOST_DECIMALS = 9
DECISIVE = 16  # nats between the best way and the next
USUAL = 4  # nats in favour of the usual way, where two read the same cells
SURE, RAREST = 4, 0.02  # of a way of writing numbers: deviations above zero, and share of the rows
FIRST_DAY, LAST_DAY = datetime(1900, 1, 1), datetime(2100, 1, 1)

_NOTHING = r"(?i)^(?:n/?a|nan|nat|null|none|<na>|\\n|[-?.]+|#n/a)$"
_MARKS = rf"(?:[-+\u2212()\s%]|[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_CODES}|CR|DR|kr\.?|zł|Kč)*"
_DIGITS = r"[.,]?\d(?:[\d.,'\s]*\d)?(?:[eE][-+]?\d{1,2})?"
_CLOCK = r"(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d))?[.\d]*\s*([AaPp][Mm])?.{0,7}$"
_CLOCKS = {
    "": r"^[^:]*$",
    " %H:%M": r" \d\d?:\d\d$",
    " %H:%M:%S": r" \d\d?:\d\d:\d\d[^APap]*$",
    "T%H:%M:%S": r"T\d\d:[^Z]*$",
    "T%H:%M:%SZ": r"T\d\d:.*Z$",
    " %I:%M %p": r" \d\d?:\d\d ?[APap][Mm]",
    " %I:%M:%S %p": r" \d\d?:\d\d:\d\d ?[APap][Mm]",
}
_ORDERS = {"ymd": ("%Y", "%m", "%d"), "dmy": ("%d", "%m", "%Y"), "mdy": ("%m", "%d", "%Y")}
_NAMED_MONTHS = ("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %d, %Y")


@dataclass(frozen=True)
class Ballot:
    """A column's cells that are not blank, and what each vote on them costs."""

    text: pl.Series
    units: Units
    budget: Budget
    share: float

    @classmethod
    def on(cls, text: pl.Series, units: Units, budget: Budget, share: float) -> "Ballot":
        rows = (~text.str.contains(_NOTHING)).arg_true().to_numpy()
        return cls(text.gather(rows), units.take(rows), budget, share)

    @property
    def margin(self) -> float:
        """The smallest share of the units that can decide a vote."""
        return float(np.clip(DECISIVE / (self.budget.epsilon(self.share) * self.units.size), 0.05, 0.4))

    def distinct(self) -> tuple[pl.Series, Array]:
        """Each different cell, and the weight of the units behind it."""
        distinct = self.text.unique().sort()
        return distinct, np.bincount(self.text.rank("dense").to_numpy() - 1, self.units.shares, len(distinct))

    def winner(self, scores: dict[str, float], favoured: Mapping[str, float]) -> str:
        """A unit adds between 0 and 1 to every score."""
        bonus = np.array([favoured.get(way, 0) for way in scores]) / self.budget.epsilon(self.share)
        return list(scores)[self.budget.choose(np.array([*scores.values()]) + bonus, self.share, spread=1)]


def date_patterns(order: str | None, in_digits: bool) -> list[str]:
    """With `in_digits`, also those that could be mistaken for whole numbers."""
    patterns = [*_NAMED_MONTHS, *EPOCH_RANGES] if in_digits else list(_NAMED_MONTHS)
    for (name, parts), mark in product(_ORDERS.items(), ["-", "/", ".", *[""] * in_digits]):
        full = mark.join(parts)
        if name == (order or name) or (name == "ymd" and mark):
            patterns += [full] * (name != "mdy" or mark != ".")
        # 01/02/03 has the year first only if the user says so.
        if name == order or not (order or (name == "ymd" and mark)):
            patterns.append(full.replace("%Y", "%y"))
    return patterns


def vote_on_reading(ballot: Ballot, points: list[str], patterns: list[str], may_be_text: bool) -> str:
    """A decimal mark, a date pattern, or "" for text. The first of `points` is the usual one."""
    if len(ways := [*points, *patterns, *[""] * may_be_text]) == 1:
        return ways[0]
    distinct, weights = ballot.distinct()
    # Where digits may be dates, a cell that reads as one counts for more than as a number.
    margin = ballot.margin
    as_number = 1 - margin * ("s" in patterns)
    scores = {"": (as_number - margin) * weights.sum()} if may_be_text else {}
    for point in points:
        scores[point] = as_number * weights[read_numbers(distinct, point).is_not_null().to_numpy()].sum()
    days = pl.DataFrame({"day": _without_clock(distinct), "weight": weights})
    days = days.filter(pl.col("day").str.contains(r"^(?:\w{1,9}[-/. ]\w{1,9}[-/., ]+\d+|\d{5,13})$"))
    days = days.group_by("day").sum()
    for pattern in patterns:
        scores[pattern] = days["weight"].filter(_read_days(days["day"], pattern).is_not_null()).sum()
    favoured = {way: 0 if way.lower().startswith("%y") else -USUAL for way in patterns} | dict.fromkeys(
        points[:1], USUAL
    )
    return ballot.winner(scores, favoured | {"": 0 if names_money(ballot.text.name) else USUAL})


def read_numbers(text: pl.Series, point: str) -> pl.Series:
    """Null where a cell is no number. One with a leading zero is a code."""
    mark = r"[,'\s]" if point == "." else r"[.'\s]"
    whole = rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:{mark}\d{{3}})+)"
    digits = rf"(?:{whole}(?:[{point}]\d+)?|[{point}]\d+)(?:[eE][-+]?\d{{1,2}})?"
    cell = pl.col("cell")
    bare = cell.str.extract(_DIGITS, 0).str.replace_all(mark, "").str.replace(",", ".", literal=True)
    sign = pl.when(cell.str.contains(r"(?:^|[^eE])[-\u2212]|\(|\bDR$")).then(-1).otherwise(1)
    number = pl.when(cell.str.contains(f"^{_MARKS}{digits}{_MARKS}$")).then(bare.cast(pl.Float64, strict=False) * sign)
    return text.to_frame("cell").select(number.alias(text.name)).to_series()


def read_dates(text: pl.Series, pattern: str) -> pl.Series:
    """Null where a cell does not fit. Times are local, as they are written."""
    hour, minute, second, half = text.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second = (part.cast(pl.Int64, strict=False).fill_null(0) for part in (hour, minute, second))
    hour = (hour % 12 + 12 * (half.str.to_lowercase() == "pm").cast(pl.Int64)).fill_null(hour)
    clock = ((hour * 3600 + minute * 60 + second) * 10**6).cast(pl.Duration("us"))
    return (_read_days(_without_clock(text), pattern) + clock).alias(text.name)


def vote_on_clock(ballot: Ballot, pattern: str) -> DateStyle:
    if not any(mark in pattern for mark in "-/. "):
        return DateStyle(pattern=pattern)
    distinct, weights = ballot.distinct()
    scores = {clock: weights[distinct.str.contains(shape).to_numpy()].sum() for clock, shape in _CLOCKS.items()}
    return DateStyle(pattern=pattern + ballot.winner(scores, {"": USUAL}))


def count_styles(ballot: Ballot, point: str) -> tuple[NumberStyle, int]:
    """How numbers are written, and the most decimals that are common."""
    text, ways = ballot.text, (MOST_DECIMALS + 1, 2, 2)
    places = text.str.extract(rf"[{point}](\d+)").str.len_bytes().fill_null(0).clip(0, MOST_DECIMALS)
    places = places.set(text.str.contains(r"\d[eE]-"), MOST_DECIMALS)
    thousands = "," if point == "." else "."
    traits = places, text.str.contains(rf"\d[{thousands}]\d{{3}}"), text.str.contains(r"[^\d.,'\seE+-]")
    cells = np.ravel_multi_index([trait.to_numpy().astype(np.int64) for trait in traits], ways)
    counts, deviation = ballot.budget.count(ballot.units, cells, int(np.prod(ways)), ballot.share)
    common = counts > max(SURE * deviation, RAREST * counts.max())
    if not common.any():
        return NumberStyle(point=point), 2
    decimals, grouped, marked = np.nonzero(common.reshape(ways))
    style = NumberStyle(point=point, thousands=thousands * bool(grouped.any()), min_decimals=int(decimals.min()))
    return (_with_marks(style, ballot) if marked.all() else style), int(decimals.max())


def _with_marks(style: NumberStyle, ballot: Ballot) -> NumberStyle:
    """The currency or percent sign, if it is common enough to be named."""
    marks = ballot.text.str.replace(_DIGITS, "#").str.replace_all(r"[-+\u2212()]|\s*\b[CD]R$", "")
    marks = marks.set(~marks.str.contains(f"^{_MARKS}#{_MARKS}$"), None)
    for pattern in ballot.budget.common(ballot.units, marks, ballot.share)[0].head(1):
        style.positive, style.negative = pattern, f"-{pattern}"
        style.currencies = [sign] if (sign := pattern.strip("#% ")) else []
    return style


def _without_clock(text: pl.Series) -> pl.Series:
    return text.str.replace(_CLOCK, "")


def _read_days(text: pl.Series, pattern: str) -> pl.Series:
    if pattern in EPOCH_RANGES:
        count = text.cast(pl.Int64, strict=False)
        count = count.set(~count.is_between(*EPOCH_RANGES[pattern]).fill_null(True), None)
        return (count * (10**6 if pattern == "s" else 10**3)).cast(pl.Datetime("us"))
    if not any(mark in pattern for mark in "-/. "):
        width = 8 if "%Y" in pattern else 6
        text = text.str.extract(rf"^\d{{{width - 1},{width}}}$", 0).str.zfill(width)
    days = text.str.to_date(pattern, strict=False).cast(pl.Datetime("us"))
    return days.set(~days.is_between(FIRST_DAY, LAST_DAY).fill_null(True), None)
