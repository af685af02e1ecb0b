"""What a model gives away about who was trained on, to an attacker who knows a unit's rows and sees their loss."""

import numpy as np
from scipy.special import entr
from scipy.stats import rankdata

from counterfoil.arrays import Array
from counterfoil.stats.intervals import around

LINE_UP = 10
FEWEST = 10  # units on each side


def log_loss(fraud: Array, scores: Array) -> Array:
    return -np.log(np.where(fraud, scores, 1 - scores).clip(1e-12))


def highest_auc(epsilon: float, delta: float) -> float:
    """The most that any membership attack can reach under the guarantee: the area under the bound on its ROC curve."""
    return min(1.0, 1 / (1 + float(np.exp(-epsilon))) + delta)


def leakage(fraud: Array, scores: Array, owner: Array, trained_on: Array) -> dict[str, dict[str, object] | None]:
    """For the units that have a fraud, which stand out most, and for the others."""
    _, first, owner = np.unique(owner, return_index=True, return_inverse=True)
    has_fraud = np.bincount(owner, fraud) > 0
    telling = fraud == has_fraud[owner]
    loss = np.bincount(owner, log_loss(fraud, scores) * telling) / np.bincount(owner, telling)
    groups = {"fraud": has_fraud, "genuine": ~has_fraud}
    return {name: _attack(-loss[own], trained_on[first][own]) for name, own in groups.items()}


def _attack(sureness: Array, member: Array) -> dict[str, object] | None:
    ins, outs = sureness[member], np.sort(sureness[~member])
    if min(len(ins), len(outs)) < FEWEST:
        return None
    auc = (rankdata(sureness)[member].mean() - (len(ins) + 1) / 2) / len(outs)
    error = ((len(sureness) + 1) / (12 * len(ins) * len(outs))) ** 0.5
    # The guess is "member" above the middle of the two sides' medians, and both sides count as equally likely.
    cut = np.quantile(ins, 0.5, method="lower") / 2 + np.quantile(outs, 0.5, method="lower") / 2
    said = np.array([(side > cut).mean() for side in (ins, outs)])
    information = _entropy(said.mean()) - _entropy(said).mean()
    # The chance that a member tops a line-up of outsiders, with ties broken at random.
    below, up_to = (np.searchsorted(outs, ins, side) / len(outs) for side in ("left", "right"))
    tied = (up_to**LINE_UP - below**LINE_UP) / (LINE_UP * (up_to - below).clip(1e-12))
    return {
        "membership_auc": around(auc, error).clipped()._asdict(),
        "mutual_information": max(0.0, float(information)),
        "reidentification": float(np.where(up_to > below, tied, below ** (LINE_UP - 1)).mean()),
    }


def _entropy(share: Array) -> Array:
    return (entr(share) + entr(1 - share)) / np.log(2)
