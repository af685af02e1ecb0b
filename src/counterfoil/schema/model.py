"""What a data set's columns are, and what each is for."""

from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, FiniteFloat, model_validator

ColumnType = Literal["category", "integer", "money", "float", "date", "timestamp", "boolean", "identifier", "text"]
Shape = Literal["table", "ledger"]
Sign = Literal["money-in", "money-out"]
NUMERIC, TEMPORAL = ("integer", "money", "float"), ("date", "timestamp")
MONEY_ROLES = ("amount", "debit", "credit", "balance")
COLUMN_ROLES = ("account", "time", *MONEY_ROLES, "party", "label")  # those that one column has


def as_text(value: object) -> str:
    """A value as Polars spells it, so that one typed in an option or a schema file finds its rows."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value).lower() if isinstance(value, bool) else str(value)


class Column(BaseModel):
    """One column. `decimals` is set for money, and for floats that are written to a fixed precision.

    `held_as` says whether a category or identifier is a whole number or text, so that a second file is read alike.
    `bounds` (of a number) and `categories` are public knowledge, typed in by hand and never inferred. They spare the
    privacy budget that finding them would take.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    type: ColumnType
    decimals: int | None = Field(default=None, ge=0, le=15)
    held_as: Literal["number", "text"] | None = None
    bounds: tuple[FiniteFloat, FiniteFloat] | None = Field(default=None, exclude_if=lambda given: given is None)
    categories: list[Annotated[str, BeforeValidator(as_text)]] | None = Field(
        default=None, min_length=1, exclude_if=lambda given: given is None
    )

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.bounds and (self.type not in NUMERIC or self.bounds[0] >= self.bounds[1]):
            raise ValueError(f"the bounds of '{self.name}' are for a column of numbers, as [low, high]")
        if self.categories and (self.type in (*NUMERIC, *TEMPORAL) or len(set(self.categories)) < len(self.categories)):
            raise ValueError(f"the categories of '{self.name}' are for a column of that type, and each comes once")
        return self


class Roles(BaseModel):
    """The columns with a meaning of their own. Values (`money_in`, `positive`) are given as text.

    `money_in` may list several values, as `DEPOSIT|INTEREST`. Without it, `sign` says what a positive amount is.
    """

    model_config = ConfigDict(extra="forbid")

    account: str | None = None
    time: str | None = None
    amount: str | None = None
    debit: str | None = None
    credit: str | None = None
    balance: str | None = None
    party: str | None = None
    label: str | None = None
    kind: list[str] = []
    money_in: tuple[str, str] | None = None
    sign: Sign | None = None
    positive: str | None = None
    ignore: list[str] = []
    keep: list[str] = []

    @property
    def money(self) -> list[str]:
        """The columns that hold a ledger's amounts and its balance."""
        return [name for name in (self.amount, self.debit, self.credit, self.balance) if name]


class Schema(BaseModel):
    """Types and roles of a data set. `columns` is in file order and leaves out ignored columns."""

    model_config = ConfigDict(extra="forbid")

    version: Literal[1] = 1
    shape: Shape
    columns: list[Column]
    roles: Roles = Roles()

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def __getitem__(self, name: str) -> Column:
        return self.columns[self.names.index(name)]
