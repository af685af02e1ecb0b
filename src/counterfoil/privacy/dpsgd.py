"""One step of DP-SGD (Abadi et al. 2016) for a ReLU network with one output in log odds.

A layer is one (inputs + 1, outputs) matrix whose last row is the bias. No row's own gradient is ever built: for a
dense layer its norm is the product of two norms, and the clipped sum is one matrix product.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.special import expit

from counterfoil.arrays import Array
from counterfoil.privacy.noise import noisy

MOST_CELLS = 4_000_000  # of accounts' own gradients, held at once
COUNT_SHARE = 0.05  # of a step's budget, for the counts that adaptive clipping needs
# Three guards against single precision carrying a unit past its threshold: by rounding, by a square that underflows
# beside a huge one, and by huge gradients of its rows that cancel in its norm but not in the batch's sum.
MARGIN, UNDERFLOW, MOST_CANCELLED = 1 - 1e-4, 1e-36, 300

Part = tuple[Array, Array, Array | None]  # of a batch, in whole units: inputs, labels and sizes


def layers_of(weights: Array, widths: list[int]) -> list[Array]:
    """Views of a flat vector as the layers between `widths`."""
    shapes = [(inputs + 1, outputs) for inputs, outputs in pairwise(widths)]
    ends = np.cumsum([rows * columns for rows, columns in shapes])
    return [part.reshape(shape) for part, shape in zip(np.split(weights, ends[:-1]), shapes, strict=True)]


def forward(layers: list[Array], inputs: Array) -> list[Array]:
    """What goes into each layer, and last the (rows, 1) log odds."""
    flow = [inputs]
    for place, layer in enumerate(layers, 1):
        out = flow[-1] @ layer[:-1]
        out += layer[-1]
        flow.append(out if place == len(layers) else np.maximum(out, 0, out=out))
    return flow


@dataclass
class Clipping:
    """One threshold for the whole gradient, or one for each layer.

    With `scales`, one a weight, gradients are divided by them before clipping, and the noise is multiplied by them.
    With `counted`, a step also releases how many units were within each threshold.
    """

    thresholds: Array
    scales: list[Array] | None = None
    counted: bool = False


def clipped_sum(
    layers: list[Array], inputs: Array, fraud: Array, sizes: Array | None, clipping: Clipping
) -> tuple[list[Array], Array]:
    """The sum of the units' clipped gradients of the log loss, and for each threshold how many units were within it.

    `sizes` are the lengths of the runs of rows that make up each unit, or None where a unit is a row.
    A unit whose gradient is not finite adds nothing.
    """
    with np.errstate(all="ignore"):
        *flow, odds = forward(layers, inputs)
        errors = [expit(odds) - fraud[:, None]]
        for layer, before in zip(layers[:0:-1], flow[:0:-1], strict=True):
            back = errors[0] * layer[:-1].T if layer.shape[1] == 1 else errors[0] @ layer[:-1].T
            back *= before > 0
            errors.insert(0, back)
        scales: Sequence[Array | None] = clipping.scales or (None,) * len(layers)
        squares = np.array([_squared_norms(*own, sizes) for own in zip(flow, errors, scales, strict=True)])
        norms = np.sqrt(squares.sum(axis=0, keepdims=True) if len(clipping.thresholds) == 1 else squares)
        factors = np.minimum(1, MARGIN * clipping.thresholds[:, None] / norms).astype(inputs.dtype)
    within = (norms <= clipping.thresholds[:, None]).sum(axis=1)
    sound = np.isfinite(norms).all(axis=0)
    if sizes is not None:
        factors, sound = factors.repeat(sizes, axis=1), sound.repeat(sizes)
    if not sound.all():
        flow, errors, factors = [own[sound] for own in flow], [own[sound] for own in errors], factors[:, sound]
    sums = []
    for before, error, factor in zip(flow, errors, np.broadcast_to(factors, (len(layers), len(flow[0]))), strict=True):
        error *= factor[:, None]
        sums.append(np.vstack([before.T @ error, error.sum(axis=0)]))
    return sums, within


def _squared_norms(before: Array, error: Array, scales: Array | None, sizes: Array | None) -> Array:
    """Each unit's squared norm of one layer's gradient."""
    weight = None if scales is None else scales**-2
    if weight is None:
        of_rows = (np.einsum("ij,ij->i", before, before) + 1) * (np.einsum("ij,ij->i", error, error) + UNDERFLOW)
    else:
        of_rows = np.einsum("ij,ij->i", before**2 @ weight[:-1] + weight[-1], error**2 + UNDERFLOW)
    if sizes is None or not len(sizes):
        return of_rows
    squares, starts = np.zeros(len(sizes), before.dtype), np.cumsum(sizes) - sizes
    for size in np.unique(sizes):  # units of one size make one stack of matrix products
        alike = np.flatnonzero(sizes == size)
        for units in np.array_split(alike, 1 + len(alike) * before.shape[1] * error.shape[1] // MOST_CELLS):
            rows = starts[units, None] + np.arange(size)
            own = error[rows]
            gradients = np.concatenate([before[rows].swapaxes(1, 2) @ own, own.sum(axis=1, keepdims=True)], axis=1)
            squares[units] = (gradients**2 if weight is None else gradients**2 * weight).sum(axis=(1, 2))
    return np.maximum(squares, (np.add.reduceat(np.sqrt(of_rows), starts) / MOST_CANCELLED) ** 2)


def private_gradient(
    layers: list[Array], batch: Iterable[Part], clipping: Clipping, noise_multiplier: float
) -> tuple[Array, Array]:
    """The noisy clipped sum as a flat vector, and any noisy counts: the units within a threshold, less half of all.

    They share a batch, so together they are one Gaussian release with `noise_multiplier`.
    """
    blocks = len(clipping.thresholds)
    sums, counts = [np.zeros(layer.shape) for layer in layers], np.zeros(blocks)
    for inputs, fraud, sizes in batch:
        own, within = clipped_sum(layers, inputs, fraud, sizes, clipping)
        sums = [total + more for total, more in zip(sums, own, strict=True)]
        counts += within - len(inputs if sizes is None else sizes) / 2
    if clipping.counted:
        counts = noisy(counts, noise_multiplier * (blocks / COUNT_SHARE) ** 0.5 / 2)
        noise_multiplier /= (1 - COUNT_SHARE) ** 0.5
    deviations = np.broadcast_to(noise_multiplier * blocks**0.5 * clipping.thresholds, len(layers))
    parts = zip(sums, clipping.scales or [np.ones(1)] * len(layers), deviations, strict=True)
    gradient = np.concatenate([(noisy(total / scale, deviation) * scale).ravel() for total, scale, deviation in parts])
    return gradient, counts if clipping.counted else np.zeros(0)
