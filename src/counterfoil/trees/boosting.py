"""Training a forest on yes/no decisions, stopped early on held-out units."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit

from counterfoil.arrays import Array
from counterfoil.trees.forest import Forest

FOLDS = 6  # fold 0 is held out
MOST_ROWS = 400_000
ALWAYS_USED_ROWS, MOST_DECISIONS = 100_000, 270_000
HARD, LEAST_WORTH = 0.3, 0.1  # a decision whose rate is this far from its answer is always worth its place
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
    most_decisions: float  # by weight
    learning_rate: float
    leaves: int
    shrinkage: float
    rounds: int
    patience: int  # checks without a gain
    refit: bool  # start again with the held-out fold included, rather than go on with it
    further: float  # the share of rounds that each step of eagerness adds

    def settings(self, eagerness: float) -> dict[str, Any]:
        caution = max(1 - eagerness, 0)
        return SETTINGS | {
            "learning_rate": self.learning_rate,
            "max_leaves": self.leaves // (1 + round(3 * caution)),
            "reg_lambda": self.shrinkage + 3 * caution,
            "min_child_weight": 0.1 + caution,
            "min_split_loss": 2 * caution,
        }


# Few decisions are cheap to learn from and each one counts, so they get small steps.
RECIPES = (
    Recipe(5_000, 0.12, 32, 1, rounds=200, patience=5, refit=True, further=0.6),
    Recipe(40_000, 0.15, 32, 3, rounds=200, patience=2, refit=True, further=0.6),
    Recipe(np.inf, 0.4, 64, 15, rounds=64, patience=2, refit=False, further=0.3),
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
    """Training examples: features (width, rows), the answers, their starting margins, folds and weights."""

    features: Array
    answers: Array
    margins: Array
    folds: Array
    weights: Array

    def take(self, rows: Array) -> "Decisions":
        return Decisions(*(values[..., rows] for values in vars(self).values()))


def affordable(rows: Array, answers: Array, margins: Array, features: Array, rare: int | None) -> Array:
    """The weight of each decision, given its row; 0 if it is left out. Rare rows have a budget of their own.

    Among many, a decision that its margin already gets right says little, so a few of those stand for the rest.
    """
    if features.shape[1] <= ALWAYS_USED_ROWS:
        return np.ones(len(rows), np.float32)
    worth = np.clip(np.abs(answers - expit(margins)) / HARD, LEAST_WORTH, 1, dtype=np.float32)
    is_rare = np.zeros(len(rows), bool) if rare is None else features[rare, rows] > 0
    chance = worth * MOST_DECISIONS / max(worth @ ~is_rare, MOST_DECISIONS)
    weights, rare_count = (_spread(features.shape[1])[rows] < chance) / worth, int(is_rare.sum())
    weights[is_rare] = _spread(rare_count) * rare_count < MOST_DECISIONS
    return weights


def enough_of(is_rare: Array) -> Array:
    """Which rows to learn from: the rare ones, and an even spread of as many others as change the rates."""
    return is_rare | (_spread(len(is_rare)) * np.count_nonzero(~is_rare) < MOST_ROWS)


def _spread(count: int) -> Array:
    """Numbers from 0 to 1 that no stretch of rows has too many or too few of."""
    return np.arange(count) * 0.6180339887498949 % 1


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
        features, own = decisions.features[varying].T[rows].astype(np.float32, order="C"), decisions.margins[rows]
        return xgb.DMatrix(
            features, decisions.answers[rows], base_margin=own, weight=decisions.weights[rows], nthread=1
        )

    def loss_of(margins: Array) -> float:
        return float(np.logaddexp(0, np.where(decisions.answers[held], -margins, margins)) @ decisions.weights[held])

    count = decisions.weights.sum()
    recipe = next(recipe for recipe in RECIPES if count <= recipe.most_decisions)
    settings, train, check = recipe.settings(training.eagerness), matrix(~held), matrix(held)
    booster = xgb.Booster(settings, [train, check])
    best_loss, best_rounds, stale = loss_of(decisions.margins[held]), 0, 0
    for rounds in range(1, recipe.rounds + 1):
        booster.update(train, rounds)
        late = time.monotonic() > training.deadline
        if rounds % ROUNDS_PER_CHECK and not late:
            continue
        stale += 1
        if (loss := loss_of(booster.predict(check, output_margin=True))) < best_loss * (1 - LEAST_GAIN):
            best_loss, best_rounds, stale = loss, rounds, 0
        if stale == recipe.patience or late:
            break
    if not best_rounds:
        return Forest.empty(width), best_loss

    wanted, best = int(best_rounds * (1 + recipe.further * training.eagerness)), booster[:best_rounds]
    if (recipe.refit or wanted > best_rounds) and not late:
        if recipe.refit or (decisions.weights == 1).all():  # with decisions to spare, the held-out ones add too little
            del train, check, booster  # a matrix is large
            train = matrix(np.ones_like(held))
            booster = xgb.Booster(settings, [train], model_file=None if recipe.refit else best)
        while (rounds := booster.num_boosted_rounds()) < wanted and time.monotonic() < training.deadline:
            booster.update(train, rounds)
        best = booster[: min(wanted, rounds)] if rounds >= best_rounds else best
    trees = json.loads(best.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    return _as_forest(trees, varying, width), best_loss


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
