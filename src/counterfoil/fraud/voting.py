"""From classifiers' margins to one calibrated chance of fraud: Platt (1999) scaling, then a weighted soft vote."""

from typing import Self

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from counterfoil.arrays import Array
from counterfoil.store.record import Record, Stored

PRIOR_STRENGTH = 1.0  # keeps a few or perfectly separated frauds from running away with the fit
LEAST_SLOPE = 0.01  # calibration never flattens or reverses a ranking
VOTE_ROUNDS = 60


class Vote(Record):
    """One slope, intercept and weight for each member. Margins are (members, rows)."""

    slopes: Stored
    intercepts: Stored
    weights: Stored

    @classmethod
    def untested(cls, members: int, shift: float) -> Self:
        """`shift` is the log odds that rebalancing took from the true fraud rate, to be given back."""
        return cls(slopes=np.ones(members), intercepts=np.full(members, shift), weights=np.full(members, 1 / members))

    @classmethod
    def learn(cls, margins: Array, fraud: Array, shift: float, even: float = 0) -> Self:
        """Fit on real rows that the members have not seen, at the true fraud rate.

        Equal weights count for as much as `even` frauds' worth of evidence.
        """
        vote = cls.untested(len(margins), shift)
        vote.slopes, vote.intercepts = np.array([_platt(own.astype(float), fraud, shift) for own in margins]).T
        if len(margins) > 1:
            chances = vote._chances(margins)
            likelihood = np.where(fraud, chances, 1 - chances) + 1e-12
            for _ in range(VOTE_ROUNDS):  # expectation-maximisation of a mixture's weights
                vote.weights = vote.weights * (likelihood / (vote.weights @ likelihood)).mean(axis=1)
            if even:
                vote.weights = (fraud.sum() * vote.weights + even / len(margins)) / (fraud.sum() + even)
        return vote

    def __call__(self, margins: Array) -> Array:
        return (self.weights[:, None] * self._chances(margins)).sum(axis=0).clip(0, 1)

    def _chances(self, margins: Array) -> Array:
        return expit(self.slopes[:, None] * margins + self.intercepts[:, None])


def _platt(margin: Array, fraud: Array, shift: float) -> Array:
    prior = np.array([1.0, shift])

    def loss(line: Array) -> tuple[float, Array]:
        odds, away = line[0] * margin + line[1], line - prior
        error = expit(odds) - fraud
        total = np.logaddexp(0, odds).sum() - odds[fraud].sum() + PRIOR_STRENGTH * away @ away / 2
        return total, np.array([(error * margin).sum(), error.sum()]) + PRIOR_STRENGTH * away

    return minimize(loss, prior, jac=True, method="L-BFGS-B", bounds=[(LEAST_SLOPE, None), (None, None)]).x
