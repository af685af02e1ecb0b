"""The generators and critics. Tensors are (groups, rows judged together, features)."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from counterfoil.generators.neural.coding import Coding
from counterfoil.generators.neural.design import Design

MEMORY = 64  # of an LSTM layer
LEAK = 0.2
CUE_WEIGHT = 12.0
NUMBER_GAIN = 5.0  # PyTorch starts a deep network with outputs far narrower than the numbers
LEAST_SPREAD = 0.02


def hidden_size(coding: Coding) -> int:
    return 256 if coding.width > 64 else 128


def noise_size(coding: Coding) -> int:
    return min(2 * len(coding.encoders) + 4, 128)


def context_size(design: Design, coding: Coding) -> int:
    """A row's class, and its conditional vector."""
    return coding.classes + coding.entries * design.cues


def dense(*sizes: int) -> nn.Sequential:
    return nn.Sequential(*(layer for pair in pairwise(sizes) for layer in (nn.Linear(*pair), nn.LeakyReLU(LEAK))))


class Widening(nn.Module):
    """CTGAN's residual layers: each adds features to those that it was given."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.layers = nn.ModuleList([dense(inputs, hidden), dense(inputs + hidden, hidden)])

    def forward(self, features: Tensor) -> Tensor:
        for layer in self.layers:
            features = torch.cat([layer(features), features], -1)
        return features


class Recurrent(nn.Module):
    """Two LSTM layers and a dense one, which also sees the row itself."""

    def __init__(self, inputs: int, hidden: int) -> None:
        super().__init__()
        self.lstm, self.dense = nn.LSTM(inputs, MEMORY, 2, batch_first=True), dense(inputs + MEMORY, hidden)

    def forward(self, rows: Tensor) -> Tensor:
        return self.dense(torch.cat([self.lstm(rows)[0], rows], -1))


class Generator(nn.Module):
    """From noise and context to each choice's logits and each number."""

    def __init__(self, design: Design, coding: Coding) -> None:
        super().__init__()
        inputs, hidden = noise_size(coding) + context_size(design, coding), hidden_size(coding)
        self.body: nn.Module
        if design.body == "residual":
            self.body, features = Widening(inputs, hidden), inputs + 2 * hidden
        elif design.body == "lstm":
            self.body, features = Recurrent(inputs, hidden), hidden
        else:
            self.body, features = dense(inputs, hidden, hidden), hidden
        self.last = nn.Linear(features, coding.width)
        with torch.no_grad():
            if design.body != "residual":
                self.last.weight[coding.entries :] *= NUMBER_GAIN
            if design.cues:  # it obeys its cue from the first step
                self.last.weight.diagonal(features - coding.entries).add_(CUE_WEIGHT)
        # A decoder gives a distribution of each number, not a point.
        self.log_spread = nn.Parameter(torch.full((len(coding.numbers),), -1.0)) if design.loss == "elbo" else None
        self.encoder = None
        if design.encoder:
            self.encoder = nn.Sequential(
                dense(coding.width + coding.classes, hidden, hidden), nn.Linear(hidden, 2 * noise_size(coding))
            )

    def forward(self, noise: Tensor, context: Tensor) -> Tensor:
        return self.last(self.body(torch.cat([noise, context], -1)))

    def spread(self) -> Tensor | None:
        return None if self.log_spread is None else self.log_spread.exp() + LEAST_SPREAD

    def encode(self, rows: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Noise that stands for each row, and the mean KL divergence of its distribution from the prior."""
        assert self.encoder is not None
        mean, log_variance = self.encoder(torch.cat([rows, context], -1)).chunk(2, -1)
        divergence = (mean.square() + log_variance.exp() - 1 - log_variance).sum(-1).mean() / 2
        return mean + torch.randn_like(mean) * (log_variance / 2).exp(), divergence


class Critic(nn.Module):
    """A score for each row, higher for real ones. In a pack or a tile, it also sees how much the group's rows vary."""

    def __init__(self, design: Design, coding: Coding) -> None:
        super().__init__()
        inputs, hidden = coding.width + context_size(design, coding), hidden_size(coding)
        self.packed = design.together > design.run
        self.body = Recurrent(inputs, hidden) if design.body == "lstm" else dense(inputs, hidden, hidden)
        self.last = nn.Linear(hidden * (1 + self.packed), 1)

    def features(self, rows: Tensor, context: Tensor) -> Tensor:
        return self.body(torch.cat([rows, context], -1))

    def forward(self, rows: Tensor, context: Tensor) -> Tensor:
        features = self.features(rows, context)
        own, of_group = self.last.weight[0].tensor_split([features.shape[-1]])
        scores = features @ own + self.last.bias
        if self.packed:
            variances = (features - features.mean(1, keepdim=True)).square().mean(1, keepdim=True)
            scores = scores + (variances + 1e-4).sqrt() @ of_group
        return scores
