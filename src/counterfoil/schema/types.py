"""Deciding a column's type from its values and name, and holding it in that type's dtype."""

import re
from collections.abc import Iterator

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.schema import words
from counterfoil.schema.model import NUMERIC, TEMPORAL, Column, ColumnType
from counterfoil.schema.sample import known_values
from counterfoil.schema.words import says

CODED = ("category", "identifier")

GLANCE = 2_000
CACHED_ROWS = 1 << 15  # fit the processor's cache
MAX_DECIMALS = 8
MAX_MONEY_DECIMALS = 4
FEW_VALUES = 100
MANY_VALUES = 1000
ENOUGH_ROWS = 20  # with fewer, values are all different by chance
LONG_NUMBER = 8  # digits
LONG_TEXT = 12  # characters
LARGEST_EXACT = 2**53

_BANK_CODE = r"^(?:[A-Z]{2}\d\d(?: ?[A-Z0-9]){11,30}|\d\d-\d\d-\d\d|(?:[\dXx*]{4}[ -]?){3}\d{3,7})$"
_ONE_TOKEN = r"^[\w./:#*+-]*\d[\w./:#*+-]*$"
_FILLER = re.compile(r"\b(?:from|to|source|own|my|bank|credit|debit)\b")


def without_noise(values: pl.Series) -> tuple[pl.Series, int | None]:
    """Numbers rounded to the fewest decimal places that hold them all, and those places, if there are such."""
    if not values.dtype.is_float():
        return values, 0
    seen = known_values(values, GLANCE).to_numpy()
    size = float(np.abs(seen).max(initial=0))
    places, is_exact = _decimals(seen, 0, size), True
    with np.errstate(over="ignore"):
        for piece in _pieces(values):
            if places is None:
                break
            if not is_exact or piece.dtype != np.float64 or not (piece.round(places) == piece).all():
                places, is_exact = _decimals(piece, places, size), False
    exact = values.cast(pl.Float64)
    return exact if is_exact or places is None else exact.round(places), places


def _pieces(values: pl.Series) -> Iterator[Array]:
    for chunk in values.get_chunks():
        array = chunk.drop_nulls().to_numpy()
        yield from (array[start : start + CACHED_ROWS] for start in range(0, len(array), CACHED_ROWS))


def _decimals(held: Array, fewest: int, size: float) -> int | None:
    """Allows for float32, and for the noise of sums of floats as large as `size`."""
    exact = held.astype(np.float64)
    noise = min(1e-12 * np.abs(exact).max(initial=size), 1e-6)

    def fits(places: int, rows: slice) -> bool:
        with np.errstate(over="ignore"):
            return bool((np.abs(exact[rows].round(places).astype(held.dtype) - held[rows]) <= noise).all())

    # Float32 has seven digits, so that any of its values fits enough places by accident.
    choices = range(fewest, (MAX_DECIMALS if held.dtype == np.float64 else MAX_MONEY_DECIMALS) + 1)
    return next((places for places in choices if fits(places, slice(64)) and fits(places, slice(None))), None)


def infer_column(values: pl.Series, has_currency: bool, share: float) -> tuple[Column, pl.Series]:
    """The type of a column whose text has already been read as numbers and dates where it is such, and its values.

    They are that `share` of the data's rows.
    """
    values, decimals = without_noise(values)
    column = _column_of(values, decimals, has_currency, share)
    return column, values if values.dtype.is_float() and column.type in ("money", "float") else conform(values, column)


def _column_of(values: pl.Series, decimals: int | None, has_currency: bool, share: float) -> Column:
    name = values.name
    if values.dtype == pl.Boolean:
        return Column(name=name, type="boolean")
    if values.dtype.is_temporal():
        return Column(name=name, type="date" if is_by_day(values) else "timestamp")
    if decimals is None:
        return Column(name=name, type="float")
    known = known_values(values)
    if values.dtype == pl.String:
        return Column(name=name, type=_text_type(known))
    if decimals <= MAX_MONEY_DECIMALS and (has_currency or _is_money(known, decimals)):
        return Column(name=name, type="money", decimals=decimals)
    if decimals == 0 and (values.dtype.is_integer() or (values.abs() < LARGEST_EXACT).all()):
        return Column(name=name, type=_integer_type(known.cast(pl.Int64), values.count() / share))
    return Column(name=name, type="float", decimals=decimals)


def is_by_day(times: pl.Series) -> bool:
    """Whether these are dates, or times that are all midnight."""
    looks = known_values(times, GLANCE), times
    return times.dtype == pl.Date or all((look.dt.time().to_physical() == 0).all() for look in looks)


def _is_money(known: pl.Series, decimals: int) -> bool:
    if words.names_money(known.name):
        # Small whole numbers under a name such as "income" are grades or counts.
        return decimals > 0 or says(known.name, words.AMOUNT) or bool((known.abs() > FEW_VALUES).any())
    return decimals == 2 and not says(known.name, words.RATE, words.QUANTITY) and bool((known.abs() > 10).any())


def _is_many(known: pl.Series) -> bool:
    distinct = known.n_unique()
    return distinct > FEW_VALUES or (len(known) >= ENOUGH_ROWS and distinct > len(known) / 2)


