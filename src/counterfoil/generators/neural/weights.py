"""A network's weights as plain arrays, for the model file."""

from collections.abc import Callable
from typing import TypeVar

import torch
from torch import nn

from counterfoil.arrays import Array

Network = TypeVar("Network", bound=nn.Module)


def weights_of(network: nn.Module) -> dict[str, Array]:
    return {name: tensor.float().numpy(force=True).copy() for name, tensor in network.state_dict().items()}


def tensors_of(weights: dict[str, Array]) -> dict[str, torch.Tensor]:
    return {name: torch.tensor(array) for name, array in weights.items()}


def with_weights(build: Callable[[], Network], weights: dict[str, Array]) -> Network:
    """The network on the CPU, ready to draw from. Building it uses no random numbers and no memory of its own."""
    with torch.device("meta"):
        network = build()
    network.load_state_dict(tensors_of(weights), assign=True)
    return network.eval().requires_grad_(False)
