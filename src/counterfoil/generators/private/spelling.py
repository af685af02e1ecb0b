"""What a column of text spells, decided by a private vote among a public list of ways to read one cell."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import product

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.files.dates import EPOCH_RANGES
from counterfoil.files.layout import DateStyle, NumberStyle
from counterfoil.generators.private.budget import Budget, Units, numbered
from counterfoil.schema.words import CURRENCY_CODES, names_money

MOST_DECIMALS = 9
DECISIVE = 16  # nats between the best way and the next
USUAL = 4  # nats in favour of the usual way, where two read the same cells
SURE, RAREST = 4, 0.02  # of a way of writing numbers: deviations above zero, and share of the rows
FIRST_DAY, LAST_DAY = datetime(1900, 1, 1), datetime(2100, 1, 1)

_NOTHING = r"(?i)^(?:n/?a|nan|nat|null|none|<na>|\\n|[-?.]+|#n/a)$"
_MARKS = rf"(?:[-+\u2212()\s%]|[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_CODES}|CR|DR|kr\.?|zł|Kč)*"
_DIGITS = r"[.,]?\d(?:[\d.,'\s]*\d)?(?:[eE][-+]?\d{1,2})?"
_GROUPING = {".": r"[,'\s]", ",": r"[.'\s]"}  # what may stand between thousands, for each decimal mark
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
    """A column's different cells, so that each is read once, and what each vote on them costs."""

    text: pl.Series
    places: Array  # of each row's cell in `text`
    votes: Array  # the same for the rows that are not blank, which are those of `units`
    units: Units
    budget: Budget
    share: float

    @classmethod
    def on(cls, values: pl.Series, units: Units, budget: Budget, share: float) -> "Ballot":
        distinct, places = numbered(values)
        text = as_codes(distinct.round(MOST_DECIMALS) if values.dtype.is_float() else distinct)
        rows = np.flatnonzero(~text.str.contains(_NOTHING).fill_null(True).to_numpy()[places])
        return cls(text, places, places[rows], units.take(rows), budget, share)

    @property
    def margin(self) -> float:
        """The smallest share of the units that can decide a vote."""
        return float(np.clip(DECISIVE / (self.budget.epsilon(self.share) * self.units.size), 0.05, 0.4))

    @cached_property
    def weights(self) -> Array:
        """Of the units behind each cell."""
        return np.bincount(self.votes, self.units.shares, len(self.text)).astype(float)

    def support(self, fits: pl.Series) -> float:
        """The weight of the cells that fit."""
        return float(self.weights[fits.fill_null(False).to_numpy()].sum())

    def winner(self, scores: dict[str, float], favoured: Mapping[str, float]) -> str:
        """A unit adds between 0 and 1 to every score."""
        bonus = np.array([favoured.get(way, 0) for way in scores]) / self.budget.epsilon(self.share)
        return list(scores)[self.budget.choose(np.array([*scores.values()]) + bonus, self.share, spread=1)]


def as_codes(values: pl.Series) -> pl.Series:
    """Text, in which 12.0 is 12."""
    text = values.cast(pl.String)
    return text.str.strip_suffix(".0") if values.dtype.is_float() else text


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
    # Where digits may be dates, a cell that reads as one counts for more than as a number.
    margin = ballot.margin
    as_number = 1 - margin * ("s" in patterns)
    scores = {"": (as_number - margin) * ballot.weights.sum()} if may_be_text else {}
    for point in points:
        scores[point] = as_number * ballot.support(ballot.text.str.contains(_number(point)))
    days = pl.DataFrame({"day": _without_clock(ballot.text), "weight": ballot.weights})
    days = days.filter(pl.col("day").str.contains(r"^(?:\w{1,9}[-/. ]\w{1,9}[-/., ]+\d+|\d{5,13})$"))
    days = days.group_by("day").sum()
    for pattern in patterns:
        scores[pattern] = days["weight"].filter(_read_days(days["day"], pattern).is_not_null()).sum()
    favoured = {way: -USUAL for way in patterns if not way.lower().startswith("%y")}
    favoured |= dict.fromkeys(points[:1], USUAL) | {"": 0 if names_money(ballot.text.name) else USUAL}
    return ballot.winner(scores, favoured)


def _number(point: str) -> str:
    """The pattern of a cell that is a number. One with a leading zero is a code."""
    whole = rf"(?:0|[1-9]\d*|[1-9]\d{{0,2}}(?:{_GROUPING[point]}\d{{3}})+)"
    return rf"^{_MARKS}(?:{whole}(?:[{point}]\d+)?|[{point}]\d+)(?:[eE][-+]?\d{{1,2}})?{_MARKS}$"


