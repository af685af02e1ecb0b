"""The fraud half of the federated VAE-WGAN paper: its four detectors (Figures 12 and 13) and Table 2.

The paper gives no split, threshold or XGBoost settings. Readings taken:

- The test is the last 30% of `ulb_cards` by time, and only the rest is rebalanced.
- Table 2's recall and false alarm rate are one point of a ROC curve, so recall is measured at that false alarm rate.
- The figures that need a threshold take a chance of a half.
- Davies-Bouldin and Xie-Beni take the two classes as the clusters, on standardised features.
"""

import numpy as np
from harness import table

from .card_frauds import BOOSTERS, Part, by_time, chances, everything, figures, rebalanced, trials
from .card_frauds import FILE as FILE
from .figures import CLAIMED_FALSE_ALARMS, Figures, cell, measured, stacked
from .steps import Run, kept

METHODS = ("none", "wgan", "vae-wgan", "smote")
DETECTORS = [("logistic", "none"), *((learner, method) for learner in BOOSTERS for method in METHODS)]
AT_CLAIM = f"Recall at {CLAIMED_FALSE_ALARMS:.1%} false alarms"
RANKING = {"recall_at_claim": AT_CLAIM, "roc_auc": "ROC AUC", "ks": "KS", "average_precision": "Average precision"}
AT_A_HALF = {
    "recall": ("Recall", ".3f"),
    "false_alarm_rate": ("False alarms", ".5f"),
    "f1": ("F1", ".3f"),
    "mcc": ("MCC", ".3f"),
    "balanced_accuracy": ("Balanced accuracy", ".3f"),
    "mae": ("MAE", ".4f"),
}


def _name(learner: str, method: str) -> list[str]:
    return [
        f"{learner} XGBoost".capitalize().replace("xgb", "XGB") if learner in BOOSTERS else "Logistic",
        f"`{method}`",
    ]


def detectors(run: Run) -> str:
    def row(learner: str, method: str) -> list[str]:
        own, plain = figures(run, method, learner), figures(run, "none", learner)
        gain = "" if method == "none" else cell(own["recall_at_claim"] - plain["recall_at_claim"], "+.3f")
        first, *rest = (cell(own[name]) for name in RANKING)
        return [*_name(learner, method), first, gain, *rest]

    first, *rest = RANKING.values()
    return table(["Detector", "Rebalanced by", first, "Its gain on `none`", *rest], (row(*own) for own in DETECTORS))


def at_a_half(run: Run) -> str:
    def row(learner: str, method: str) -> list[str]:
        own = figures(run, method, learner)
        return [*_name(learner, method), *(cell(own[name], style) for name, (_, style) in AT_A_HALF.items())]

    header = ["Detector", "Rebalanced by", *(title for title, _ in AT_A_HALF.values())]
    return table(header, (row(*own) for own in DETECTORS))


def class_separation(run: Run) -> str:
    rows = ([f"`{method}`", *map(cell, stacked(trials(run, method, "separation")).values())] for method in METHODS)
    return table(["Rebalanced by", "Davies-Bouldin", "Xie-Beni"], rows)


def at_random(part: Part, seed: int) -> tuple[Part, Part]:
    """Cut as `by_time` does, but with each row's side drawn at random. The order within a side is kept."""
    (_, first), _ = by_time(*part)
    training = np.random.default_rng(seed).permutation(len(part[1])) < len(first)
    return (part[0].filter(training), part[1][training]), (part[0].filter(~training), part[1][~training])


def random_split(part: Part, method: str, ratio: float, rebalance_first: bool) -> Figures:
    """Rebalancing first is the mistake: the test then holds made frauds, and real ones that those were made from."""
    if rebalance_first:
        train, test = at_random(rebalanced(part, method, ratio, 0), 0)
    else:
        real, test = at_random(part, 0)
        train = rebalanced(real, method, ratio, 0)
    return measured(test[1], chances("stock", train, test, 0))


@kept
def order_trial(run: Run, method: str, ratio: float, rebalance_first: bool) -> Figures:
    return random_split(everything(run.data), method, ratio, rebalance_first)


def leak(run: Run) -> str:
    shown = {"recall_at_claim": AT_CLAIM, "recall": "Recall at a half", "average_precision": "Average precision"}
    rows = (
        [f"`{method}`", order, *(cell(order_trial(run, method, run.ratio, first)[name][None]) for name in shown)]
        for method in ("smote", "vae-wgan")
        for order, first in (("Split at random, then rebalance", False), ("Rebalance, then split at random", True))
    )
    return table(["Rebalanced by", "Order", *shown.values()], rows)


EXPERIMENTS = {
    "The four detectors, on a time split": detectors,
    "The same, flagging a chance over a half": at_a_half,
    "How far apart the classes lie": class_separation,
    "Rebalancing before the split": leak,
}