def _type_by_name(known: pl.Series) -> ColumnType | None:
    """What the name alone says of a column of digits or of codes with digits."""
    name = known.name
    if says(name, words.QUANTITY) and not says(name, words.KEY):
        return None
    owners = words.ACCOUNT, words.CUSTOMER, words.PARTY
    entity = says(name, *owners, words.RECORD) and not says(name, words.KIND, words.PLACE)
    if name == "#":
        return "identifier"
    if says(name, words.KEY):
        return "identifier" if entity or says(name, words.ACCOUNT) or _is_many(known) else "category"
    if says(name, words.CODE):
        return "identifier" if entity and says(name, words.ACCOUNT, words.CUSTOMER) else "category"
    if says(name, words.NUMBER) and (entity or says(name, words.ACCOUNT) or _is_many(known)):
        return "identifier"
    if entity and says(name, words.JOINED_KEY) and not words.plain(name).endswith(("paid", "valid")):
        return "identifier"
    rest = _FILLER.sub("", words.plain(name)).split()
    named_for_owner = rest and all(says(word, *owners) and not word.endswith("s") for word in rest)
    return "identifier" if named_for_owner and not known.cast(pl.String).is_in(["0", "1"]).all() else None


def _integer_type(known: pl.Series, count: float) -> ColumnType:
    if known.is_empty() or (known < 0).any():
        return "integer"
    if named := _type_by_name(known):
        return named
    if says(known.name, words.QUANTITY, words.DATE, words.MONEY, words.AMOUNT, words.BALANCE):
        return "integer"
    numbers = known.to_numpy()
    low, high = int(numbers.min()), int(numbers.max())
    counts_rows = len(known) >= ENOUGH_ROWS and high - low < 1.05 * count and known.n_unique() == len(known)
    # A quantity spreads over several lengths, or is round; a key has one length.
    one_length = len(str(low)) == len(str(high)) >= LONG_NUMBER and (numbers % 100 != 0).any()
    return "identifier" if counts_rows or one_length else "integer"


def _text_type(known: pl.Series) -> ColumnType:
    if known.is_empty():
        return "category"
    name, distinct = known.name, known.unique()

    def mostly(pattern: str) -> bool:
        return distinct.str.contains(pattern).sum() > 0.8 * len(distinct)

    prose = says(name, words.FREE_TEXT, words.PARTY) and not says(name, words.KIND, words.PLACE, words.CODE)
    has_digits = mostly(r"\d") and not mostly(r"\pL{3} | \pL{3}")
    if has_digits and mostly(_BANK_CODE):
        return "identifier"
    if (has_digits or says(name, words.KEY)) and (named := _type_by_name(known)):
        return named
    if has_digits and (mostly(r"\d{6}") or (mostly(_ONE_TOKEN) and mostly(r"^.{5}") and _is_many(known))):
        return "text" if mostly(r"^\d\d?:\d\d") else "identifier"
    if len(distinct) > MANY_VALUES or (prose and len(distinct) > min(ENOUGH_ROWS, len(known) / 2)):
        return "text"
    return (
        "text" if _is_many(known) and (distinct.str.len_chars() > LONG_TEXT).sum() > len(distinct) / 2 else "category"
    )


def conform(values: pl.Series, column: Column) -> pl.Series:
    """Hold `values` in the dtype of `column`, or say why they do not fit it."""
    if values.null_count() == len(values) and not values.dtype.is_temporal():
        values = pl.Series(values.name, [None] * len(values), dtype=_blank_dtype(column))
    if column.type in NUMERIC and (values.dtype.is_numeric() or values.dtype == pl.Boolean):
        return _as_number(values, column)
    if column.type == "date" and values.dtype.is_temporal():
        return values if values.dtype == pl.Date else values.dt.date()
    if column.type == "timestamp" and values.dtype.is_temporal():
        return values.cast(pl.Datetime("us", getattr(values.dtype, "time_zone", None)))
    if column.type == "boolean" and values.dtype == pl.Boolean:
        return values
    if column.type == "boolean" and values.dtype != pl.String and values.cast(pl.Float64).is_in([0.0, 1.0]).all():
        return values.cast(pl.Boolean)
    if column.type in (*CODED, "text"):
        return _as_code(values, column)
    raise CounterfoilError(f"Column '{column.name}' should be of type {column.type}, but not all of its values are.")


def _blank_dtype(column: Column) -> pl.DataType:
    if column.type in TEMPORAL:
        return pl.Date()
    return pl.Int64() if column.type in (*NUMERIC, "boolean") or column.held_as == "number" else pl.String()


def _as_number(values: pl.Series, column: Column) -> pl.Series:
    if not values.dtype.is_float():
        return values.cast(pl.Int64 if column.type == "integer" else pl.Float64)
    # Only noise is rounded away: a second file may have more decimals than the first.
    if column.type != "integer" and column.decimals is None:
        return values.cast(pl.Float64)
    numbers, decimals = without_noise(values)
    fits = column.type == "integer" and decimals == 0 and (numbers.abs() < LARGEST_EXACT).all()
    return numbers.cast(pl.Int64) if fits else numbers


def _as_code(values: pl.Series, column: Column) -> pl.Series:
    if values.dtype.is_float():
        values = _as_number(values, Column(name=column.name, type="integer"))
    if values.dtype == pl.Boolean and column.held_as == "number":
        values = values.cast(pl.Int64)
    if values.dtype.is_integer() and column.type != "text" and column.held_as != "text":
        return values
    return values.cast(pl.String)
