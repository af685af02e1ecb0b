"""How data was held and spelled, so that a twin can be held and spelled alike. It has no customer's values."""

from typing import Literal

import polars as pl
from pydantic import BaseModel, ConfigDict, Field

DateOrder = Literal["dmy", "mdy", "ymd"]
Label = str | int | float | None


class _Part(BaseModel):
    model_config = ConfigDict(extra="forbid", defer_build=True)


class NumberStyle(_Part):
    """In the two patterns, `#` stands for the digits: `$#` and `($#)`."""

    positive: str = "#"
    negative: str = "-#"
    point: str = Field(default=".", max_length=1)
    thousands: str = Field(default="", max_length=1)
    in_lakhs: bool = False  # grouped as in 12,34,567
    min_decimals: int = 0
    currencies: list[str] = []


class DateStyle(_Part):
    pattern: str  # as for strftime, or "s" or "ms" since 1970, or a spreadsheet's "serial"
    months: list[str] = []  # their names, where they are not strftime's


class Dtype(_Part):
    """A Polars dtype, without the values of a categorical."""

    name: str
    unit: Literal["ms", "us", "ns"] | None = None
    zone: str | None = None
    precision: int | None = None
    scale: int = 0

    @classmethod
    def of(cls, dtype: pl.DataType) -> "Dtype":
        return cls(
            name="Categorical" if dtype == pl.Enum else dtype.base_type().__name__,
            unit=getattr(dtype, "time_unit", None),
            zone=getattr(dtype, "time_zone", None),
            precision=getattr(dtype, "precision", None),
            scale=getattr(dtype, "scale", 0),
        )

    def build(self) -> pl.DataType:
        if self.name == "Datetime":
            return pl.Datetime(self.unit or "us", self.zone)
        if self.name == "Duration":
            return pl.Duration(self.unit or "us")
        if self.name == "Decimal":
            return pl.Decimal(self.precision, self.scale)
        kind = getattr(pl, self.name, None)
        return kind() if isinstance(kind, type) and issubclass(kind, pl.DataType) else pl.String()


class ColumnLayout(_Part):
    label: Label  # the name as it came, which may be a number, blank or a duplicate
    dtype: Dtype | None = None  # None in delimited text
    pandas_dtype: str | None = None
    number: NumberStyle | None = None
    date: DateStyle | None = None
    booleans: tuple[str, str] | None = None  # false, true
    blank: str | None = None
    quoted: bool = False
    quoted_blanks: bool = False
    clock_of: str | None = None  # the column of dates that this column's times of day were joined to
    nesting: list[str] = []  # the keys that lead to it in a JSON record


class Dialect(_Part):
    separator: str = ","
    line_end: str = "\n"
    header: bool = True
    quoted_header: bool = False
    encoding: str = "utf-8"
    byte_order_mark: bool = False
    no_break_spaces: bool = False  # inside numbers
    separator_ends_header: bool = False
    separator_ends_rows: bool = False


class Layout(_Part):
    container: Literal["polars", "pandas"] = "polars"
    columns: dict[str, ColumnLayout] = {}
    dialect: Dialect | None = None
    decimal: str | None = None  # as settled for this file, and so for files like it
    date_order: str | None = None
    statement: str | None = None  # the version or dialect of a statement format


def unique_names(labels: list[Label]) -> list[str]:
    """A distinct, non-empty name for each label: `a, a, ""` become `a, a_2, column_3`."""
    wanted = [f"column_{place}" if label in (None, "") else str(label) for place, label in enumerate(labels, 1)]
    names: dict[str, None] = {}
    for name in wanted:
        free, count = name, 1
        while free in names or (count > 1 and free in wanted):
            count += 1
            free = f"{name}_{count}"
        names[free] = None
    return list(names)
