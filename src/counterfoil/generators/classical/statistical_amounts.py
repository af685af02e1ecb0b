"""Amounts as the statistical method draws them: a Box-Cox transform, then the distribution that fits best."""

from typing import Literal, get_args

import numpy as np
from scipy import special, stats

from counterfoil.arrays import Array
from counterfoil.generators.columns.marginal import folded
from counterfoil.generators.ledger.catalog import codes_of
from counterfoil.prepare.rarity import FEWEST, public_bounds, reach, round_significant
from counterfoil.store.record import Record, Stored

Family = Literal["norm", "logistic", "laplace", "hypsecant", "uniform", "semicircular", "gumbel_r", "gumbel_l", "expon"]
QUANTILES = np.linspace(0.02, 0.98, 49)
POWERS = np.arange(-10, 11) / 10
STUDIED_SIZES = 2_000
MOST_PRICES, LEAST_PRICE_SHARE = 8, 0.03
FEWEST_FOR_A_SPREAD = 5  # different sizes of one client
MOST_UNEVEN = 1.0


class Distribution(Record):
    family: Family = "norm"
    centre: float = 0.0
    scale: float = 0.0

    @classmethod
    def best_for(cls, values: Array) -> "Distribution":
        """The family whose quantiles lie closest to those of `values`.

        Maximum likelihood would put the ends of some families at the most extreme client's own value.
        """
        if not len(values):
            return cls()
        seen, fits = np.quantile(values, QUANTILES), []
        for family in get_args(Family):
            standard = getattr(stats, family).ppf(QUANTILES)
            line = np.polyfit(standard, seen, 1)
            fits.append((np.square(np.polyval(line, standard) - seen).sum(), family, *round_significant(line, 3)))
        _, family, scale, centre = min(fits)
        return cls(family=family, centre=centre, scale=scale)

    def draw(self, count: int, rng: np.random.Generator) -> Array:
        return self.centre + self.scale * getattr(stats, self.family).rvs(size=count, random_state=rng)


class Amounts(Record):
    """One category's sizes, in ticks. After the transform, a client has a level and a spread of their own."""

    prices: Stored  # exact sizes that many clients pay
    price_shares: Stored
    low: float = 1.0
    high: float = 1.0
    unit: float = 1.0  # sizes are divided by it before the transform
    power: float = 0.0
    slope: float = 0.0  # of a client's level on their wealth
    level: Distribution = Distribution()
    scatter: Distribution = Distribution()  # of sizes around the level
    uneven: float = 0.0  # the deviation of the logarithm of clients' spreads

    @classmethod
    def fit(cls, size: Array, stream: Array, account: Array, wealth: Array) -> "Amounts":
        """All are by row. A stream is one client's rows; `wealth` says how large that client's payments are."""
        distinct, code, counts = np.unique(size, return_inverse=True, return_counts=True)
        shares = counts / len(size) * (reach(code, account, len(distinct)) >= FEWEST)
        common = np.argsort(-shares, kind="stable")[: min(MOST_PRICES, (shares >= LEAST_PRICE_SHARE).sum())]
        self = cls(prices=distinct[common], price_shares=shares[common])
        other = ~np.isin(code, common)
        if len(np.unique(account[other])) < FEWEST and len(common):
            self.price_shares /= self.price_shares.sum()
        elif len(size):
            self._fit_curve(size[other], stream[other], account[other], wealth[other])
        return self

    def draw(self, stream: Array, wealth: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        """A size for each row, and whether it is one of the exact prices."""
        clients, client = np.unique(stream, return_inverse=True)
        low, high = self._forward(np.array([self.low, self.high]))
        level = folded(self.level.draw(len(clients), rng)[client] + self.slope * wealth, low, high)
        spread = rng.lognormal(-(self.uneven**2), self.uneven, len(clients))[client]
        drawn = folded(level + spread * self.scatter.draw(len(stream), rng), low, high)
        price = np.cumsum(self.price_shares).searchsorted(rng.random(len(stream)), "right")
        exact = price < len(self.prices)
        size = special.inv_boxcox(drawn, self.power) * self.unit
        size[exact] = self.prices[price[exact]]
        return size, exact

    def _forward(self, size: Array) -> Array:
        return special.boxcox(size / self.unit, self.power)

    def _fit_curve(self, size: Array, stream: Array, account: Array, wealth: Array) -> None:
        low, high = public_bounds(size, account)
        self.low, self.high = max(low, 1), max(high, 1)
        size = size.clip(self.low, self.high)
        self.unit = float(round_significant(np.median(size), 1))
        if np.ptp(studied := size[:: len(size) // STUDIED_SIZES + 1] / self.unit):
            self.power = _likeliest_power(studied)
        # An exact repeat is a habit, which is learned apart, so a client's scatter is that of their different sizes.
        stream, first = np.unique(stream, return_inverse=True)[1], codes_of([stream, size.astype(np.int64)])[1]
        own, values = stream[first], self._forward(size[first])
        count = np.bincount(own)
        mean = np.bincount(own, values) / count
        deviation = (values - mean[own]) * np.sqrt(count / (count - 1).clip(1))[own]
        variance = np.bincount(own, deviation**2) / count
        if (known := count >= FEWEST_FOR_A_SPREAD).sum() >= FEWEST:
            excess = np.log(variance[known]).var() / 4 - np.mean(0.5 / (count[known] - 1))
            self.uneven = round(float(np.sqrt(np.clip(excess, 0, MOST_UNEVEN))), 2)
        several = count[own] > 1
        if len(np.unique(account[first][several])) >= FEWEST:
            self.scatter = Distribution.best_for(deviation[several])
        self._fit_level(mean[stream], np.square(deviation).sum() / max(several.sum(), 1) / count[stream], wealth)

    def _fit_level(self, mean: Array, noise: Array, wealth: Array) -> None:
        """Clients' means differ by their levels, and by the `noise` of having only so many rows."""
        if wealth.var() > 1e-6:
            self.slope = float(round_significant(np.polyfit(wealth, mean, 1)[0], 2))
        rest = mean - self.slope * wealth
        real = np.sqrt(max(1 - noise.mean() / max(rest.var(), 1e-12), 0)) if self.scatter.scale else 1.0
        self.level = Distribution.best_for(rest.mean() + real * (rest - rest.mean()))


def _likeliest_power(sizes: Array) -> float:
    """By the Box-Cox likelihood, for all powers at once: SciPy's takes them one by one, and slowly."""
    variances = special.boxcox(sizes, POWERS[:, None]).var(axis=1)
    return float(POWERS[np.argmax((POWERS - 1) * np.log(sizes).mean() - np.log(variances) / 2)])
