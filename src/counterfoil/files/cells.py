"""Reading columns of text as the numbers, dates and booleans they spell, and spelling them again."""

import logging
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from counterfoil.files import dates, numbers
from counterfoil.files.layout import ColumnLayout, DateStyle, Layout, NumberStyle
from counterfoil.schema import words
from counterfoil.schema.given import Given, refuse
from counterfoil.schema.infer import MONEY_ROLES
from counterfoil.schema.types import CODED, ENOUGH_ROWS, NUMERIC, TEMPORAL

logger = logging.getLogger(__name__)

GLANCE = 40  # values looked at before a whole column is parsed
NEARLY_ALL = 0.8  # a column with this share of amounts or dates has typing mistakes, not text

# What stands for a missing number or date.
_BLANK = (
    r"(?i)^(?:|n/?a|n\.a\.?|nan|nat|null|none|nil|<na>|\\n|[-\u2013\u2014?.]+|[-+]?inf(?:inity)?|#[a-z/0]+[!?]?"
    r"|unknown|missing|pending|vorgemerkt|offen|en attente|pendiente)$"
)

Readings = dict[str, tuple[pl.Series, Any]]


@dataclass
class _Candidate:
    """The ways to read one column, by decimal mark or order of day and month."""

    readings: Readings
    blanked: pl.Series  # the cells that were words for a blank

    @property
    def is_date(self) -> bool:
        return isinstance(next(iter(self.readings.values()))[1], DateStyle)

    @property
    def is_ambiguous(self) -> bool:
        first, *others = (values for values, _ in self.readings.values())
        return not all(first.equals(other) for other in others)


def read_cells(frame: pl.DataFrame, layout: Layout, given: Given, asked: dict[str, str | None]) -> pl.DataFrame:
    """Parse the columns that spell something else, and note each spelling in `layout`.

    `asked` has the user's `decimal` and `date_order`, which settle the columns that could be read in two ways.
    """
    problems: list[str] = []
    candidates = {}
    for column in frame:
        expected = _expected(column.name, given)
        # In a frame or a Parquet file, text is the dtype that somebody chose.
        strict = layout.dialect is not None or expected in ("number", "date", "time")
        if found := _candidate(column, expected, problems if strict else None):
            candidates[column.name] = found
    parsed = []
    for option, is_date in (("decimal", False), ("date_order", True)):
        group = {name: found for name, found in candidates.items() if found.is_date == is_date}
        choice = asked.get(option) or _shown_by(group) or getattr(layout, option)
        setattr(layout, option, choice)
        for name, found in group.items():
            if found.is_ambiguous and choice not in found.readings:
                problems.append(_ambiguity(name, found))
            else:
                parsed.append(_accept(found, choice, layout.columns[name]))
    refuse(problems)
    return frame.with_columns(parsed)


def spell(values: pl.Series, column: ColumnLayout) -> pl.Series:
    """Numbers, dates and booleans as the text they came from. Others are returned as they are."""
    if column.date and values.dtype.is_temporal():
        return dates.spell_dates(values, column.date)
    if column.number and values.dtype.is_numeric():
        return numbers.spell_numbers(values, column.number)
    if column.booleans and values.dtype == pl.Boolean:
        return values.replace_strict([False, True], column.booleans, return_dtype=pl.String)
    return values


def _expected(name: str, given: Given) -> str | None:
    """What the user's word makes of a column: date, number, boolean, code or text."""
    if name in given.text:
        return "text"
    if column := given.columns.get(name):
        if column.type in CODED:
            return "text" if column.held_as == "text" else "code"
        return "date" if column.type in TEMPORAL else "number" if column.type in NUMERIC else column.type
    if name in (getattr(given.roles, role) for role in MONEY_ROLES):
        return "number"
    if name == given.roles.time:
        return "time"
    return "code" if name == given.roles.account or words.names_code(name) else None


def _candidate(column: pl.Series, expected: str | None, problems: list[str] | None) -> _Candidate | None:
    if expected == "text" or column.null_count() == len(column):
        return None
    if column.dtype == pl.Int64:
        readings = _dates_in_digits(column, expected)
        return _Candidate(readings, pl.Series(dtype=pl.String)) if readings else None
    if column.dtype != pl.String or not _worth_parsing(column, expected):
        return None
    text = column.str.strip_chars()
    is_blank = text.str.contains(_BLANK).fill_null(False)
    blanked, text = text.filter(is_blank), text.set(is_blank, None) if is_blank.any() else text
    readings = _read(text, expected) if text.null_count() < len(text) else {}
    complete = {key: reading for key, reading in readings.items() if reading[0].null_count() == text.null_count()}
    if readings and not complete:
        nearest = min((values for values, _ in readings.values()), key=pl.Series.null_count)
        _report_mistakes(text, nearest, expected, problems)
    return _Candidate(complete, blanked) if complete else None


