"""A date and a time of day in separate columns: joined for the work, and separate again in what is written."""

import logging
import re

import polars as pl

from counterfoil.files import dates
from counterfoil.files.layout import ColumnLayout, DateStyle, Layout
from counterfoil.schema import words
from counterfoil.schema.given import Given
from counterfoil.schema.sample import known_values
from counterfoil.schema.types import is_by_day

logger = logging.getLogger(__name__)

EXAMPLES = 200


def join_clocks(frame: pl.DataFrame, layout: Layout, given: Given) -> pl.DataFrame:
    """Make each column of dates a timestamp with its column of times, unless the user has another use for that."""
    spared = {*given.columns, *given.text, *given.roles.kind, *given.roles.keep, given.roles.party, given.roles.label}
    for name in words.possible_clocks([name for name in frame.columns if name not in spared]):
        date = _date_beside(frame, name, given)
        times = date and _times_of_day(frame[name], layout.columns[name], frame[date].is_null())
        if date and times is not None:
            logger.info(f"Joined the times in '{name}' to the dates in '{date}'.")
            frame = frame.with_columns(pl.col(date).dt.date().dt.combine(pl.lit(times))).drop(name)
            layout.columns[name].clock_of = date
            given.roles.time = date if given.roles.time == name else given.roles.time
    return frame


def split_clocks(frame: pl.DataFrame, layout: Layout) -> pl.DataFrame:
    names = list(layout.columns)
    for place, (name, column) in enumerate(layout.columns.items()):
        if column.clock_of and frame.schema.get(column.clock_of) == pl.Datetime:
            stamps = frame[column.clock_of]
            times = stamps.dt.time().alias(name)
            if column.blank is not None:  # a date without a time was given midnight
                times = pl.select(pl.when(times.to_physical() > 0).then(times)).to_series()
            frame = frame.drop(name, strict=False).with_columns(stamps.dt.date())
            after = max((frame.get_column_index(other) for other in names[:place] if other in frame), default=-1)
            frame = frame.insert_column(after + 1, times)
    return frame


def _date_beside(frame: pl.DataFrame, clock: str, given: Given) -> str | None:
    """The dates that are named like the times, or else the nearest, if the times have no subject of their own."""

    def subject(name: str) -> str:
        return " ".join(words.WHEN.sub("", words.plain(name)).split())

    def is_open(name: str) -> bool:
        typed = given.columns.get(name)
        return (typed is None or typed.type == "timestamp") and not words.says(name, words.PERSONAL_DATE)

    place = frame.get_column_index(clock)
    dated = frame.select(pl.selectors.temporal()).columns
    days = sorted(filter(is_open, dated), key=lambda name: abs(frame.get_column_index(name) - place + 0.25))
    if not words.UNNAMED.fullmatch(clock):
        alike = [name for name in days if subject(name) == subject(clock)]
        days = alike or (days if not subject(clock) or words.says(clock, words.BOOKING) else [])
    return next((name for name in days if _has_no_times(frame[name])), None)


def _has_no_times(values: pl.Series) -> bool:
    if isinstance(values.dtype, pl.Datetime):
        return values.dtype.time_zone is None and is_by_day(values)
    return values.dtype == pl.Date


def _times_of_day(values: pl.Series, column: ColumnLayout, undated: pl.Series) -> pl.Series | None:
    """The column as times, if joining them loses nothing. Their spelling is noted in `column`."""
    style = None
    if column.dtype and column.dtype.name == "Time":
        times = values.cast(pl.Time)
    elif values.count() and (found := _parsed(values)):
        times, style = found
    else:
        return None
    timeless = (times.is_null() & ~undated).any()
    if times.count() < values.count() or (times.is_not_null() & undated).any():
        return None
    column.date, column.number, column.blank = style, None, (column.blank or "") if timeless else None
    return times.fill_null(pl.time(0))


def _parsed(values: pl.Series) -> tuple[pl.Series, DateStyle] | None:
    if values.dtype not in (pl.String, pl.Int64):
        return None
    seen = known_values(values, EXAMPLES).cast(pl.String)
    if seen.str.contains(r"^[0-9]{1,6}$").all():
        # 143207. That no minute or second reaches 60 is telling only in many rows.
        is_full = seen.str.len_bytes() == 6
        if words.UNNAMED.fullmatch(values.name) or is_full.sum() <= len(seen) / 4:
            return None
        times = values.cast(pl.String).str.zfill(6).str.to_time("%H%M%S", strict=False)
        return times, DateStyle(pattern="%H%M%S" if is_full.all() else "%-H%M%S")
    found = [match for text in seen if (match := re.fullmatch(dates.CLOCK, text)) and match["colon"]]
    patterns = list(dict.fromkeys(map(dates.clock_pattern, found)))
    if len(found) < len(seen) or any("%#z" in pattern for pattern in patterns):
        return None
    times = pl.select(pl.coalesce(values.str.to_time(pattern, strict=False) for pattern in patterns)).to_series()
    return times, DateStyle(pattern=dates.clock_as_written(max(patterns, key=len), found))
