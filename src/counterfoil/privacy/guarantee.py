"""What a model promises, as its file and its reports state it."""

from typing import Literal

from counterfoil.store.record import Record

Unit = Literal["account", "row"]


class Guarantee(Record):
    """(epsilon, delta)-differential privacy for adding or removing one unit."""

    epsilon: float
    delta: float
    unit: Unit
    account: str | None = None  # the column that tells units apart

    def __str__(self) -> str:
        unit = f"account in '{self.account}', with all its rows" if self.account else self.unit
        return f"epsilon {self.epsilon:g}, delta {self.delta:g}, for each {unit}"
