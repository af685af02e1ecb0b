"""What a data set's columns are, and what each is for."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

ColumnType = Literal["category", "integer", "money", "float", "date", "timestamp", "boolean", "identifier", "text"]
Shape = Literal["table", "ledger"]
Sign = Literal["money-in", "money-out"]


class Column(BaseModel):
    """One column. `decimals` is set for money, and for floats that are written to a fixed precision.

    `held_as` says whether a category or identifier is a whole number or text, so that a second file is read alike.
    """

    model_config = ConfigDict(extra="forbid")

    name: str
    type: ColumnType
    decimals: int | None = Field(default=None, ge=0, le=15)
    held_as: Literal["number", "text"] | None = None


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
