"""The transaction that a user gives accounts to start with, in terms of prepared columns."""

from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import numpy as np

from counterfoil.errors import CounterfoilError
from counterfoil.prepare.book import First
from counterfoil.prepare.preparation import Preparation
from counterfoil.prepare.where import allowed_values, as_conditions
from counterfoil.schema.ledger import LedgerForm
from counterfoil.schema.model import Schema
from counterfoil.schema.types import LARGEST_EXACT


def first_of(given: dict[str, Any], schema: Schema, form: LedgerForm, preparation: Preparation) -> First:
    """`given` has values as the file writes them, under the schema's column names."""
    roles, given = schema.roles, {name: _single(name, value) for name, value in given.items()}
    written, debit, credit, balance = (
        _minor_units(name, given.pop(name, None), form.decimals) if name else None
        for name in (roles.amount, roles.debit, roles.credit, roles.balance)
    )
    if debit and credit:
        raise CounterfoilError(f"--first takes {roles.debit!r} or {roles.credit!r}, not both.")
    if form.convention == "type column" and (written or 0) < 0:
        raise CounterfoilError(f"--first needs {roles.amount!r} without a sign, as the data has it.")
    amount = -abs(debit) if debit else credit if written is None else written
    if amount and form.convention == "money out positive":
        amount = -amount
    try:
        conditions = as_conditions(allowed_values(given, preparation), preparation)
    except CounterfoilError as error:
        raise CounterfoilError(str(error).replace("--where", "--first")) from None
    if totals := [rule.total for rule in preparation.sums if rule.total in given]:
        raise CounterfoilError(f"--first cannot set {totals[0]!r}: it is the sum of other columns.")
    allowed = dict(conditions.allowed)
    moments = allowed.pop(str(roles.time), None)
    if moments is not None and np.isnan(moments).any():
        raise CounterfoilError(f"--first needs a date such as 2024-12-31 for {roles.time!r}.")
    return First(
        allowed=allowed,
        moment=None if moments is None else float(moments[0]),
        timed=moments is not None and len(moments) == 1,
        size=None if amount is None else abs(amount),
        sign=None if amount is None or (amount and form.convention == "type column") else int(np.sign(amount)),
        balance=-balance if balance and form.balance_is_debt else balance,
    )


def _single(name: str, value: Any) -> Any:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return value
    if len(values := list(value)) != 1:
        raise CounterfoilError(f"--first takes one value for {name!r}.")
    return values[0]


def _minor_units(name: str, value: Any, decimals: int) -> int | None:
    if value is None or value != value or not str(value).strip():
        return None
    try:
        # A float such as 0.1 + 0.2 is off in its last digits.
        units = Decimal(f"{value:.15g}" if isinstance(value, float) else str(value)).scaleb(decimals)
        if abs(units) < LARGEST_EXACT and units % 1 == 0:
            return int(units)
    except (InvalidOperation, ArithmeticError):
        pass
    raise CounterfoilError(f"--first needs a number such as 1234, with at most {decimals} decimals, for {name!r}.")
