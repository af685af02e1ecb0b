"""The terms of one training, and the rounds and noise that follow from them. The defaults live here."""

from datetime import timedelta
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field

from counterfoil.errors import CounterfoilError
from counterfoil.fraud.settings import Settings, checked
from counterfoil.privacy.accounting import (
    DEFAULT_DELTA,
    Gaussian,
    calibrate,
    check_budget,
    epsilon_of,
    gaussian_multiplier,
)
from counterfoil.store.record import Record

Stage = Literal["offer", "ranges", "shapes", "training", "calibration"]

BEFORE: tuple[Stage, ...] = ("offer", "ranges", "shapes")
# Of the budget, for the stages that are one release each. Training takes the rest.
SHARES: dict[Stage, float] = {"ranges": 0.04, "shapes": 0.05, "calibration": 0.04}
ROUNDS = {"network": 60, "trees": 20}
TREES_A_ROUND = 5


def _as_text(duration: object) -> str:
    return f"{duration.total_seconds():.0f}s" if isinstance(duration, timedelta) else str(duration)


class Job(Record):
    """What a coordinator proposes. Each bank works out its noise from this, and checks the cost against its ledger."""

    epsilon: float = 1.0
    delta: float = DEFAULT_DELTA
    model: Literal["network", "trees"] = "network"
    rounds: Annotated[int, Field(ge=1, le=1000)] = ROUNDS["network"]
    local_steps: Annotated[int, Field(ge=1, le=100)] = 1
    sampling_rate: Annotated[float, Field(ge=0.001, le=1)] = 0.2
    clipping: Literal["fixed", "adaptive"] = "fixed"
    importance: bool = False
    aggregation: Literal["mean", "robust"] = "mean"
    label_delay: Annotated[str, Field(max_length=30), BeforeValidator(_as_text)] | None = None
    seed: Annotated[int, Field(ge=0, lt=2**32)] = 0  # of first weights and random splits, never of noise or batches

    @classmethod
    def of(cls, **given: Any) -> Self:
        """A job from keywords, where None means the default."""
        job = checked(cls, given)
        check_budget(job.epsilon, job.delta)
        job.settings()
        if given.get("rounds") is None:
            job.rounds = ROUNDS[job.model]
        own = ("local_steps", "sampling_rate", "clipping", "importance")
        changed = [name for name in own if getattr(job, name) != cls.model_fields[name].default]
        if job.model == "trees" and changed:
            raise CounterfoilError(f"Only the network has {', '.join(changed).replace('_', ' ')}, and trees do not.")
        return job

    def settings(self) -> Settings:
        return Settings.of(label_delay=self.label_delay, seed=self.seed)

    @property
    def stages(self) -> list[Stage]:
        """What each round is for."""
        training: list[Stage] = ["training"]
        return [*BEFORE, *training * self.rounds, "calibration"]

    def release(self, stage: Stage) -> Gaussian:
        """All that one bank releases in a stage."""
        if stage != "training":
            return Gaussian(gaussian_multiplier(self.epsilon, self.delta) / SHARES[stage] ** 0.5)
        rate, steps = (self.sampling_rate, self.local_steps) if self.model == "network" else (1.0, TREES_A_ROUND)
        besides = tuple(self.release(other) for other in SHARES)
        multiplier = calibrate(self.epsilon, self.delta, rate, steps * self.rounds, besides)
        return Gaussian(multiplier, rate, steps * self.rounds)

    def accounted_epsilon(self) -> float:
        """What the accountant makes of the whole job, which is just under `epsilon`."""
        return epsilon_of([*map(self.release, SHARES), self.release("training")], self.delta, self.epsilon)
