"""A trained detector: what it reads, how it scores, when it alerts, and its file."""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.errors import CounterfoilError
from counterfoil.files.layout import Layout
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.coder import Coder
from counterfoil.fraud.examples import Examples, examples_of
from counterfoil.fraud.inputs import Inputs
from counterfoil.fraud.metrics import average_precision_interval, measure
from counterfoil.fraud.packing import Packed
from counterfoil.fraud.reasons import reasons
from counterfoil.fraud.scorer import Scorer
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.voting import Vote
from counterfoil.privacy.guarantee import Unit
from counterfoil.store import archive
from counterfoil.store.record import Record

log = logging.getLogger(__name__)

KIND = "detector"
SCORE, ALERT, REASONS = "fraud_score", "fraud_alert", "fraud_reasons"
Label = bool | int | float | str


class Form(Record):
    """How the caller held the training data: its layout, and the label's values for genuine and for fraud."""

    layout: Layout
    classes: tuple[Label, Label]


class Guarantee(Record):
    """The differential privacy of a federated model, for each unit at one of the banks."""

    epsilon: float
    delta: float
    unit: Unit
    banks: int


class _File(Record):
    inputs: Inputs
    settings: dict[str, Any]
    form: Form
    coder: Coder
    members: Packed
    vote: Vote
    rule: AlertRule
    guarantee: Guarantee | None = None


@dataclass
class Detector:
    inputs: Inputs
    settings: Settings
    scorer: Scorer
    rule: AlertRule
    guarantee: Guarantee | None = None

    def codes(self, frame: pl.DataFrame, past: pl.DataFrame | None) -> Array:
        self.check_past(past, frame)
        return self.scorer.coder(self.inputs.features(frame, past))

    def alerts(self, frame: pl.DataFrame, scores: Array) -> Array:
        return self.rule(scores, self.inputs.money(frame) if self.rule.by_amount else None)

    def verdicts(self, frame: pl.DataFrame, codes: Array) -> pl.DataFrame:
        """The score, the alert, and the reasons for each alert."""
        scores = self.scorer(codes)
        alert = self.alerts(frame, scores)
        why = pl.repeat(None, len(scores), dtype=pl.String, eager=True)
        if alert.any():
            why.scatter(np.flatnonzero(alert), reasons(self.scorer, self.inputs, codes[alert]))
        return pl.DataFrame({SCORE: scores, ALERT: alert, REASONS: why})

    def test(self, frame: pl.DataFrame, past: pl.DataFrame | None) -> dict[str, Any]:
        self.check_past(past, frame)
        examples = examples_of(frame, self.inputs, past)
        if examples.fraud.all() or not examples.fraud.any():
            raise CounterfoilError("A test needs labelled rows of both classes, fraud and genuine.")
        return results(examples, self.scorer(self.scorer.coder(examples.features)), self.rule, self.settings.seed)

    def check_past(self, past: pl.DataFrame | None, *scored: pl.DataFrame) -> None:
        label = self.inputs.data.roles.label
        frames = [] if past is None else [past, *scored]
        self.check_history(bool(frames), any(label in rows.columns and rows[label].count() for rows in frames))

    def check_history(self, is_given: bool, has_labels: bool = True) -> None:
        if self.inputs.history is None:
            return
        if not is_given:
            raise CounterfoilError(
                "This detector looks at each account's past. Give the earlier rows with --history (history= in "
                "Python). If the rows to score hold their own past, give them as the history too."
            )
        if not has_labels:
            label = self.inputs.data.roles.label
            log.warning(f"The history has no labels in {label!r}, so no account or party is known for past fraud.")

    def save(self, path: Path, form: Form) -> None:
        scorer = self.scorer
        content = _File(
            inputs=self.inputs,
            settings={name: value for name, value in self.settings.as_keywords().items() if value is not None},
            form=form,
            coder=scorer.coder,
            members=Packed.of(scorer.encoding, scorer.members),
            vote=scorer.vote,
            rule=self.rule,
            guarantee=self.guarantee,
        )
        archive.save(path, KIND, content)

    @classmethod
    def load(cls, path: Path) -> tuple[Self, Form]:
        saved = archive.load(path, KIND, _File)
        try:
            scorer = Scorer(
                saved.coder, *saved.members.unpack(saved.coder.categorical, len(saved.coder.bins)), saved.vote
            )
        except Exception as error:  # XGBoost and skops have no one error for bytes that they cannot read
            raise CounterfoilError(
                f"The classifier in {path} is damaged, or holds something that a detector file may not."
            ) from error
        return cls(saved.inputs, Settings.of(**saved.settings), scorer, saved.rule, saved.guarantee), saved.form


def results(examples: Examples, scores: Array, rule: AlertRule, seed: int) -> dict[str, Any]:
    interval = average_precision_interval(examples.fraud, scores, examples.owner, seed)
    figures = measure(examples.fraud, scores, rule(scores, examples.money), examples.money)
    return figures | {"average_precision_interval": interval}
