"""Training a detector: a trial that is calibrated and tested on rows it never saw, then the same on all rows."""

import logging
from typing import Any

import numpy as np
import polars as pl

from counterfoil.fraud import card
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.classifiers import DETECTORS
from counterfoil.fraud.detector import Detector
from counterfoil.fraud.inputs import choose_inputs, examples_of, require_enough
from counterfoil.fraud.rebalance import needs_ledger
from counterfoil.fraud.scorer import Scorer, Training, fit_scorer
from counterfoil.fraud.settings import Settings, check_name
from counterfoil.fraud.splits import splits
from counterfoil.fraud.voting import Vote
from counterfoil.progress import track
from counterfoil.schema.model import Schema

log = logging.getLogger(__name__)

EVEN_FRAUDS = 30  # a bank with fewer cannot tell how far to trust a federated model against its own


def check_methods(settings: Settings) -> None:
    check_name("detector", settings.detector, DETECTORS)
    needs_ledger(settings.rebalance)


def train(
    frame: pl.DataFrame, schema: Schema, settings: Settings, *, bare: bool = False, federated: Scorer | None = None
) -> tuple[Detector, dict[str, Any]]:
    """The detector and its model card. `bare` is for an array, which is used whole as scikit-learn would.

    A `federated` model joins the vote as it is.
    """
    check_methods(settings)
    inputs = choose_inputs(frame, schema, settings, find_leaks=not (bare or federated))
    with track("Training the detector", 3) as advance:
        examples = examples_of(frame, inputs)
        if not bare:
            require_enough(examples, str(schema.roles.label))
        advance(1)
        split, trial, tested = next(reversed(splits(examples, inputs, settings.seed)), None), None, {}
        if split:
            training = Training(examples.take(split.train), frame, inputs, settings, federated)
            rows = training.rebalanced(settings.rebalance)
            shift = training.shift(rows)
            validation, test = training.coder.rows(examples.take(split.validation)), examples.take(split.test)
            trial = fit_scorer(training, rows, settings, advance, validation=validation)
            test_codes = training.coder(test.features)
            parts = trial.margins(validation.codes), trial.margins(test_codes)
            rule = AlertRule.choose(settings, validation.fraud, trial.vote(parts[0]))
            tested = card.of_trial(trial, rule, test, test_codes, trial.vote(parts[1]), inputs, settings)
            tested["split"] = card.of_split(split, examples, frame, inputs)
            # Now that the test is recorded, its rows can join in calibrating the final detector.
            margins, fraud = np.hstack(parts), np.concatenate([validation.fraud, test.fraud])
        training = Training(examples, frame, inputs, settings, federated)
        rows = training.rebalanced(settings.rebalance)
        scorer = fit_scorer(training, rows, settings, advance, like=trial)
    if trial:
        scorer.vote = Vote.learn(margins, fraud, shift, EVEN_FRAUDS if federated else 0)
        rule = AlertRule.choose(settings, fraud, scorer.vote(margins))
        scorer.vote.intercepts += scorer.vote.slopes * (training.shift(rows) - shift)
    else:
        rule = AlertRule.choose(settings, training.real.fraud, scorer(training.real.codes))
    detector = Detector(inputs, settings, scorer, rule)
    described = card.of_detector(detector, examples, training.coder.separation(training.real, rows), tested)
    for warning in described["warnings"]:
        log.warning(warning)
    return detector, described
