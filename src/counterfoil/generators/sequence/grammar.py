"""Which tokens may come next. Training and writing both weigh only those, so every row parses."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.store.record import Record, Stored

END = -1


class Spelling(Record):
    """The tokens of one field's values."""

    tokens: Stored  # the ones that it uses
    places: Stored  # (longest + 1, values): places in `tokens`, and END after the last

    @classmethod
    def of(cls, spelled: list[list[int]]) -> "Spelling":
        if not all(spelled) or any(later[: len(one)] == one for one, later in pairwise(sorted(spelled))):
            raise CounterfoilError("The pretrained model's tokenizer cannot tell all values apart. Use another one.")
        tokens = np.unique(np.concatenate(spelled))
        places = np.full((max(map(len, spelled)) + 1, len(spelled)), END, np.int32)
        for value, own in enumerate(spelled):
            places[: len(own), value] = tokens.searchsorted(own)
        return cls(tokens=tokens, places=places)

    def lengths(self, values: Array) -> Array:
        return (self.places != END).sum(axis=0)[values]

    def mass(self, weights: Array, depth: Array | int) -> Array:
        """(rows, tokens): how much of the weight of the values goes on with each token, `depth` tokens in."""
        count, width = len(weights), len(self.tokens)
        rows, values = np.nonzero(weights)
        token = self.places[np.broadcast_to(depth, count)[rows], values]
        return np.bincount(rows * width + token, weights[rows, values], count * width).reshape(count, width)

    def narrowed(self, weights: Array, depth: Array | int, chosen: Array) -> Array:
        return weights * (self.places[depth] == chosen[:, None])


def spellings_of(
    fields: list[list[list[str]]], tokenize: Callable[[int, str], list[int]]
) -> tuple[list[Spelling], Array]:
    """Each field's spelling in tokens that count from 0, and which of the tokenizer's own those are."""
    spelled = [
        [[token for word in words for token in tokenize(place, word)] for words in field]
        for place, field in enumerate(fields)
    ]
    spellings = [Spelling.of(field) for field in spelled]
    used = np.unique(np.concatenate([spelling.tokens for spelling in spellings]))
    for spelling in spellings:
        spelling.tokens = used.searchsorted(spelling.tokens)
    return spellings, used


def spell(spellings: list[Spelling], codes: Array) -> Array:
    """(rows, width): the tokens of rows of codes, one field after another, with gaps of END."""
    return np.hstack(
        [np.append(one.tokens, END)[one.places[:-1, values].T] for one, values in zip(spellings, codes.T, strict=True)]
    )


def windows(header: Array, rows: Array, present: Array) -> tuple[Array, Array, Array]:
    """Spelled headers, each followed by those of its (windows, rows, width) rows that are present.

    Gives the tokens without gaps and padded with 0, each window's length, and where each place of `rows` went.
    """
    spread = np.hstack([header, np.where(present[:, :, None], rows, END).reshape(len(header), -1)])
    kept = spread != END
    position = np.cumsum(kept, axis=1) - 1
    tokens = np.zeros((len(header), position.max() + 1), np.int64)
    tokens[np.nonzero(kept)[0], position[kept]] = spread[kept]
    return tokens, position[:, -1] + 1, position[:, header.shape[1] :].reshape(rows.shape)
