"""The table of methods."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from pydantic import ValidationInfo

from counterfoil.errors import CounterfoilError
from counterfoil.extras import needs
from counterfoil.generators.settings import FitSettings
from counterfoil.schema.model import Shape


@dataclass(frozen=True)
class Method:
    shape: Shape  # what it learns; a method for tables can also draw a ledger's rows
    location: str  # imported on first use, since some methods need heavy libraries
    extra: str | None = None
    minority: bool = False  # in rebalancing it learns the rare class alone, as in its paper
    in_time_order: bool = False  # it learns from runs of a table's rows

    @property
    def is_neural(self) -> bool:
        return self.extra in ("neural", "llm")

    def load(self) -> Any:
        module, name = self.location.split(":")
        return getattr(import_module(f"counterfoil.generators.{module}"), name)

    def load_for(self, shape: Shape) -> Any:
        """The class that learns data of this shape."""
        if shape == self.shape:
            return self.load()
        return import_module("counterfoil.generators.rows").on_ledger(self.load())


METHODS = {
    "chain": Method("table", "chain.model:Chain"),
    "ledger": Method("ledger", "ledger.model:LedgerModel"),
    "copula": Method("table", "classical.copula:Copula"),
    "gan": Method("table", "neural.recipes:GAN", "neural", minority=True),
    "vae": Method("table", "neural.recipes:VAE", "neural", minority=True),
    "lstm-gan": Method("table", "neural.recipes:LSTMGAN", "neural", minority=True, in_time_order=True),
    "lstm-wgan": Method("table", "neural.recipes:LSTMWGAN", "neural", minority=True, in_time_order=True),
    "constrained-gan": Method("table", "neural.recipes:ConstrainedGAN", "neural", minority=True),
    "wgan": Method("table", "neural.recipes:WGAN", "neural", minority=True),
    "vae-wgan": Method("table", "neural.recipes:VAEWGAN", "neural", minority=True),
    "ctgan": Method("table", "neural.recipes:CTGAN", "neural"),
    "tvae": Method("table", "neural.recipes:TVAE", "neural"),
    "copula-gan": Method("table", "neural.recipes:CopulaGAN", "neural"),
    "statistical": Method("ledger", "classical.statistical:Statistical"),
    "tabgpt": Method("ledger", "sequence.tabgpt:TabGPT", "neural"),
    "gpt2": Method("ledger", "sequence.gpt2:GPT2", "llm"),
}
DEFAULTS = {"table": "chain", "ledger": "ledger"}


def choose(name: str | None, shape: Shape, settings: FitSettings) -> str:
    name = (name or DEFAULTS[shape]).lower()
    if name not in METHODS:
        raise CounterfoilError(f"There is no method {name!r}. The methods are {', '.join(METHODS)}.")
    method = METHODS[name]
    if method.shape == "ledger" and shape == "table":
        raise CounterfoilError(f"The method {name!r} is for a ledger, but the data is a table. See --as ledger.")
    if (given := settings.training_options) and not method.is_neural:
        raise CounterfoilError(f"{given[0]} is for the neural methods, and {name!r} is not one.")
    if settings.pretrained is not None and method.extra != "llm":
        raise CounterfoilError("--pretrained goes with --method gpt2.")
    model_class(name, shape)
    if settings.device:
        from counterfoil.generators.neural.devices import device_named

        device_named(settings.device)
    return name


def model_class(name: str, shape: Shape) -> Any:
    if (extra := METHODS[name].extra) is None:
        return METHODS[name].load_for(shape)
    with needs(extra, f"The {name} method"):
        return METHODS[name].load_for(shape)


def check_continues(name: str) -> None:
    if not getattr(model_class(name, "ledger"), "continues", False):
        raise CounterfoilError(f"--first needs a model of the tabgpt or gpt2 method, and this is {name}.")


def stored_model(value: Any, info: ValidationInfo) -> Any:
    """Validate a twin's `model` field as the class that its `method` field names."""
    return model_class(info.data["method"], info.data["source"].shape).model_validate(value, context=info.context)
