"""The options of everything that reads data."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from counterfoil.schema.given import refuse, suggestion
from counterfoil.schema.model import Schema


class Reading(TypedDict, total=False):
    """What settles a file that could be read in two ways."""

    separator: str | None
    encoding: str | None
    header: bool | None
    decimal: str | None  # "." or ","
    date_order: str | None  # "dmy", "mdy" or "ymd"


class Options(Reading, total=False):
    """Roles that are left out are inferred. An empty name says that no column has the role."""

    sheet: str | None  # these three are for the first data only; any place can name its own, as in bank.db?table=NAME
    table: str | None
    query: str | None
    account: str | None
    time: str | None
    amount: str | None
    debit: str | None
    credit: str | None
    balance: str | None
    party: str | None
    label: str | None
    kind: Sequence[str] | None
    money_in: str | tuple[str, Any] | None  # "type=CREDIT", or ("type", "CREDIT")
    sign: str | None  # what a positive amount is: "money-in" or "money-out"
    positive: Any
    ignore: Sequence[str] | None
    keep: Sequence[str] | None
    text: Sequence[str] | None  # columns that are not to be read as numbers or dates
    shape: str | None  # "table" or "ledger"
    schema: Schema | Path | str | None


_CHOICES = {"decimal": (".", ","), "date_order": ("dmy", "mdy", "ymd")}


def reading_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that also apply to a second file."""
    return {name: value for name, value in options.items() if name in Reading.__annotations__}


def conventions(options: Mapping[str, Any]) -> dict[str, str | None]:
    """Check the names of the options, and return the decimal mark and date order that were asked for."""
    known = list(Options.__annotations__)
    problems = [
        f"There is no option '{name}'. {suggestion(name, known, 'options')}" for name in options if name not in known
    ]
    asked = {name: str(options.get(name) or "").lower() or None for name in _CHOICES}
    problems += [
        f"--{name.replace('_', '-')} is one of {' '.join(choices)}"
        for name, choices in _CHOICES.items()
        if asked[name] not in (None, *choices)
    ]
    refuse(problems)
    return asked
