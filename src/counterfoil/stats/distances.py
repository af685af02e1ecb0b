"""Distances between two distributions. Counts are given per cell, along the last axis."""

import numpy as np
from scipy.special import chdtrc

from counterfoil.arrays import Array


def shares(counts: Array) -> Array:
    return counts / np.maximum(counts.sum(axis=-1, keepdims=True), 1e-300)


def total_variation(first: Array, second: Array) -> Array:
    """The share of one distribution that must move to give the other. It is 1 if only one of them is empty."""
    excess = shares(first) - shares(second)
    return np.maximum(excess.clip(0).sum(axis=-1), (-excess).clip(0).sum(axis=-1))


def kolmogorov_smirnov(first: Array, second: Array) -> Array:
    """The widest gap between the cumulative shares of ordered cells."""
    return np.abs((shares(first) - shares(second)).cumsum(axis=-1)).max(axis=-1)


def chi_square(table: Array) -> tuple[float, float, float]:
    """Pearson's statistic for a two-way table of counts, its p-value, and Cramér's V."""
    table = table[table.any(axis=1)][:, table.any(axis=0)]
    if min(table.shape) < 2:
        return 0.0, 1.0, 0.0
    expected = independent(table)
    statistic = float(((table - expected) ** 2 / expected).sum())
    p_value = chdtrc((table.shape[0] - 1) * (table.shape[1] - 1), statistic)
    return statistic, float(p_value), float(np.sqrt(statistic / table.sum() / (min(table.shape) - 1)))


def independent(table: Array) -> Array:
    """The counts that a two-way table would hold if its rows and columns were unrelated."""
    return np.outer(table.sum(axis=1), shares(table.sum(axis=0)))


def mutual_information(table: Array) -> float:
    """In bits, between the rows and the columns of a two-way table."""
    seen = table > 0
    return float(table[seen] @ np.log2(table[seen] / independent(table)[seen]) / table.sum())


def moments(values: Array) -> Array:
    """Sums from which `correlations` works, over the rows where both columns of a pair are filled. They add up."""
    filled, values = np.isfinite(values).astype(float), np.nan_to_num(values)
    return np.stack([filled.T @ filled, values.T @ filled, (values**2).T @ filled, values.T @ values])


def correlations(sums: Array) -> Array:
    """Pearson's matrix from `moments`, for any leading axes. A constant column is correlated with nothing."""
    count, total, squares, products = np.moveaxis(sums, -3, 0)
    spread = count * squares - total**2
    spread = np.where(spread > 1e-12 * count * squares, spread, np.inf)
    return (count * products - total * total.mT) / np.sqrt(spread * spread.mT)


def squared_distances(first: Array, second: Array) -> Array:
    return ((first**2).sum(axis=1)[:, None] + (second**2).sum(axis=1) - 2 * first @ second.T).clip(0)