def read_numbers(text: pl.Series, point: str) -> pl.Series:
    """Null where a cell is no number."""
    cell = pl.col("cell")
    bare = cell.str.extract(_DIGITS, 0).str.replace_all(_GROUPING[point], "").str.replace(",", ".", literal=True)
    sign = pl.when(cell.str.contains(r"(?:^|[^eE])[-\u2212]|\(|\bDR$")).then(-1).otherwise(1)
    number = pl.when(cell.str.contains(_number(point))).then(bare.cast(pl.Float64, strict=False) * sign)
    return text.to_frame("cell").select(number.alias(text.name)).to_series()


def read_dates(text: pl.Series, pattern: str) -> pl.Series:
    """Null where a cell does not fit. Times are local, as they are written."""
    hour, minute, second, half = text.str.extract_groups(_CLOCK).struct.unnest()
    hour, minute, second = (part.cast(pl.Int64, strict=False).fill_null(0) for part in (hour, minute, second))
    hour = (hour % 12 + 12 * (half.str.to_lowercase() == "pm").cast(pl.Int64)).fill_null(hour)
    clock = ((hour * 3600 + minute * 60 + second) * 10**6).cast(pl.Duration("us"))
    return (_read_days(_without_clock(text), pattern) + clock).alias(text.name)


def vote_on_clock(ballot: Ballot, pattern: str) -> DateStyle:
    if _is_in_digits(pattern):
        return DateStyle(pattern=pattern)
    scores = {clock: ballot.support(ballot.text.str.contains(shape)) for clock, shape in _CLOCKS.items()}
    return DateStyle(pattern=pattern + ballot.winner(scores, {"": USUAL}))


def count_styles(ballot: Ballot, point: str) -> tuple[NumberStyle, int]:
    """How numbers are written, and the most decimals that are common."""
    text, ways = ballot.text.fill_null(""), (MOST_DECIMALS + 1, 2, 2)
    places = text.str.extract(rf"[{point}](\d+)").str.len_bytes().fill_null(0).clip(0, MOST_DECIMALS)
    places = places.set(text.str.contains(r"\d[eE]-"), MOST_DECIMALS)
    thousands = "," if point == "." else "."
    traits = places, text.str.contains(rf"\d[{thousands}]\d{{3}}"), text.str.contains(r"[^\d.,'\seE+-]")
    cells = np.ravel_multi_index([trait.to_numpy().astype(np.int64) for trait in traits], ways)
    counts, deviation = ballot.budget.count(ballot.units, cells[ballot.votes], int(np.prod(ways)), ballot.share)
    common = counts > max(SURE * deviation, RAREST * counts.max())
    if not common.any():
        return NumberStyle(point=point), 2
    decimals, grouped, marked = np.nonzero(common.reshape(ways))
    style = NumberStyle(point=point, thousands=thousands * bool(grouped.any()), min_decimals=int(decimals.min()))
    return (_with_marks(style, ballot) if marked.all() else style), int(decimals.max())


def _with_marks(style: NumberStyle, ballot: Ballot) -> NumberStyle:
    """The currency or percent sign, if it is common enough to be named."""
    marks = ballot.text.str.replace(_DIGITS, "#").str.replace_all(r"[-+\u2212()]|\s*\b[CD]R$", "")
    marks = marks.set(~marks.str.contains(f"^{_MARKS}#{_MARKS}$").fill_null(True), None)
    for pattern in ballot.budget.common(ballot.units, marks.gather(ballot.votes), ballot.share)[0].head(1):
        style.positive, style.negative = pattern, f"-{pattern}"
        style.currencies = [sign] if (sign := pattern.strip("#% ")) else []
    return style


def _is_in_digits(pattern: str) -> bool:
    return not any(mark in pattern for mark in "-/. ")


def _without_clock(text: pl.Series) -> pl.Series:
    return text.str.replace(_CLOCK, "")


def _read_days(text: pl.Series, pattern: str) -> pl.Series:
    if pattern in EPOCH_RANGES:
        count = text.cast(pl.Int64, strict=False)
        count = count.set(~count.is_between(*EPOCH_RANGES[pattern]).fill_null(True), None)
        return (count * (10**6 if pattern == "s" else 10**3)).cast(pl.Datetime("us"))
    if _is_in_digits(pattern):
        width = 8 if "%Y" in pattern else 6
        text = text.str.extract(rf"^\d{{{width - 1},{width}}}$", 0).str.zfill(width)
    days = text.str.to_date(pattern, strict=False).cast(pl.Datetime("us"))
    return days.set(~days.is_between(FIRST_DAY, LAST_DAY).fill_null(True), None)
