"""A pretrained language model fine-tuned on rows as text, after "Generating Synthetic Client Banking Transaction Data".

Readings taken where the text leaves room:

- Rows are separated by `##` and cells by `;`. They are cut into windows of 10, as the text recommends for further work.
- A date is written by its distance from the row before, its day of the month and its weekday, and an amount as the
  roundest one in its bin. References are the public or invented ones, and the rarest share a word.
- Decoding is constrained to values that the data has, so every row parses and no name comes from the pretraining.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from transformers import Cache, DynamicLayer

from counterfoil.errors import CounterfoilError
from counterfoil.generators.neural.devices import device_named, has_fast_bfloat16, present_devices, working_on
from counterfoil.generators.neural.weights import tensors_of
from counterfoil.generators.sequence.grammar import spellings_of
from counterfoil.generators.sequence.model import WINDOW, TokenModel
from counterfoil.generators.sequence.network import Network, Past
from counterfoil.generators.sequence.pretrained import blank_body, data_only, load_pretrained
from counterfoil.generators.sequence.teaching import Recipe
from counterfoil.generators.settings import FitSettings

PRETRAINED = "distilbert/distilgpt2"
FIRST_SAY = 0.1  # the weight of the pretrained logits beside the base rates, before training


class _Layer(DynamicLayer):
    """Lets Transformers keep a layer's keys and values in a `Past`."""

    def __init__(self, past: Past, layer: int) -> None:
        super().__init__()
        self.past, self.layer = past, layer

    def update(self, key_states: Tensor, value_states: Tensor, *args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        return self.past.extend(self.layer, key_states, value_states)

    def get_seq_length(self) -> int:
        return self.past.length


class LanguageModel(Network):
    """A pretrained model's layers, between the embeddings of only those tokens that rows are written with."""

    def __init__(self, body: Any, embedding: Tensor, head: Tensor) -> None:
        super().__init__()
        body.set_input_embeddings(nn.Embedding.from_pretrained(embedding, freeze=False))
        self.body, self.head = body, nn.Parameter(head)

    def forward(self, tokens: Tensor, past: Past | None) -> Tensor:
        layers = range(self.body.config.num_hidden_layers)
        kept = Cache(layers=[_Layer(past, layer) for layer in layers]) if past else None
        embedded = self.body.get_input_embeddings()(tokens)
        return self.body(inputs_embeds=embedded, cache=kept, use_cache=bool(past)).last_hidden_state


class GPT2(TokenModel):
    recipe = Recipe(batch=4, rate=0.15, decay=0.01, most_steps=100, epochs=4, patience=2, scored=48, bfloat16=True)
    carried = 4
    batch = 128
    block_rows: ClassVar[int] = 20_000

    config: dict[str, Any] = {}

    @classmethod
    def _groundwork(cls, settings: FitSettings) -> tuple[Any, Any]:
        return load_pretrained(str(settings.pretrained or PRETRAINED))

    def _untrained(self, groundwork: tuple[Any, Any]) -> Network:
        model, tokenizer = groundwork
        encode = cache(lambda word: tokenizer.encode(word, add_special_tokens=False))
        self.spellings, used = spellings_of(self.words, lambda _, word: encode(word))
        longest = [len(spelling.places) - 1 for spelling in self.spellings]
        needed = sum(longest) + (WINDOW - 1) * sum(longest[: len(self.fields.fields)])
        if needed > (room := getattr(model.config, "max_position_embeddings", needed)):
            raise CounterfoilError(
                f"{WINDOW} rows may take {needed:,} tokens, and the pretrained model reads {room:,}. "
                "Leave text columns out with --ignore, or choose another with --pretrained."
            )
        embedding, head = (
            end.weight.detach()[used] for end in (model.get_input_embeddings(), model.get_output_embeddings())
        )
        self.config = data_only(model.config.to_dict())
        network = LanguageModel(model.base_model, embedding, FIRST_SAY * (head - head.mean(dim=0)))
        _check_causal(network)
        return network

    def _keep(self, network: Network) -> None:
        self.weights = {name: tensor.half().numpy(force=True) for name, tensor in network.state_dict().items()}

    def _trained(self) -> LanguageModel:
        weights, body = tensors_of(self.weights), blank_body(self.config)
        size = body.get_input_embeddings().embedding_dim
        network = LanguageModel(body, torch.zeros(len(weights["head"]), size), weights["head"].float())
        network.load_state_dict(weights)
        return network.eval().requires_grad_(False)

    @contextmanager
    def _for_writing(self) -> Iterator[Network]:
        network = self._trained()
        device = device_named(self._chosen_device if self._chosen_device in present_devices() else None)
        with working_on(device, "To sample on the CPU, set CUDA_VISIBLE_DEVICES to -1."):
            if has_fast_bfloat16(device):  # buffers, such as the angles of positions, need their precision
                for parameter in network.body.parameters():
                    parameter.data = parameter.data.bfloat16()
            yield network.to(device)


def _check_causal(network: Network) -> None:
    """Reading tokens one by one must give what reading them together does."""
    tokens, past = torch.tensor([[0, 1, 2]]), Past(3)
    with torch.no_grad():
        together = network(tokens, None)
        try:
            early = network(tokens[:, :2], past)
            past.length = 2
            alike = torch.allclose(torch.cat([early, network(tokens[:, 2:], past)], 1), together, atol=1e-3, rtol=1e-3)
        except (AttributeError, IndexError, TypeError, ValueError, RuntimeError):
            alike = False
    if not alike:
        raise CounterfoilError("--pretrained needs a causal transformer, such as GPT-2, Llama or Qwen.")
