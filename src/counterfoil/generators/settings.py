"""What a user asks of a fit, beyond the data and the method."""

from collections.abc import Callable
from dataclasses import dataclass, field
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.prepare.table import Field

MOST_EPOCHS = 1_000_000

Columns = dict[str, Array]


@dataclass
class Diary:
    """What a training run leaves for its report. It holds real rows, so it is never part of a model."""

    plot_epochs: tuple[int, ...] = ()
    measure: str = ""
    scores: list[float] = field(default_factory=list)
    real: Columns = field(default_factory=dict)
    fields: dict[str, Field] = field(default_factory=dict)
    drawn: dict[int, Columns] = field(default_factory=dict)  # by epoch, from 1


@dataclass(frozen=True, kw_only=True)
class FitSettings:
    """All but the deadline are for the neural methods. None leaves the choice to the method."""

    deadline: float = np.inf  # on the monotonic clock
    epochs: int | None = None
    device: str | None = None
    checkpoint: Path | None = None  # a folder
    pretrained: str | Path | None = None
    diary: Diary | None = None
    may_copy: bool = False  # in rebalancing, where the output holds the real rows anyway
    start: Any = None  # a model of the same method and columns, to train further
    # Adds a review's samples to the prepared Table or Book, so that the preparation sees real rows alone.
    extend: Callable[..., Any] | None = None

    def __post_init__(self) -> None:
        if self.epochs is not None and not (isinstance(self.epochs, Integral) and 1 <= self.epochs <= MOST_EPOCHS):
            raise CounterfoilError(f"--epochs must be a whole number from 1 to {MOST_EPOCHS:,}.")

    @property
    def work_deadline(self) -> float:
        """The deadline that decides how many rows are learned. A run that can be resumed must see the same ones."""
        return np.inf if self.checkpoint else self.deadline

    @property
    def training_options(self) -> list[str]:
        """The options that were given and that only a neural method can follow."""
        given = {
            "--epochs": self.epochs,
            "--device": self.device,
            "--checkpoint": self.checkpoint,
            "--training-report": self.diary,
        }
        return [option for option, value in given.items() if value is not None]
