"""The distribution of ordered bins given byte features: the building block of the default generators.

A bin is reached by yes/no decisions down a tree balanced by mass, and one booster makes all of them.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import model_validator

from counterfoil.arrays import Array
from counterfoil.store.record import Record, Stored
from counterfoil.trees import descent
from counterfoil.trees.bin_tree import EMPTY, balanced_trees
from counterfoil.trees.boosting import Decisions, Training, affordable, boost, enough_of
from counterfoil.trees.forest import Forest
from counterfoil.trees.lean import Lean
from counterfoil.trees.prior import best_prior

UNBOUNDED = 2**31


@dataclass(frozen=True)
class Given:
    """What is known about each row when its bin is drawn."""

    features: Array  # uint8 (features, rows)
    anchors: Sequence[Array] = ()  # related values in the target's own bins, or NO_ANCHOR
    low: Array | None = None  # the first and last bin allowed
    high: Array | None = None
    family: Array | None = None  # 0 or 1; each family reaches only its own bins, by a tree of its own

    def __len__(self) -> int:
        return self.features.shape[1]

    def take(self, rows: Array) -> "Given":
        low, high, family = (None if part is None else part[rows] for part in (self.low, self.high, self.family))
        return Given(self.features[:, rows], [anchor[rows] for anchor in self.anchors], low, high, family)


class Conditional(Record):
    """See the module. Decisions start from a table of rates, by node and by the value of one `context` feature."""

    nodes: Stored  # int64 (nodes, 5)
    roots: Stored  # of each family, then of each family's rare rows
    rare: int | None
    prior: Stored  # float32 margins (context values, nodes)
    context: int | None
    lean: Lean | None
    forest: Forest

    @model_validator(mode="after")
    def _stays_in_bounds(self) -> Self:
        count, children = len(self.nodes), self.nodes[:, [descent.LEFT, descent.RIGHT]]
        later = (children > np.arange(count)[:, None]) & (children < count)
        shapes = self.prior.shape == (1 if self.context is None else 256, count) and self.nodes.shape[1] == 5
        if not (shapes and ((children < 0) | later).all() and (self.roots < count).all()):
            raise ValueError("the tree of bins is inconsistent")
        return self

    @classmethod
    def fit(cls, bins: Array, given: Given, training: Training) -> "Conditional":
        bins = bins.astype(np.int64)
        nodes, roots, stand_ins = balanced_trees(bins, family := _families(given, training.rare))
        lean = Lean.fit(bins, given.features)
        if not (kept := enough_of(family >= 2)).all():
            bins, given, training = bins[kept], given.take(kept), training.take(kept)
        root, anchors, low, high = _arrays(given, roots, training.rare, lean)
        rows, at = descent.open_decisions(nodes, root, bins, np.minimum(low, bins), np.maximum(high, bins))
        answers = bins[rows] >= nodes[at, descent.SPLIT]
        context, prior, margins = best_prior(given.features, rows, at, answers, stand_ins, training)

        weights = affordable(rows, answers, margins, given.features, training.rare)
        used = np.flatnonzero((weights > 0) & np.isnan(stand_ins)[at])
        rows, at, answers, margins = rows[used], at[used], answers[used], margins[used]
        own = descent.NODE_FEATURES + len(anchors)
        features = np.empty((own + len(given.features), len(rows)), np.uint8)
        descent.describe(nodes, anchors, rows, at, margins, features)
        features[own:] = given.features[:, rows]
        rare = None if training.rare is None else own + training.rare
        forest = Forest.empty(len(features))
        if len(features) > descent.NODE_FEATURES:
            forest = boost(Decisions(features, answers, margins, training.folds[rows], weights[used]), training, rare)
        return cls(nodes=nodes, roots=roots, rare=training.rare, prior=prior, context=context, lean=lean, forest=forest)

    def leaning(self, margin: float) -> "Conditional":
        """Adds `margin` to every decision of the rows that are not rare. The model must have no anchors."""
        assert self.rare is not None
        leaf = Forest.constant(self.forest.width, margin).only_where(descent.NODE_FEATURES + self.rare, is_zero=True)
        return self.model_copy(update={"forest": self.forest.plus(leaf)})

    def draw(self, given: Given, rng: np.random.Generator) -> Array:
        """One bin for each row. Where no bin in the allowed range was ever seen, it is the nearest that was."""
        count = len(given)
        if not len(self.nodes) and given.family is None and self.rare is None:
            return np.full(count, 0 if self.roots[0] == EMPTY else ~self.roots[0])
        # Evenly spread numbers keep each bin's share near its rate, however rare it is.
        bins, chance = np.full(count, -1, np.int64), (rng.permutation(count) + rng.random(count)) / count
        self._descend(given, bins, chance)
        return bins

    def chance_of(self, bins: Array, given: Given) -> Array:
        """The probability of each row's bin."""
        chance = np.ones(len(bins))
        self._descend(given, np.maximum(bins, 0).astype(np.int64), chance)
        return chance

    def _descend(self, given: Given, bins: Array, chance: Array) -> None:
        root, anchors, low, high = _arrays(given, self.roots, self.rare, self.lean)
        features = np.ascontiguousarray(given.features)
        if descent.NODE_FEATURES + len(anchors) + len(features) != self.forest.width:
            raise ValueError("the features differ from those of training")
        context = np.zeros(len(bins), np.uint8) if self.context is None else features[self.context]
        model = self.nodes, root, self.prior, self.forest.arrays
        used = self.forest.used - descent.NODE_FEATURES - len(anchors)
        descent.descend(*model, features, used[used >= 0], anchors, context, low, high, bins, chance)


def _families(given: Given, rare: int | None) -> Array:
    family = np.zeros(len(given), np.int64) if given.family is None else given.family.astype(np.int64)
    return family if rare is None else family + 2 * (given.features[rare] > 0)


def _arrays(given: Given, roots: Array, rare: int | None, lean: Lean | None) -> tuple[Array, Array, Array, Array]:
    count = len(given)
    anchors = [*given.anchors, *([lean.anchor(given.features)] if lean else [])]
    low = np.zeros(count, np.int64) if given.low is None else given.low.astype(np.int64)
    high = np.full(count, UNBOUNDED) if given.high is None else np.maximum(given.high, low)
    return roots[_families(given, rare)], np.array(anchors, np.int64).reshape(len(anchors), count), low, high
