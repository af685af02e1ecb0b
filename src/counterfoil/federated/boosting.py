"""The second model: boosted trees with random splits, whose leaves take noisy Newton steps (Maddock et al. 2022)."""

from typing import Any, Self

import numpy as np
from scipy.special import expit, logit

from counterfoil.arrays import Array
from counterfoil.federated.holdings import Holdings
from counterfoil.federated.job import TREES_A_ROUND, Job
from counterfoil.federated.messages import Request
from counterfoil.federated.survey import Feature, Survey
from counterfoil.fraud.bins import BLANK
from counterfoil.fraud.shared import CODES, Forest
from counterfoil.privacy.noise import noisy
from counterfoil.store.record import Record, Stored

DEPTH, LEARNING_RATE, LONGEST_STEP = 3, 0.3, 2.5
DAMPING = 3.0  # deviations of the noise, added to each leaf's curvature
TAIL_SHARE, TAIL_STRETCH = 0.6, 3  # of the splits, which are moved out from the median
CURVATURE = 3.0  # the most by which p(1 - p) can be scaled while, with the gradient, a row's norm stays within 1


class ForestTraining(Record):
    """The coordinator's side. The newest trees have no leaf values yet."""

    model: Forest
    gains: Stored  # of each column, from the sums released so far
    tries: Stored

    @classmethod
    def start(cls, job: Job, survey: Survey, reach: float) -> Self:
        columns, depth = len(survey.features), DEPTH
        empty = np.zeros((0, depth), np.int64), np.zeros((0, depth, CODES)), np.zeros((0, 2**depth))
        forest = Forest(
            columns=columns, base=logit(survey.fraud_rate), places=empty[0], answers=empty[1], leaves=empty[2]
        )
        training = cls(model=forest, gains=np.zeros(columns), tries=np.zeros(columns))
        training._plant(job, survey)
        return training

    def reply_size(self, job: Job) -> int:
        return 2 * self.model.leaves[-TREES_A_ROUND:].size

    def asked(self, job: Job) -> dict[str, Any]:
        return {"model": self.model}

    def learn(self, job: Job, survey: Survey, values: Array, deviation: float) -> None:
        forest = self.model
        slopes, curves = values.reshape(TREES_A_ROUND, 2, -1).swapaxes(0, 1)
        curves = curves.clip(0) / CURVATURE + DAMPING * deviation
        steps = LEARNING_RATE * np.clip(-slopes / curves, -LONGEST_STEP, LONGEST_STEP)
        forest.leaves = np.vstack([forest.leaves[:-TREES_A_ROUND], steps])
        for level, places in enumerate(forest.places[-TREES_A_ROUND:].T):
            side = (np.arange(slopes.shape[1]) >> level & 1).astype(bool)
            low, high, low_curves, high_curves = slopes[:, ~side], slopes[:, side], curves[:, ~side], curves[:, side]
            gain = (low**2 / low_curves + high**2 / high_curves - (low + high) ** 2 / (low_curves + high_curves)).sum(1)
            np.add.at(self.gains, places, gain / max(gain.mean(), 1e-9))
            np.add.at(self.tries, places, 1)
        if len(forest.leaves) < job.rounds * TREES_A_ROUND:
            self._plant(job, survey)

    def _plant(self, job: Job, survey: Survey) -> None:
        """Add the next round's trees. Columns that have split well are likelier to be asked again."""
        forest = self.model
        rng = np.random.default_rng([job.seed, len(forest.leaves)])
        promise = (self.gains + 2) / (self.tries + 1)
        places = rng.choice(forest.columns, (TREES_A_ROUND, DEPTH), p=promise / promise.sum())
        answers = [[_question(survey.features[place], rng) for place in tree] for tree in places]
        forest.places = np.vstack([forest.places, places])
        forest.answers = np.vstack([forest.answers, np.array(answers, np.uint8)])
        forest.leaves = np.vstack([forest.leaves, np.zeros((TREES_A_ROUND, 2**DEPTH))])


def _question(feature: Feature, rng: np.random.Generator) -> Array:
    """A yes or a no for every code."""
    if feature.bins.edges is None:
        answers = rng.random(CODES) < 0.5
        answers[np.argsort(-feature.shares, kind="stable")[:2]] = True, False
        return answers
    shares = feature.shares[:BLANK]
    cut = rng.choice(BLANK, p=shares / shares.sum())
    if rng.random() < TAIL_SHARE:  # out into the tails, where fraud often is
        cut = feature.bins.typical + TAIL_STRETCH * (cut - feature.bins.typical)
    return np.append(np.arange(BLANK) > cut, rng.random() < 0.5)


def check(request: Request) -> None:
    if not isinstance(request.model, Forest) or len(request.model.leaves) < TREES_A_ROUND:
        raise ValueError("the trees are missing")


def answer(holdings: Holdings, request: Request, noise_multiplier: float) -> Array:
    """At a bank: for each new tree, the noisy sums of gradient and curvature in each leaf."""
    forest, codes = request.model, holdings.codes(request.bins)
    assert isinstance(forest, Forest)
    chance, by_column = expit(forest.margins(codes)), np.ascontiguousarray(codes.T)
    amounts = [chance - holdings.fraud, CURVATURE * chance * (1 - chance)]
    sums = [
        holdings.clipped_totals(forest.leaf(tree, by_column), forest.leaves.shape[1], amounts, request.reach)
        for tree in range(-TREES_A_ROUND, 0)
    ]
    return noisy(np.ravel(sums), noise_multiplier * request.reach)
