"""What the columns of a statement are for. The formats say so, and nothing needs to be inferred."""

from collections.abc import Collection, Mapping
from typing import Any

import polars as pl

from counterfoil.schema.given import match_name
from counterfoil.schema.model import COLUMN_ROLES

_CODES = ("type", "currency", "account_type")  # from the formats' and the banks' lists, so nobody's own


def without_unused(frame: pl.DataFrame, needed: Collection[str] = ()) -> pl.DataFrame:
    """Leave out the fields that this bank never fills."""
    return pl.DataFrame([values for values in frame if values.count() or values.name in needed])


def with_statement_roles(options: Mapping[str, Any], frame: pl.DataFrame) -> dict[str, Any]:
    """The user's options, and the format's word on whatever they leave open."""
    if options.get("schema"):
        return dict(options)
    named = "counterparty" in frame and ("description" not in frame or frame["counterparty"].count() >= len(frame) / 2)
    roles = {"account": "account", "time": "date", "amount": "amount", "balance": "balance"}
    roles["party"] = "counterparty" if named else "description"

    def columns(*names: str) -> list[str]:
        given = (options.get(name) or [] for name in names)
        return [
            match_name(n, frame.columns) or n for value in given for n in ([value] if isinstance(value, str) else value)
        ]

    ignored, taken = columns("ignore"), columns(*COLUMN_ROLES, "kind", "ignore")
    defaults: dict[str, Any] = {
        role: name if name in frame and name not in taken else "" for role, name in roles.items()
    }
    defaults |= {"shape": "ledger", "sign": None if options.get("money_in") else "money-in"}
    return (
        defaults
        | {name: value for name, value in options.items() if value is not None}
        | {"keep": columns("keep") + [name for name in _CODES if name in frame and name not in ignored]}
        | {"text": columns("text") + [values.name for values in frame if values.dtype == pl.String]}
    )
