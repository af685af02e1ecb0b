"""Rebalancers by detectors on the same folds, with paired intervals and a verdict."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product
from typing import Any

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.fraud import card
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.checks import check_methods
from counterfoil.fraud.examples import Examples, examples_of, require_enough
from counterfoil.fraud.inputs import Inputs, choose_inputs
from counterfoil.fraud.metrics import FEWEST_TO_CONCLUDE, Bootstrap, Ranking, measure
from counterfoil.fraud.scorer import Training
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.splits import Split, splits
from counterfoil.prepare.rarity import count_units
from counterfoil.progress import track
from counterfoil.schema.model import Schema
from counterfoil.stats.intervals import CONFIDENCE, around

ALWAYS = ("none", "weights")
DEFAULT_REBALANCERS = ("oversample", "undersample", "smote", "chain")
DEFAULT_DETECTORS = ("xgboost", "logistic")
Plain = dict[str, Any]


@dataclass
class Trials:
    """One pair of detector and rebalancer: its scores and alerts on each fold's test rows."""

    scores: list[Array] = field(default_factory=list)
    alerts: list[Array] = field(default_factory=list)


def pairs_to_compare(
    settings: Settings, rebalancers: Sequence[str] | None, detectors: Sequence[str] | None
) -> list[tuple[str, str]]:
    """Each detector with each rebalancer."""
    detectors, methods = detectors or DEFAULT_DETECTORS, [*ALWAYS, *(rebalancers or DEFAULT_REBALANCERS)]
    check_methods(settings, detectors, methods)
    return list(product(detectors, methods))


def compare(frame: pl.DataFrame, schema: Schema, settings: Settings, asked: list[tuple[str, str]]) -> Plain:
    pairs = {pair: Trials() for pair in asked}
    inputs = choose_inputs(frame, schema, settings)
    examples = examples_of(frame, inputs)
    require_enough(examples, str(schema.roles.label))
    folds = splits(examples, inputs, settings.seed)
    if not folds:
        raise CounterfoilError(f"There are {examples.fraud.sum()} frauds, too few to train on some and test on others.")
    separation = _run(pairs, folds, examples, frame, inputs, settings)
    rows = _judge(pairs, folds, examples, settings.seed)
    return {
        "label": schema.roles.label,
        "rows": len(examples),
        "frauds": int(examples.fraud.sum()),
        "ratio": settings.ratio,
        "left_out": inputs.left_out,
        "folds": [card.of_split(fold, examples, frame, inputs) for fold in folds],
        "results": rows,
        "separation": separation,
        "verdict": _verdict(rows),
    }


def _run(
    pairs: dict[tuple[str, str], Trials],
    folds: list[Split],
    examples: Examples,
    frame: pl.DataFrame,
    inputs: Inputs,
    settings: Settings,
) -> Plain:
    """Fill in `pairs`, and return how far apart the classes lie in the last fold's training rows."""
    detectors, methods = (dict.fromkeys(names) for names in zip(*pairs, strict=True))
    separation = {}
    with track("Comparing", len(folds) * len(pairs)) as advance:
        for fold in folds:
            training = Training(examples.take(fold.train), frame, inputs, settings)
            validation, test = training.coder.rows(examples.take(fold.validation)), examples.take(fold.test)
            codes = training.coder(test.features)
            for method in methods:
                rows = training.rebalanced(method)
                if fold is folds[-1]:
                    separation[method] = training.coder.separation(training.real, rows)
                for detector in detectors:
                    scorer, margins = training.trial(rows, detector, advance, validation)
                    rule, scores = AlertRule.choose(settings, validation.fraud, scorer.vote(margins)), scorer(codes)
                    pairs[detector, method].scores.append(scores)
                    pairs[detector, method].alerts.append(rule(scores, test.money))
    return separation


