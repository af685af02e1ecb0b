"""Scoring one transaction at a time."""

import math
from collections.abc import Mapping
from datetime import date, datetime
from typing import Any

import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.detector import Detector
from counterfoil.history.features import FRAUD, GENUINE
from counterfoil.history.live import LivePast
from counterfoil.schema.given import listed
from counterfoil.schema.model import Column

Transaction = Mapping[str, Any]
FLOAT32_NOISE = 2**-23
TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


class LiveScorer:
    """Remembers each transaction that it scores, and gives the scores that a batch of them would get.

    A transaction maps column names to plain values. Times are `datetime`s or ISO 8601 text.
    """

    def __init__(self, detector: Detector, past: pl.DataFrame | None) -> None:
        detector.check_past(past)
        history = detector.inputs.history
        self._detector = detector
        self._past = LivePast(history, past) if history and past is not None else None
        self._needed, self._needed_in_past = detector.inputs.needed, detector.inputs.needed_in_past
        self._columns = {column.name: column for column in detector.inputs.data.columns}

    def score(self, transaction: Transaction, *, remember: bool = True) -> float:
        """The chance of fraud. `remember=False` leaves no trace, as for a retry or a what-if."""
        return float(self._detector.scorer(self._codes(transaction, remember)[1])[0])

    def decide(self, transaction: Transaction, *, remember: bool = True) -> dict[str, Any]:
        """`fraud_score`, `fraud_alert` and `fraud_reasons`."""
        return self._detector.verdicts(*self._codes(transaction, remember)).row(0, named=True)

    def label(self, transaction: Transaction, fraud: bool) -> None:
        """Record what an earlier transaction turned out to be. It counts once it is older than the label delay."""
        if fraud not in (True, False):
            raise CounterfoilError("Give the outcome as True for fraud or False for genuine.")
        if self._past is not None:
            self._past.label(self._frame(transaction, self._needed_in_past), FRAUD if fraud else GENUINE)

    def _codes(self, transaction: Transaction, remember: bool) -> tuple[pl.DataFrame, Array]:
        frame = self._frame(transaction, self._needed)
        from_history = {} if self._past is None else self._past.features(frame, remember)
        return frame, self._detector.scorer.coder(self._detector.inputs.joined(frame, from_history))

    def _frame(self, transaction: Transaction, needed: list[str]) -> pl.DataFrame:
        inputs = self._detector.inputs
        if missing := [name for name in needed if name not in transaction]:
            raise CounterfoilError(f"The transaction lacks {listed(missing)}.")
        names = [*needed, *(name for name in [inputs.data.roles.label] if name and name in transaction)]
        return inputs.conformed(pl.DataFrame([_cell(self._columns[name], transaction[name]) for name in names]))


def _cell(column: Column, value: Any) -> pl.Series:
    """One value, typed as reading a file would type it."""
    dtype, convert = (pl.Int64, int) if column.held_as == "number" else _READERS[column.type]
    # NaN and pandas' own blanks are not equal to themselves.
    is_blank = value is None or str(value == value) != "True" or value == ""
    try:
        value = None if is_blank else convert(value)
    except (ValueError, TypeError, KeyError, OverflowError):
        raise CounterfoilError(f"The transaction's {column.name!r} cannot be read as {column.type}.") from None
    if isinstance(value, float) and column.decimals is not None:
        rounded = round(value, column.decimals)
        value = rounded if math.isclose(value, rounded, rel_tol=FLOAT32_NOISE) else value
    return pl.Series(column.name, [value], None if isinstance(value, datetime) else dtype)


def _moment(value: Any) -> datetime:
    return value if isinstance(value, datetime) else datetime.fromisoformat(str(value))


def _day(value: Any) -> date:
    return _moment(value).date()


_READERS: dict[str, Any] = {
    **dict.fromkeys(("category", "identifier", "text"), (pl.String, str)),
    **dict.fromkeys(("integer", "money", "float"), (pl.Float64, float)),
    "boolean": (pl.Boolean, lambda value: TRUTHS[str(value).lower().removesuffix(".0")]),
    "date": (pl.Date, _day),
    "timestamp": (pl.Datetime("us"), _moment),
}
