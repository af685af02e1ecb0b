"""From a generator's outputs to rows, in a way that gradients pass through. All one-hot runs are done at once."""

import torch
from torch import Tensor

from counterfoil.generators.neural.coding import Coding
from counterfoil.generators.neural.encoders import SHADES, Pixel

TEMPERATURE = 0.5


class Heads:
    def __init__(self, coding: Coding, device: torch.device) -> None:
        sizes = torch.tensor([run.stop - run.start for run in coding.runs.values()], dtype=torch.int64)
        owner = torch.arange(len(sizes)).repeat_interleave(sizes)
        self.owner, self.members = owner.to(device), torch.eye(len(sizes))[owner].to(device)
        self.pixels = any(isinstance(encoder, Pixel) for encoder in coding.encoders.values())

    def split(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        return outputs[..., : len(self.owner)], outputs[..., len(self.owner) :]

    def log_chances(self, logits: Tensor) -> Tensor:
        logits = self._below_top(logits)
        return logits - (logits.exp() @ self.members).log() @ self.members.T

    def rows(self, outputs: Tensor) -> Tensor:
        """Exact choices and shades, so that a critic cannot tell them by their blur, with the gradient of soft ones."""
        logits, numbers = self.split(outputs)
        if self.pixels:
            size = 2 * Pixel.RANGE / SHADES
            return numbers + (((numbers / size).floor() + 0.5) * size - numbers).detach()
        noisy = self._below_top(logits - (-torch.rand_like(logits).clamp(min=1e-20).log()).clamp(min=1e-20).log())
        weights = (noisy / TEMPERATURE).exp()
        soft = weights / (weights @ self.members @ self.members.T)
        return torch.cat([soft + ((noisy == 0).float() - soft).detach(), numbers], -1)

    def _below_top(self, logits: Tensor) -> Tensor:
        owners = self.owner.expand_as(logits)
        tops = logits.new_full((*logits.shape[:-1], self.members.shape[1]), -torch.inf)
        return logits - tops.scatter_reduce(-1, owners, logits.detach(), "amax").gather(-1, owners)
