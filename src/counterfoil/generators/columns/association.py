"""How strongly columns go together, and an order of categories that puts alike ones side by side."""

import numpy as np
from scipy.special import xlogy

from counterfoil.arrays import Array
from counterfoil.prepare.table import Codes, Field

LEVELS = 32
PROFILE_SHRINKAGE = 3  # rows' worth of the average, in each category's profile


def coarse(values: Array, field: Field) -> Array:
    """At most LEVELS codes: the commonest categories, or quantiles."""
    if isinstance(field, Codes):
        rank = np.argsort(np.argsort(-np.bincount(values, minlength=field.size), kind="stable"))
        return rank.clip(max=LEVELS - 1)[values]
    present = np.sort(values[~np.isnan(values)])
    distinct = np.unique(present)
    edges = (
        distinct if len(distinct) < LEVELS else np.unique(present[np.arange(LEVELS - 1) * len(present) // (LEVELS - 1)])
    )
    return np.where(np.isnan(values), 0, edges.searchsorted(values, "right"))


def entropy(counts: Array) -> float:
    return float(np.log(counts.sum()) - xlogy(counts, counts).sum() / counts.sum())


def mutual_information(levels: list[Array]) -> Array:
    """Between all pairs of coarse columns, less what chance gives. The diagonal has the entropies."""
    counts = [np.bincount(column) for column in levels]
    own, freedom = [entropy(count) for count in counts], [np.count_nonzero(count) - 1 for count in counts]
    matrix = np.diag(own)
    for a, first in enumerate(levels):
        shifted = first * LEVELS
        for b in range(a):
            shared = own[a] + own[b] - entropy(np.bincount(shifted + levels[b]))
            matrix[a, b] = matrix[b, a] = max(shared - freedom[a] * freedom[b] / (2 * len(first)), 0)
    return matrix


def behaviour_order(codes: Array, size: int, others: list[Array]) -> Array:
    """Codes along the first axis of a correspondence analysis against coarse `others`."""
    if size <= 2 or not others:
        return np.arange(size)
    counts = np.bincount(codes, minlength=size)[:, None]
    blocks = []
    for other in others:
        table = np.bincount(codes * LEVELS + other, minlength=size * LEVELS).reshape(size, LEVELS)
        overall = table.sum(axis=0) / len(codes)
        used = overall > 0
        blocks.append(((table - counts * overall)[:, used] / np.sqrt(overall[used])).astype(np.float32))
    profiles = np.hstack(blocks) / (counts + PROFILE_SHRINKAGE).astype(np.float32)
    weighted = profiles * np.sqrt(counts, dtype=np.float32)
    if size < weighted.shape[1]:  # the smaller of the two Gram matrices gives the same axis
        axis = np.linalg.eigh(weighted @ weighted.T)[1][:, -1] @ weighted
    else:
        axis = np.linalg.eigh(weighted.T @ weighted)[1][:, -1]
    return np.argsort(profiles @ (axis * np.sign(axis[np.abs(axis).argmax()])), kind="stable")
