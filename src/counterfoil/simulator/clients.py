"""How clients differ."""

import numpy as np

from counterfoil.arrays import Array
from counterfoil.simulator.world import World, by_popularity


def around_one(rng: np.random.Generator, spread: float, size: int | tuple[int, ...]) -> Array:
    """Positive factors whose mean is 1."""
    return rng.lognormal(-(spread**2) / 2, spread, size)


class Clients:
    """One block of clients. Each attribute has an entry for each of them."""

    def __init__(self, world: World, rng: np.random.Generator, count: int) -> None:
        self.count = count
        self.town = by_popularity(rng, len(world.towns), count)
        self.wealth = rng.lognormal(0, 0.3, count)  # scales what they pay
        self.activity = around_one(rng, 0.4, count)  # scales how often they pay
        self.taste = around_one(rng, 0.6, (count, len(world.categories)))
        self.loyalty = rng.beta(7, 3, count)
        self.late_hours = rng.normal(0, 1.5, count)
        self.cushion = rng.lognormal(-0.4, 0.9, count)  # months of spending that they try to keep in the account