def _glance(text: pl.Series) -> list[str]:
    known = text.drop_nulls()
    return known.gather_every(max(1, len(known) // GLANCE)).str.strip_chars().to_list()


def _worth_parsing(text: pl.Series, expected: str | None) -> bool:
    """A quick look, so that columns of words cost nothing."""
    seen = pl.Series(list(set(_glance(text))), dtype=pl.String)
    return (
        expected not in (None, "code") or seen.str.contains(rf"\d|(?i)^(?:true|false)$|{_BLANK}").sum() > len(seen) / 2
    )


def _read(text: pl.Series, expected: str | None) -> Readings:
    seen = _glance(text)
    if seen[0].lower() in ("true", "false"):
        return _booleans(text) if expected != "code" else {}
    if expected not in ("number", "code") and sum(map(dates.looks_like_date, seen)) > len(seen) / 2:
        return dates.read_dates(text)
    if sum(map(numbers.looks_like_number, seen)) <= len(seen) / 2:
        return {}
    whole = text.cast(pl.Int64, strict=False)
    if whole.null_count() == text.null_count() and (readings := _dates_in_digits(whole, expected)):
        return readings
    could_be_code = expected == "code" or (expected != "number" and not words.names_money(text.name))
    if could_be_code and numbers.is_code(text):
        return {}
    if expected == "code":
        # 12.0 is how a spreadsheet or pandas saves the key 12.
        return {"": (text.str.strip_suffix(".0").cast(pl.Int64, strict=False), NumberStyle())}
    return numbers.read_numbers(text)


def _booleans(text: pl.Series) -> Readings:
    values = text.str.to_lowercase().replace_strict({"false": False, "true": True}, default=None)
    first = text.drop_nulls()[0]
    case = str.upper if first.isupper() else str.title if first.istitle() else str.lower
    return {"": (values, (case("false"), case("true")))}


def _dates_in_digits(whole: pl.Series, expected: str | None) -> Readings:
    """Whole numbers are dates if the name or the user says so, or if too many are valid dates for it to be chance."""
    named = expected in ("date", "time") or (
        expected is None and words.says(whole.name, words.DATE, words.PERSONAL_DATE)
    )
    if expected not in (None, "date", "time") or (not named and words.names_money(whole.name)):
        return {}
    low, high = whole.min(), whole.max()
    if not (isinstance(low, int) and isinstance(high, int) and low > 100 and high >= 10_000):
        return {}
    if high >= 10**8:
        return dates.read_epoch(whole) if named else {}
    if not named and (low < 10_000 or not dates.read_compact_dates(whole.head(GLANCE).cast(pl.String))):
        return {}
    compact = dates.read_compact_dates(whole.cast(pl.String)) if named or whole.n_unique() >= ENOUGH_ROWS else {}
    # A "time" of that size is more likely to be in seconds.
    return compact or (dates.read_serial(whole) if expected == "date" or words.says(whole.name, words.DAY) else {})


def _report_mistakes(text: pl.Series, parsed: pl.Series, expected: str | None, problems: list[str] | None) -> None:
    """A column of amounts or dates with a few other values must not quietly turn into text."""
    failed = (parsed.is_null() & text.is_not_null()).arg_true()
    share = 1 - len(failed) / text.count()
    if expected == "code" or parsed.dtype == pl.Boolean or (expected is None and share < NEARLY_ALL):
        return
    kind = "date" if parsed.dtype.is_temporal() else "number"
    fault = f"Column '{text.name}' holds {kind}s, but {len(failed):,} of its values cannot be read as one"
    fault += f" (the first is in data row {failed[0] + 1:,})."
    could_be_codes = kind == "number" and not words.names_money(text.name) and (parsed % 1 == 0).all()
    if problems is None or (expected is None and could_be_codes):
        logger.warning(f"{fault} It is read as text.")
    else:
        problems.append(f"{fault} Correct them{'' if expected else ', or pass the column to --text'}.")


def _shown_by(group: dict[str, _Candidate]) -> str | None:
    """The one convention that the file's unambiguous columns follow."""
    shown = {key for found in group.values() if len(found.readings) == 1 for key in found.readings} - {""}
    return shown.pop() if len(shown) == 1 else None


def _ambiguity(name: str, found: _Candidate) -> str:
    if found.is_date:
        choices = " or ".join(f"--date-order {order}" for order in found.readings)
        return f"In column '{name}', day, month and year cannot be told apart. Pass {choices}."
    return f"In column '{name}', the mark could be for decimals or thousands. Pass --decimal . or --decimal ,"


def _accept(found: _Candidate, choice: str | None, column: ColumnLayout) -> pl.Series:
    values, style = found.readings.get(choice or "") or next(iter(found.readings.values()))
    if isinstance(style, DateStyle):
        column.date = style
        if "%y" in style.pattern and words.says(values.name, words.PERSONAL_DATE):
            values = values.dt.offset_by("-100y").zip_with(values.dt.year() > date.today().year, values)
    elif isinstance(style, NumberStyle):
        column.number = style
    else:
        column.booleans = style
    if len(found.blanked):
        logger.info(f"Column '{values.name}': {len(found.blanked):,} cells with a mark such as n/a are read as blank.")
        usual = found.blanked.mode().sort()[0]
        column.blank = usual if len(found.blanked) * 2 > values.null_count() else None
    return values
