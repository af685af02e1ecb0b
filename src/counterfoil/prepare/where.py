"""A user's conditions in terms of prepared columns."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.prepare.derived import Sum
from counterfoil.prepare.numbers import NumberCodec
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.rarity import FEWEST
from counterfoil.prepare.table import SECONDS_A_DAY, Conditions, same
from counterfoil.prepare.vocabulary import Vocabulary
from counterfoil.schema.model import TEMPORAL

_TRUTHS = dict.fromkeys(("1", "yes", "y", "t"), "true") | dict.fromkeys(("0", "no", "n", "f"), "false")
_BLANKS = ("None", "nan", "NaT", "<NA>")  # how the missing values of Python, NumPy and pandas print


def allowed_values(where: Mapping[str, Any], preparation: Preparation) -> dict[str, Array]:
    """For each column in `where`, the prepared values that it may take."""
    allowed = {}
    for name, wanted in where.items():
        texts = wanted_texts(name, wanted)
        if name in preparation.vocabularies:
            allowed[name] = np.unique(
                np.concatenate([_codes(name, text, preparation.vocabularies[name]) for text in texts])
            )
        elif codec := preparation.numbers.get(name):
            allowed[name] = codec.encode(np.unique(np.concatenate([_numbers(name, text, codec) for text in texts])))
        else:
            raise CounterfoilError(f"--where cannot set {name!r}: its values are made up or worked out, not drawn.")
    return allowed


def wanted_texts(name: str, wanted: Any) -> list[str]:
    """One value or several, as text. A blank is the empty text."""
    several = isinstance(wanted, Iterable) and not isinstance(wanted, str)
    if not (texts := [_text(value) for value in (wanted if several else [wanted])]):
        raise CounterfoilError(f"--where needs at least one value for {name!r}.")
    return texts


def as_conditions(allowed: dict[str, Array], preparation: Preparation) -> Conditions:
    """Move conditions on derived columns to the columns that they are derived from."""
    allowed, totals = dict(allowed), []
    for lookup in preparation.lookups:
        if lookup.child in allowed:
            parents = lookup.parents[among(lookup.children, allowed.pop(lookup.child))]
            allowed[lookup.parent] = parents[among(parents, allowed.get(lookup.parent, parents))]
            if not len(allowed[lookup.parent]):
                raise CounterfoilError(f"No row meets the conditions: {lookup.parent!r} fixes {lookup.child!r}.")
    for rule in preparation.sums:
        values = allowed.pop(rule.total, np.zeros(0))
        # Any other condition on a total is met by drawing rows until enough of them fit.
        if len(values) == 1 and not np.isnan(values[0]) and (parts := _drawn_parts(rule.total, preparation.sums)):
            totals.append((parts, float(values[0])))
    return Conditions(allowed, totals)


def _drawn_parts(name: str, sums: list[Sum]) -> list[str]:
    """The drawn columns that add up to a column, or none if a part may be blank or counts twice."""
    if (rule := next((rule for rule in sums if rule.total == name), None)) is None:
        return [name]
    first, second = _drawn_parts(rule.first, sums), _drawn_parts(rule.second, sums)
    return first + second if first and second and not rule.blank_is_zero and not {*first} & {*second} else []


def among(values: Array, allowed: Array) -> Array:
    return np.isin(values, allowed) | same(values, np.array(np.nan)) & np.isnan(allowed).any()


def _text(value: Any) -> str:
    return "" if not isinstance(value, str) and str(value) in _BLANKS else str(value)


def places_of(text: str, values: Sequence[str | None], dtype: str) -> Array:
    """Where `text` stands among a column's values: as it is, or else in another case or spelling."""
    entries = pl.Series(values, dtype=pl.String).fill_null("")
    loose = text.strip().lower()
    loose = _TRUTHS.get(loose, loose) if dtype == "boolean" else loose
    matches = [entries == text, entries.str.strip_chars().str.to_lowercase() == loose]
    if dtype in ("integer", "float"):
        number = pl.Series([{"true": "1", "false": "0"}.get(loose, loose)]).cast(pl.Float64, strict=False)
        matches.append((entries.cast(pl.Float64, strict=False) == number).fill_null(False))
    return np.flatnonzero(next((match for match in matches if match.any()), matches[0]).to_numpy())


def _codes(name: str, text: str, vocabulary: Vocabulary) -> Array:
    if len(places := places_of(text, vocabulary.entries, vocabulary.dtype)):
        return places
    raise CounterfoilError(
        f"The model has no such value in {name!r}. Values that fewer than {FEWEST} accounts or rows use are replaced, "
        "unless the column is given to --keep."
    )


def _numbers(name: str, text: str, codec: NumberCodec) -> Array:
    value = number_in(name, text, codec.kind, codec.zone)
    if codec.kind != "timestamp" or np.isnan(value) or len(text.strip()) > len("YYYY-MM-DD"):
        return np.array([value])
    moments = codec.grid.snap(value + np.arange(SECONDS_A_DAY))  # a date alone means any time on that day
    return moments[(moments >= value) & (moments < value + SECONDS_A_DAY)]


def number_in(name: str, text: str, kind: str, zone: str | None) -> float:
    """What `text` means in a column of this type. A date is in local seconds since 1970, and a blank is NaN."""
    if not (text := text.strip()):
        return np.nan
    try:
        value = _seconds(datetime.fromisoformat(text), zone) if kind in TEMPORAL else float(text)
    except ValueError:
        example = "a date such as 2024-12-31" if kind in TEMPORAL else "a number such as 1234.5"
        raise CounterfoilError(f"--where needs {example} for {name!r}.") from None
    if not np.isfinite(value) or (kind == "integer" and value % 1):
        raise CounterfoilError(f"--where needs a {'whole' if kind == 'integer' else 'finite'} number for {name!r}.")
    return value


def _seconds(moment: datetime, zone: str | None) -> float:
    local = moment.astimezone(ZoneInfo(zone)) if moment.tzinfo and zone else moment
    return (local.replace(tzinfo=None) - datetime(1970, 1, 1)).total_seconds()
