"""A stand-in for a GPU, on which a whole fit can run. PyTorch's `meta` and fake tensors have no values to score.

The numbers stay on the CPU. Tensors that were sent to "cuda" are marked, and follow CUDA's rules: they mix with no
others, do not turn into arrays unasked, have random numbers of their own, and are saved as CUDA tensors.
It says nothing about CUDA's kernels.
"""

from contextlib import contextmanager, nullcontext

import pytest
import torch
import torch._dynamo  # an optimizer imports it, and it must not find a GPU then
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

GPU = torch.device("cuda", 0)
MAY_MIX = ("copy_", "data", "_has_compatible_shallow_copy_type", "_parse_to")


def on_gpu(tensor):
    return hasattr(tensor.untyped_storage(), "on_gpu")


def tensors_in(*values):
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, torch.Tensor)]


def marked(result):
    for tensor in tensors_in(result):
        tensor.untyped_storage().on_gpu = True
    return result


class PretendGpu(TorchFunctionMode):
    def __init__(self):
        super().__init__()
        self.generator = torch.Generator()

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        name = function.__self__.__name__ if function.__name__ in ("__get__", "__set__") else function.__name__
        if name in MAY_MIX:
            return function(*args, **kwargs)
        if name in ("to", "cpu"):
            return self.moved(*args, **kwargs | ({"device": "cpu"} if name == "cpu" else {}))
        tensors = tensors_in(args, kwargs)
        if kwargs.get("device") is not None:
            if torch.device(kwargs["device"]).type != "cuda":
                return function(*args, **kwargs)
            kwargs |= {"device": "cpu"}
        elif not any(map(on_gpu, tensors)):
            return function(*args, **kwargs)
        elif name in ("device", "is_cpu"):
            return GPU if name == "device" else False
        elif name in ("numpy", "__array__") and not kwargs.get("force"):
            raise TypeError("A tensor on the GPU is no array.")
        elif not all(on_gpu(each) or not each.dim() for each in (tensors[:1] if name == "__getitem__" else tensors)):
            raise RuntimeError(f"{name} got tensors on two devices.")
        with self.own_chance() if "rand" in name or "dropout" in name else nullcontext():
            return marked(function(*args, **kwargs))

    def moved(self, tensor, *args, copy=False, **kwargs):
        device, dtype, *_ = torch._C._nn._parse_to(*args, **kwargs)
        to_gpu = device.type == "cuda" if device else on_gpu(tensor)
        result = tensor.to(dtype or tensor.dtype, copy=copy or to_gpu != on_gpu(tensor))
        return marked(result) if to_gpu else result

    @contextmanager
    def own_chance(self):
        with torch.random.fork_rng([]):
            torch.set_rng_state(self.generator.get_state())
            yield
            self.generator.set_state(torch.get_rng_state())


@contextmanager
def pretend_gpu():
    mode = PretendGpu()
    answers = {
        "is_available": lambda: True,
        "device_count": lambda: 1,
        "current_device": lambda: 0,
        "device": lambda _: nullcontext(),
        "is_bf16_supported": lambda **_: True,
        "is_current_stream_capturing": lambda: False,
        "manual_seed": mode.generator.manual_seed,
        "get_rng_state": lambda *_: mode.generator.get_state(),
        "set_rng_state": lambda state, *_: mode.generator.set_state(state),
    }
    with pytest.MonkeyPatch.context() as patch, mode:
        for name, answer in answers.items():
            patch.setattr(torch.cuda, name, answer)
        patch.setattr(torch.serialization, "location_tag", lambda part: "cuda:0" if hasattr(part, "on_gpu") else "cpu")
        yield
