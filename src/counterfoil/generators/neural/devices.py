"""The CPU or a GPU: choosing one, and working on it without disturbing the caller's state."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from counterfoil.errors import CounterfoilError


def present_devices() -> list[str]:
    # PyTorch also counts GPUs that it cannot use, such as those whose driver is too old for it.
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    return ["cpu", *(f"cuda:{number}" for number in range(gpus))]


def device_named(name: str | None) -> torch.device:
    name, present = (name or "auto").strip().lower(), present_devices()
    if len(present) > 1 and name in ("auto", "cuda", "gpu"):
        return torch.device("cuda", torch.cuda.current_device())
    if name not in ("auto", *present):
        build = "" if torch.backends.cuda.is_built() else " This build of PyTorch has no CUDA."
        raise CounterfoilError(f"--device: PyTorch finds no device {name!r} here. It has {', '.join(present)}.{build}")
    return torch.device("cpu" if name == "auto" else name)


@contextmanager
def working_on(device: torch.device, when_full: str) -> Iterator[None]:
    """A GPU is made the current one, which is the one that PyTorch seeds and whose abilities it reports."""
    try:
        with torch.cuda.device(device if device.type == "cuda" else -1):
            yield
    except torch.OutOfMemoryError:
        raise CounterfoilError(f"{device} has too little free memory. {when_full}") from None


@contextmanager
def seeded_device(name: str | None, rng: np.random.Generator) -> Iterator[torch.device]:
    """The device to train on. Inside, PyTorch's random numbers follow `rng`; afterwards they are the caller's again."""
    device, seed = device_named(name), int(rng.integers(2**62))
    gpus = [device] if device.type == "cuda" else []
    with working_on(device, "Try --device cpu."), torch.random.fork_rng(gpus, device_type="cuda"), torch.enable_grad():
        torch.default_generator.manual_seed(seed)  # `torch.manual_seed` would seed every other GPU too
        if gpus:
            torch.cuda.manual_seed(seed)
        yield device


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_bf16", "amx_bf16"))
