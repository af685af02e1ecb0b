"""Cutting examples into parts to train on, to calibrate on and to test on."""

import logging
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import polars as pl

from counterfoil.arrays import Array
from counterfoil.fraud.examples import Examples
from counterfoil.fraud.inputs import Inputs
from counterfoil.history.marks import MICROSECONDS

log = logging.getLogger(__name__)

FOLDS = 5
TEST_STARTS = (0.4, 0.6, 0.8)  # as shares of the rows in time order
VALIDATION_SHARE = 0.25  # of what comes before the test
FEWEST_OF_A_CLASS = 2
# With fewer distinct rows than this share, equal rows are different people with the same few answers, not copies.
COINCIDENCE_SHARE = 0.05


@dataclass
class Split:
    """Positions among the examples."""

    by: str
    train: Array
    validation: Array
    test: Array

    @property
    def parts(self) -> dict[str, Array]:
        return {"train": self.train, "validation": self.validation, "test": self.test}


def splits(examples: Examples, inputs: Inputs, seed: int) -> list[Split]:
    """Splits whose test parts do not overlap: by time, else by account, else stratified. The last is the latest.

    Every part has both classes. The list is empty where no way of splitting can do that.
    """

    def usable(candidates: list[Split]) -> list[Split]:
        def both(rows: Array) -> bool:
            return np.bincount(examples.fraud[rows], minlength=2).min() >= FEWEST_OF_A_CLASS

        return [split for split in candidates if all(map(both, split.parts.values()))]

    rng, failed = np.random.default_rng(seed), []
    found: list[Split] = []
    if examples.moment is not None:
        found = usable(_by_time(examples.moment, inputs.delay * MICROSECONDS))
        failed += [] if found else ["time"]
    if not found and inputs.data.roles.account:
        found = usable(_by_group("account", examples.owner, examples.fraud, rng))
        failed += [] if found else ["account"]
    found = found or usable(_by_group("row", _equal_rows(examples), examples.fraud, rng))
    if found and failed:
        log.warning(
            f"A split by {' or '.join(failed)} leaves a part with almost no frauds or genuine rows, so the split is by "
            f"{found[0].by}. The test results may be better than they will be in use."
        )
    return found


def _by_time(moment: Array, gap: int) -> list[Split]:
    """Cuts fall between times, so equal rows stay together. Rows with no time are only trained on."""
    dated = np.sort(moment[~np.isnan(moment)])
    if not len(dated):
        return []
    starts = [*(dated[int(share * len(dated))] for share in TEST_STARTS), np.inf]
    found = []
    for start, end in pairwise(starts):
        known = np.searchsorted(dated, start - gap)
        middle = dated[int((1 - VALIDATION_SHARE) * known)]
        parts = ~(moment >= middle), (moment >= middle) & (moment < start - gap), (moment >= start) & (moment < end)
        found.append(Split("time", *map(np.flatnonzero, parts)))
    return found


def _by_group(by: str, group: Array, fraud: Array, rng: np.random.Generator) -> list[Split]:
    """Deal whole groups to the folds, those with most frauds first, so that each fold gets its share."""
    frauds = np.bincount(group, fraud)
    order = np.lexsort([rng.random(len(frauds)), -frauds])
    fold = (np.argsort(order) % FOLDS)[group]
    parts = [(fold == test, fold == (test + 1) % FOLDS) for test in range(FOLDS)]
    return [Split(by, *map(np.flatnonzero, (~(test | validation), validation, test))) for test, validation in parts]


def _equal_rows(examples: Examples) -> Array:
    _, first, group = np.unique(examples.of_each(pl.struct(pl.all()).hash()), return_index=True, return_inverse=True)
    if len(first) < COINCIDENCE_SHARE * len(examples):
        return np.arange(len(examples))
    return np.argsort(np.argsort(first))[group]  # numbered by first appearance, since hashes differ between versions
