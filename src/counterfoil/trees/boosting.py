"""Training a forest on yes/no decisions, stopped early on held-out units."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.trees.forest import Forest

FOLDS = 6  # fold 0 is held out
MOST_DECISIONS = 300_000
SETTINGS = {
    "objective": "binary:logistic",
    "tree_method": "hist",
    "grow_policy": "lossguide",
    "max_depth": 10,
    "max_delta_step": 4,
    "base_score": 0.5,
    # Models are trained side by side instead, which scales better and gives the same trees on any machine.
    "nthread": 1,
}
FEW_RARE_DECISIONS = 150
ROUNDS_PER_CHECK = 4
LEAST_GAIN = 3e-4  # share of the loss, per check


@dataclass(frozen=True)
class Recipe:
    most_decisions: float
    learning_rate: float
    leaves: int
    shrinkage: float
    rounds: int
    patience: int  # checks without a gain
    refit: bool  # start again with the held-out fold included, rather than go on with it


# Few decisions are cheap to learn from and each one counts, so they get small steps.
RECIPES = (
    Recipe(5_000, 0.12, 32, 1, rounds=200, patience=5, refit=True),
    Recipe(40_000, 0.15, 32, 3, rounds=200, patience=2, refit=True),
    Recipe(np.inf, 0.4, 64, 15, rounds=64, patience=2, refit=False),
)


@dataclass(frozen=True)
class Training:
    """How rows are used in training."""

    folds: Array  # the same for all rows of a unit
    deadline: float = np.inf  # on the monotonic clock
    # The best held-out loss leaves relations blurred. Going further sharpens them, but with few units it also
    # brings draws closer to those units. 0 stops early and prunes; 1 is for large tables; 2 is the most.
    eagerness: float = 0
    contexts: Sequence[int] = ()  # features that might nearly fix the target
    rare: int | None = None  # a feature that is above 0 in a small class of rows that must get its due

    def take(self, rows: Array) -> "Training":
        return replace(self, folds=self.folds[rows])


def folds_of(units: Array, rng: np.random.Generator) -> Array:
    """Deal units (codes from 0) evenly into folds, and give each row its unit's."""
    return (rng.permutation(units.max(initial=0) + 1) % FOLDS).astype(np.uint8)[units]


@dataclass(frozen=True)
class Decisions:
    """Training examples: features (width, rows), the answers, their starting margins and their folds."""

    features: Array
    answers: Array
    margins: Array
    folds: Array

    def take(self, rows: Array) -> "Decisions":
        return Decisions(self.features[:, rows], self.answers[rows], self.margins[rows], self.folds[rows])


def affordable(rows: Array, features: Array, rare: int | None) -> Array:
    """Which decisions to train on, given the row of each: those of evenly spread rows, and of all rare ones."""
    return evenly_spread(features, MOST_DECISIONS / max(len(rows), 1), rare)[rows]


def evenly_spread(features: Array, share: float, rare: int | None) -> Array:
    """Marks a share of the rows, and all rare ones."""
    kept = np.arange(features.shape[1]) * 0.6180339887498949 % 1 < share
    return kept if rare is None else kept | (features[rare] > 0)


def boost(decisions: Decisions, training: Training, rare: int | None) -> Forest:
    """Add trees while they help on the held-out fold, and until the deadline.

    Rows whose feature `rare` is above 0, such as frauds, would be drowned out, so they get trees of their own:
    on top of the other rows' trees or in their place, whichever does better.
    """
    if rare is None or not (is_rare := decisions.features[rare] > 0).any():
        return _boost(decisions, training)[0]
    common, own = _boost(decisions.take(np.flatnonzero(~is_rare)), training)[0], decisions.take(np.flatnonzero(is_rare))
    if len(own.folds) < FEW_RARE_DECISIONS:
        training = replace(training, eagerness=0)
    instead, loss_instead = _boost(own, training)
    on_top, loss_on_top = _boost(replace(own, margins=own.margins + common.margins(own.features)), training)
    if loss_on_top < loss_instead:
        return common.plus(on_top.only_where(rare, is_zero=False))
    return common.only_where(rare, is_zero=True).plus(instead.only_where(rare, is_zero=False))


def _boost(decisions: Decisions, training: Training) -> tuple[Forest, float]:
    """The forest and its held-out loss."""
    width, held = len(decisions.features), decisions.folds == 0
    if held.all() or not held.any() or time.monotonic() > training.deadline:
        return Forest.empty(width), np.inf
    if not len(varying := np.flatnonzero(np.ptp(decisions.features, axis=1))):
        return Forest.empty(width), np.inf
    import xgboost as xgb  # slow to import, and sampling does not need it

    def matrix(rows: Array) -> Any:
        features = decisions.features[varying].T[rows].astype(np.float32, order="C")
        return xgb.DMatrix(features, decisions.answers[rows], base_margin=decisions.margins[rows], nthread=1)

    recipe, caution = next(r for r in RECIPES if len(held) <= r.most_decisions), max(1 - training.eagerness, 0)
    settings = SETTINGS | {
        "learning_rate": recipe.learning_rate,
        "max_leaves": recipe.leaves // (1 + round(3 * caution)),
        "reg_lambda": recipe.shrinkage + 3 * caution,
        "min_child_weight": 0.1 + caution,
        "min_split_loss": 2 * caution,
    }
    train, check, sign = matrix(~held), matrix(held), np.where(decisions.answers[held], -1, 1).astype(np.float32)
    booster = xgb.Booster(settings, [train, check])
    best_loss, best_rounds, stale = np.logaddexp(0, sign * decisions.margins[held]).sum(), 0, 0
    for rounds in range(1, recipe.rounds + 1):
        booster.update(train, rounds)
        late = time.monotonic() > training.deadline
        if rounds % ROUNDS_PER_CHECK and not late:
            continue
        loss = np.logaddexp(0, sign * booster.predict(check, output_margin=True)).sum()
        stale += 1
        if loss < best_loss * (1 - LEAST_GAIN):
            best_loss, best_rounds, stale = loss, rounds, 0
        if stale == recipe.patience or late:
            break
    if not best_rounds:
        return Forest.empty(width), float(best_loss)

    booster = booster[:best_rounds]
    more = int(best_rounds * (1 + 0.6 * training.eagerness if recipe.refit else 0.3 * training.eagerness))
    if more and not late:
        everything = matrix(np.ones_like(held))
        longer = xgb.Booster(settings, [everything], model_file=None if recipe.refit else booster)
        for rounds in range(more):
            if time.monotonic() > training.deadline:
                break
            longer.update(everything, rounds)
        booster = longer if longer.num_boosted_rounds() >= best_rounds else booster
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return _as_forest(trees, varying, width), float(best_loss)


def _as_forest(trees: list[dict[str, Any]], varying: Array, width: int) -> Forest:
    def joined(key: str) -> Array:
        return np.concatenate([[], *(tree[key] for tree in trees)])

    left, conditions = joined("left_children"), joined("split_conditions")
    is_split = left > 0
    assert (joined("right_children") == left + 1)[is_split].all()
    return Forest(
        width=width,
        starts=np.cumsum([0, *(len(tree["left_children"]) for tree in trees)]).astype(np.int32),
        feature=varying[np.where(is_split, joined("split_indices"), 0).astype(int)].astype(np.int32),
        # XGBoost goes left when the feature is under the condition.
        threshold=np.where(is_split, np.ceil(conditions) - 1, 0).clip(0, 255).astype(np.uint8),
        left=np.where(is_split, left, 0).astype(np.uint8),
        value=np.where(is_split, 0, conditions).astype(np.float32),
    )
