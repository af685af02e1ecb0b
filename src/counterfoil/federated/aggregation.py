"""From the banks' replies to one. Every bank counts alike, so none can gain weight by claiming to be large."""

import numpy as np

from counterfoil.arrays import Array

FEWEST_FOR_ROBUST = 3
FAR = 2.0  # times the distance that the median bank has


def mean(replies: Array) -> tuple[Array, Array]:
    """The combined reply of (banks, numbers), and which banks were left out of it."""
    return replies.mean(axis=0), np.zeros(len(replies), bool)


def robust(replies: Array) -> tuple[Array, Array]:
    """Leave out the minority that lies far from the median reply. Bad banks may also hide among the rest, so each
    number loses its extremes at both ends: a quarter of the banks, less those already left out."""
    distances = np.linalg.norm(replies - np.median(replies, axis=0), axis=1)
    far = distances > FAR * np.median(distances)
    kept = np.sort(replies[~far], axis=0)
    trim = int(np.clip(max(1, len(replies) // 4) - far.sum(), 0, (len(kept) - 1) // 2))
    return kept[trim : len(kept) - trim].mean(axis=0), far


AGGREGATIONS = {"mean": mean, "robust": robust}
