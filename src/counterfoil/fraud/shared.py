"""The classifiers that banks train together. They are plain arrays over bin codes, checked when they are read."""

from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from counterfoil.arrays import Array
from counterfoil.privacy.dpsgd import forward, layers_of
from counterfoil.store.record import Record, Stored

CODES = 256
LARGEST = 1e4  # of any input, weight or leaf
MOST_INPUTS, MOST_DEPTH = 4096, 8
ROWS_AT_ONCE = 4096


def require(array: Array, shape: tuple[int, ...], low: float = -LARGEST, high: float = LARGEST) -> None:
    if array.shape != shape or not ((array >= low) & (array <= high)).all():
        raise ValueError("an array has the wrong shape or is out of range")


def _require_columns(places: Array, columns: int) -> None:
    require(places, places.shape, 0, columns - 1)
    if places.dtype != np.int64:
        raise ValueError("places are whole numbers")


class Network(Record):
    """Input `i` is `tables[i, code]`, for the row's code in column `places[i]`.

    A row of inputs is then shortened to `radius`, and loses its part along `axis`, times the axis's squared length.
    """

    columns: int
    places: Stored
    tables: Stored
    radius: Annotated[float, Field(ge=1, le=LARGEST)]
    axis: Stored
    hidden: Annotated[list[Annotated[int, Field(ge=1, le=512)]], Field(max_length=4)]
    weights: Stored

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        inputs = self.places.size
        _require_columns(self.places, self.columns)
        require(self.places, (min(inputs, MOST_INPUTS),), 0, self.columns)
        require(self.tables, (inputs, CODES))
        require(self.axis, (inputs,), -1, 1)
        require(self.weights, (sum(layer.size for layer in self.layers(self.weights)),))
        self.tables, self.axis, self.weights = (own.astype("f") for own in (self.tables, self.axis, self.weights))
        return self

    def layers(self, weights: Array) -> list[Array]:
        return layers_of(weights, [self.places.size, *self.hidden, 1])

    def inputs(self, codes: Array) -> Array:
        inputs = self.tables.take(codes.take(self.places, axis=1) + np.arange(self.places.size) * CODES)
        inputs *= self.radius / np.sqrt(np.einsum("ij,ij->i", inputs, inputs)).clip(self.radius)[:, None]
        return inputs - np.outer(inputs @ self.axis, self.axis) if self.axis.any() else inputs

    def margins(self, codes: Array) -> Array:
        layers, parts = self.layers(self.weights), np.array_split(codes, 1 + len(codes) // ROWS_AT_ONCE)
        return np.concatenate([forward(layers, self.inputs(part))[-1][:, 0] for part in parts])

    def calibrated(self, slope: float, intercept: float) -> Self:
        weights = self.weights.copy()
        last = self.layers(weights)[-1]
        last *= slope
        last[-1] += intercept
        return self.model_copy(update={"weights": weights.clip(-LARGEST, LARGEST)})


class Forest(Record):
    """Trees that ask one question a level: `answers[tree, level, code]`, of the code in `places[tree, level]`."""

    columns: int
    base: Annotated[float, Field(ge=-LARGEST, le=LARGEST)]
    places: Stored
    answers: Stored
    leaves: Stored

    @model_validator(mode="after")
    def _is_whole(self) -> Self:
        trees, depth = self.places.shape
        _require_columns(self.places, self.columns)
        require(self.answers, (trees, min(depth, MOST_DEPTH), CODES), 0, 1)
        require(self.leaves, (trees, 2**depth))
        self.answers = self.answers.astype(np.uint8)
        return self

    def leaf(self, tree: int, by_column: Array) -> Array:
        """The leaf that each row reaches. `by_column` is (columns, rows)."""
        reached = np.zeros(by_column.shape[1], np.uint8)
        for level, (place, answer) in enumerate(zip(self.places[tree], self.answers[tree], strict=True)):
            reached |= (answer << level).take(by_column[place])
        return reached

    def margins(self, codes: Array) -> Array:
        by_column, total = np.ascontiguousarray(codes.T), np.full(len(codes), self.base)
        for tree in np.flatnonzero(self.leaves.any(axis=1)).tolist():
            total += self.leaves[tree].take(self.leaf(tree, by_column))
        return total

    def calibrated(self, slope: float, intercept: float) -> Self:
        return self.model_copy(update={"leaves": slope * self.leaves, "base": slope * self.base + intercept})


Shared = Network | Forest
