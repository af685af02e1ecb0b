"""TabGPT, as "Generating Synthetic Client Banking Transaction Data" describes it: a small causal transformer.

Readings taken where the text leaves room:

- Every field of a transaction is one token, and numbers are binned. A party takes two: its kind, then itself.
- One model serves all clients. A few tokens that describe the account begin each window of 10 transactions.
- The text has the model predict nine transactions from the first. To go on for any length, each later window starts
  with the last five of the one before, which keeps more of the past than a single one would.
- Attention fades with distance (ALiBi; Press et al., 2022) in place of learned positions.
"""

from itertools import count
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from counterfoil.generators.neural.weights import with_weights
from counterfoil.generators.sequence.grammar import spellings_of
from counterfoil.generators.sequence.model import TokenModel
from counterfoil.generators.sequence.network import Network, Past
from counterfoil.generators.sequence.teaching import Recipe

WIDTH, LAYERS, HEADS = 64, 2, 4
EMBEDDING_SIZE, DROPOUT = 0.3, 0.2
WAVES = 16  # dimensions in which neighbouring bins start out alike


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.ask = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.think = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 3 * width), nn.ReLU(), nn.Linear(3 * width, width)
        )

    def forward(self, states: Tensor, bias: Tensor, past: Past | None, layer: int) -> Tensor:
        # Each is (windows, heads, tokens, size).
        queries, keys, values = self.ask(states).unflatten(2, (3, HEADS, -1)).permute(2, 0, 3, 1, 4)
        if past:
            keys, values = past.extend(layer, keys, values)
        heard = functional.scaled_dot_product_attention(queries, keys, values, bias)
        states = states + self.merge(heard.transpose(1, 2).flatten(2))
        return states + self.think(states)


class Transformer(Network):
    def __init__(self, tokens: int, width: int, layers: int) -> None:
        super().__init__()
        self.head = nn.Parameter(EMBEDDING_SIZE * torch.randn(tokens, width))  # the embedding too
        self.blocks = nn.ModuleList(Block(width) for _ in range(layers))
        self.norm, self.out = nn.LayerNorm(width), nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.out.weight)  # it starts from the base rates

    def forward(self, tokens: Tensor, past: Past | None) -> Tensor:
        start = past.length if past else 0
        positions = torch.arange(start + tokens.shape[1], device=tokens.device)
        distance = positions[start:, None] - positions
        slopes = 4.0 ** -torch.arange(0.5, HEADS, device=tokens.device)[None, :, None, None]
        bias = (-slopes * distance).masked_fill(distance < 0, -torch.inf)
        states = functional.dropout(functional.embedding(tokens, self.head), DROPOUT, self.training)
        for layer, block in enumerate(self.blocks):
            states = block(states, bias, past, layer)
        return self.out(self.norm(states))


class TabGPT(TokenModel):
    recipe = Recipe(batch=32, rate=0.3, decay=0.2, most_steps=150, epochs=12, patience=4, scored=512)
    carried = 5
    batch = 1024

    width: int = WIDTH
    layers: int = LAYERS

    def _untrained(self, groundwork: Any) -> Network:
        numbers, tokens = count(), dict[tuple[int, str], int]()
        self.spellings, used = spellings_of(
            self.words, lambda field, word: [tokens.setdefault((field, word), next(numbers))]
        )
        network = Transformer(len(used), self.width, self.layers)
        for field, spelling in zip(self.fields.fields, self.spellings, strict=False):
            if field.ordered:
                angles = torch.linspace(0, torch.pi, len(field.words))[:, None] * 1.3 ** torch.arange(WAVES)
                waves = torch.cat([angles.cos(), angles.sin()], dim=1) @ torch.randn(2 * WAVES, self.width) / WAVES**0.5
                with torch.no_grad():
                    own = torch.as_tensor(spelling.tokens[spelling.places[0]])
                    network.head[own] = network.head[own] / 3 + EMBEDDING_SIZE * waves
        return network

    def _trained(self) -> Network:
        return with_weights(lambda: Transformer(len(self.weights["head"]), self.width, self.layers), self.weights)
