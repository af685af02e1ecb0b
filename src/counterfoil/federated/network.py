"""The default model: a small network, by federated averaging over DP-SGD, with momentum at the coordinator."""

from typing import Any, Self

import numpy as np

from counterfoil.arrays import Array
from counterfoil.federated import design
from counterfoil.federated.holdings import Holdings
from counterfoil.federated.job import ROUNDS, Job
from counterfoil.federated.messages import Descent, Request
from counterfoil.federated.survey import Survey
from counterfoil.fraud.shared import LARGEST, Network, require
from counterfoil.privacy.dpsgd import Clipping, private_gradient
from counterfoil.store.record import Record, Stored

THRESHOLD = 1.2  # of clipping, against inputs whose norm is about `design.NORM`
LEARNING_RATE, MOMENTUM, SQUARES_MEMORY = 0.11, 0.65, 0.95
RECENCY = 3  # the average favours the last third or so of the rounds
TURN = 0.15  # of the rounds, after which a linear model is refocused
SMALLEST = 1e-3  # of a threshold
QUANTILE, QUANTILE_RATE, QUANTILE_REACH = 0.99, 0.2, 4.0
IMPORTANT_SHARE, IMPORTANT_SCALE = 0.2, 0.5


class NetworkTraining(Record):
    """The coordinator's side. All of it comes from what the banks have released."""

    network: Network
    average: Stored  # of recent weights, in which much of the noise cancels
    momentum: Stored
    squares: float = 0.0  # the recent mean square of the gradient, which sets the step size as in Adam
    thresholds: Stored
    first_threshold: float
    done: int = 0

    @classmethod
    def start(cls, job: Job, survey: Survey, reach: float) -> Self:
        network = design.first_network(job, survey)
        blocks = len(network.hidden) + 1 if job.clipping == "adaptive" else 1
        threshold = THRESHOLD * reach / blocks**0.5
        return cls(
            network=network,
            average=network.weights.astype(float),
            momentum=np.zeros(len(network.weights)),
            thresholds=np.full(blocks, threshold),
            first_threshold=threshold,
        )

    @property
    def model(self) -> Network:
        return self.network.model_copy(update={"weights": self.average.astype(np.float32)})

    def reply_size(self, job: Job) -> int:
        return len(self.average) + len(self.thresholds) * (job.clipping == "adaptive")

    def asked(self, job: Job) -> dict[str, Any]:
        scales = self._scales() if job.importance and self.done else None
        descent = Descent(thresholds=self.thresholds, scales=scales, step_size=self._step_size(job) / job.local_steps)
        return {"model": self.network, "descent": descent}

    def learn(self, job: Job, survey: Survey, values: Array, deviation: float) -> None:
        gradient, counts = np.split(values, [len(self.average)])
        self.done += 1
        self.momentum = MOMENTUM * self.momentum + (1 - MOMENTUM) * gradient
        self.squares = SQUARES_MEMORY * self.squares + (1 - SQUARES_MEMORY) * float((gradient**2).mean())
        step = self._step_size(job) * self.momentum / (1 - MOMENTUM**self.done)
        self.network.weights = (self.network.weights - step).clip(-LARGEST, LARGEST).astype(np.float32)
        self.average = self.average + (self.network.weights - self.average) * min(1, RECENCY / self.done)
        if len(counts):
            # Andrew et al. (2021). At their usual median the threshold would follow genuine rows down to nothing.
            within = np.clip(counts / (job.sampling_rate * survey.units) + 0.5, 0, 1)
            moved = self.thresholds * np.exp(-QUANTILE_RATE * (within - QUANTILE))
            self.thresholds = moved.clip(self.first_threshold / QUANTILE_REACH, self.first_threshold * QUANTILE_REACH)
        if not self.network.hidden and self.done == int(TURN * job.rounds):
            self.network = design.refocused(self.network, survey)
            self.average, self.momentum = self.network.weights.astype(float), np.zeros(len(self.momentum))

    def _step_size(self, job: Job) -> float:
        if not self.squares:
            return 0.0
        typical = (self.squares / (1 - SQUARES_MEMORY**self.done)) ** 0.5
        return min(LARGEST, LEARNING_RATE * (ROUNDS["network"] / job.rounds) ** 0.5 / typical)

    def _scales(self) -> Array:
        """Less noise on the weights that matter most, paid for by tighter clipping of them."""
        importance = np.abs(self.momentum * self.network.weights)
        scales = np.where(importance > np.quantile(importance, 1 - IMPORTANT_SHARE), IMPORTANT_SCALE, 1.0)
        return scales * np.sqrt((scales**-2).mean())


def check(request: Request) -> None:
    network, descent = request.model, request.descent
    if not isinstance(network, Network) or descent is None:
        raise ValueError("the network is missing")
    blocks = len(network.hidden) + 1 if request.job.clipping == "adaptive" else 1
    require(descent.thresholds, (blocks,), SMALLEST)
    if descent.scales is not None:
        require(descent.scales, network.weights.shape, 0.1, 10)


def answer(holdings: Holdings, request: Request, noise_multiplier: float) -> Array:
    """At a bank: local steps of DP-SGD from the shared weights. The reply is the mean of their noisy gradients."""
    network, descent, job = request.model, request.descent, request.job
    assert isinstance(network, Network)
    assert descent is not None
    codes, weights, total = holdings.codes(request.bins), network.weights, np.zeros(1)
    scales = None if descent.scales is None else network.layers(descent.scales.astype(np.float32))
    clipping = Clipping(descent.thresholds.astype(float), scales, counted=job.clipping == "adaptive")
    for _ in range(job.local_steps):
        sample = holdings.sample(job.sampling_rate)
        batch = ((network.inputs(codes[rows]), holdings.fraud[rows], sizes) for rows, sizes in sample)
        gradient, counts = private_gradient(network.layers(weights), batch, clipping, noise_multiplier)
        weights = (weights - descent.step_size * gradient).clip(-LARGEST, LARGEST).astype(np.float32)
        total = total + np.append(gradient, counts)
    return total / job.local_steps
