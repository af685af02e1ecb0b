"""Attention for one new token in bfloat16 on a CPU, where PyTorch's own kernel would take most of the writing time."""

from typing import Any

import numpy as np
import torch
from numba import njit
from torch import Tensor
from transformers import AttentionInterface, AttentionMaskInterface

from counterfoil.arrays import Array
from counterfoil.parallel import in_order

ATTENTION = "counterfoil"


def attend(
    module: Any, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, **options: Any
) -> tuple[Tensor, None]:
    """In Transformers' terms. Queries, keys and values are (windows, heads, tokens, size)."""
    plain = mask is None and query.shape[2] == 1 and query.is_cpu and query.dtype == torch.bfloat16
    if not (plain and _is_a_start(key) and _is_a_start(value)):
        return AttentionInterface()["sdpa"](module, query, key, value, mask, **options)
    queries = (query[:, :, 0].float() * (options.get("scaling") or query.shape[3] ** -0.5)).contiguous().numpy()
    heard = np.zeros((*queries.shape[:2], value.shape[3]), np.float32)
    keys, values = _whole(key), _whole(value)

    def work(part: slice) -> None:
        _attend(queries[part], keys[part], values[part], key.shape[2], heard[part])

    size = -(-len(queries) // torch.get_num_threads())
    parts = [slice(start, start + size) for start in range(0, len(queries), size)]
    list((in_order if len(parts) > 1 else map)(work, parts))
    return torch.from_numpy(heard).bfloat16()[:, None], None


def _is_a_start(tensor: Tensor) -> bool:
    """Whether these are the first tokens of a contiguous buffer, as a `Past` gives them."""
    (_, heads, _, size), (window, head, token, number) = tensor.shape, tensor.stride()
    return (window, token, number) == (heads * head, size, 1) and tensor.storage_offset() == 0


def _whole(tensor: Tensor) -> Array:
    windows, heads, _, size = tensor.shape
    return (
        tensor.as_strided((windows, heads, tensor.stride(1) // size, size), tensor.stride()).view(torch.uint16).numpy()
    )


@njit(cache=True, nogil=True, fastmath=True)
def _attend(queries: Array, keys: Array, values: Array, length: int, heard: Array) -> None:
    """A bfloat16 is the upper half of a float32."""
    weights, sharing = np.empty(length, np.float32), queries.shape[1] // keys.shape[1]
    for window in range(len(queries)):
        for head in range(queries.shape[1]):
            query, out = queries[window, head], heard[window, head]
            own_keys, own_values = keys[window, head // sharing], values[window, head // sharing]
            for token in range(length):
                score = np.float32(0)
                for place in range(len(query)):
                    score += query[place] * np.uint32(own_keys[token, place] << 16).view(np.float32)
                weights[token] = score
            highest, total = weights.max(), np.float32(0)
            for token in range(length):
                weight = np.exp(weights[token] - highest)
                total += weight
                for place in range(len(out)):
                    out[place] += weight * np.uint32(own_values[token, place] << 16).view(np.float32)
            out /= total


AttentionInterface.register(ATTENTION, attend)
AttentionMaskInterface.register(ATTENTION, AttentionMaskInterface()["sdpa"])
