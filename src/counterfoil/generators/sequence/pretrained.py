"""Getting a causal language model from Transformers as data alone: no code is fetched or run, and no pickle read."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
import transformers
from huggingface_hub import constants as hub
from huggingface_hub import snapshot_download
from huggingface_hub.errors import StrictDataclassError
from safetensors import SafetensorError
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM, AutoTokenizer

from counterfoil.errors import CounterfoilError
from counterfoil.generators.sequence.attention import ATTENTION
from counterfoil.progress import track
from counterfoil.store.archive import MOST_BYTES

DATA_FILES = ("*.json", "*.txt", "*.model", "*.safetensors")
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


def load_pretrained(name: str) -> tuple[Any, Any]:
    """The model and the tokenizer of a hub name or a folder."""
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


def blank_body(config: dict[str, Any]) -> Any:
    """The layers that `config` describes, to be given their weights and an embedding."""
    with _BUILDING, torch.random.fork_rng([]), _quietly():
        narrow = _config_of(config | {"vocab_size": 1, "pad_token_id": None})
        return AutoModel.from_config(narrow, trust_remote_code=False, attn_implementation=ATTENTION)


def data_only(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config.items() if not key.startswith(_NOT_DATA)}


def _folder_of(name: str) -> Path:
    """The folder itself, or the hub's copy of a model's data files."""
    if (folder := Path(name).expanduser()).is_dir():
        return folder
    if folder.exists() or name.startswith(("/", ".", "~")) or "\\" in name or name.count("/") > 1:
        raise CounterfoilError(f"--pretrained: there is no folder {name}.")
    return Path(snapshot_download(name, allow_patterns=list(DATA_FILES), ignore_patterns="*/*"))


def _config_of(config: dict[str, Any]) -> Any:
    return AutoConfig.for_model(**data_only(config))


def _for_training(config: dict[str, Any]) -> dict[str, Any]:
    """Dropout costs a CPU more than it gains in so short a training, and PyTorch has GPT-2's GELU as one kernel."""
    without_dropout = {key: 0.0 for key, value in config.items() if "drop" in key and isinstance(value, float)}
    return config | without_dropout | {key: "gelu_pytorch_tanh" for key, value in config.items() if value == "gelu_new"}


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
