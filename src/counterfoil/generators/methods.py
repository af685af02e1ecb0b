"""The table of methods."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import ValidationInfo

from counterfoil.errors import CounterfoilError
from counterfoil.schema.model import Shape


@dataclass(frozen=True)
class Method:
    shape: Shape
    location: str  # imported on first use, since some methods need heavy libraries

    def load(self) -> Any:
        module, name = self.location.split(":")
        return getattr(import_module(f"counterfoil.generators.{module}"), name)


METHODS = {
    "chain": Method("table", "chain.model:Chain"),
    "ledger": Method("ledger", "ledger.model:LedgerModel"),
}
DEFAULTS = {"table": "chain", "ledger": "ledger"}


def choose(name: str | None, shape: Shape) -> str:
    name = (name or DEFAULTS[shape]).lower()
    if name not in METHODS:
        raise CounterfoilError(f"There is no method {name!r}. The methods are {', '.join(METHODS)}.")
    if (needed := METHODS[name].shape) != shape:
        raise CounterfoilError(f"The method {name!r} is for a {needed}, but the data is a {shape}. See --as {needed}.")
    return name


def stored_model(value: Any, info: ValidationInfo) -> Any:
    """Validate a twin's `model` field as the class that its `method` field names."""
    return METHODS[info.data["method"]].load().model_validate(value, context=info.context)