@dataclass
class _Skill:
    """Average precision on each fold, and its mean over the folds in each resample."""

    folds: Array
    draws: Array

    def __sub__(self, other: "_Skill") -> "_Skill":
        return _Skill(self.folds - other.folds, self.draws - other.draws)

    def interval(self, confidence: float = CONFIDENCE) -> dict[str, float]:
        # Resampling misses the luck of training, which the spread between folds shows. Take the larger.
        between = self.folds.std(ddof=1) / len(self.folds) ** 0.5 if len(self.folds) > 1 else 0.0
        return around(self.folds.mean(), max(float(self.draws.std()), between), confidence).clipped(-1, 1)._asdict()


def _judge(pairs: dict[tuple[str, str], Trials], folds: list[Split], examples: Examples, seed: int) -> list[Plain]:
    owner = examples.owner if count_units(examples.owner) >= FEWEST_TO_CONCLUDE else examples.row
    bootstrap, skills = Bootstrap(int(owner.max()) + 1, seed), {}
    for pair, trials in pairs.items():
        tests = [
            (examples.fraud[fold.test], own, owner[fold.test]) for fold, own in zip(folds, trials.scores, strict=True)
        ]
        draws = np.ma.masked_invalid([bootstrap.average_precision(*test) for test in tests]).mean(axis=0).compressed()
        skills[pair] = _Skill(np.array([Ranking(*test[:2]).average_precision for test in tests]), draws)
    plain = max((pair for pair in pairs if pair[1] == "none"), key=lambda pair: skills[pair].folds.mean())
    # Bonferroni: with many methods on trial, one would otherwise win by luck.
    confidence = 1 - (1 - CONFIDENCE) / sum(method != "none" for _, method in pairs)
    tested = np.concatenate([fold.test for fold in folds])
    fraud, money = examples.fraud[tested], None if examples.money is None else examples.money[tested]
    return [
        {
            "detector": detector,
            "rebalance": method,
            "average_precision": (skill := skills[detector, method]).interval(),
            "by_fold": skill.folds.tolist(),
            "gain": (skill - skills[detector, "none"]).interval(confidence),
            "gain_on_best_plain": (skill - skills[plain]).interval(confidence),
            "pooled": measure(fraud, scores := np.concatenate(trials.scores), np.concatenate(trials.alerts), money),
            "curves": Ranking(fraud, scores).curves(),
        }
        for (detector, method), trials in pairs.items()
    ]


def _verdict(rows: list[Plain]) -> Plain:
    def best(candidates: list[Plain]) -> Plain:
        return max(candidates, key=lambda row: row["average_precision"]["value"])

    def gain(row: Plain) -> str:
        return "{value:+.3f} ({low:+.3f} to {high:+.3f})".format(**row["gain_on_best_plain"])

    plain = best([row for row in rows if row["rebalance"] == "none"])
    rebalanced = [row for row in rows if row["rebalance"] != "none"]
    winners = [row for row in rebalanced if row["gain_on_best_plain"]["low"] > 0]
    choice, frauds = plain, plain["pooled"]["frauds"]
    baseline = (
        f"{plain['detector']} without rebalancing, at an average precision of {plain['average_precision']['value']:.3f}"
    )
    if frauds < FEWEST_TO_CONCLUDE:
        answer = "Too few frauds to conclude"
        why = f"The tests hold {frauds} frauds, and at least {FEWEST_TO_CONCLUDE} are needed."
    elif winners:
        choice = best(winners)
        answer = f"Rebalance with {choice['rebalance']}"
        why = f"With {choice['detector']} it gains {gain(choice)} on {baseline}."
    else:
        rival, answer = best(rebalanced), "Do not rebalance"
        why = (
            f"No method clearly beats {baseline}. The best of them, {rival['rebalance']} with {rival['detector']}, "
            f"differs from it by {gain(rival)}."
        )
    return {"answer": answer, "why": why, "detector": choice["detector"], "rebalance": choice["rebalance"]}
