"""A bank's own thresholds."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from counterfoil.errors import CounterfoilError
from counterfoil.evaluation.metrics import METRICS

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
    name = policy if isinstance(policy, str | Path) else "The policy"
    try:
        settings = tomllib.loads(Path(policy).read_text("utf-8-sig")) if isinstance(policy, str | Path) else policy
        return Policy.model_validate(settings or {})
    except OSError as error:
        raise CounterfoilError(f"Could not read {name}: {error.strerror}.") from error
    except ValidationError as error:
        problems = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
        raise CounterfoilError(
            f"{name} has a wrong setting. {'; '.join(problems).replace('Value error, ', '')}."
        ) from error
    except ValueError as error:
        raise CounterfoilError(f"{name} is not a TOML file: {error}.") from error
