"""The settings of a simulated bank, and the TOML file that holds them."""

from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

from faker.config import AVAILABLE_LOCALES
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    StringConstraints,
    ValidationError,
    field_validator,
    model_validator,
)

from counterfoil.errors import CounterfoilError
from counterfoil.files.toml import explain, read_toml

DAYS_PER_MONTH = 365.25 / 12
MAX_YEARS = 100
MAX_ROWS = 200_000_000
# Pay, bills, cash and transfers, whatever the shopping categories are.
OTHER_ROWS_PER_MONTH = 14

Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
Share = Annotated[float, Field(ge=0, le=1)]


class Category(BaseModel):
    """One sort of shopping. `per_month` and `amount` describe a typical client."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    per_month: float = Field(gt=0, le=300)
    amount: float = Field(ge=0.01, le=1e8)
    spread: float = Field(default=0.6, ge=0, le=2)
    online: Share = 0.1
    ends_in_99: Share = 0.1
    merchants: list[Name] = []


CATEGORIES = {
    "groceries": Category(per_month=8, amount=28, spread=0.7, online=0.05, ends_in_99=0),
    "dining": Category(per_month=4, amount=21, online=0.2, ends_in_99=0.05),
    "cafe": Category(per_month=4, amount=4.5, spread=0.4, online=0, ends_in_99=0),
    "transport": Category(per_month=3, amount=17, spread=0.9, online=0.2, ends_in_99=0),
    "clothing": Category(per_month=1.2, amount=42, online=0.4, ends_in_99=0.7),
    "home": Category(per_month=1.2, amount=33, spread=0.9, online=0.35, ends_in_99=0.5),
    "health": Category(per_month=0.8, amount=16, spread=0.7, ends_in_99=0.3),
    "entertainment": Category(per_month=2, amount=6, spread=1, online=0.75, ends_in_99=0.6),
    "electronics": Category(per_month=0.4, amount=90, spread=1, online=0.6, ends_in_99=0.8),
    "travel": Category(per_month=0.3, amount=190, spread=0.8, online=0.8),
}


class BankConfig(BaseModel):
    """Size, dates (both included), locale, share of rows that are fraud, and shopping categories."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    accounts: int = Field(default=500, ge=1, le=10_000_000, strict=True)
    start: date = date(2024, 1, 1)
    end: date = date(2024, 12, 31)
    locale: str = "en_GB"
    fraud_rate: float = Field(default=0.008, ge=0, le=0.5)
    categories: dict[Name, Category] = Field(default=CATEGORIES, min_length=1, max_length=200)

    @property
    def days(self) -> int:
        return (self.end - self.start).days + 1

    @property
    def rows_per_account(self) -> float:
        """A rough expectation, for sizing the work."""
        monthly = OTHER_ROWS_PER_MONTH + sum(category.per_month for category in self.categories.values())
        return 1 + monthly * self.days / DAYS_PER_MONTH / (1 - self.fraud_rate)

    @field_validator("start", "end", mode="before")
    @classmethod
    def _not_a_number(cls, value: object) -> object:
        if not isinstance(value, date | str):
            raise ValueError("write a date such as 2024-01-31")
        return value

    @field_validator("locale")
    @classmethod
    def _known_locale(cls, locale: str) -> str:
        known = {name.lower(): name for name in AVAILABLE_LOCALES}
        if (found := known.get(locale.replace("-", "_").lower())) is None:
            raise ValueError(f"Faker has no locale {locale!r}; it has {', '.join(AVAILABLE_LOCALES)}")
        return found

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        if self.end < self.start:
            raise ValueError(f"end ({self.end}) is before start ({self.start})")
        if self.days > MAX_YEARS * 366:
            raise ValueError(f"start and end are more than {MAX_YEARS} years apart")
        if (rows := self.accounts * self.rows_per_account) > MAX_ROWS:
            raise ValueError(
                f"that is about {rows:,.0f} rows, and the limit is {MAX_ROWS:,}; use fewer accounts or days"
            )
        return self


def configure(base: BankConfig | str | Path | None = None, **changes: Any) -> BankConfig:
    """The settings of `base` (an object, a TOML file or the defaults) with those `changes` that are not None."""
    if isinstance(base, str | Path):
        settings, where = read_toml(base), f" in {base}"
    else:
        settings, where = dict(base or {}), ""
    try:
        return BankConfig.model_validate(settings | {key: value for key, value in changes.items() if value is not None})
    except ValidationError as error:
        problems = "; ".join(_explain(problem) for problem in error.errors())
        raise CounterfoilError(f"Bad settings{where}: {problems}.") from None


def _explain(problem: Any) -> str:
    if problem["type"] != "extra_forbidden":
        return explain(problem)
    known = (Category if len(problem["loc"]) > 1 else BankConfig).model_fields
    return f"{'.'.join(problem['loc'])} is not a setting (use {', '.join(known)})"
