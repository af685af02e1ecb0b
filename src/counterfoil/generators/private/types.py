"""Each column's type and spelling: from the schema or a declared dtype where there is one, and otherwise paid for."""

from dataclasses import dataclass

import polars as pl

from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import NumberStyle
from counterfoil.generators.private import spelling
from counterfoil.generators.private.budget import Budget, Units
from counterfoil.generators.private.opening import Opened
from counterfoil.generators.private.roles import names_a_row
from counterfoil.generators.private.spelling import Ballot, as_codes
from counterfoil.schema import words
from counterfoil.schema.model import MONEY_ROLES, NUMERIC, TEMPORAL, Column, ColumnType
from counterfoil.schema.types import MAX_MONEY_DECIMALS

_TRUTHS = dict.fromkeys(("1", "yes", "y", "t"), "true") | dict.fromkeys(("0", "no", "n", "f"), "false")


@dataclass(frozen=True)
class Typist:
    """`share` is the cost of each vote. A column takes at most three."""

    data: Opened
    units: Units
    budget: Budget
    share: float

    def typed(self, name: str) -> tuple[pl.Series, Column]:
        """The column as text, floats or naive datetimes. Its spelling is noted in the layout."""
        values, given = self.data.frame[name], self.data.given
        declared = given.columns.get(name)
        if name == given.roles.account or (not declared and name != given.roles.party and names_a_row(name)):
            return values, Column(name=name, type="identifier")
        if values.dtype == pl.Boolean or (declared and declared.type == "boolean"):
            text = as_codes(values).str.to_lowercase().replace(_TRUTHS)
            return text, Column(name=name, type="boolean")
        expected = self._expected(name)
        if expected == "text":
            return as_codes(values), declared or Column(name=name, type="category")
        if values.dtype.is_temporal():
            return values.cast(pl.Datetime("us")), declared or self._dated(name, values.dtype != pl.Date)
        if values.dtype == pl.String or (values.dtype == pl.Int64 and expected == "date"):
            return self._voted(values, expected, declared)
        return values.cast(pl.Float64), self._numeric(values, ".", declared)

    def _expected(self, name: str) -> str | None:
        given, held = self.data.given, self.data.layout.columns[name]
        if declared := given.columns.get(name):
            return "number" if declared.type in NUMERIC else "date" if declared.type in TEMPORAL else "text"
        if name in (getattr(given.roles, role) for role in MONEY_ROLES):
            return "number"
        if name in (*given.text, *given.roles.kind, given.roles.party) or words.names_code(name):
            return "text"
        if name == given.roles.time or words.says(name, words.DATE, words.PERSONAL_DATE):
            return "date"
        is_text = held.dtype and held.dtype.name in ("String", "Categorical") and held.pandas_dtype != "object"
        return "text" if is_text and not words.names_money(name) else None

    def _voted(self, values: pl.Series, expected: str | None, declared: Column | None) -> tuple[pl.Series, Column]:
        name, layout, asked, in_digits = values.name, self.data.layout, self.data.asked, values.dtype == pl.Int64
        points = [",", "."] if layout.dialect and layout.dialect.separator == ";" else [".", ","]
        points = ["."] if in_digits else [asked["decimal"]] if asked["decimal"] else points
        patterns = spelling.date_patterns(asked["date_order"], in_digits=expected == "date")
        ballot = self._ballot(values)
        way = spelling.vote_on_reading(
            ballot,
            points * (declared is None or expected == "number"),
            patterns * (expected != "number"),
            may_be_text=not (declared or in_digits or expected == "number"),
        )
        if not way:
            return values, Column(name=name, type="category")
        if way in points:
            numbers = spelling.read_numbers(ballot.text, way).gather(ballot.places)
            return numbers, self._numeric(values, way, declared, ballot)
        layout.columns[name].date = style = spelling.vote_on_clock(ballot, way)
        has_clock = "%M" in style.pattern or "%" not in style.pattern
        return spelling.read_dates(ballot.text, way).gather(ballot.places), declared or self._dated(name, has_clock)

    def _ballot(self, values: pl.Series) -> Ballot:
        return Ballot.on(values, self.units, self.budget, self.share)

    @staticmethod
    def _dated(name: str, has_clock: bool) -> Column:
        return Column(name=name, type="timestamp" if has_clock else "date")

    def _numeric(self, values: pl.Series, point: str, declared: Column | None, ballot: Ballot | None = None) -> Column:
        name, held, roles = values.name, self.data.layout.columns[values.name], self.data.given.roles
        if declared and declared.type in TEMPORAL:
            raise CounterfoilError(f"Column '{name}' should be of type {declared.type}, but it holds fractions.")
        decimals = 0 if values.dtype == pl.Int64 or (declared and declared.type == "integer") else None
        decimals = declared.decimals if declared and decimals is None else decimals
        if decimals is None and held.dtype and held.dtype.name == "Decimal":
            decimals = min(held.dtype.scale, spelling.MOST_DECIMALS)
        style = NumberStyle(point=point, min_decimals=decimals or 0)
        if decimals is None or (values.dtype == pl.String and declared and declared.type == "money"):
            style, found = spelling.count_styles(ballot or self._ballot(values), point)
            decimals = found if decimals is None else decimals
        if values.dtype == pl.String:
            held.number = style
        is_money = style.currencies or words.names_money(name) or name in (getattr(roles, r) for r in MONEY_ROLES)
        kind: ColumnType = "money" if is_money and 0 < decimals <= MAX_MONEY_DECIMALS else "float"
        column = declared or Column(name=name, type=kind if decimals else "integer")
        return column.model_copy(update={"decimals": None if column.type == "integer" else decimals})
