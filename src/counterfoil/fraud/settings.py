"""What a user can choose about a detector, checked once. The defaults live here."""

import re
from collections.abc import Collection, Mapping
from datetime import timedelta
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import BeforeValidator, Field, ValidationError

from counterfoil.errors import CounterfoilError
from counterfoil.store.record import Record

SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}
LEDGER_DELAY = 7 * SECONDS["d"]
LONGEST = 3650 * SECONDS["d"]

Checked = TypeVar("Checked", bound=Record)


def _seconds(value: Any) -> Any:
    if isinstance(value, timedelta):
        return round(value.total_seconds())
    if value is None or value in (0, "0"):
        return value and 0
    parts = re.fullmatch(
        r"(\d+(?:\.\d+)?) ?(w|d|h|m|s|(?:week|day|hour|min|minute|second)s?)", str(value).strip().lower()
    )
    if parts is None:
        raise ValueError("write it with a unit, such as 7d, 12h or 30m")
    return round(float(parts[1]) * SECONDS[parts[2][0]])


def _share(value: Any) -> Any:
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _device(value: Any) -> str:
    if not re.fullmatch(r"cpu|cuda(:\d{1,3})?", name := str(value).strip().lower()):
        raise ValueError("it is cpu, cuda, or cuda with a number, such as cuda:1")
    return name


def duration_text(seconds: int) -> str:
    return next(f"{seconds // size}{unit}" for unit, size in SECONDS.items() if unit != "w" and seconds % size == 0)


def check_name(what: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        raise CounterfoilError(f"There is no {what} named {name!r}. Choose from: {', '.join(known)}.")


def checked(kind: type[Checked], given: Mapping[str, Any]) -> Checked:
    """A record from keywords, where None means the default, with one message for all that are wrong."""
    try:
        return kind(**{name: value for name, value in given.items() if value is not None})
    except ValidationError as error:
        faults = (f"{fault['loc'][0]}: {fault['msg'].removeprefix('Value error, ')}" for fault in error.errors())
        raise CounterfoilError(f"Bad value for {'; '.join(faults)}.") from None


Duration = Annotated[int, Field(ge=0, le=LONGEST), BeforeValidator(_seconds)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(Record):
    """Durations are given as text such as "7d" and held in seconds."""

    detector: str = "xgboost"
    rebalance: str = "none"
    ratio: Annotated[float, Field(gt=0, le=1)] = 1.0
    label_delay: Duration | None = None  # LEDGER_DELAY for a ledger, and nothing for a table
    time_unit: Annotated[Duration, Field(gt=0)] | None = None  # one step of a time that is a plain number
    alert_budget: Annotated[float, Field(gt=0, lt=1), BeforeValidator(_share)] | None = None
    review_cost: Positive | None = None
    miss_cost: Positive | None = None
    encoder: Literal["hybrid", "one-hot", "integer"] | None = None
    impute: Literal["median", "mean", "drop"] | None = None
    flag_outliers: bool = False
    drop_uninformative: bool = False
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0
    epochs: Annotated[int, Field(ge=1)] | None = None  # of a neural rebalancer
    # Where XGBoost and a neural rebalancer train. Left out, it is the CPU for the first and any GPU for the second.
    device: Annotated[str, BeforeValidator(_device)] | None = None

    @classmethod
    def of(cls, **given: Any) -> Self:
        """Settings from keywords, where None means the default."""
        settings = checked(cls, given)
        if settings.alert_budget and (settings.review_cost or settings.miss_cost):
            raise CounterfoilError("The threshold comes from an alert budget or from costs. Give only one of them.")
        if settings.miss_cost and not settings.review_cost:
            raise CounterfoilError("A miss cost needs a review cost to be weighed against.")
        return settings

    @property
    def gpu(self) -> str | None:
        return None if self.device == "cpu" else self.device

    def as_keywords(self) -> dict[str, Any]:
        """What `of` would make these settings from."""
        durations = {"label_delay": self.label_delay, "time_unit": self.time_unit}
        return self.model_dump() | {name: duration_text(size) for name, size in durations.items() if size is not None}
