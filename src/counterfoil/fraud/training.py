"""Training a detector: a trial that is calibrated and tested on rows it never saw, then the same on all rows."""

import logging
from dataclasses import dataclass

import numpy as np

from counterfoil.arrays import Array
from counterfoil.fraud import card
from counterfoil.fraud.alerts import AlertRule
from counterfoil.fraud.detector import Detector
from counterfoil.fraud.examples import Examples, examples_of, require_enough
from counterfoil.fraud.inputs import Inputs, choose_inputs
from counterfoil.fraud.scorer import Scorer, Training
from counterfoil.fraud.settings import Settings
from counterfoil.fraud.splits import Split, splits
from counterfoil.fraud.spread import Table
from counterfoil.fraud.voting import Vote
from counterfoil.progress import Advance, track
from counterfoil.schema.model import Schema

log = logging.getLogger(__name__)

EVEN_FRAUDS = 30  # a bank with fewer cannot tell how far to trust a federated model against its own


@dataclass
class _Trial:
    scorer: Scorer
    shift: float
    tested: card.Card
    margins: Array  # on the validation and test rows. Once the test is recorded, both may calibrate the final detector
    fraud: Array


def train(
    data: Table, schema: Schema, settings: Settings, *, bare: bool = False, federated: Scorer | None = None
) -> tuple[Detector, card.Card]:
    """The detector and its model card. `bare` is for an array, which is used whole as scikit-learn would.

    A `federated` model joins the vote as it is.
    """
    inputs = choose_inputs(data, schema, settings, find_leaks=not (bare or federated))
    with track("Training the detector", 3) as advance:
        examples = examples_of(data, inputs)
        if not bare:
            require_enough(examples, str(schema.roles.label))
        advance(1)
        split, trial = next(reversed(splits(examples, inputs, settings.seed)), None), None
        if split:
            trial = _try_out(examples, split, data, inputs, settings, federated, advance)
        training = Training(examples, data, inputs, settings, federated)
        rows = training.rebalanced(settings.rebalance)
        scorer = training.scorer(rows, settings.detector, advance, like=trial.scorer if trial else None)
    if trial:
        scorer.vote = Vote.learn(trial.margins, trial.fraud, trial.shift, EVEN_FRAUDS if federated else 0)
        rule = AlertRule.choose(settings, trial.fraud, scorer.vote(trial.margins))
        scorer.vote.intercepts += scorer.vote.slopes * (training.shift(rows) - trial.shift)
    else:
        rule = AlertRule.choose(settings, training.real.fraud, scorer(training.real.codes))
    detector, separation = Detector(inputs, settings, scorer, rule), training.coder.separation(training.real, rows)
    described = card.of_detector(detector, examples, separation, trial.tested if trial else {})
    for warning in described["warnings"]:
        log.warning(warning)
    return detector, described


def _try_out(
    examples: Examples,
    split: Split,
    data: Table,
    inputs: Inputs,
    settings: Settings,
    federated: Scorer | None,
    advance: Advance,
) -> _Trial:
    training = Training(examples.take(split.train), data, inputs, settings, federated)
    rows = training.rebalanced(settings.rebalance)
    validation = training.coder.rows(examples.take(split.validation))
    scorer, margins = training.trial(rows, settings.detector, advance, validation)
    rule = AlertRule.choose(settings, validation.fraud, scorer.vote(margins))
    test = examples.take(split.test)
    codes = training.coder.rows(test).codes
    test_margins = scorer.margins(codes)
    tested = card.of_trial(scorer, rule, test, codes, scorer.vote(test_margins), inputs, settings)
    tested["split"] = card.of_split(split, examples, data, inputs)
    both = np.hstack([margins, test_margins]), np.concatenate([validation.fraud, test.fraud])
    return _Trial(scorer, training.shift(rows), tested, *both)
