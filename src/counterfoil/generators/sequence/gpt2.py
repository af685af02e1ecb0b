"""A pretrained language model fine-tuned on rows as text, after "Generating Synthetic Client Banking Transaction Data".

Readings taken where the text leaves room:

- Rows are separated by `##` and cells by `;`. They are cut into windows of 10, as the text recommends for further work.
- A date is written by its distance from the row before, its day of the month and its weekday, and an amount as the
  roundest one in its bin. References are the public or invented ones, and the rarest share a word.
- Decoding is constrained to values that the data has, so every row parses and no name comes from the pretraining.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, ClassVar

import torch
import transformers
from huggingface_hub import constants as hub
from huggingface_hub import snapshot_download
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from torch import Tensor, nn
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer, Cache, DynamicLayer

from counterfoil.errors import CounterfoilError
from counterfoil.generators.neural.weights import tensors_of
from counterfoil.generators.sequence.attention import ATTENTION
from counterfoil.generators.sequence.grammar import spellings_of
from counterfoil.generators.sequence.model import WINDOW, TokenModel
from counterfoil.generators.sequence.network import Network, Past, has_fast_bfloat16
from counterfoil.generators.sequence.teaching import Recipe
from counterfoil.generators.settings import FitSettings
from counterfoil.progress import track
from counterfoil.store.archive import MOST_BYTES

PRETRAINED = "distilbert/distilgpt2"
DATA_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
FIRST_SAY = 0.1  # the weight of the pretrained logits beside the base rates, before training
# These say where a model came from, or which code to fetch for it. A model file neither keeps nor follows them.
_NOT_DATA = (
    "_",
    "auto_map",
    "custom_pipelines",
    "quantization_config",
    "attn_implementation",
    "experts_implementation",
)
_BUILDING = threading.Lock()  # Transformers switches global settings while it builds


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
        name = str(settings.pretrained or PRETRAINED)
        with track(f"Loading {name}"), _BUILDING, _quietly():
            try:
                folder = _folder_of(name)
                config = AutoConfig.from_pretrained(folder, trust_remote_code=False)
                model = AutoModelForCausalLM.from_pretrained(
                    folder,
                    config=_config_of(_for_training(config.to_dict())),
                    use_safetensors=True,
                    trust_remote_code=False,
                    dtype=torch.float32,
                    attn_implementation=ATTENTION,
                )
                tokenizer = AutoTokenizer.from_pretrained(folder, trust_remote_code=False, split_special_tokens=True)
            except CounterfoilError:
                raise
            except (OSError, ValueError, ImportError, RuntimeError, SafetensorError, StrictDataclassError) as error:
                raise CounterfoilError(
                    f"--pretrained needs the hub name or the folder of a causal language model with safetensors "
                    f"weights and no code of its own, and {name} did not load: {str(error).strip().splitlines()[0]}"
                ) from error
        if 2 * model.num_parameters(exclude_embeddings=True) > 0.9 * MOST_BYTES:
            raise CounterfoilError(f"{name} is too large for a model file, which may hold {MOST_BYTES >> 30} GiB.")
        return model, tokenizer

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
        self.config = _data_only(model.config.to_dict())
        network = LanguageModel(model.base_model, embedding, FIRST_SAY * (head - head.mean(dim=0)))
        _check_causal(network)
        return network

    def _keep(self, network: Network) -> None:
        self.weights = {name: tensor.half().numpy(force=True) for name, tensor in network.state_dict().items()}

    def _trained(self) -> LanguageModel:
        weights = tensors_of(self.weights)
        with _BUILDING, torch.random.fork_rng([]), _quietly():
            # The embedding is replaced at once, so it need not be built at its full size.
            config = _config_of(self.config | {"vocab_size": 1, "pad_token_id": None})
            body = AutoModel.from_config(config, trust_remote_code=False, attn_implementation=ATTENTION)
        size = body.get_input_embeddings().embedding_dim
        network = LanguageModel(body, torch.zeros(len(weights["head"]), size), weights["head"].float())
        network.load_state_dict(weights)
        return network.eval().requires_grad_(False)

    def _for_writing(self) -> Network:
        network, device = self._trained(), torch.device("cuda" if torch.cuda.is_available() else "cpu")
        if has_fast_bfloat16(device):
            for (
                parameter
            ) in network.body.parameters():  # buffers, such as the angles of positions, need their precision
                parameter.data = parameter.data.bfloat16()
        return network.to(device)


def _folder_of(name: str) -> Path:
    """The folder itself, or the hub's copy of a model's data files. No code and no pickle is downloaded."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if folder.exists() or name.startswith(("/", ".", "~")) or "\\" in name or name.count("/") > 1:
        raise CounterfoilError(f"--pretrained: there is no folder {name}.")
    return Path(snapshot_download(name, allow_patterns=list(DATA_FILES), ignore_patterns="*/*"))


def _data_only(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not key.startswith(_NOT_DATA)}


def _config_of(config: dict[str, Any]) -> Any:
    return AutoConfig.for_model(**_data_only(config))


def _for_training(config: dict[str, Any]) -> dict[str, Any]:
    """Dropout costs a CPU more than it gains in so short a training, and PyTorch has GPT-2's GELU as one kernel."""
    without_dropout = {key: 0.0 for key, value in config.items() if "drop" in key and isinstance(value, float)}
    return config | without_dropout | {key: "gelu_pytorch_tanh" for key, value in config.items() if value == "gelu_new"}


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


@contextmanager
def _quietly() -> Iterator[None]:
    """Without Transformers' own progress bars and advice, and without the hub's telemetry."""
    logging = transformers.logging
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    silent, hub.HF_HUB_DISABLE_TELEMETRY = hub.HF_HUB_DISABLE_TELEMETRY, True
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        hub.HF_HUB_DISABLE_TELEMETRY = silent
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
