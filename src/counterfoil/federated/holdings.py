"""A bank's labelled rows, grouped by the unit that is protected."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.fraud.bins import Bins, encode
from counterfoil.fraud.examples import examples_of
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.shared import ROWS_AT_ONCE
from counterfoil.privacy.noise import poisson_sample


@dataclass
class Holdings:
    """`units` is each row's unit, ascending, and `sizes` each unit's rows. Both are None where a unit is a row."""

    features: pl.DataFrame
    fraud: Array
    units: Array | None = None
    sizes: Array | None = None
    _coded: tuple[list[object], Array] | None = None

    @classmethod
    def of(cls, frame: pl.DataFrame, inputs: Inputs) -> Self:
        roles = inputs.data.roles
        if inputs.history:
            # In time order already, the way a file runs is not guessed from all of its accounts together.
            frame = frame.sort(str(roles.time), maintain_order=True, nulls_last=False)
        examples = examples_of(frame, inputs)
        if roles.account is None:
            return cls(examples.features, examples.fraud)
        examples = examples.take(np.argsort(examples.owner, kind="stable"))
        _, units, sizes = np.unique(examples.owner, return_inverse=True, return_counts=True)
        return cls(examples.features, examples.fraud, units, sizes)

    def codes(self, bins: list[Bins]) -> Array:
        """(rows, columns). The bins stay the same all through training, so the last codes are kept."""
        key: list[object] = [vars(own) | {"edges": own.edges is not None and own.edges.tobytes()} for own in bins]
        if self._coded is None or self._coded[0] != key:
            self._coded = key, encode(bins, self.features)
        return self._coded[1]

    def sample(self, rate: float) -> Iterator[tuple[Array, Array | None]]:
        """A Poisson sample of units, in parts that fit the processor's cache: their rows, and their sizes."""
        if self.sizes is None:
            rows = poisson_sample(len(self.fraud), rate)
            yield from ((part, None) for part in np.array_split(rows, 1 + len(rows) // ROWS_AT_ONCE))
            return
        chosen, ends = poisson_sample(len(self.sizes), rate), np.cumsum(self.sizes)
        for part in np.array_split(chosen, 1 + self.sizes[chosen].sum() // ROWS_AT_ONCE):
            sizes = self.sizes[part]
            yield np.arange(sizes.sum()) + (ends[part] - np.cumsum(sizes)).repeat(sizes), sizes

    def clipped_totals(self, cells: Array, size: int, amounts: list[Array], reach: float) -> Array:
        """(amounts, size): the rows' amounts summed by cell, each unit's share cut to an L2 norm of `reach`."""
        if self.units is None or self.sizes is None:
            factors = reach / np.maximum(reach, np.sqrt(sum(amount**2 for amount in amounts)))
            return np.array([np.bincount(cells, amount * factors, size) for amount in amounts])
        places, units = self.units * size + cells, len(self.sizes)
        own = np.array([np.bincount(places, amount, units * size).reshape(units, size) for amount in amounts])
        factors = reach / np.maximum(reach, np.sqrt(np.einsum("auc,auc->u", own, own)))
        return factors @ own
