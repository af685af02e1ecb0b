"""What the two token networks have in common."""

from torch import Tensor, nn


class Past:
    """Each layer's keys and values so far, as (windows, heads, tokens, size), in buffers that are filled in place."""

    def __init__(self, room: int) -> None:
        self.room, self.length = room, 0
        self.layers: dict[int, list[Tensor]] = {}

    def extend(self, layer: int, keys: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
        """Add the tokens that are being read, and give all."""
        if layer not in self.layers:
            self.layers[layer] = [new.new_empty(*new.shape[:2], self.room, new.shape[3]) for new in (keys, values)]
        end, (all_keys, all_values) = self.length + keys.shape[2], self.layers[layer]
        all_keys[:, :, self.length : end], all_values[:, :, self.length : end] = keys, values
        return all_keys[:, :, :end], all_values[:, :, :end]

    def keep(self, windows: Tensor) -> None:
        for buffers in self.layers.values():
            for place, buffer in enumerate(buffers):
                buffer[: len(windows), :, : self.length] = buffer[windows, :, : self.length]
                buffers[place] = buffer[: len(windows)]


class Network(nn.Module):
    """Calling it with (windows, tokens) and a `Past` or None gives a state after each token."""

    head: Tensor  # (tokens, size of a state)

    def logits(self, states: Tensor, tokens: Tensor) -> Tensor:
        """Of these tokens alone."""
        return states.float() @ self.head[tokens].float().T
