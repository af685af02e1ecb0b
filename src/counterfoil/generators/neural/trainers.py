"""One update of a GAN, in any of its designs, and of a variational autoencoder."""

import copy

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import softplus
from torch.optim.swa_utils import get_ema_multi_avg_fn

from counterfoil.generators.neural.batches import Batch, Batches
from counterfoil.generators.neural.heads import Heads
from counterfoil.generators.neural.networks import Critic, Generator, noise_size
from counterfoil.generators.neural.training import adam, descend

AVERAGE_DECAY = 0.98
MOMENTA, USUAL_MOMENTA = (0.5, 0.9), (0.9, 0.999)
SLOPE_SHARE = 4  # the gradient penalty is taken on one in this many groups
MAHALANOBIS_WEIGHT = 0.05
COVARIANCE_ROWS = 20_000
DIVERGENCE_WEIGHT = 0.1  # of the KL term beside a critic's features


class Trainer:
    """`kept` is a moving average of the generator. It smooths out the circling of a generator and its critic."""

    def __init__(self, generator: Generator, batches: Batches) -> None:
        self.design, self.batches, self.heads = batches.design, batches, Heads(batches.coding, batches.device)
        self.generator = generator.to(batches.device)
        self.kept = copy.deepcopy(generator).to(batches.device).requires_grad_(False)
        momenta = USUAL_MOMENTA if self.design.loss == "elbo" else MOMENTA
        self.optimizer = adam(generator.parameters(), self.design.rate, betas=momenta)
        self.parts: dict[str, nn.Module | torch.optim.Optimizer] = {"live": generator, "optimizer": self.optimizer}
        self._average = get_ema_multi_avg_fn(AVERAGE_DECAY)

    def step(self) -> Tensor:
        descend(self.optimizer, loss := self.loss())
        self._average(list(self.kept.parameters()), list(self.generator.parameters()), None)
        return loss

    def loss(self) -> Tensor:
        raise NotImplementedError


class Variational(Trainer):
    def loss(self) -> Tensor:
        return self.negative_elbo(self.generator, self.batches.draw())

    def negative_elbo(self, generator: Generator, batch: Batch) -> Tensor:
        noise, divergence = generator.encode(batch.rows, batch.context)
        logits, means = self.heads.split(generator(noise, batch.context))
        choices, numbers = self.heads.split(batch.rows)
        spread = generator.spread()
        assert spread is not None
        misses = ((numbers - means) / spread).square() / 2 + spread.log()
        return (misses.sum(-1) - (choices * self.heads.log_chances(logits)).sum(-1)).mean() + divergence


class Adversarial(Trainer):
    def __init__(self, generator: Generator, batches: Batches) -> None:
        super().__init__(generator, batches)
        self.critic = Critic(self.design, batches.coding).to(batches.device)
        self.critic_optimizer = adam(self.critic.parameters(), 2 * self.design.rate, betas=MOMENTA)
        self.parts |= {"critic": self.critic, "critic optimizer": self.critic_optimizer}
        if self.design.penalty == "mahalanobis":
            from sklearn.covariance import LedoitWolf

            rows = batches.numbers[torch.randperm(len(batches.numbers))[:COVARIANCE_ROWS]].numpy()
            self.precision = torch.from_numpy(LedoitWolf().fit(rows).precision_.astype(np.float32)).to(batches.device)

    def warm_up(self, steps: int) -> None:
        """Train the critic alone, so that it does not mislead a generator that has been trained already."""
        for _ in range(steps):
            batch = self.batches.draw()
            with torch.no_grad():
                made = self.heads.rows(self._outputs(batch))
            self._train_critic(batch, made)

    def loss(self) -> Tensor:
        self.warm_up(self.design.critic_steps - 1)
        batch = self.batches.draw()
        made = self.heads.rows(outputs := self._outputs(batch))
        self._train_critic(batch, made.detach())
        scores = self.critic(made, batch.context)
        loss = softplus(-scores).mean() if self.design.loss == "minimax" else -scores.mean()
        if batch.cues is not None:
            loss = loss - (batch.cues * self.heads.log_chances(self.heads.split(outputs)[0])).sum(-1).mean()
        if self.design.penalty:
            loss = loss + self._penalty(batch.rows.flatten(0, 1), made.flatten(0, 1))
        return loss + self._reconstruction(batch) if self.design.encoder else loss

    def _outputs(self, batch: Batch) -> Tensor:
        noise = torch.randn((*batch.rows.shape[:2], noise_size(self.batches.coding)), device=self.batches.device)
        return self.generator(noise, batch.context)

    def _train_critic(self, batch: Batch, made: Tensor) -> None:
        real, fake = self.critic(torch.cat([batch.rows, made]), batch.context.repeat(2, 1, 1)).chunk(2)
        some = slice(max(len(made) // SLOPE_SHARE, 2))
        if self.design.loss == "minimax":  # flat at the real rows, or the game circles (Mescheder and others, 2018)
            slopes = self._slopes(batch.rows[some].clone(), batch.context[some])
            loss = softplus(-real).mean() + softplus(fake).mean() + self.design.slope_weight * slopes.square().mean()
        else:  # a slope of 1 between real and generated rows (Gulrajani and others, 2017)
            between = made[some].lerp(batch.rows[some], torch.rand_like(made[some, :1, :1]))
            slopes = self._slopes(between, batch.context[some])
            loss = fake.mean() - real.mean() + self.design.slope_weight * (slopes - 1).square().mean()
        descend(self.critic_optimizer, loss)

    def _slopes(self, rows: Tensor, context: Tensor) -> Tensor:
        """How steep the critic is at each group of rows."""
        # The fused LSTM kernels have no second derivative.
        with torch.backends.cudnn.flags(enabled=False), torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
            scores = self.critic(rows.requires_grad_(), context)
        (gradient,) = torch.autograd.grad(scores.sum() / scores.shape[1] ** 0.5, rows, create_graph=True)
        return gradient.flatten(1).norm(dim=1)

    def _penalty(self, real: Tensor, made: Tensor) -> Tensor:
        """Both compare whole batches: a distance between single rows would be least if every row were the mean."""
        gap = made.mean(0) - real.mean(0)
        if self.design.penalty == "mahalanobis":
            return MAHALANOBIS_WEIGHT * gap @ self.precision @ gap
        spreads = [(rows.var(0) + 1e-2).sqrt() for rows in (real, made)]
        return gap.square().sum() + (spreads[0] - spreads[1]).square().sum()

    def _reconstruction(self, batch: Batch) -> Tensor:
        """The squared error of decoded rows in the critic's features, as a share of the features' variance."""
        noise, divergence = self.generator.encode(batch.rows, batch.context)
        decoded = self.heads.rows(self.generator(noise, batch.context))
        with torch.no_grad():
            wanted = self.critic.features(batch.rows, batch.context)
        error = (self.critic.features(decoded, batch.context) - wanted).square().mean() / (wanted.var(0).mean() + 1e-8)
        return error + DIVERGENCE_WEIGHT * divergence / len(self.batches.coding.encoders)
