"""What a user asks of a sample."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from numbers import Integral, Real
from typing import Any, TypedDict

from counterfoil.errors import CounterfoilError
from counterfoil.schema.given import match_name, suggestion
from counterfoil.schema.model import Schema

MOST = 10**10  # rows or accounts


class Wishes(TypedDict, total=False):
    """The fields of a `Request`, as keywords."""

    num_rows: int | None
    num_accounts: int | None
    where: Mapping[Any, Any] | None
    first: Mapping[Any, Any] | None
    start: date | str | None
    end: date | str | None
    seed: int | None
    scheduler: str | None


@dataclass(frozen=True, kw_only=True)
class Request:
    num_rows: int | None = None
    num_accounts: int | None = None
    where: Mapping[Any, Any] | None = None  # a list of values means any of them
    first: Mapping[Any, Any] | None = None  # values of the transaction that every account starts with
    start: date | str | None = None
    end: date | str | None = None
    seed: int | None = None
    scheduler: str | None = None  # the address of a Dask cluster to draw on

    def __post_init__(self) -> None:
        if self.num_rows is not None and self.num_accounts is not None:
            raise CounterfoilError("Give --num-rows or --num-accounts, not both.")
        for option, count in (("--num-rows", self.num_rows), ("--num-accounts", self.num_accounts)):
            if count is not None and not (isinstance(count, Real) and 1 <= float(count) <= MOST and count % 1 == 0):
                raise CounterfoilError(f"{option} must be a whole number from 1 to {MOST:,}.")
        for option, values in (("where", self.where), ("first", self.first)):
            if values is not None and not isinstance(values, Mapping):
                raise CounterfoilError(f"{option} must be a dict of columns and values.")
        check_seed(self.seed)
        start, end = self.days
        if start is not None and end is not None and end < start:
            raise CounterfoilError("--end is before --start.")

    def check_for(self, schema: Schema) -> dict[str, Any]:
        """Refuse what data of this schema cannot give, and return `where` under the schema's column names."""
        if schema.shape == "table" and (self.num_accounts or self.start or self.end):
            raise CounterfoilError("--num-accounts, --start and --end are for ledgers, and this is a table.")
        if schema.shape == "table" and self.first:
            raise CounterfoilError("--first is for ledgers, and this is a table. See --where.")
        return by_column("--where", self.where or {}, schema)

    @property
    def days(self) -> tuple[int | None, int | None]:
        """The start and the end in days since 1970."""
        return _day("--start", self.start), _day("--end", self.end)


def by_column(option: str, values: Mapping[Any, Any], schema: Schema) -> dict[str, Any]:
    """An option's values under the schema's column names."""
    named = {}
    for given, value in values.items():
        if (name := match_name(str(given), schema.names)) is None:
            raise CounterfoilError(f"{option}: there is no column {given!r}. {suggestion(str(given), schema.names)}")
        named[name] = value
    return named


def check_seed(seed: int | None) -> None:
    if seed is not None and not (isinstance(seed, Integral) and int(seed) >= 0):
        raise CounterfoilError("--seed must be a whole number of at least 0.")


def _day(option: str, value: date | str | None) -> int | None:
    if value is None:
        return None
    try:
        day = value if isinstance(value, date) else date.fromisoformat(str(value).strip())
        return day.toordinal() - date(1970, 1, 1).toordinal()
    except ValueError:
        raise CounterfoilError(f"{option} must be a date written as YYYY-MM-DD.") from None
