"""A flaw in plain words. It names public values only."""

import calendar
import re

import numpy as np

from counterfoil.prepare.stencils import RESERVED
from counterfoil.prepare.table import SECONDS_A_DAY
from counterfoil.review.encoding import Shown
from counterfoil.review.lessons import Condition

_SUBJECTS = {
    "value": "{0}",
    "size": "the size of {0}",
    "weekday": "{0}",
    "day": "the day of the month in {0}",
    "hour": "the hour in {0}",
    "ratio": "{0} / {1}",
    "difference": "{0} - {1}",
    "relative": "{0} / what is usual for its {1}",
    "gap": "the number of days since the last row{2}",
    "change": "{0} / that of the last row{2}",
    "rows": "the number of rows",
}
_VERBS = {"in": "is", "not in": "is not", "<": "is under", ">": "is over"}


def describe(condition: Condition, shown: dict[str, Shown]) -> str:
    feature, test, values = condition.feature, condition.test, condition.values
    column, other = shown[feature.column], shown[feature.other].name if feature.other else ""
    match feature.kind:
        case "blank":
            return f"{column.name} is {'blank' if condition.holds_for(np.ones(1))[0] else 'not blank'}"
        case "share":
            return f"{column.name} is unusual for its {other}"
        case "zeros":
            unit = 10.0 ** np.ceil(values[0])
            what = "whole number" if unit == 1 else f"multiple of {_number(unit)}"
            return f"{column.name} is {'not ' * (test == '<')}a {what}"
        case "weekday":
            days = np.flatnonzero(condition.holds_for(np.arange(7.0)))
            return f"{column.name} is a {' or '.join(calendar.day_name[int(day)] for day in days)}"
    subject = _SUBJECTS[feature.kind].format(column.name, other, f" with the same {other}" * bool(other))
    return f"{subject} {_VERBS[test]} {_values(condition, column)}"


def _values(condition: Condition, column: Shown) -> str:
    kind, values = condition.feature.kind, condition.values
    if kind == "value" and (vocabulary := column.vocabulary):
        if not vocabulary.public[int(values[0])]:
            return "an invented value"
        entries = (vocabulary.entries[int(code)] for code in values)
        return " or ".join(repr(re.sub(RESERVED, "#", entry)) if entry else "blank" for entry in entries)
    if kind == "value" and column.is_date:
        return " or ".join(str(np.datetime64(int(value // SECONDS_A_DAY), "D")) for value in values)
    if kind == "difference" and column.is_date:
        return f"{values[0] / SECONDS_A_DAY:.3g} days"
    return " or ".join(map(_number, values))


def _number(value: float) -> str:
    return f"{value:,.10g}"
