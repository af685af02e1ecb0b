"""Reading columns of text as the numbers, dates and booleans they spell, and spelling them again."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from typing import Any

import polars as pl

from counterfoil.arrays import Array
from counterfoil.files import dates, numbers
from counterfoil.files.clock import join_clocks
from counterfoil.files.layout import ColumnLayout, DateStyle, Layout, NumberStyle
from counterfoil.schema import words
from counterfoil.schema.given import Given, refuse
from counterfoil.schema.model import MONEY_ROLES, NUMERIC, TEMPORAL
from counterfoil.schema.sample import SAMPLE_ROWS, known_values, spread
from counterfoil.schema.types import CODED, ENOUGH_ROWS

logger = logging.getLogger(__name__)

EXAMPLES = 1_000  # values looked at before a whole column is parsed
GLANCE = 40
RECENT = (2000_01_01, 2039_12_31)  # numbers that are hardly ever valid dates by chance
NEARLY_ALL = 0.8  # a column with this share of amounts or dates has typing mistakes, not text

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


@dataclass
class _Mistakes:
    """Where to report values that do not fit their column. Without `problems`, such a column is text."""

    problems: list[str] | None
    places: Array | None


def read_cells(
    frame: pl.DataFrame, layout: Layout, given: Given, asked: dict[str, str | None], places: Array | None = None
) -> pl.DataFrame:
    """Parse the columns that spell something else, and note each spelling in `layout`.

    `asked` has the user's `decimal` and `date_order`, which settle the columns that could be read in two ways.
    `places` says where in the data the rows are, if they are only some of it.
    """
    problems: list[str] = []
    candidates = {}
    frame = pl.DataFrame([_as_expected(values, layout, _expected(values.name, given)) for values in frame])
    for column in frame:
        expected = _expected(column.name, given)
        if expected == "code" and _is_grouped_key(column, given):
            expected = "number"
        # In a frame or a Parquet file, text is the dtype that somebody chose.
        strict = layout.dialect is not None or expected in ("number", "date", "time")
        mistakes = _Mistakes(problems if strict else None, places)
        if found := _candidate(column, expected, layout.dialect is not None, mistakes):
            candidates[column.name] = found
    parsed = []
    points = {column.number.point for column in layout.columns.values() if column.number and column.number.min_decimals}
    for option, is_date in (("decimal", False), ("date_order", True)):
        group = {name: found for name, found in candidates.items() if found.is_date == is_date}
        choice = asked.get(option) or _shown_by(group, set() if is_date else points) or getattr(layout, option)
        setattr(layout, option, choice)
        for name, found in group.items():
            if found.is_ambiguous and choice not in found.readings:
                problems.append(_ambiguity(name, found))
            else:
                parsed.append(_accept(found, choice, layout.columns[name]))
    refuse(problems)
    return join_clocks(frame.with_columns(parsed), layout, given)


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
    if name in given.text or (given.columns and name not in given.columns):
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


def _is_grouped_key(text: pl.Series, given: Given) -> bool:
    """A key that is known to be a number, to which a spreadsheet has given marks for thousands."""
    if text.dtype != pl.String or text.name not in given.columns or given.columns[text.name].held_as != "number":
        return False
    seen = known_values(text, EXAMPLES)
    return bool(seen.str.contains(r"^\d{1,3}(?:[,.' ]\d{3})*$").all() and seen.str.contains(r"\D").any())


def _as_expected(values: pl.Series, layout: Layout, expected: str | None) -> pl.Series:
    """What a large file's reader parsed on its way is text again, if something else is wanted of it."""
    column = layout.columns[values.name]
    if values.dtype == pl.String or not (layout.dialect and (column.number or column.date)):
        return values
    suited = ("date", "time") if column.date else ("number", "boolean")
    if expected == "text" or (expected not in (None, *suited) and not values.dtype.is_integer()):
        values, column.number, column.date = spell(values, column), None, None
    return values


def _candidate(column: pl.Series, expected: str | None, trimmed: bool, mistakes: _Mistakes) -> _Candidate | None:
    if expected == "text" or not column.count():
        return None
    if column.dtype == pl.Int64:
        readings = _dates_in_digits(column, expected)
        return _Candidate(readings, pl.Series(dtype=pl.String)) if readings else None
    if column.dtype != pl.String:
        return None
    examples = _examples(column)
    if (kind := _kind_of(examples, expected)) is None:
        return None
    # Text that the examples show to be no more than that is not parsed in full, unless a mistake must be located.
    is_spared = mistakes.problems is None or expected == "code"
    if is_spared and len(column) > 2 * SAMPLE_ROWS and not _complete(examples, examples, kind, expected)[0]:
        return None
    text = column if trimmed else column.str.strip_chars()
    found, tried = _complete(text, examples, kind, expected)
    if tried and not found:
        nearest = min((values for values, _ in tried.values()), key=pl.Series.null_count)
        _report_mistakes(text, nearest, expected, mistakes)
    return found


def _complete(
    text: pl.Series, examples: pl.Series, kind: str, expected: str | None
) -> tuple[_Candidate | None, Readings]:
    """The readings that leave only words for a blank unread, and the last that were tried."""
    readings: Readings = {}
    for readings in _attempts(text, examples, kind, expected):
        missed = {key: _missed(text, values) for key, (values, _) in readings.items()}
        if complete := [key for key in readings if missed[key].str.contains(words.BLANK).all()]:
            return _Candidate({key: readings[key] for key in complete}, missed[complete[0]]), readings
    return None, readings


def _missed(text: pl.Series, parsed: pl.Series) -> pl.Series:
    return text.clear() if parsed.count() == text.count() else text.filter(parsed.is_null()).drop_nulls()


