"""What sets one neural method for tables apart from another."""

from dataclasses import dataclass
from typing import Literal

from counterfoil.generators.neural.encoders import Encoding


@dataclass(frozen=True, kw_only=True)
class Design:
    encoding: Encoding = "scores"
    loss: Literal["minimax", "wasserstein", "elbo"]
    body: Literal["dense", "residual", "lstm"] = "dense"
    together: int = 1  # rows that the critic judges as one: a pack, a window or a tile
    penalty: Literal["statistics", "mahalanobis"] | None = None  # on the generator
    cues: bool = False  # a conditional vector asks the generator for one category of one column
    encoder: bool = False  # the generator is also a variational autoencoder's decoder
    critic_steps: int = 1
    slope_weight: float = 10.0  # of the critic's gradient penalty
    rate: float = 1e-3

    @property
    def widest(self) -> int:
        """The most values in an encoded row. With cues, the generator grows with their square."""
        return 5_000 if self.cues else 20_000

    @property
    def run(self) -> int:
        """How many consecutive rows depend on each other."""
        return self.together if self.body == "lstm" else 1

    @property
    def scored_together(self) -> int:
        """A recurrent method's MMD is of pairs of consecutive rows, or its best epoch could know nothing of time."""
        return min(self.run, 2)
