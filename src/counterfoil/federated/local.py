"""What a bank does with the federated model on its own side: combine and compare. Nothing is released."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud.detector import Detector
from counterfoil.fraud.examples import examples_of
from counterfoil.fraud.metrics import FEWEST_TO_CONCLUDE, Bootstrap, measure
from counterfoil.fraud.settings import Settings, duration_text
from counterfoil.fraud.training import train
from counterfoil.history.features import FRAUD, GENUINE
from counterfoil.history.marks import labels
from counterfoil.prepare.rarity import FEWEST
from counterfoil.progress import quiet
from counterfoil.stats.intervals import around

Figures = dict[str, Any]

FEWEST_TO_COMPARE = 10  # frauds in a test. Resampling fewer gives intervals that are far too narrow
SHOWN = ("average_precision", "roc_auc", "accuracy", "precision", "recall", "f1", "mean_score")


def can_train_alone(frame: pl.DataFrame, federated: Detector) -> bool:
    marks = frame.select(labels(frame, federated.inputs.data.roles)).to_series()
    return min((marks == FRAUD).sum(), (marks == GENUINE).sum()) >= FEWEST


def train_local(frame: pl.DataFrame, federated: Detector, *, combined: bool, **settings: Any) -> Detector:
    """The default detector on a bank's own rows, without privacy: alone, or in a vote with the federated model."""
    delay = duration_text(federated.inputs.delay) if federated.inputs.delay else 0
    own = Settings.of(**{"seed": federated.settings.seed, "label_delay": delay} | settings)
    with quiet("counterfoil.fraud"):  # its remarks are on a test whose rows have trained the federated model
        return train(frame, federated.inputs.data, own, federated=federated.scorer if combined else None)[0]


def scores_of(detector: Detector, frame: pl.DataFrame, past: pl.DataFrame | None = None) -> Array:
    return detector.scorer(detector.scorer.coder(detector.inputs.features(frame, past)))


def three_ways(
    federated: Detector, frame: pl.DataFrame, scored: pl.DataFrame, past: pl.DataFrame | None = None
) -> dict[str, Array]:
    """Scores from a bank's training rows alone, from the federated model, and from the two combined.

    A bank with too few frauds to train scores every row as genuine alone, and has nothing to add to the model.
    """
    shared = scores_of(federated, scored, past)
    if not can_train_alone(frame, federated):
        return {"alone": np.zeros(len(shared)), "federated": shared, "combined": shared}
    alone, combined = (scores_of(train_local(frame, federated, combined=on), scored, past) for on in (False, True))
    return {"alone": alone, "federated": shared, "combined": combined}


def figures(fraud: Array, scores: Array) -> Figures:
    """`accuracy` and the like are for the likelier class."""
    found = measure(fraud, scores, scores > 0.5, None)
    return {name: found[name] for name in SHOWN}


def side_by_side(fraud: Array, owner: Array, scores: Mapping[str, Array], seed: int) -> Figures:
    """Each model's figures on the same rows, and its paired gain in average precision on the model `alone`."""
    found: Figures = {"test_rows": len(fraud), "test_frauds": int(fraud.sum())}
    if fraud.all() or not fraud.any():
        return found | {"verdict": "not tested"}
    found |= {name: figures(fraud, own) for name, own in scores.items()}
    if fraud.sum() < FEWEST_TO_COMPARE:
        return found | {"verdict": "too few frauds to tell"}
    owner = np.unique(owner, return_inverse=True)[1]
    owner = owner if owner.max() >= FEWEST_TO_CONCLUDE else np.arange(len(owner))
    resamples = Bootstrap(int(owner.max()) + 1, seed)
    draws = {name: resamples.average_precision(fraud, own, owner) for name, own in scores.items()}
    for name in scores.keys() - {"alone"}:
        gain = found[name]["average_precision"] - found["alone"]["average_precision"]
        found[name]["gain"] = around(gain, float(np.nanstd(draws[name] - draws["alone"])))._asdict()
    gains = [found[name]["gain"] for name in ("federated", "combined")]
    better, worse = any(gain["low"] > 0 for gain in gains), all(gain["high"] < 0 for gain in gains)
    return found | {"verdict": "gains" if better else "is better alone" if worse else "no clear gain"}


def compare(federated: Detector, frame: pl.DataFrame, test: pl.DataFrame) -> Figures:
    """Train on `frame` alone and with the federated model, and test all three on rows that none has seen."""
    examples = examples_of(test, federated.inputs, frame)
    if examples.fraud.all() or not examples.fraud.any():
        raise CounterfoilError("A test needs labelled rows of both classes, fraud and genuine.")
    scores = {name: own[examples.row] for name, own in three_ways(federated, frame, test, frame).items()}
    found = side_by_side(examples.fraud, examples.owner, scores, federated.settings.seed)
    return found | {"trains_alone": can_train_alone(frame, federated)}
