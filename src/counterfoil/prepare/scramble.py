"""Random-looking numbers that depend on a key alone, so that a thing keeps its invented name wherever it comes up."""

import numpy as np

from counterfoil.arrays import Array


def scramble(keys: Array, salt: int | Array) -> Array:
    """The SplitMix64 finaliser (Steele, Lea and Flood, 2014) of key and salt, as non-negative int64."""
    mixed = keys.astype(np.uint64) * np.uint64(0x9E3779B97F4A7C15) + np.asarray(salt).astype(np.uint64)
    mixed = (mixed ^ (mixed >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ (mixed >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return ((mixed ^ (mixed >> np.uint64(31))) >> np.uint64(1)).astype(np.int64)
