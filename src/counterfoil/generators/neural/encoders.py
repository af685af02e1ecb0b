"""How a column is shown to a network: as one choice among several, as a number of about unit spread, or as both.

Encoders see quantiles drawn within bins, and so never an exact value.
"""

import warnings
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field
from scipy.special import ndtr, ndtri

from counterfoil.arrays import Array
from counterfoil.generators.columns.marginal import Marginal, folded
from counterfoil.prepare.bins import NumberBins
from counterfoil.store.record import Record, Stored

Encoding = Literal["scores", "pixels", "modes", "score modes"]

FEW_VALUES = 32  # a number with no more is a category
FARTHEST = 4.0  # in standard deviations
SHADES = 256
MOST_MODES, LEAST_MODE = 10, 0.005
MOST_SPIKES, LEAST_SPIKE = 8, 0.02
MODE_POINTS = 1_000


class OneHot(Record):
    kind: Literal["one-hot"] = "one-hot"
    choices: int
    has_number: ClassVar[bool] = False

    def encode(self, marginal: Marginal, quantiles: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return marginal.bin_at(quantiles), quantiles

    def decode(self, marginal: Marginal, choice: Array, number: Array, rng: np.random.Generator) -> Array:
        return marginal.quantiles(choice, rng)


class Score(Record):
    """The normal score of the value's quantile."""

    kind: Literal["score"] = "score"
    choices: ClassVar[int] = 0
    has_number: ClassVar[bool] = True

    def encode(self, marginal: Marginal, quantiles: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return quantiles, ndtri(quantiles).clip(-FARTHEST - 1, FARTHEST + 1)

    def decode(self, marginal: Marginal, choice: Array, number: Array, rng: np.random.Generator) -> Array:
        return ndtr(number)


class Pixel(Record):
    """A shade from 0 to 255, scaled to lie within ±`RANGE`. Shades go by rank, so no outlier uses up the range."""

    kind: Literal["pixel"] = "pixel"
    choices: ClassVar[int] = 0
    has_number: ClassVar[bool] = True
    RANGE: ClassVar[float] = 3**0.5

    def encode(self, marginal: Marginal, quantiles: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        return quantiles, ((np.floor(quantiles * SHADES) + 0.5) / SHADES * 2 - 1) * self.RANGE

    def decode(self, marginal: Marginal, choice: Array, number: Array, rng: np.random.Generator) -> Array:
        shade = np.floor(folded((number / self.RANGE + 1) / 2, 0, 1) * SHADES).clip(0, SHADES - 1)
        return (shade + rng.random(len(shade))) / SHADES


class Modes(Record):
    """Mode-specific normalisation (Xu and others, 2019): a component of a Gaussian mixture, and the place within it.

    A value that many rows share, such as 0, is a mode of its own. With `on_scores` the mixture is fitted to
    normal scores, which is the copula transform.
    """

    kind: Literal["modes"] = "modes"
    on_scores: bool
    spikes: Stored  # bins
    weights: Stored
    means: Stored
    spreads: Stored
    has_number: ClassVar[bool] = True

    @classmethod
    def fit(cls, marginal: Marginal, on_scores: bool) -> "Modes":
        from sklearn.exceptions import ConvergenceWarning  # slow to import, and not needed for drawing
        from sklearn.mixture import BayesianGaussianMixture

        assert isinstance(marginal.bins, NumberBins)
        heavy = np.where(np.isnan(marginal.bins.exact), 0, marginal.shares)
        spikes = np.argsort(-heavy, kind="stable")[: min((heavy >= LEAST_SPIKE).sum(), MOST_SPIKES)]
        rest = Marginal.of(marginal.bins, np.where(np.isin(np.arange(len(heavy)), spikes), 0, marginal.shares))
        points = rest.ticks_at((np.arange(MODE_POINTS) + 0.5) / MODE_POINTS)
        points = _place(marginal, marginal.quantiles_of(points), on_scores)
        centre, spread = points.mean(), points.std() or 1.0
        mixture = BayesianGaussianMixture(
            n_components=MOST_MODES,
            covariance_type="diag",
            weight_concentration_prior=0.001,
            covariance_prior=[0.01],
            mean_precision_prior=0.001,
            max_iter=50,
            random_state=0,
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # any mixture can be undone exactly
            mixture.fit((points[:, None] - centre) / spread)
        kept = mixture.weights_ >= LEAST_MODE
        return cls(
            on_scores=on_scores,
            spikes=spikes,
            weights=mixture.weights_[kept],
            means=mixture.means_[kept, 0] * spread + centre,
            spreads=np.sqrt(mixture.covariances_[kept, 0]) * spread,
        )

    @property
    def choices(self) -> int:
        return len(self.weights) + len(self.spikes)

    def encode(self, marginal: Marginal, quantiles: Array, rng: np.random.Generator) -> tuple[Array, Array]:
        scores = (_place(marginal, quantiles, self.on_scores)[:, None] - self.means) / self.spreads
        mode = (np.log(self.weights / self.spreads) - scores**2 / 2 + rng.gumbel(size=scores.shape)).argmax(axis=1)
        number, index = scores[np.arange(len(mode)), mode].clip(-FARTHEST, FARTHEST), marginal.bin_at(quantiles)
        for choice, spike in enumerate(self.spikes, len(self.weights)):
            mode[index == spike], number[index == spike] = choice, rng.standard_normal((index == spike).sum())
        return mode, number

    def decode(self, marginal: Marginal, choice: Array, number: Array, rng: np.random.Generator) -> Array:
        mode, spike = choice.clip(max=len(self.weights) - 1), choice - len(self.weights)
        places = self.means[mode] + self.spreads[mode] * number
        if self.on_scores:
            index = marginal.bin_at(ndtr(places))
        else:
            assert isinstance(marginal.bins, NumberBins)
            ticks = folded(places, *marginal.ticks_at(np.array([0.0, 1.0])))
            index = marginal.bins.index(marginal.bins.grid.values(np.floor(ticks)))
        index[spike >= 0] = self.spikes[spike[spike >= 0]]
        return marginal.quantiles(index, rng)


Encoder = Annotated[OneHot | Score | Pixel | Modes, Field(discriminator="kind")]


def encoder_for(marginal: Marginal, encoding: Encoding) -> Encoder:
    bins = marginal.bins
    if encoding == "pixels":
        return Pixel()
    if not isinstance(bins, NumberBins) or (len(bins) <= FEW_VALUES and not np.isnan(bins.exact).any()):
        return OneHot(choices=len(bins))
    return Score() if encoding == "scores" else Modes.fit(marginal, on_scores=encoding == "score modes")


def _place(marginal: Marginal, quantiles: Array, on_scores: bool) -> Array:
    return ndtri(quantiles).clip(-FARTHEST - 1, FARTHEST + 1) if on_scores else marginal.ticks_at(quantiles)
