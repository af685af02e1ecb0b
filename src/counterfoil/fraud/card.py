"""The model card, as plain data."""

from itertools import pairwise
from typing import Any

import numpy as np

from counterfoil.arrays import Array
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.bins import BLANK
from counterfoil.fraud.detector import Detector, results
from counterfoil.fraud.examples import Examples
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.metrics import FEWEST_TO_CONCLUDE, Ranking, calibration, decisions
from counterfoil.fraud.reasons import effects, state, themes
from counterfoil.fraud.scorer import Scorer
from counterfoil.fraud.settings import Settings, duration_text
from counterfoil.fraud.splits import Split
from counterfoil.fraud.spread import Codes, Table, columns_of, in_blocks, rows_at
from counterfoil.prepare.rarity import FEWEST, count_units, round_significant

Card = dict[str, Any]

MOST_LEVELS = 20  # of a column that is shown by segment
IMPORTANCE_ROWS = 500
AMOUNT_CUTS = (0.25, 0.5, 0.75, 0.95)


def of_split(split: Split, examples: Examples, data: Table, inputs: Inputs) -> Card:
    def described(rows: Array) -> Card:
        part: Card = {"rows": len(rows), "frauds": int(examples.fraud[rows].sum())}
        if split.by == "time" and examples.moment is not None:
            moments = np.ma.masked_invalid(examples.moment[rows])
            ends = examples.row[rows[[moments.argmin(), moments.argmax()]]]
            times = rows_at(data, ends)[str(inputs.data.roles.time)]
            times = times.dt.date() if times.dtype.is_temporal() else times
            part |= {"start": str(times.min()), "end": str(times.max())}
        return part

    gap = duration_text(inputs.delay) if split.by == "time" and inputs.delay else None
    return {"by": split.by, "gap": gap, "parts": {name: described(rows) for name, rows in split.parts.items()}}


def of_trial(
    trial: Scorer, rule: AlertRule, test: Examples, codes: Codes, scores: Array, inputs: Inputs, settings: Settings
) -> Card:
    groups, frauds = themes(trial, inputs), np.flatnonzero(test.fraud)
    some = rows_at(codes, frauds[:: -(-len(frauds) // IMPORTANCE_ROWS)])
    effect = effects(trial, list(groups.values()), some).mean(axis=0)
    return {
        "test": results(test, scores, rule, settings.seed),
        "test_alert_rule": str(rule),
        "curves": Ranking(test.fraud, scores).curves(),
        "calibration": calibration(test.fraud, scores),
        "importance": dict(sorted(zip(groups, effect.tolist(), strict=True), key=lambda pair: -pair[1])),
        "segments": _segments(trial, test, codes, rule(scores, test.money)),
    }


def _segments(trial: Scorer, test: Examples, codes: Codes, alert: Array) -> dict[str, Card]:
    def by(segment: Array, names: dict[int, str]) -> Card:
        rows = {name: segment == code for code, name in names.items()}
        return {name: decisions(test.fraud[own], alert[own]) for name, own in rows.items() if own.any()}

    found = {}
    if test.money is not None:
        cuts = np.unique(np.append(0, round_significant(np.quantile(test.money, AMOUNT_CUTS), 1)))
        names = [*(f"{low:,.10g} to under {high:,.10g}" for low, high in pairwise(cuts)), f"{cuts[-1]:,.10g} or more"]
        found["size of the amount"] = by(np.searchsorted(cuts, test.money, side="right"), dict(enumerate(names, 1)))
    shown = {place: own for place, own in enumerate(trial.coder.bins) if 0 < len(own.categories or []) <= MOST_LEVELS}
    places = list(shown)
    for column, segment in zip(shown.values(), in_blocks(lambda block: block.T[places], codes), strict=True):
        found[column.name] = by(segment, {code: state(column, code) for code in (*reversed(range(column.size)), BLANK)})
    return found


def of_detector(detector: Detector, examples: Examples, separation: Card, tested: Card) -> Card:
    inputs, scorer = detector.inputs, detector.scorer
    features = [column.name for column in scorer.coder.bins]
    dropped = {name: "uninformative" for name in columns_of(examples.table) if name not in features}
    return {
        "label": inputs.data.roles.label,
        "rows": len(examples),
        "frauds": int(examples.fraud.sum()),
        "settings": detector.settings.as_keywords(),
        "label_delay": duration_text(inputs.delay) if inputs.history else None,
        "members": {
            member.name: float(weight) for member, weight in zip(scorer.members, scorer.vote.weights, strict=True)
        },
        "features": features + ["K-means outlier flag"] * (scorer.coder.flag is not None),
        "left_out": inputs.left_out | dropped,
        "alert_rule": str(detector.rule),
        "separation": separation,
        "split": None,
        "test": None,
        **tested,
        "warnings": _warnings(examples, inputs, tested.get("test")),
        "limits": _limits(inputs, tested.get("split")),
    }


def _warnings(examples: Examples, inputs: Inputs, test: Card | None) -> list[str]:
    found = []
    if test is None:
        found.append("There are too few frauds to set any aside, so this detector is neither tested nor calibrated.")
    elif test["frauds"] < FEWEST_TO_CONCLUDE:
        found.append(
            f"The test holds only {test['frauds']} frauds, too few to conclude much: {FEWEST_TO_CONCLUDE} or more "
            "are needed."
        )
    elif test["average_precision_interval"][0] <= test["fraud_rate"]:
        found.append("On the test this detector is not clearly better than chance.")
    if (inputs.history or inputs.data.roles.account) and count_units(examples.owner) < FEWEST:
        found.append(
            f"With fewer than {FEWEST} accounts the model file shows these people's habits, and it uses no "
            "category that is not named with --keep."
        )
    return found


def _limits(inputs: Inputs, split: Card | None) -> list[str]:
    found = [
        "The figures are those of a trial detector that never saw the test rows. The saved detector was then "
        "trained the same way on all rows.",
        "It finds fraud that is like the labelled fraud. Fraud that nobody has noticed counts as genuine here.",
        "Scores are calibrated to the fraud rate of this data. Retrain when that rate or the customers change.",
        "A reason says what raised a score. It is not proof of fraud.",
        "The model file holds no rows, identifiers or rare values, but it has no formal privacy guarantee.",
    ]
    if split and split["by"] != "time":
        found.append("The test is not later than the training, so it does not show how the detector ages.")
    if inputs.history:
        found.append(
            f"Scoring needs each account's last 90 days and the label delay of {duration_text(inputs.delay)} "
            "before them. New accounts have no habits to compare with."
        )
    return found
