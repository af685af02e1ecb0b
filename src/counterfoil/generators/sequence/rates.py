"""Small fitted tables: how often each value goes with a key, how often accounts repeat one, how round amounts are."""

import numpy as np
from scipy.ndimage import gaussian_filter1d

from counterfoil.arrays import Array
from counterfoil.generators.chain.steps import origins
from counterfoil.generators.columns.texture import Texture, roundness
from counterfoil.generators.ledger.catalog import codes_of
from counterfoil.prepare.rarity import FEWEST, reach
from counterfoil.store.record import Record, Stored

NEIGHBOURS = 3  # bins, over which an ordered value's chance is spread
FEWEST_TO_TELL = 3  # rows, that a stream never changes


def rates_of(
    key: Array,
    value: Array,
    account: Array,
    shape: tuple[int, int],
    *,
    ordered: bool = False,
    groups: Array | None = None,
) -> Array:
    """The chance of each value for each key, as (keys, values). A key of too few accounts gets the overall chances.

    Values that a key was not seen with get as much chance as those it was seen with once (Good-Turing), so a rule
    that always held goes on holding. That chance goes to neighbours if values are `ordered`, or stays in the `groups`
    of values that the key was seen with.
    """
    counts = np.bincount(key * shape[1] + value, minlength=shape[0] * shape[1]).reshape(shape).astype(float)
    overall = counts.sum(axis=0) if len(key) else np.ones(shape[1])
    unseen = overall * gaussian_filter1d(counts / overall.clip(1), NEIGHBOURS) if ordered else overall[None]
    if groups is not None:
        shares = np.array([np.bincount(groups, row) for row in counts]) / np.bincount(groups, overall).clip(1)
        unseen = overall * shares[:, groups]
    counts += (counts == 1).sum(axis=1, keepdims=True) * unseen / unseen.sum(axis=1, keepdims=True).clip(1e-12)
    counts[reach(key, account, shape[0]) < FEWEST] = overall
    return (counts / counts.sum(axis=1, keepdims=True)).astype(np.float32)


def draw_by(rates: Array, key: Array, rng: np.random.Generator) -> Array:
    """A value for each key, from weights of shape (keys, values)."""
    mass = np.cumsum(rates, axis=1, dtype=np.float64)
    steps = (mass / mass[:, -1:] + np.arange(len(rates))[:, None]).ravel()
    return (steps.searchsorted(key + rng.random(len(key)), "right") - key * rates.shape[1]).clip(max=rates.shape[1] - 1)


class Habits(Record):
    """By key, how often a row takes the value of an earlier row of its stream instead of a fresh one."""

    always: Stored  # the share of streams that never change
    chance: Stored  # for a row of the others

    @classmethod
    def fit(cls, stream: Array, key: Array, keys: int, real: Array, fresh: Array) -> "Habits":
        """`fresh` has values drawn for the same rows without any habit; they show how often chance alone repeats."""
        _, first, stream, rows = np.unique(stream, return_index=True, return_inverse=True, return_counts=True)
        changes, by_chance = (np.bincount(stream[codes_of([stream, values])[1]]) - 1 for values in (real, fresh))

        def beyond_chance(among: Array, seen: Array, expected: Array) -> Array:
            seen, expected = (np.bincount(key[first], among * counts, keys) for counts in (seen, expected))
            return ((expected - seen) / expected.clip(1)).clip(0, 1)

        telling = rows >= FEWEST_TO_TELL
        always = beyond_chance(telling * rows, changes > 0, by_chance > 0)
        overall = beyond_chance(rows > 0, changes, by_chance)
        return cls(always=always.round(2), chance=((overall - always) / (1 - always).clip(0.01)).clip(0).round(2))

    def follow(self, stream: Array, key: Array, fresh: Array, rng: np.random.Generator) -> Array:
        order = np.argsort(stream, kind="stable")
        start, place, key = stream[order].searchsorted(stream[order]), np.arange(len(order)), key[order]
        steady, repeats, which = rng.random((3, len(order)))
        repeats = (steady[start] < self.always[key]) | (repeats < self.chance[key])
        source = np.empty_like(order)
        source[order] = order[origins(np.where(repeats, start + (which * (place - start)).astype(np.int64), place))]
        return fresh[source]


class Rounding(Record):
    """By key, how often sizes are round or end like prices. Sizes are in steps of `step` minor units."""

    texture: Texture
    rates: Stored

    @classmethod
    def fit(cls, ticks: Array, key: Array, keys: int, account: Array, step: int, decimals: int) -> "Rounding":
        texture = roundness(step, decimals, 10.0 ** (decimals + 5) / step)
        return cls(texture=texture, rates=rates_of(key, texture.classify(ticks), account, (keys, len(texture.classes))))

    def draw(self, key: Array, low: Array, high: Array, rng: np.random.Generator) -> Array:
        return self.texture.place(draw_by(self.rates, key, rng), low.astype(np.int64), high.astype(np.int64), rng)