def _examples(text: pl.Series) -> pl.Series:
    """Some of the values that are not words for a blank."""

    def filled(cells: pl.Series) -> pl.Series:
        trimmed = cells.drop_nulls().str.strip_chars()
        return trimmed.filter(~trimmed.str.contains(words.BLANK))

    seen = filled(spread(text, EXAMPLES))
    return seen if len(seen) >= min(GLANCE, len(text)) else spread(filled(text), EXAMPLES)


def _kind_of(examples: pl.Series, expected: str | None) -> str | None:
    """What most values look like. A quick look, so that columns of words cost nothing."""
    seen = [cell[:100] for cell in examples.gather_every(max(1, len(examples) // GLANCE))]
    if seen and seen[0].lower() in ("true", "false"):
        return "boolean" if expected != "code" else None
    if expected not in ("number", "code") and sum(map(dates.looks_like_date, seen)) > len(seen) / 2:
        return "date"
    return "number" if sum(map(numbers.looks_like_number, seen)) > len(seen) / 2 else None


def _attempts(text: pl.Series, examples: pl.Series, kind: str, expected: str | None) -> Iterator[Readings]:
    """Ways to read the column, the quickest first."""
    if kind == "boolean":
        yield _booleans(text, examples[0])
    elif kind == "date":
        yield dates.read_dates(text)
        yield dates.read_dates(text, thoroughly=True)  # a spelling may be too rare to be among the examples
    else:
        plain = numbers.read_plain_numbers(text, examples)
        if plain and (found := _dates_in_digits(next(iter(plain.values()))[0], expected)):
            yield found
        could_be_code = expected == "code" or (expected != "number" and not words.names_money(text.name))
        if could_be_code and numbers.is_code(text):
            return
        if expected == "code":
            # 12.0 is how a spreadsheet or pandas saves the key 12.
            yield {"": (text.str.strip_suffix(".0").cast(pl.Int64, strict=False), NumberStyle())}
            return
        yield plain
        yield numbers.read_numbers(text)


def _booleans(text: pl.Series, first: str) -> Readings:
    values = text.str.to_lowercase().replace_strict({"false": False, "true": True}, default=None)
    case = str.upper if first.isupper() else str.title if first.istitle() else str.lower
    return {"": (values, (case("false"), case("true")))}


def _dates_in_digits(values: pl.Series, expected: str | None) -> Readings:
    """Numbers are dates if the name or the user says so, or if too many are valid dates for it to be chance."""
    name, seen = values.name, known_values(values, EXAMPLES)
    named = expected in ("date", "time") or (expected is None and words.says(name, words.DATE, words.PERSONAL_DATE))
    if expected not in (None, "date", "time") or (not named and words.names_money(name)):
        return {}
    # A "time" of a serial's size is more likely to be in seconds.
    could_be_serial = expected == "date" or words.says(name, words.DAY)
    if values.dtype.is_float():
        return dates.read_serial(values) if could_be_serial else {}
    if (seen <= (100 if named else 10_000)).any() or (seen < 10_000).all():
        return {}
    if (seen >= 10**8).any():
        return dates.read_long_numbers(values) if named else {}
    is_recent = seen.is_between(*RECENT).all()
    could_be_compact = dates.read_compact_dates(seen.cast(pl.String)) and (
        named or is_recent or seen.n_unique() >= ENOUGH_ROWS
    )
    compact = dates.read_compact_dates(values.cast(pl.String)) if could_be_compact else {}
    return compact or (dates.read_serial(values) if could_be_serial else {})


def _report_mistakes(text: pl.Series, parsed: pl.Series, expected: str | None, mistakes: _Mistakes) -> None:
    """A column of amounts or dates with a few other values must not quietly turn into text."""
    if expected == "code" or parsed.dtype == pl.Boolean:
        return
    failed = (parsed.is_null() & ~text.str.contains(words.BLANK)).arg_true()
    share = parsed.count() / (parsed.count() + len(failed))
    is_lone = len(failed) == 1 and parsed.count() > 2
    if expected is None and share < NEARLY_ALL and not is_lone:
        return
    kind = "date" if parsed.dtype.is_temporal() else "number"
    fault = f"Column '{text.name}' holds {kind}s, but "
    if mistakes.places is None:
        fault += f"{len(failed):,} of its values cannot be read as one (the first is in data row {failed[0] + 1:,})."
    else:
        fault += f"some values cannot be read as one (such as data row {mistakes.places[failed].min() + 1:,})."
    could_be_codes = kind == "number" and not words.names_money(text.name) and (parsed % 1 == 0).all()
    if mistakes.problems is None or (expected is None and could_be_codes):
        logger.warning(f"{fault} It is read as text.")
    else:
        mistakes.problems.append(f"{fault} Correct them{'' if expected else ', or pass the column to --text'}.")


def _shown_by(group: dict[str, _Candidate], known: set[str]) -> str | None:
    """The one convention that the file's unambiguous columns follow."""
    shown = {key for found in group.values() if len(found.readings) == 1 for key in found.readings} - {""} | known
    return shown.pop() if len(shown) == 1 else None


def _ambiguity(name: str, found: _Candidate) -> str:
    if found.is_date:
        choices = " or ".join(f"--date-order {order}" for order in found.readings)
        return f"In column '{name}', day, month and year cannot be told apart. Pass {choices}."
    return f"In column '{name}', the mark could be for decimals or thousands. Pass --decimal . or --decimal ,"


def _accept(found: _Candidate, choice: str | None, column: ColumnLayout) -> pl.Series:
    values, style = found.readings.get(choice or "") or next(iter(found.readings.values()))
    if isinstance(style, DateStyle):
        column.date, column.number = style, None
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
