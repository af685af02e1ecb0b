"""A bank's own thresholds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from counterfoil.errors import CounterfoilError
from counterfoil.evaluation.metrics import METRICS
from counterfoil.files.toml import explain, read_toml

DEFAULT_LIMITS = {key: metric.limit for key, metric in METRICS.items() if metric.limit is not None}
WITHOUT_A_GAP = ("chi_square", "pair_trends", "model_ranking")


class Policy(BaseModel):
    """`limits` holds the largest gap to real data for each score that decides a verdict."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    false_alarm_rate: float = Field(0.01, gt=0, le=1)
    min_holdout: int = Field(20, ge=1)
    mmd_weight: float = Field(0.5, ge=0, le=1)
    limits: dict[str, Annotated[float, Field(ge=0, strict=True)]] = DEFAULT_LIMITS

    @field_validator("limits")
    @classmethod
    def _over_the_defaults(cls, limits: dict[str, float]) -> dict[str, float]:
        known = [key for key in METRICS if key not in WITHOUT_A_GAP]
        if unknown := [key for key in limits if key not in known]:
            raise ValueError(f"no limit can be set for {', '.join(unknown)}; choose from {', '.join(known)}")
        return DEFAULT_LIMITS | limits


def read_policy(policy: str | Path | Mapping[str, Any] | None) -> Policy:
    """From a TOML file, or a mapping of the same form. What it leaves out keeps its default."""
    name, settings = (policy, read_toml(policy)) if isinstance(policy, str | Path) else ("The policy", policy or {})
    try:
        return Policy.model_validate(settings)
    except ValidationError as error:
        raise CounterfoilError(f"{name} has a wrong setting. {'; '.join(map(explain, error.errors()))}.") from error
